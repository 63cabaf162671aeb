"""One error family. Each message says what is wrong and what to do about it."""

import difflib
import reprlib
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path

from .redaction import redact as redact


class IdentityEvalError(Exception):
    """Anything that this package raises on purpose."""


class InputError(IdentityEvalError, ValueError):
    """A file, an argument or an agent cannot be used. Raised before any model call where that is possible."""


def unknown_name(what: str, name: object, known: Iterable[str]) -> str:
    """The message for a misspelt name: the nearest match, and all the choices."""
    choices = sorted(known)
    near = difflib.get_close_matches(str(name).casefold(), choices, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    return f"unknown {what} {name!r}.{hint} Choose from: {', '.join(choices) or '(none)'}."


def describe(error: BaseException, limit: int = 600) -> str:
    """An exception as one short line that is safe to save."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    kind = "" if isinstance(error, IdentityEvalError) else f"{type(error).__name__}: "
    text = " ".join(redact(f"{kind}{error}").split()).removesuffix(":")
    return text if len(text) <= limit else f"{text[:limit]}…"


def opening_of(value: object) -> str:
    """The start of any value, to name it in a message."""
    return redact(reprlib.repr(redact(value) if isinstance(value, str) else value))


_MOST_TRACEBACK = 8_000
_PACKAGE = Path(__file__).parents[1]
_FRAMEWORK = {"langgraph", "langchain", "langchain_core", "langsmith", "asyncio", "concurrent", "contextlib"}


def origin_of(error: BaseException) -> tuple[str | None, str | None]:
    """The graph's node in which an error was raised, and the `file:line` of the agent's own code nearest to it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    nodes, own, installed = [], None, None
    for frame, line in traceback.walk_tb(error.__traceback__):
        file, package = Path(frame.f_code.co_filename), str(frame.f_globals.get("__name__")).partition(".")[0]
        if package == "langgraph" and frame.f_code.co_name in ("run_with_retry", "arun_with_retry"):
            nodes.append(str(getattr(frame.f_locals.get("task"), "name", "")))
        if package in _FRAMEWORK or file.is_relative_to(_PACKAGE) or file.name.startswith("<frozen"):
            continue
        if any(map(file.is_relative_to, libraries)):
            installed = installed or f"{file}:{line}"  # the agent may itself be an installed package
        else:
            own = f"{file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file}:{line}"
    return "/".join(filter(None, nodes)) or None, own or installed


def trace_of(error: BaseException) -> str:
    """A traceback that is safe to save, without the frames of this package and of LangGraph that lead to the agent."""
    start = step = error.__traceback__
    while step and str(step.tb_frame.f_globals.get("__name__")).partition(".")[0] in {*_FRAMEWORK, _PACKAGE.name}:
        step = step.tb_next
    text = redact("".join(traceback.format_exception(type(error), error, step or start))).rstrip()
    half = _MOST_TRACEBACK // 2
    return text if len(text) <= _MOST_TRACEBACK else f"{text[:half]}\n…\n{text[-half:]}"


class RemoteError(Exception):
    """An exception on an Agent Server, of which only the class's name and a message arrive."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(f"{kind}: {message}")
        self.kind = kind


_NETWORK_ERRORS = {"TransportError", "APIConnectionError", "ClientConnectionError", "APITimeoutError"}
_AWS_NETWORK_ERRORS = {"ReadTimeoutError", "ConnectTimeoutError", "EndpointConnectionError", "ConnectionClosedError"}
_PASSING = (
    *("RateLimit", "Overloaded", "InternalServer", "ServiceUnavailable", "Throttling", "ResourceExhausted"),
    *("TooManyRequests", "ModelTimeout", "ModelNotReady", "ModelConnection", "ModelAPIError", "DeadlineExceeded"),
)
_REFUSED = ("Authentication", "PermissionDenied", "AccessDenied", "ExpiredToken", "UnrecognizedClient", "ServiceQuota")
_PROVIDERS = ("openai", "anthropic", "google", "botocore", "groq", "cohere", "mistralai", "ollama", "openrouter")
_NO_CREDIT = ("credit balance is too low", "API key not valid", "API key expired", "reached your specified API usage")
"""Anthropic and Google send these as a 400, with no code to tell them from a request that was built wrongly."""


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error and those that it wraps. An error that merely came up while another was handled is the agent's own."""
    for _ in range(10):
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        elif error:
            yield error
            error = error.__cause__


def _signs(error: BaseException) -> tuple[int, list[str]]:
    """The HTTP status or 0, and the provider's names for the error, wherever its client keeps them."""
    if isinstance(error, RemoteError):
        return 0, [error.kind]
    statuses, names = [getattr(error, "status_code", None)], []
    if type(error).__module__.startswith((*_PROVIDERS, "langchain", "litellm")):
        names += [kind.__name__ for kind in type(error).__mro__]
        response, body = getattr(error, "response", None), getattr(error, "body", None)
        statuses.append(getattr(error, "code", None))
        if isinstance(response, dict):  # botocore
            statuses.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
            names.append(str(response.get("Error", {}).get("Code")))
        if isinstance(body, dict) and isinstance(inner := body.get("error", body), dict):  # an error in mid-stream
            statuses.append(inner.get("code"))
            names += [str(inner.get(key)).title().replace("_", "") for key in ("type", "code")]
    elif type(error) is ValueError and error.args and isinstance(body := error.args[0], dict):  # OpenRouter's 200
        statuses.append(body.get("code") if "message" in body else None)
    return next((int(str(one)) for one in statuses if str(one).isdecimal() and int(str(one)) >= 400), 0), names


def is_transient(error: BaseException) -> bool:
    """Whether a provider's error may pass if the call is made again."""
    for cause in _causes(error):
        status, names = _signs(cause)
        if (
            getattr(cause, "is_retryable", False)
            or status in (408, 429)
            or 500 <= status < 600
            or _NETWORK_ERRORS.intersection(kind.__name__ for kind in type(cause).__mro__)  # Gemini lets these out raw
            or (_NETWORK_ERRORS | _AWS_NETWORK_ERRORS).intersection(names)
            or any(part in name or name == "ServerError" for name in names for part in _PASSING)
        ):
            return True
    return False


def is_providers(error: BaseException) -> bool:
    """An outage, a rate limit, a bad key or an empty account says nothing about the agent. A malformed request does."""
    for cause in _causes(error):
        status, names = _signs(cause)
        if status in (401, 402, 403) or any(part in name for name in names for part in _REFUSED):
            return True
        if names and any(words in str(cause) for words in _NO_CREDIT):
            return True
    return is_transient(error)


def is_invalid_request(error: BaseException) -> bool:
    """Whether a model's provider refused the request for what it held."""
    for cause in _causes(error):
        status, names = _signs(cause)
        if names and (status in (400, 404, 422) or any("BadRequest" in name for name in names)):
            return True
    return False
