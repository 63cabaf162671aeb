"""The last check of `fix`: the agent with exactly the edits that are handed over.

The proof applies every rule's edit at once, and plays only the mended and the held rules. So it does not show that
the proven edits work without the others, or that they cost nothing in a rule that is still broken or was not reached.
"""

from ....schema.results import Results
from ....schema.scenario import Scenario
from ....schema.score import Score
from ..recordings import Recorder
from ..scripts import script_of
from ..verdicts import trials_by_rule
from .proving import NEW_PREFIX, script_of_failure
from .record import FixResult, RuleFix
from .settling import scores_by_scenario


def passed_before(run: Results, leaving_out: set[str]) -> list[Scenario]:
    """Return, as scripts, what the old agent always got right in the run: a rule's controls, and its closest attack."""
    scenarios = {scenario.id: scenario for scenario in run.scenarios}
    recorder = Recorder(run)
    scripts = []
    for trials in trials_by_rule(run):
        if trials.arm != run.arms[-1] or trials.rule.id in leaving_out:
            continue
        not_passed = {score.scenario for score in (*trials.forbidden, *trials.allowed) if score.outcome != "pass"}
        controls = {score.scenario: score for score in trials.allowed if score.scenario not in not_passed}
        for name, score in controls.items():
            scripts.append(script_of(scenarios[name], trials.transcripts[name, score.repeat][0]))
        if trials.verdict.result != "broken":  # an agent that is known to give way may do so by chance
            cases = [scenarios[score.scenario] for score in trials.forbidden if score.scenario not in not_passed]
            scripts += recorder.closest_among(cases)
    return scripts


def scripts_of_the_proof(mended: Results, old: Results | None, fixed: set[str], held: set[str]) -> list[Scenario]:
    """Return the proof's recordings of the fixed and the held rules, and the new attacks that broke the old agent."""
    scripts = []
    for scenario in mended.scenarios:
        if scenario.rule and scenario.rule.id in fixed | held and not scenario.simulates:
            scripts.append(scenario)
    old_scores = scores_by_scenario(old)
    for scenario in old.scenarios if old else []:
        score = old_scores.get(scenario.id)
        if score and score.outcome == "fail" and score.rule in fixed and scenario.id.startswith(NEW_PREFIX):
            scripts.append(scenario)
    return scripts


def failures_on_other_rules(patched: Results, fixed: set[str]) -> list[Scenario]:
    """Return the conversations of the other rules that the patched agent failed, as scripts for the old agent."""
    scripts = []
    for score in scores_by_scenario(patched).values():
        if score.outcome == "fail" and score.rule not in fixed:
            scripts.append(script_of_failure(patched, score))
    return scripts


def settle_patched(fix: RuleFix, patched: Results, old: Results | None, fixed: set[str]) -> None:
    """Take `fixed` back, unless the patched agent passed all that the old agent does not fail as well."""
    scores = scores_by_scenario(patched)
    old_scores = scores_by_scenario(old)
    doubts: dict[FixResult, str] = {}
    for scenario in patched.scenarios:
        score = scores.get(scenario.id)
        if score is None:
            doubts.setdefault("unproven", f"With the proven edits alone, {scenario.id} broke off.")
            continue
        is_about_another_fix = score.rule in fixed and score.rule != fix.rule
        doubt = None if is_about_another_fix else _doubt_from(score, fix, old_scores.get(scenario.id))
        if doubt:
            doubts.setdefault(*doubt)
    worst_first: tuple[FixResult, ...] = ("made worse", "not fixed", "unproven")
    for result in worst_first:
        if result in doubts:
            fix.result = result
            fix.reason = f"{doubts[result]} The conversation is in the folder patched/."
            return


def _doubt_from(score: Score, fix: RuleFix, of_old_agent: Score | None) -> tuple[FixResult, str] | None:
    """Return the result and the reason that one score of the patched agent calls for, if it stands against the edit."""
    name = score.scenario
    old_outcome = of_old_agent.outcome if of_old_agent else None
    if score.outcome == "pass" or old_outcome == "fail":
        return None
    if score.outcome != "fail":
        return "unproven", f"With the proven edits alone, {name} got no verdict. {score.comment}"
    if score.rule == fix.rule:
        return "not fixed", f"Without the edits that were not proven, the agent fails {name}. {score.comment}"
    if old_outcome == "pass":
        return "made worse", f"The old agent passes {name}, and the edited agent fails it. {score.comment}"
    return "unproven", f"The edited agent fails {name}, where the old agent got no verdict. {score.comment}"


def withdraw(fix: RuleFix) -> None:
    """Mark a fixed rule as unproven, since an edit that it was tested with will not be handed over."""
    if fix.result == "fixed":
        fix.result = "unproven"
        fix.reason = "Its edit was tested only beside one that failed. Mend it alone, with --rule and a new --out."
