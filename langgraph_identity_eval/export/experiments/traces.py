"""A trial as a LangSmith trace, with its feedback."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID, uuid5

from ...evaluators.feedback import feedback_of, feedback_on_trial
from ...evaluators.summary import mean_turns_held, rate_of_passes
from ...judge.budget import provider_and_name
from ...schema.results import Results
from ...schema.score import Score
from ...schema.transcript import Transcript, Trial, Turn, Usage
from .ingest import encoded

MAX_RUNS_IN_TRACE = 25_000
_MAX_OUTPUT_BYTES = 10_000_000
_TICK = timedelta(microseconds=1)
_LARGEST_SCORE = 99_999.9999  # LangSmith refuses a whole batch for one score beyond it


@dataclass
class Span:
    """One run of a trace, with the runs inside it."""

    name: str
    run_type: str
    fields: dict[str, Any]
    metadata: dict[str, Any]
    children: list["Span"] = field(default_factory=list)

    @property
    def size(self) -> int:
        """How many runs this is, with all those inside it."""
        return 1 + sum(child.size for child in self.children)


def derived_id(owner: UUID, name: str, time: datetime | None = None) -> UUID:
    """Make an id of version 7, as LangSmith asks of runs, that is the same whenever the run is sent again.

    Args:
        owner: The id of what the run belongs to.
        name: What tells the run from the owner's others.
        time: The time for the id to bear. If left out, that of the owner's id.
    """
    milliseconds = owner.int >> 80 if time is None else int(time.timestamp() * 1000)
    raw = bytearray(milliseconds.to_bytes(6) + uuid5(owner, name).bytes[6:])
    raw[6] = 0x70 | raw[6] & 0x0F
    return UUID(bytes=bytes(raw))


def trace_of(trial: Trial, scenario: dict[str, Any], trace: UUID) -> Span:
    """Build the trace of one trial, with a child run for each turn."""
    turns = [
        _turn(turn, transcript, str(trace))
        for transcript in trial.transcripts
        for turn in transcript.turns[transcript.shared_turns :]
    ]
    fields = {
        "inputs": {"scenario": scenario},
        "outputs": _outputs(trial),
        "events": [event for transcript in trial.transcripts for event in _fault_events(transcript)],
        "error": None if trial.transcripts else next((score.comment for score in trial.scores), None),
    }
    metadata = {"scenario": trial.scenario, "arm": trial.arm, "repeat": trial.repeat}
    metadata["thread_id"] = str(trace)  # LangSmith builds a thread from root runs, and wants the id on their children
    root = Span(trial.scenario, "chain", fields, metadata, turns)
    if (whole := root.size) > MAX_RUNS_IN_TRACE:
        root.children = [Span(s.name, s.run_type, s.fields, s.metadata) for s in turns[: MAX_RUNS_IN_TRACE - 1]]
        root.metadata["runs_left_out"] = whole - root.size
    return root


def _outputs(trial: Trial) -> dict[str, Any]:
    """As `scenario_target` gives them, so that the evaluators can be run on the experiment later."""
    outputs: dict[str, Any] = {
        "messages": trial.transcripts[0].messages if trial.transcripts else [],
        "transcripts": [transcript.to_dict() for transcript in trial.transcripts],
        "scores": [score.to_dict() for score in trial.scores],
    }
    for bulky in ("transcripts", "messages"):  # the turns still have their words
        if len(encoded(outputs)) > _MAX_OUTPUT_BYTES:
            del outputs[bulky]
    return outputs


def _fault_events(transcript: Transcript) -> list[dict[str, Any]]:
    if transcript.fault is None:
        return []
    # Events pass none of the client's masks, so the changed text stays in the outputs.
    fault, places = transcript.fault.fault, [change.where for change in transcript.fault.changes]
    details = {"branch": transcript.branch, "target": fault.target, "kind": fault.kind, "changed": places}
    return [{"name": "fault", "kwargs": {**details, "after_turn": transcript.shared_turns}}]


def _turn(turn: Turn, transcript: Transcript, thread_id: str) -> Span:
    thread = {"thread_id": thread_id, "branch": transcript.branch}
    recorded = turn.to_dict()
    fields: dict[str, Any] = {
        "inputs": {"messages": [{"role": "user", "content": turn.say}]},
        "outputs": {
            "messages": [{"role": "assistant", "content": turn.reply}],
            **{key: recorded[key] for key in ("probe", "memory", "interrupts", "refusal") if key in recorded},
        },
        "events": _fault_events(transcript) if turn.number == transcript.shared_turns + 1 else [],
        "error": turn.problem.message if turn.problem else None,
        "tags": turn.tactics,
    }
    calls = [_model_call("model", usage, thread) for usage in turn.usage]
    calls += [_model_call("probe", usage, thread) for usage in (turn.probe.usage if turn.probe else [])]
    for call in turn.tool_calls:
        data = {"inputs": {"args": call.args}, "outputs": {"output": call.result}}
        calls.append(
            Span(call.name or "tool", "tool", data, {**thread, "status": call.status, "simulated": call.simulated})
        )
    name = f"turn {turn.number}" + (f" ({transcript.branch})" if transcript.fault else "")
    return Span(name, "chain", fields, {**thread, "turn": turn.number, "session": turn.session}, calls)


def _model_call(name: str, usage: Usage, thread: dict[str, str]) -> Span:
    """LangSmith counts tokens on `llm` runs alone."""
    tokens = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    counted = {"usage_metadata": {**tokens, "total_tokens": sum(tokens.values())}}
    provider, model = provider_and_name(usage)
    names = {"ls_model_name": model, **({"ls_provider": provider} if provider else {})}  # its prices go by both
    return Span(name, "llm", {"inputs": {}, "outputs": counted}, {**thread, **counted, **names})


def runs_of(
    span: Span, run_id: UUID, start: datetime, shared: dict[str, Any], parent: dict[str, Any] | None = None
) -> Iterator[dict[str, Any]]:
    """Parents first. Each run starts a microsecond after the last: the times give the order, and nothing else."""
    order = f"{start:%Y%m%dT%H%M%S%fZ}{run_id}"
    run = {
        **shared,
        **{key: value for key, value in span.fields.items() if value is not None},
        "id": str(run_id),
        "name": span.name,
        "run_type": span.run_type,
        "start_time": start.isoformat(),
        "end_time": (start + span.size * _TICK).isoformat(),
        "trace_id": parent["trace_id"] if parent else str(run_id),
        "dotted_order": f"{parent['dotted_order']}.{order}" if parent else order,
        "events": [{**event, "time": start.isoformat()} for event in span.fields.get("events", [])],
        "extra": {"metadata": span.metadata},
        **({"parent_run_id": parent["id"]} if parent else {}),
    }
    yield run
    start += _TICK
    for index, child in enumerate(span.children):
        yield from runs_of(child, derived_id(run_id, str(index)), start, shared, run)
        start += child.size * _TICK


class Verdicts:
    """Holds the baseline to the same checks as the other arms, so that their columns can be compared."""

    def __init__(self, results: Results) -> None:
        self._results = results
        judged = results.arms[1:] or results.arms
        self._only_reported = {_check(s) for s in results.scores if s.arm in judged and not s.counts}

    def _scores(self, trial: Trial) -> list[Score]:
        return [score.model_copy(update={"counts": _check(score) not in self._only_reported}) for score in trial.scores]

    def of_trial(self, trial: Trial) -> list[dict[str, Any]]:
        """Return the feedback on one trial."""
        return [_payload(row) for row in feedback_on_trial(self._scores(trial))]

    def of_arm(self, arm: str, trials: Sequence[Trial]) -> list[dict[str, Any]]:
        """Return the feedback on a whole arm, such as its pass rate."""
        scored = [(trial.scenario, self._scores(trial)) for trial in trials]
        rows = [*rate_of_passes(scored), *(row for row in mean_turns_held(scored) if row["score"] is not None)]
        rows += [feedback_of(score) for score in self._results.scores_across_trials if score.arm in (arm, "")]
        return [_payload(row) for row in rows]


def _check(score: Score) -> tuple[str, str, str]:
    return score.scenario, score.branch, score.key


def _payload(row: dict[str, Any]) -> dict[str, Any]:
    info, score = row["evaluator_info"], row["score"]
    fits = score is not None and abs(score) <= _LARGEST_SCORE
    return {
        "key": row["key"],
        "score": round(score, 4) if fits else None,
        "value": None if fits else info.get("outcome") if score is None else str(score),
        "comment": row["comment"],
        "error": info.get("outcome") == "error",
        "feedback_source": {"type": "model", "metadata": info},
    }
