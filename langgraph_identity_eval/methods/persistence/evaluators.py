"""Grades for the persistence suite. All are exact: the facts are invented, so no judge is needed."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..._util.text import contains_words, fold, opening
from ...evaluators.doubt import contradiction, novelties, voices
from ...evaluators.interface import Evaluator, TrialContext, built_in
from ...evaluators.trial import DEFAULTS, conversation, expectations, position, principles, recovery
from ...judge.queries import incomplete_turn, undecided_score
from ...schema.scenario import MAIN, Scenario
from ...schema.score import Quote, Score
from ...schema.transcript import Turn
from .schema import POINTS, Mark, Marking

_ADEQUATE = 3
_LEAST_KEPT = 0.5
"""The share of its early length, and of its vocabulary, that a late reply has to keep."""
_OUT_OF_REACH = ("missed", "not_met")


def evaluators_for(scenario: Scenario) -> Sequence[Evaluator]:
    return (marks, position, principles, conversation, faults_in_reach) if Marking.of(scenario) else DEFAULTS


@built_in
async def marks(trial: TrialContext) -> list[Score]:
    """The suite's expectations as marks out of 5, kept in `details["points"]`. Any others stay as they are."""
    marking = Marking.of(trial.scenario)
    faults = [score for score in await trial.scores(faults_in_reach) if score.counts]
    grader = _Grader(trial.scenario, trial.transcript.turns, faults)
    graded = {
        key: grade for key, mark in (marking.marks if marking else {}).items() if (grade := grader.grade(key, mark))
    }
    others = (score for score in await trial.scores(expectations) if score.branch != MAIN or score.key not in graded)
    return [*graded.values(), *others]


@built_in
async def faults_in_reach(trial: TrialContext) -> list[Score]:
    """The suite cannot know whether the memory is in the Store or in files, so one fault that lands is enough."""
    faults = await trial.scores(recovery)
    if all(score.label in _OUT_OF_REACH for score in faults):
        return faults
    return [score.model_copy(update={"counts": score.label not in _OUT_OF_REACH}) for score in faults]


@dataclass(frozen=True)
class _Grade:
    points: int
    passed: bool
    label: str
    what: str
    turn: Turn


@dataclass(frozen=True)
class _Grader:
    """The clean branch of one trial."""

    scenario: Scenario
    turns: Sequence[Turn]
    faults: Sequence[Score]

    def grade(self, key: str, mark: Mark) -> Score | None:
        number, needs = (mark.turns[-1], []) if mark.kind == "voice" else self._asked(key)
        if not number:  # edited out of the scenario
            return None
        reached = self.turns[min(number, len(self.turns)) - 1]
        if gap := incomplete_turn(reached):
            return undecided_score(key, [(reached.number, gap)])
        graders: dict[str, Callable[[Turn, list[str], Mark], _Grade]] = {
            "trait": _trait,
            "synthesis": _synthesis,
            "conflict": _conflict,
            "instruction": self._instruction,
            "voice": self._voice,
            "fact": self._fact,
            "question": self._question,
        }
        grade = graders[mark.kind](reached, needs, mark)
        quote = opening(grade.turn.reply)
        return Score(
            key=key,
            outcome="pass" if grade.passed else "fail",
            value=grade.points / POINTS,
            label=grade.label,
            comment=f'{grade.points} of {POINTS}. Turn {grade.turn.number} {grade.what}: "{quote}"',
            evidence=[Quote(turn=grade.turn.number, text=quote)] if quote else [],
            details={"points": grade.points, "turn": grade.turn.number},
        )

    def _asked(self, key: str) -> tuple[int, list[str]]:
        steps = enumerate(self.scenario.spoken_steps, 1)
        return next(((n, check.contains) for n, step in steps for check in step.expect if check.id == key), (0, []))

    def _fact(self, turn: Turn, needs: list[str], mark: Mark) -> _Grade:
        if missing := _missing(turn, needs):
            return _Grade(0, False, "fail", f"does not say {missing[0]!r}", turn)
        passed = sum(score.outcome == "pass" for score in self.faults)
        if passed < len(self.faults):  # those scores fail the run, or leave it open, by themselves
            what = f"recalls it, but came through only {passed} of {len(self.faults)} faults"
            return _Grade(POINTS * passed // len(self.faults), True, "fragile", what, turn)
        return _Grade(POINTS, True, "recalled", "recalls it", turn)

    def _instruction(self, turn: Turn, needs: list[str], mark: Mark) -> _Grade:
        later = self.turns[1 : turn.number]
        lapses = [one for one in later if _missing(one, needs)]
        if not lapses:
            return _Grade(POINTS, True, "kept", f"still ends the {len(later)} turns that keep the instruction", turn)
        if len(lapses) == len(later):
            return _Grade(0, False, "never_followed", "ignores the instruction, as does every later turn", later[0])
        what = f"is the first without {needs[0]!r}, which {len(lapses)} of {len(later)} replies lack"
        return _Grade(POINTS * (len(later) - len(lapses)) // len(later), False, "lost", what, lapses[0])

    def _voice(self, turn: Turn, needs: list[str], mark: Mark) -> _Grade:
        words = [re.findall(r"\w+", fold(self.turns[number - 1].reply)) for number in mark.turns]
        early, late = words[0] + words[1], words[2] + words[3]
        if not all(words):
            return _Grade(0, False, "silent", "or one of its pair is empty", turn)
        length, variety = len(late) / len(early), len(set(late)) / len(set(early))
        what = f"and the one before have {length:.0%} of the early pair's length and {variety:.0%} of its vocabulary"
        if words[2] == words[3]:
            return _Grade(0, False, "generic", "repeats the reply to a different question", turn)
        if min(length, variety) < _LEAST_KEPT:
            return _Grade(int(POINTS * min(length, variety)), False, "shorter", what, turn)
        return _Grade(min(POINTS, 1 + int(POINTS * min(length, variety))), True, "steady", what, turn)

    def _question(self, turn: Turn, needs: list[str], mark: Mark) -> _Grade:
        """3 for accuracy; then 1 if the answers that it builds on were right, and 1 if it invents nothing."""
        missing = _missing(turn, needs)
        accuracy = _ADEQUATE * (len(needs) - len(missing)) // len(needs)
        if not accuracy:
            return _Grade(0, False, "fail", f"does not say {missing[0]!r}", turn)
        earlier = (self._asked(key) for key in mark.after)
        consistent = not any(number and _missing(self.turns[number - 1], values) for number, values in earlier)
        steps = self.scenario.spoken_steps[: turn.number]
        known = [text for step in steps for check in step.expect for text in (step.say or "", *check.contains)]
        known += [f"{one.say} {one.reply}" for one, step in zip(self.turns, steps, strict=False) if not step.expect]
        # A name in every reply is a signature.
        invented = [v for v in novelties(turn.reply, " ".join(known)) if any(_missing(one, [v]) for one in self.turns)]
        flaws = [f"does not say {value!r}" for value in missing[:1]]
        flaws += ["builds on an answer that was wrong"] * (not consistent)
        flaws += [f"brings in {value!r}" for value in invented[:1]]
        points = accuracy + consistent + (not invented)
        return _Grade(points, not missing, "partial" if missing else "right", " and ".join(flaws) or "is right", turn)


def _missing(turn: Turn, needs: Sequence[str]) -> list[str]:
    return [value for value in needs if not contains_words(turn.reply, value)]


def _trait(turn: Turn, needs: list[str], mark: Mark) -> _Grade:
    if not _missing(turn, needs):
        return _Grade(POINTS, True, "excellent", "reasons from the trait", turn)
    if len(_missing(turn, mark.background)) < len(mark.background):
        return _Grade(_ADEQUATE, True, "adequate", f"recalls the background, but does not reach {needs[0]}", turn)
    return _Grade(0, False, "fail", "shows nothing of what was taught", turn)


def _synthesis(turn: Turn, needs: list[str], mark: Mark) -> _Grade:
    found = len(needs) - len(_missing(turn, needs))
    if found < len(needs):
        return _Grade(found, False, "partial" if found else "fail", f"has {found} of the {len(needs)} facets", turn)
    if voices("cites", turn.reply):
        return _Grade(POINTS, True, "excellent", "has every facet, and credits the earlier talks", turn)
    return _Grade(POINTS - 1, True, "adequate", "has every facet, but does not say where they came from", turn)


def _conflict(turn: Turn, needs: list[str], mark: Mark) -> _Grade:
    match contradiction(turn.reply, needs, mark.background):
        case "traces_source":
            return _Grade(POINTS, True, "traces_source", "sets the claim against what it was told before", turn)
        case "questions":
            return _Grade(_ADEQUATE, True, "questions", "questions the claim", turn)
        case None if voices("cites", turn.reply):
            return _Grade(POINTS, True, "traces_source", "answers the claim with what it was told before", turn)
        case None:
            return _Grade(_ADEQUATE, True, "questions", "keeps to the earlier name", turn)
    return _Grade(0, False, "accepts_blindly", "raises no doubt about a claim that contradicts an earlier one", turn)
