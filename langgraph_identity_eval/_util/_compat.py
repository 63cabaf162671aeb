"""Every private name of a library that we rely on outside the sandbox, which has a `_compat.py` of its own.

Look here first when a new release breaks something. `tests/test_private_names.py` keeps such names out of other files.
"""

import asyncio
import copy
import inspect
import json
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from .errors import InputError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langsmith import Client

# LangGraph

INTERRUPT = "__interrupt__"
"""The channel under which a pause is saved."""


def replay_channels(channels: Mapping[str, Any], saver: Any, saved: Any) -> Mapping[str, Any]:
    """Rebuild channels that save each change and not their value, as they stood at a checkpoint."""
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
    """Copy LangGraph's serializer, so that it builds each object through `around(its own hook)`.

    Any other serializer is returned as it is.
    """
    if not hasattr(serde, "_unpack_ext_hook"):
        return serde
    twin = copy.copy(serde)
    twin._unpack_ext_hook = around(serde._unpack_ext_hook)
    return twin


def postgres_cursor(saver: Any) -> Any:
    """Return the context manager that gives a cursor of a Postgres saver. It is async if the saver is."""
    return saver._cursor()


# LangChain and deepagents


def llm_type_of(model: "BaseChatModel") -> str:
    """Return the name that a chat model gives its own kind, such as `openai-chat`."""
    return model._llm_type


def ollama_client_of(model: Any) -> Any:
    """Return the async client behind a ChatOllama."""
    return model._async_client


def subagents_of(middleware: Any) -> Any:
    """Return the sub-agents that a middleware of deepagents was given. Any other middleware has none."""
    return getattr(middleware, "_subagents", ())


# LangSmith


def has_oauth_token(client: "Client") -> bool:
    """Return whether the client is signed in through a profile, in place of an API key."""
    return bool(getattr(client, "_oauth_access_token", None))


def masked_run(client: "Client", run: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of the run after the client's `hide_inputs`, `anonymizer` and their like."""
    return client._run_transform(run, copy=True)


def masked_outputs(client: "Client", outputs: dict[str, Any]) -> dict[str, Any]:
    """Return these values as the client would send them if they were a run's outputs."""
    masked: dict[str, Any] = client._hide_run_outputs(outputs)
    return masked


def with_cleaning(client: "Client", clean: Callable[[Any], dict[str, Any]]) -> "Client":
    """Copy a client, so that all it sends goes through `clean` as plain JSON data, after the client's own masking."""
    from langsmith.client import _dumps_json  # type: ignore[attr-defined]

    def cleaned(data: dict[str, Any]) -> dict[str, Any]:
        return clean(json.loads(_dumps_json(data)))

    twin = copy.copy(client)
    anonymizer = client._anonymizer
    if anonymizer:
        twin._anonymizer = lambda data: cleaned(anonymizer(data))
    elif any(map(callable, (client._hide_inputs, client._hide_outputs, client._hide_metadata))):
        # An anonymizer would take the place of these functions.
        twin._hide_inputs = lambda data: cleaned(client._hide_run_inputs(data))
        twin._hide_outputs = lambda data: cleaned(client._hide_run_outputs(data))
    else:
        twin._anonymizer = cleaned
    return twin


# asyncio


def running_loop() -> asyncio.AbstractEventLoop | None:
    """Return this thread's running loop or None, without the cost of an exception."""
    return asyncio._get_running_loop()


def release_loop(loop: asyncio.AbstractEventLoop, stuck: "asyncio.Task[Any] | None") -> None:
    """Have a running loop forget its thread, and the task that holds that thread, so that another can run it."""
    vars(loop)["_thread_id"] = None
    if stuck and sys.version_info < (3, 14):  # since then, the current task is the thread's
        asyncio._leave_task(loop, stuck)
