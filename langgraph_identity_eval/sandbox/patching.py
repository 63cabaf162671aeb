"""How a patch is put on and taken off again. `patches.py` has the table of them."""

import functools
import inspect
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from ._compat import require
from .saved_functions import wrap_in_place

Undo = Callable[[], None]
"""Takes a change back."""
Change = Callable[[Any, str], Undo]
"""Changes the named attribute of a class or module, and returns the function that takes the change back."""

_ABSENT = object()


@dataclass(frozen=True, eq=False)
class Patch:
    """One change to a library. It is made once the library has been imported."""

    target: str
    """The module or class that is changed, as `module` or `module:Class`."""
    names: tuple[str, ...]
    """The attributes that are changed."""
    change: Change
    reason: str

    @property
    def module(self) -> str:
        """The name of the module that holds the target."""
        return self.target.partition(":")[0]

    def owner(self) -> Any:
        """Find the module or class to change. Returns None while it has not been imported."""
        module = sys.modules.get(self.module)
        class_name = self.target.partition(":")[2]
        if class_name:
            return getattr(module, class_name, None)
        return module

    def put_on(self, owner: Any) -> Undo:
        """Make the change to each attribute, or to none if one fails."""
        with ExitStack() as undos:
            for name in self.names:
                undos.callback(self.change(owner, name))
            return undos.pop_all().close


def _set(owner: Any, name: str, value: Any) -> Callable[[], bool]:
    """Set an attribute. The function that is returned restores it, and says whether it could."""
    earlier = vars(owner).get(name, _ABSENT)
    setattr(owner, name, value)

    def restore() -> bool:
        if vars(owner).get(name) is not value:
            return False  # another library has patched it since, and its patch is not ours to remove
        if earlier is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, earlier)
        return True

    return restore


def replaced(make: Callable[[str], Any]) -> Change:
    """Return a change that sets the attribute to `make(name)`, which is usually a property."""

    def change(owner: Any, name: str) -> Undo:
        restore = _set(owner, name, make(name))

        def undo() -> None:
            restore()

        return undo

    return change


def _call_original(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **kwargs)


def wrapped(around: Callable[..., Any]) -> Change:
    """Return a change that sends each call of the function or method through `around(original, *args, **kwargs)`."""

    def change(owner: Any, name: str) -> Undo:
        original = getattr(require(owner, name), name)
        handler = around

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return handler(original, *args, **kwargs)

        async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
            return await handler(original, *args, **kwargs)

        chosen = async_wrapper if inspect.iscoroutinefunction(original) else wrapper
        restore = _set(owner, name, functools.wraps(original)(chosen))

        def undo() -> None:
            nonlocal handler
            if not restore():
                handler = _call_original  # another library's patch still calls our wrapper, which must now do nothing

        return undo

    return change


def wrapped_in_place(around: Callable[..., Any]) -> Change:
    """Return a change like `wrapped`, which also reaches the references to the method that were saved earlier."""

    def change(owner: Any, name: str) -> Undo:
        method = inspect.getattr_static(require(owner, name), name)
        if inspect.isfunction(method):
            return wrap_in_place(method, around)
        return wrapped(around)(owner, name)  # it has no code to swap

    return change


def wrapped_in_family(around: Callable[..., Any], how: Callable[[Callable[..., Any]], Change] = wrapped) -> Change:
    """Return a change like `how`, for the class and for each subclass that defines the method, now or later."""
    wrap = how(around)

    def change(base: Any, name: str) -> Undo:
        undos = ExitStack()
        earlier_hook = vars(base).get("__init_subclass__")

        def wrap_own_method(kind: type) -> None:
            if inspect.isfunction(vars(kind).get(name)):
                undos.callback(wrap(kind, name))

        def on_subclass(kind: type, /, **kwargs: Any) -> None:
            if earlier_hook:
                earlier_hook.__get__(None, kind)(**kwargs)
            else:
                super(base, kind).__init_subclass__(**kwargs)
            wrap_own_method(kind)

        for kind in _family_of(base):
            wrap_own_method(kind)
        undos.callback(_set(base, "__init_subclass__", classmethod(on_subclass)))
        return undos.close

    return change


def _family_of(base: type) -> list[type]:
    """Return the class and all its subclasses, at any depth."""
    family: list[Any] = [base]
    for kind in family:  # it grows meanwhile
        for child in kind.__subclasses__():
            if child not in family:
                family.append(child)
    return family
