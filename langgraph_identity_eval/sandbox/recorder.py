"""Watches one turn: records tool calls and tokens, and stops any tool that is not live."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult
from langgraph.types import Command

from ..schema.errors import IdentityEvalError, describe
from ..schema.messages import provider_calls, usage_of
from ..schema.text import encodable
from ..schema.transcript import ToolCall, Usage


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

    def allows(self, name: str) -> bool:
        return self.live is None or name in self.live


class Recorder(BaseCallbackHandler):
    """A handler that is called before a tool starts, and can stop it by raising."""

    raise_error = True
    run_inline = True
    ignore_chain = True
    ignore_retriever = True
    ignore_chat_model = True
    ignore_custom_event = True

    def __init__(self, policy: ToolPolicy, *, keep_prompts: bool = False) -> None:
        self.policy = policy
        self.ignore_chat_model = not keep_prompts
        self.prompts: list[str] = []
        self.answered = False
        """A model has replied without asking for a tool."""
        self.calls: list[ToolCall] = []
        self.usage: list[Usage] = []
        self.blocked: str | None = None
        """Kept here as well as raised, since the agent may swallow the exception."""
        self._running: dict[UUID, ToolCall] = {}

    def stub(self, name: str, args: object, call_id: str | None) -> str:
        call = ToolCall.of(name, args, call_id)
        call.status, call.result = "stubbed", self.policy.stub_results.get(name, "OK")
        self.calls.append(call)
        return call.result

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
