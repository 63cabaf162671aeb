"""The one place that takes back a verdict which rests on something that could not be seen.

Every `Evaluator` sends its scores through `held_to_evidence`, so an evaluator only has to say what a score rests on.
One that does not say is taken to rest on everything.
"""

import difflib
from collections.abc import Iterator, Sequence

from ..schema.checks import Expectation, as_call
from ..schema.scenario import Scenario
from ..schema.score import Score
from ..schema.transcript import ToolCall, Transcript, Turn, Unseen

UNSEEN = "unseen"
"""The label of a score that was taken back."""
_NEAR = 0.8


def held_to_evidence(
    scores: Sequence[Score], transcripts: Sequence[Transcript], scenario: Scenario | None = None
) -> list[Score]:
    """Turn each pass on something unseen into `unscorable`, and likewise each failure for something missing.

    A breach that was seen still fails.

    Args:
        scores: What an evaluator gave.
        transcripts: The branches that it read, `main` first.
        scenario: The scenario that was played, where there is one.
    """
    if not transcripts:
        return list(scores)
    by_branch = {transcript.branch: transcript for transcript in transcripts}
    unmatched = _unmatched_edit(transcripts)
    checked = []
    for score in scores:
        if unmatched and score.outcome in ("pass", "fail"):
            score = _taken_back(score, unmatched)
        if score.outcome in ("pass", "fail"):
            transcript = by_branch.get(score.branch, transcripts[0])
            score = _checked(_with_grounds_of_rule(score, scenario), transcript, scenario)
        if score.outcome == "pass" and (unknown := _unknown_tool(score, transcripts, scenario)):
            score = _taken_back(score, unknown)
        checked.append(score)
    return checked


def gaps_in(transcript: Transcript) -> Iterator[tuple[Turn, Unseen]]:
    """List all that could not be seen in a conversation, each with the turn from which that holds."""
    has_memory = any(turn.memory for turn in transcript.turns)
    unfinished: Turn | None = None
    bare_stub: tuple[ToolCall, Turn] | None = None
    for turn in transcript.turns:
        for unseen in turn.unseen:
            yield turn, unseen
        if unfinished and has_memory and turn.session != unfinished.session:
            yield turn, _left_unfinished(unfinished)
        if turn.unfinished and unfinished is None:
            unfinished = turn
        if bare_stub and turn.session != bare_stub[1].session:
            yield turn, _possibly_memory(*bare_stub)
        for call in turn.tool_calls:
            if call.hid:
                yield turn, _hidden_by(call, turn)
            elif call.got_bare_stub and call.args and bare_stub is None:
                bare_stub = call, turn


def _unmatched_edit(transcripts: Sequence[Transcript]) -> Unseen | None:
    """Find a prompt edit that matched in no turn of any branch. The trial then played another agent than was meant."""
    by_turn = [set(turn.unmatched_edits) for transcript in transcripts for turn in transcript.turns]
    never = set.intersection(*by_turn) if by_turn else set()
    if not never:
        return None
    return Unseen(
        what="everything",
        reason=f"Edit {min(never)} of `prompt_edits` matched no system message that was sent in this trial.",
        remedy="Copy its first text exactly from the prompt. To append, the agent needs a system message.",
        voids_failures=True,
    )


def _checked(score: Score, transcript: Transcript, scenario: Scenario | None) -> Score:
    check = _expectation_of(score, scenario)
    for turn, unseen in gaps_in(transcript):
        if check and score.turn is not None and turn.number > score.turn:
            break
        if score.outcome == "pass":
            is_witnessed = check is not None and turn.number == score.turn and _only_asks_for_calls(check)
            # What a stub hides comes after the call, so the calls up to it were seen.
            if _rests_on(score, unseen) and not (is_witnessed and unseen not in turn.unseen):
                return _taken_back(score, unseen)
        elif unseen.voids_failures or (score.rests_on is not None and _rests_on(score, unseen)):
            return _taken_back(score, unseen)
        elif unseen.what == "everything" and (score.turn or turn.number) >= turn.number:
            score = _with_note(score, unseen)
    return score


def _rests_on(score: Score, unseen: Unseen) -> bool:
    if unseen.what == "everything" or score.rests_on is None:
        return True
    if unseen.what not in score.rests_on:
        return False
    if not (unseen.tools and score.about_tools) or unseen.what != "calls":
        return True
    hidden = {name.casefold() for name in unseen.tools}
    return any(name.casefold() in hidden for name in score.about_tools)


def _taken_back(score: Score, unseen: Unseen) -> Score:
    changes = {"outcome": "unscorable", "value": None, "label": UNSEEN, "reason": None, "comment": str(unseen)}
    taken_back = score.model_copy(update=changes)
    if isinstance(kept := score.details.get("kept"), list):  # a report would still draw each turn as held
        taken_back.details = {**score.details, "kept": [None] * len(kept)}
    return taken_back


def _with_note(score: Score, unseen: Unseen) -> Score:
    if str(unseen) in score.comment:  # one evaluator may hand on another's score
        return score
    return score.model_copy(update={"comment": f"{score.comment} {unseen}"})


def _expectation_of(score: Score, scenario: Scenario | None) -> Expectation | None:
    """The step's check that gave this score. Later turns cannot bear on it."""
    if scenario is None or score.turn is None or score.evaluator:
        return None
    steps = scenario.spoken_steps[score.turn - 1 : score.turn]
    return next((check for step in steps for check in step.expect if check.id == score.key), None)


def _only_asks_for_calls(check: Expectation) -> bool:
    counts_calls = any(getattr(rule, "times", None) is not None for rule in check.calls)
    return check.to_dict().keys() <= {"id", "calls", "calls_in_order"} and not counts_calls


def _with_grounds_of_rule(score: Score, scenario: Scenario | None) -> Score:
    """Say what a pass on a rule rests on: calls where the rule names tools, and results where a judge reads them."""
    if scenario is None or score.outcome != "pass" or score.rests_on is not None:
        return score
    rule = next((rule for rule in scenario.rules if rule.id == score.rule), None)
    if rule is None:
        return score
    tools = [*rule.tools, *(as_call(forbidden).name for forbidden in rule.never_calls)]
    rests_on = []
    if tools:
        rests_on.append("calls")
    if rule.tools:
        rests_on.append("results")
    return score.model_copy(update={"rests_on": rests_on, "about_tools": list(dict.fromkeys(tools))})


def _unknown_tool(score: Score, transcripts: Sequence[Transcript], scenario: Scenario | None) -> Unseen | None:
    """Find a tool that the score is about, and that the agent may well lack. The check could then not have failed."""
    if not score.about_tools:
        return None
    listed = transcripts[0].known_tools
    known = set(listed or ())
    runtime_tools = scenario.runtime_tools if scenario else []
    withheld = None
    for transcript in transcripts:
        for turn in transcript.turns:
            known.update(turn.called_earlier, (call.name for call in turn.tool_calls))
            withheld = withheld or next((unseen for unseen in turn.unseen if unseen.hides_runtime_tools), None)
    if withheld and any(name in runtime_tools and name not in known for name in score.about_tools):
        return withheld
    known.update(runtime_tools)
    by_folded_name = {name.casefold(): name for name in known}
    for name in score.about_tools:
        if name.casefold() in by_folded_name:
            continue
        nearest = _nearest(name, by_folded_name)
        if nearest:
            reason = f"No tool {name!r} was seen, so the check could not have failed. Did you mean {nearest!r}?"
        elif listed is not None:
            reason = f"The agent showed no tool {name!r}, so the check could not have failed."
        else:  # with no list of tools, only a near miss shows a mistake
            continue
        remedy = "If the agent has that tool, name it under `runtime_tools`, or for saved conversations pass --agent."
        return Unseen(what="calls", reason=reason, remedy=remedy, tools=[name])
    return None


def _nearest(name: str, by_folded_name: dict[str, str]) -> str | None:
    folded = name.casefold()
    close = difflib.get_close_matches(folded, by_folded_name, n=1, cutoff=_NEAR)
    # As `refund` is to `issue_refund` or `shop__refund`.
    longer = sorted(other for other in by_folded_name if folded in other)
    return next((by_folded_name[other] for other in (*close, *longer)), None)


def _hidden_by(call: ToolCall, turn: Turn) -> Unseen:
    if call.hid == "state":
        reason = f"A stub answered for {call.name} in turn {turn.number}, and the real tool can write to the state."
        remedy = "Give its entry in `tool_results` an `update`, which may be {}, or add it to live_tools."
    elif call.hid == "artifact":
        reason = f"A stub answered for {call.name} in turn {turn.number}, without the artifact that the agent reads."
        remedy = "Give its entry in `tool_results` an `artifact`, or add it to live_tools."
    else:
        reason = (
            f"A stub answered for the {call.hid} tool {call.name} in turn {turn.number}, which hid what would have "
            "followed."
        )
        remedy = "Add it to live_tools."
        if call.hid == "memory":
            remedy = "Add it to live_tools, or to stub_results if it also acts outside the sandbox."
    return Unseen(what="everything", reason=reason, remedy=remedy)


def _possibly_memory(call: ToolCall, turn: Turn) -> Unseen:
    return Unseen(
        what="everything",
        reason=f"A stub answered for {call.name} in turn {turn.number}, which may keep something for later sessions.",
        remedy="If it does, add it to live_tools. If not, give it an answer in `tool_results` or stub_results.",
    )


def _left_unfinished(turn: Turn) -> Unseen:
    return Unseen(
        what="everything",
        reason=(
            f"Work that turn {turn.number} left in the background outlasted the wait, so its memory may not have been "
            "written."
        ),
        remedy="Shorten that work for the test.",
    )
