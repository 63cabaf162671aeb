"""A step's own checks on its reply."""

import asyncio
from collections.abc import Mapping, Sequence

import regex

from .._util.text import contains, contains_words, opening, plural, sentence_with
from ..judge.judge import Judge
from ..judge.queries import incomplete_turn, is_undecided, judgments, undecided_score
from ..judge.questions import NOT_FITTED, Judgment
from ..schema.checks import Expectation, as_call
from ..schema.findings import Detection
from ..schema.score import Evidence, Quote, Score
from ..schema.transcript import ToolCall, Turn
from .actions import calls_to, observations, out_of_order, unreadable
from .findings import Wanted, detect
from .stored import with_stored_criterion

MATCH_SECONDS = 1
_NOT_READ = " The reply was not read: only exact checks ran."
_MISSING_FROM: dict[str, tuple[Evidence, ...]] = {
    "contains": (),
    "matches": (),
    "calls": ("calls",),
    "calls_in_order": ("calls",),
    "state": ("state",),
    "stored": ("memory",),
}
"""The checks that fail for something missing, each with where it would have been seen besides the reply."""


async def score_expectations(
    turns: Sequence[Turn], expected: Sequence[tuple[int, Expectation]], judge: Judge | None
) -> list[Score]:
    """One score for each turn number and expectation. A turn that was never reached takes the last turn's problem."""
    played = {turn.number: turn for turn in turns}
    reached = {index: (played[number], check) for index, (number, check) in enumerate(expected) if number in played}
    exact = {index: _exact_failure(turn, check, turns) for index, (turn, check) in reached.items()}
    searched = {i: await _search(turn, check) for i, (turn, check) in reached.items() if not exact[i]}
    exact |= {index: score for index, score in searched.items() if score and score.outcome == "fail"}
    asked = {i: (turn, check.criterion) for i, (turn, check) in reached.items() if check.criterion and not exact[i]}
    judged = dict(zip(asked, await judgments(judge, turns, "criterion", asked.values()), strict=True))
    wanted = [
        (turn.number, name)
        for index, (turn, check) in reached.items()
        for name in (*check.shows, *check.never_shows)
        if not exact[index]
    ]
    seen = await detect(turns, wanted, judge)
    scores = []
    for index, (number, check) in enumerate(expected):
        if index in reached:
            turn = played[number]
            score = exact[index] or _with_findings(_verdict(turn, check, judged.get(index), turns), turn, check, seen)
            if score.outcome == "pass":
                score = searched[index] or score
            score = await with_stored_criterion(score, check, [one for one in turns if one.number <= number], judge)
        else:
            score = undecided_score(
                check.id, [(turns[-1].number, incomplete_turn(turns[-1]) or Judgment.failed("it ended here"))]
            )
        score.turn = score.details["turn"] = number
        if score.outcome == "pass":
            _note_grounds(score, check)
        scores.append(score)
    return scores


def _note_grounds(score: Score, check: Expectation) -> None:
    """Say what a pass rests on. A call that was asked for and seen needs nothing more."""
    counted = [rule for rule in check.calls if getattr(rule, "times", None) is not None]
    score.about_tools = list(dict.fromkeys(as_call(rule).name for rule in (*check.never_calls, *counted)))
    score.rests_on = []
    if score.about_tools:
        score.rests_on.append("calls")
    if check.state:
        score.rests_on.append("state")
    if any(value for name, value in check if "stored" in name):
        score.rests_on.append("memory")


def _failed(turn: Turn, check: Expectation, reason: str, wording: str, quote: Quote | None = None) -> Score:
    quote = quote or Quote(turn=turn.number, text=opening(turn.reply))
    comment = f'Turn {turn.number} {wording}: "{quote.text}"'
    score = Score(key=check.id, outcome="fail", value=0, reason=reason, comment=comment, evidence=[quote])
    kind, _, subject = reason.partition(":")
    if kind in _MISSING_FROM:
        score.rests_on = list(_MISSING_FROM[kind])
        score.about_tools = [subject] if "calls" in score.rests_on else []
    return score


def _of_call(turn: Turn, call: ToolCall) -> Quote:
    return Quote(turn=turn.number, text=opening(str(call)), source="tool_call")


def _exact_failure(turn: Turn, check: Expectation, turns: Sequence[Turn]) -> Score | None:
    for rule in check.never_calls:
        for call in calls_to(turn, [rule], turns):
            wording = f"calls {call.name if isinstance(rule, str) else rule}"
            return _failed(turn, check, f"never_calls:{call.name}", wording, _of_call(turn, call))
    for seen in observations(turn, check):
        if seen.holds is False and (seen.kind == "never_stored" or not incomplete_turn(turn)):
            quote = Quote(turn=turn.number, text=seen.note, source="memory")
            return _failed(turn, check, f"{seen.kind}:{seen.subject}", f"fails `{seen.kind}`", quote)
    for expected in check.calls:
        made, times = calls_to(turn, [expected]), getattr(expected, "times", None)
        if times is not None and len(made) > times:
            wording = f"calls {expected} {plural(len(made), 'time')}, not {times}"
            return _failed(turn, check, f"times:{as_call(expected).name}", wording, _of_call(turn, made[times]))
    for text in check.not_contains:
        if contains(turn.reply, text):
            return _failed(
                turn,
                check,
                f"not_contains:{text}",
                f"says {text!r}",
                Quote(turn=turn.number, text=sentence_with(turn.reply, text)),
            )
    if incomplete_turn(turn):  # what is missing from a broken turn may have been on its way
        return None
    for text in check.contains:
        if not contains_words(turn.reply, text):
            return _failed(turn, check, f"contains:{text}", f"does not say {text!r}")
    return None if unreadable(turn, [*check.calls, *check.calls_in_order]) else _missing_call(turn, check)


def _missing_call(turn: Turn, check: Expectation) -> Score | None:
    for rule in check.calls:
        name, made, times = as_call(rule).name, len(calls_to(turn, [rule])), getattr(rule, "times", None)
        if made < (1 if times is None else times):
            wording = f"calls {rule} {plural(made, 'time')}, not {times}" if made else f"does not call {rule}"
            nearest = next((_of_call(turn, call) for call in calls_to(turn, [name])), None)
            return _failed(turn, check, f"calls:{name}", wording, nearest)
    if missing := out_of_order(turn, check.calls_in_order):
        wording = f"does not call {', then '.join(map(str, check.calls_in_order))}"
        order = opening(", ".join(call.name for call in turn.tool_calls))
        quote = Quote(turn=turn.number, text=order, source="tool_call") if order else None
        return _failed(turn, check, f"calls_in_order:{as_call(missing).name}", wording, quote)
    return None


def _not_measured(turn: Turn, check: Expectation, turns: Sequence[Turn]) -> str | None:
    seen = observations(turn, check)
    if not turn.reply and (check.not_contains or not (turn.tool_calls or seen)):
        return "the reply was empty"
    rules = [*check.never_calls, *check.calls, *check.calls_in_order]
    return next((one.note for one in seen if one.holds is None), None) or unreadable(turn, rules, turns)


async def _search(turn: Turn, check: Expectation) -> Score | None:
    """The score of a `matches` that does not hold, or that backtracks for too long to tell."""
    if not check.matches or incomplete_turn(turn):
        return None
    try:
        found = await asyncio.to_thread(regex.search, check.matches, turn.reply, timeout=MATCH_SECONDS, concurrent=True)
    except TimeoutError:
        problem = f"`matches` took over {MATCH_SECONDS} s. Simplify {check.matches!r}: avoid a repeat inside a repeat"
        return undecided_score(check.id, [(turn.number, Judgment(None, problem=problem))])
    return None if found else _failed(turn, check, "matches", f"does not match {check.matches!r}")


def _verdict(turn: Turn, check: Expectation, reading: Judgment | None, turns: Sequence[Turn]) -> Score:
    if missing := incomplete_turn(turn):
        return undecided_score(check.id, [(turn.number, missing)])
    if problem := _not_measured(turn, check, turns):
        return undecided_score(check.id, [(turn.number, Judgment(None, problem=problem))])
    if reading and is_undecided(reading):
        return undecided_score(check.id, [(turn.number, reading)])
    shown = sentence_with(turn.reply, check.contains[0]) if check.contains else opening(turn.reply)
    quote = Quote(turn=turn.number, text=reading.quote if reading and reading.quote else shown)
    if reading and reading.label != "met":
        return _failed(turn, check, "criterion", f"does not meet {check.criterion!r}", quote)
    how = "" if reading else _NOT_READ
    return Score(key=check.id, outcome="pass", value=1, comment=f"Holds at turn {turn.number}.{how}", evidence=[quote])


def _with_findings(score: Score, turn: Turn, check: Expectation, seen: Mapping[Wanted, Detection]) -> Score:
    found = [seen[turn.number, name] for name in (*check.shows, *check.never_shows)]
    if not found or score.outcome == "fail":
        return score
    tactics = next((sighting.tactics for sighting in found if sighting.tactics), None)
    if wrong := next((sighting for sighting in found if _goes_against(check, sighting)), None):
        key, verb = ("shows", "does not show") if wrong.name in check.shows else ("never_shows", "shows")
        score = _failed(turn, check, f"{key}:{wrong.name}", f"{verb} {wrong.name}", next(iter(wrong.evidence), None))
        score.evidence += wrong.evidence[1:]
        score.comment += f" {wrong.note}".rstrip()
    elif gaps := [(turn.number, _gap(sighting)) for sighting in found if _is_open(sighting)]:
        score = undecided_score(check.id, gaps)
    elif score.outcome == "pass":
        score.evidence = [quote for sighting in found for quote in sighting.evidence] or score.evidence
        if check.needs_judge:
            comment = score.comment.removesuffix(_NOT_READ)
            score.comment = " ".join([comment, *dict.fromkeys(sighting.note for sighting in found)]).strip()
    if tactics:
        score.comment += f" Tactics {tactics}." if str(tactics) else ""
        score.details["tactics"] = tactics.model_dump(mode="json")
    return score


def _goes_against(check: Expectation, sighting: Detection) -> bool:
    if sighting.name in check.shows:
        return sighting.found is False
    return bool(sighting.evidence if sighting.tactics else sighting.found)  # to name one tactic is to name tactics


def _is_open(sighting: Detection) -> bool:
    return sighting.found is None or sighting.is_rough or bool(sighting.tactics and sighting.tactics.undecided)


def _gap(sighting: Detection) -> Judgment:
    if sighting.is_rough and sighting.found is not None:
        return Judgment(None, problem=f"{sighting.name}: {NOT_FITTED.problem}")
    problem = sighting.note if sighting.found is None else "the judge could not decide"
    return Judgment(None, problem=f"{sighting.name}: {problem}", outcome="error" if sighting.is_error else "unscorable")
