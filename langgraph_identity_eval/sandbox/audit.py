"""One audit hook, through which Python reports each file that is opened or changed, before it happens."""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any

from .patching import Undo

Listener = Callable[[str, tuple[Any, ...]], None]
"""Is given the name of an audit event, and its arguments."""

_listeners: dict[str, tuple[Listener, ...]] = {}


def listen(events: Iterable[str], listener: Listener) -> Undo:
    """Tell the listener of these events, until the function that is returned is called. It needs `add_hook`."""
    names = list(events)
    for event in names:  # each tuple is replaced whole, since another thread may be going through it
        _listeners[event] = (*_listeners.get(event, ()), listener)

    def stop() -> None:
        for event in names:
            remaining = list(_listeners[event])
            remaining.remove(listener)
            _listeners[event] = tuple(remaining)

    return stop


@functools.cache
def add_hook() -> None:
    """Add the hook on first need. Python cannot remove one, but without a listener it does nothing."""
    sys.addaudithook(_dispatch)


def _dispatch(event: str, arguments: tuple[Any, ...]) -> None:
    """Tell an audit event to its listeners. Python calls this very often, so it does as little as it can."""
    if event in _listeners:
        for listener in _listeners[event]:
            listener(event, arguments)
