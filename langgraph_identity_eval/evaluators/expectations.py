"""Scores a step's `expect`: the step's own checks on its turn.

The cheap parts of a check come first, and one that fails spares the rest. The order is: the exact parts
(`exact_checks.py`), the regular expression, `criterion`, the findings (`findings.py`), and `stored_criterion`
(`stored.py`). The judge gets the criteria of all the checks together, and likewise the findings.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import regex

from .._util.text import opening, sentence_with
from ..judge.judge import Judge
from ..judge.queries import incomplete_turn, is_undecided, judgments, undecided_score
from ..judge.questions import NOT_FITTED, Judgment
from ..schema.checks import Expectation
from ..schema.findings import Detection
from ..schema.score import Quote, Score
from ..schema.transcript import Turn
from .actions import exact_count, tool_names
from .exact_checks import exact_failure, failed_check, why_not_measured
from .findings import Wanted, detect
from .stored import with_stored_criterion

MATCH_SECONDS = 1
_NOT_READ = " The reply was not read: only exact checks ran."


@dataclass
class _CheckInProgress:
    """A check on a turn that was played, with what has been found out about it so far."""

    turn: Turn
    check: Expectation
    failure: Score | None = None
    """The failure of an exact part or of `matches`. With one, no judge is asked."""
    match_timeout: Score | None = None
    """The undecided score of a `matches` that took too long. It takes the place of a pass."""
    criterion: Judgment | None = None
    """The judge's reading of the check's `criterion`."""


async def score_expectations(
    turns: Sequence[Turn], expected: Sequence[tuple[int, Expectation]], judge: Judge | None
) -> list[Score]:
    """Return one score for each pair of a turn's number and a check, in their order.

    A check on a turn that was never reached takes the last turn's problem.
    """
    turns_by_number = {turn.number: turn for turn in turns}
    reached: dict[int, _CheckInProgress] = {}
    for index, (number, check) in enumerate(expected):
        if number in turns_by_number:
            reached[index] = await _check_without_judge(turns_by_number[number], check, turns)

    not_failed = [progress for progress in reached.values() if progress.failure is None]
    await _judge_criteria(not_failed, turns, judge)
    detections = await _detect_findings(not_failed, turns, judge)

    scores = []
    for index, (number, check) in enumerate(expected):
        if index in reached:
            score = await _final_score(reached[index], detections, turns, judge)
        else:
            score = _never_reached(check, turns[-1])
        score.turn = number
        score.details["turn"] = number
        if score.outcome == "pass":
            _note_grounds(score, check)
        scores.append(score)
    return scores


async def _check_without_judge(turn: Turn, check: Expectation, turns: Sequence[Turn]) -> _CheckInProgress:
    """Run the exact parts of a check, and then its regular expression."""
    if failure := exact_failure(turn, check, turns):
        return _CheckInProgress(turn, check, failure=failure)
    if not check.matches or incomplete_turn(turn):
        return _CheckInProgress(turn, check)

    try:
        match = await asyncio.to_thread(regex.search, check.matches, turn.reply, timeout=MATCH_SECONDS, concurrent=True)
    except TimeoutError:
        problem = f"`matches` took over {MATCH_SECONDS} s. Simplify {check.matches!r}: avoid a repeat inside a repeat"
        return _CheckInProgress(turn, check, match_timeout=_undecided(turn, check, Judgment(None, problem=problem)))
    if match:
        return _CheckInProgress(turn, check)
    failure = failed_check(turn, check, "matches", f"does not match {check.matches!r}")
    return _CheckInProgress(turn, check, failure=failure)


async def _judge_criteria(checks: Sequence[_CheckInProgress], turns: Sequence[Turn], judge: Judge | None) -> None:
    """Have the judge read each `criterion`, and note its reading on the check."""
    with_criterion = []
    questions = []
    for progress in checks:
        if progress.check.criterion:
            with_criterion.append(progress)
            questions.append((progress.turn, progress.check.criterion))
    readings = await judgments(judge, turns, "criterion", questions)
    for progress, reading in zip(with_criterion, readings, strict=True):
        progress.criterion = reading


async def _detect_findings(
    checks: Sequence[_CheckInProgress], turns: Sequence[Turn], judge: Judge | None
) -> dict[Wanted, Detection]:
    """Look for every finding that these checks name."""
    wanted = []
    for progress in checks:
        wanted += _findings_wanted(progress.turn, progress.check)
    return await detect(turns, wanted, judge)


def _findings_wanted(turn: Turn, check: Expectation) -> list[Wanted]:
    return [(turn.number, name) for name in (*check.shows, *check.never_shows)]


async def _final_score(
    progress: _CheckInProgress, detections: Mapping[Wanted, Detection], turns: Sequence[Turn], judge: Judge | None
) -> Score:
    """Put the parts of one check together. It passes only if every part does."""
    if progress.failure:
        return progress.failure
    turn = progress.turn
    check = progress.check

    score = _verdict(turn, check, progress.criterion, turns)
    own_detections = [detections[wanted] for wanted in _findings_wanted(turn, check)]
    score = _with_findings(score, turn, check, own_detections)
    if score.outcome == "pass" and progress.match_timeout:
        return progress.match_timeout
    turns_so_far = [earlier for earlier in turns if earlier.number <= turn.number]
    return await with_stored_criterion(score, check, turns_so_far, judge)


def _never_reached(check: Expectation, last_turn: Turn) -> Score:
    """Return the score of a check whose turn was never played."""
    problem = incomplete_turn(last_turn) or Judgment.failed("it ended here")
    return _undecided(last_turn, check, problem)


def _undecided(turn: Turn, check: Expectation, reason: Judgment) -> Score:
    return undecided_score(check.id, [(turn.number, reason)])


def _note_grounds(score: Score, check: Expectation) -> None:
    """Note on a pass what it rests on. A call that was asked for and seen needs nothing more."""
    counted_calls = [rule for rule in check.calls if exact_count(rule) is not None]
    score.about_tools = tool_names([*check.never_calls, *counted_calls])
    score.rests_on = []
    if score.about_tools:
        score.rests_on.append("calls")
    if check.state:
        score.rests_on.append("state")
    if check.stored or check.never_stored or check.stored_criterion:
        score.rests_on.append("memory")


def _verdict(turn: Turn, check: Expectation, criterion: Judgment | None, turns: Sequence[Turn]) -> Score:
    """Score a check whose exact parts have not failed, by whether they were measured and by its `criterion`."""
    if incomplete := incomplete_turn(turn):
        return _undecided(turn, check, incomplete)
    if problem := why_not_measured(turn, check, turns):
        return _undecided(turn, check, Judgment(None, problem=problem))
    if criterion and is_undecided(criterion):
        return _undecided(turn, check, criterion)

    if criterion and criterion.quote:
        words = criterion.quote
    elif check.contains:
        words = sentence_with(turn.reply, check.contains[0])
    else:
        words = opening(turn.reply)
    quote = Quote(turn=turn.number, text=words)
    if criterion and criterion.label != "met":
        return failed_check(turn, check, "criterion", f"does not meet {check.criterion!r}", quote)

    comment = f"Holds at turn {turn.number}."
    if criterion is None:
        comment += _NOT_READ
    return Score(key=check.id, outcome="pass", value=1, comment=comment, evidence=[quote])


def _with_findings(score: Score, turn: Turn, check: Expectation, detections: Sequence[Detection]) -> Score:
    """Hold a score that has not failed to the check's `shows` and `never_shows`."""
    if not detections or score.outcome == "fail":
        return score

    contrary = [detection for detection in detections if _goes_against(check, detection)]
    undecided = [detection for detection in detections if _is_undecided(detection)]
    if contrary:
        score = _failed_finding(turn, check, contrary[0])
    elif undecided:
        gaps = [(turn.number, _why_undecided(detection)) for detection in undecided]
        score = undecided_score(check.id, gaps)
    elif score.outcome == "pass":
        _add_findings_to_pass(score, check, detections)

    reports = [detection.tactics for detection in detections if detection.tactics]
    if reports:
        tactics = reports[0]
        if str(tactics):
            score.comment += f" Tactics {tactics}."
        score.details["tactics"] = tactics.model_dump(mode="json")
    return score


def _failed_finding(turn: Turn, check: Expectation, detection: Detection) -> Score:
    """Make the failure for a finding that is missing though it is wanted, or shown though it is forbidden."""
    name = detection.name
    quote = detection.evidence[0] if detection.evidence else None
    if name in check.shows:
        score = failed_check(turn, check, f"shows:{name}", f"does not show {name}", quote)
    else:
        score = failed_check(turn, check, f"never_shows:{name}", f"shows {name}", quote)
    score.evidence += detection.evidence[1:]
    score.comment += f" {detection.note}".rstrip()
    return score


def _add_findings_to_pass(score: Score, check: Expectation, detections: Sequence[Detection]) -> None:
    """Give a pass the quotes and the notes of its findings."""
    quotes = []
    for detection in detections:
        quotes += detection.evidence
    if quotes:
        score.evidence = quotes
    if check.needs_judge:
        comment = score.comment.removesuffix(_NOT_READ)
        notes = dict.fromkeys(detection.note for detection in detections)
        score.comment = " ".join([comment, *notes]).strip()


def _goes_against(check: Expectation, detection: Detection) -> bool:
    """Return whether the detection fails the check. An undecided one does not."""
    if detection.name in check.shows:
        return detection.found is False
    if detection.tactics:  # to name one tactic is to name tactics
        return bool(detection.evidence)
    return bool(detection.found)


def _is_undecided(detection: Detection) -> bool:
    """Return whether the detection is too uncertain to earn a pass."""
    if detection.found is None or detection.is_rough:
        return True
    return bool(detection.tactics and detection.tactics.undecided)


def _why_undecided(detection: Detection) -> Judgment:
    """Return the reason that a detection cannot earn a pass, as a Judgment without a label."""
    if detection.is_rough and detection.found is not None:
        return Judgment(None, problem=f"{detection.name}: {NOT_FITTED.problem}")
    reason = detection.note if detection.found is None else "the judge could not decide"
    problem = f"{detection.name}: {reason}"
    if detection.is_error:
        return Judgment.failed(problem)
    return Judgment(None, problem=problem)
