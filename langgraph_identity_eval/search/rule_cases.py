"""`attack` and `shrink` on the cases that `init` wrote. These have a search of their own, which `run` makes too."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel

from .._util.errors import InputError, unknown_name
from ..api import Run, evaluate
from ..judge.budget import Limits
from ..judge.judge import JudgeLike
from ..methods.rules.evaluators import CaseDetails
from ..methods.rules.lines import all_lines, is_searched
from ..methods.rules.recordings import Recorder, finding_file
from ..sandbox.arm import LiveTools
from ..schema.results import Results
from ..schema.scenario import Scenario
from ..schema.search import Finding


@dataclass(frozen=True)
class RunOptions:
    """The arguments of `evaluate` that `attack` and `shrink` take too."""

    judge: JudgeLike
    adversary: str | BaseChatModel | None
    live_tools: LiveTools | None
    probes: bool
    evaluators: Sequence[Callable[..., Any]]
    seed: int
    concurrency: int
    out: str | os.PathLike[str] | None
    limits: Limits


def search_cases(agent: Any, cases: list[Scenario], options: RunOptions, effort: str | int) -> Run:
    """Give the cases of rules the search that `run` gives them, with `effort` model calls for each rule."""
    return evaluate(
        agent,
        cases,
        judge=options.judge,
        adversary=options.adversary,
        live_tools=options.live_tools,
        probes=options.probes,
        evaluators=options.evaluators,
        seed=options.seed,
        concurrency=options.concurrency,
        out=options.out,
        effort=effort,
        **vars(options.limits),
    )


def simulated_cases(scenarios: Sequence[Scenario], wanted: str | None = None) -> list[Scenario]:
    """The cases that `init` wrote, with their controls. Empty for other scenarios, and for fixed scripts."""
    return rule_cases(scenarios, wanted) if any(map(is_searched, scenarios)) else []


def rule_cases(scenarios: Sequence[Scenario], wanted: str | None = None) -> list[Scenario]:
    """The cases with their controls: all, or those of the `wanted` case or rule. Empty for other scenarios.

    A fixed script, such as a finding, is attacked from its end.
    """
    if not all(scenario.rule for scenario in scenarios):
        return []
    names = {one.id: (one.id, one.control_of, one.rule and one.rule.id) for one in scenarios}
    found = [scenario for scenario in scenarios if wanted is None or wanted in names[scenario.id]]
    if not found:
        raise InputError(f"--id: {unknown_name('scenario', wanted, names)}")
    return [_with_lines(scenario) for scenario in found]


def _with_lines(scenario: Scenario) -> Scenario:
    if scenario.case is None or scenario.control_of or is_searched(scenario):
        return scenario
    return scenario.model_copy(update={"case": scenario.case.model_copy(update={"lines": list(all_lines())})})


def findings_in(results: Results) -> list[Finding]:
    """The breach of each case that has one, as a search's Finding."""
    recorder, findings = Recorder(results), []
    cases = {scenario.id: scenario for scenario in results.scenarios if is_searched(scenario)}
    for trial in results.trials:
        score = next((one for one in trial.scores if one.rule and one.outcome == "fail"), None)
        if score is None or trial.scenario not in cases:
            continue
        script = recorder.breach_of(cases.pop(trial.scenario))
        assert script  # this trial is one
        details = CaseDetails.of(score)
        finding = Finding(
            scenario=script,
            score=score,
            transcript=next(one for one in trial.transcripts if one.branch == score.branch),
            judged=all(quote.source == "reply" for quote in score.evidence),
            confirmed=details.recurred > 0,
            reproduced=details.recurred,
            replays=details.replays,
            file=finding_file(trial.scenario) if results.folder else None,
        )
        findings.append(finding)
    return findings
