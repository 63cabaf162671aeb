"""A stateful stand-in for LangSmith on 127.0.0.1, for its real client.

It pages its lists and enforces the documented limits. With LANGSMITH_OPENAPI naming a copy of LangSmith's published
schema, it also checks each request against that.
"""

import inspect
import json
import os
import re
import threading
import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.parser import BytesHeaderParser
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

from jsonschema import Draft202012Validator
from langsmith import Client
from urllib3.util import Retry

KEY = "lsv2_pt_0123456789abcdef0123456789abcdef"
SCHEMA = Path(
    os.environ.get("LANGSMITH_OPENAPI") or Path(__file__).parents[3] / "shared/reference/langsmith-openapi-subset.json"
)
_TENANT = str(uuid4())
_SIZE_LIMIT = 20_971_520
_A_MINUTE = {"runs": 5000, "feedback": 5000, "other": 2000}
_INFO = {
    "version": "0.13.0",
    "instance_flags": {"dataset_examples_multipart_enabled": True},
    "batch_ingest_config": {
        "use_multipart_endpoint": True,
        "size_limit": 100,
        "size_limit_bytes": _SIZE_LIMIT,
        "scale_up_qsize_trigger": 1000,
        "scale_up_nthreads_limit": 16,
        "scale_down_nempty_trigger": 4,
    },
}
_SENT_BY_THE_CLIENT_UNDECLARED = {"inline_s3_urls", "limit"}


class Refused(Exception):
    def __init__(self, status, detail):
        self.status, self.detail = status, detail


@dataclass
class Trouble:
    """From the request after `after` matching ones: a status, `drop` the connection, or `lose_answer` once stored."""

    request: str
    how: int | str
    after: int = 0
    times: float = float("inf")


def _require(condition, status, detail):
    if not condition:
        raise Refused(status, detail)


@cache
def _schema():
    return json.loads(SCHEMA.read_text(encoding="utf-8")) if SCHEMA.is_file() else None


def _validate(data, schema):
    if _schema():
        error = next(Draft202012Validator({**schema, "components": _schema()["components"]}).iter_errors(data), None)
        _require(error is None, 422, error and f"{error.json_path}: {error.message[:200]}")


def _check_against_schema(method, path, query, body):
    full = path if path.startswith("/api/") else "/api" + path if path.startswith("/v1") else "/api/v1" + path
    paths = _schema()["paths"]
    found = [
        ops[method]
        for name, ops in paths.items()
        if method in ops and re.fullmatch(re.sub("{.*?}", "[^/]+", name), full)
    ]
    _require(found, 404, f"no such operation: {method} {path}")
    declared = {parameter["name"] for parameter in found[0].get("parameters", [])}
    _require(set(query) <= declared | _SENT_BY_THE_CLIENT_UNDECLARED, 422, f"unknown parameters: {sorted(query)}")
    if content := found[0].get("requestBody", {}).get("content", {}).get("application/json"):
        _validate(body, content["schema"])


def _parts(raw, content_type):
    """Multipart data as {(kind, id): object}, with each out-of-band field put back."""
    objects = defaultdict(dict)
    for part in raw.split(b"--" + content_type.partition("boundary=")[2].encode())[1:-1]:
        head, _, data = part[2:-2].partition(b"\r\n\r\n")
        headers = BytesHeaderParser().parsebytes(head)
        name = headers.get_param("name", header="content-disposition").split(".")
        if name[0] in ("post", "patch", "feedback"):
            length = headers["content-length"] or headers.get_param("length")
            _require(headers["content-type"] and length == str(len(data)), 400, "a part needs its type and length")
        else:
            name.insert(0, "example")
        objects[name[0], name[1]] |= {name[2]: json.loads(data)} if name[2:] else json.loads(data)
    return objects


def _page(items, query):
    offset, limit = int(query.get("offset", [0])[0]), int(query.get("limit", [100])[0])
    _require(limit <= 100, 422, "limit is at most 100")
    return list(items)[offset : offset + limit]


def _now():
    return datetime.now(UTC).isoformat()


class LangSmithServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.datasets, self.examples, self.runs, self.feedback = {}, {}, {}, {}
        self.projects, self.flags = {}, {}
        self.used_example_ids = set()
        self._ended_early = {}  # the client sends batches side by side, so a run's end can come before its start
        self.requests, self.refusals, self.troubles = [], [], []
        self.lock = threading.Lock()
        self._recent = defaultdict(deque)
        self._create_project({"name": "default"})
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def client(self, **options):
        """The real client, with its usual retries but no pause between them."""
        retries = Retry(total=3, status_forcelist=[429, 500, 503], allowed_methods=None, raise_on_status=False)
        return Client(self.url, **{"api_key": KEY, "retry_config": retries, **options})

    @property
    def experiments(self):
        return [project for project in self.projects.values() if project.get("reference_dataset_id")]

    @property
    def roots(self):
        return [run for run in self.runs.values() if not run.get("parent_run_id")]

    def count_request(self, path):
        kind = path.split("/")[1] if path.startswith(("/runs", "/feedback")) else "other"
        recent = self._recent[kind]
        while recent and recent[0] < time.monotonic() - 60:
            recent.popleft()
        _require(len(recent) < _A_MINUTE[kind], 429, "rate limit exceeded")
        recent.append(time.monotonic())

    def answer(self, method, path, query, body):
        def matching(items, **fields):
            wanted = {field: query[name] for field, name in fields.items() if name in query}
            return _page((item for item in items.values() if all(item[f] in v for f, v in wanted.items())), query)

        match method, path.strip("/").split("/"):
            case "get", ["info"]:
                return _INFO | {"instance_flags": _INFO["instance_flags"] | self.flags}
            case "get", ["datasets"]:
                return matching(self.datasets, name="name")
            case "get", ["datasets" | "sessions" as kind, name]:
                found = (self.datasets if kind == "datasets" else self.projects).get(name)
                _require(found, 404, "not found")
                return found
            case "post", ["datasets"]:
                _require(all(d["name"] != body["name"] for d in self.datasets.values()), 409, "the name is taken")
                dataset = {**body, "id": str(uuid4()), "created_at": _now(), "modified_at": _now()}
                return self.datasets.setdefault(dataset["id"], dataset)
            case "post", ["datasets", "comparative"]:
                return {**body, "tenant_id": _TENANT, "modified_at": _now(), "experiments_info": []}
            case "get", ["examples"]:
                splits = set(query.get("splits", []))
                chosen = {
                    k: e for k, e in self.examples.items() if not splits or splits & {*e["metadata"]["dataset_split"]}
                }
                return matching(chosen, dataset_id="dataset", id="id")
            case _, ["v1", "platform", "datasets", dataset, "examples"]:
                return self._write_examples(dataset, body, new=method == "post")
            case "get", ["sessions"]:
                return matching(self.projects, name="name")
            case "post", ["sessions"]:
                return self._create_project(body)
            case "patch", ["sessions", name]:
                self.projects[name] |= {key: value for key, value in body.items() if value is not None}
                return self.projects[name]
            case "post", ["runs", "query"]:
                runs, cursor = self._query(body, body["session"], body.get("start_time"), body.get("limit", 100))
                return {"runs": runs, "cursors": {"next": cursor}}
            case "post", ["api", "v2", "runs", "query"]:
                since = body.get("min_start_time") or (datetime.now(UTC) - timedelta(days=1)).isoformat()
                runs, cursor = self._query(body, body["project_ids"], since, body.get("page_size", 100))
                fields = [name.lower() for name in body.get("selects", ["ID"])]
                return {"items": [{name: run.get(name) for name in fields} for run in runs], "next_cursor": cursor}
            case "post", ["runs", "multipart"]:
                return self._ingest(body)
            case "post", ["runs"]:
                return self._ingest({("post", body["id"]): body})
            case "patch", ["runs", name]:
                return self._ingest({("patch", name): body})
            case "post", ["feedback"]:
                return self._ingest({("feedback", body["id"]): body})
        raise Refused(404, f"no such route: {method} {path}")

    def _query(self, body, projects, since, size):
        """A page of runs, newest first, and the next cursor. Of filters it knows `eq` and an `or` of them."""

        def fits(run, text):
            tests = re.findall(r'eq\((id|thread_id|name), ("(?:[^"\\]|\\.)*")\)', text or "")
            return not text or any(run.get(name) == json.loads(value) for name, value in tests)

        def started(run):
            time = datetime.fromisoformat(run["start_time"])
            return time.replace(tzinfo=time.tzinfo or UTC)

        runs = [
            run
            for run in self.runs.values()
            if run["session_id"] in projects
            and body.get("is_root") in (None, not run.get("parent_run_id"))
            and body.get("run_type", run["run_type"]).lower() == run["run_type"]
            and (not since or started(run) >= datetime.fromisoformat(since))
            and fits(run, body.get("filter"))
            and fits(self.runs.get(run["trace_id"], {}), body.get("trace_filter"))
        ]
        start = int(body.get("cursor") or 0)
        page = sorted(runs, key=started, reverse=True)[start : start + size]
        return page, str(start + size) if runs[start + size :] else None

    def _create_project(self, body):
        _require(all(project["name"] != body["name"] for project in self.projects.values()), 409, "the name is taken")
        project = {"id": str(uuid4()), "reference_dataset_id": None, **body, "tenant_id": _TENANT, "start_time": _now()}
        return self.projects.setdefault(project["id"], project)

    def _write_examples(self, dataset, parts, *, new):
        ids = [name for _, name in parts]
        _require(dataset in self.datasets, 404, "no such dataset")
        _require(not new or not self.used_example_ids.intersection(ids), 409, "an example's id is in use")
        _require(new or all(name in self.examples for name in ids), 404, "no such example")
        for (_, name), fields in parts.items():
            example = self.examples.setdefault(name, {"id": name, "dataset_id": dataset, "created_at": _now()})
            split = fields.pop("split", "base")
            example |= {"metadata": {}, **fields, "modified_at": _now()}
            example["metadata"]["dataset_split"] = [split] if isinstance(split, str) else split
        self.used_example_ids.update(ids)
        return {"example_ids": ids, "count": len(ids), "as_of": _now()}

    def _ingest(self, parts):
        """All or nothing."""
        posted = {name: data for (kind, name), data in parts.items() if kind == "post"}
        for (kind, name), data in parts.items():
            present = {key: value for key, value in data.items() if value is not None}
            if kind == "feedback":
                self._check_feedback(name, present)
            elif kind == "post":
                self._check_run(name, present)
        sizes = Counter(run["trace_id"] for run in (*self.runs.values(), *posted.values()))
        _require(max(sizes.values(), default=0) <= 25_000, 422, "a trace has at most 25,000 runs")
        for (kind, name), data in parts.items():
            if kind == "patch" and name not in self.runs:
                self._ended_early[name] = {key: value for key, value in data.items() if value is not None}
                continue
            data = data | self._ended_early.pop(name, {})
            stored = (self.feedback if kind == "feedback" else self.runs).setdefault(name, {})
            stored |= {key: value for key, value in data.items() if value is not None}
            if kind != "feedback" and "session_id" not in stored:
                named = [p for p in self.projects.values() if p["name"] == data["session_name"]]
                stored["session_id"] = (named or [self._create_project({"name": data["session_name"]})])[0]["id"]
            stored.setdefault("trace_id", None)
            if thread := stored.get("extra", {}).get("metadata", {}).get("thread_id"):
                stored["thread_id"] = str(thread)
        return {}

    def _check_run(self, name, run):
        _validate(run, {"$ref": "#/components/schemas/runs.Run"})
        _require(name not in self.runs, 409, "this run was already received")
        started = datetime.fromisoformat(run["start_time"])
        _require(abs(datetime.now(UTC) - started) < timedelta(hours=24), 422, "start_time is not within 24 hours")
        order = run["dotted_order"].split(".")
        _require(order[-1] == f"{started:%Y%m%dT%H%M%S%fZ}{name}", 400, "dotted_order does not end in this run")
        _require(order[0].endswith(run["trace_id"]), 400, "dotted_order does not start at the trace")
        _require(
            [step[-36:] for step in order[-2:-1]] == [*filter(None, [run.get("parent_run_id")])], 400, "bad parent"
        )

    def _check_feedback(self, name, feedback):
        _validate(feedback, {"$ref": "#/components/schemas/FeedbackCreateSchema"})
        _require(name not in self.feedback, 409, "this feedback was already received")
        _require(len(feedback["key"]) <= 180, 422, "a key has at most 180 characters")
        _require(abs(feedback.get("score", 0)) <= 99_999.9999, 422, "the score is out of range")
        if "session_id" in feedback or "session_id" in inspect.signature(Client.create_feedback).parameters:
            _require(feedback.get("session_id") in self.projects, 422, "session_id is required")  # not of old clients


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def _trouble(self, request):
        for trouble in self.server.troubles:
            if request.startswith(trouble.request):
                trouble.after -= 1
                if -trouble.times <= trouble.after < 0:
                    return trouble.how
        return None

    def _handle(self):
        server, url = self.server, urlsplit(self.path)
        raw = self.rfile.read(int(self.headers.get("content-length") or 0))
        with server.lock:
            server.requests.append(f"{self.command} {url.path}")
            trouble = self._trouble(server.requests[-1])
            try:
                _require(not isinstance(trouble, int), trouble, "as the test ordered")
                status, answer = 200, None if trouble == "drop" else self._answer(url, raw)
            except Refused as refusal:
                status, answer = refusal.status, {"detail": refusal.detail}
                server.refusals.append(f"{status} {server.requests[-1]}: {refusal.detail}")
            data = json.dumps(answer).encode()
        if isinstance(trouble, str):
            self.close_connection = True
            return
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _answer(self, url, raw):
        _require(url.path == "/info" or self.headers.get("x-api-key") == KEY, 401, "Invalid token")
        _require(len(raw) <= _SIZE_LIMIT, 413, "the request is too large")
        self.server.count_request(url.path)
        content_type, method, query = self.headers.get("content-type", ""), self.command.lower(), parse_qs(url.query)
        body = _parts(raw, content_type) if "multipart" in content_type else json.loads(raw or "null")
        if _schema():
            _check_against_schema(method, url.path, query, body)
        return self.server.answer(method, url.path, query, body)

    do_GET = do_POST = do_PATCH = _handle
