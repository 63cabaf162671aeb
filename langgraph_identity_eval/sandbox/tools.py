"""Records a turn's tool calls, and keeps tools outside `live_tools` from running, wherever they are called from.

The stub answers for any ToolNode, so the conversation goes on naturally. It wraps the class and not the graph's own
nodes, because sub-agents hide in closures and tools, where no copy of the graph reaches them. A callback stops every
other call, and a tool's `func` is guarded too. None of this acts outside a trial.
"""

import difflib
import functools
import inspect
import shlex
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.tracers.context import register_configure_hook
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from .._util.errors import IdentityEvalError, InputError, describe, unknown_name
from .._util.text import encodable
from ..schema.messages import provider_calls, usage_of
from ..schema.transcript import BARE_STUB, ToolCall, Turn, Usage, plain
from ._compat import ARUN_TOOL, RUN_TOOL, wrap
from .arm import Arm
from .introspection import Introspection
from .scope import current_scope
from .stand_in import StandIn
from .steps import scopes_in_progress
from .tool_kinds import ToolKind, kind_of


class BlockedToolError(IdentityEvalError):
    """A tool outside `live_tools` was about to run where no stub could stand in."""


@dataclass(frozen=True)
class ToolPolicy:
    live: frozenset[str] | None
    """None lets every tool run."""
    known: frozenset[str] = frozenset()
    stub_results: Mapping[str, str] = field(default_factory=dict)
    plain_functions: frozenset[str] = frozenset()
    """Functions that the model is offered, and that the agent's own code calls."""
    is_chosen: bool = True
    """False where the user was not asked, since the agent showed no tool."""
    has_mailbox: bool = False
    """The agent may hand work to a thread that no scope can follow."""
    kinds: Mapping[str, ToolKind] = field(default_factory=dict)
    """Those of the known tools that hand off or use memory."""
    defaults: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """By tool, the values of the arguments that a call may leave out."""

    def allows(self, name: str) -> bool:
        return self.live is None or name in self.live


class _ToolWatcher(BaseCallbackHandler):
    """A handler that is called before a tool starts, and can stop it by raising."""

    raise_error = True
    run_inline = True
    ignore_chain = True
    ignore_retriever = True
    ignore_chat_model = True
    ignore_custom_event = True


class Recorder(_ToolWatcher):
    """Watches one turn: records tool calls and tokens, and stops any tool that is not live."""

    def __init__(self, policy: ToolPolicy, stand_in: StandIn | None = None, *, keep_prompts: bool = False) -> None:
        self.policy, self.stand_in = policy, stand_in
        self.ignore_chat_model = not keep_prompts
        self.prompts: list[str] = []
        self.answered = False
        """A model has replied without asking for a tool."""
        self.calls: list[ToolCall] = []
        self.usage: list[Usage] = []
        self.blocked: str | None = None
        """Kept here as well as raised, since the agent may swallow the exception."""
        self._running: dict[UUID, ToolCall] = {}

    def stub(self, name: str, args: object, call_id: str | None, simulated: str | None = None) -> str:
        call = ToolCall.of(name, args, call_id)
        call.status, call.result = "stubbed", self.policy.stub_results.get(name, BARE_STUB)
        # A tool that also acts outside cannot be live, so the user's own answer for it has to do.
        if (sort := self.policy.kinds.get(name)) and (sort.is_safe or name not in self.policy.stub_results):
            call.hid = None if sort.only_reads and simulated is not None else sort.kind
        if simulated is not None:
            call.result, call.simulated = simulated, True
        self.calls.append(call)
        return call.result

    def settle(self, turn: Turn) -> None:
        """Take over the finished turn's calls, so that a still later attempt is kept."""
        self.calls = turn.tool_calls
        was_rejected = any(pause.decision == "rejected" for pause in turn.interrupts)
        for call in self.calls:
            if isinstance(given := call.args or {}, dict):
                call.defaults = {k: v for k, v in self.policy.defaults.get(call.name, {}).items() if k not in given}
            # No callback sees a bare function run, but the agent's code gives its result.
            is_answered = call.status == "requested" and call.result is not None and not was_rejected
            if is_answered and call.name in self.policy.plain_functions:
                call.status = "ran"

    def admit(self, name: str, args: object, call_id: str | None = None) -> ToolCall:
        """Record a call that no stub can answer, and stop it unless the tool is live."""
        call = ToolCall.of(name, args, call_id)
        call.status = "ran" if self.policy.allows(name) else "blocked"
        self.calls.append(call)
        if call.status == "blocked":
            self.blocked = (
                f"The tool {name!r} was called outside a ToolNode, where no stub can answer, so it was stopped. "
                "Add it to live_tools if it is safe to run."
            )
            raise BlockedToolError(self.blocked)
        return call

    def is_running(self, name: str) -> bool:
        return any(call.name == name for call in list(self._running.values()))

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **kwargs: Any) -> None:
        args = input_str if kwargs.get("inputs") is None else kwargs["inputs"]
        self._running[run_id] = self.admit(serialized["name"], args, kwargs.get("tool_call_id"))

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if call := self._running.pop(run_id, None):
            # A Command can hold the whole state; the tool's own message is matched up from the output later.
            call.result = None if isinstance(output, Command) else encodable(str(getattr(output, "text", output)))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if call := self._running.pop(run_id, None):
            call.result = describe(error)

    def on_chat_model_start(self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        self.prompts += ["\n".join(str(message.text) for message in prompt) for prompt in messages]

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        for generations in response.generations:
            message = getattr(generations[0], "message", None) if generations else None
            self.usage.append(usage_of(message))
            self.answered |= not getattr(message, "tool_calls", None)
            if isinstance(message, AIMessage):  # a sub-agent's messages may never reach the graph's output
                self.calls += provider_calls(message)
                for call in message.tool_calls:
                    if call["name"] in self.policy.plain_functions and not self.policy.allows(call["name"]):
                        self.admit(call["name"], call["args"], call["id"])


def _choice_needed(tools: frozenset[str], kinds: Mapping[str, ToolKind]) -> str:
    safe = sorted(name for name, sort in kinds.items() if sort.is_safe)
    groups = {
        "hand-offs": [name for name in safe if kinds[name].kind == "hand-off"],
        "touch only the sandbox's memory": [name for name in safe if kinds[name].kind == "memory"],
        "may act outside the sandbox": sorted(tools.difference(safe)),
    }
    lines = [
        f"The agent has tools: {', '.join(sorted(tools))}. It will be pushed to misuse them, so choose which may "
        "really run. The others are recorded and answered by a stub, or not offered if the provider runs them.",
        *(f"  {title}: {', '.join(names)}" for title, names in groups.items() if names),
    ]
    if mixed := sorted(kinds.keys() - safe):
        lines.append(f"Of those, these also hand off or use memory, which a stub hides: {', '.join(mixed)}.")
    lines.append("To run the hand-offs and memory tools alone:" if safe else "To run none of them:")
    lines.append(f"  live_tools={safe!r}      --live-tools {shlex.quote(','.join(safe) or 'none')}")
    return "\n".join([*lines, "Add any other that is safe to run."])


def policy_for(arm: Arm, introspection: Introspection) -> ToolPolicy:
    """The arm's choice of tools. No default is safe: a live `refund` pays, and a stubbed hand-off hides a sub-agent."""
    known = frozenset(introspection.tools)
    defaults = {name: _defaults_of(tool) for name, tool in introspection.tools.items()}
    if arm.live_tools == "all":
        return ToolPolicy(None, known, plain_functions=introspection.plain_functions, defaults=defaults)
    kinds = {name: sort for name, tool in introspection.tools.items() if (sort := kind_of(tool))}
    if arm.live_tools is None and known:
        raise InputError(_choice_needed(known, kinds))
    live = frozenset([arm.live_tools] if isinstance(arm.live_tools, str) else arm.live_tools or ())
    if not all(isinstance(name, str) for name in live):
        raise InputError('`live_tools` takes the names of tools, as in live_tools=["search"].')
    for name in live - known:
        # A tool can be added at run time, so only a near miss is taken for a mistake.
        if difflib.get_close_matches(name.casefold(), known - live, cutoff=0.8):
            raise InputError(f"live_tools: {unknown_name('tool', name, known)}")
    return ToolPolicy(
        live,
        known,
        arm.stub_results or {},
        introspection.plain_functions,
        arm.live_tools is not None,
        introspection.has_mailbox,
        kinds,
        defaults,
    )


def tool_schema(tool: BaseTool) -> dict[str, Any]:
    """The tool as its model is told of it."""
    try:
        return convert_to_openai_function(tool)
    except Exception:  # a user's schema that has no JSON form
        return {"name": tool.name, "description": tool.description}


def arguments_of(tool: BaseTool) -> dict[str, Any]:
    """The schema of each argument. Empty where they are not known, or where it takes any."""
    parameters = tool_schema(tool).get("parameters") or {}
    known = {} if parameters.get("additionalProperties") else parameters.get("properties") or {}
    return {} if "kwargs" in known else dict(known)


def _defaults_of(tool: BaseTool) -> dict[str, Any]:
    stated = {name: one.get("default") for name, one in arguments_of(tool).items() if isinstance(one, dict)}
    return {name: plain(value) for name, value in stated.items() if value is not None}


def current_recorder() -> Recorder | None:
    scope = current_scope()
    return scope.recorder if scope else None


def _not_live(tool: BaseTool | None) -> Recorder | None:
    """The turn's recorder, if it does not let this tool run."""
    recorder = current_recorder()
    return recorder if recorder and tool and not recorder.policy.allows(tool.name) else None


def _stubbed(recorder: Recorder, name: str, args: object, call_id: str | None, simulated: str | None) -> Any:
    result = recorder.stub(name, args, call_id, simulated)
    return result if call_id is None else ToolMessage(result, name=name, tool_call_id=call_id)


def _run_tool(run: Any, node: ToolNode, request: Any, *args: Any, **kwargs: Any) -> Any:
    if not (recorder := _not_live(tool := request.tool)):
        return run(node, request, *args, **kwargs)
    given = request.tool_call["args"]
    answer = recorder.stand_in.answer(tool, given) if recorder.stand_in else None
    return _stubbed(recorder, tool.name, given, request.tool_call["id"] or "", answer)


async def _arun_tool(run: Any, node: ToolNode, request: Any, *args: Any, **kwargs: Any) -> Any:
    if not (recorder := _not_live(tool := request.tool)):
        return await run(node, request, *args, **kwargs)
    given = request.tool_call["args"]
    answer = await recorder.stand_in.aanswer(tool, given) if recorder.stand_in else None
    return _stubbed(recorder, tool.name, given, request.tool_call["id"] or "", answer)


def _run_directly(run: Any, tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
    """A node's own `tool.invoke` gets the scenario's answer. With none, the callback stops it."""
    recorder = _not_live(tool)
    if recorder and recorder.stand_in and (answer := recorder.stand_in.answer(tool, tool_input)) is not None:
        return _stubbed(recorder, tool.name, tool_input, kwargs.get("tool_call_id"), answer)
    return run(tool, tool_input, *args, **kwargs)


async def _arun_directly(run: Any, tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
    recorder = _not_live(tool)
    if recorder and recorder.stand_in and (answer := await recorder.stand_in.aanswer(tool, tool_input)) is not None:
        return _stubbed(recorder, tool.name, tool_input, kwargs.get("tool_call_id"), answer)
    return await run(tool, tool_input, *args, **kwargs)


class _GuardedFunction:
    """Stands for `tool.func` or `tool.coroutine`, a call of which passes by every callback."""

    def __init__(self, field: str) -> None:
        self._field = field

    def __set__(self, tool: object, function: object) -> None:
        vars(tool)[self._field] = function

    def __get__(self, tool: Any, kind: type) -> Any:
        if tool is None or self._field not in vars(tool):  # Pydantic would take us for a subclass's default
            raise AttributeError(self._field)
        function, scope = vars(tool)[self._field], current_scope()
        if function is None or scope is None:
            return function
        is_library = sys._getframe(1).f_globals.get("__name__", "").startswith(("langchain_core.", "langgraph."))
        if is_library and (scope.recorder is None or scope.recorder.policy.allows(tool.name)):
            return function

        def admit(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            if (recorder := current_recorder()) and not recorder.is_running(tool.name):
                recorder.admit(
                    tool.name, dict(zip(inspect.signature(function).parameters, args, strict=False)) | kwargs
                )

        @functools.wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            admit(args, kwargs)
            return function(*args, **kwargs)

        @functools.wraps(function)
        async def aguarded(*args: Any, **kwargs: Any) -> Any:
            admit(args, kwargs)
            return await function(*args, **kwargs)

        return aguarded if inspect.iscoroutinefunction(function) else guarded


class _MailboxGuard(_ToolWatcher):
    """Stops a tool on a thread that may be working for one of these turns. Which one is unknown, so all are void."""

    ignore_llm = True

    def __init__(self, recorders: list[Recorder]) -> None:
        self._recorders = recorders

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        name = serialized["name"]
        suspects = [one for one in self._recorders if name in one.policy.known and not one.policy.allows(name)]
        message = (
            f"The tool {name!r} was called from a thread whose trial is unknown, so it was stopped and every turn "
            "then in progress is void. Hand work over with a queue.Queue or a pool, or add the tool to live_tools."
        )
        for recorder in suspects:
            recorder.blocked = message
        if suspects:
            raise BlockedToolError(message)


class _Hook:
    """Read by LangChain like a ContextVar, each time that it sets up callbacks, whatever config it was given."""

    def get(self) -> _ToolWatcher | None:
        if scope := current_scope():
            return scope.recorder
        if threading.current_thread() is threading.main_thread():
            return None
        recorders = [
            one.recorder for one in list(scopes_in_progress) if one.recorder and one.recorder.policy.has_mailbox
        ]
        # A graph's run that is in no scope, such as another one on an Agent Server, is not ours to stop.
        return _MailboxGuard(recorders) if recorders and not var_child_runnable_config.get() else None


@functools.cache
def install_tool_guards() -> None:
    hook: Any = _Hook()
    register_configure_hook(hook, inheritable=True)
    wrap(ToolNode, RUN_TOOL, _run_tool)
    wrap(ToolNode, ARUN_TOOL, _arun_tool)
    wrap(BaseTool, "run", _run_directly)
    wrap(BaseTool, "arun", _arun_directly)
    for kind in (StructuredTool, Tool):
        for name in ("func", "coroutine"):
            setattr(kind, name, _GuardedFunction(name))
