"""Every call that we make to a chat model ourselves: bounded retries, a time limit, and structured answers."""

import asyncio
import json
import random
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from langchain_core.exceptions import ContextOverflowError, ModelError, ModelRefusalError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.utils.json import parse_json_markdown
from pydantic import BaseModel

from .._util.errors import IdentityEvalError, describe, is_transient
from .._util.langsmith import traced
from ..schema.messages import usage_of, visible_text
from .budget import BudgetSpentError, active_account, record_usage
from .embedded.runtime import EmbeddedChat
from .models import serves_one_at_a_time

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

ATTEMPTS = 3
TIMEOUT_SECONDS = 180.0
CLIENT_OPTIONS: dict[str, Any] = {"max_retries": 0}
"""For the clients that we build. Their own retries would multiply ours."""
_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60.0
_LOCAL_JSON_TOKENS = 500


class CallError(IdentityEvalError):
    """A model gave no usable answer."""


def prompt(instructions: str, data: object) -> list[BaseMessage]:
    """Builds a prompt: the fixed part first, for providers' caches, then JSON, in which no text closes a delimiter."""
    return [SystemMessage(instructions), HumanMessage(json.dumps(data, ensure_ascii=False, indent=1))]


def finish_of(message: BaseMessage) -> str:
    """`stop`, `length`, `refusal`, `content_filter` or `error`, whatever the provider."""
    blocks: list[Any] = list(message.content_blocks)
    if message.additional_kwargs.get("refusal") or any(block["type"] == "refusal" for block in blocks):
        return "refusal"
    metadata = message.response_metadata
    return str(metadata.get("normalized_finish_reason") or metadata.get("finish_reason") or "stop").casefold()


async def _with_retries(model: BaseChatModel, call: Callable[[], Awaitable[T]], attempts: int, timeout: float) -> T:
    """Makes the call, with retries. Each attempt sends the same clean prompt. A rejected one is not sent again."""
    for attempt in range(1, attempts + 1):
        await _within_budget()
        try:
            # A wait in the model's queue says nothing about a hang.
            return await asyncio.wait_for(traced(call()), None if serves_one_at_a_time(model) else timeout)
        except ContextOverflowError as error:
            raise CallError(f"the text is too long for this model ({describe(error, 200)})") from error
        except Exception as error:
            passing = is_transient(error) or isinstance(error, TimeoutError)
            rejected = isinstance(error, ModelError) and not passing and not isinstance(error, ModelRefusalError)
            if rejected or attempt == attempts:
                reason = f"no answer within {timeout:g} s" if type(error) is TimeoutError else describe(error, 300)
                raise CallError(reason if rejected else f"{reason} (tried {attempts} times)") from error
            if passing:
                await asyncio.sleep(pause_after(attempt, error))
    raise CallError("no attempt was allowed")


async def _within_budget() -> None:
    if account := active_account.get():
        try:
            await asyncio.sleep(account.admit())
        except BudgetSpentError as error:
            raise CallError(str(error)) from None


def pause_after(failures: int, error: Exception | None = None) -> float:
    """Seconds to back off: what the provider asked for, or twice as long after each failure in a row."""
    asked = str(getattr(getattr(error, "response", None), "headers", {}).get("retry-after", ""))
    backed_off = _FIRST_PAUSE_SECONDS * 2.0 ** min(failures - 1, 10) * random.uniform(0.5, 1.5)
    return min(float(asked) if asked.isdecimal() else backed_off, _LONGEST_PAUSE_SECONDS)


async def _invoke(model: BaseChatModel, messages: list[BaseMessage], **options: Any) -> BaseMessage:
    reply = await model.ainvoke(messages, **options)
    record_usage(usage_of(reply))
    return reply


async def ask_text(model: BaseChatModel, messages: list[BaseMessage]) -> BaseMessage:
    return await _with_retries(model, lambda: _invoke(model, messages), ATTEMPTS, TIMEOUT_SECONDS)


async def ask_structured(
    model: BaseChatModel,
    schema: type[M],
    messages: list[BaseMessage],
    *,
    check: Callable[[M], object] | None = None,
    attempts: int = ATTEMPTS,
    timeout: float = TIMEOUT_SECONDS,
) -> M:
    """An answer that fits the schema. `check` raises ValueError for one that must be asked for again."""

    async def call() -> M:
        answer = await _structured(model, schema, messages)
        if check:
            check(answer)
        return answer

    return await _with_retries(model, call, attempts, timeout)


async def _structured(model: BaseChatModel, schema: type[M], messages: list[BaseMessage]) -> M:
    try:
        structured = model.with_structured_output(schema, include_raw=True)
    except NotImplementedError:
        return await _from_plain_json(model, schema, messages)
    result: Any = await structured.ainvoke(messages)
    record_usage(usage_of(result["raw"]))
    _require_whole(result["raw"])
    if result["parsing_error"]:
        raise result["parsing_error"]
    if result["parsed"] is None:  # the model answered in text and not through the tool
        return _parsed(schema, result["raw"])
    return schema.model_validate(result["parsed"])


async def _from_plain_json(model: BaseChatModel, schema: type[M], messages: list[BaseMessage]) -> M:
    shape = schema.model_json_schema()
    if isinstance(model, EmbeddedChat):  # held to the schema by a grammar
        reply = await _invoke(model, messages, json_schema=shape, max_tokens=_LOCAL_JSON_TOKENS)
    else:
        first = SystemMessage(f"{messages[0].text}\n\nAnswer with JSON alone, in this schema: {json.dumps(shape)}")
        reply = await _invoke(model, [first, *messages[1:]])
    _require_whole(reply)
    return _parsed(schema, reply)


def _require_whole(reply: BaseMessage) -> None:
    # Gemini's parser accepts a truncated answer once every field has begun.
    if (finish := finish_of(reply)) in ("length", "refusal", "content_filter", "error"):
        raise CallError(f"the answer ended early: {finish}")


def _parsed(schema: type[M], reply: BaseMessage) -> M:
    return schema.model_validate(parse_json_markdown(visible_text(reply), parser=json.loads))
