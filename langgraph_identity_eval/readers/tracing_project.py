"""The threads of a LangSmith tracing project."""

import ast
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from langsmith import Client
from langsmith.utils import LangSmithError, LangSmithNotFoundError, LangSmithRateLimitError

from .._util.errors import InputError
from .._util.langsmith import connect, explained
from ..schema.messages import to_message, visible_text
from .logs import SavedConversation, messages_in, order_of, thread_of, threads_in
from .rows import Row, tool_messages

PREFIX = "langsmith-project:"
_LISTED = ["id", "trace_id", "thread_id", "extra", "start_time"]
_WHOLE = [*_LISTED, "name", "run_type", "inputs", "outputs", "end_time"]
_THREADS_A_QUERY = 25
_TRIES = 6


def project_threads(
    name: str, key: str, threads: Sequence[str] = (), since: datetime | None = None, limit: int | None = None
) -> Iterator[SavedConversation]:
    """`since` and `limit` choose among the threads, latest first. Each is read from its first turn."""
    client = connect()
    try:
        project = _Project(client, name)
        traces: list[str] = []
        if not threads and (since or limit):
            threads, traces = project.latest(since, limit)
        elif not threads:
            yield from threads_in(project.rows(key), strict=False)
        for field, ids in (("thread_id", threads), ("id", traces)):
            for start in range(0, len(ids), _THREADS_A_QUERY):
                tests = [f"eq({field}, {json.dumps(one)})" for one in ids[start : start + _THREADS_A_QUERY]]
                chosen = f"or({', '.join(tests)})" if tests[1:] else tests[0]
                yield from threads_in(project.rows(key, chosen), strict=False)
    except LangSmithNotFoundError:
        raise InputError(f"LangSmith has no project named {name!r}. Check the name and the workspace.") from None
    except LangSmithError as error:
        raise explained(error, client, "Nothing was scored.") from None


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

    def rows(self, key: str, chosen: str | None = None) -> Iterator[Row]:
        """Each trace is a turn. Its tool runs are read too, since a root's outputs need not show the calls."""
        for run in self._runs(_WHOLE, is_root=True, filter=chosen):
            row = Row(f"{PREFIX}{self._name}, trace {run['id']}", thread_of(run), [], run["trace_id"])
            row.order = order_of(run, row.where)
            try:
                row.messages = messages_in(run, key, row.where)
            except InputError as error:
                row.problem = str(error)
            yield row
        for run in self._runs(_WHOLE, is_root=False, run_type="tool", trace_filter=chosen):
            where = f"{PREFIX}{self._name}, run {run['id']}"
            yield Row(where, None, _call_of(run), run["trace_id"], order_of(run, where), is_tool=True)

    def _runs(self, fields: list[str], since: datetime | None = None, **query: Any) -> Iterator[dict[str, Any]]:
        """Newest first. The client's `list_runs` is deprecated, and its successor needs a newer server."""
        project = str(self._project.id)
        if (self._client.info.instance_flags or {}).get("sdb_query_enabled"):
            path, start = "/api/v2/runs/query", since or self._project.start_time  # by default it gives one day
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


def _call_of(run: dict[str, Any]) -> list[Any]:
    args, result, call_id = run.get("inputs") or {}, run.get("outputs") or None, None
    if list(args) == ["input"]:  # LangChain's tracer may keep the arguments as Python's text of them
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            parsed = ast.literal_eval(args["input"]) if isinstance(args["input"], str) else args["input"]
            args = json.loads(json.dumps(parsed)) if isinstance(parsed, dict) else args
    if result and list(result) == ["output"]:
        result = result["output"]
    if isinstance(result, dict) and "tool_call_id" in result.get("kwargs", result):
        with suppress(InputError):
            message = to_message(result)
            result, call_id = visible_text(message), getattr(message, "tool_call_id", None)
    return tool_messages(run["name"], args, call_id or (run.get("extra") or {}).get("tool_call_id"), result)
