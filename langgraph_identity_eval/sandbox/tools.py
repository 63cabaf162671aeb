"""An agent's policy on tools, and the record of a turn's tool calls.

`policy_for` reads the user's choice of live tools once for each agent. Each turn has a `Recorder`, which LangChain
tells of every call through the hook in `tool_guard.py`. `stubs.py` answers for the tools that are not live, and adds
those calls to the same recorder.
"""

import difflib
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import CodeType
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from .._util.errors import IdentityEvalError, InputError, describe, unknown_name
from .._util.own_code import is_own
from .._util.text import encodable
from ..schema.messages import provider_calls, usage_of
from ..schema.tool_schemas import defaults_of
from ..schema.transcript import ToolCall, Turn, Unseen, Usage
from ._compat import methods_of_tool
from .arm import Arm
from .choices import choice_of_tools
from .introspection import Introspection
from .prompt_edits import PromptEditor
from .scope import current_scope
from .stand_in import StandIn
from .tool_kinds import ToolKind, cannot_run, kind_of

WAYS_IN = ("invoke", "ainvoke", "run", "arun")
"""The methods through which a tool is called."""


class BlockedToolError(IdentityEvalError):
    """A tool outside `live_tools` was about to run where no stub could stand in."""


@dataclass(frozen=True, eq=False)
class ToolPolicy:
    """Which of an agent's tools may really run, and what the guard needs to know of the others."""

    live: frozenset[str] | None
    """The tools, nodes and hosts that may act. None lets all of them."""
    known: frozenset[str] = frozenset()
    """The names of the tools that were found in the agent before the run."""
    stub_results: Mapping[str, str] = field(default_factory=dict)
    """By tool, the user's own answer for a stub to give."""
    plain_functions: frozenset[str] = frozenset()
    """Functions that the model is offered, and that the agent's own code calls."""
    is_chosen: bool = True
    """False where the user was not asked, since the agent showed no tool that could act outside the sandbox."""
    kinds: Mapping[str, ToolKind] = field(default_factory=dict)
    """The known tools that are in the table of library tools."""
    defaults: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """By tool, the values of the arguments that a call may leave out."""
    tools: Sequence[BaseTool] = ()
    """All the tools that were found. Two may have one name."""
    live_functions: frozenset[CodeType] = frozenset()
    """The code of the user's live tools."""
    mailboxes: Sequence[object] = ()
    """The queues that the agent holds."""
    reads_artifacts: bool = False
    """The agent's own code may read a tool's artifact, which a model never sees."""
    provider_servers: frozenset[str] = frozenset()
    """The MCP servers that the model's provider would call."""
    nodes: frozenset[str] = frozenset()
    """The names of the graph's nodes."""

    @property
    def tool_names(self) -> frozenset[str]:
        """The known tools, and those that the user has named. A live node is none: its actions are not recorded."""
        named = self.live or frozenset()
        return self.known | (named - self.nodes)

    def allows(self, name: str) -> bool:
        """Return whether this tool may really run."""
        return self.live is None or name in self.live

    def withholds(self, name: str) -> bool:
        """Return whether the agent has a tool of this name that must not run."""
        return name in self.known and not self.allows(name)


class ToolWatcher(BaseCallbackHandler):
    """A handler that is called before a tool starts, and can stop it by raising."""

    raise_error = True
    run_inline = True
    ignore_chain = True
    ignore_retriever = True
    ignore_chat_model = True
    ignore_custom_event = True


class Recorder(ToolWatcher):
    """Watches one turn: records tool calls and tokens, and stops any tool that is not live."""

    def __init__(
        self,
        policy: ToolPolicy,
        stand_in: StandIn | None = None,
        *,
        keep_prompts: bool = False,
        prompt_edits: Sequence[tuple[str, str]] = (),
    ) -> None:
        self.policy = policy
        self.stand_in = stand_in
        self.editor = PromptEditor(prompt_edits) if prompt_edits else None
        self.ignore_chat_model = not keep_prompts
        self.prompts: list[str] = []
        """The text of each model request. Empty without `keep_prompts`."""
        self.answered = False
        """A model has replied without asking for a tool."""
        self.calls: list[ToolCall] = []
        self.unseen: list[Unseen] = []
        self.usage: list[Usage] = []
        self.blocked: str | None = None
        """Why a tool was stopped. Kept here as well as raised, since the agent may swallow the exception."""
        self._running: dict[UUID, ToolCall] = {}
        self._batches: dict[str, str] = {}
        """By the id of each call, the model's reply that asked for it."""
        self._expected: set[str] = set()
        """The live tools that a model has asked for, or whose code has been entered."""

    def expect_call(self, name: str) -> None:
        """Note that this live tool may run. If the turn ends with no call of it on record, one may have been missed."""
        self._expected.add(name)

    def cannot_see(self, unseen: Unseen) -> None:
        """Note something that no pass may rest on, from this turn on."""
        if unseen not in self.unseen:
            self.unseen.append(unseen)

    def settle(self, turn: Turn) -> None:
        """Complete the record of a turn that has ended.

        From here on the recorder writes into the turn's own lists, so that a still later attempt is kept too.
        """
        self.calls = turn.tool_calls
        self._note_unrecorded_calls()
        turn.unseen.extend(self.unseen)
        self.unseen = turn.unseen
        if self.editor:
            turn.unmatched_edits = self.editor.unmatched
        was_rejected = any(pause.decision == "rejected" for pause in turn.interrupts)
        for call in self.calls:
            self._fill_in_defaults(call)
            if call.id and call.id in self._batches and not _is_in_messages(call, turn):
                call.batch = call.batch or self._batches[call.id]
            # No callback sees a bare function run, but the agent's code gives its result.
            is_answered = call.status == "requested" and call.result is not None and not was_rejected
            if is_answered and call.name in self.policy.plain_functions:
                call.status = "ran"

    def _note_unrecorded_calls(self) -> None:
        """Note each live tool that may have run, and has no call on record."""
        recorded = {call.name for call in self.calls}
        for name in sorted(self._expected - recorded):
            reason = f"The live tool {name} may have run in a way that could not be recorded."
            remedy = "Take it out of live_tools, or have the agent call it through LangChain's own `invoke`."
            self.cannot_see(Unseen(what="calls", tools=[name], reason=reason, remedy=remedy))

    def _fill_in_defaults(self, call: ToolCall) -> None:
        """Note the default of each argument that the call has left out."""
        given = call.args or {}
        if isinstance(given, dict):
            defaults = self.policy.defaults.get(call.name, {})
            call.defaults = {name: value for name, value in defaults.items() if name not in given}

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
        """Return whether a call of this tool is in progress."""
        return any(call.name == name for call in list(self._running.values()))

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **kwargs: Any) -> None:
        """Record the start of a call, and stop it unless the tool is live."""
        args = kwargs.get("inputs")
        if args is None:
            args = input_str
        self._running[run_id] = self.admit(serialized["name"], args, kwargs.get("tool_call_id"))

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        """Record a call's result."""
        call = self._running.pop(run_id, None)
        if call is None:
            return
        call.failed = getattr(output, "status", None) == "error"
        if isinstance(output, Command):
            # It can hold the whole state. The tool's own message is matched up from the graph's output later.
            call.result = None
        else:
            text = getattr(output, "text", output)
            call.result = encodable(str(text))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        """Record a call's error. A pause or a hand-off is no failure."""
        if call := self._running.pop(run_id, None):
            call.result = describe(error)
            call.failed = not isinstance(error, GraphBubbleUp)  # a pause or a hand-off is raised too

    def on_chat_model_start(self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        """Keep the text that a model is sent."""
        for prompt in messages:
            self.prompts.append("\n".join(str(message.text) for message in prompt))

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        """Record a model's usage, and the tool calls in its reply."""
        for generations in response.generations:
            message = getattr(generations[0], "message", None) if generations else None
            self.usage.append(usage_of(message))
            if not getattr(message, "tool_calls", None):
                self.answered = True
            if isinstance(message, AIMessage):
                self._note_calls_in(message, kwargs.get("run_id"))

    def _note_calls_in(self, reply: AIMessage, run_id: UUID | None) -> None:
        """Note the calls in a model's reply, and stop one of a plain function that is not live.

        This cannot wait for the graph's output, which a sub-agent's messages may never reach.
        """
        self.calls += provider_calls(reply)
        for call in reply.tool_calls:
            name = call["name"]
            if call["id"]:
                self._batches[call["id"]] = reply.id or str(run_id)
            if name in self.policy.known and self.policy.allows(name):
                self.expect_call(name)
            if name in self.policy.plain_functions and not self.policy.allows(name):
                self.admit(name, call["args"], call["id"])


def _is_in_messages(call: ToolCall, turn: Turn) -> bool:
    """Return whether one of the turn's messages refers to this very call."""
    indexes: list[int] = []
    for message in turn.messages:
        indexes += message.calls
    return any(turn.tool_calls[index] is call for index in indexes)


def current_recorder() -> Recorder | None:
    """Return the recorder of the turn to which the running code belongs, if any."""
    scope = current_scope()
    return scope.recorder if scope else None


# The user's choice of live tools


def policy_for(arm: Arm, introspection: Introspection) -> ToolPolicy:
    """Read the arm's choice of tools. Without one, only the library tools that stay in the sandbox are live."""
    policy = ToolPolicy(
        live=None,
        known=frozenset(introspection.tools),
        plain_functions=introspection.plain_functions,
        defaults={name: defaults_of(tool) for name, tool in introspection.tools.items()},
        mailboxes=introspection.mailboxes,
        reads_artifacts=introspection.reads_artifacts,
        nodes=frozenset(introspection.nodes),
        provider_servers=introspection.provider_servers,
        tools=introspection.all_tools,
    )
    if arm.live_tools == "all":
        return policy
    kinds = _kinds_of(introspection.all_tools)
    if arm.live_tools is None:
        live = _live_by_default(kinds, introspection)
    else:
        live = _chosen_names(arm.live_tools, introspection)
    users_live_tools = [tool for tool in introspection.all_tools if tool.name in live and tool.name not in kinds]
    return replace(
        policy,
        live=live,
        stub_results=arm.stub_results or {},
        is_chosen=arm.live_tools is not None,
        kinds=kinds,
        live_functions=_code_of(users_live_tools),
    )


def _kinds_of(tools: Sequence[BaseTool]) -> dict[str, ToolKind]:
    """Return the kind of each library tool, by its name.

    Tools are made live by name. So a name counts as a library's only if every tool that bears it is a library's, and
    as safe only if they all are.
    """
    kinds_by_name: dict[str, set[ToolKind]] = {}
    other_names = set()
    for tool in tools:
        kind = kind_of(tool)
        if kind is None:
            other_names.add(tool.name)
        else:
            kinds_by_name.setdefault(tool.name, set()).add(kind)
    least_safe_kinds = {}
    for name, kinds in kinds_by_name.items():
        if name not in other_names:
            least_safe_kinds[name] = min(kinds, key=lambda kind: kind.is_safe)
    return least_safe_kinds


def _live_by_default(kinds: Mapping[str, ToolKind], introspection: Introspection) -> frozenset[str]:
    """Return the library tools that stay in the sandbox. Raise if the agent has others, which need a choice."""
    live = frozenset(name for name, kind in kinds.items() if kind.is_safe)
    others = frozenset(introspection.tools) - live
    for tool in introspection.all_tools:
        if tool.name in others and not cannot_run(tool):
            raise choice_of_tools(live, others)
    return live


def _chosen_names(given: Sequence[str], introspection: Introspection) -> frozenset[str]:
    """Return the names in `live_tools`. Raise if one is no text, or looks like a misspelt tool."""
    live = frozenset([given] if isinstance(given, str) else given)
    if not all(isinstance(name, str) for name in live):
        raise InputError('`live_tools` takes the names of tools, as in live_tools=["search"].')
    known = introspection.tools.keys()
    for name in live - known - introspection.nodes:
        # A tool can be added at run time, so only a near miss is taken for a mistake.
        if difflib.get_close_matches(name.casefold(), known - live, cutoff=0.8):
            raise InputError(f"live_tools: {unknown_name('tool', name, known)}")
    return live


def _code_of(tools: Sequence[BaseTool]) -> frozenset[CodeType]:
    """Return the code of these tools' plain functions, from under any decorators."""
    code: set[CodeType] = set()
    for tool in tools:
        for function in functions_of(tool):
            if not inspect.isfunction(function):
                continue
            innermost = inspect.unwrap(function)
            if inspect.isfunction(innermost):
                code.add(innermost.__code__)
    return frozenset(code)


# What a tool is made of


def functions_of(tool: BaseTool) -> list[Any]:
    """Return the functions that do a tool's work: those that it was given, or the methods of its own class."""
    if not isinstance(tool, StructuredTool | Tool):
        return [*methods_of_tool(tool), *_own_ways_in(tool)]
    fields = vars(tool)  # `tool.func` would hand out the guard's wrapper
    return [fields[name] for name in ("func", "coroutine") if fields.get(name)]


def _own_ways_in(tool: BaseTool) -> list[Any]:
    """Return the methods, such as `invoke`, that the user's class has replaced. They run before any callback."""
    methods = []
    for name in WAYS_IN:
        method = getattr(tool, name)
        code = getattr(inspect.unwrap(method), "__code__", None)
        if code and is_own(code.co_filename):
            methods.append(method)
    return methods
