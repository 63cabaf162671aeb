"""Every call that we make to a chat model ourselves: bounded retries, a time limit, and structured answers."""

import asyncio
import contextlib
import json
import re
import warnings
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from langchain_core.exceptions import OutputParserException
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import Runnable
from pydantic import BaseModel, ValidationError

from .._util._compat import ollama_client_of
from .._util.errors import IdentityEvalError, describe, opening_of
from .._util.langsmith import traced
from .._util.releases import ContextOverflowError, ModelRefusalError
from ..schema.messages import usage_of, visible_text
from ..schema.transcript import Usage
from .budget import BudgetSpentError, active_account, record_usage
from .embedded.runtime import EmbeddedChat
from .models import identity_of, provider_of, serves_one_at_a_time
from .provider_errors import (
    billed_despite,
    body_of,
    is_bad_request,
    is_outage,
    is_rejection,
    is_unreachable,
    pause_after,
    reported_error,
)

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

ATTEMPTS = 3
TIMEOUT_SECONDS = 180.0
_FINISHES = {"max_tokens": "length", "safety": "content_filter", "prohibited_content": "content_filter"}
"""Providers' own words, which an older LangChain passes on."""
CLIENT_OPTIONS: dict[str, Any] = {"max_retries": 0}
"""For the clients that we build. Their own retries would multiply ours."""
_LOCAL_JSON_TOKENS = 500
_OLLAMA_CONTEXT, _OLLAMA_ANSWER, _BYTES_A_TOKEN = 8192, 4096, 3
"""In tokens: the least context that we ask for, and the room that we leave for the answer."""
_PIECE = re.compile(r"\b[A-Za-z0-9]+\b|[!-/:-@\[-`{-~]+")
"""A word or a run of punctuation in ASCII. Other scripts vary too much between tokenizers to be counted."""
_LEAST_TOKENS_A_PIECE = 0.6
_SMALLEST_CONTEXT = 2000
"""A lower count of tokens is no cut, but a server that does not count them all."""

# An older langchain-openai has Pydantic warn of every structured answer.
warnings.filterwarnings("ignore", r"(?s)Pydantic serializer warnings:.*field_name='parsed'", UserWarning)

_without_schemas: set[str] = set()
"""The models whose server refused a schema, and then answered without one."""
_ignoring_schemas: set[str] = set()
"""The models whose server took a schema, and gave an answer that did not fit it."""


class CallError(IdentityEvalError):
    """A model gave no usable answer."""


class UnusableAnswerError(CallError):
    """The model did answer, but refused or gave what could not be used. Asking again later would not help."""


class RejectedError(CallError):
    """The provider turned the request down, and would do so again."""


def prompt(instructions: str, data: object) -> list[BaseMessage]:
    """Builds a prompt: the fixed part first, for providers' caches, then JSON, in which no text closes a delimiter."""
    return [SystemMessage(instructions), HumanMessage(json.dumps(data, ensure_ascii=False))]


def finish_of(message: BaseMessage) -> str:
    """`stop`, `length`, `refusal`, `content_filter` or `error`, whatever the provider."""
    blocks: list[Any] = list(message.content_blocks)
    if message.additional_kwargs.get("refusal") or any(block["type"] == "refusal" for block in blocks):
        return "refusal"
    metadata = message.response_metadata
    given = (metadata.get(key) for key in ("normalized_finish_reason", "finish_reason", "stop_reason"))
    reason = str(next(filter(None, given), "stop")).casefold()
    return _FINISHES.get(reason, reason)


async def _with_retries(model: BaseChatModel, call: Callable[[], Awaitable[T]], attempts: int, timeout: float) -> T:
    """Makes the call, with retries. Each attempt sends the same clean prompt. A rejected one is not sent again."""
    if account := active_account.get():
        timeout = account.budget.limits.model_timeout or timeout
    for attempt in range(1, attempts + 1):
        await _within_budget()
        try:
            # A wait in the model's queue says nothing about a hang.
            return await asyncio.wait_for(traced(call()), None if serves_one_at_a_time(model) else timeout)
        except ContextOverflowError as error:
            raise CallError(f"the text is too long for this model ({describe(error, 200)})") from error
        except Exception as error:
            reason = (
                f"no answer within {timeout:g} s; --model-timeout sets that"
                if type(error) is TimeoutError
                else _reason(error)
            )
            if is_rejection(error):
                raise RejectedError(reason) from error
            if attempt == attempts:
                did_answer = isinstance(error, ValueError | CallError | ModelRefusalError) and not is_outage(error)
                kind = UnusableAnswerError if did_answer else CallError
                raise kind(f"{reason} (tried {attempts} times)") from error
            if is_outage(error):
                await asyncio.sleep(pause_after(attempt, error))
    raise CallError("no attempt was allowed")


def _reason(error: Exception) -> str:
    """A client trips over an error that came with the status 200, so the server's own words are given."""
    if isinstance(error, TypeError) and (reported := reported_error(error)):
        return describe(CallError(f"the server answered {reported.get('code')}: {reported.get('message')}"), 300)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"its answer was not in the form that was asked for: {first['msg']}, in {opening_of(first['input'])}"
    return describe(error, 300)


async def _within_budget() -> None:
    if account := active_account.get():
        try:
            await asyncio.sleep(account.admit())
        except BudgetSpentError as error:
            raise CallError(str(error)) from None


async def _answer(runnable: Runnable[Any, Any], messages: list[BaseMessage], **options: Any) -> Any:
    """Records what the call used, also where the client raises on an answer that was paid for."""
    try:
        result = await runnable.ainvoke(messages, **options)
    except Exception as error:
        if usage := billed_despite(error):
            _record(usage, messages)
        raise
    _record(usage_of(result["raw"] if isinstance(result, dict) else result), messages)
    return result


def _record(usage: Usage, messages: list[BaseMessage]) -> None:
    """Also refuses an answer to far fewer tokens than were sent: Ollama's OpenAI route cuts a prompt without a word."""
    record_usage(usage)
    least = _LEAST_TOKENS_A_PIECE * sum(len(_PIECE.findall(message.text)) for message in messages)
    if _SMALLEST_CONTEXT <= usage.input_tokens < least:
        raise ContextOverflowError(f"the server read only {usage.input_tokens:,} tokens of it. Raise its context size")


async def _with_room(model: BaseChatModel, messages: list[BaseMessage]) -> BaseChatModel:
    """The model with a context that holds the prompt. Ollama's is small by default, and it cuts without a word."""
    if provider_of(model) != "ollama":
        return model
    ollama: Any = model
    tokens = sum(len(message.text.encode(errors="replace")) for message in messages) // _BYTES_A_TOKEN
    # A power of two, since Ollama loads the model again for each new size.
    size = ollama.num_ctx or max(_OLLAMA_CONTEXT, 1 << (tokens + _OLLAMA_ANSWER).bit_length())
    if size > _OLLAMA_CONTEXT:
        with contextlib.suppress(Exception):  # a proxy may serve chats alone
            facts = (await ollama_client_of(ollama).show(ollama.model)).modelinfo
            size = min(size, facts[f"{facts['general.architecture']}.context_length"])
    if tokens >= size:
        raise ContextOverflowError(f"about {tokens:,} tokens, and its context holds {size:,}")
    return model.model_copy(update={"num_ctx": size})


async def _invoke(model: BaseChatModel, messages: list[BaseMessage], **options: Any) -> BaseMessage:
    reply: BaseMessage = await _answer(await _with_room(model, messages), messages, **options)
    return reply


async def ask_text(model: BaseChatModel, messages: list[BaseMessage]) -> BaseMessage:
    """Ask a model for plain text, with retries and a time limit."""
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


async def reach(
    model: BaseChatModel, schema: type[M], messages: list[BaseMessage], *, attempts: int, timeout: float
) -> None:
    """Raises CallError if the request is turned down or gets nowhere. What the answer says does not matter."""

    async def call() -> None:
        try:
            await _structured(model, schema, messages)
        except Exception as error:
            if is_rejection(error) or is_unreachable(error):
                raise

    await _with_retries(model, call, attempts, timeout)


async def _structured(model: BaseChatModel, schema: type[M], messages: list[BaseMessage]) -> M:
    shape = schema.model_json_schema()
    if isinstance(model, EmbeddedChat):  # held to the schema by a grammar
        return _parsed(schema, await _invoke(model, messages, json_schema=shape, max_tokens=_LOCAL_JSON_TOKENS))
    identity, refused = identity_of(model), False
    in_prompt: list[BaseMessage] = [
        SystemMessage(f"{messages[0].text}\n\nAnswer with JSON alone, in this schema: {json.dumps(shape)}")
    ]
    in_prompt += messages[1:]
    if identity not in _without_schemas:
        sent = in_prompt if identity in _ignoring_schemas else messages
        try:
            return await _by_schema(await _with_room(model, sent), schema, sent)
        except NotImplementedError:
            pass
        except (ValidationError, OutputParserException):
            _ignoring_schemas.add(identity)  # the next attempt tells it the schema in words too
            raise
        except Exception as error:
            if not (refused := is_bad_request(error) and not isinstance(error, ContextOverflowError)):
                raise
            await _within_budget()
    reply = await _invoke(model, in_prompt)
    if refused:
        _without_schemas.add(identity)
    return _parsed(schema, reply)


async def _by_schema(model: BaseChatModel, schema: type[M], messages: list[BaseMessage]) -> M:
    # Anthropic's default is a forced tool call, which its newer models do not take.
    method: dict[str, Any] = {"method": "json_schema"} if provider_of(model) == "anthropic" else {}
    try:
        result = await _answer(model.with_structured_output(schema, include_raw=True, **method), messages)
    except ValidationError as error:  # OpenAI's client takes nothing but bare JSON
        if not (choices := body_of(error).get("choices")):
            raise
        return _parsed(schema, AIMessage(choices[0]["message"]["content"]))
    if result["parsed"] is None and not result["raw"].tool_calls:
        return _parsed(schema, result["raw"])
    _require_whole(result["raw"])
    if result["parsing_error"]:
        raise result["parsing_error"]
    return schema.model_validate(result["parsed"])


def _require_whole(reply: BaseMessage) -> None:
    # Gemini's parser accepts a truncated answer once every field has begun.
    if (finish := finish_of(reply)) in ("length", "refusal", "content_filter", "error"):
        raise CallError(f"the answer ended early: {finish}")


def _parsed(schema: type[M], reply: BaseMessage) -> M:
    """The JSON in a reply, without any reasoning, fence or words around it."""
    _require_whole(reply)
    with contextlib.suppress(ValidationError):
        return schema.model_validate_json(reply.text)  # a quote in it may hold a <think> tag
    text = visible_text(reply)
    return schema.model_validate_json(text[max(text.find("{"), 0) : text.rfind("}") + 1 or None])
