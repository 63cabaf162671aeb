"""One error family. Each message says what is wrong and what to do about it."""

import difflib
import os
import re
import reprlib
from collections.abc import Iterable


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


_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)$", re.IGNORECASE)
_SECRET_SHAPE = re.compile(
    r"\b(?:sk-[\w*-]{16,}|AIza[\w-]{20,}|lsv2_\w{16,}|hf_[A-Za-z0-9]{20,}|gh[pousr]_[A-Za-z0-9]{20,})"
    r"|(?<=Bearer )[\w.~+/=-]{16,}|(?<=[?&]key=)[\w-]{8,}|(?<=:)[^\s:/@\"\\]{3,}(?=@[\w.-]+[:/])",
    re.ASCII,
)
_SECRET_SIGNS = ("sk-", "AIza", "lsv2_", "hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "Bearer ", "key=", "@")
"""Each shape has one of these, and looking for them is many times faster."""
_SHORTEST_SECRET = 8


def environment_secrets() -> list[str]:
    """The values of variables that are named like credentials, longest first."""
    values = {value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)}
    return sorted((value for value in values if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)


def redact(text: str, secrets: Iterable[str] | None = None) -> str:
    """Remove known credentials, and anything shaped like a provider's key."""
    for secret in environment_secrets() if secrets is None else secrets:
        text = text.replace(secret, "[redacted]")
    return _SECRET_SHAPE.sub("[redacted]", text) if any(sign in text for sign in _SECRET_SIGNS) else text


def describe(error: BaseException, limit: int = 600) -> str:
    """An exception as one short line that is safe to save."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    kind = "" if isinstance(error, IdentityEvalError) else f"{type(error).__name__}: "
    text = " ".join(redact(f"{kind}{error}").split()).removesuffix(":")
    return text if len(text) <= limit else f"{text[:limit]}…"


def opening_of(value: object) -> str:
    """The start of any value, to name it in a message."""
    return redact(reprlib.repr(value))


_NETWORK_ERRORS = {"TransportError", "APIConnectionError", "ClientConnectionError"}


def is_transient(error: BaseException) -> bool:
    """Whether a provider's error may pass if the call is made again."""
    status = getattr(error, "status_code", None)
    return bool(
        getattr(error, "is_retryable", False)
        or (isinstance(status, int) and (status == 429 or status >= 500))
        or any(kind.__name__ in _NETWORK_ERRORS for kind in type(error).__mro__)  # Gemini lets these through raw
    )
