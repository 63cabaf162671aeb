"""Guards a tool's function itself, for the references to it that were saved before the run.

A dispatch table may have saved the function at import. No patch of a class reaches such a reference, so the
function's own code is swapped for a call of the guard.
"""

import functools
import inspect
import operator
import threading
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any

from .introspection import Opaque, is_library

Check = Callable[[str, "functools.partial[Any]", tuple[Any, ...], dict[str, Any]], None]
"""Is given a tool's name, its function and a call's arguments, and raises to stop the call."""

_lock = threading.Lock()
_guarded_functions: "weakref.WeakSet[FunctionType]" = weakref.WeakSet()
_GUARD, _ORIGINAL = "_identity_eval_guard", "_identity_eval_original"


class _FunctionGuard(Opaque):
    """Takes each call of a function whose code has been swapped. Several tools may share one function."""

    def __init__(self, original: FunctionType, check: Check) -> None:
        self._original = original
        self._check = check
        self.uses: dict[object, tuple[str, tuple[Any, ...], dict[str, Any]]] = {}
        """For each tool, its name and the arguments that it has bound to the function."""

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for name, bound, keywords in list(self.uses.values()):
            has_bound = len(args) >= len(bound) and all(map(operator.is_, bound, args))
            if has_bound and all(kwargs.get(key) is value for key, value in keywords.items()):
                self._check(name, functools.partial(self._original, *bound), args[len(bound) :], kwargs)
        return self._original(*args, **kwargs)


def guard_function(name: str, function: Any, check: Check) -> None:
    """Have each call of the user's function, method or partial go through `check` first."""
    bound: tuple[Any, ...] = ()
    keywords: dict[str, Any] = {}
    if isinstance(function, functools.partial):
        function, bound, keywords = function.func, function.args, function.keywords
    if isinstance(function, MethodType):
        function, bound = function.__func__, (function.__self__, *bound)
    if type(function) is not FunctionType or inspect.isgeneratorfunction(function):
        return
    if is_library(function.__globals__.get("__name__")):  # such as `json.dumps`, which has many other callers
        return
    use = (name, *map(id, bound), *map(id, keywords.values()))
    with _lock:
        if function not in _guarded_functions:
            _swap_code(function, check)
        (function.__kwdefaults__ or {})[_GUARD].uses[use] = (name, bound, keywords)


def _swap_code(function: FunctionType, check: Check) -> None:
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
        **(function.__kwdefaults__ or {}),
        _GUARD: _FunctionGuard(original, check),
        _ORIGINAL: original,
    }
    function.__code__ = code
    _guarded_functions.add(function)


@functools.cache
def _calling_the_guard(cells: int, is_async: bool) -> CodeType:
    """Compile code that only calls the guard. Python requires it to have as many closure cells as what it replaces."""
    names = ", ".join(f"cell{number}" for number in range(cells))
    define, wait = ("async def", "await") if is_async else ("def", "")
    source = (
        f"def outer({names}):\n"
        f"    {define} guarded(*args, {_GUARD}, {_ORIGINAL}, **kwargs):\n"
        f"        {f'nonlocal {names}' if names else 'pass'}\n"
        f"        return {wait} {_GUARD}(args, kwargs)\n"
    )
    code = compile(source, "<identity-eval tool guard>", "exec")
    for _ in ("outer", "guarded"):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    return code


def unguarded(function: FunctionType) -> FunctionType:
    """Return the function as its author wrote it, also while another run has it guarded."""
    original: FunctionType = (function.__kwdefaults__ or {}).get(_ORIGINAL, function)
    return original


def restore_functions() -> None:
    """Give every guarded function its own code back."""
    for function in list(_guarded_functions):
        original = (function.__kwdefaults__ or {})[_ORIGINAL]
        function.__code__ = original.__code__
        function.__kwdefaults__ = original.__kwdefaults__
        del vars(function)["__wrapped__"]
        if "__wrapped__" in vars(original):
            vars(function)["__wrapped__"] = vars(original)["__wrapped__"]
    _guarded_functions.clear()
