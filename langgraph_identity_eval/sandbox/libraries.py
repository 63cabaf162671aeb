"""Patches that other libraries need in order to work in a trial as they do in an application.

patches.py lists where each is put. Nothing changes outside a trial.
"""

import asyncio
import inspect
import sys
import warnings
from typing import Any

from langgraph.types import interrupt

from .._util.sync import on_shared_loop
from ._compat import empty_twin, store_of_manager, twin_executor
from .interrupt_sites import site_of
from .patching import Undo, replaced
from .scope import current_scope
from .store import TrialStore

_TWINS = "_identity_eval_twins"
"""The attribute in which a connection pool keeps its twin for each event loop."""
_shown: set[tuple[type, str]] = set()
"""The category and the text of each warning that a trial has shown."""
_holding_trials_stores: list[object] = []
"""The objects of langmem's that have been given a trial's Store."""


def send_on_own_connection(send: Any, pool: Any, request: Any) -> Any:
    """Give each event loop its own connections. One that another loop opened fails, and the agent would be blamed."""
    if not (current_scope() or on_shared_loop()):
        return send(pool, request)
    twins = vars(pool).setdefault(_TWINS, {})
    loop = asyncio.get_running_loop()
    if loop not in twins:
        for other_loop in list(twins):
            if other_loop.is_closed():
                twins.pop(other_loop, None)
        twins[loop] = empty_twin(pool)
    return send(twins[loop], request)


async def close_own_connections(close: Any, pool: Any) -> None:
    """Close a pool together with the connections that it was given for this loop."""
    twins = vars(pool).get(_TWINS, {})
    twin = twins.pop(asyncio.get_running_loop(), None)
    if twin:
        await close(twin)
    await close(pool)


def reflect_at_once(submit: Any, executor: object, *args: Any, **kwargs: Any) -> Any:
    """Run a trial's langmem job at once, where langmem would wait until the user has been quiet for a while.

    Each job has a worker of its own, or it would wait behind those of every other trial.
    """
    scope = current_scope()
    if scope is None:
        return submit(executor, *args, **kwargs)
    own_executor = twin_executor(executor)
    kwargs["after_seconds"] = 0
    try:
        future = submit(own_executor, *args, **kwargs)
    finally:
        own_executor.shutdown(wait=False)  # it still does what it has been given
    scope.track(future)
    return future


def _trials_store(name: str) -> property:
    """Make the property through which each trial, and the user, see their own Store in an object of langmem's.

    Its manager and its executor would otherwise keep the first Store that they see.
    """

    def store(holder: object) -> object:
        kept_store = store_of_manager(holder)
        scope = current_scope()
        if scope and kept_store is not None:
            return scope.store
        return None if isinstance(kept_store, TrialStore) else kept_store

    def keep(holder: object, value: object) -> None:
        vars(holder)[name] = value
        if isinstance(value, TrialStore):
            _holding_trials_stores.append(holder)

    return property(store, keep)


def follow_trials_store(kind: Any, name: str) -> Undo:
    """Put `_trials_store` on a class of langmem's. Afterwards, none of its objects keeps a trial's Store."""
    restore = replaced(_trials_store)(kind, name)

    def undo() -> None:
        restore()
        while _holding_trials_stores:
            fields = vars(_holding_trials_stores.pop())
            if isinstance(fields[name], TrialStore):
                fields[name] = None

    return undo


def note_pause(init: Any, error: Exception, *args: Any, **kwargs: Any) -> None:
    """Note where `interrupt()` was called, which its pause does not say."""
    init(error, *args, **kwargs)
    scope = current_scope()
    raiser = sys._getframe(2)  # frame 1 is the patch's wrapper, so this must be read in this very function
    if not (scope and scope.graph) or raiser.f_code is not inspect.unwrap(interrupt).__code__:
        return
    channels = scope.graph.channels.items()
    text_keys = frozenset(key for key, channel in channels if getattr(channel, "typ", None) in (str, str | None))
    pauses = error.args[0]
    scope.interrupt_sites[pauses[0].id] = site_of(raiser.f_back, text_keys)


def show_once(show: Any, warning: warnings.WarningMessage) -> None:
    """Show each warning that is raised in a trial only once, since the agent is built and run many times."""
    if current_scope():
        text = str(warning.message)
        key = (warning.category, text)
        # A ToolRuntime with no declared context type warns of the context that holds a session's user.
        is_our_doing = "PydanticSerializationUnexpectedValue" in text and "'context'" in text
        if is_our_doing or key in _shown:
            return
        _shown.add(key)
    show(warning)
