"""Finds the secrets in an arm's `config`, `context` and `input`, so that no output repeats them."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, SecretStr

from .._util.redaction import REDACTED, names_a_secret, redact, remember_secret

_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{12,}")
"""A long word of both letters and digits, as keys are."""
_NAMES_NO_SECRET = re.compile(r"(?:^|_)(?:id|model|name|version|region|path|dir|file|date|time)s?$", re.IGNORECASE)
"""The names of fields whose values often look random, and are no secrets."""
_SCHEME = re.compile(r"^(?:Bearer|Basic|Token) +", re.IGNORECASE)
_PASSWORD_IN_ADDRESS = re.compile(
    r"://[^\s:/@]*:([^\s/]+)@|(?:password|pwd|token|key|secret)=([^\s&;]+)", re.IGNORECASE
)
_ENDS_IN_CREDENTIAL = re.compile(r"(?:password|passwd|passphrase|secret|token|api_?key|authorization)$", re.IGNORECASE)
_MOST_DEPTH = 8


def remember_secrets_of(settings: object) -> None:
    """Have every secret in the settings redacted from now on, wherever the agent or an error repeats it."""
    for names, text in _texts_in(settings, ()):
        if _is_named_as_secret(names, text):
            remember_secret(text)
            remember_secret(_SCHEME.sub("", text))
        for match in _PASSWORD_IN_ADDRESS.finditer(text):
            before_host, in_query = match.groups()
            remember_secret(before_host or in_query)


def without_secrets(value: Any, names: tuple[str, ...] = ()) -> Any:
    """Return JSON settings that are safe to print. A value that only looks like a key is left out too.

    `names` are those of the fields that the value lies in, from the outermost on.
    """
    if isinstance(value, dict):
        return {name: without_secrets(part, (*names, name)) for name, part in value.items()}
    if isinstance(value, list):
        return [without_secrets(part, names) for part in value]
    if value is None or isinstance(value, bool) or not names:
        return value
    text = str(value)
    if _is_named_as_secret(names, text) or _PASSWORD_IN_ADDRESS.search(text) or redact(text) != text:
        return REDACTED
    if _RANDOM.fullmatch(text) and not _NAMES_NO_SECRET.search(names[-1]):
        return REDACTED
    return value


def _is_named_as_secret(names: tuple[str, ...], text: str) -> bool:
    """Return whether the names of its fields mark a value as a secret. Where they leave doubt, its form decides."""
    is_phrase = " " in _SCHEME.sub("", text)
    if is_phrase or text.isdigit():  # not so under `password_policy` or `token_budget`
        return any(_ENDS_IN_CREDENTIAL.search(name) for name in names)
    if any(names_a_secret(name, surely=True) for name in names):
        return True
    is_plain_word = re.fullmatch(r"[a-z_]+", text) is not None  # as under `memory_key`
    return not is_plain_word and any(names_a_secret(name) for name in names)


def _texts_in(value: Any, names: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield each text or whole number, with the names of the fields that it lies in."""
    if len(names) > _MOST_DEPTH:  # settings may refer to themselves
        return
    if isinstance(value, SecretStr):
        yield (*names, "secret"), value.get_secret_value()
    elif isinstance(value, str) or type(value) is int:
        yield names, str(value)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _texts_in(part, (*names, ""))
    elif isinstance(value, Mapping):
        for name, part in value.items():
            yield from _texts_in(part, (*names, str(name)))
    elif isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        yield from _texts_in(dict(getattr(value, "__dict__", {})), names)
