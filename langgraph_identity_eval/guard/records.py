"""Each decision as a structured record: in the stream, in the log, and as LangSmith feedback."""

import contextlib
import functools
import logging
import time
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from langgraph.config import get_stream_writer
from langsmith import Client, RunTree, get_current_run_tree
from langsmith.utils import LangSmithNotFoundError, tracing_is_enabled

from .._util.releases import known_options
from ..evaluators.rules import BROKEN, KEPT, Ruling
from .background import on_a_thread
from .pending import Thread

STREAM_KEY = "guard"
_PAUSES_FOR_A_PROJECT = (1, 2, 4, 8)
_SCORES = {KEPT: 1, BROKEN: 0}
_log = logging.getLogger("langgraph_identity_eval.guard")


def record_decision(
    thread: Thread, mode: str, action: str, ruling: Ruling, call: Mapping[str, Any] | None = None
) -> None:
    """Record what was done about a call or, without one, about a reply. Arguments may be private, and stay out.

    It has to be called in the context of the run that it is about.
    """
    thread_id = thread.config.get("configurable", {}).get("thread_id")
    record = {
        "action": action,
        "reading": ruling.reading,
        "rules": list(ruling.rules),
        "tool": call["name"] if call else None,
        "call_id": call["id"] if call else None,
        "decided_by": "exact" if ruling.is_exact else "judge",
        "reason": ruling.reason,
        "mode": mode,
        "thread_id": None if thread_id is None else str(thread_id),
        "whole_thread": thread.is_whole,
    }
    level = logging.INFO if ruling.reading == KEPT else logging.WARNING
    if _log.isEnabledFor(level):
        _log.log(level, "%s", _sentence(record), extra={STREAM_KEY: record})
    try:  # noqa: SIM105
        get_stream_writer()({STREAM_KEY: record})
    except (RuntimeError, KeyError):  # the run's loop is closed, or there is no graph
        pass
    run = get_current_run_tree()
    if run is not None and tracing_is_enabled() is True:
        on_a_thread(functools.partial(_give_feedback, run, record))


def _sentence(record: Mapping[str, Any]) -> str:
    subject = record["tool"] or "a reply"
    sentence = f"Guard: {record['action']} {subject} ({record['reading']}: {', '.join(record['rules'])})."
    if record["reason"]:
        sentence += f" Reason: {record['reason']}."
    if not record["whole_thread"]:
        sentence += " The start of the thread was summarised or removed, and no checkpoint has it."
    return sentence


def _give_feedback(run: RunTree, record: dict[str, Any]) -> None:
    project = run.session_id or _project_id(run.client, run.session_name)
    for rule in record["rules"]:
        run.client.create_feedback(
            run.id,
            key=f"guard.{rule}",
            score=_SCORES.get(record["reading"]),
            comment=_sentence(record),
            source_info=record,
            trace_id=run.trace_id,
            **known_options(Client.create_feedback, session_id=project, start_time=run.start_time),
        )


@functools.lru_cache(maxsize=64)
def _project_id(client: Client, name: str) -> UUID:
    """Look a project up by its name. A new one exists only once its first trace has arrived."""
    for pause in _PAUSES_FOR_A_PROJECT:
        with contextlib.suppress(LangSmithNotFoundError):
            return UUID(str(client.read_project(project_name=name).id))
        time.sleep(pause)
    return UUID(str(client.read_project(project_name=name).id))
