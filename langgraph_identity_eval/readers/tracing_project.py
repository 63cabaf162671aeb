"""The threads of a LangSmith tracing project."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from langsmith import Client
from langsmith.utils import LangSmithError, LangSmithNotFoundError, LangSmithRateLimitError

from .._util.errors import InputError
from .._util.langsmith import connect, explained
from .conversation import SavedConversation
from .fields import thread_of
from .joining import threads_in
from .rows import Row
from .runs import row_of_run

PREFIX = "langsmith-project:"
_LISTED = ["id", "trace_id", "thread_id", "extra", "start_time"]
_ANSWERED = [*_LISTED, "name", "run_type", "dotted_order", "outputs", "error"]
_WHOLE = [*_ANSWERED, "inputs"]
_THREADS_A_QUERY = 25
_TRIES = 6
_LONGEST_WINDOW = timedelta(days=400)
"""LangSmith keeps a trace for so long at most, and refuses a query that spans over 401 days."""


def project_threads(
    name: str, key: str, threads: Sequence[str] = (), since: datetime | None = None, limit: int | None = None
) -> Iterator[SavedConversation]:
    """Yield a project's threads. `since` and `limit` choose among them, latest first. Each is read from its start."""
    with _opened(name) as project:
        traces: list[str] = []
        if not threads and (since or limit):
            threads, traces = project.latest(since, limit)
        elif not threads:
            yield from threads_in(project.rows(key), strict=False)
        for field, ids in (("thread_id", threads), ("id", traces)):
            for start in range(0, len(ids), _THREADS_A_QUERY):
                chosen = _any_of(field, ids[start : start + _THREADS_A_QUERY])
                yield from threads_in(project.rows(key, chosen), strict=False)


def tools_in_project(name: str, tools: Sequence[str]) -> set[str]:
    """Return those of the tools that have a run anywhere in the project."""
    with _opened(name) as project:
        return {tool for tool in tools if project.has_tool(tool)}


@contextmanager
def _opened(name: str) -> Iterator["_Project"]:
    client = connect()
    try:
        yield _Project(client, name)
    except LangSmithNotFoundError:
        raise InputError(f"LangSmith has no project named {name!r}. Check the name and the workspace.") from None
    except LangSmithError as error:
        raise explained(error, client, "Nothing was scored.") from None


def _any_of(field: str, values: Sequence[str]) -> str:
    """Write a filter in LangSmith's query language."""
    tests = [f"eq({field}, {json.dumps(value)})" for value in values]
    return f"or({', '.join(tests)})" if tests[1:] else tests[0]


class _Project:
    def __init__(self, client: Client, name: str) -> None:
        self._client, self._name, self._project = client, name, client.read_project(project_name=name)

    def latest(self, since: datetime | None, limit: int | None) -> tuple[list[str], list[str]]:
        """The ids of threads, and of traces that belong to none."""
        found: dict[str, bool] = {}
        for run in self._runs(_LISTED, since, is_root=True):
            thread = thread_of(run)
            found[thread or run["id"]] = bool(thread)
            if len(found) == limit:
                break
        return [name for name in found if found[name]], [name for name in found if not found[name]]

    def has_tool(self, name: str) -> bool:
        """Tell whether a tool of this name ever ran."""
        return any(run["name"] == name for run in self._runs(["name"], run_type="tool", filter=_any_of("name", [name])))

    def rows(self, key: str, chosen: str | None = None) -> Iterator[Row]:
        """Yield the root runs, and the runs of tools and models inside them, whose calls a root need not show.

        A model's inputs are left out, since each repeats the whole thread.
        """
        for run in self._runs(_WHOLE, is_root=True, filter=chosen):
            yield row_of_run(run, f"{PREFIX}{self._name}, trace {run['id']}", key)
        for kind, fields in (("tool", _WHOLE), ("llm", _ANSWERED)):
            for run in self._runs(fields, is_root=False, run_type=kind, trace_filter=chosen):
                row = row_of_run(run, f"{PREFIX}{self._name}, run {run['id']}", key)
                row.thread = None  # that of its root counts
                yield row

    def _runs(self, fields: list[str], since: datetime | None = None, **query: Any) -> Iterator[dict[str, Any]]:
        """Newest first. The client's `list_runs` is deprecated, and its successor needs a newer server."""
        project = str(self._project.id)
        if (self._client.info.instance_flags or {}).get("sdb_query_enabled"):
            path = "/api/v2/runs/query"
            start = since or self._project.start_time  # by default it gives one day
            start = max(start.replace(tzinfo=start.tzinfo or UTC), datetime.now(UTC) - _LONGEST_WINDOW)
            query |= {"project_ids": [project], "selects": [name.upper() for name in fields], "page_size": 100}
            query |= {"min_start_time": start.isoformat(), "run_type": query.get("run_type", "").upper() or None}
        else:
            path = "/runs/query"
            query |= {"session": [project], "select": fields, "start_time": since.isoformat() if since else None}
        while True:
            body = {name: value for name, value in query.items() if value is not None}
            page = self._client.request_with_retries(
                "POST", path, json=body, stop_after_attempt=_TRIES, retry_on=[LangSmithRateLimitError]
            ).json()
            yield from page.get("items") or page.get("runs") or []
            query["cursor"] = page.get("next_cursor") or (page.get("cursors") or {}).get("next")
            if not query["cursor"]:
                return
