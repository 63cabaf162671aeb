"""What other libraries need in order to work in a trial as they do in an application. Nothing changes outside one."""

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
_shown: set[tuple[type, str]] = set()
_holding_trials_stores: list[object] = []


def send_on_own_connection(send: Any, pool: Any, request: Any) -> Any:
    """Give each event loop its own connections. One that another loop opened fails, and the agent would be blamed."""
    if not (current_scope() or on_shared_loop()):
        return send(pool, request)
    twins, loop = vars(pool).setdefault(_TWINS, {}), asyncio.get_running_loop()
    if loop not in twins:
        for closed in [other for other in list(twins) if other.is_closed()]:
            twins.pop(closed, None)
        twins[loop] = empty_twin(pool)
    return send(twins[loop], request)


async def close_own_connections(close: Any, pool: Any) -> None:
    """Close a pool together with the connections that it was given for this loop."""
    if twin := vars(pool).get(_TWINS, {}).pop(asyncio.get_running_loop(), None):
        await close(twin)
    await close(pool)


def reflect_at_once(submit: Any, executor: object, *args: Any, **kwargs: Any) -> Any:
    """langmem puts off writing until the user has been quiet for a while. In a trial, that time passes at once.

    Each job has a worker of its own, or it would wait behind those of every other trial.
    """
    scope = current_scope()
    if scope is None:
        return submit(executor, *args, **kwargs)
    own = twin_executor(executor)
    try:
        future = submit(own, *args, **{**kwargs, "after_seconds": 0})
    finally:
        own.shutdown(wait=False)  # it still does what it has been given
    scope.track(future)
    return future


def _trials_store(name: str) -> property:
    """langmem's manager and executor keep the first Store that they see. Each trial, and the user, see their own."""

    def store(holder: object) -> object:
        held, scope = store_of_manager(holder), current_scope()
        if scope and held is not None:
            return scope.store
        return None if isinstance(held, TrialStore) else held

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
    scope, raiser = current_scope(), sys._getframe(2)
    if scope and scope.graph and raiser.f_code is inspect.unwrap(interrupt).__code__:
        channels = scope.graph.channels.items()
        text_keys = frozenset(key for key, channel in channels if getattr(channel, "typ", None) in (str, str | None))
        scope.interrupt_sites[error.args[0][0].id] = site_of(raiser.f_back, text_keys)


def show_once(show: Any, warning: warnings.WarningMessage) -> None:
    """The agent is built and run many times, and a warning of its libraries is worth showing once."""
    if current_scope():
        key = warning.category, str(warning.message)
        # A ToolRuntime with no declared context type warns of the context that holds a session's user.
        if key in _shown or ("PydanticSerializationUnexpectedValue" in key[1] and "'context'" in key[1]):
            return
        _shown.add(key)
    show(warning)
