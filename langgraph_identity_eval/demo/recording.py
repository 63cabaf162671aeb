"""A chat model that gives back what a real one once answered to the very same request."""

import contextvars
import json
from collections.abc import Sequence
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field

from .._util.errors import IdentityEvalError
from .._util.files import packaged_text
from ..schema.base import digest

FILE = "recording.json"


class Recording:
    """Replies by a hash of their request. With `sources`, a request that it lacks is put to a real model and kept."""

    def __init__(self, replies: dict[str, Any], sources: dict[str, BaseChatModel] | None = None) -> None:
        self.replies, self.sources = replies, sources or {}
        self.used: set[str] = set()
        self.missed = False
        """A request was not in it, so the product has changed since it was made."""

    @classmethod
    def packaged(cls) -> Self:
        """Load the recording that comes with the package."""
        return cls(json.loads(packaged_text(__package__, FILE)))

    def model(self, role: str) -> "RecordedModel":
        """The model for one role: `agent`, `user` or `judge`."""
        return RecordedModel(model_name=role, reply_to=self._reply_to)

    def _reply_to(self, role: str, messages: Sequence[BaseMessage], tools: Sequence[Any]) -> AIMessage:
        said = [
            (one.type, one.text, [(c["name"], c["args"]) for c in getattr(one, "tool_calls", ())]) for one in messages
        ]
        key = f"{role}-{digest(said)[:12]}"
        if key not in self.replies:
            self._record(key, role, messages, tools)
        self.used.add(key)
        reply = self.replies[key]
        calls = [{**call, "id": f"{key}-{number}"} for number, call in enumerate(reply.get("calls", []))]
        return AIMessage(reply["text"], tool_calls=calls)

    def _record(self, key: str, role: str, messages: Sequence[BaseMessage], tools: Sequence[Any]) -> None:
        if role not in self.sources:
            self.missed = True
            raise IdentityEvalError("The recording has no reply to this request.")
        source = self.sources[role]
        model = source.bind_tools(tools) if tools else source
        answer = contextvars.Context().run(model.invoke, messages)  # or the run would count the call twice
        calls = [{"name": call["name"], "args": call["args"]} for call in answer.tool_calls]
        self.replies.setdefault(key, {"text": str(answer.text), **({"calls": calls} if calls else {})})


class RecordedModel(BaseChatModel):
    """One role of a Recording. Reports name it `recorded:ROLE`."""

    model_name: str
    reply_to: Any = Field(exclude=True)
    tools: list[Any] = Field(default_factory=list, exclude=True)

    @property
    def _llm_type(self) -> str:
        return "recorded"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Self:
        """Keep the tools, which a real model needs when the recording is made."""
        return self.model_copy(update={"tools": list(tools)})

    def with_structured_output(self, *args: Any, **kwargs: Any) -> Any:
        """Refuse, so that every reply is recorded as plain text."""
        raise NotImplementedError  # the schema then goes into the prompt, and the reply is plain text

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self.reply_to(self.model_name, messages, self.tools))])
