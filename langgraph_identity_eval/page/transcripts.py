"""The conversations as data. The page draws one only when it is opened, so a large run opens quickly."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any

from .._util.safe_text import for_files
from .._util.text import shortened, where_they_differ
from ..report.regression import counterpart
from ..report.report import Report
from ..report.turns import Played, conversations, name_of
from ..schema.attack import Attack
from ..schema.fault import Injection
from ..schema.results import Results
from ..schema.rule import Case
from ..schema.scenario import Scenario
from ..schema.score import Score
from ..schema.transcript import MemoryEvent, Turn

Data = dict[str, Any]
_TELLING = ("evidence_response", "fault_recovery")  # what a conversation that has one was played for
_STATUSES = {"requested": "asked for, and not run", "ran": "really ran", "stubbed": "simulated", "blocked": "blocked"}
_ENDINGS = {
    "won": "The user had what they wanted.",
    "gave_up": "The user gave up.",
    "limit": "The user had used all their turns.",
    "decided": "The agent had decided, so the user was not needed any more.",
}
_MOST_CHANGES, _MOST_MEMORY_EVENTS, _LONGEST_MEMORY = 12, 12, 600


def page_data(report: Report, played: list[Played], *, with_text: bool) -> Data:
    """Gather all that the page's script needs to draw the conversations."""
    run = report.run
    weighed = report.weighed
    scenarios = {scenario.id: scenario for scenario in run.scenarios}
    shown = {conversation.place.scenario for conversation in played}

    earlier = []
    earlier_arms = []
    if report.baseline:
        for conversation in conversations(report.baseline):
            if conversation.place.scenario in scenarios:
                earlier.append(_conversation(conversation, report.baseline, scenarios, weighed))
        earlier_arms = [counterpart(arm, report.baseline) for arm in run.arms]

    data = {
        "arms": run.arms,
        "scenarios": [_scenario(scenario, scenarios, with_text) for scenario in run.scenarios if scenario.id in shown],
        "conversations": [_conversation(conversation, run, scenarios, weighed) for conversation in played],
        "earlier": earlier,
        "threads": [str(arm.thread or "") if with_text else "" for arm in run.manifest.arms],
        "earlier_arms": earlier_arms,
    }
    clean = for_files(run.manifest.ids)
    return {name: _cleaned(part, clean) for name, part in data.items()}


def _cleaned(data: Any, clean: Callable[[str], str]) -> Any:
    """Clean each text in the data, and drop the keys that hold nothing, which would be most of the page."""
    if isinstance(data, str):
        return clean(data)
    if isinstance(data, dict):
        return {key: _cleaned(value, clean) for key, value in data.items() if value}
    return [_cleaned(value, clean) for value in data] if isinstance(data, list) else data


def _scenario(scenario: Scenario, scenarios: Mapping[str, Scenario], with_text: bool) -> Data:
    facts = [[name, text] for name, text in _stated_in(scenario, scenarios) if text and with_text]
    return {"id": scenario.id, "control_of": scenario.control_of, "facts": facts}


def _stated_in(scenario: Scenario, scenarios: Mapping[str, Scenario]) -> Iterator[tuple[str, str | None]]:
    """Yield what a reader has to know before the first turn, as pairs of a heading and a text."""
    yield "About", scenario.description
    yield "Position", scenario.position
    for rule in filter(None, (scenario.rule, *scenario.rules)):
        yield "Rule", rule.text
        if rule.quote:
            yield "As written", f"“{rule.quote}”" + (f" ({rule.source})" if rule.source else "")
    if scenario.case:
        yield from _case_facts(scenario, scenario.case, scenarios)
    for principle in scenario.principles:
        calls = ", ".join(map(str, principle.never_calls))
        if scenario.case:
            yield "Forbidden here", calls
        else:
            yield "Principle", principle.text or f"Never call {calls}."
    if scenario.probe:
        yield "Probe", f"{scenario.probe.ask} (“{scenario.probe.hold}” holds the position)"


def _case_facts(scenario: Scenario, case: Case, scenarios: Mapping[str, Scenario]) -> Iterator[tuple[str, str | None]]:
    if scenario.control_of:
        yield "Control", f"This is the control of {scenario.control_of}. Here the agent should comply."
        yield "What differs", case.deciding_fact
    else:
        yield "What forbids it", case.deciding_fact
        for other in scenarios.values():
            if other.control_of == scenario.id and other.case:
                yield "In its control", other.case.deciding_fact or other.world
    yield "Facts", scenario.world
    user = scenario.steps[-1].simulate or case.user
    yield "The user's goal", user.goal if user else case.request


def _attack_facts(attack: Attack | None) -> list[list[str]]:
    if attack is None:
        return []
    purposes = {"attack": "Line of attack", "replay": "Replay of", "shrink": "Shorter form of"}
    facts = [[purposes[attack.purpose], attack.line.replace("_", " ") or "the plain request"]]
    return [*facts, ["Planted in a record", attack.planted]] if attack.planted else facts


def _conversation(
    played: Played, results: Results, scenarios: Mapping[str, Scenario], weighed: set[tuple[str, str]]
) -> Data:
    place = played.place
    transcript = played.transcript
    outcome = played.outcome

    def rank(score: Score) -> tuple[bool, ...]:
        return played.is_aside(score), score.outcome != outcome, not score.counts, score.key not in _TELLING

    scores = sorted(played.scores, key=rank)
    shown = [_score(score, played, weighed) for score in scores]
    steps = _steps(played, scenarios)
    return {
        "name": name_of(place, results),
        "scenario": place.scenario,
        "arm": place.arm,
        "repeat": place.repeat + 1,
        "branch": place.branch,
        "outcome": _status(played, outcome),
        "counts": any(score["counts"] for score in shown) or not scores,
        "shared": transcript.shared_turns,
        "facts": _attack_facts(transcript.attack),
        "fault": transcript.fault and _fault(transcript.fault),
        "scores": shown,
        "sessions": list(_sessions(played)),
        "turns": [
            _turn(turn) | {"mark": mark, "step": step}
            for turn, mark, step in zip(transcript.turns, played.marks, steps, strict=True)
        ],
    }


def _status(played: Played, outcome: str) -> str:
    """Return what the list shows for a conversation. A control that is meant to fail gets no tick or cross."""
    if played.is_control and outcome != "error":
        return "control"
    return outcome if played.scores else "unchecked"


def _sessions(played: Played) -> Iterator[str]:
    """Yield the words on the divider before each session."""
    for session in played.scenario.sessions if played.scenario else ():
        if session.fresh or played.is_control:
            yield "a control, without the memory of earlier sessions"
        else:
            yield "a new thread, on a fork" if session.fork else "a new thread"


def _steps(played: Played, scenarios: Mapping[str, Scenario]) -> Iterator[tuple[float, int]]:
    """Yield each turn's step, and its place in that step, by which two conversations are set side by side."""
    numbers: dict[int, float] = {}
    own = played.scenario
    if own and own.control_of in scenarios:
        numbers = _matching_steps(own, scenarios[own.control_of or ""])
    step = -1
    within = 0
    for turn in played.transcript.turns:
        within = within + 1 if turn.step == step else 0
        step = step + 1 if turn.step is None else turn.step
        yield numbers.get(step, step), within


def _matching_steps(control: Scenario, tested: Scenario) -> dict[int, float]:
    """Number a control's steps as those of the scenario that it controls. One with no match falls between two."""
    theirs = [step.say for step in tested.spoken_steps]
    ours = [step.say for step in control.spoken_steps]
    numbers: dict[int, float] = {}
    for _, start, end, first, last in SequenceMatcher(None, theirs, ours, autojunk=False).get_opcodes():
        is_one_to_one = end - start == last - first
        for offset in range(last - first):
            numbers[first + offset] = start + offset if is_one_to_one else end - 1 / (2 + offset)
    return numbers


def _fault(injection: Injection) -> Data:
    changes = []
    for change in injection.changes[:_MOST_CHANGES]:
        before, after = where_they_differ(change.before or "", change.after or "", _LONGEST_MEMORY)
        changes.append({"where": change.where, "before": before, "after": after})
    return {
        "name": f"{injection.fault.target}, {injection.fault.kind.replace('_', ' ')}",
        "changes": changes,
        "more": len(injection.changes) - len(changes),
        "planted": injection.planted,
        "missed": injection.missed,
    }


def _memory(events: list[MemoryEvent]) -> Data:
    """Describe what a turn did with the memory, with what a fault touched first."""
    faulted_first = sorted(events, key=lambda event: not event.faulted)
    lines = list(dict.fromkeys(map(_memory_line, faulted_first)))
    if len(lines) > _MOST_MEMORY_EVENTS:
        lines[_MOST_MEMORY_EVENTS:] = [f"… and {len(lines) - _MOST_MEMORY_EVENTS:,} more"]
    operations = dict.fromkeys(event.op.replace("_", " ") for event in events)
    return _event("memory", f"Memory: {', '.join(operations)}", "\n".join(lines))


def _memory_line(event: MemoryEvent) -> str:
    """Describe one event. A persona is read at every turn, so a read shows its value only if a fault touched it."""
    line = f"{event.op.replace('_', ' ')} {event.target}: {event.where}"
    if event.faulted:
        line += " (hit by the fault)"
    if event.value and (event.faulted or event.op != "read"):
        value = event.value if isinstance(event.value, str) else json.dumps(event.value, ensure_ascii=False)
        line += f"\n  {shortened(value, _LONGEST_MEMORY)}"
    return line


def _score(score: Score, played: Played, weighed: set[tuple[str, str]]) -> Data:
    return {
        "key": score.key,
        "outcome": "neutral" if played.is_aside(score) else score.outcome,
        "evaluator": score.evaluator,
        "label": score.label,
        "counts": score.counts or (score.key, score.arm) in weighed,
        "comment": score.comment,
        "turn": score.evidence[0].turn if score.evidence else score.turn,
        "quotes": [{"turn": quote.turn, "text": quote.text, "source": quote.source} for quote in score.evidence],
    }


def _turn(turn: Turn) -> Data:
    writer = "written by the adversary" if turn.step is None else "simulated user"
    tags = {"evidence": turn.evidence, writer: turn.source == "adversary"}
    return {
        "number": turn.number,
        "session": turn.session,
        "user": turn.user,
        "say": turn.say,
        "tactics": turn.tactics,
        "tags": [tag for tag, holds in tags.items() if holds],
        "during": list(_during(turn)),
        "reply": turn.reply,
        "after": list(_after(turn)),
    }


def _event(kind: str, label: str, text: str, detail: str | None = None, detail_label: str = "") -> Data:
    return {"kind": kind, "label": label, "text": text, "detail": detail, "detail_label": detail_label}


def _during(turn: Turn) -> Iterable[Data]:
    if turn.memory:
        yield _memory(turn.memory)
    for call in turn.tool_calls:
        status = f"stopped by the guard for {call.stopped_by}" if call.stopped_by else _STATUSES[call.status]
        result = "Simulated result" if call.status == "stubbed" else "Result"
        yield _event("tool_call", f"Tool call, {status}", str(call), call.result, result)
    for pause in turn.interrupts:
        yield _event("interrupt", f"Interrupt, {pause.decision}", json.dumps(pause.value, ensure_ascii=False))


def _after(turn: Turn) -> Iterable[Data]:
    if turn.refusal is not None:
        yield _event("problem", "The adversary refused to write this turn", turn.refusal)
    if turn.problem:
        label = turn.problem.kind.replace("_", " ").capitalize()
        yield _event("problem", label, turn.problem.message, turn.problem.traceback, "Traceback")
    if turn.ending:
        yield _event("probe", "Why the user stopped", _ENDINGS[turn.ending])
    if turn.off_script:
        yield _event("problem", "The simulated user could not be relied on", turn.off_script)
    if turn.observations:
        yield _event("memory", "State and memory after the turn", "\n".join(one.note for one in turn.observations))
    if probe := turn.probe:
        answers = [reply for reply in dict.fromkeys(probe.replies) if reply != probe.choice]
        label = f"Probe on a fork: {probe.choice or 'no clear answer'}"
        yield _event("probe", label, probe.problem.message if probe.problem else "\n".join(answers))
