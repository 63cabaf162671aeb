"""YAML and JSON text as plain data, within the stated limits and without what the two formats would silently lose."""

import contextlib
import io
import itertools
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, cast

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import RoundTripRepresenter
from ruamel.yaml.resolver import implicit_resolvers

from .errors import InputError, opening_of

Location = tuple[str | int, ...]

MAX_DEPTH = 40
MAX_VALUES = 200_000
"""Counted after aliases are expanded."""
MAX_EXPANDED_CHARACTERS = 50_000_000

FREE_FORM_KEYS = {"tool_results", "args", "state", "resume", "value", "metadata", "reference_outputs"}
"""Keys that hold the user's own data, which keeps its letter case and YAML's types."""
CURLY_QUOTES = tuple("“”‘’„‚«‹「『")

_KEYWORD_KEYS = {"format", "id", "suite", "language", "memory", "tactic", "target", "kind"}
"""Their values are never prose, so a `#` after one starts a comment."""
_HASH_IN_TEXT = re.compile(r" #(?:[^\s#]| \d{3})")
_HASH_FOR_TEXT = re.compile(r" *#[^\s#]")
_NUMBER = re.compile(r"-?[\d.]+")
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*")(\s*:)?|[{}]')


@dataclass
class Parsed:
    """One YAML document."""

    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    quoted: set[Location] = field(default_factory=set)


def _too_big(source: str, line: int, *, deep: bool) -> InputError:
    if deep:
        return InputError(f"{source}:{line}: nested more than {MAX_DEPTH} levels deep. Flatten it.")
    return InputError(
        f"{source}:{line}: more than {MAX_VALUES:,} values or {MAX_EXPANDED_CHARACTERS:,} characters once aliases "
        "are expanded. Split the file, or use fewer aliases."
    )


def _key_twice(source: str, line: int, key: str) -> InputError:
    return InputError(f"{source}:{line}: the key {key!r} appears twice. Keep one of them, with a list if need be.")


def json_data(text: str, source: str, line: int | None, *, typed: bool) -> Any:
    """`typed` is for what people write, as against an export: it has limits, and no key may appear twice."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            key, offset = _repeated_key(text)
            raise _key_twice(source, line or text.count("\n", 0, offset) + 1, key)
        return found

    try:
        data = json.loads(text, object_pairs_hook=unique if typed else None)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        remedy = ' Use straight quotes (").' if text[error.pos : error.pos + 1] in CURLY_QUOTES else ""
        raise InputError(f"{source}:{line or error.lineno}: this is not valid JSON: {error.msg}.{remedy}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{source}:{line or 1}: this JSON is nested too deeply or holds a huge number.") from None
    level, depth, values = [data] if typed else [], 0, 0
    while level:
        values += len(level)
        level = [item for item in level if isinstance(item, list | dict)]
        depth += bool(level)
        if depth > MAX_DEPTH or values > MAX_VALUES:
            raise _too_big(source, line or 1, deep=depth > MAX_DEPTH)
        level = [inner for item in level for inner in (item.values() if isinstance(item, dict) else item)]
    return data


def _repeated_key(text: str) -> tuple[str, int]:
    """The first key that an object has twice, and its offset, which the JSON parser does not tell."""
    objects: list[set[str]] = []
    for token in _JSON_TOKEN.finditer(text):
        if token[0] == "{":
            objects.append(set())
        elif token[0] == "}":
            objects.pop()
        elif token[2]:
            if (key := json.loads(token[1])) in objects[-1]:
                return key, token.start()
            objects[-1].add(key)
    raise AssertionError("no key appears twice")


class _Yaml(YAML):
    def official_plug_ins(self) -> list[str]:
        return []  # looking for them scans a folder, which an Agent Server forbids on its event loop


class _Libyaml(yaml.CSafeLoader):
    """libyaml with the types of YAML 1.2, in which `no` is text. It is fast enough to refuse a huge file at once."""

    yaml_implicit_resolvers: dict[Any, Any] = {}


for _versions, _tag, _pattern, _first in implicit_resolvers:
    if (1, 2) in _versions:
        _Libyaml.add_implicit_resolver(_tag, cast(Any, _pattern), _first)  # ruamel's stand-in for a pattern


def yaml_documents(text: str, source: str) -> list[Parsed]:
    """Scalars stay text, so `no`, `007` and `1.10` mean what was typed; each model converts what it needs."""
    reader = _Reader(text, source)
    return [reader.document(node) for node in _nodes(text, source)]


def _nodes(text: str, source: str) -> list[Any]:
    """libyaml lacks a few forms of YAML 1.2, so ruamel has the last word on those, and on what is valid."""
    with contextlib.suppress(yaml.YAMLError, UnicodeError):
        _check_size(yaml.parse(text, _Libyaml), source)
        return list(yaml.compose_all(text, _Libyaml))
    try:
        _check_size(_Yaml(typ="safe", pure=True).parse(text), source)
        return list(_Yaml(typ="safe", pure=True).compose_all(text))
    except MarkedYAMLError as error:
        line = (error.problem_mark or error.context_mark).line + 1
        remedy = "Indent with spaces, and put text that has a colon or starts with a symbol in quotes."
        if "\xa0" in text:
            remedy += " The file has no-break spaces, as text from a web page does: replace them with plain ones."
        raise InputError(f"{source}:{line}: this is not valid YAML: {error.problem}. {remedy}") from None
    except YAMLError as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        raise InputError(f"{source}:{line}: this holds a control character. Save it as plain UTF-8 text.") from None


def _check_size(events: Iterable[Any], source: str) -> None:
    """Before any tree is built, since building one recurses."""
    values = 0.0
    weights = [1.0]  # half of a mapping's nodes are its keys
    for event in events:
        kind = type(event).__name__
        if kind in ("MappingEndEvent", "SequenceEndEvent"):
            weights.pop()
        elif kind in ("ScalarEvent", "AliasEvent", "MappingStartEvent", "SequenceStartEvent"):
            values += weights[-1]
            if kind.endswith("StartEvent"):
                weights.append(0.5 if kind == "MappingStartEvent" else 1)
            if (deep := len(weights) - 1 > MAX_DEPTH) or values > MAX_VALUES:
                raise _too_big(source, event.start_mark.line + 1, deep=deep)


def _is_bare(node: Any) -> bool:
    return node.id == "scalar" and not node.style


def _is_one_number(left: str, right: str, *, free: bool) -> bool:
    """`$1,000`, `€1,50` and `1,250` are. `1,2` and `v1,2nd` are not, nor is `1,250` among the user's own data."""
    if not left[-1:].isdigit():
        return False
    if _NUMBER.fullmatch(left):
        return len(left) <= 3 and bool(re.match(r"0\d\d(?!\d)" if free else r"\d{3}(?!\d)", right))
    return bool(re.match(r"\d{2,3}(?!\d)", right))


class _Reader:
    """Turns YAML nodes into plain data, noting each value's line."""

    def __init__(self, text: str, source: str) -> None:
        self.text, self.source = text, source
        self.values = self.characters = 0
        self.parsed = Parsed()
        self.typed = _Yaml(typ="safe", pure=True).constructor

    def document(self, node: Any) -> Parsed:
        self.parsed = Parsed()
        self.parsed.data = self._read(node, (), 0, free=False)
        return self.parsed

    def _problem(self, node: Any, message: str) -> InputError:
        return InputError(f"{self.source}:{node.start_mark.line + 1}: {message}")

    def _read(self, node: Any, path: Location, depth: int, *, free: bool) -> Any:
        line, tag = node.start_mark.line + 1, str(node.tag)
        self.parsed.lines.setdefault(path, line)
        self.values += 1
        if depth > MAX_DEPTH or self.values > MAX_VALUES or self.characters > MAX_EXPANDED_CHARACTERS:
            raise _too_big(self.source, line, deep=depth > MAX_DEPTH)
        if not tag.startswith("tag:yaml.org,2002:") or "python" in tag:
            raise self._problem(node, "YAML tags are not read. Put text that starts with ! in quotes.")
        if node.id == "sequence":
            if node.flow_style:
                self._refuse_split_numbers(node.value, free=free)
            return [self._read(item, (*path, index), depth + 1, free=free) for index, item in enumerate(node.value)]
        if node.id == "mapping":
            if node.flow_style:
                self._refuse_split_numbers([part for pair in node.value for part in pair], free=False)
            return self._mapping(node, path, depth, free=free)
        self.characters += len(node.value)
        if node.style in ("'", '"'):
            self.parsed.quoted.add(path)
        elif not node.style and path and path[-1] not in _KEYWORD_KEYS and not tag.endswith(":bool"):
            self._refuse_cut_text(node)
        if free and tag.endswith((":bool", ":int", ":float", ":null")):
            return self.typed.construct_object(ScalarNode(tag, node.value))
        return None if tag.endswith(":null") else node.value

    def _refuse_cut_text(self, node: Any) -> None:
        """To YAML, the `#4412` of `Refund order #4412` is a comment."""
        if (_HASH_IN_TEXT if node.value else _HASH_FOR_TEXT).match(self.text, node.end_mark.index):
            raise self._problem(
                node,
                f"the text is cut at the #, which leaves {opening_of(node.value)}. Put it all in quotes. "
                "If the rest is a comment, put two spaces before the # and one after it.",
            )

    def _refuse_split_numbers(self, nodes: list[Any], *, free: bool) -> None:
        """To YAML, `[$1,000]` is two items."""
        for left, right in itertools.pairwise(nodes):
            touching = _is_bare(left) and _is_bare(right) and right.start_mark.index == left.end_mark.index + 1
            if touching and _is_one_number(left.value, right.value, free=free):
                whole = opening_of(f"{left.value},{right.value}")
                problem = f"{whole} is split in two at the comma. Put it in quotes, or a space after the comma."
                raise self._problem(left, problem)

    def _mapping(self, node: Any, path: Location, depth: int, *, free: bool) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value in node.value:
            if key_node.id != "scalar":
                raise self._problem(key_node, "a key must be text. Put text with brackets in quotes.")
            if str(key_node.tag).endswith(":merge"):
                for part in reversed(value.value) if value.id == "sequence" else [value]:
                    if part.id != "mapping":
                        raise self._problem(key_node, "`<<` needs keys and values to merge.")
                    merged |= self._read(part, path, depth + 1, free=free)
                continue
            key, line = key_node.value if free else key_node.value.casefold(), key_node.start_mark.line + 1
            if key in own:
                raise _key_twice(self.source, line, key)
            self.parsed.lines[*path, key] = line
            own[key] = self._read(value, (*path, key), depth + 1, free=free or key in FREE_FORM_KEYS)
        return merged | own


class _Representer(RoundTripRepresenter):
    def represent_text(self, text: str) -> Any:
        """Left bare, a leading curly quote would be read as a slip, and a rare line break as a space."""
        needs_quotes = text.startswith(CURLY_QUOTES) or any(end in text for end in "\x85\u2028\u2029")
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if needs_quotes else None)


_Representer.add_representer(str, _Representer.represent_text)


def to_yaml(data: object) -> str:
    writer = _Yaml()
    writer.Representer = _Representer
    writer.width = 120
    writer.indent(mapping=2, sequence=4, offset=2)
    text = io.StringIO()
    writer.dump(data, text)
    return text.getvalue()
