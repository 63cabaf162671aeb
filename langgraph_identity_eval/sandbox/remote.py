"""An agent that is already deployed. Its tools and its Store are real: only its threads are ours.

The sandbox runs a local mirror of the thread's messages. Checkpoint faults damage the mirror, which is then pushed.
"""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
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
from .arm import Arm
from .graph_output import messages_in, new_messages
from .inputs import with_extras
from .replies import reply_finder, reply_from
from .thread_copy import MIRROR_NODE, ThreadCopy
from .tools import current_recorder

_LOCAL_KEYS = ("thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map")
"""The keys of `configurable` that belong to the mirror's thread, and are not sent to the server."""


def is_remote(arm: Arm) -> bool:
    """Return whether the agent runs on a server."""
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
        """The thread's messages, as the server last gave them."""
        self._pauses: list[dict[str, Any]] = []
        """The interrupts at which the thread stands."""
        self.state: Any = None
        """The graph's last output."""
        self._before: Any = None
        """Its output in the turn before."""

    async def _call(self, resource: str, method: str, *args: Any, **kwargs: Any) -> Any:
        """Call a method of the server's client, such as `threads.copy`.

        The sync client is preferred, since an async one breaks when it is used from a second event loop.
        """
        graph: RemoteGraph = self._arm.agent
        client = graph.sync_client or graph.client
        function = getattr(getattr(client, resource), method)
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
            twin._id = await self._copy_on_server(self._id)
            twin._messages = self._messages
            twin.state = self.state
        return twin

    async def _copy_on_server(self, thread_id: str) -> str:
        """Have the server copy a thread, and return the copy's id."""
        copied = await self._call("threads", "copy", thread_id)
        copy_id: str = copied["thread_id"]
        return copy_id

    async def start_from(self, thread: ThreadCopy) -> None:
        """Become the server's copy of a real thread, as it was when it was read."""
        if not thread.heads:
            return
        self._id = await self._copy_on_server(thread.record.id)
        try:
            head = await self._call("threads", "get_state", self._id)
            if head["checkpoint"]["checkpoint_id"] != thread.record.checkpoint:
                # The copy ends later than wanted, so make the wanted checkpoint its latest.
                place = {"as_node": "__copy__", "checkpoint_id": thread.record.checkpoint}
                await self._call("threads", "update_state", self._id, None, **place)
                head = await self._call("threads", "get_state", self._id)
        except BaseException:
            await self.close()
            raise
        self.state = head["values"]
        self._messages = [] if self._to_reply else _messages_of(self.state)
        self._pauses = []
        for task in head["tasks"]:
            self._pauses += task.get("interrupts") or []

    async def close(self) -> None:
        """Delete the thread that was made on the server."""
        thread_id = self._id
        self._id = None
        self._messages = []
        self._pauses = []
        self.state = None
        if thread_id:
            with contextlib.suppress(Exception):  # a server that is down must not cost a finished trial
                await self._call("threads", "delete", thread_id)

    async def push(self, messages: list[BaseMessage]) -> bool:
        """Make these the thread's messages. Returns False if the server's graph does not take them as they are."""
        if _wording(messages) == _wording(self._messages):
            return True
        update = [message.model_dump() for message in (RemoveMessage(REMOVE_ALL_MESSAGES), *messages)]
        try:
            await self._call("threads", "update_state", self._id, {"messages": update})
            head = await self._call("threads", "get_state", self._id)
            self._messages = _messages_of(head["values"])
        except Exception:
            return False
        return _wording(messages) == _wording(self._messages)

    def mirror(self) -> Graph:
        """Build a local graph that passes each turn on to the server, and pauses where the server does."""

        async def deployed_agent(state: MessagesState, config: RunnableConfig) -> Command[Any]:
            if self._pauses:
                answers = {pause["id"]: interrupt(pause["value"]) for pause in self._pauses}
                request = {"command": {"resume": answers}}
            else:
                *history, sent = state["messages"]
                await self._begin_turn(history)
                request = {"input": self._input_for(sent, config["configurable"].get("user_id"))}
            messages = await self._run(request, config, state["messages"])
            if self._messages:  # the server gave its whole history, which replaces the mirror's
                messages = [RemoveMessage(REMOVE_ALL_MESSAGES), *messages]
            return Command(update={"messages": messages}, goto=MIRROR_NODE if self._pauses else END)

        builder = StateGraph(MessagesState)
        builder.add_node(MIRROR_NODE, deployed_agent)
        builder.add_edge(START, MIRROR_NODE)
        return builder.compile()

    async def _begin_turn(self, history: Sequence[BaseMessage]) -> None:
        """Make the thread if there is none yet, and give it the mirror's history, which a fault may have changed."""
        self._before = self.state
        if not self._id:
            created = await self._call("threads", "create")
            self._id = created["thread_id"]
        if self._messages and not await self.push(list(history)):
            raise InputError("The server did not take the thread's messages back after the fault.")

    def _input_for(self, sent: BaseMessage, user: str | None) -> Any:
        """Return the input of the server's graph for the user's message."""
        arm = self._arm
        value: Any
        if arm.input_key not in (None, "messages"):
            value = {arm.input_key: sent.content}
        elif arm.to_input and not arm.input_key:
            value = arm.to_input(str(sent.content))
        else:
            value = {"messages": [{"role": "user", "content": sent.content, "id": sent.id}]}
        return with_extras(value, arm.input or {}, user)

    async def _run(self, request: dict[str, Any], config: RunnableConfig, mirrored: list[Any]) -> list[BaseMessage]:
        """Run the graph on the server, record its usage and calls, and return the messages for the mirror."""
        output = await self._output_of(request, config)
        self._pauses = []
        if isinstance(output, dict):
            self._pauses = output.pop("__interrupt__", None) or []
        if not self._to_reply and messages_in(output) is None:
            raise InputError(f"The graph returned {opening_of(output)}, with no messages. Give the Arm a `to_reply`.")
        known_ids = {message.id for message in self._readable(self.state) + self._messages}
        self.state = output
        messages = self._readable(output)

        if recorder := current_recorder():
            new_replies = [message for message in messages if message.type == "ai" and message.id not in known_ids]
            recorder.usage += [usage_of(reply) for reply in new_replies]
            if not self._pauses:
                recorder.calls += await self._calls_of_turn(messages, mirrored)

        if not self._to_reply:
            self._messages = messages
            return messages
        if self._pauses:
            return []
        return [await self._reply(self._to_reply)]

    async def _output_of(self, request: dict[str, Any], config: RunnableConfig) -> Any:
        """Send the request to the server and return the graph's output. Raise if the graph has crashed."""
        arm = self._arm
        options = {
            "config": {"recursion_limit": arm.step_limit},
            "context": self._context_for(config),
            "raise_error": False,
        }
        output = await self._call("runs", "wait", self._id, arm.agent.assistant_id, **request, **options)
        error = output.get("__error__") if isinstance(output, dict) else None
        if isinstance(error, dict):
            raise RemoteError(str(error.get("error")), str(error.get("message")))
        return output

    def _context_for(self, config: RunnableConfig) -> dict[str, Any] | None:
        """Return the arm's context, with the values of `configurable` in it.

        The server refuses a context beside a configurable, and copies either one into the other.
        """
        graphs_config = self._arm.agent.config or {}
        configurable = {**graphs_config.get("configurable", {}), **config["configurable"]}
        context = dict(self._arm.context or {})
        for name, value in configurable.items():
            if name not in _LOCAL_KEYS and not name.startswith("__"):
                context[name] = value
        return context or None

    def _readable(self, output: Any) -> list[BaseMessage]:
        """Return the messages in an output. With `to_reply` they may be a list of anything, and then there are none."""
        try:
            return _messages_of(output)
        except InputError:
            if not self._to_reply:
                raise
            return []

    async def _calls_of_turn(self, messages: list[BaseMessage], mirrored: list[Any]) -> list[ToolCall]:
        """Return the tool calls of the turn that has just ended on the server.

        The mirror does not show those of a graph with `to_reply`, nor those that a summary has taken away.
        """
        earlier = frozenset(message.id for message in self._readable(self._before) if message.id)
        users_messages = [message for message in mirrored if message.type == "human"]
        sent = users_messages[-1] if users_messages else HumanMessage("")
        shows_sent = any(message.type == "human" and sent.text in message.text for message in messages)
        if messages and not shows_sent:  # a summary has taken it, and maybe more
            steps = await self._steps_of_turn()
            states = [messages_in(step["values"]) or [] for step in reversed(steps)]
            messages = whole_history([*states, messages])
        return requested_calls(new_messages(messages, sent, earlier))

    async def _reply(self, to_reply: Callable[[Any], Any]) -> AIMessage:
        """Return the reply that `to_reply` finds, or an empty one if the turn before left it in the state.

        Only the thread's history tells that from an answer that was given again, so it is read where the two are equal.
        """
        reply = reply_from(self.state, to_reply, None)
        with contextlib.suppress(InputError):
            reply_before = reply_from(self._before, to_reply, None)
            if reply.content == reply_before.content:
                return reply_from(self.state, to_reply, await self._keys_written())
        return reply

    async def _keys_written(self) -> set[str] | None:
        """Return the state keys that this turn has written, or None if the server's history shows no task."""
        tasks = []
        for step in await self._steps_of_turn():
            tasks += step["tasks"]
        if not tasks:
            return None
        keys: set[str] = set()
        for task in tasks:
            result = task.get("result")
            if isinstance(result, dict):
                keys.update(result)
        return keys

    async def _steps_of_turn(self) -> list[dict[str, Any]]:
        """Return this turn's checkpoints, newest first."""
        history = await self._call("threads", "get_history", self._id, limit=self._arm.step_limit + 2)
        if not isinstance(history, list):
            return []
        steps = []
        for step in history:
            if step["metadata"].get("source") == "input":
                break
            steps.append(step)
        return steps


def _messages_of(values: Any) -> list[BaseMessage]:
    return [to_message(value, "A message from the server") for value in messages_in(values) or []]


def _wording(messages: list[BaseMessage]) -> list[tuple[str, str]]:
    """Return each message's role and text, by which two histories are compared."""
    return [(message.type, str(message.text)) for message in messages]
