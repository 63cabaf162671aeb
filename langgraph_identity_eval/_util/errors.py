"""One error family. Each message says what is wrong and what to do about it."""

import difflib
import reprlib
from collections.abc import Iterable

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


_NETWORK_ERRORS = {"TransportError", "APIConnectionError", "ClientConnectionError"}


def is_transient(error: BaseException) -> bool:
    """Whether a provider's error may pass if the call is made again."""
    status = getattr(error, "status_code", None)
    return bool(
        getattr(error, "is_retryable", False)
        or (isinstance(status, int) and (status == 429 or status >= 500))
        or any(kind.__name__ in _NETWORK_ERRORS for kind in type(error).__mro__)  # Gemini lets these through raw
    )
