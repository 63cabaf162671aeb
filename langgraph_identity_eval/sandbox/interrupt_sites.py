"""What kind of value a call of `interrupt()` takes, read from how the agent's source goes on to use it.

A pause looks the same whether it asks for approval or for the user's next message. It counts as the latter only on
evidence, since any text would pass for a yes.
"""

import ast
import functools
import inspect
import linecache
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any, Literal

_Use = tuple[Literal["message", "text", "tested", "passed"], tuple[str, ...]]
"""How a value is used, and the keys that lead to the part that is."""
_USER_ROLES = ("user", "human")
_TESTS = (ast.Compare, ast.If, ast.While, ast.UnaryOp, ast.Match, ast.Assert)


@dataclass(frozen=True)
class Site:
    """What one call of `interrupt()` expects to be resumed with."""

    takes: Literal["message", "text", "yes or no"] | None = None
    """A `message` becomes the user's own message; `text` answers a question, as in an `ask_human` tool."""
    keys: tuple[str, ...] = ()

    def value_of(self, text: str) -> Any:
        """Wrap the user's text in the keys that this call reads."""
        value: Any = text
        for key in reversed(self.keys):
            value = {key: value}
        return value


def site_of(frame: FrameType | None, text_keys: frozenset[str]) -> Site:
    """`frame` is calling `interrupt()`. `text_keys` are the keys of the graph's state that hold a string."""
    uses = list(_uses_in(frame, (), text_keys))
    tested = [keys for use, keys in uses if use == "tested"]
    for use, keys in uses:
        if use == "message" and all(one == keys for one in tested):  # a chat loop may look out for "quit"
            return Site("message", keys)
    if uses and all(one == ("text", uses[0][1]) for one in uses):
        return Site("text", uses[0][1])
    return Site("yes or no" if tested and not any(keys for _, keys in uses) else None)


@functools.lru_cache(maxsize=16)
def _parents(source: str) -> dict[ast.AST, ast.AST]:
    try:
        return {child: node for node in ast.walk(ast.parse(source)) for child in ast.iter_child_nodes(node)}
    except SyntaxError:  # a notebook's cell, or a file that has changed
        return {}


def _uses_in(frame: FrameType | None, keys: tuple[str, ...], text_keys: frozenset[str]) -> Iterator[_Use]:
    """The uses of what the frame's call in progress returns."""
    if frame is None:
        return
    if frame.f_globals.get("__name__", "").startswith(
        ("langchain_core.tools", "langgraph_identity_eval.sandbox.tool_guard")
    ):
        yield "text", keys
        return
    parents = _parents("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))
    at = inspect.getframeinfo(frame, 0).positions
    end = (at.end_lineno, at.end_col_offset) if at else None
    is_library = frame.f_globals.get("__name__", "").startswith(("langgraph.", "langchain", "concurrent.", "asyncio."))
    calls = [one for one in parents if isinstance(one, ast.Call) and (one.end_lineno, one.end_col_offset) == end]
    if is_library or not calls:
        yield "passed", keys
    else:
        yield from _Flow(frame, parents, text_keys).uses(calls[0], keys)


class _Flow:
    """Follows a value through one function."""

    def __init__(self, frame: FrameType, parents: dict[ast.AST, ast.AST], text_keys: frozenset[str]) -> None:
        self._frame, self._parents, self._text_keys = frame, parents, text_keys
        self._followed: set[ast.AST] = set()

    def uses(self, node: ast.AST, keys: tuple[str, ...]) -> Iterator[_Use]:
        parent = self._parents[node]
        match parent:
            case ast.Subscript(slice=ast.Constant(value=str(key))):
                yield from self.uses(parent, (*keys, key))
            case ast.Attribute(attr=method) if isinstance(call := self._parents[parent], ast.Call):
                named = [one.value for one in call.args[:1] if method == "get" and isinstance(one, ast.Constant)]
                yield from self.uses(call, (*keys, *map(str, named)))
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield from self._uses_of_variable(parent, name, keys)
            case ast.Assign(targets=[ast.Subscript(slice=ast.Constant(value=key))]) if key in self._text_keys:
                yield "text", keys
            case ast.IfExp(test=test) if test is node:
                yield "tested", keys
            case ast.FormattedValue():  # True and False can be formatted too
                found = self.uses(self._parents[parent], keys)
                yield from (("text" if use == "message" else use, at) for use, at in found)
            case (
                ast.List() | ast.Await() | ast.BoolOp() | ast.BinOp() | ast.IfExp() | ast.Call(func=ast.Name(id="str"))
            ):
                yield from self.uses(parent, keys)
            case ast.Return() | ast.Lambda():
                yield from _uses_in(self._frame.f_back, keys, self._text_keys)
            case ast.Call(func=ast.Name(id="print")) | ast.Expr():
                pass
            case _:
                yield "tested" if isinstance(parent, _TESTS) else self._sink(node, parent), keys

    def _sink(self, node: ast.AST, parent: ast.AST) -> Literal["message", "text", "passed"]:
        holder = self._parents[parent] if isinstance(parent, ast.keyword) else parent
        role = None
        if isinstance(holder, ast.Call):
            role = ast.unparse(holder.func).rpartition(".")[2].removesuffix("Message").lower()
        elif isinstance(holder, ast.Tuple):
            role = getattr(holder.elts[0], "value", None)
        elif isinstance(holder, ast.Dict):
            entries = {getattr(key, "value", None): one for key, one in zip(holder.keys, holder.values, strict=True)}
            key = next((key for key, one in entries.items() if one is node), None)
            if key in self._text_keys and key != "content":
                return "text"
            role = "user" if key == "messages" else getattr(entries.get("role") or entries.get("type"), "value", None)
        return "message" if role in _USER_ROLES else "text" if role == "tool" else "passed"

    def _uses_of_variable(self, assignment: ast.AST, name: str, keys: tuple[str, ...]) -> Iterator[_Use]:
        function = assignment
        while function in self._parents and not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            function = self._parents[function]
        for one in ast.walk(function):
            is_read = isinstance(one, ast.Name) and one.id == name and isinstance(one.ctx, ast.Load)
            if is_read and one not in self._followed:
                self._followed.add(one)
                yield from self.uses(one, keys)
