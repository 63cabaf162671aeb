"""All that the sandbox needs of LangGraph's and LangChain's private parts, checked once on import.

A release that lacks one is refused by name. Reading on without it could let a real tool run, or misread the state.
"""

import copy
from collections.abc import Mapping
from importlib import import_module
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.channels import BaseChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.store.memory import InMemoryStore
from packaging.version import Version

from .._util.errors import InputError
from ..readers._compat import replay_channels as replay_channels

Graph = Pregel[Any, Any, Any, Any]

_TESTED = {"langgraph": "1.3.6", "langchain-core": "1.9.7"}


def _unsupported(what: str) -> InputError:
    installed = " and ".join(f"{name} {version(name)}" for name in _TESTED)
    pins = " ".join(f"{name}=={tested}" for name, tested in _TESTED.items())
    return InputError(
        f"The sandbox needs {what}, which is missing with {installed}. Upgrade langgraph-identity-eval, or install "
        f"the tested releases: pip install {pins}"
    )


def require(owner: Any, *attributes: str) -> Any:
    """`owner`, once it is known to have these attributes."""
    for name in attributes:
        if not hasattr(owner, name):
            raise _unsupported(f"{getattr(owner, '__name__', type(owner).__name__)}.{name}")
    return owner


def _imported(module: str, name: str) -> Any:
    try:
        return getattr(require(import_module(module), name), name)
    except ImportError:
        raise _unsupported(module) from None


RunnableCallable = _imported("langgraph._internal._runnable", "RunnableCallable")
_channels_from_checkpoint = _imported("langgraph.pregel._checkpoint", "channels_from_checkpoint")
_READ_KEY = _imported("langgraph._internal._constants", "CONFIG_KEY_READ")
_STREAM_KEY = _imported("langgraph._internal._constants", "CONFIG_KEY_STREAM")
INTERRUPT = _imported("langgraph._internal._constants", "INTERRUPT")
TranscriptRef: Any = getattr(import_module("langgraph.checkpoint.serde.types"), "_TranscriptRef", ())
"""For `isinstance`. Older releases have none."""
RUN_TOOL, ARUN_TOOL = "_execute_tool_sync", "_execute_tool_async"
"""The methods of ToolNode that run one tool, inside any middleware."""
_ChatModel = _imported("langchain_core.language_models", "BaseChatModel")
_has_events = hasattr(_ChatModel, "_iter_v2_events") or Version(version("langchain-core")) >= Version("1.9")
MODEL_EVENTS = ("_iter_v2_events", "_aiter_v2_events") if _has_events else ()
"""With `stream`, `astream` and the two that generate, every way from a chat model to its provider."""
CALLBACK_HOOKS: list[Any] = _imported("langchain_core.tracers.context", "_configure_hooks")
"""What `register_configure_hook` adds to. LangChain has no function that takes a hook out again."""
KEPT_STORE = "_store"
"""Where langmem keeps a Store."""
SHOW_WARNING = "_showwarnmsg"
"""The function of `warnings` that shows each warning which the filters let through."""
SUMMARY_EVENT = "_summarization_event"
"""The state key in which deepagents keeps the index at which it cuts the messages."""

require(_imported("langgraph.prebuilt", "ToolNode"), RUN_TOOL, ARUN_TOOL)
require(_ChatModel, "_generate_with_cache", "_agenerate_with_cache", *MODEL_EVENTS)
require(RunnableCallable(lambda state: state), "afunc")
require(InMemoryStore(), "_data", "_vectors", "_filter_items", "_apply_put_ops", "_insertinmem_store")
require(InMemorySaver(), "storage", "writes", "blobs")
require(Pregel, "stream_channels_list")


def items_of(store: InMemoryStore) -> Any:
    """The Store's own dict of records, by namespace and key."""
    return store._data


def vectors_of(store: InMemoryStore) -> Any:
    """The Store's own dict of embeddings, by namespace, key and field."""
    return store._vectors


def checkpoints_of(saver: InMemorySaver, thread_id: str) -> Any:
    """The saver's own dict of a thread's checkpoints, by namespace and id."""
    return saver.storage.get(thread_id, {})


def copy_checkpoints(saver: InMemorySaver, twin: InMemorySaver) -> None:
    """Copy each of the saver's tables down to its rows, which are tuples of bytes."""

    def rows_of(table: dict[Any, Any]) -> dict[Any, Any]:
        rows = table.copy()
        if isinstance(next(iter(rows.values()), None), dict):
            rows.update({key: rows_of(inner) for key, inner in rows.items()})
        return rows

    vars(twin).update({name: rows_of(table) for name, table in vars(saver).items() if isinstance(table, dict)})


def forget_checkpoints(saver: InMemorySaver, thread_id: str, before: str) -> None:
    """Remove the root graph's checkpoints that the state at `before` does not need. No channel may replay them."""
    saved = checkpoints_of(saver, thread_id).get("", {})
    old = sorted(name for name in saved if name < before)[:-1]
    if not old:
        return
    for name in old:
        del saved[name]
        saver.writes.pop((thread_id, "", name), None)
    used = {pair for row in saved.values() for pair in saver.serde.loads_typed(row[0])["channel_versions"].items()}
    for key in [key for key in list(saver.blobs) if key[:2] == (thread_id, "") and key[2:] not in used]:
        del saver.blobs[key]


def share_records(store: InMemoryStore, twin: InMemoryStore) -> None:
    """Give the twin the very dicts that hold each namespace's records and embeddings."""
    twin._data, twin._vectors = store._data.copy(), store._vectors.copy()


def forget_last_step(saver: InMemorySaver, thread_id: str) -> None:
    """Remove the latest step's writes, and the checkpoints that followed them."""
    saved = saver.storage[thread_id][""]
    while not saver.writes.pop((thread_id, "", max(saved)), None) and len(saved) > 1:
        del saved[max(saved)]


def with_types_of(graph: Graph, saver: Any) -> Any:
    """The saver, able to read the graph's own types in strict mode."""
    has_strict_mode = hasattr(graph, "_apply_checkpointer_allowlist")
    return graph._apply_checkpointer_allowlist(saver) if has_strict_mode else saver


def store_of_manager(manager: object) -> object:
    """The Store that langmem's manager or executor has kept, if it has seen one."""
    return require(SimpleNamespace(**vars(manager)), KEPT_STORE)._store


def reflector_of(keeper: object) -> object:
    """What langmem's executor runs. None for its manager."""
    return vars(keeper).get("_reflector")


def twin_executor(executor: Any) -> Any:
    """A langmem executor with the same settings, and a worker of its own."""
    return type(executor)(require(executor, "_reflector")._reflector, executor._store)


def empty_twin(pool: Any) -> Any:
    """An httpcore pool with the same settings, and no connection yet."""
    twin = copy.copy(require(pool, "_connections", "_requests"))
    twin._connections, twin._requests = [], []
    return twin


def server_runtime(store: object, context: object) -> object:
    """What an Agent Server gives a factory that asks for a ServerRuntime."""
    runtime = _imported("langgraph_sdk.runtime", "_ExecutionRuntime")
    return runtime(access_context="threads.create_run", user=None, store=store, context=context)


def is_in_graph() -> bool:
    """Whether the running code was called by a graph's node."""
    config = var_child_runnable_config.get()
    return config is not None and _READ_KEY in config.get("configurable", {})


def channels_in(config: RunnableConfig) -> Mapping[str, Any] | None:
    """The channels of the graph whose node was given this config. None outside any graph."""
    reader = config.get("configurable", {}).get(_READ_KEY)
    if reader is None:
        return None
    for part in getattr(reader, "args", ()):
        if isinstance(part, Mapping) and isinstance(next(iter(part.values()), None), BaseChannel):
            return part
    raise _unsupported(f"the channels behind {_READ_KEY}")


def stream_in(config: RunnableConfig | None) -> Any:
    """Where a subgraph's events go. None unless the graph is streamed with its subgraphs."""
    stream = (config or {}).get("configurable", {}).get(_STREAM_KEY)
    return None if stream is None else require(stream, "modes")


def show_as_subgraph(outer: Graph, node: str, inner: Graph) -> None:
    """Draw `inner` inside a node. LangGraph looks in the node's closure, and each trial runs a copy of its own."""
    require(outer.nodes[node], "subgraphs").subgraphs = [inner]


def hide_from_streams(graph: Graph, key: str) -> None:
    """Keep a state key out of what the graph streams."""
    require(graph, "stream_channels").stream_channels = [name for name in graph.stream_channels_list if name != key]


def messages_from(model: Any, given: Any) -> list[Any]:
    """The messages that a chat model makes of its input, be that a text, a prompt or a list of dicts."""
    return list(require(model, "_convert_input")._convert_input(given).to_messages())


def api_route_of(model: Any, request: Mapping[str, Any]) -> dict[str, bool]:
    """The settings that hold a model to the API that it would choose for this request. Empty if it has only one."""
    payload = {**(vars(model).get("model_kwargs") or {}), **request}
    for setting in ("use_responses_api", "use_interactions_api"):
        chooses = getattr(model, f"_{setting}", None)
        if chooses and chooses(payload):
            return {setting: True}
    return {}
