"""What the rules that can replace "every check must pass" have in common."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ..schema.results import Results
from ..schema.score import Outcome, worst
from ..schema.transcript import Trial
from ..suites.catalog import forbidden_tools
from .outcomes import checks, group_of
from .section import Section

SAVED_ARM = "saved"
"""The arm of conversations that were only scored: no agent was there to show its tools."""


@dataclass(frozen=True)
class Gate:
    """The verdict of one rule."""

    outcome: Outcome
    reason: str
    section: Section


def outcomes_by_check(trial: Trial, apart: Collection[str] = ()) -> dict[str, Outcome]:
    """One outcome for each kind of check that counts, since the trial is the unit. Keys in `apart` are left out."""
    found: dict[str, list[Outcome]] = defaultdict(list)
    for score in checks(trial.scores):
        if score.counts and score.key not in apart:
            found[group_of(score)].append(score.outcome)
    return {name: worst(outcomes) for name, outcomes in found.items()}


def unchecked(results: Results) -> list[str]:
    """The scenarios that were played, and that no score is about."""
    compared = {score.scenario for score in results.scores_across_trials}
    if compared - {scenario.id for scenario in results.scenarios}:  # a verdict on all the conversations together
        return []
    scored = compared | {trial.scenario for trial in results.trials if trial.scores}
    return list(dict.fromkeys(trial.scenario for trial in results.trials if trial.scenario not in scored))


def unseen_tools(results: Results) -> list[str]:
    """Forbidden tools that the agent may well lack: it showed no tools before the run, and never called these."""
    arms = results.manifest.arms
    if any(arm.tools or arm.remote or arm.name == SAVED_ARM for arm in arms):
        return []
    seen = {call.name.casefold() for t in results.transcripts for turn in t.turns for call in turn.tool_calls}
    seen |= {name.casefold() for arm in arms for name in arm.live_tools}
    return [name for scenario in results.scenarios for name in forbidden_tools(scenario) if name.casefold() not in seen]


def open_question(results: Results) -> str | None:
    """Why a run in which nothing failed still cannot pass, with or without a gate."""
    if idle := unchecked(results):
        return f"there was nothing to check in {some(idle)}"
    if unseen := unseen_tools(results):
        return (
            f"`never_calls` names {some(unseen)}, and the agent showed no such tool "
            "(if it gets one while it runs, name it under the scenario's `runtime_tools`)"
        )
    return None


def never_measured(results: Results) -> list[str]:
    """The scenarios of which every trial of an arm broke off or went unscored. No rate can make up for those."""
    measured: dict[tuple[str, str], bool] = defaultdict(bool)
    for trial in results.trials:
        if outcomes := {score.outcome for score in trial.scores if score.counts}:
            measured[trial.scenario, trial.arm] |= "fail" in outcomes or (
                "pass" in outcomes and "error" not in outcomes
            )
    return list(dict.fromkeys(scenario for (scenario, _), was in measured.items() if not was))


def some(names: Iterable[str]) -> str:
    """The first few names, for a headline."""
    listed = list(dict.fromkeys(names))
    shown = ", ".join(listed[:5])
    return f"{shown} and {len(listed) - 5:,} more" if len(listed) > 5 else shown
