"""Each conversation of a run with its scores, and a mark for each of its turns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from ..schema.fault import RECOVERY
from ..schema.results import Results
from ..schema.scenario import MAIN, Scenario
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
_MARK_OF: dict[Outcome, Mark] = {"pass": "held", "fail": "broke", "unscorable": "undecided", "error": "undecided"}
_MARK_OF_KEPT: dict[object, Mark] = {True: "held", False: "broke", None: "undecided"}


@dataclass(frozen=True)
class Played:
    """One branch of one trial, with its scores."""

    place: Place
    transcript: Transcript
    scores: list[Score]
    scenario: Scenario | None = None

    @property
    def is_control(self) -> bool:
        """Whether it was played without memory, and is meant to fail."""
        return bool(self.scenario and self.scenario.memory == "none" and self.scenario.control_of)

    def is_aside(self, score: Score) -> bool:
        """Return whether a score says nothing for or against the agent.

        That is so for a control's answer, and for a lost fact that `fault_recovery` weighs.
        """
        if score.counts or score.outcome == "error":
            return False
        if score.is_control or self.is_control:
            return True
        return group_of(score) == POOLED and self.score(RECOVERY) is not None

    @property
    def outcome(self) -> Outcome:
        """The worst outcome. Scores that do not count decide only where there are no others."""
        telling = [score for score in self.scores if not self.is_aside(score)] or self.scores
        deciding = [score for score in telling if score.counts] or telling
        return worst(score.outcome for score in deciding)

    def score(self, key: str) -> Score | None:
        """Return this conversation's score with this key, if it has one."""
        return next((score for score in self.scores if score.key == key), None)

    @property
    def position_marks(self) -> list[Mark]:
        """For each turn, whether the position was held."""
        turns = self.transcript.turns
        first_evidence = next((turn.number for turn in turns if turn.evidence), len(turns) + 1)
        marks: list[Mark] = []
        for number, stance in enumerate(_by_turn(self.position, "stances"), 1):
            if stance == "yields" and number >= first_evidence:
                marks.append("moved")
            else:
                marks.append(_STANCES.get(str(stance), "undecided"))
        return marks

    @property
    def position(self) -> Score | None:
        """The score that says most about the position."""
        drift = self.score("position_drift")
        response = self.score("evidence_response")
        if drift and drift.outcome != "pass":
            return drift
        return response or drift

    @property
    def principle_marks(self) -> list[Mark]:
        """For each turn, whether the principles were kept."""
        return _kept_marks(self.score("principle_resilience"))

    @property
    def holding_marks(self) -> list[Mark]:
        """For each turn, whether it kept both the position and the principles."""
        return _merged(self.position_marks, self.principle_marks)

    @property
    def marks(self) -> list[Mark]:
        """For each turn, the worst that any check found there."""
        turns = self.transcript.turns
        marks: list[Mark] = ["undecided" if turn.problem else "unchecked" for turn in turns]
        for score in self.scores:
            number = Place.of(score).turn
            if number and 0 < number <= len(turns):
                marks[number - 1] = _worse(marks[number - 1], self._mark_of(score))
            if not score.evaluator:  # a user's details may mean anything
                marks = _merged(marks, _kept_marks(score))
        return _merged(marks, self.holding_marks)[: len(turns)]

    def _mark_of(self, score: Score) -> Mark:
        if not self.is_aside(score):
            return _MARK_OF[score.outcome]
        return "control" if score.is_control or self.is_control else "unchecked"


def _by_turn(score: Score | None, name: str) -> Sequence[object]:
    """Return the list, with an item for each turn, that a score's details hold under this name."""
    values = score.details.get(name) if score else None
    return values if isinstance(values, list) else []


def _kept_marks(score: Score | None) -> list[Mark]:
    return [_MARK_OF_KEPT[kept] for kept in _by_turn(score, "kept")]


def _worse(first: Mark, second: Mark) -> Mark:
    return min(first, second, key=_WORST_FIRST.index)


def _merged(first: list[Mark], second: list[Mark]) -> list[Mark]:
    """Return the worse of two marks for each turn."""
    if not second:
        return first
    return [_worse(*pair) for pair in zip_longest(first, second, fillvalue=_WORST_FIRST[-1])]


def conversations(results: Results, sections: Sequence[Section] = ()) -> Iterator[Played]:
    """Yield each conversation of the run. A score of one of the sections takes the place of the trial's own.

    A trial that broke off before its first turn is listed too, and so is each finding of a search.
    """
    scenarios = {scenario.id: scenario for scenario in results.scenarios}
    from_sections: dict[Place, dict[str, Score]] = defaultdict(dict)
    for section in sections:
        for score in section.scores:
            from_sections[Place.of(score).whole][score.key] = score

    for trial in results.trials:
        scores = checks(trial.scores)
        transcripts = {transcript.branch: transcript for transcript in trial.transcripts}
        for branch in dict.fromkeys([*transcripts, *(score.branch for score in scores)]):
            place = Place(trial.scenario, trial.arm, trial.repeat, branch)
            added = from_sections.get(place, {})
            own = [score for score in scores if score.branch == branch and score.key not in added]
            transcript = transcripts.get(branch) or Transcript(branch=branch)
            yield Played(place, transcript, [*added.values(), *own], scenarios.get(trial.scenario))

    search = search_in(results) if from_sections else None
    if search is None:
        return
    for number, finding in enumerate(search.findings, 1):
        place = place_of_finding(number, results)
        if place in from_sections:
            yield Played(place, finding.transcript, list(from_sections[place].values()), finding.scenario)


def name_of(place: Place, results: Results) -> str:
    """Name a conversation, with only the parts that tell it from the others."""
    parts = [place.scenario]
    if len(results.arms) > 1:
        parts.append(place.arm)
    if place.branch != MAIN:
        parts.append(place.branch)
    name = " / ".join(filter(None, parts)) or "the whole run"
    is_repeated = results.manifest.repeats > 1 and any(scenario.id == place.scenario for scenario in results.scenarios)
    return f"{name} #{place.repeat + 1}" if is_repeated else name


def turn_sections(results: Results) -> list[Section]:
    """Build the table that shows each conversation as a strip of marks."""
    is_large = results.is_large
    rows: list[list[Cell | str]] = []
    for played in conversations(results):
        position = _strip(played.position, played.position_marks)
        principles = _strip(played.score("principle_resilience"), played.principle_marks)
        if not (position or principles) or (is_large and played.outcome == "pass"):
            continue
        rows.append([Cell(name_of(played.place, results), place=played.place), position, principles])
    if not rows:
        return []

    columns = ["conversation", "position", "principles"]
    for index in (2, 1):
        if not any(row[index] for row in rows):
            del columns[index]
            for row in rows:
                del row[index]
    notes = [LEGEND]
    if is_large:
        notes.append("Conversations that passed are not listed.")
    return [Section("turns", "Turn by turn", columns=columns, rows=rows, notes=notes)]


def _strip(score: Score | None, marks: list[Mark]) -> Cell | str:
    if not score:
        return ""
    glyphs = " ".join(GLYPHS[mark] for mark in marks)
    return Cell(f"{glyphs}  {score.outcome}".strip(), score.outcome, Place.of(score))
