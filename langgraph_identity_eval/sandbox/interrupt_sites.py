"""Works out what kind of value a call of `interrupt()` takes, from how the agent's source goes on to use it.

A pause looks the same whether it asks for approval or for the user's next message. It counts as the latter only on
evidence, since any text would pass for a yes. `libraries.note_pause` calls `site_of` as the pause is raised, and
interrupts.py answers the pause accordingly.
"""

import ast
import functools
import inspect
import linecache
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any, Literal, NamedTuple

from .saved_functions import is_guards_frame

_UseKind = Literal["message", "text", "tested", "passed"]
"""A value is made the user's `message`, kept as `text`, `tested` in a condition, or `passed` where we cannot follow."""
_USER_ROLES = ("user", "human")
_TOOL_RUNNERS = ("langchain_core.tools", "langgraph_identity_eval.sandbox.tool_guard")
"""What is returned to these modules is a tool's result."""
_LIBRARIES = ("langgraph.", "langchain", "concurrent.", "asyncio.")
_TESTS = (ast.Compare, ast.If, ast.While, ast.UnaryOp, ast.Match, ast.Assert)


class _Use(NamedTuple):
    """One use of the value that `interrupt()` returns."""

    kind: _UseKind
    keys: tuple[str, ...]
    """The keys that lead to the part of the value that is used."""


@dataclass(frozen=True)
class Site:
    """What one call of `interrupt()` expects to be resumed with."""

    takes: Literal["message", "text", "yes or no"] | None = None
    """A `message` becomes the user's own message; `text` answers a question, as in an `ask_human` tool."""
    keys: tuple[str, ...] = ()
    """The keys under which it looks for that text, as `("answer",)` for `interrupt(...)["answer"]`."""

    def value_of(self, text: str) -> Any:
        """Wrap the user's text in the keys that this call reads."""
        value: Any = text
        for key in reversed(self.keys):
            value = {key: value}
        return value


def site_of(frame: FrameType | None, text_keys: frozenset[str]) -> Site:
    """Return what the call of `interrupt()` that is in progress in this frame takes.

    `text_keys` are the keys of the graph's state that hold a string.
    """
    uses = list(_uses_in(frame, (), text_keys))
    tests = [use for use in uses if use.kind == "tested"]
    for use in uses:
        # The message itself may be tested, as when a chat loop looks out for "quit". No other part may.
        if use.kind == "message" and all(test.keys == use.keys for test in tests):
            return Site("message", use.keys)
    if uses:
        as_text = _Use("text", uses[0].keys)
        if all(use == as_text for use in uses):
            return Site("text", as_text.keys)
    if tests and not any(use.keys for use in uses):
        return Site("yes or no")
    return Site()


@functools.lru_cache(maxsize=16)
def _parents(source: str) -> dict[ast.AST, ast.AST]:
    """Parse a module's source, and return the parent of each node."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # a notebook's cell, or a file that has changed
        return {}
    parents = {}
    for node in ast.walk(tree):
        for child in ast.iter_child_nodes(node):
            parents[child] = node
    return parents


def _uses_in(frame: FrameType | None, keys: tuple[str, ...], text_keys: frozenset[str]) -> Iterator[_Use]:
    """Yield the uses of what the frame's call in progress returns."""
    while frame and is_guards_frame(frame):
        frame = frame.f_back
    if frame is None:
        return
    module = frame.f_globals.get("__name__", "")
    if module.startswith(_TOOL_RUNNERS):
        yield _Use("text", keys)
        return
    if module.startswith(_LIBRARIES):
        yield _Use("passed", keys)
        return
    lines = linecache.getlines(frame.f_code.co_filename, frame.f_globals)
    parents = _parents("".join(lines))
    call = _call_in_progress(frame, parents)
    if call is None:
        yield _Use("passed", keys)
        return
    yield from _Flow(frame, parents, text_keys).uses(call, keys)


def _call_in_progress(frame: FrameType, nodes: Iterable[ast.AST]) -> ast.Call | None:
    """Return the node of the call that the frame is making, which is known by where it ends in the source."""
    position = inspect.getframeinfo(frame, 0).positions
    if not position:
        return None
    end = (position.end_lineno, position.end_col_offset)
    for node in nodes:
        if isinstance(node, ast.Call) and (node.end_lineno, node.end_col_offset) == end:
            return node
    return None


class _Flow:
    """Follows a value through one function."""

    def __init__(self, frame: FrameType, parents: dict[ast.AST, ast.AST], text_keys: frozenset[str]) -> None:
        self._frame = frame
        self._parents = parents
        self._text_keys = text_keys
        self._followed: set[ast.AST] = set()
        """The reads of variables that have been followed, so that `answer = answer.strip()` comes to an end."""

    def uses(self, node: ast.AST, keys: tuple[str, ...]) -> Iterator[_Use]:
        """Yield the uses of an expression whose value is the part of the answer that lies under `keys`."""
        parent = self._parents[node]
        match parent:
            case ast.Subscript(slice=ast.Constant(value=str(key))):  # answer["key"]
                yield from self.uses(parent, (*keys, key))
            case ast.Attribute(attr=method) if isinstance(self._parents[parent], ast.Call):  # answer.strip()
                call = self._parents[parent]
                yield from self.uses(call, keys + _keys_read_by(call, method))
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):  # name = answer
                yield from self._uses_of_variable(parent, name, keys)
            case ast.Assign(targets=[ast.Subscript(slice=ast.Constant(value=key))]) if key in self._text_keys:
                yield _Use("text", keys)  # state["key"] = answer
            case ast.FormattedValue():  # f"{answer}"
                yield from self._uses_of_formatted(self._parents[parent], keys)
            case ast.IfExp(test=test) if test is node:
                yield _Use("tested", keys)
            case (
                ast.List() | ast.Await() | ast.BoolOp() | ast.BinOp() | ast.IfExp() | ast.Call(func=ast.Name(id="str"))
            ):  # these carry the value on
                yield from self.uses(parent, keys)
            case ast.Return() | ast.Lambda():
                yield from _uses_in(self._frame.f_back, keys, self._text_keys)
            case ast.Call(func=ast.Name(id="print")) | ast.Expr():
                pass
            case _:
                yield _Use(self._final_use(node, parent), keys)

    def _uses_of_formatted(self, f_string: ast.AST, keys: tuple[str, ...]) -> Iterator[_Use]:
        """Yield the uses of an f-string. It shows no `message`, since True and False can be formatted too."""
        for use in self.uses(f_string, keys):
            yield _Use("text", use.keys) if use.kind == "message" else use

    def _final_use(self, node: ast.AST, parent: ast.AST) -> _UseKind:
        """Say how the value is used where it can be followed no further: in a test, a call, a tuple or a dict."""
        if isinstance(parent, _TESTS):
            return "tested"
        holder = self._parents[parent] if isinstance(parent, ast.keyword) else parent
        if isinstance(holder, ast.Call):  # HumanMessage(answer)
            called_name = ast.unparse(holder.func).rpartition(".")[2]
            return _use_in_role(called_name.removesuffix("Message").lower())
        if isinstance(holder, ast.Tuple):  # ("user", answer)
            return _use_in_role(_value_of(holder.elts[0]))
        if isinstance(holder, ast.Dict):
            return self._use_in_dict(node, holder)
        return "passed"

    def _use_in_dict(self, node: ast.AST, holder: ast.Dict) -> _UseKind:
        """Say how the value is used in a dict, which may be an update of the state or a message."""
        entries = {_value_of(key): value for key, value in zip(holder.keys, holder.values, strict=True)}
        key_by_value: dict[ast.AST, Any] = {value: key for key, value in entries.items()}
        own_key = key_by_value.get(node)
        if own_key in self._text_keys and own_key != "content":
            return "text"
        if own_key == "messages":
            return "message"
        role = entries.get("role") or entries.get("type")
        return _use_in_role(_value_of(role))

    def _uses_of_variable(self, assignment: ast.AST, name: str, keys: tuple[str, ...]) -> Iterator[_Use]:
        """Yield the uses of each read of this variable in the function that assigns it."""
        function = assignment
        while function in self._parents and not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            function = self._parents[function]
        for node in ast.walk(function):
            is_read = isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)
            if is_read and node not in self._followed:
                self._followed.add(node)
                yield from self.uses(node, keys)


def _keys_read_by(call: ast.AST, method: str) -> tuple[str, ...]:
    """Return the key that a call such as `answer.get("key")` reads. Any other method reads none."""
    match call:
        case ast.Call(args=[ast.Constant(value=key), *_]) if method == "get":
            return (str(key),)
    return ()


def _value_of(node: ast.AST | None) -> Any:
    """Return the value of a constant. What other nodes give equals no text."""
    return getattr(node, "value", None)


def _use_in_role(role: object) -> _UseKind:
    """Say what it means that the value goes into a message with this role."""
    if role in _USER_ROLES:
        return "message"
    if role == "tool":
        return "text"
    return "passed"
