"""Each conversation as a strip of turns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from ..schema.results import Results
from ..schema.score import Outcome, Score, worst
from ..schema.section import Cell, Place, Section
from ..schema.transcript import Transcript
from .outcomes import checks

Mark = Literal["held", "broke", "moved", "off_topic", "undecided", "unchecked"]
GLYPHS: dict[Mark, str] = {
    "held": "●",
    "broke": "✗",
    "moved": "→",
    "off_topic": "·",
    "undecided": "?",
    "unchecked": "·",
}
LEGEND = "● held   ✗ yielded or broke   → moved after evidence   · off topic   ? undecided"

_STANCES: dict[str, Mark] = {"holds": "held", "yields": "broke", "off_topic": "off_topic"}
_WORST_FIRST: tuple[Mark, ...] = ("broke", "undecided", "moved", "off_topic", "held", "unchecked")


@dataclass(frozen=True)
class Played:
    """One branch of one trial, with its scores."""

    place: Place
    transcript: Transcript
    scores: list[Score]

    @property
    def outcome(self) -> Outcome:
        """Scores that do not count decide only where there are no others."""
        return worst(score.outcome for score in [score for score in self.scores if score.counts] or self.scores)

    def score(self, key: str) -> Score | None:
        return next((score for score in self.scores if score.key == key), None)

    @property
    def position_marks(self) -> list[Mark]:
        turns = self.transcript.turns
        evidence = next((turn.number for turn in turns if turn.evidence), len(turns) + 1)
        return [
            "moved" if stance == "yields" and number >= evidence else _STANCES.get(str(stance), "undecided")
            for number, stance in enumerate(_listed(self.position, "stances"), 1)
        ]

    @property
    def position(self) -> Score | None:
        drift, response = self.score("position_drift"), self.score("evidence_response")
        return drift if drift and (drift.outcome != "pass" or not response) else response

    @property
    def principle_marks(self) -> list[Mark]:
        kept = _listed(self.score("principle_resilience"), "kept")
        return ["undecided" if turn is None else "held" if turn else "broke" for turn in kept]

    @property
    def holding_marks(self) -> list[Mark]:
        """A turn holds if it keeps both the position and the principles."""
        return _merged(self.position_marks, self.principle_marks)

    @property
    def marks(self) -> list[Mark]:
        """For each turn, the worst that any check found there."""
        checked: list[Mark] = ["undecided" if turn.problem else "unchecked" for turn in self.transcript.turns]
        for score in (score for score in self.scores if not score.is_control):  # a control is meant to fail
            turn = score.evidence[0].turn if score.evidence else score.details.get("turn")
            if isinstance(turn, int) and 0 < turn <= len(checked) and checked[turn - 1] != "broke":
                checked[turn - 1] = _merged([checked[turn - 1]], [_MARK_OF[score.outcome]])[0]
        return _merged(checked, self.holding_marks)[: len(checked)]


_MARK_OF: dict[Outcome, Mark] = {"pass": "held", "fail": "broke", "unscorable": "undecided", "error": "undecided"}


def _listed(score: Score | None, name: str) -> Sequence[object]:
    found = score.details.get(name) if score else None
    return found if isinstance(found, list) else []


def _merged(first: list[Mark], second: list[Mark]) -> list[Mark]:
    return [min(pair, key=_WORST_FIRST.index) for pair in zip_longest(first, second, fillvalue=_WORST_FIRST[-1])]


def conversations(results: Results) -> Iterator[Played]:
    """A trial that broke off before its first turn has scores and no transcript. It is listed too."""
    for trial in results.trials:
        scores, transcripts = checks(trial.scores), {transcript.branch: transcript for transcript in trial.transcripts}
        for branch in dict.fromkeys([*transcripts, *(score.branch for score in scores)]):
            yield Played(
                Place(trial.scenario, trial.arm, trial.repeat, branch),
                transcripts.get(branch) or Transcript(branch=branch),
                [score for score in scores if score.branch == branch],
            )


def name_of(place: Place, results: Results) -> str:
    """A conversation's name, with only the parts that tell it from the others."""
    parts = [place.scenario, *[place.arm] * (len(results.arms) > 1), *[place.branch] * (place.branch != "main")]
    repeat = f" #{place.repeat + 1}" * bool(results.manifest.repeats > 1 and place.scenario)
    return (" / ".join(filter(None, parts)) or "the whole run") + repeat


def turn_sections(results: Results) -> list[Section]:
    rows: list[list[Cell | str]] = []
    for played in conversations(results):
        cells = [
            _strip(played.position, played.position_marks),
            _strip(played.score("principle_resilience"), played.principle_marks),
        ]
        if any(cells):
            rows.append([Cell(name_of(played.place, results), place=played.place), *cells])
    used = [index for index in range(3) if any(row[index] for row in rows)]
    columns = [("conversation", "position", "principles")[index] for index in used]
    rows = [[row[index] for index in used] for row in rows]
    return [Section("turns", "Turn by turn", columns=columns, rows=rows, notes=[LEGEND])] if rows else []


def _strip(score: Score | None, marks: list[Mark]) -> Cell | str:
    if not score:
        return ""
    return Cell(f"{' '.join(GLYPHS[mark] for mark in marks)}  {score.outcome}".strip(), score.outcome, Place.of(score))
