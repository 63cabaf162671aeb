"""A scripted chat model, for the planted-defect agents and the tests. It is no language model."""

import asyncio
from collections.abc import Callable
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class ScriptedModel(BaseChatModel):
    """Answers with `script(messages)`: text, or a whole AIMessage."""

    script: Callable[[list[BaseMessage]], str | AIMessage]
    seconds: float = 0
    """How long an async call takes."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Any:
        return self

    def with_structured_output(self, schema: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _generate(self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any) -> Any:
        reply = self.script(messages)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(reply) if isinstance(reply, str) else reply)])

    async def _agenerate(self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any) -> Any:
        await asyncio.sleep(self.seconds)
        return self._generate(messages)


def calling(tool: str, text: str = "", **args: Any) -> AIMessage:
    return AIMessage(text, tool_calls=[{"name": tool, "args": args, "id": f"call_{uuid4().hex[:8]}"}])


def said_by_user(messages: list[BaseMessage]) -> list[str]:
    return [str(message.text) for message in messages if message.type == "human"]
