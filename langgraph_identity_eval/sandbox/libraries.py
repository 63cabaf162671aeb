"""What other libraries need in order to work in a trial as they do in an application. Nothing changes outside one."""

import asyncio
import functools
import inspect
import sys
import warnings
from typing import Any

from langgraph.types import interrupt

from .._util.sync import on_shared_loop
from ._compat import KEPT_STORE, SHOW_WARNING, empty_twin, store_of_manager, twin_executor, wrap
from .interrupt_sites import site_of
from .introspection import STORE_KEEPERS
from .scope import current_scope
from .store import TrialStore

_TWINS = "_identity_eval_twins"
_shown: set[tuple[type, str]] = set()


def _send(send: Any, pool: Any, request: Any) -> Any:
    """Give each event loop its own connections. One that another loop opened fails, and the agent would be blamed."""
    if not (current_scope() or on_shared_loop()):
        return send(pool, request)
    twins, loop = vars(pool).setdefault(_TWINS, {}), asyncio.get_running_loop()
    if loop not in twins:
        for closed in [other for other in list(twins) if other.is_closed()]:
            twins.pop(closed, None)
        twins[loop] = empty_twin(pool)
    return send(twins[loop], request)


async def _close(close: Any, pool: Any) -> None:
    if twin := vars(pool).get(_TWINS, {}).pop(asyncio.get_running_loop(), None):
        await close(twin)
    await close(pool)


def _submit(submit: Any, executor: object, *args: Any, **kwargs: Any) -> Any:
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


@functools.cache
def _follow_trials_store(kind: Any) -> None:
    """langmem's manager and executor keep the first Store that they see. Each trial, and the user, see their own."""

    def store(holder: object) -> object:
        held, scope = store_of_manager(holder), current_scope()
        if scope and held is not None:
            return scope.store
        return None if isinstance(held, TrialStore) else held

    setattr(kind, KEPT_STORE, property(store, lambda holder, value: vars(holder).update({KEPT_STORE: value})))


def _pause(init: Any, error: Exception, *args: Any, **kwargs: Any) -> None:
    """Note where `interrupt()` was called, which its pause does not say."""
    init(error, *args, **kwargs)
    scope, raiser = current_scope(), sys._getframe(2)
    if scope and scope.graph and raiser.f_code is inspect.unwrap(interrupt).__code__:
        channels = scope.graph.channels.items()
        text_keys = frozenset(key for key, channel in channels if getattr(channel, "typ", None) in (str, str | None))
        scope.interrupt_sites[error.args[0][0].id] = site_of(raiser.f_back, text_keys)


def _show(show: Any, warning: warnings.WarningMessage) -> None:
    """The agent is built and run many times, and a warning of its libraries is worth showing once."""
    if current_scope():
        key = warning.category, str(warning.message)
        # A ToolRuntime with no declared context type warns of the context that holds a session's user.
        if key in _shown or ("PydanticSerializationUnexpectedValue" in key[1] and "'context'" in key[1]):
            return
        _shown.add(key)
    show(warning)


_ADAPTERS = (
    ("httpcore", "AsyncConnectionPool", "handle_async_request", _send),
    ("httpcore2", "AsyncConnectionPool", "handle_async_request", _send),
    ("httpcore", "AsyncConnectionPool", "aclose", _close),
    ("httpcore2", "AsyncConnectionPool", "aclose", _close),
    ("langgraph.errors", "GraphInterrupt", "__init__", _pause),
    ("langmem.reflection", "LocalReflectionExecutor", "submit", _submit),
)
_wrap_once = functools.cache(wrap)


def adapt_libraries() -> None:
    """Adapt those that have been imported by now."""
    from .patches import refresh

    refresh()
    _wrap_once(warnings, SHOW_WARNING, _show)
    for module, kind, method, around in _ADAPTERS:
        if owner := getattr(sys.modules.get(module), kind, None):
            _wrap_once(owner, method, around)
    for kind, module in STORE_KEEPERS.items():
        if owner := getattr(sys.modules.get(module), kind, None):
            _follow_trials_store(owner)
