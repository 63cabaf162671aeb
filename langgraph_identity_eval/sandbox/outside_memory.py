"""Guards memory that the sandbox does not own: mem0's clients, and LangChain's vector stores.

A trial may use one that it has opened on its own workdir, where forks copy it and faults damage it. Any other is the
user's real memory, unless the user says that it is a test instance.
"""

import inspect
import os
import weakref
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..schema.transcript import Unseen
from ._compat import forget_chroma_engine
from .outside_actions import trusted
from .real_files import is_trials_own
from .scope import Scope, current_scope
from .suspects import check_each, suspects

MEM0_READS = ("search", "get", "get_all", "history")
MEM0_WRITES = ("add", "update", "delete", "delete_all", "reset")
VECTOR_STORE_WRITES = (
    *("add_texts", "add_documents", "add_embeddings", "add_images", "update_documents", "upsert", "delete"),
    *("delete_collection", "reset_collection"),
)
VECTOR_STORE_READS = ("similarity_search", "similarity_search_with_score", "max_marginal_relevance_search")

_MEM0_FACTORY = """\
  def make_agent(memory):
      client = mem0.Memory.from_config({{
          **your_config,
          "vector_store": {{"provider": "{provider}", "config": {{"path": str(memory.workdir / "{provider}")}}}},
          "history_db_path": str(memory.workdir / "history.db"),
      }})
      return build(client)"""
_VECTOR_STORE_FACTORY = """\
  def make_agent(memory):
      store = Chroma(embedding_function=embeddings, persist_directory=str(memory.workdir / "chroma"))
      return build(store)"""
_TEST_INSTANCE = "If it is a test instance that may be written to, pass --test-memory, or Arm(..., test_memory=True)."
_LOCAL_PROVIDERS = ("chroma", "qdrant", "faiss")
_IN_PROCESS_STORES = ("InMemoryVectorStore", "FAISS", "DocArrayInMemorySearch", "SKLearnVectorStore")
_IN_PROCESS_PLACES = (":memory:", "ephemeral")
_DEEPEST_ATTRIBUTE = 3
_HOLDERS_OF_FILES = ("Client", "QdrantClient")
"""Chroma's and Qdrant's clients keep a folder open, or locked, until they are closed."""


@dataclass
class _Clients:
    """What one build of the agent has opened."""

    are_test_instances: bool = False
    """The user has said that the clients outside the trial may be written to."""
    opened: dict[int, Any] = field(default_factory=dict)
    """The clients, by their `id`."""


_clients: "weakref.WeakKeyDictionary[Scope, _Clients]" = weakref.WeakKeyDictionary()


def watch_clients(scope: Scope, exits: AsyncExitStack, *, are_test_instances: bool) -> None:
    """Keep track of the clients that this scope opens, and have `exits` close those on its workdir."""
    _clients[scope] = _Clients(are_test_instances)
    exits.callback(_close_clients, scope)


def _clients_of(scope: Scope) -> _Clients:
    return _clients.get(scope, _Clients())


def _close_clients(scope: Scope) -> None:
    """Close the clients on the scope's own files, so that the next build reads the files as they are by then."""
    clients = _clients.pop(scope, _Clients())
    for client in clients.opened.values():
        places = _own_places(scope, client)
        if not places:
            continue
        holders = {id(part): part for part in _attributes_of(client) if type(part).__name__ in _HOLDERS_OF_FILES}
        for holder in [client, *holders.values()]:
            _close(holder)
        # Chroma keeps one engine for each path while any client is open, and it would go on reading undamaged files.
        for place in places:
            forget_chroma_engine(str(place))


def _close(client: Any) -> None:
    """Call the client's `close`, if it has a sync one."""
    close = getattr(client, "close", None)
    if close and not inspect.iscoroutinefunction(close):
        with suppress(Exception):  # a fault may have taken its files away
            close()


def note_opening(init: Callable[..., None], client: Any, /, *args: Any, **kwargs: Any) -> None:
    """Note that a trial has opened this client, and which of its files the client holds open."""
    scope = current_scope()
    if scope is None or scope not in _clients:
        init(client, *args, **kwargs)
        return
    _clients[scope].opened[id(client)] = client
    with trusted():
        init(client, *args, **kwargs)
    if scope.access_log:
        scope.access_log.note_client(_own_places(scope, client) or [])


def _is_mem0(client: Any) -> bool:
    return any(kind.__module__.startswith("mem0.") for kind in type(client).__mro__)


def _attributes_of(client: Any) -> list[Any]:
    """List the client's attributes, and theirs, nearest first."""
    attributes: list[Any] = []
    level = [client]
    for _ in range(_DEEPEST_ATTRIBUTE):
        next_level: list[Any] = []
        for holder in level:
            if not callable(holder) and not inspect.ismodule(holder):
                next_level += getattr(holder, "__dict__", {}).values()
        attributes += next_level
        level = next_level
    return attributes


def _own_places(scope: Scope, client: Any) -> list[Path] | None:
    """Return the trial's files and folders that the client keeps its data in. None if it keeps any elsewhere.

    The list is empty for a client that keeps its data only in this process.
    """
    if _is_mem0(client):
        return _own_places_of_mem0(scope, client)
    names = [os.fspath(part) for part in _attributes_of(client) if isinstance(part, str | Path)]
    places = sorted({Path(name) for name in names if _is_own_path(scope, name)})
    is_in_process = any(kind.__name__ in _IN_PROCESS_STORES for kind in type(client).__mro__)
    if places or is_in_process or any(name in _IN_PROCESS_PLACES for name in names):
        return places
    return None


def _own_places_of_mem0(scope: Scope, client: Any) -> list[Path] | None:
    """Do what `_own_places` does for a mem0 client, whose config says where its data is."""
    config: Any = getattr(client, "config", None)
    if not hasattr(config, "vector_store"):  # the hosted service
        return None
    settings = config.vector_store.config
    if any(getattr(settings, name, None) for name in ("host", "url", "api_key", "client")):
        return None
    names = [getattr(settings, "path", None) or ""]
    if config.history_db_path != ":memory:":
        names.append(config.history_db_path)
    if not all(_is_own_path(scope, name) for name in names):
        return None
    return [Path(name) for name in names]


def _is_own_path(scope: Scope, name: str) -> bool:
    return Path(name).is_absolute() and is_trials_own(scope, Path(os.path.normpath(name)))


def _refusal(client: Any) -> str:
    """Tell the user why the use of this real client was stopped, and what to pass instead."""
    name = type(client).__name__
    if not _is_mem0(client):
        return (
            f"The agent tried to write to a real vector store ({name}), and was stopped. Pass a factory that opens "
            f"one in the trial's folder, where it can be forked:\n{_VECTOR_STORE_FACTORY}\n{_TEST_INSTANCE}"
        )
    settings = getattr(getattr(client, "config", None), "vector_store", None)
    provider = getattr(settings, "provider", None)
    factory = _MEM0_FACTORY.format(provider=provider if provider in _LOCAL_PROVIDERS else "qdrant")
    return (
        f"The agent tried to use a real mem0 {name}, and was stopped before it could write. Pass a factory that opens "
        f"one in the trial's folder, where it can be forked:\n{factory}\n{_TEST_INSTANCE}"
    )


def _admit(scope: Scope, client: Any, *, writes: bool) -> bool:
    """Check and log a call of the client. Returns False for a write that is to be left out."""
    clients = _clients_of(scope)
    places = _own_places(scope, client) if id(client) in clients.opened else None
    if places is None:
        _admit_real(scope, client, writes=writes, is_test_instance=clients.are_test_instances)
        return True
    if writes and places and scope.store.ignores_writes:  # a factory's seeding is in the files already
        return False
    if writes and not places and scope.recorder:
        _note_unseen(scope, f"The agent wrote to a {type(client).__name__} that is kept in no file of the trial.")
    if scope.access_log:
        for place in places:
            scope.access_log.note_database(place, may_write=writes)
    return True


def _admit_real(scope: Scope, client: Any, *, writes: bool, is_test_instance: bool) -> None:
    """Refuse a call that may write to a client outside the trial, unless that is a test instance."""
    may_write = writes or _is_mem0(client)  # mem0's search creates collections
    if may_write and not is_test_instance:
        scope.refuse(_refusal(client))
    if writes and scope.recorder:
        _note_unseen(scope, f"The agent wrote to a {type(client).__name__} outside the sandbox.")


def _note_unseen(scope: Scope, reason: str) -> None:
    """Note that the turn has written to memory which no fork copies and no fault reaches."""
    assert scope.recorder
    remedy = "Pass a factory that keeps this memory in `memory.workdir`."
    scope.recorder.cannot_see(Unseen(what="memory", reason=reason, remedy=remedy))


def _admit_for_suspects(scopes: list[Scope], client: Any, *, writes: bool) -> bool:
    """Check a call for the trial that opened the client, or else for each one that may be making it."""
    for scope in scopes:
        if id(client) in _clients_of(scope).opened:
            return _admit(scope, client, writes=writes)
    check_each(scopes, lambda scope: _admit(scope, client, writes=writes))
    return True


def _guarded(*, writes: bool) -> Callable[..., Any]:
    """Make the guard for the methods of a client that write, or for those that read."""

    def around(method: Any, client: Any, /, *args: Any, **kwargs: Any) -> Any:
        scopes = suspects()
        if not scopes:
            return method(client, *args, **kwargs)
        is_admitted = _admit_for_suspects(scopes, client, writes=writes)
        empty_result: Any = {"results": []} if _is_mem0(client) else []

        async def call_async() -> Any:
            if not is_admitted:
                return empty_result
            with trusted():
                return await method(client, *args, **kwargs)

        if inspect.iscoroutinefunction(method):
            return call_async()
        if not is_admitted:
            return empty_result
        with trusted():
            return method(client, *args, **kwargs)

    return around


read_guarded = _guarded(writes=False)
write_guarded = _guarded(writes=True)
