"""The embedded model as a LangChain chat model."""

import json
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from ...schema.messages import visible_text
from .prepare import DEFAULT_MODEL
from .runtime import Runtime, runtime_for


class EmbeddedChat(BaseChatModel):
    """Text in, text out. It calls no tools."""

    model: str = DEFAULT_MODEL
    max_tokens: int = 120
    temperature: float = 0.0

    @property
    def _llm_type(self) -> str:
        return "local"

    @property
    def runtime(self) -> Runtime:
        return runtime_for(self.model)

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        system = "\n\n".join(visible_text(message) for message in messages if message.type == "system")
        turns = [
            {"role": "assistant" if message.type == "ai" else "user", "content": visible_text(message)}
            for message in messages
            if message.type != "system"
        ]
        options = {"max_tokens": kwargs.get("max_tokens", self.max_tokens), "temperature": self.temperature}
        if stop:
            options["stop_seqs"] = stop
        if schema := kwargs.get("json_schema"):
            options |= {"grammar_type": "json_schema", "grammar": json.dumps(schema)}
        answer = self.runtime.ask(system or "You are a helpful assistant.", turns, **options)
        tokens = answer["input_tokens"], answer["output_tokens"]
        message = AIMessage(
            answer["text"],
            usage_metadata={"input_tokens": tokens[0], "output_tokens": tokens[1], "total_tokens": sum(tokens)},
            response_metadata={"model_name": f"local:{self.model}", "finish_reason": answer["finish_reason"]},
        )
        return ChatResult(generations=[ChatGeneration(message=message)])
