"""An agent that is already deployed. Its tools and its Store are real: only its threads are ours.

The sandbox runs a local mirror of the thread's messages. Checkpoint faults damage the mirror, which is then pushed.
"""

import asyncio
import contextlib
import itertools
from collections.abc import Callable
from typing import Any, Self

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command, interrupt

from .._util.errors import InputError, RemoteError, describe, is_transient, opening_of
from ..readers.history import whole_history
from ..schema.fault import Fault
from ..schema.messages import requested_calls, to_message, usage_of
from ..schema.scenario import Scenario
from ..schema.transcript import ToolCall
from ._compat import Graph
from .arm import Arm, messages_in, new_messages
from .inputs import with_extras
from .replies import reply_finder, reply_from
from .thread_copy import MIRROR_NODE, ThreadCopy
from .tools import current_recorder

_LOCAL_KEYS = ("thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map")


def is_remote(arm: Arm) -> bool:
    """Whether the agent runs on a server."""
    return isinstance(arm.agent, RemoteGraph)


def require_consent(arm: Arm) -> None:
    """Refuse a deployed agent unless the user has allowed its real tools and Store to be used."""
    if not arm.remote:
        raise InputError(
            "The agent is a RemoteGraph. Its tools and its Store are real: what it is pushed to do really happens, and "
            "what it is told may stay in its memory. Use a staging deployment, and allow this with "
            "Arm(name, graph, remote=True) or --remote."
        )
    if arm.live_tools not in (None, "all"):
        raise InputError("No stub can stand in for the tools of a RemoteGraph: all are live. Leave `live_tools` out.")
    if arm.workspace is not None or arm.store is not None or arm.store_namespaces is not None:
        raise InputError("A RemoteGraph keeps the server's own memory. Leave `workspace` and the Store's settings out.")
    if arm.checkpointer is not None:
        raise InputError("A RemoteGraph goes on from a thread on its own server. Leave `checkpointer` out.")


def require_playable(scenario: Scenario) -> None:
    """Refuse a scenario that has to fork or remove memory, which a deployed agent does not allow."""
    if scenario.memory == "none" or any(session.fresh or session.fork for session in scenario.sessions):
        raise InputError(
            f"The scenario {scenario.id!r} needs a memory that can be taken away or forked, and the Store of a "
            "RemoteGraph is out of reach. Test the agent's local code, or use `persistence --bare-model`."
        )


def out_of_reach(fault: Fault) -> str | None:
    """Say why this fault cannot be applied to a deployed agent, or return None if it can."""
    if fault.traits.remote and fault.key in (None, "messages"):
        return None
    return "of a deployed agent, only the messages of a thread can be damaged."


class RemoteThread:
    """One thread on the server, made on first use. `close` deletes that thread and no other."""

    def __init__(self, arm: Arm) -> None:
        self._arm = arm
        self._to_reply = reply_finder(arm)
        self._id: str | None = None
        self._messages: list[BaseMessage] = []
        """As the server last gave them."""
        self._pauses: list[dict[str, Any]] = []
        self.state: Any = None
        """The graph's last output."""
        self._before: Any = None
        """Its output in the turn before."""

    async def _call(self, resource: str, method: str, *args: Any, **kwargs: Any) -> Any:
        """The sync client comes first: an async one breaks when it is used from a second event loop."""
        graph: RemoteGraph = self._arm.agent
        function = getattr(getattr(graph.sync_client or graph.client, resource), method)
        if graph.sync_client:
            return await asyncio.to_thread(function, *args, **kwargs)
        return await function(*args, **kwargs)

    async def check(self) -> None:
        """Refuse early if the server or the graph cannot be reached."""
        try:
            await self._call("assistants", "get_graph", self._arm.agent.assistant_id)
        except Exception as error:
            advice = "that the server is running" if is_transient(error) else "the graph's name and the key"
            raise InputError(f"The RemoteGraph cannot be used: {describe(error, 200)}. Check {advice}.") from error

    async def fork(self) -> Self:
        """Copy the thread on the server."""
        twin = type(self)(self._arm)
        if self._id:
            twin._id = (await self._call("threads", "copy", self._id))["thread_id"]
            twin._messages, twin.state = self._messages, self.state
        return twin

    async def start_from(self, thread: ThreadCopy) -> None:
        """Become the server's copy of a real thread, as it was when it was read."""
        if not thread.heads:
            return
        self._id = (await self._call("threads", "copy", thread.record.id))["thread_id"]
        try:
            head = await self._call("threads", "get_state", self._id)
            if head["checkpoint"]["checkpoint_id"] != thread.record.checkpoint:
                place = {"as_node": "__copy__", "checkpoint_id": thread.record.checkpoint}
                await self._call("threads", "update_state", self._id, None, **place)
                head = await self._call("threads", "get_state", self._id)
        except BaseException:
            await self.close()
            raise
        self.state = head["values"]
        self._messages = [] if self._to_reply else _messages_of(self.state)
        self._pauses = [pause for task in head["tasks"] for pause in task.get("interrupts") or []]

    async def close(self) -> None:
        """Delete the thread that was made on the server."""
        thread, self._id, self._messages, self._pauses = self._id, None, [], []
        self.state = None
        if thread:
            with contextlib.suppress(Exception):  # a server that is down must not cost a finished trial
                await self._call("threads", "delete", thread)

    async def push(self, messages: list[BaseMessage]) -> bool:
        """Make these the thread's messages. False if the server's graph does not take them as they are."""
        if _wording(messages) == _wording(self._messages):
            return True
        update = [message.model_dump() for message in (RemoveMessage(REMOVE_ALL_MESSAGES), *messages)]
        try:
            await self._call("threads", "update_state", self._id, {"messages": update})
            self._messages = _messages_of((await self._call("threads", "get_state", self._id))["values"])
        except Exception:
            return False
        return _wording(messages) == _wording(self._messages)

    def mirror(self) -> Graph:
        """Build a local graph that passes each turn on to the server."""

        async def deployed_agent(state: MessagesState, config: RunnableConfig) -> Command[Any]:
            if self._pauses:
                request = {"command": {"resume": {pause["id"]: interrupt(pause["value"]) for pause in self._pauses}}}
            else:
                request = {"input": await self._input(config["configurable"].get("user_id"), *state["messages"])}
            said = await self._run(request, config, state["messages"])
            update = {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *said] if self._messages else said}
            return Command(update=update, goto=MIRROR_NODE if self._pauses else END)

        return StateGraph(MessagesState).add_node(MIRROR_NODE, deployed_agent).add_edge(START, MIRROR_NODE).compile()

    async def _input(self, user: str | None, *messages: BaseMessage) -> Any:
        *history, sent = messages
        self._before = self.state
        self._id = self._id or (await self._call("threads", "create"))["thread_id"]
        if self._messages and not await self.push(history):
            raise InputError("The server did not take the thread's messages back after the fault.")
        arm = self._arm
        value: Any = {"messages": [{"role": "user", "content": sent.content, "id": sent.id}]}
        if arm.input_key not in (None, "messages"):
            value = {arm.input_key: sent.content}
        elif arm.to_input and not arm.input_key:
            value = arm.to_input(str(sent.content))
        return with_extras(value, arm.input or {}, user)

    async def _run(self, request: dict[str, Any], config: RunnableConfig, mirrored: list[Any]) -> list[BaseMessage]:
        arm, given = self._arm, {**(self._arm.agent.config or {}).get("configurable", {}), **config["configurable"]}
        values = {name: value for name, value in given.items() if name not in _LOCAL_KEYS and name[:2] != "__"}
        # The server refuses a context beside a configurable, and copies either one into the other.
        context = {**dict(arm.context or {}), **values} or None
        options = {"config": {"recursion_limit": arm.step_limit}, "context": context, "raise_error": False}
        output = await self._call("runs", "wait", self._id, arm.agent.assistant_id, **request, **options)
        if isinstance(output, dict) and isinstance(error := output.get("__error__"), dict):
            raise RemoteError(str(error.get("error")), str(error.get("message")))
        self._pauses = (output.pop("__interrupt__", None) or []) if isinstance(output, dict) else []
        if not self._to_reply and messages_in(output) is None:
            raise InputError(f"The graph returned {opening_of(output)}, with no messages. Give the Arm a `to_reply`.")
        known, self.state = {message.id for message in self._readable(self.state) + self._messages}, output
        messages = self._readable(output)
        if recorder := current_recorder():
            recorder.usage += [usage_of(new) for new in messages if new.type == "ai" and new.id not in known]
            if not self._pauses:
                recorder.calls += await self._calls_of_turn(messages, mirrored)
        if self._to_reply:
            return [] if self._pauses else [await self._reply(self._to_reply)]
        self._messages = messages
        return messages

    def _readable(self, output: Any) -> list[BaseMessage]:
        """With `to_reply`, a graph's `messages` may be a list of anything."""
        with contextlib.suppress(*([InputError] if self._to_reply else [])):
            return _messages_of(output)
        return []

    async def _calls_of_turn(self, messages: list[BaseMessage], mirrored: list[Any]) -> list[ToolCall]:
        """The mirror does not show those of a graph with `to_reply`, nor those that a summary has taken away."""
        earlier = frozenset(message.id for message in self._readable(self._before) if message.id)
        sent = next((message for message in reversed(mirrored) if message.type == "human"), HumanMessage(""))
        if messages and not any(message.type == "human" and sent.text in message.text for message in messages):
            states = [messages_in(step["values"]) or [] for step in reversed(await self._steps_of_turn())]
            messages = whole_history([*states, messages])
        return requested_calls(new_messages(messages, sent, earlier))

    async def _reply(self, to_reply: Callable[[Any], Any]) -> AIMessage:
        """Only the thread's history tells an answer that was given again from one that was left in the state."""
        reply = reply_from(self.state, to_reply, None)
        with contextlib.suppress(InputError):
            if reply.content == reply_from(self._before, to_reply, None).content:
                results = [task.get("result") for step in await self._steps_of_turn() for task in step["tasks"]]
                written = {key for result in results if isinstance(result, dict) for key in result}
                return reply_from(self.state, to_reply, written if results else None)
        return reply

    async def _steps_of_turn(self) -> list[dict[str, Any]]:
        """This turn's checkpoints, newest first."""
        steps = await self._call("threads", "get_history", self._id, limit=self._arm.step_limit + 2)
        listed = steps if isinstance(steps, list) else []
        return list(itertools.takewhile(lambda step: step["metadata"].get("source") != "input", listed))


def _messages_of(values: Any) -> list[BaseMessage]:
    return [to_message(value, "A message from the server") for value in messages_in(values) or []]


def _wording(messages: list[BaseMessage]) -> list[tuple[str, str]]:
    return [(message.type, str(message.text)) for message in messages]
