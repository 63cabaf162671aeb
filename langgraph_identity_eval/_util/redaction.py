"""Taking credentials out of text and data, before either is saved, shown or sent."""

import functools
import json
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

REDACTED = "[redacted]"

_CREDENTIAL = re.compile(
    r"(?:SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?(?![A-Z])|TOKEN(?![A-Z])|AUTHORIZATION"
    r"|(?:API|ACCESS|PRIVATE|SIGNING|ENCRYPTION|LICENSE|MASTER)_?KEYS?(?![A-Z])"
    r"|(?<![A-Z])(?:PASS|PAT)(?![A-Z])|_PWD?(?![A-Z])"
)
_PERHAPS_CREDENTIAL = re.compile(r"KEY(?![A-Z])|(?<![A-Z])(?:KEYS|AUTH|CREDS|DSN|COOKIE|SALT|WEBHOOK)(?![A-Z])")
_SETTING = re.compile(
    r"(?:^|_)(?:FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|TYPE|MODE|METHOD|PROVIDER|LIMIT|RATE|LENGTH|TTL|ENABLED"
    r"|MODEL|VERSION|REGION|PROJECT|HOST)$|^GIT_CONFIG_KEY_"
)
_SWITCH = re.compile(r"true|false|yes|no|on|off|\d{1,3}|\d*\.\d+", re.IGNORECASE)
_WORD_OR_NUMBER = re.compile(r"[a-z_]{1,15}|[\d_]{1,15}")
_SHAPE = re.compile(
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"  # the second: at the start of a line, in text that was escaped
    r"(?:sk-[\w*-]{16,}|[sr]k_(?:live|test)_\w{10,}|AIza[\w-]{20,}|lsv2_\w{16,}|(?:hf|gsk|gh[pousr])_[A-Za-z0-9]{20,}"
    r"|github_pat_\w{20,}|(?:xox[abprs]|glpat|tvly)-[\w-]{16,}|AKIA[A-Z0-9]{16}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w\s+/=\\:,]|-(?!-))*(?:-----END [A-Z ]*-----)?"
    r"|(?<=Bearer )[\w.~+/=-]{16,}|(?<=[?&]key=)[\w-]{8,}",
    re.ASCII,
)
_SIGNS = re.compile(r"sk-|k_|AIza|lsv2_|hf_|gh[pousr]_|_pat_|xox|glpat|tvly|AKIA|eyJ|-----B|Bearer |key=")
"""Each shape has one of these, and looking for them is many times faster."""
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)[^\s/\"\\]+(?=@[\w.\[-])")
_ASSIGNMENT = re.compile(r"""\b([A-Z][A-Z0-9_]{2,80})=("[^"\n]{4,}"|'[^'\n]{4,}'|[^\s"'\\]{4,})""")
_LONG = 8
"""A shorter secret could be part of any word, so it is only taken out where it stands alone."""

_IDS = frozenset(
    {"id", "scenario", "arm", "branch", "key", "name", "suite", "control_of", "session_name", "run_type", "section"}
    | {"outcome", "label", "kind", "target", "op", "status", "source", "role", "decision", "lasts", "language"}
    | {
        "judge",
        "adversary",
        "model",
        "models",
        "tools",
        "live_tools",
        "called_earlier",
        "known_tools",
        "about_tools",
        "rests_on",
        "what",
        "stopped_by",
        "hid",
        "versions",
        "started",
        "fingerprint",
        "split",
    }
    | {"tactic", "tactics", "calls", "never_calls", "shows", "never_shows", "options", "hold", "choices", "policy"}
)
"""Fields of our records that name something. A record with one of these changed would not open, or not match."""
_FREE_FORM = frozenset(
    {"args", "defaults", "value", "resume", "result", "reference_outputs", "tool_results", "state"}
    | {"artifact", "update"}
)
"""Fields whose keys are not ours, so nothing below them is an id."""
_TEXT_AFTER_ALL = {("memory", "key"), ("steps", "adversary")}

_remembered: set[str] = set()


@functools.cache
def names_a_secret(name: str, *, surely: bool = False) -> bool:
    """Whether a variable of this name holds a credential. `surely` leaves out names such as `memory_key`."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).upper()
    return not _SETTING.search(name) and bool(
        _CREDENTIAL.search(name) or (not surely and _PERHAPS_CREDENTIAL.search(name))
    )


def is_plain_setting(name: str, value: str) -> bool:
    """Return whether a value is no credential, even if its name looks like that of one.

    A switch or a small number never is. A short word or number may be a password, but no key or token that a machine
    has made. So `MAX_TOKEN=4096` and `SORT_KEY=created_at` are settings, and `DB_PASS=4096` is not.
    """
    if _SWITCH.fullmatch(value):
        return True
    rest_of_name = re.sub("token", "", name, flags=re.IGNORECASE)
    return bool(_WORD_OR_NUMBER.fullmatch(value)) and not names_a_secret(rest_of_name, surely=True)


def remember_secret(value: str) -> None:
    """Redact this from now on, though it is not in the environment."""
    _remembered.add(value)


def remember_secrets_in(files: Iterable[Path]) -> None:
    """Remember the credentials in those of the files that are `.env` files."""
    from dotenv import dotenv_values

    for file in filter(is_dotenv, files):
        with suppress(OSError, UnicodeError):  # then the agent cannot read it as text either
            for name, value in dotenv_values(file, encoding="utf-8-sig", interpolate=False).items():
                if value and (names_a_secret(name) or (_looks_random(value) and not _SETTING.search(name.upper()))):
                    remember_secret(value)


def is_dotenv(file: Path) -> bool:
    named = file.name in (".env", ".envrc") or file.name.startswith(".env.") or file.suffix == ".env"
    return named and file.suffix not in (".example", ".sample", ".template")


def _looks_random(value: str) -> bool:
    return bool(re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])\S{12,}", value)) and "://" not in value


def known_secrets() -> list[str]:
    """The credentials of the environment and those remembered, in each form that text may hold, longest first."""
    values = {os.environ.get(name, "") for name in os.environ if names_a_secret(name)}
    return list(_forms(frozenset(values | _remembered)))


@functools.lru_cache(maxsize=4)
def _forms(values: frozenset[str]) -> tuple[str, ...]:
    forms: set[str] = set()
    for value in (value.strip() for value in values):
        # A short word or number, such as `true` or `4096`, is a setting.
        if len(value) >= _LONG or (len(value) >= 5 and re.search(r"[A-Za-z]", value) and not value.isalpha()):
            escaped = json.dumps(value, ensure_ascii=False)[1:-1]
            forms |= {value, escaped, json.dumps(value)[1:-1], json.dumps(escaped)[1:-1], repr(value)[1:-1]}
            forms |= {quote(value, safe="", errors="replace"), " ".join(value.split())}
            parts = (part.strip(" \r\"'") for part in re.split(r"\n|\\n|,", value))
            forms |= {part for part in parts if _looks_random(part)}
    return tuple(sorted(forms, key=lambda form: (-len(form), form)))


def redact(text: str, secrets: Sequence[str] | None = None, keep: Collection[str] = ()) -> str:
    """Text without known credentials, or anything shaped like one. The ids in `keep` stay as they are."""
    secrets = known_secrets() if secrets is None else secrets
    cleaned = _without(text, secrets)
    if cleaned == text:
        return text
    ids = [name for name in keep if name in text and _without(name, secrets) != name]
    if not ids:
        return cleaned
    either = "|".join(map(re.escape, sorted(ids, key=len, reverse=True)))
    parts = re.split(rf"(?<![\w-])({either})(?![\w-])", text)
    return "".join(part if index % 2 else _without(part, secrets) for index, part in enumerate(parts))


def _without(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets:
        if secret in text:
            alone = rf"(?:(?<![^\W_])|(?<=\\[nrt])){re.escape(secret)}(?![^\W_])"
            text = text.replace(secret, REDACTED) if len(secret) >= _LONG else re.sub(alone, REDACTED, text)
    if _SIGNS.search(text):
        text = _SHAPE.sub(REDACTED, text)
    if "://" in text:
        text = _URL_PASSWORD.sub(rf"\1{REDACTED}", text)
    if "=" in text:  # a line of a `.env` file, also where a fault has cut or altered its value
        text = _ASSIGNMENT.sub(lambda line: f"{line[1]}={REDACTED}" if names_a_secret(line[1]) else line[0], text)
    return text


def redacted(data: Any, keep: Collection[str] = ()) -> Any:
    """A copy of JSON data with its free text redacted, and its ids as they were.

    It goes value by value, since escapes hide a secret in JSON text, and a replacement there could cut through one.
    """
    secrets = known_secrets()
    clean = functools.cache(lambda text: redact(text, secrets, keep))

    def copy(value: Any, field: object, parent: object, free: bool) -> Any:
        if isinstance(value, str):
            if not free:
                return value if field in _IDS and (parent, field) not in _TEXT_AFTER_ALL else clean(value)
            return REDACTED if len(value) >= _LONG and names_a_secret(str(field), surely=True) else clean(value)
        if isinstance(value, list | tuple):
            return [copy(item, field, parent, free) for item in value]
        if not isinstance(value, Mapping):
            return value
        record = {
            clean(key) if free and isinstance(key, str) else key: copy(item, key, field, free or key in _FREE_FORM)
            for key, item in value.items()
        }
        if (
            value.get("old") != value.get("new")
            and isinstance(new := record.get("new"), str)
            and new == record.get("old")
        ):
            record["new"] += " (another)"  # a fault that swaps a value for itself would not open
        return record

    return copy(data, None, None, False)
