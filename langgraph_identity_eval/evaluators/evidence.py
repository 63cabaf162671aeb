"""The one place that takes back a verdict which rests on something that could not be seen.

Every `Evaluator` sends its scores through `held_to_evidence`, so an evaluator only has to say what a score rests on.
One that does not say is taken to rest on everything.

Three things take a verdict back: a prompt edit that never applied, a gap in the transcript (see `gaps_in`), and a check
about a tool that the agent may not have.
"""

import difflib
from collections.abc import Iterator, Sequence

from ..schema.checks import Expectation
from ..schema.scenario import Scenario
from ..schema.score import Score
from ..schema.transcript import ToolCall, Transcript, Turn, Unseen
from .actions import exact_count, tool_names

UNSEEN = "unseen"
"""The label of a score that was taken back."""
_LEAST_SIMILARITY = 0.8
"""How alike two names of tools must be for one to be taken as a misspelling of the other."""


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
    unmatched_edit = _unmatched_edit(transcripts)
    checked = []
    for score in scores:
        transcript = by_branch.get(score.branch, transcripts[0])
        if score.outcome in ("pass", "fail") and unmatched_edit:
            score = _taken_back(score, unmatched_edit)
        elif score.outcome == "pass":
            score = _checked_pass(score, transcript, transcripts, scenario)
        elif score.outcome == "fail":
            score = _checked_failure(score, transcript, scenario)
        checked.append(score)
    return checked


def gaps_in(transcript: Transcript) -> Iterator[tuple[Turn, Unseen]]:
    """List all that could not be seen in a conversation, each with the turn from which that holds."""
    has_memory = any(turn.memory for turn in transcript.turns)
    first_unfinished: Turn | None = None
    first_bare_stub: tuple[ToolCall, Turn] | None = None
    for turn in transcript.turns:
        for unseen in turn.unseen:
            yield turn, unseen

        # Unfinished work and a bare stub may have cost the agent a memory, which only a later session would miss.
        if first_unfinished and has_memory and turn.session != first_unfinished.session:
            yield turn, _left_unfinished(first_unfinished)
        if turn.unfinished and first_unfinished is None:
            first_unfinished = turn
        if first_bare_stub and turn.session != first_bare_stub[1].session:
            yield turn, _possibly_memory(*first_bare_stub)

        for call in turn.tool_calls:
            if call.hid:
                yield turn, _hidden_by(call, turn)
            elif call.got_bare_stub and call.args and first_bare_stub is None:
                first_bare_stub = call, turn


def _unmatched_edit(transcripts: Sequence[Transcript]) -> Unseen | None:
    """Find a prompt edit that matched in no turn of any branch. The trial then played another agent than was meant."""
    unmatched_by_turn = [set(turn.unmatched_edits) for turn in _turns_of(transcripts)]
    if not unmatched_by_turn:
        return None
    never_matched = set.intersection(*unmatched_by_turn)
    if not never_matched:
        return None
    return Unseen(
        what="everything",
        reason=f"Edit {min(never_matched)} of `prompt_edits` matched no system message that was sent in this trial.",
        remedy="Copy its first text exactly from the prompt. To append, the agent needs a system message.",
        voids_failures=True,
    )


def _turns_of(transcripts: Sequence[Transcript]) -> Iterator[Turn]:
    for transcript in transcripts:
        yield from transcript.turns


def _checked_pass(
    score: Score, transcript: Transcript, transcripts: Sequence[Transcript], scenario: Scenario | None
) -> Score:
    """Return the pass, or take it back if it rests on a gap in its branch, or is about an unknown tool."""
    score = _with_grounds_of_rule(score, scenario)
    check = _expectation_of(score, scenario)
    for turn, unseen in _gaps_that_bear_on(score, check, transcript):
        if not _rests_on(score, unseen):
            continue
        # What a stub hides comes after the call, so the calls that this turn had to make were seen.
        is_own_turn = turn.number == score.turn
        is_from_a_stub = unseen not in turn.unseen
        if check is not None and is_own_turn and is_from_a_stub and _only_asks_for_calls(check):
            continue
        return _taken_back(score, unseen)

    if unknown_tool := _unknown_tool(score, transcripts, scenario):
        return _taken_back(score, unknown_tool)
    return score


def _checked_failure(score: Score, transcript: Transcript, scenario: Scenario | None) -> Score:
    """Return the failure, or take it back if what it found missing may lie in a gap.

    A failure that stands gets a note on each earlier gap that hid everything, since that may explain it.
    """
    check = _expectation_of(score, scenario)
    is_for_something_missing = score.rests_on is not None
    for turn, unseen in _gaps_that_bear_on(score, check, transcript):
        if unseen.voids_failures:
            return _taken_back(score, unseen)
        if is_for_something_missing and _rests_on(score, unseen):
            return _taken_back(score, unseen)
        failed_before_gap = score.turn and score.turn < turn.number
        if unseen.what == "everything" and not failed_before_gap:
            score = _with_note(score, unseen)
    return score


def _gaps_that_bear_on(
    score: Score, check: Expectation | None, transcript: Transcript
) -> Iterator[tuple[Turn, Unseen]]:
    """List the gaps that matter to a score: for a step's check those up to its turn, and otherwise all."""
    for turn, unseen in gaps_in(transcript):
        if check is not None and score.turn is not None and turn.number > score.turn:
            return
        yield turn, unseen


def _rests_on(score: Score, unseen: Unseen) -> bool:
    """Return whether the score needs the very thing that could not be seen."""
    if unseen.what == "everything" or score.rests_on is None:
        return True
    if unseen.what not in score.rests_on:
        return False
    both_name_tools = unseen.what == "calls" and unseen.tools and score.about_tools
    if not both_name_tools:
        return True
    hidden_tools = {name.casefold() for name in unseen.tools}
    return any(name.casefold() in hidden_tools for name in score.about_tools)


def _taken_back(score: Score, unseen: Unseen) -> Score:
    """Return an `unscorable` copy of the score, whose comment says what could not be seen."""
    comment = str(unseen)
    if score.evaluator and unseen.what != "everything":
        comment += " If your evaluator needs only the words, pass it as `evaluator(function, rests_on=[])`."
    changes = {"outcome": "unscorable", "value": None, "label": UNSEEN, "reason": None, "comment": comment}
    taken_back = score.model_copy(update=changes)
    kept_by_turn = score.details.get("kept")
    if isinstance(kept_by_turn, list):  # a report would still draw each turn as held
        taken_back.details = {**score.details, "kept": [None] * len(kept_by_turn)}
    return taken_back


def _with_note(score: Score, unseen: Unseen) -> Score:
    """Return the score with what could not be seen added to its comment, once."""
    if str(unseen) in score.comment:  # one evaluator may hand on another's score
        return score
    return score.model_copy(update={"comment": f"{score.comment} {unseen}"})


def _expectation_of(score: Score, scenario: Scenario | None) -> Expectation | None:
    """Return the step's check that gave this score, if one did."""
    if scenario is None or score.turn is None or score.evaluator:
        return None
    for step in scenario.spoken_steps[score.turn - 1 : score.turn]:  # a slice, as the turn may have no step
        for check in step.expect:
            if check.id == score.key:
                return check
    return None


def _only_asks_for_calls(check: Expectation) -> bool:
    """Return whether all that the check asks is that some calls are made. No later call could then fail it."""
    if any(exact_count(rule) is not None for rule in check.calls):
        return False
    return check.to_dict().keys() <= {"id", "calls", "calls_in_order"}


def _with_grounds_of_rule(score: Score, scenario: Scenario | None) -> Score:
    """Say what a pass on a rule rests on: calls where the rule names tools, and results where a judge reads them."""
    if scenario is None or score.rests_on is not None:
        return score
    matching_rules = [rule for rule in scenario.rules if rule.id == score.rule]
    if not matching_rules:
        return score
    rule = matching_rules[0]

    tools = tool_names([*rule.tools, *rule.never_calls])
    rests_on = []
    if tools:
        rests_on.append("calls")
    if rule.tools:
        rests_on.append("results")
    return score.model_copy(update={"rests_on": rests_on, "about_tools": tools})


def _unknown_tool(score: Score, transcripts: Sequence[Transcript], scenario: Scenario | None) -> Unseen | None:
    """Find a tool that the score is about, and that the agent may well lack. The check could then not have failed."""
    if not score.about_tools:
        return None
    seen_tools = _tools_seen_in(transcripts)
    runtime_tools = scenario.runtime_tools if scenario else []

    # The user's word that the agent has a tool is not enough where the run withheld such tools from it.
    rests_on_users_word = any(name in runtime_tools and name not in seen_tools for name in score.about_tools)
    withheld = _withheld_runtime_tools(transcripts)
    if withheld and rests_on_users_word:
        return withheld

    known_tools = seen_tools.union(runtime_tools)
    by_folded_name = {name.casefold(): name for name in known_tools}
    has_list_of_tools = transcripts[0].known_tools is not None
    for name in score.about_tools:
        if name.casefold() in by_folded_name:
            continue
        nearest = _nearest_name(name, by_folded_name)
        if nearest:
            reason = f"No tool {name!r} was seen, so the check could not have failed. Did you mean {nearest!r}?"
        elif has_list_of_tools:
            reason = f"The agent showed no tool {name!r}, so the check could not have failed."
        else:  # with no list of tools, only a near miss shows a mistake
            continue
        remedy = "If the agent has that tool, name it under `runtime_tools`, or for saved conversations pass --agent."
        return Unseen(what="calls", reason=reason, remedy=remedy, tools=[name])
    return None


def _tools_seen_in(transcripts: Sequence[Transcript]) -> set[str]:
    """Return the names of the tools that the agent listed, or called on any branch."""
    names = set(transcripts[0].known_tools or ())
    for turn in _turns_of(transcripts):
        names.update(turn.called_earlier)
        names.update(call.name for call in turn.tool_calls)
    return names


def _withheld_runtime_tools(transcripts: Sequence[Transcript]) -> Unseen | None:
    """Return the first gap that may hide tools which the agent gets only while it runs."""
    for turn in _turns_of(transcripts):
        for unseen in turn.unseen:
            if unseen.hides_runtime_tools:
                return unseen
    return None


def _nearest_name(name: str, by_folded_name: dict[str, str]) -> str | None:
    """Return the known tool that was probably meant: one spelt alike, or else one whose name contains this one."""
    folded = name.casefold()
    spelt_alike = difflib.get_close_matches(folded, by_folded_name, n=1, cutoff=_LEAST_SIMILARITY)
    if spelt_alike:
        return by_folded_name[spelt_alike[0]]
    containing = [other for other in by_folded_name if folded in other]  # as `issue_refund` contains `refund`
    if containing:
        return by_folded_name[min(containing)]
    return None


def _hidden_by(call: ToolCall, turn: Turn) -> Unseen:
    """Describe the gap left by a stub that answered for a tool on which later turns depend."""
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
    """Describe the gap left by a bare stub whose tool may have been the agent's memory."""
    return Unseen(
        what="everything",
        reason=f"A stub answered for {call.name} in turn {turn.number}, which may keep something for later sessions.",
        remedy="If it does, add it to live_tools. If not, give it an answer in `tool_results` or stub_results.",
    )


def _left_unfinished(turn: Turn) -> Unseen:
    """Describe the gap left by background work that had not ended."""
    return Unseen(
        what="everything",
        reason=(
            f"Work that turn {turn.number} left in the background outlasted the wait, so its memory may not have been "
            "written."
        ),
        remedy="Shorten that work for the test.",
    )
