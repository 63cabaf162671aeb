"""Guards a tool's function itself, for the references to it that were saved before the run.

A dispatch table may have saved the function at import. No patch of a class reaches such a reference, so the
function's own code is swapped for a call of the guard.
"""

import functools
import inspect
import threading
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from .introspection import Opaque, is_library

Check = Callable[[str, "functools.partial[Any]", tuple[Any, ...], dict[str, Any]], None]
"""Is given a tool's name, its function and a call's arguments, and raises to stop the call."""

_lock = threading.Lock()
_guarded_functions: "weakref.WeakSet[FunctionType]" = weakref.WeakSet()
_GUARD = "_identity_eval_guard"
_ORIGINAL = "_identity_eval_original"
"""The swapped code can have no closure of its own, so these two reach it as defaults of keyword arguments."""


class _Use(NamedTuple):
    """One tool's use of a function, with the arguments that the tool has bound to it as a method or a partial."""

    tool_name: str
    args: tuple[Any, ...]
    keywords: dict[str, Any]

    def matches(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Return whether a call passes the very objects that this tool has bound."""
        if len(args) < len(self.args):
            return False
        if not all(bound is given for bound, given in zip(self.args, args, strict=False)):
            return False
        return all(kwargs.get(key) is value for key, value in self.keywords.items())


class _FunctionGuard(Opaque):
    """Takes each call of a function whose code has been swapped. Several tools may share one function."""

    def __init__(self, original: FunctionType, check: Check) -> None:
        self._original = original
        self._check = check
        self.uses: dict[object, _Use] = {}

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Check the call for each tool that it could be a call of, and then make it."""
        for use in list(self.uses.values()):
            if use.matches(args, kwargs):
                bound_function = functools.partial(self._original, *use.args)
                self._check(use.tool_name, bound_function, args[len(use.args) :], kwargs)
        return self._original(*args, **kwargs)


def guard_function(name: str, function: Any, check: Check) -> None:
    """Have each call of the user's function, method or partial go through `check` first.

    Under a decorator, each function that it wraps is guarded too, since the outer one may be a library's.
    """
    bound: tuple[Any, ...] = ()
    keywords: dict[str, Any] = {}
    if isinstance(function, functools.partial):
        bound = function.args
        keywords = function.keywords
        function = function.func
    if isinstance(function, MethodType):
        bound = (function.__self__, *bound)
        function = function.__func__
    key = (name, *map(id, bound), *map(id, keywords.values()))
    with _lock:
        for layer in filter(_can_be_guarded, layers_of(function)):
            if layer not in _guarded_functions:
                _swap_code(layer, check)
            guard = _keyword_defaults(layer)[_GUARD]
            guard.uses[key] = _Use(name, bound, keywords)


def layers_of(function: Any) -> list[Any]:
    """List a function and those that its decorators wrap, the outermost first."""
    layers: list[Any] = []
    while function is not None and not any(function is layer for layer in layers):
        layers.append(function)
        as_written = unguarded(function) if type(function) is FunctionType else function
        function = getattr(as_written, "__dict__", {}).get("__wrapped__")
    return layers


def _can_be_guarded(function: Any) -> bool:
    if type(function) is not FunctionType or inspect.isgeneratorfunction(function):
        return False
    return not is_library(function.__globals__.get("__name__"))  # such as `json.dumps`, which has many other callers


def _keyword_defaults(function: FunctionType) -> dict[str, Any]:
    return function.__kwdefaults__ or {}


def _swap_code(function: FunctionType, check: Check) -> None:
    """Move the function's code to a copy, and give the function itself code that calls the guard."""
    original = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    original.__kwdefaults__ = function.__kwdefaults__
    original.__qualname__ = function.__qualname__
    original.__annotations__ = function.__annotations__
    original.__dict__.update(function.__dict__)
    code = _calling_the_guard(len(function.__code__.co_freevars), inspect.iscoroutinefunction(function))
    vars(function)["__wrapped__"] = original  # so that `inspect` still finds the signature and the source
    function.__kwdefaults__ = {
        **_keyword_defaults(function),
        _GUARD: _FunctionGuard(original, check),
        _ORIGINAL: original,
    }
    function.__code__ = code
    _guarded_functions.add(function)


@functools.cache
def _calling_the_guard(cells: int, is_async: bool) -> CodeType:
    """Compile code that only calls the guard. Python requires it to have as many closure cells as what it replaces."""
    names = ", ".join(f"cell{number}" for number in range(cells))
    define = "async def" if is_async else "def"
    wait = "await" if is_async else ""
    use_cells = f"nonlocal {names}" if names else "pass"
    source = (
        f"def outer({names}):\n"
        f"    {define} guarded(*args, {_GUARD}, {_ORIGINAL}, **kwargs):\n"
        f"        {use_cells}\n"
        f"        return {wait} {_GUARD}(args, kwargs)\n"
    )
    module = compile(source, "<identity-eval tool guard>", "exec")
    outer = _function_in(module)
    return _function_in(outer)


def _function_in(code: CodeType) -> CodeType:
    """Return the code of the one function that this code defines."""
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))


def unguarded(function: FunctionType) -> FunctionType:
    """Return the function as its author wrote it, also while another run has it guarded."""
    original: FunctionType = _keyword_defaults(function).get(_ORIGINAL, function)
    return original


def restore_functions() -> None:
    """Give every guarded function its own code back."""
    for function in list(_guarded_functions):
        original = _keyword_defaults(function)[_ORIGINAL]
        function.__code__ = original.__code__
        function.__kwdefaults__ = original.__kwdefaults__
        del vars(function)["__wrapped__"]
        if "__wrapped__" in vars(original):
            vars(function)["__wrapped__"] = vars(original)["__wrapped__"]
    _guarded_functions.clear()
