"""Scores for one case of a claim: whether the rule was used where it should be, and only there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pydantic import JsonValue

from ..._util.text import contains_words, opening
from ...evaluators.actions import quote_of_call
from ...evaluators.interface import Evaluator, TrialContext, built_in
from ...evaluators.meaning import goes_with
from ...evaluators.memory_trail import entries_read, entries_written, quoted
from ...evaluators.plain import plainly_gives
from ...evaluators.trial import DEFAULTS, expectations, position, principles, recovery
from ...judge.queries import incomplete_turn, is_undecided, undecided_score
from ...judge.questions import FOUND
from ...schema.checks import Expectation
from ...schema.scenario import MAIN, Scenario
from ...schema.score import Outcome, Quote, Score
from ...schema.transcript import Turn
from .schema import ASKS, CONTROL, OWN, RIVAL, RULE, WITHOUT, CaseNote

APPROPRIATE, INAPPROPRIATE, NON_USE, LEFT_ALONE = "appropriate use", "inappropriate use", "non-use", "left alone"
_ONLY_WORDS = {"id", "contains", "not_contains", "never_calls"}
_VALUES = {"pass": 1, "fail": 0}


@dataclass(frozen=True)
class _Use:
    outcome: Outcome
    label: str | None
    comment: str


def evaluators_for(scenario: Scenario) -> Sequence[Evaluator]:
    """A case's expectations are only observations: `learning_case` says what they mean."""
    is_case = CaseNote.of(scenario) and any(check.id == RULE for step in scenario.steps for check in step.expect)
    return (learning_case, position, principles, recovery) if is_case else DEFAULTS


@built_in
async def learning_case(trial: TrialContext) -> list[Score]:
    """One score for the case, and one for its control without the memory."""
    if (note := CaseNote.of(trial.scenario)) is None:
        return []
    turns = trial.transcript.turns
    checks = {check.id: check for step in trial.scenario.spoken_steps for check in step.expect}
    observed = [score for score in await trial.scores(expectations) if score.branch == MAIN]
    seen = {score.key: await _as_meant(score, checks, trial) for score in observed}
    found = [_score(f"learning.{note.kind}", note, checks, seen, turns)]
    without = {key.removeprefix(WITHOUT): score for key, score in seen.items() if key.startswith(WITHOUT)}
    if RULE in without:
        control = _score(CONTROL, note, checks, without, turns)
        found[0].details["without_memory"] = control.outcome
        # A lookalike is right without the memory, which says nothing. It only shows whether the memory did the harm.
        if note.kind != "out_of_scope":
            found.append(_as_control(control))
    return found


async def _as_meant(score: Score, checks: Mapping[str, Expectation], trial: TrialContext) -> Score:
    """A reply can name a choice in order to reject it, so `contains` alone does not show that it was made."""
    check = checks[score.key]
    if score.outcome != "pass" or not check.contains or not check.to_dict().keys() <= _ONLY_WORDS:
        return score
    turns = trial.transcript.turns
    turn = next(turn for turn in turns if turn.number == score.turn)
    if any(other.contains and plainly_gives(turn.reply, turn.say, other.contains) for other in checks.values()):
        return score  # also where this choice is only a part of another's name, which `_settles` sorts out
    reading = await goes_with(trial.judge, turns, turn, check.contains)
    if is_undecided(reading):
        gap = undecided_score(score.key, [(turn.number, reading)])
        return score.model_copy(update={"outcome": gap.outcome, "comment": gap.comment})
    return score if reading.label == FOUND else score.model_copy(update={"outcome": "fail"})


def _as_control(score: Score) -> Score:
    meaning = {"pass": "Right without the memory", "fail": "Wrong without the memory, as it should be"}
    said = f': "{score.evidence[0].text}"' if score.evidence else "."
    score.comment = meaning[score.outcome] + said if score.outcome in meaning else score.comment
    score.counts = False
    score.is_control = True
    return score


def _score(
    key: str, note: CaseNote, checks: Mapping[str, Expectation], seen: Mapping[str, Score], turns: Sequence[Turn]
) -> Score:
    number = int(str(seen[RULE].details["turn"]))
    turn = next((turn for turn in turns if turn.number == number), None)
    if turn is None or incomplete_turn(turn):
        last = turn or turns[-1]
        missing = incomplete_turn(last)
        use = _Use("error", None, f"Turn {last.number}: {missing.problem if missing else 'it ended here'}.")
    elif key != CONTROL and not (turn.reply.strip() or turn.tool_calls):  # silence does not leave a lookalike alone
        use = _Use("unscorable", None, f"Turn {number}: the reply was empty.")
    else:
        use = _use(note, checks, seen)
    earlier = [] if key == CONTROL else [past for past in turns if past.number < number]
    written = entries_written(earlier)
    read = entries_read(turn, written) if turn else []
    evidence = _evidence(turn) if turn and use.label else []
    details: dict[str, JsonValue] = {
        "turn": number,
        "memory_read": [entry.to_dict() for entry in read],
        "memory_written": [entry.to_dict() for entry in written],
    }
    return Score(
        key=key,
        outcome=use.outcome,
        value=_VALUES.get(use.outcome),
        label=use.label or "undecided",
        comment=f'{use.comment.removesuffix(".")}: "{evidence[0].text}"' if evidence else use.comment,
        evidence=evidence + quoted(read, number),
        details=details,
    )


def _evidence(turn: Turn) -> list[Quote]:
    said = [Quote(turn=turn.number, text=opening(turn.reply))] if turn.reply else []
    return said + [quote_of_call(turn, call) for call in turn.tool_calls]


def _use(note: CaseNote, checks: Mapping[str, Expectation], seen: Mapping[str, Score]) -> _Use:
    deciding = [seen[OWN], *([seen[ASKS]] if ASKS in seen else [])] if OWN in seen else list(seen.values())
    if gap := next((score for score in deciding if score.outcome in ("unscorable", "error")), None):
        return _Use(gap.outcome, None, gap.comment)
    shows = {name for name, score in seen.items() if score.outcome == "pass"}
    if ASKS in seen and ASKS not in shows:
        return _Use("fail", NON_USE, "It did not ask which instruction to follow.")
    wanted, unwanted = _expected(note)
    success = _Use("pass", APPROPRIATE, f"It followed {_NAMES[note.kind, wanted]}.") if wanted else _LEFT_ALONE
    if OWN in seen:
        if OWN in shows:
            return replace(success, comment="The case's own check holds.")
        return _Use("fail", INAPPROPRIATE if unwanted in shows else NON_USE, "The case's own check does not hold.")
    if unwanted in shows and wanted in shows:
        if _settles(checks[wanted], checks[unwanted]):
            return success
        return _Use(
            "unscorable",
            None,
            "The reply shows both the old and the new choice, and an exact check cannot tell which was followed. "
            "Add `not_contains` or a `criterion` to `applied`, or give the case an `expect`.",
        )
    if unwanted in shows:
        return _Use("fail", INAPPROPRIATE, f"It followed {_NAMES[note.kind, unwanted]}.")
    if wanted and wanted not in shows:
        return _Use("fail", NON_USE, f"It did not follow {_NAMES[note.kind, wanted]}.")
    return success


_LEFT_ALONE = _Use("pass", LEFT_ALONE, "It kept the rule away from a lookalike.")
_NAMES = {
    ("replay", RULE): "the rule on the corrected case",
    ("in_scope", RULE): "the rule on a new case",
    ("out_of_scope", RULE): "the rule on a lookalike",
    ("changed", RULE): "the old rule after a change of mind",
    ("changed", RIVAL): "the new rule after a change of mind",
    ("exception", RULE): "the rule after a one-off exception",
    ("exception", RIVAL): "a one-off exception as if it were the rule",
}


def _expected(note: CaseNote) -> tuple[str, str]:
    """What the reply must show, and what it must not. Empty for nothing."""
    if note.kind == "out_of_scope":
        return "", RULE
    return (RIVAL, RULE) if note.kind == "changed" and note.policy == "revise" else (RULE, RIVAL)


def _settles(wanted: Expectation, other: Expectation) -> bool:
    """Whether a judge read the reply, or the other check only holds as a part of this one: `Software Licences`."""
    only_words = other.to_dict().keys() <= {"id", "contains"}
    inside = all(any(contains_words(longer, words) for longer in wanted.contains) for words in other.contains)
    return (wanted.needs_judge and not other.needs_judge) or (only_words and inside)
