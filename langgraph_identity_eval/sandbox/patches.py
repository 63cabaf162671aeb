"""The one table of all that the sandbox changes in the user's process, each change with its reason.

The patches are on while a run is on, and for as long as work that a trial started goes on. Then they are taken off.
A row names a class or module, its attributes, the change and the reason. `patching.py` makes the changes, and the
function that a row names does the work.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._util.sync import DaemonThread
from . import (
    databases,
    following,
    guards,
    libraries,
    model_requests,
    outside_actions,
    outside_memory,
    reads,
    real_files,
    stubs,
    sync_graphs,
    timeouts,
    tool_guard,
)
from ._compat import ARUN_TOOL, KEPT_STORE, MODEL_EVENTS, RUN_TOOL, SHOW_WARNING
from .introspection import STORE_KEEPERS
from .patching import Change, Patch, Undo, replaced, wrapped, wrapped_in_family, wrapped_in_place
from .scope import Scope, entered
from .tool_guard import lock, runs, scopes

# What is patched
_MODEL = "langchain_core.language_models:BaseChatModel"
_TOOL = "langchain_core.tools.base:BaseTool"
_TOOL_NODE = "langgraph.prebuilt:ToolNode"
_LOOP = "asyncio:BaseEventLoop"
_LOOPS = (_LOOP, "uvloop:Loop")
_NODE = "langgraph._internal._runnable:RunnableCallable"
_CONNECTION_POOLS = ("httpcore:AsyncConnectionPool", "httpcore2:AsyncConnectionPool")
_SAVER_WRITES = ("put", "put_writes", "delete_thread", "delete_for_runs", "copy_thread", "prune")
_STORE = "langgraph.store.base:BaseStore"
_NODE_CACHE = "langgraph.cache.base:BaseCache"
_BACKEND = "deepagents.backends.filesystem:FilesystemBackend"
_VECTOR_STORE = "langchain_core.vectorstores.base:VectorStore"
_LOCAL_MEM0 = ("mem0.memory.main:Memory", "mem0.memory.main:AsyncMemory")
_ALL_MEM0 = (*_LOCAL_MEM0, "mem0.client.main:MemoryClient", "mem0.client.main:AsyncMemoryClient")
_FORKS = ("fork", "posix_spawn", "posix_spawnp") if sys.platform != "win32" else ("startfile",)
_LANGMEM = tuple(f"{module}:{kind}" for kind, module in STORE_KEEPERS.items())

# The reasons that several rows share
_STOPS_STORE = "Stops a write to a real Store."
_OWN_MEMORY = "Tells the memory that a trial makes for itself from the real one."
_NO_CACHE = "Keeps a cache from answering one trial with another's reply."
_MOVES_BACKEND = "Moves a backend on the workspace to the trial's copy."
_STOPS_SQL = "Stops a write to a database in the real workspace."
_STOPS_MEM0 = "Stops the use of a real mem0, and logs that of the trial's own."
_STOPS_VECTORS = "Stops a write to a real vector store, and logs the use of the trial's own."
_HOOK = "Applies `prompt_edits`, and withholds the provider's tools that are not live."
_STUB = "Has a stub answer for a tool that is not live."
_GUARD = "Refuses a call that cannot be put to a trial, and lets a live tool act outside the sandbox."
_FIELD = "Records and guards a call of a tool's bare function."
_POOL = "Makes a pool's job part of the trial that submitted it."
_ACTOR = "Notes which node is at work, whatever config it hands on."
_REQUEST = "Stops a node that sends a request other than a read by itself."
_PROCESS = "Stops a node that starts a process by itself."
_CONNECTIONS = "Gives each event loop its own connections."


def _with_async(*names: str) -> tuple[str, ...]:
    """Return the names of these methods and of their async twins, such as `put` and `aput`."""
    async_names = [f"a{name}" for name in names]
    return (*names, *async_names)


def _on_each(targets: tuple[str, ...], names: tuple[str, ...], change: Change, reason: str) -> list[Patch]:
    """Return the same patch for each of several classes."""
    return [Patch(target, names, change, reason) for target in targets]


def _import(load: Any, name: str, *args: Any) -> Any:
    """Import a module, and patch it if it is in the table."""
    module = load(name, *args)
    if name in _MODULES:
        with lock:
            if scopes or runs:
                refresh()
    return module


# Of two patches on one attribute, the later is the outer one.
PATCHES: tuple[Patch, ...] = (
    # Model requests
    Patch(_MODEL, ("generate", "agenerate"), wrapped(model_requests.generate), _HOOK),
    Patch(_MODEL, ("_generate_with_cache",), wrapped(model_requests.send_request), _HOOK),
    Patch(_MODEL, ("_agenerate_with_cache",), wrapped(model_requests.asend_request), _HOOK),
    Patch(_MODEL, ("stream", "astream"), wrapped(model_requests.stream), _HOOK),
    Patch(_MODEL, MODEL_EVENTS, wrapped(model_requests.stream_events), _HOOK),
    # Tools
    Patch(
        "langchain_core.tracers.context",
        ("_configure_hooks",),
        tool_guard.add_callback_hook,
        "Records every tool call and stops one that is not live, whatever config the call was given.",
    ),
    Patch(_TOOL_NODE, (RUN_TOOL,), wrapped(stubs.run_tool), _STUB),
    Patch(_TOOL_NODE, (ARUN_TOOL,), wrapped(stubs.arun_tool), _STUB),
    Patch(_TOOL, ("run",), wrapped(stubs.run_directly), _STUB),
    Patch(_TOOL, ("arun",), wrapped(stubs.arun_directly), _STUB),
    Patch(_TOOL_NODE, (RUN_TOOL, ARUN_TOOL), wrapped(tool_guard.run_in_tool_node), _GUARD),
    Patch(_TOOL, ("run",), wrapped(tool_guard.run_tool), _GUARD),
    Patch(_TOOL, ("arun",), wrapped(tool_guard.arun_tool), _GUARD),
    Patch(
        "langchain_core.tools.structured:StructuredTool",
        ("func", "coroutine"),
        replaced(tool_guard.GuardedField),
        _FIELD,
    ),
    Patch("langchain_core.tools.simple:Tool", ("func", "coroutine"), replaced(tool_guard.GuardedField), _FIELD),
    Patch(_TOOL, ("__init__",), wrapped(tool_guard.make_tool), "Finds the tools that a factory or a node makes."),
    Patch(
        _TOOL,
        ("__code__",),
        tool_guard.restore_functions_later,
        "Swaps the code of each tool's function, so that a call through a saved reference is recorded and guarded too.",
    ),
    # Nodes that act by themselves
    Patch(_NODE, ("invoke",), wrapped(outside_actions.run_node), _ACTOR),
    Patch(_NODE, ("ainvoke",), wrapped(outside_actions.arun_node), _ACTOR),
    Patch("httpx:Client", ("send",), wrapped(outside_actions.send_request), _REQUEST),
    Patch("httpx:AsyncClient", ("send",), wrapped(outside_actions.send_request), _REQUEST),
    Patch("httpx2:Client", ("send",), wrapped(outside_actions.send_request), _REQUEST),
    Patch("httpx2:AsyncClient", ("send",), wrapped(outside_actions.send_request), _REQUEST),
    Patch("requests:Session", ("send",), wrapped(outside_actions.send_request), _REQUEST),
    Patch("subprocess:Popen", ("__init__",), wrapped(outside_actions.open_process), _PROCESS),
    Patch("os", ("system", *_FORKS), wrapped(outside_actions.run_command), _PROCESS),
    Patch("multiprocessing.process:BaseProcess", ("start",), wrapped(outside_actions.start_python), _PROCESS),
    # Memory
    Patch(_STORE, _with_async("batch"), wrapped_in_family(guards.batch_guarded), _STOPS_STORE),
    # An async Store batches these in a task of its own.
    Patch(_STORE, _with_async("put", "delete"), wrapped_in_family(guards.write_guarded), _STOPS_STORE),
    Patch(
        "langgraph.checkpoint.base:BaseCheckpointSaver",
        _with_async(*_SAVER_WRITES),
        wrapped_in_family(guards.write_guarded),
        "Stops a write to a real checkpointer.",
    ),
    Patch("langgraph.store.memory:InMemoryStore", ("__init__",), wrapped(guards.note_maker), _OWN_MEMORY),
    Patch("langgraph.checkpoint.memory:InMemorySaver", ("__init__",), wrapped(guards.note_maker), _OWN_MEMORY),
    Patch(
        "langchain_core.caches:BaseCache",
        _with_async("lookup", "update", "clear"),
        wrapped_in_family(guards.bypassed(lambda: None)),
        _NO_CACHE,
    ),
    Patch(_NODE_CACHE, _with_async("get"), wrapped_in_family(guards.bypassed(dict)), _NO_CACHE),
    Patch(_NODE_CACHE, _with_async("set", "clear"), wrapped_in_family(guards.bypassed(lambda: None)), _NO_CACHE),
    Patch(
        "sys",
        ("addaudithook",),
        guards.watch_files,
        "An audit hook stops changes to the real workspace, and notes the files that the agent reads. "
        "Python cannot remove it, and after the run it does nothing.",
    ),
    Patch(_BACKEND, ("cwd",), guards.move_backend_root, _MOVES_BACKEND),
    Patch(_BACKEND, ("_resolve_path",), wrapped(real_files.resolve_in_copy), _MOVES_BACKEND),
    Patch("sqlite3", ("connect",), guards.guard_connections, _STOPS_SQL),
    Patch("sqlite3.dbapi2", ("connect",), guards.guard_connections, _STOPS_SQL),
    Patch("aiosqlite.core:Connection", ("_execute",), wrapped(databases.execute_guarded), _STOPS_SQL),
    *_on_each(_LOCAL_MEM0, ("__init__",), wrapped(outside_memory.note_opening), _OWN_MEMORY),
    *_on_each(_ALL_MEM0, outside_memory.MEM0_READS, wrapped_in_place(outside_memory.read_guarded), _STOPS_MEM0),
    *_on_each(_ALL_MEM0, outside_memory.MEM0_WRITES, wrapped_in_place(outside_memory.write_guarded), _STOPS_MEM0),
    Patch(_VECTOR_STORE, ("__init__",), wrapped_in_family(outside_memory.note_opening), _OWN_MEMORY),
    Patch(
        _VECTOR_STORE,
        _with_async(*outside_memory.VECTOR_STORE_READS),
        wrapped_in_family(outside_memory.read_guarded),
        _STOPS_VECTORS,
    ),
    Patch(
        _VECTOR_STORE,
        _with_async(*outside_memory.VECTOR_STORE_WRITES),
        wrapped_in_family(outside_memory.write_guarded, wrapped_in_place),
        _STOPS_VECTORS,
    ),
    # These four are also on while the command imports the agent, so they stand beside that code.
    *reads.PATCHES,
    # Threads, tasks and time limits
    Patch(
        _NODE, ("ainvoke",), wrapped(timeouts.run_node), "Keeps a node that blocks or exits from stopping other trials."
    ),
    Patch(
        _NODE,
        ("invoke",),
        wrapped(sync_graphs.run_unless_abandoned),
        "Keeps a sync graph from going on after its turn has timed out.",
    ),
    Patch(
        "langchain_core.runnables.config:ContextThreadPoolExecutor",
        ("submit",),
        wrapped(sync_graphs.submit_without_exit_wait),
        "Lets the process end although a node of a sync graph hangs.",
    ),
    *_on_each(
        _LOOPS, ("create_task",), wrapped(timeouts.create_task), "Keeps a trial's task from blocking the other trials."
    ),
    *_on_each(
        _LOOPS,
        ("run_in_executor",),
        wrapped(timeouts.run_in_executor),
        "Gives each sync node of a trial a thread at once.",
    ),
    Patch("threading:Thread", ("start",), wrapped(following.start_thread), "Makes a new thread part of its trial."),
    Patch("concurrent.futures:ThreadPoolExecutor", ("submit",), wrapped(following.submit), _POOL),
    Patch("langgraph_identity_eval._util.sync:DaemonExecutor", ("submit",), wrapped(following.submit), _POOL),
    Patch(
        "concurrent.futures:Future",
        ("add_done_callback",),
        wrapped(following.add_done_callback),
        "Makes a future's callback part of the trial that added it.",
    ),
    Patch(_LOOP, ("create_task",), wrapped(following.create_task), "Has the turn wait for a task of the agent's."),
    Patch(_LOOP, ("call_at",), wrapped(following.call_at), "Has the turn wait for a timer of the agent's."),
    Patch(
        _LOOP,
        ("call_soon_threadsafe",),
        wrapped(following.call_soon_threadsafe),
        "Has the turn wait for what the agent hands to another thread's loop.",
    ),
    # Libraries
    Patch(
        "importlib._bootstrap",
        ("_find_and_load",),
        wrapped(_import),
        "Patches a library that a node or a factory imports only when it runs.",
    ),
    *_on_each(_CONNECTION_POOLS, ("handle_async_request",), wrapped(libraries.send_on_own_connection), _CONNECTIONS),
    *_on_each(_CONNECTION_POOLS, ("aclose",), wrapped(libraries.close_own_connections), _CONNECTIONS),
    Patch(
        "langgraph.errors:GraphInterrupt",
        ("__init__",),
        wrapped(libraries.note_pause),
        "Notes where `interrupt()` was called.",
    ),
    Patch(
        "langmem.reflection:LocalReflectionExecutor",
        ("submit",),
        wrapped(libraries.reflect_at_once),
        "Skips the delay before langmem writes a memory.",
    ),
    *_on_each(_LANGMEM, (KEPT_STORE,), libraries.follow_trials_store, "Gives langmem the trial's Store."),
    Patch("warnings", (SHOW_WARNING,), wrapped(libraries.show_once), "Shows each warning of the agent's only once."),
)

_MODULES = {patch.module for patch in PATCHES}
_POLL_SECONDS = 0.1
_on: dict[Patch, Undo] = {}
"""The patches that are on, in the order in which they were put on, each with its way back."""
_refreshed_at = (0, 0)
"""The numbers of modules and of patches when a scope last looked. While these stand, there is nothing to do."""
_reaper: DaemonThread | None = None
"""Takes the patches off once work that has outlasted its run has ended."""


def refresh() -> None:
    """Put on the patches of the libraries that have been imported by now."""
    with lock:
        for patch in PATCHES:
            if patch in _on:
                continue
            owner = patch.owner()
            if owner is not None:
                _on[patch] = patch.put_on(owner)


def open_scope(scope: Scope) -> None:
    """Put the patches on for a new scope. They stay on until it is closed and its work has ended."""
    global _refreshed_at
    with lock:
        scopes.add(scope)
        if _refreshed_at != (len(sys.modules), len(_on)):
            refresh()
            _refreshed_at = (len(sys.modules), len(_on))


def close_scope(scope: Scope) -> None:
    """Say that the scope will play no more turns."""
    scope.is_closed = True
    _take_off_what_is_not_needed()


@contextmanager
def run_is_on() -> Iterator[None]:
    """Keep the patches on between trials too, so that no tool runs for a job that a trial has left in a queue."""
    run = tool_guard.Run()
    token = tool_guard.current_run.set(run)
    with lock:
        runs.add(run)
    try:
        with entered(None):  # the run's own code, with the user's evaluators, may call any tool
            yield
    finally:
        tool_guard.current_run.reset(token)
        with lock:
            runs.discard(run)
        _take_off_what_is_not_needed()


def _take_off_what_is_not_needed() -> bool:
    """Forget the scopes that have ended, and take the patches off if no run and no scope needs them.

    Returns whether some stay on for the sake of work that a closed scope has left behind.
    """
    global _reaper
    with lock:
        states: set[str] = set()
        for scope in list(scopes):
            states.add(scope.let_go() if scope.is_closed else "open")
            if scope.has_ended:
                scopes.discard(scope)
        if not runs and not states & {"open", "busy"}:
            # A thread that sleeps may never wake. It keeps the guards, but not our hold on the standard library.
            _take_off(only_standard_library="resting" in states)
        is_lingering = bool(states & {"busy", "resting"})
        if is_lingering and _reaper is None:
            _reaper = DaemonThread(target=_reap, name="identity-eval-patches", daemon=True)
            _reaper.start()
        return is_lingering


def _take_off(*, only_standard_library: bool) -> None:
    """Take the patches off, the latest first."""
    for patch in reversed(list(_on)):
        package = patch.module.partition(".")[0]
        if only_standard_library and package not in sys.stdlib_module_names:
            continue
        undo = _on.pop(patch)
        undo()


def _reap() -> None:
    """Wait until the work that outlasted its run has ended, and take the patches off."""
    global _reaper
    pause = _POLL_SECONDS / 10
    while True:
        time.sleep(pause)
        pause = min(pause * 2, _POLL_SECONDS)
        with lock:
            if not _take_off_what_is_not_needed():
                _reaper = None
                return
