"""Guards a function itself, for the references to it that were saved before the run.

A dispatch table may have saved a tool's function at import, or a module the method of a vector store. No patch of a
class reaches such a reference, so the function's own code is swapped for a call of the guard.
"""

import functools
import inspect
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, NamedTuple

from .introspection import Opaque, is_library


class BareCall(NamedTuple):
    """A call of a function that does a tool's work."""

    tool_name: str
    function: "functools.partial[Any]"
    """The function as its author wrote it, with the arguments that the tool has bound."""
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


Check = Callable[[list[BareCall]], AbstractContextManager[None]]
"""Is given a call, once for each tool that it could be a call of. Raises, or returns the context to make it in."""

_lock = threading.Lock()
_guarded_functions: "weakref.WeakSet[FunctionType]" = weakref.WeakSet()
_GUARD = "_identity_eval_guard"
_ORIGINAL = "_identity_eval_original"
"""The swapped code can have no closure of its own, so these two reach it as defaults of keyword arguments."""
_FILE_OF_GUARD = str(Path(__file__).with_name("<guard>"))
"""It lies in this package, so that the swapped code is never taken for the user's."""


class _Use(NamedTuple):
    """One tool's use of a function, with the arguments that the tool has bound to it as a method or a partial."""

    tool_name: str
    arg_ids: tuple[int, ...]
    keyword_ids: dict[str, int]
    references: list[object]
    """To the bound objects, so that the use is dropped before one of the ids can be used again."""

    def matches(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Return whether a call passes the very objects that this tool has bound."""
        first_args = args[: len(self.arg_ids)]
        if tuple(map(id, first_args)) != self.arg_ids:
            return False
        return all(id(kwargs.get(key)) == bound for key, bound in self.keyword_ids.items())


class _FunctionGuard(Opaque):
    """Takes each call of a function whose code has been swapped. Several tools may share one function."""

    def __init__(self, original: FunctionType) -> None:
        self._original = original
        self.uses: dict[object, _Use] = {}
        self.check: Check | None = None
        self.run: Callable[..., Any] = original
        """What makes the call: the original, or a patch around it."""

    def add_use(self, name: str, bound: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """Note a tool's use of the function, for as long as what it has bound lasts. Each trial may make its own."""
        arg_ids = tuple(map(id, bound))
        keyword_ids = {keyword: id(value) for keyword, value in keywords.items()}
        key = (name, *arg_ids, *keyword_ids.values())
        references: list[object] = []
        for value in (*bound, *keywords.values()):
            try:
                references.append(weakref.ref(value, lambda _: self.uses.pop(key, None)))
            except TypeError:  # it allows no weak reference, and so is kept
                references.append(value)
        self.uses[key] = _Use(name, arg_ids, keyword_ids, references)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Check the call, and then make it."""
        with self._checked(args, kwargs):
            return self.run(*args, **kwargs)

    async def acall(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Check the call of an async function, and then make it."""
        with self._checked(args, kwargs):
            return await self.run(*args, **kwargs)

    def _checked(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> AbstractContextManager[None]:
        """Check the call for the tools that it could be a call of."""
        calls = []
        for use in self.uses.copy().values():
            if use.matches(args, kwargs):
                bound_count = len(use.arg_ids)
                bound_function = functools.partial(self._original, *args[:bound_count])
                calls.append(BareCall(use.tool_name, bound_function, args[bound_count:], kwargs))
        if self.check and calls:
            return self.check(calls)
        return nullcontext()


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
    with _lock:
        for layer in filter(_can_be_guarded, layers_of(function)):
            guard = _guard_of(layer)
            guard.check = check
            guard.add_use(name, bound, keywords)


def wrap_in_place(function: FunctionType, around: Callable[..., Any]) -> Callable[[], None]:
    """Send each call of the function through `around(original, *args, **kwargs)`, and return the way back."""
    with _lock:
        guard = _guard_of(function)
        guard.run = functools.partial(around, unguarded(function))
    return functools.partial(_restore, function)


def _guard_of(function: FunctionType) -> _FunctionGuard:
    """Return the function's guard. Its code is swapped first, if that has not been done."""
    if function not in _guarded_functions:
        _swap_code(function)
    guard: _FunctionGuard = _keyword_defaults(function)[_GUARD]
    return guard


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


def _swap_code(function: FunctionType) -> None:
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
        _GUARD: _FunctionGuard(original),
        _ORIGINAL: original,
    }
    function.__code__ = code
    _guarded_functions.add(function)


@functools.cache
def _calling_the_guard(cells: int, is_async: bool) -> CodeType:
    """Compile code that only calls the guard. Python requires it to have as many closure cells as what it replaces."""
    names = ", ".join(f"cell{number}" for number in range(cells))
    define = "async def" if is_async else "def"
    call = f"await {_GUARD}.acall" if is_async else f"{_GUARD}.call"
    use_cells = f"nonlocal {names}" if names else "pass"
    source = (
        f"def outer({names}):\n"
        f"    {define} guarded(*args, {_GUARD}, {_ORIGINAL}, **kwargs):\n"
        f"        {use_cells}\n"
        f"        return {call}(args, kwargs)\n"
    )
    module = compile(source, _FILE_OF_GUARD, "exec")
    outer = _function_in(module)
    return _function_in(outer)


def _function_in(code: CodeType) -> CodeType:
    """Return the code of the one function that this code defines."""
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))


def unguarded(function: FunctionType) -> FunctionType:
    """Return the function as its author wrote it, also while another run has it guarded."""
    original: FunctionType = _keyword_defaults(function).get(_ORIGINAL, function)
    return original


def is_guards_frame(frame: FrameType) -> bool:
    """Return whether the frame is one of those that the guard puts between a function and its caller."""
    return frame.f_code.co_filename in (_FILE_OF_GUARD, __file__)


def restore_functions() -> None:
    """Give every guarded function its own code back."""
    for function in list(_guarded_functions):
        _restore(function)


def _restore(function: FunctionType) -> None:
    """Give the function its own code back, unless it has that already."""
    if function not in _guarded_functions:
        return
    original = _keyword_defaults(function)[_ORIGINAL]
    function.__code__ = original.__code__
    function.__kwdefaults__ = original.__kwdefaults__
    del vars(function)["__wrapped__"]
    if "__wrapped__" in vars(original):
        vars(function)["__wrapped__"] = vars(original)["__wrapped__"]
    _guarded_functions.discard(function)
