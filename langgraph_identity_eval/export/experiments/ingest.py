"""Sending runs and feedback so that a failure raises. The client's own batching logs it and goes on."""

import json
from collections.abc import Iterable, Iterator
from typing import Any
from uuid import uuid4

from langsmith import Client
from langsmith.utils import LangSmithConflictError

from ..._util._compat import masked_outputs, masked_run
from ..._util.langsmith import response_behind

Part = tuple[str, bytes]

_REQUEST_BYTES = 5_000_000  # a quarter of LangSmith's limit
_OUT_OF_BAND = ("inputs", "outputs", "events", "error", "extra")


def encoded(data: object) -> bytes:
    """Encode data as JSON for a request's body."""
    return json.dumps(data, ensure_ascii=False, default=str).encode(errors="replace")


def run_parts(client: Client, run: dict[str, Any]) -> list[Part]:
    """Turn one run into the parts of a multipart request, after the client has masked it."""
    run = masked_run(client, run)
    name = f"post.{run['id']}"
    apart = [(f"{name}.{key}", encoded(run[key])) for key in _OUT_OF_BAND if run.get(key) is not None]
    return [(name, encoded({key: value for key, value in run.items() if key not in _OUT_OF_BAND})), *apart]


def masked(client: Client, feedback: dict[str, Any]) -> dict[str, Any]:
    """Comments and evidence quote the agent, so what the client hides in outputs is hidden in them too."""
    shown = masked_outputs(client, {"comment": feedback["comment"], "info": feedback["feedback_source"]["metadata"]})
    source = {**feedback["feedback_source"], "metadata": shown.get("info")}
    return {**feedback, "comment": shown.get("comment"), "feedback_source": source}


def feedback_parts(client: Client, feedback: dict[str, Any]) -> list[Part]:
    """Turn one piece of feedback into the part of a multipart request."""
    return [(f"feedback.{feedback['id']}", encoded(masked(client, feedback)))]


def send(client: Client, items: Iterable[list[Part]], *, maybe_sent: bool) -> None:
    """`maybe_sent` says that an earlier export was cut off while it sent these, so a conflict means they are there."""
    for parts in _requests(items):
        boundary = uuid4().hex
        heading = '--{}\r\nContent-Disposition: form-data; name="{}"\r\nContent-Type: application/json\r\n'
        heading += "Content-Length: {}\r\n\r\n"
        body = b"".join(heading.format(boundary, name, len(data)).encode() + data + b"\r\n" for name, data in parts)
        body += f"--{boundary}--\r\n".encode()
        post(client, "/runs/multipart", body, f"multipart/form-data; boundary={boundary}", maybe_sent=maybe_sent)


def post(client: Client, path: str, body: bytes, content_type: str, *, maybe_sent: bool) -> None:
    """Send one request. A conflict is no error if an earlier try may have arrived."""
    try:
        client.request_with_retries("POST", path, data=body, headers={"Content-Type": content_type})
    except LangSmithConflictError as conflict:
        retries = getattr(response_behind(conflict).raw, "retries", None)  # the client repeats a request by itself
        if not (maybe_sent or getattr(retries, "history", None)):
            raise


def _requests(items: Iterable[list[Part]]) -> Iterator[list[Part]]:
    parts: list[Part] = []
    size = 0
    for item in items:
        length = sum(len(data) for _, data in item)
        if parts and size + length > _REQUEST_BYTES:
            yield parts
            parts, size = [], 0
        parts += item
        size += length
    if parts:
        yield parts
