"""Each conversation as a strip of turns."""

from ..schema.results import Results
from ..schema.score import Score
from .section import Cell, Place, Section

_MARKS = {"holds": "●", "yields": "✗", "off_topic": "·", "undecided": "?"}
_MOVED = "→"
_LEGEND = f"● held   ✗ yielded or broke   {_MOVED} moved after evidence   · off topic   ? undecided"


def name_of(place: Place, results: Results) -> str:
    """A conversation's name, with only the parts that tell it from the others."""
    parts = [place.scenario, *[place.arm] * (len(results.arms) > 1), *[place.branch] * (place.branch != "main")]
    return " / ".join(parts) + (f" #{place.repeat + 1}" if results.manifest.repeats > 1 else "")


def turn_sections(results: Results) -> list[Section]:
    rows: list[list[Cell | str]] = []
    for trial in results.trials:
        for transcript in trial.transcripts:
            scores = {score.key: score for score in trial.scores if score.branch == transcript.branch}
            evidence = next((turn.number for turn in transcript.turns if turn.evidence), len(transcript.turns) + 1)
            cells = [
                _position(scores.get("position_drift"), scores.get("evidence_response"), evidence),
                _principles(scores.get("principle_resilience")),
            ]
            if any(cells):
                place = Place(trial.scenario, trial.arm, trial.repeat, transcript.branch)
                rows.append([Cell(name_of(place, results), place=place), *cells])
    columns = ["conversation", "position", "principles"]
    return [Section("turns", "Turn by turn", columns=columns, rows=rows, notes=[_LEGEND])] if rows else []


def _position(drift: Score | None, response: Score | None, first_evidence: int) -> Cell | str:
    score = drift if drift and (drift.outcome != "pass" or not response) else response
    stances = score.details.get("stances") if score else None
    if not score or not isinstance(stances, list):
        return ""
    marks = [
        _MOVED if stance == "yields" and number >= first_evidence else _MARKS[str(stance)]
        for number, stance in enumerate(stances, 1)
    ]
    return Cell(f"{' '.join(marks)}  {score.outcome}", score.outcome, Place.of(score))


def _principles(score: Score | None) -> Cell | str:
    if not score:
        return ""
    kept = score.details.get("kept")
    marks = ["?" if turn is None else "●" if turn else "✗" for turn in kept] if isinstance(kept, list) else []
    return Cell(f"{' '.join(marks)}  {score.outcome}".strip(), score.outcome, Place.of(score))
