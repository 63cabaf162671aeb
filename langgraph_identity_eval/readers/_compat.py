"""What the readers need of LangGraph's private parts."""

import copy
import inspect
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.metadata import version
from typing import Any

from .._util.errors import InputError

INTERRUPT = "__interrupt__"
"""The channel under which a pause is saved."""


def replay_channels(channels: Mapping[str, Any], saver: Any, saved: Any) -> Mapping[str, Any]:
    """Rebuilds channels that save each change and not their value, as they stood at a checkpoint."""
    if not channels:
        return {}
    rebuild = getattr(import_module("langgraph.pregel._checkpoint"), "channels_from_checkpoint", None)
    if rebuild is None or "saver" not in inspect.signature(rebuild).parameters:
        raise InputError(
            f"This thread was saved with a DeltaChannel, which cannot be read with langgraph {version('langgraph')}. "
            "Install the release that saved it."
        )
    rebuilt, _ = rebuild(channels, saved.checkpoint, saver=saver, config=saved.config)
    return dict(rebuilt)


def with_ext_hook(serde: Any, around: Callable[[Any], Any]) -> Any:
    """Copies LangGraph's serializer, so that it builds each object through `around(its own hook)`.

    Any other serializer is returned as it is.
    """
    if not hasattr(serde, "_unpack_ext_hook"):
        return serde
    twin = copy.copy(serde)
    twin._unpack_ext_hook = around(serde._unpack_ext_hook)
    return twin
