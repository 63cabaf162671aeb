"""The state of a user's own graph, as one of our nodes finds it."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import AnyValue, EphemeralValue, LastValue, UntrackedValue
from langgraph.types import Overwrite

from ..schema.errors import InputError, opening_of, unknown_name
from ._compat import channels_in

_REPLACED_BY_A_WRITE = (LastValue, AnyValue, EphemeralValue, UntrackedValue)


class HostList:
    """A list in the state. Whether a write adds to it or replaces it depends on how the user declared it."""

    def __init__(self, state: Any, config: RunnableConfig, key: str) -> None:
        channels = channels_in(config)
        if channels is not None and key not in channels:  # LangGraph would drop the write without a word
            known = (name for name in channels if not name.startswith("__") and ":" not in name)
            raise InputError(
                f"The graph's state has no `{key}`; declare it as a list. {unknown_name('key', key, known)}"
            )
        value = (state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)) or []
        if not isinstance(value, list | tuple):
            raise InputError(f"The state's `{key}` must be a list, not {opening_of(value)}.")
        self.items: list[Any] = list(value)
        self._key = key
        self._has_reducer = channels is None or not isinstance(channels[key], _REPLACED_BY_A_WRITE)

    def appending(self, items: list[Any]) -> dict[str, Any]:
        return {self._key: items if self._has_reducer else [*self.items, *items]}

    def replacing(self, items: list[Any]) -> dict[str, Any]:
        return {self._key: Overwrite(items) if self._has_reducer else items}
