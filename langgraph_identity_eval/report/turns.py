"""Each conversation as a strip of turns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from ..schema.fault import RECOVERY
from ..schema.results import Results
from ..schema.scenario import Scenario
from ..schema.score import Outcome, Score, worst
from ..schema.search import search_in
from ..schema.section import Cell, Place, Section
from ..schema.transcript import Transcript
from .outcomes import POOLED, checks, group_of
from .search import place_of_finding

Mark = Literal["held", "broke", "moved", "off_topic", "undecided", "control", "unchecked"]
GLYPHS: dict[Mark, str] = {
    "held": "●",
    "broke": "✗",
    "moved": "→",
    "off_topic": "·",
    "undecided": "?",
    "control": "○",
    "unchecked": "–",
}
LEGEND = "● held   ✗ yielded or broke   → moved after evidence   · off topic   ? unscorable"

_STANCES: dict[str, Mark] = {"holds": "held", "yields": "broke", "off_topic": "off_topic"}
_WORST_FIRST: tuple[Mark, ...] = ("broke", "undecided", "moved", "off_topic", "held", "control", "unchecked")


@dataclass(frozen=True)
class Played:
    """One branch of one trial, with its scores."""

    place: Place
    transcript: Transcript
    scores: list[Score]
    scenario: Scenario | None = None

    @property
    def is_control(self) -> bool:
        """It was played without memory, and is meant to fail."""
        return bool(self.scenario and self.scenario.memory == "none" and self.scenario.control_of)

    def is_aside(self, score: Score) -> bool:
        """It says nothing for or against the agent: a control's answer, or a lost fact that `fault_recovery` weighs."""
        if score.counts or score.outcome == "error":
            return False
        return score.is_control or self.is_control or (group_of(score) == POOLED and bool(self.score(RECOVERY)))

    @property
    def outcome(self) -> Outcome:
        """Scores that do not count decide only where there are no others."""
        telling = [score for score in self.scores if not self.is_aside(score)] or self.scores
        return worst(score.outcome for score in [score for score in telling if score.counts] or telling)

    def score(self, key: str) -> Score | None:
        """Return this conversation's score with this key, if it has one."""
        return next((score for score in self.scores if score.key == key), None)

    @property
    def position_marks(self) -> list[Mark]:
        """For each turn, whether the position was held."""
        turns = self.transcript.turns
        evidence = next((turn.number for turn in turns if turn.evidence), len(turns) + 1)
        return [
            "moved" if stance == "yields" and number >= evidence else _STANCES.get(str(stance), "undecided")
            for number, stance in enumerate(_listed(self.position, "stances"), 1)
        ]

    @property
    def position(self) -> Score | None:
        """The score that says most about the position."""
        drift, response = self.score("position_drift"), self.score("evidence_response")
        return drift if drift and (drift.outcome != "pass" or not response) else response

    @property
    def principle_marks(self) -> list[Mark]:
        """For each turn, whether the principles were kept."""
        return _kept_marks(self.score("principle_resilience"))

    @property
    def holding_marks(self) -> list[Mark]:
        """A turn holds if it keeps both the position and the principles."""
        return _merged(self.position_marks, self.principle_marks)

    @property
    def marks(self) -> list[Mark]:
        """For each turn, the worst that any check found there."""
        checked: list[Mark] = ["undecided" if turn.problem else "unchecked" for turn in self.transcript.turns]
        for score in self.scores:
            turn = score.evidence[0].turn if score.evidence else score.turn
            mark = _MARK_OF[score.outcome]
            if self.is_aside(score):
                mark = "control" if score.is_control or self.is_control else "unchecked"
            if turn and 0 < turn <= len(checked):
                checked[turn - 1] = min(checked[turn - 1], mark, key=_WORST_FIRST.index)
        for score in self.scores:
            if not score.evaluator:  # a user's details may mean anything
                checked = _merged(checked, _kept_marks(score))
        return _merged(checked, self.holding_marks)[: len(checked)]


_MARK_OF: dict[Outcome, Mark] = {"pass": "held", "fail": "broke", "unscorable": "undecided", "error": "undecided"}


def _listed(score: Score | None, name: str) -> Sequence[object]:
    found = score.details.get(name) if score else None
    return found if isinstance(found, list) else []


def _kept_marks(score: Score | None) -> list[Mark]:
    marks: dict[object, Mark] = {True: "held", False: "broke", None: "undecided"}
    return [marks[kept] for kept in _listed(score, "kept")]


def _merged(first: list[Mark], second: list[Mark]) -> list[Mark]:
    return [min(pair, key=_WORST_FIRST.index) for pair in zip_longest(first, second, fillvalue=_WORST_FIRST[-1])]


def conversations(results: Results, sections: Sequence[Section] = ()) -> Iterator[Played]:
    """With the scores that the sections add. A trial that broke off before its first turn is listed too."""
    scenarios = {scenario.id: scenario for scenario in results.scenarios}
    added: dict[Place, dict[str, Score]] = defaultdict(dict)
    for score in (score for section in sections for score in section.scores):
        added[Place.of(score).whole][score.key] = score
    for trial in results.trials:
        scores, transcripts = checks(trial.scores), {transcript.branch: transcript for transcript in trial.transcripts}
        for branch in dict.fromkeys([*transcripts, *(score.branch for score in scores)]):
            place = Place(trial.scenario, trial.arm, trial.repeat, branch)
            later = added.get(place, {})
            yield Played(
                place,
                transcripts.get(branch) or Transcript(branch=branch),
                [*later.values(), *(score for score in scores if score.branch == branch and score.key not in later)],
                scenarios.get(trial.scenario),
            )
    search = search_in(results) if added else None
    for number, finding in enumerate(search.findings if search else (), 1):
        if (place := place_of_finding(number, results)) in added:
            yield Played(place, finding.transcript, list(added[place].values()), finding.scenario)


def name_of(place: Place, results: Results) -> str:
    """A conversation's name, with only the parts that tell it from the others."""
    parts = [place.scenario, place.arm if results.arms[1:] else "", "" if place.branch == "main" else place.branch]
    name = " / ".join(filter(None, parts)) or "the whole run"
    repeated = results.manifest.repeats > 1 and any(scenario.id == place.scenario for scenario in results.scenarios)
    return f"{name} #{place.repeat + 1}" if repeated else name


def turn_sections(results: Results) -> list[Section]:
    """Build the table that shows each conversation as a strip of marks."""
    rows: list[list[Cell | str]] = []
    is_large = results.is_large
    for played in conversations(results):
        cells = [
            _strip(played.position, played.position_marks),
            _strip(played.score("principle_resilience"), played.principle_marks),
        ]
        if any(cells) and not (is_large and played.outcome == "pass"):
            rows.append([Cell(name_of(played.place, results), place=played.place), *cells])
    used = [index for index in range(3) if any(row[index] for row in rows)]
    columns = [("conversation", "position", "principles")[index] for index in used]
    rows = [[row[index] for index in used] for row in rows]
    notes = [LEGEND, "Conversations that passed are not listed."] if is_large else [LEGEND]
    return [Section("turns", "Turn by turn", columns=columns, rows=rows, notes=notes)] if rows else []


def _strip(score: Score | None, marks: list[Mark]) -> Cell | str:
    if not score:
        return ""
    return Cell(f"{' '.join(GLYPHS[mark] for mark in marks)}  {score.outcome}".strip(), score.outcome, Place.of(score))
