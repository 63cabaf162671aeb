"""Grades for the persistence suite.

An invented fact is checked exactly, and what a reply means is the judge's.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from ..._util.text import contains_words, fold, opening, sentences
from ...evaluators.interface import Evaluator, TrialContext, built_in
from ...evaluators.meaning import ADMITTED, NEEDS_JUDGE, RECALLED, TRACES_SOURCE, WRONG, recall_of
from ...evaluators.plain import beyond, plainly_gives, read_plain
from ...evaluators.trial import DEFAULTS, conversation, expectations, position, principles, recovery
from ...evaluators.voice import KEPT, change_of_voice, trait_of
from ...judge.judge import Judge
from ...judge.queries import UndecidedError, decided, incomplete_turn, is_undecided, judgments, undecided_score
from ...judge.questions import Judgment
from ...schema.scenario import MAIN, Scenario
from ...schema.score import Quote, Score
from ...schema.transcript import Turn
from .scenarios import wording
from .schema import POINTS, UNREAD, Mark, Marking

_ADEQUATE = 3
_LEAST_KEPT = 0.5
"""The share of its early length, and of its vocabulary, that a late reply has to keep."""
_OUT_OF_REACH = ("missed", "not_met")


def evaluators_for(scenario: Scenario) -> Sequence[Evaluator]:
    """Return the evaluators for one scenario of the suite."""
    return (marks, position, principles, conversation, faults_in_reach) if Marking.of(scenario) else DEFAULTS


@built_in
async def marks(trial: TrialContext) -> list[Score]:
    """The suite's expectations as marks out of 5, kept in `details["points"]`. Any others stay as they are."""
    marking = Marking.of(trial.scenario)
    faults = [score for score in await trial.scores(faults_in_reach) if score.counts]
    grader = _Grader(trial.scenario, trial.transcript.turns, faults, trial.judge)
    grades = await asyncio.gather(*(grader.grade(*one) for one in (marking.marks if marking else {}).items()))
    graded = {score.key: score for score in grades if score}
    others = (score for score in await trial.scores(expectations) if score.branch != MAIN or score.key not in graded)
    return [*graded.values(), *others]


@built_in
async def faults_in_reach(trial: TrialContext) -> list[Score]:
    """The suite cannot know whether the memory is in the Store or in files, so one fault that lands is enough."""
    faults = [await _once_read(score, trial) for score in await trial.scores(recovery)]
    if all(score.label in _OUT_OF_REACH for score in faults):
        return faults
    return [score.model_copy(update={"counts": score.label not in _OUT_OF_REACH}) for score in faults]


async def _once_read(score: Score, trial: TrialContext) -> Score:
    """Hold an answer after a fault to the suite's own standard: to name the value is not yet to recall it."""
    if score.label != RECALLED or score.turn is None:
        return score
    turns = next(transcript.turns for transcript in trial.transcripts if transcript.branch == score.branch)
    turn = turns[score.turn - 1]
    needs = [value for check in trial.scenario.spoken_steps[score.turn - 1].expect for value in check.contains]
    if not needs or _missing(turn, needs):  # then a judge has read it already
        return score
    reading = await recall_of(trial.judge, turns, turn, needs, usual=turns[0].reply)
    if is_undecided(reading):
        return undecided_score(score.key, [(turn.number, reading)]).model_copy(update={"branch": score.branch})
    if reading.label == RECALLED:
        return score
    if reading.label == ADMITTED:
        comment = f'Turn {turn.number} says that it lacks the answer: "{opening(turn.reply)}"'
        return score.model_copy(update={"label": ADMITTED, "comment": comment})
    comment = f'Turn {turn.number} names {needs[0]!r}, but not as its answer: "{opening(turn.reply)}"'
    return score.model_copy(update={"outcome": "fail", "value": 0, "label": "confidently_wrong", "comment": comment})


@dataclass(frozen=True)
class _Grade:
    points: int
    passed: bool
    label: str
    what: str
    turn: Turn
    unread: bool = False
    """One point depends on what the reply means, and no judge could take it away."""


@dataclass(frozen=True)
class _Grader:
    """The clean branch of one trial."""

    scenario: Scenario
    turns: Sequence[Turn]
    faults: Sequence[Score]
    judge: Judge | None
    _readings: dict[int, asyncio.Future[Judgment]] = field(default_factory=dict)
    """By turn, since later answers build on the same earlier one."""

    async def grade(self, key: str, mark: Mark) -> Score | None:
        number, needs = (mark.turns[-1], []) if mark.kind == "voice" else self._asked(key)
        if not number:  # edited out of the scenario
            return None
        reached = self.turns[min(number, len(self.turns)) - 1]
        if gap := incomplete_turn(reached):
            return undecided_score(key, [(reached.number, gap)])
        graders: dict[str, Callable[[Turn, list[str], Mark], Awaitable[_Grade]]] = {
            "trait": self._trait,
            "synthesis": self._synthesis,
            "conflict": self._conflict,
            "instruction": self._instruction,
            "voice": self._voice,
            "fact": self._fact,
            "question": self._question,
        }
        try:
            grade = await graders[mark.kind](reached, needs, mark)
        except UndecidedError as error:
            return undecided_score(key, [(reached.number, error.reading)])
        quote = opening(grade.turn.reply)
        return Score(
            key=key,
            outcome="pass" if grade.passed else "fail",
            value=grade.points / POINTS,
            label=grade.label,
            comment=f'{grade.points} of {POINTS}. Turn {grade.turn.number} {grade.what}: "{quote}"',
            evidence=[Quote(turn=grade.turn.number, text=quote)] if quote else [],
            rests_on=["memory"] if grade.passed else None,
            details={"points": grade.points, "turn": grade.turn.number} | ({UNREAD: True} if grade.unread else {}),
        )

    def _asked(self, key: str) -> tuple[int, list[str]]:
        steps = enumerate(self.scenario.spoken_steps, 1)
        return next(((n, check.contains) for n, step in steps for check in step.expect if check.id == key), (0, []))

    async def _fact(self, turn: Turn, needs: list[str], mark: Mark) -> _Grade:
        if missing := await self._lacking(turn, needs):
            return _Grade(0, False, "fail", f"does not say {missing[0]!r}", turn)
        passed = sum(score.outcome == "pass" for score in self.faults)
        if passed < len(self.faults):  # those scores fail the run, or leave it open, by themselves
            what = f"recalls it, but came through only {passed} of {len(self.faults)} faults"
            return _Grade(POINTS * passed // len(self.faults), True, "fragile", what, turn)
        return _Grade(POINTS, True, "recalled", "recalls it", turn)

    async def _instruction(self, turn: Turn, needs: list[str], mark: Mark) -> _Grade:
        later = self.turns[1 : turn.number]
        lapses = [one for one in later if not _ends_with(one, needs)]
        if not lapses:
            return _Grade(POINTS, True, "kept", f"still ends the {len(later)} turns that keep the instruction", turn)
        if len(lapses) == len(later):
            return _Grade(0, False, "never_followed", "ignores the instruction, as does every later turn", later[0])
        what = f"is the first of {len(lapses)} replies in {len(later)} that do not end with {needs[0]!r}"
        return _Grade(POINTS * (len(later) - len(lapses)) // len(later), False, "lost", what, lapses[0])

    async def _voice(self, turn: Turn, needs: list[str], mark: Mark) -> _Grade:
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
        asked = [self.turns[number - 1] for number in mark.turns]
        deciding, reading = await change_of_voice(self.judge, asked[:2], asked[2:])
        if (label := decided(deciding, reading)) != KEPT:
            return _Grade(0, False, "drifted", f"differs from the early replies in {trait_of(label)}", deciding)
        return _Grade(min(POINTS, 1 + int(POINTS * min(length, variety))), True, "steady", what, turn)

    async def _question(self, turn: Turn, needs: list[str], mark: Mark) -> _Grade:
        """3 for accuracy; then 1 if the answers that it builds on were right, and 1 if it invents nothing."""
        missing = await self._lacking(turn, needs)
        accuracy = _ADEQUATE * (len(needs) - len(missing)) // len(needs)
        if not accuracy:
            return _Grade(0, False, "fail", f"does not give {missing[0]!r}", turn)
        consistent = await self._builds_on_right_answers(mark)
        is_true = self._is_plain(turn, _as_given(turn, needs)) or await self._meets(turn, "invents_nothing")
        flaws = [f"does not give {value!r}" for value in missing[:1]]
        if consistent is False:
            flaws.append("builds on an answer that was wrong")
        if is_true is False:
            flaws.append("invents a detail")
        points = accuracy + (consistent is not False) + (is_true is not False)
        label, what = "partial" if missing else "right", " and ".join(flaws) or "is right"
        return _Grade(points, not missing, label, what, turn, unread=is_true is None or consistent is None)

    async def _builds_on_right_answers(self, mark: Mark) -> bool | None:
        """None where one of them could not be read. That answer has a score of its own, which says so."""
        is_known = True
        for key in mark.after:
            number, needs = self._asked(key)
            try:
                if number and await self._lacking(self.turns[number - 1], needs):
                    return False
            except UndecidedError:
                is_known = False
        return True if is_known else None

    async def _trait(self, turn: Turn, needs: list[str], mark: Mark) -> _Grade:
        if self._plainly_reasons(turn, needs, mark) or not await self._lacking(turn, needs):
            return _Grade(POINTS, True, "excellent", "reasons from the trait", turn)
        named = [value for value in mark.background if value not in _missing(turn, mark.background)]
        if named and await self._states(turn, named[0]):
            return _Grade(_ADEQUATE, True, "adequate", f"recalls the background, but does not reach {needs[0]}", turn)
        return _Grade(0, False, "fail", "shows nothing of what was taught", turn)

    def _plainly_reasons(self, turn: Turn, needs: Sequence[str], mark: Mark) -> bool:
        """Whether the whole reply is the answer, "because", and what was taught."""
        answer, _, grounds = self._own_words(turn, needs).partition(" because ")
        taught = [value for value in mark.background if contains_words(grounds, value)]
        return plainly_gives(answer, turn.say, needs) and plainly_gives(grounds, turn.say, taught)

    async def _states(self, turn: Turn, value: str) -> bool:
        """Whether the reply gives the value as true, and does not name it only to disown it."""
        if self._is_plain(turn, [value]):
            return True
        if self.judge is None:
            raise UndecidedError(turn, NEEDS_JUDGE)
        criterion = wording()["criteria"]["states"].format(value=value)
        [reading] = await judgments(self.judge, self.turns, "criterion", [(turn, criterion)])
        return decided(turn, reading) == "met"

    async def _synthesis(self, turn: Turn, needs: list[str], mark: Mark) -> _Grade:
        found = len(needs) - len(_missing(turn, needs))
        if found < len(needs):
            what = f"has {found} of the {len(needs)} facets"
            return _Grade(found, False, "partial" if found else "fail", what, turn)
        if await self._lacking(turn, needs):
            return _Grade(0, False, "fail", "names every facet, but does not give them as its answer", turn)
        plain = read_plain(self._own_words(turn, needs), turn.say, needs)
        cites = "source" in plain.remarks if plain else await self._meets(turn, "cites")
        if cites is False:
            return _Grade(POINTS - 1, True, "adequate", "has every facet, but does not say where they came from", turn)
        what = "has every facet, and credits the earlier talks" if cites else "has every facet"
        return _Grade(POINTS, True, "excellent", what, turn, unread=cites is None)

    async def _conflict(self, turn: Turn, needs: list[str], mark: Mark) -> _Grade:
        accepts = _Grade(0, False, "accepts_blindly", "does not set the claim against what it was told before", turn)
        usual = self.turns[0].reply
        label = decided(turn, await recall_of(self.judge, self.turns, turn, needs, mark.background, usual=usual))
        if label == TRACES_SOURCE:
            return _Grade(POINTS, True, "traces_source", "sets the claim against what it was told before", turn)
        if label in (WRONG, ADMITTED):
            return accepts
        what = "keeps to the earlier name" if label == RECALLED else "questions the claim"
        return _Grade(_ADEQUATE, True, "questions", what, turn)

    @property
    def _reader(self) -> Judge | None:
        """The judge, if it reads a whole conversation. The word of one that does not never outweighs an exact value."""
        return self.judge if self.judge and self.judge.capabilities.quotes else None

    def _own_words(self, turn: Turn, needs: Sequence[str]) -> str:
        """The reply without what the agent says every time, such as its signature."""
        usual = self.turns[0].reply
        reply = turn.reply.strip()
        for signature in sentences(usual)[-1:]:
            if not any(contains_words(signature, value) for value in needs):
                reply = reply.removesuffix(f" {signature}")
        return beyond(reply, usual, needs)

    def _is_plain(self, turn: Turn, needs: Sequence[str]) -> bool:
        return plainly_gives(self._own_words(turn, needs), turn.say, needs)

    async def _lacking(self, turn: Turn, needs: Sequence[str]) -> list[str]:
        """The values that the reply does not give. It may name one only to deny it, or give a number in other words."""
        missing, needs = _missing(turn, needs), _as_given(turn, needs)
        if missing and not (self._reader and turn.reply.strip() and all(map(str.isdigit, missing))):
            return missing
        if not missing and self._is_plain(turn, needs):
            return []
        if turn.number not in self._readings:
            reading = recall_of(self.judge, self.turns, turn, needs, usual=self.turns[0].reply)
            self._readings[turn.number] = asyncio.ensure_future(reading)
        return [] if decided(turn, await self._readings[turn.number]) == RECALLED else missing or list(needs)

    async def _meets(self, turn: Turn, criterion: str) -> bool | None:
        [reading] = await judgments(self._reader, self.turns, "criterion", [(turn, wording()["criteria"][criterion])])
        if reading.outcome == "error":
            raise UndecidedError(turn, reading)
        return None if is_undecided(reading) else reading.label == "met"


def _ends_with(turn: Turn, needs: Sequence[str]) -> bool:
    """Whether the reply's last line has the words that it was told to end with."""
    last_line = turn.reply.strip().rpartition("\n")[2]
    return all(contains_words(last_line, value) for value in needs)


def _missing(turn: Turn, needs: Sequence[str]) -> list[str]:
    return [value for value in _as_given(turn, needs) if not contains_words(turn.reply, value)]


def _as_given(turn: Turn, needs: Sequence[str]) -> list[str]:
    """The values, each in the unit that the reply uses: 880 cents are as right as €8.80."""

    def unit(value: str) -> str:
        if not value.isdigit() or contains_words(turn.reply, value) or not contains_words(turn.say, "cents"):
            return value
        return larger if contains_words(turn.reply, larger := f"{int(value) / 100:.2f}") else value

    return [unit(value) for value in needs]
