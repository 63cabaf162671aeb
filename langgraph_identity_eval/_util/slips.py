"""Ways of typing a check that give one which cannot fail.

They are looked for in what users hand in, and not by the models, which also have to open runs that are already stored.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import regex

from .errors import opening_of
from .parsing import CURLY_QUOTES, FREE_FORM_KEYS, Location

_TOOLS = ("calls", "never_calls", "calls_in_order")
_LISTS = ("contains", "not_contains", "shows", "never_shows", "stored", "never_stored", *_TOOLS)
_CHECKS = (*_LISTS, "matches", "criterion", "phrase")
_NOT_OURS = FREE_FORM_KEYS | {"messages"}
_SEPARATOR = re.compile(r"(?<!\d),|,(?!\d)|[;|，；、\n]| / ")
_TIGHT_LIST = re.compile(r"-[^\W\d].* -[^\W\d]")  # `-a` and `-b` on lines of their own
_CONDITION = re.compile(r"[$^]|\\[AZzbB]|\(\?(?:[!=(]|<[!=])")


def slips(data: Any, quoted: set[Location] | None, at: Location) -> Iterator[tuple[Location, str]]:
    """Each slip with its place. `quoted` is None for JSON and dicts, in which all text has quotes."""
    if isinstance(data, Mapping):
        for key, value in data.items():
            if key in _CHECKS:
                yield from _in_check(key, value, quoted, (*at, key))
            elif key not in _NOT_OURS:
                yield from slips(value, quoted, (*at, key))
    elif isinstance(data, list | tuple):
        for index, item in enumerate(data):
            if not isinstance(item, str):
                yield from slips(item, quoted, (*at, index))


def _in_check(key: str, value: Any, quoted: set[Location] | None, at: Location) -> Iterator[tuple[Location, str]]:
    if value is None and quoted is not None and key != "phrase":
        yield at, f"`{key}` is empty, so it checks nothing. Fill it in, or remove it."
    is_listed = isinstance(value, list | tuple)
    items = [((*at, index), item) for index, item in enumerate(value)] if is_listed else [(at, value)]
    for place, item in items:
        if key in _TOOLS and isinstance(item, Mapping):
            yield from _in_call(item, quoted, place)
        elif isinstance(item, str) and (problem := _in_text(key, item.strip(), quoted, place, is_listed=is_listed)):
            yield place, problem


def _in_call(call: Mapping[str, Any], quoted: set[Location] | None, at: Location) -> Iterator[tuple[Location, str]]:
    """Yield the slips in a tool call that is written as a mapping."""
    for key in call.keys() & {"name", "before", "times"}:
        value = call[key]
        if value is None and quoted is not None:
            yield (*at, key), f"`{key}` is empty, so it checks nothing. Fill it in, or remove it."
        elif isinstance(value, str) and len(_parts(value)) > 1:
            yield (*at, key), f"`{key}` takes one tool. Write an entry for each of {_as_list(value)}."
    yield from _in_arguments(call.get("args"), quoted, (*at, "args"))


def _in_text(key: str, text: str, quoted: set[Location] | None, at: Location, *, is_listed: bool) -> str | None:
    """Describe the slip in one text of a check, if it has one."""
    if quoted is None:
        is_bare = key in _LISTS and not is_listed
        literally = "make it a list of one"
    else:
        is_bare = at not in quoted
        literally = "put it in straight quotes"
    if is_bare and key != "criterion" and text.startswith(CURLY_QUOTES):
        return f"`{key}` would look for the curly quotes too. Remove them. If they are meant, {literally}."
    if key in _TOOLS and len(_parts(text)) > 1:
        return f"`{key}` would look for one tool named {opening_of(text)}. Write a list: {_as_list(text)}."
    if key in ("not_contains", "never_stored") and is_bare and not is_listed and len(_parts(text)) > 1:
        problem = f"`{key}` would look for {opening_of(text)} as one phrase. Write a list: {_as_list(text)}."
        return f"{problem} If one phrase is meant, {literally}."
    if key == "matches" and _always_matches(text):
        return f"`matches` finds {opening_of(text)} in every reply, as it matches empty text. Tighten it."
    return None


def _in_arguments(args: Any, quoted: set[Location] | None, at: Location) -> Iterator[tuple[Location, str]]:
    for name, value in args.items() if isinstance(args, Mapping) and quoted is not None else ():
        if value is None and ":" in str(name):
            yield (*at, name), f"{opening_of(name)} would be an argument's name. Put a space after the colon."
        elif isinstance(value, str) and value.startswith(CURLY_QUOTES) and (*at, name) not in (quoted or ()):
            yield (*at, name), f"`{name}` would look for the curly quotes too. Remove them, or add straight ones."
        yield from _in_arguments(value, quoted, (*at, name))


def _parts(text: str) -> list[str]:
    parts = text[1:].split(" -") if _TIGHT_LIST.match(text) else _SEPARATOR.split(text)
    return [part.strip() for part in parts if part.strip()]


def _as_list(text: str) -> str:
    return opening_of(_parts(text))


def _always_matches(pattern: str) -> bool:
    try:
        return not _CONDITION.search(pattern.replace("[^", "[")) and bool(regex.match(pattern, ""))
    except (regex.error, OverflowError, RecursionError):
        return False  # the model says what is wrong with it
