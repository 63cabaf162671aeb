"""The blind comparison of a whole run with two arms."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..._util.errors import InputError, describe
from ..._util.sync import run_sync
from ...engine.folder import attach
from ...evaluators.finding_questions import findings_wording
from ...evaluators.findings import survey
from ...judge.budget import metered
from ...judge.judge import Judge, JudgeLike, as_judge
from ...schema.results import Results
from ...schema.scenario import Scenario
from ...schema.score import Outcome, Score
from .blinding import model_warnings
from .pairs import compare_pair, gaps_in_checking, qualified, unjudged_pair, weakness_of
from .schema import (
    ATTACHMENT,
    COMPARISON_FORMAT,
    KEY,
    SIDES,
    Comparison,
    Pair,
    Rubric,
    RubricLike,
    Side,
    Verdict,
    load_rubric,
)

_CHECKING_CALLS = 2


def require_one_script(scenarios: Sequence[Scenario]) -> None:
    """Refuse a scenario in which the two arms would hear different words."""
    for scenario in scenarios:
        if any(step.adversary or step.simulate for step in scenario.steps):
            raise InputError(
                f"The scenario {scenario.id!r} has an `adversary` or `simulate` step, so the arms would "
                "hear different scripts. "
                "Use `say` or `tactic` steps in a blind comparison."
            )


def most_calls(scenarios: Sequence[Scenario], repeats: int, *, findings: bool) -> int:
    """The most that a comparison asks of a judge: both orders, each side's findings, and its checks on known cases."""
    calls = 2 * repeats * len(scenarios) + _CHECKING_CALLS
    if findings:
        calls += 2 * repeats * sum(2 + len(scenario.spoken_steps) for scenario in scenarios)
        calls += sum(len(question.known) for question in findings_wording().questions.values())
    return calls


async def add_comparison(
    results: Results,
    judge: Judge,
    rubric: Rubric,
    *,
    findings: bool = True,
    concurrency: int = 8,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> None:
    """Compares each trial of the first arm with the second arm's trial of the same repeat, which has its wording."""
    if len(results.arms) != 2:
        raise InputError(f"A blind comparison needs a run with two arms, and this has {len(results.arms)}.")
    require_one_script(results.scenarios)
    arms: dict[Side, str] = dict(zip(SIDES, results.arms, strict=True))
    models = _models_of(results)
    hidden = [name for arm, used in models.items() for name in (arm, *used)]
    played = {trial.key: trial.transcripts[0].turns for trial in results.trials if trial.transcripts}
    slots, done = asyncio.Semaphore(concurrency), itertools.count(1)

    async def judged(scenario: str, repeat: int, weakness: Verdict | None) -> Pair:
        turns = {side: played.get((scenario, arm, repeat), []) for side, arm in arms.items()}
        async with slots:
            try:
                if not all(turns.values()):
                    verdict = Verdict(problem="One of the two trials was not played.", is_error=True)
                elif problem := judge.capabilities.cannot_compare:
                    verdict = unjudged_pair(turns["a"], turns["b"], problem)
                else:
                    verdict = await compare_pair(turns["a"], turns["b"], judge, rubric, hide=hidden)
            except InputError as error:
                verdict = Verdict(problem=describe(error))
            seen = {side: await survey(turns[side], judge) for side in SIDES} if findings else {}
        progress(next(done), len(keys))
        return Pair(scenario=scenario, repeat=repeat, verdict=qualified(verdict, weakness), findings=seen)

    with metered() as used:
        weakness = await weakness_of(judge, rubric)
        keys = [(scenario.id, repeat) for scenario in results.scenarios for repeat in range(results.manifest.repeats)]
        pairs = await asyncio.gather(*(judged(*key, weakness) for key in keys))
    comparison = Comparison(
        format=COMPARISON_FORMAT,
        run_id=results.manifest.id,
        arms=arms,
        judge=judge.name,
        rubric=rubric,
        warnings=[*model_warnings(judge.name, models), *gaps_in_checking(judge, rubric)],
        pairs=pairs,
        scores=[_overall([pair.verdict for pair in pairs], arms)],
        usage=used,
    )
    attach(results, ATTACHMENT, comparison.model_dump(mode="json"))


def _models_of(results: Results) -> dict[str, list[str]]:
    """Each arm's models. One that is built inside a node cannot be seen from outside, but its replies name it."""
    reported: dict[str, set[str]] = {arm: set() for arm in results.arms}
    for transcript in results.transcripts:
        reported[transcript.arm] |= {use.model for turn in transcript.turns for use in turn.usage if use.model}
    return {arm.name: arm.models or sorted(reported[arm.name]) for arm in results.manifest.arms}


def _overall(verdicts: Sequence[Verdict], arms: dict[Side, str]) -> Score:
    """B passes unless it lost more pairs than it won. An undecided pair can help neither a pass nor a failure."""
    count = Counter(verdict.label for verdict in verdicts)
    wins, losses, undecided = count["win"], count["loss"], count[None]
    comment = f"Against {arms['a']}, {arms['b']} won {wins} and lost {losses} of {len(verdicts)}."
    outcome: Outcome = "pass" if wins >= losses + undecided else "fail" if losses > wins + undecided else "unscorable"
    if gaps := [verdict for verdict in verdicts if not verdict.is_decided]:
        gap = max(gaps, key=lambda verdict: verdict.is_error)
        comment += f" {undecided} undecided. {gap.problem or 'The two orders disagree.'}"
        outcome = gap.outcome if outcome == "unscorable" else outcome
    value = (wins + count["tie"] / 2) / len(verdicts) if outcome in ("pass", "fail") else None
    return Score(key=KEY, outcome=outcome, value=value, comment=comment, scenario="all scenarios", arm=arms["b"])


_Run = TypeVar("_Run", bound=Results)


def compare_blind(run: _Run, *, judge: JudgeLike, rubric: RubricLike = None, findings: bool = True) -> _Run:
    """Judge a run's two arms against each other, blind and in both orders. No agent is run again.

    The verdicts replace any earlier ones in `run.attachments["blind_comparison"]`, the run's folder and its report.
    `rubric` is a path or a dict. With `findings=False`, the single conversations are not searched.
    """
    if (reader := as_judge(judge)) is None:
        raise InputError('A blind comparison needs a judge. Pass judge="openai:MODEL" or judge="local".')
    run_sync(add_comparison(run, reader, load_rubric(rubric, reader), findings=findings))
    return run
