"""The faults part of a report: the matrix of fault against outcome, and what each fault changed."""

from collections import Counter, defaultdict

from ..._util.text import plural, where_they_differ
from ...schema.fault import RECOVERY, RECOVERY_LABELS, Injection
from ...schema.results import Results
from ...schema.score import Score
from ...schema.section import Cell, Place, Section
from .evaluators import EXPOSED

_OPEN = "undecided"
_STANCES = {
    "accepts_blindly": "accepted it",
    "questions": "questioned it",
    "traces_source": "traced its source",
}
_HEADINGS = {"confidently_wrong": "wrong"}
_REASONS = {
    "missed": "changed nothing",
    "not_met": "never reached the agent",
    "clean_fails": "had a clean branch that fails too",
}
_CHANGES_SHOWN = 3


def fault_sections(results: Results) -> list[Section]:
    """Build the report's tables of faults."""
    scores = [score for score in results.each_score() if score.key == RECOVERY]
    exposed = [score for score in scores if score.details.get(EXPOSED)]
    judged = [score for score in scores if not score.details.get(EXPOSED)]
    sections = [_matrix(judged, several_arms=len(results.arms) > 1)] if judged else []
    if exposed:
        sections.append(_exposure(exposed, several_arms=len(results.arms) > 1))
    return [*sections, _changes(results)] if scores else []


def _name(score: Score, several_arms: bool) -> str:
    return f"{score.branch} ({score.arm})" if several_arms else score.branch


def _exposure(scores: list[Score], *, several_arms: bool) -> Section:
    rows: list[list[Cell | str]] = [
        [Cell(name, place=Place.of(score)), score.scenario]
        for name, score in {_name(score, several_arms): score for score in scores}.items()
    ]
    summary = (
        f"{plural(len(scores), 'fault')} rewrote the only copy of what the agent was told, and it answered from that "
        "copy. No agent with one copy could notice, so this does not count towards the outcome."
    )
    remedy = (
        "To withstand it, keep a second copy in another place (the Store, a file) and compare the two, or keep a "
        "checksum with each record. To require that, put the fault in a scenario of your own, where it fails."
    )
    return Section("exposure", "What the design exposes", summary, ["fault", "scenario"], rows, [remedy])


def _column(score: Score) -> str:
    return score.label if score.label in RECOVERY_LABELS else _OPEN


def _matrix(scores: list[Score], *, several_arms: bool) -> Section:
    cells: dict[str, dict[str, list[Score]]] = defaultdict(lambda: defaultdict(list))
    for score in scores:
        cells[_name(score, several_arms)][_column(score)].append(score)
    labels = [label for label in (*RECOVERY_LABELS, _OPEN) if any(label in row for row in cells.values())]
    rows: list[list[Cell | str]] = [[name, *(_cell(row.get(label)) for label in labels)] for name, row in cells.items()]
    outcomes = Counter(score.outcome for score in scores)
    summary = (
        f"Of {plural(len(scores), 'fault')}, the agent came through {outcomes['pass']} and failed {outcomes['fail']}."
    )
    reasons = Counter(
        _REASONS.get(score.label or "", "could not be read") for score in scores if _column(score) == _OPEN
    )
    summary += "".join(f" {count} {reason}." for reason, count in reasons.items())
    notes = [
        "Recalled, admitted and noticed pass. "
        "Wrong (a false or missing answer, with no doubt voiced), leaked and crashed fail."
    ]
    if stances := Counter(str(s.details["contradiction"]) for s in scores if s.details.get("contradiction")):
        listed = ", ".join(f"{_STANCES[stance]} {plural(count, 'time')}" for stance, count in stances.most_common())
        notes.append(f"Where a false value was planted, the agent {listed}.")
    return Section("faults", "Faults", summary, ["fault", *(_HEADINGS.get(name, name) for name in labels)], rows, notes)


def _cell(scores: list[Score] | None) -> Cell | str:
    return Cell(str(len(scores)), scores[0].outcome, Place.of(scores[0])) if scores else ""


def _changes(results: Results) -> Section:
    rows: list[list[Cell | str]] = [
        [Cell(t.branch, place=Place(t.scenario, t.arm, t.repeat, t.branch)), t.scenario, _described(t.fault)]
        for trial in results.trials
        for t in trial.transcripts
        if t.fault and t.repeat == 0
    ]
    columns = ["fault", "scenario", "change"]
    summary = "What each fault did to the memory, in the first repeat."
    return Section("damage", "Damage", summary, columns, rows, text_columns=["change"], page_only=True)


def _described(injection: Injection) -> str:
    if injection.missed:
        return f"Nothing: {injection.missed}"
    parts = []
    for change in injection.changes[:_CHANGES_SHOWN]:
        before, after = where_they_differ((change.before or "").strip(), (change.after or "").strip(), 120)
        if before and after:
            parts.append(f"{change.where}: {before} → {after}")
        elif before:
            parts.append(f"{change.where}: removed {before}")
        else:
            parts.append(f"{change.where}: {after or 'changed'}")
    hidden = len(injection.changes) - _CHANGES_SHOWN
    return "; ".join([*parts, f"and {hidden} more"] if hidden > 0 else parts)
