"""The threads of an Agent Server, read through its API."""

import asyncio
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import httpx
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, empty_checkpoint
from langgraph.constants import START
from langgraph.store.base import BaseStore, IndexConfig, Item
from langgraph.types import Interrupt

from .._util._compat import INTERRUPT
from ..schema.messages import to_message
from ..schema.transcript import Unseen
from .savers import Reader, SearchedStore

_PAGE = 100
_NO_SUCH_SUBGRAPH = (400, 404, 422, 500)
"""What a server may answer when it is asked for a subgraph that it does not find in the graph."""
_NAME_THE_DATABASE = "Name the server's database, or score its traces."
_NO_SUB_AGENTS = Unseen(
    what="calls",
    reason="This Agent Server does not give out the steps of an agent that runs inside a tool or a node.",
    remedy=_NAME_THE_DATABASE,
)
_PART_OF_SUB_AGENT = Unseen(
    what="calls",
    reason="An agent ran inside a tool or a node, and an Agent Server gives out only part of what such an agent did.",
    remedy=_NAME_THE_DATABASE,
)
_MESSAGE_TYPES = ("human", "ai", "tool", "system")


class ServerReader(Reader):
    """An Agent Server's threads as checkpoints. A server gives out states as JSON, and not what it has saved."""

    def __init__(self, client: Any, loop: Any = None) -> None:
        BaseCheckpointSaver.__init__(self)
        self._client, self._saver, self._loop, self.unbuilt = client, client.threads, loop, set()
        self._page: dict[str, Any] = {}

    def _call(self, method: str, **arguments: Any) -> Any:
        result = getattr(self._saver, method)(**arguments)
        return self._wait(result) if asyncio.iscoroutine(result) else result

    def thread_ids(self) -> Iterator[str]:
        """Yield the ids of the server's threads, the latest first."""
        offset, order = 0, {"sort_by": "updated_at", "sort_order": "desc", "select": ["thread_id"]}
        while page := self._call("search", limit=_PAGE, offset=offset, **order):
            offset += len(page)
            yield from (str(thread["thread_id"]) for thread in page)

    def store(self, index: IndexConfig | None) -> BaseStore:
        """Give the server's Store, for reading alone."""

        def search(op: Any) -> list[Item]:
            page = self._client.store.search_items(
                list(op.namespace_prefix), limit=op.limit, offset=op.offset, refresh_ttl=False
            )
            fields = ("namespace", "key", "value", "created_at", "updated_at")
            return [Item(**{name: row[name] for name in fields}) for row in page["items"]]

        return SearchedStore(lambda ops: [search(op) for op in ops], index)

    def state(self, thread: str, namespace: str, checkpoint: str | None) -> Any:
        """Fetch a thread's state at one checkpoint, or at its latest."""
        if namespace:
            return self._call("get_state", thread_id=thread, checkpoint=_place(thread, namespace, checkpoint))
        if checkpoint is None:
            return self._call("get_state", thread_id=thread)
        if checkpoint not in self._page:  # its ancestors will be asked for next
            earlier = self._call("get_history", thread_id=thread, limit=_PAGE, before=_before(checkpoint))
            self._page = {state["checkpoint"]["checkpoint_id"]: state for state in earlier}
            self._page[checkpoint] = self._call("get_state", thread_id=thread, checkpoint_id=checkpoint)
        return self._page[checkpoint]

    def history(self, thread: str, namespace: str) -> Iterator[str]:
        """Yield the ids of a subgraph's checkpoints."""
        for state in self._states(thread, namespace):
            yield state["checkpoint"]["checkpoint_id"]

    def _states(self, thread: str, namespace: str) -> Iterator[Any]:
        asked: dict[str, Any] = {"thread_id": thread, "limit": _PAGE}
        if namespace:
            asked["checkpoint"] = {"checkpoint_ns": namespace}
        while page := self._call("get_history", **asked):
            yield from page
            asked["before"] = _before(page[-1]["checkpoint"]["checkpoint_id"])

    def checkpoints(self, thread: str, unseen: list[Unseen]) -> Iterator[CheckpointTuple]:
        """Yield a thread's checkpoints, oldest first, with those of its subgraphs."""
        found = list(self._walk(thread, "", list(self._states(thread, "")), unseen))
        return iter(sorted(found, key=lambda saved: saved.checkpoint["id"]))

    def _walk(self, thread: str, namespace: str, states: list[Any], unseen: list[Unseen]) -> Iterator[CheckpointTuple]:
        """Yield these states as checkpoints, and then those of whatever graph ran inside each of their tasks."""
        for state in states:
            saved = _as_checkpoint(thread, namespace, state)
            saved.metadata["parents"] = state["metadata"].get("parents") or {}
            saved.metadata["run_id"] = state["metadata"].get("run_id")
            results = [(task["id"], "result", _revived(task.get("result"))) for task in state["tasks"]]
            yield saved._replace(pending_writes=[*(saved.pending_writes or []), *results])
            for task in state["tasks"]:
                if task["name"] != START:
                    yield from self._inside(thread, namespace, task, unseen)

    def _inside(self, thread: str, namespace: str, task: Any, unseen: list[Unseen]) -> Iterator[CheckpointTuple]:
        """A server names only the subgraphs that it finds in the graph. Any other has to be asked for by its task."""
        named = (task.get("checkpoint") or {}).get("checkpoint_ns")
        first = named or f"{namespace}|{task['name']}:{task['id']}".removeprefix("|")
        for count in itertools.count():
            inner = f"{first}|{count}" if count else first  # a task may run several graphs
            try:
                states = list(self._states(thread, inner))
            except httpx.HTTPStatusError as error:
                if error.response.status_code not in _NO_SUCH_SUBGRAPH:
                    raise
                if not (named and count):
                    unseen.append(_NO_SUB_AGENTS)
                return
            if not states:
                return
            if not named or count:
                unseen.append(_PART_OF_SUB_AGENT)
            yield from self._walk(thread, inner, states, unseen)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """Fetch one checkpoint in the form that a saver gives."""
        place = config["configurable"]
        thread, namespace = place["thread_id"], place.get("checkpoint_ns", "")
        try:
            state = self.state(thread, namespace, place.get("checkpoint_id"))
        except Exception as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status in (404, 422) and not place.get("checkpoint_id"):  # 422: the id is no UUID
                return None
            raise
        if not (state.get("checkpoint") or {}).get("checkpoint_id"):
            return None
        return _as_checkpoint(thread, namespace, state)

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Any:
        """Give no history, since the server has already rebuilt each channel's value."""
        return {name: {"writes": []} for name in channels}


def _as_checkpoint(thread: str, namespace: str, state: Any) -> CheckpointTuple:
    saved_as = state["checkpoint"]["checkpoint_id"]
    values = state["values"] if isinstance(state["values"], dict) else {"__root__": state["values"]}
    values = _revived(values) | {f"branch:to:{node}": None for node in state["next"]}
    checkpoint = empty_checkpoint()
    checkpoint["id"], checkpoint["channel_values"] = saved_as, values
    checkpoint["channel_versions"] = dict.fromkeys(values, f"{state['metadata'].get('step', 0) + 2:032}.0")
    parent = (state.get("parent_checkpoint") or {}).get("checkpoint_id")
    return CheckpointTuple(
        {"configurable": _place(thread, namespace, saved_as)},
        checkpoint,
        {"source": state["metadata"].get("source"), "step": state["metadata"].get("step", 0), "parents": {}},
        {"configurable": _place(thread, namespace, parent)} if parent else None,
        [
            (task["id"], INTERRUPT, [Interrupt(one["value"], one["id"]) for one in task["interrupts"]])
            for task in state["tasks"]
            if task.get("interrupts")
        ],
    )


def _place(thread: str, namespace: str, checkpoint: str | None) -> dict[str, Any]:
    return {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint}


def _before(checkpoint: str) -> dict[str, Any]:
    """The API asks for a checkpoint, and `langgraph dev` reads it as a config."""
    return {"checkpoint_id": checkpoint, "configurable": {"checkpoint_id": checkpoint}}


def _revived(value: Any) -> Any:
    """JSON with its messages as messages again."""
    if isinstance(value, list):
        return [_revived(part) for part in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") in _MESSAGE_TYPES and "content" in value and "additional_kwargs" in value:
        return to_message(value, "A message from the server")
    return {key: _revived(part) for key, part in value.items()}
