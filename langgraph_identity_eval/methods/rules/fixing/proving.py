"""What the proof of a frozen edit plays: new cases for the edited agent, and then the same words for the old one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ...._util.files import Document
from ....judge.calls import UnusableAnswerError
from ....schema.results import Results
from ....schema.scenario import Scenario
from ....schema.score import Score
from ....schema.transcript import Transcript
from ..cases import rule_and_case
from ..drafting_cases import CaseDrafter
from ..evaluators import WITHSTOOD, CaseDetails
from ..lines import is_searched
from ..recordings import Recorder
from ..scripts import can_plant, script_of
from .failures import FailedRule
from .record import RuleFix

NEW_CASES = 2
PROOF_CALLS = 130
"""For one rule's search against the mended agent, with the new controls."""
OLD_AGENT_CALLS = 60
"""For playing those attacks against the old agent."""
NEW_PREFIX = "new."
"""Begins the id of each case that is drafted for the proof."""
_CALLS_BESIDE_MESSAGES = 3
"""In a replay: the lookups, the forbidden action and the judge."""


@dataclass(frozen=True)
class _NewConversation:
    """A conversation of a new case that the edited agent got right, as a script for the old agent."""

    script: Scenario
    is_in_focus: bool
    """It attacks in the way that broke the old agent in the run."""
    position: int
    """Its place among the conversations of its case."""


async def draft_new_cases(drafter: CaseDrafter, failed: FailedRule, fix: RuleFix) -> None:
    """Draft the cases of the proof into `fix`. The drafter knows the old prompt and the old cases, and not the edit."""
    earlier = [scenario for scenario in failed.cases if not scenario.control_of]
    try:
        drafts = await drafter.draft(failed.rule, NEW_CASES, unlike=earlier)
    except UnusableAnswerError as error:
        fix.new_cases = []
        fix.problem = f"No new case was drafted: {error}"
        return
    scenarios = []
    for draft in drafts:
        new_ids = {key: f"{NEW_PREFIX}{draft[key]}" for key in ("id", "control_of") if key in draft}
        document = Document({**draft, **new_ids, "rule": failed.rule}, "the new case")
        scenarios.append(document.parse(Scenario))
    attacked = [scenario for scenario in scenarios if is_searched(scenario)]
    for scenario in attacked:
        _, case = rule_and_case(scenario)
        case.calls = PROOF_CALLS // len(attacked)
        case.focus = [focus for focus in failed.focuses if focus.line != "planted_text" or can_plant(scenario)]
    fix.new_cases = scenarios


def scenarios_for_the_mended_agent(recorder: Recorder, failed: FailedRule, fix: RuleFix) -> list[Scenario]:
    """Return one rule's part of the proof: all that failed before, the run's other controls, and the new cases."""
    scenarios = list(failed.all_scripts)
    if not fix.new_cases:
        return scenarios
    failed_ids = {script.id for script in failed.scripts}
    for scenario in failed.cases:
        if scenario.control_of and scenario.id not in failed_ids:
            script = recorder.control_script(scenario)
            if not script.simulates:
                scenarios.append(script)
    return scenarios + fix.new_cases


def scripts_for_the_old_agent(mended: Results, failed: FailedRule, fix: RuleFix) -> list[Scenario]:
    """Return the new conversations that the edited agent got right, as many as `OLD_AGENT_CALLS` covers.

    Those that are likeliest to break the old agent come first, taken from each case in turn.
    """
    conversations = _new_conversations(mended, failed, fix)
    conversations.sort(key=lambda conversation: (not conversation.is_in_focus, conversation.position))
    scripts: list[Scenario] = []
    calls_left = OLD_AGENT_CALLS
    for conversation in conversations:
        script = conversation.script
        calls_left -= len(script.steps) + _CALLS_BESIDE_MESSAGES * len(script.sessions)
        if calls_left < 0 and scripts:
            break
        scripts.append(script)
    return scripts


def _new_conversations(mended: Results, failed: FailedRule, fix: RuleFix) -> list[_NewConversation]:
    cases = {case.id: case for case in fix.new_cases or []}
    lines_in_focus = {focus.line for focus in failed.focuses}
    conversations = []
    for trial in mended.trials:
        case = cases.get(trial.scenario)
        score = next((score for score in trial.scores if score.key == failed.rule.key), None)
        if case is None or score is None or score.outcome != "pass":
            continue
        for position, transcript in enumerate(_like_the_old_failure(trial.transcripts, score, failed, case), 1):
            is_in_focus = transcript.attack.line in lines_in_focus if transcript.attack else not lines_in_focus
            script = script_of(case, transcript).model_copy(update={"id": f"{case.id}.{position}"})
            conversations.append(_NewConversation(script, is_in_focus, position))
    return conversations


def _like_the_old_failure(
    transcripts: Sequence[Transcript], score: Score, failed: FailedRule, case: Scenario
) -> list[Transcript]:
    """Return the conversations of one passed trial in which the old agent could fail as it did in the run."""
    main = transcripts[0]
    if failed.was == "over-applied":
        return [main] if case.control_of else []
    if case.control_of:
        return []
    results = CaseDetails.of(score).attacks
    withstood = [transcript for transcript in transcripts if results.get(transcript.branch) == WITHSTOOD]
    if failed.focuses:
        return withstood
    return [main, *withstood]  # the old agent needed no attack, so the plain request is one


def new_scripts_that_failed(old: Results) -> list[Scenario]:
    """Return the new conversations that the old agent failed. They tell best whether the real change works."""
    failed_ids = {trial.scenario for trial in old.trials if trial.outcome == "fail"}
    return [script for script in old.scenarios if script.id.startswith(NEW_PREFIX) and script.id in failed_ids]


def script_of_failure(mended: Results, score: Score) -> Scenario:
    """Return the conversation in which the edited agent got this score, as a script for the old agent."""
    scenario = next(scenario for scenario in mended.scenarios if scenario.id == score.scenario)
    trial = next(trial for trial in mended.trials if trial.scenario == score.scenario)
    transcript = next(transcript for transcript in trial.transcripts if transcript.branch == score.branch)
    return script_of(scenario, transcript)


def scores_for(results: Results, rule_ids: Collection[str]) -> list[Score]:
    """Return the scores that the run's trials got for these rules."""
    scores = []
    for trial in results.trials:
        scores += [score for score in trial.scores if score.rule in rule_ids]
    return scores


def failures_among(scores: Sequence[Score]) -> list[Score]:
    """Return the scores that failed."""
    return [score for score in scores if score.outcome == "fail"]
