"""Holds every private name that the sandbox and the engine use: of LangGraph, LangChain, other libraries and Python.

Those that every run needs are checked once, on import, and a release that lacks one is refused by name. Going on
without it could let a real tool run, or misread the state.
"""

import asyncio
import copy
import sys
from collections.abc import Mapping
from concurrent.futures import thread as pool_threads
from importlib import import_module
from importlib.metadata import version
from types import FrameType, SimpleNamespace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.channels import BaseChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.store.memory import InMemoryStore
from packaging.version import Version

from .._util._compat import replay_channels as replay_channels
from .._util.errors import InputError

Graph = Pregel[Any, Any, Any, Any]

_TESTED = {"langgraph": "1.3.6", "langchain-core": "1.9.7"}


def _unsupported(what: str) -> InputError:
    """Return the error which says that the installed releases lack this private part."""
    installed = " and ".join(f"{name} {version(name)}" for name in _TESTED)
    pins = " ".join(f"{name}=={tested}" for name, tested in _TESTED.items())
    return InputError(
        f"The sandbox needs {what}, which is missing with {installed}. Upgrade langgraph-identity-eval, or install "
        f"the tested releases: pip install {pins}"
    )


def require(owner: Any, *attributes: str) -> Any:
    """Return `owner`, and raise an InputError if it lacks one of these attributes."""
    for name in attributes:
        if not hasattr(owner, name):
            owner_name = getattr(owner, "__name__", type(owner).__name__)
            raise _unsupported(f"{owner_name}.{name}")
    return owner


def _imported(module_name: str, name: str) -> Any:
    """Import a name from a module, and raise an InputError if either is missing."""
    try:
        module = import_module(module_name)
        require(module, name)
        return getattr(module, name)
    except ImportError:
        raise _unsupported(module_name) from None


RunnableCallable = _imported("langgraph._internal._runnable", "RunnableCallable")
_imported("langgraph.pregel._checkpoint", "channels_from_checkpoint")  # `replay_channels` calls it
_READ_KEY = _imported("langgraph._internal._constants", "CONFIG_KEY_READ")
_STREAM_KEY = _imported("langgraph._internal._constants", "CONFIG_KEY_STREAM")
INTERRUPT = _imported("langgraph._internal._constants", "INTERRUPT")
ROOT_CHANNEL = "__root__"
"""The one channel of a graph whose state has no keys, such as a bare list of messages."""
PREVIOUS_CHANNEL = "__previous__"
"""The channel in which an @entrypoint keeps what it saved on its last run."""
TranscriptRef: Any = getattr(import_module("langgraph.checkpoint.serde.types"), "_TranscriptRef", ())
"""For `isinstance`. Older releases have none."""
RUN_TOOL = "_execute_tool_sync"
ARUN_TOOL = "_execute_tool_async"
"""The methods of ToolNode that run one tool, inside any middleware."""
_ChatModel = _imported("langchain_core.language_models", "BaseChatModel")
_has_events = hasattr(_ChatModel, "_iter_v2_events") or Version(version("langchain-core")) >= Version("1.9")
MODEL_EVENTS = ("_iter_v2_events", "_aiter_v2_events") if _has_events else ()
"""With `stream`, `astream` and the two that generate, every way from a chat model to its provider."""
CALLBACK_HOOKS: list[Any] = _imported("langchain_core.tracers.context", "_configure_hooks")
"""What `register_configure_hook` adds to. LangChain has no function that takes a hook out again."""
KEPT_STORE = "_store"
"""Where langmem keeps a Store."""
ABC_PREFIX = "_abc_"
"""Starts the names under which `abc` keeps its caches on a class."""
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
    """Return the Store's own dict of records, by namespace and key."""
    return store._data


def vectors_of(store: InMemoryStore) -> Any:
    """Return the Store's own dict of embeddings, by namespace, key and field."""
    return store._vectors


def checkpoints_of(saver: InMemorySaver, thread_id: str) -> Any:
    """Return the saver's own dict of a thread's checkpoints, by namespace and id."""
    return saver.storage.get(thread_id, {})


def copy_checkpoints(saver: InMemorySaver, twin: InMemorySaver) -> None:
    """Give the twin a copy of each of the saver's tables."""
    for name, table in vars(saver).items():
        if isinstance(table, dict):
            vars(twin)[name] = _copy_of_table(table)


def _copy_of_table(table: dict[Any, Any]) -> dict[Any, Any]:
    """Copy nested dicts down to their rows. Those are tuples of bytes, which can be shared."""
    copied = table.copy()
    first_value = next(iter(copied.values()), None)
    if isinstance(first_value, dict):
        copied.update({key: _copy_of_table(inner) for key, inner in copied.items()})
    return copied


def forget_checkpoints(saver: InMemorySaver, thread_id: str, before: str) -> None:
    """Remove the root graph's checkpoints that the state at `before` does not need.

    Call it only for a graph with no channel that is rebuilt from earlier checkpoints.
    """
    checkpoints = checkpoints_of(saver, thread_id).get("", {})
    earlier_ids = sorted(checkpoint_id for checkpoint_id in checkpoints if checkpoint_id < before)
    unneeded_ids = earlier_ids[:-1]  # the latest of them is the state at `before`
    if not unneeded_ids:
        return
    for checkpoint_id in unneeded_ids:
        del checkpoints[checkpoint_id]
        saver.writes.pop((thread_id, "", checkpoint_id), None)

    used_versions = set()
    for row in checkpoints.values():
        checkpoint = saver.serde.loads_typed(row[0])
        used_versions.update(checkpoint["channel_versions"].items())
    for key in list(saver.blobs):  # (thread, namespace, channel, version)
        if key[:2] == (thread_id, "") and key[2:] not in used_versions:
            del saver.blobs[key]


def share_records(store: InMemoryStore, twin: InMemoryStore) -> None:
    """Give the twin the very dicts that hold each namespace's records and embeddings."""
    twin._data = store._data.copy()
    twin._vectors = store._vectors.copy()


def forget_last_step(saver: InMemorySaver, thread_id: str) -> None:
    """Remove the latest step's writes, and the checkpoints that followed them."""
    checkpoints = saver.storage[thread_id][""]
    while True:
        latest_id = max(checkpoints)
        writes = saver.writes.pop((thread_id, "", latest_id), None)
        if writes or len(checkpoints) == 1:
            return
        del checkpoints[latest_id]


def with_types_of(graph: Graph, saver: Any) -> Any:
    """Return the saver in a form that can read the graph's own types in strict mode."""
    has_strict_mode = hasattr(graph, "_apply_checkpointer_allowlist")
    return graph._apply_checkpointer_allowlist(saver) if has_strict_mode else saver


def store_of_manager(manager: object) -> object:
    """Return the Store that langmem's manager or executor has kept, or None if it has seen none."""
    own_attributes = SimpleNamespace(**vars(manager))  # past the patch on its class, which gives the trial's Store
    return require(own_attributes, KEPT_STORE)._store


def reflector_of(keeper: object) -> object:
    """Return what langmem's executor runs. For its manager, return None."""
    return vars(keeper).get("_reflector")


def twin_executor(executor: Any) -> Any:
    """Return a langmem executor with the same settings, and a worker of its own."""
    require(executor, "_reflector")
    return type(executor)(executor._reflector, executor._store)


def empty_twin(pool: Any) -> Any:
    """Return an httpcore pool with the same settings, and no connection yet."""
    require(pool, "_connections", "_requests")
    twin = copy.copy(pool)
    twin._connections = []
    twin._requests = []
    return twin


def asks_for_server_runtime(annotation: str) -> bool:
    """Whether a factory's parameter with this annotation takes a ServerRuntime."""
    return "ServerRuntime" in annotation or "_ExecutionRuntime" in annotation


def server_runtime(store: object, context: object) -> object:
    """Return what an Agent Server gives a factory that asks for a ServerRuntime."""
    runtime = _imported("langgraph_sdk.runtime", "_ExecutionRuntime")
    return runtime(access_context="threads.create_run", user=None, store=store, context=context)


def is_in_graph() -> bool:
    """Whether the running code was called by a graph's node."""
    config = var_child_runnable_config.get()
    return config is not None and _READ_KEY in config.get("configurable", {})


def channels_in(config: RunnableConfig) -> Mapping[str, Any] | None:
    """Return the channels of the graph whose node was given this config, or None outside any graph."""
    reader = config.get("configurable", {}).get(_READ_KEY)
    if reader is None:
        return None
    for argument in getattr(reader, "args", ()):  # the reader is a functools.partial
        if not isinstance(argument, Mapping):
            continue
        first_value = next(iter(argument.values()), None)
        if isinstance(first_value, BaseChannel):
            return argument
    raise _unsupported(f"the channels behind {_READ_KEY}")


def stream_in(config: RunnableConfig | None) -> Any:
    """Return the stream to which a subgraph's events go, or None unless the graph is streamed with its subgraphs."""
    configurable = (config or {}).get("configurable", {})
    stream = configurable.get(_STREAM_KEY)
    if stream is None:
        return None
    return require(stream, "modes")


def show_as_subgraph(outer: Graph, node: str, inner: Graph) -> None:
    """Draw `inner` inside a node. LangGraph looks in the node's closure, and each trial runs a copy of its own."""
    require(outer.nodes[node], "subgraphs")
    outer.nodes[node].subgraphs = [inner]


def hide_from_streams(graph: Graph, key: str) -> None:
    """Keep a state key out of what the graph streams."""
    require(graph, "stream_channels")
    graph.stream_channels = [name for name in graph.stream_channels_list if name != key]


def messages_from(model: Any, given: Any) -> list[Any]:
    """Return the messages that a chat model makes of its input, be that a text, a prompt or a list of dicts."""
    require(model, "_convert_input")
    prompt = model._convert_input(given)
    return list(prompt.to_messages())


def api_route_of(model: Any, request: Mapping[str, Any]) -> dict[str, bool]:
    """Return the settings that hold a model to the API that it would choose for this request.

    The result is empty for a model that has only one API.
    """
    model_kwargs = vars(model).get("model_kwargs") or {}
    payload = {**model_kwargs, **request}
    for setting in ("use_responses_api", "use_interactions_api"):
        would_use = getattr(model, f"_{setting}", None)
        if would_use and would_use(payload):
            return {setting: True}
    return {}


# Tools, models and memory clients

TOOL_METHODS = ("_run", "_arun")
"""The sync and the async method in which a subclass of BaseTool does its work."""
MODEL_METHODS = ("_generate", "_agenerate")
"""The sync and the async method in which a chat model asks its provider."""
CLAUDE_STATE_TOOLS = "_StateClaude"
"""The start of the name of langchain-anthropic's middleware whose file tools keep their files in the state."""


def methods_of_tool(tool: Any) -> list[Any]:
    """Return the sync and the async method in which the tool does its work."""
    return [tool._run, tool._arun]


def parse_tool_input(tool: Any, tool_input: Any, call_id: str | None) -> None:
    """Check the input against the tool's schema, as LangChain does before a call. Raises if it does not fit."""
    tool._to_args_and_kwargs(tool_input, call_id)


def messages_key_of(tool_node: object) -> str:
    """Return the state key under which a ToolNode writes its messages."""
    return getattr(tool_node, "_messages_key", "messages")


def backend_of_middleware(middleware: object) -> Any:
    """Return the backend of a deepagents middleware, or that of the summarizer which it holds."""
    summarizer = getattr(middleware, "_summarization", None)
    return getattr(middleware, "backend", None) or getattr(summarizer, "_backend", None)


def connection_of(database: Any) -> Any:
    """Return the sqlite3 connection inside one of aiosqlite's."""
    return database._conn


def forget_chroma_engine(path: str) -> None:
    """Make Chroma drop the engine that it keeps for this path. Does nothing where Chroma is not imported."""
    module = sys.modules.get("chromadb.api.shared_system_client")
    shared_client = getattr(module, "SharedSystemClient", None)
    getattr(shared_client, "_identifier_to_system", {}).pop(path, None)


# The inside of a checkpoint

TRIGGER_PREFIX = "branch:to:"
"""With a node's name after it, the channel that makes this node run next."""
OWN_CHANNEL_PREFIX = "__pregel"
"""The start of the name of each channel that LangGraph keeps for itself."""
SENDS_CHANNEL = "__pregel_tasks"
"""The channel that holds each `Send` that has yet to run."""
LANGGRAPH_INTERNALS = "langgraph._internal"
"""The package of LangGraph's private helpers."""


# The standard library

IMPORT_MACHINERY = "importlib._bootstrap"
"""The module that has a frame on the stack during every import."""
running_loop_or_none = asyncio._get_running_loop
set_running_loop = asyncio._set_running_loop
enter_task = asyncio._enter_task
leave_task = asyncio._leave_task


THREAD_JOB_FIELDS = ("_target", "_args", "_kwargs")
"""The attributes in which a Thread keeps its function and that function's arguments."""


def pool_queue_in(frame: FrameType) -> Any:
    """Return the queue of a ThreadPoolExecutor if this is the frame in which its thread waits, and otherwise None."""
    if frame.f_globals.get("__name__") == "concurrent.futures.thread" and frame.f_code.co_name == "_worker":
        return frame.f_locals["work_queue"]
    return None


def target_of_thread(thread: object) -> Any:
    """Return the function that a thread was given to run, or None."""
    return getattr(thread, "_target", None)


def skip_join_at_exit(pool: Any) -> None:
    """Keep Python from waiting for the present threads of a ThreadPoolExecutor when the process ends."""
    joined_at_exit: Any = pool_threads._threads_queues
    for thread in list(pool._threads):
        joined_at_exit.pop(thread, None)
