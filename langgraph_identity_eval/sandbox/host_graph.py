"""What our nodes need inside another graph: one body for sync and async, and the lists in its state."""

from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import AnyValue, EphemeralValue, LastValue, UntrackedValue
from langgraph.types import Overwrite

from .._util.errors import InputError, opening_of, unknown_name
from .._util.sync import run_sync
from ._compat import RunnableCallable, channels_in

_REPLACED_BY_A_WRITE = (LastValue, AnyValue, EphemeralValue, UntrackedValue)


def dual_node(work: Callable[[Any, RunnableConfig], Coroutine[Any, Any, Any]], name: str | None = None) -> Any:
    """Return an async function as a node that both `invoke` and `ainvoke` can run."""

    def blocking(state: Any, config: RunnableConfig) -> Any:
        return run_sync(work(state, config))

    return RunnableCallable(blocking, work, name=name or work.__name__, trace=False)


class HostList:
    """Reads and updates a list in the state of the user's graph.

    Whether a write adds to the list or replaces it depends on how the user declared it.
    """

    def __init__(self, state: Any, config: RunnableConfig, key: str) -> None:
        channels = channels_in(config)
        if channels is not None and key not in channels:  # LangGraph would drop the write without a word
            known = (name for name in channels if not name.startswith("__") and ":" not in name)
            raise InputError(
                f"The graph's state has no `{key}`; declare it as a list. {unknown_name('key', key, known)}"
            )
        value = state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)
        if not value:
            value = []
        if not isinstance(value, list | tuple):
            raise InputError(f"The state's `{key}` must be a list, not {opening_of(value)}.")
        self.items: list[Any] = list(value)
        self._key = key
        self._has_reducer = channels is None or not isinstance(channels[key], _REPLACED_BY_A_WRITE)

    def appending(self, items: list[Any]) -> dict[str, Any]:
        """Make the update that adds these items to the list."""
        if self._has_reducer:
            return {self._key: items}
        return {self._key: [*self.items, *items]}

    def replacing(self, items: list[Any]) -> dict[str, Any]:
        """Make the update that replaces the list with these items."""
        if self._has_reducer:
            return {self._key: Overwrite(items)}
        return {self._key: items}
