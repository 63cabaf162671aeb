"""Classes and options that only newer releases of LangChain and LangGraph have."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = [
    "ContextOverflowError",
    "DeltaChannel",
    "ModelError",
    "ModelInvalidRequestError",
    "ModelRefusalError",
    "TranscriptChannel",
    "known_options",
]


def known_options(function: Callable[..., Any], **options: Any) -> dict[str, Any]:
    """Those of the options that the installed release takes."""
    return {name: value for name, value in options.items() if name in inspect.signature(function).parameters}


def _class_or_stand_in(module: str, name: str) -> Any:
    """A release that lacks the class makes none of its objects, so `isinstance` with the stand-in stays true to it."""
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError):
        return type(name, (Exception,), {})


if TYPE_CHECKING:
    from langchain_core.exceptions import ContextOverflowError, ModelError, ModelInvalidRequestError, ModelRefusalError
    from langgraph.channels import DeltaChannel
    from langgraph.channels.transcript import TranscriptChannel
else:
    ContextOverflowError, ModelError, ModelInvalidRequestError, ModelRefusalError = (
        _class_or_stand_in("langchain_core.exceptions", name) for name in __all__ if name.endswith("Error")
    )
    DeltaChannel = _class_or_stand_in("langgraph.channels", "DeltaChannel")
    TranscriptChannel = _class_or_stand_in("langgraph.channels.transcript", "TranscriptChannel")
