"""The one table of all that the sandbox changes in the user's process, each change with its reason."""

import threading

from . import guards, model_requests, timeouts
from ._compat import MODEL_REQUESTS
from .patching import Patch, Undo, wrapped

PATCHES: tuple[Patch, ...] = (
    Patch(
        "langchain_core.language_models:BaseChatModel",
        (*MODEL_REQUESTS, "stream", "astream"),
        wrapped(model_requests.send_request),
        "Withholds the provider's tools that are not live.",
    ),
    *getattr(guards, "PATCHES", ()),
    *getattr(timeouts, "PATCHES", ()),
)

_lock = threading.RLock()
_on: dict[Patch, Undo] = {}


def refresh() -> None:
    """Put on the patches of the libraries that have been imported by now."""
    with _lock:
        for patch in PATCHES:
            if patch not in _on and (owner := patch.owner()) is not None:
                _on[patch] = patch.put_on(owner)
