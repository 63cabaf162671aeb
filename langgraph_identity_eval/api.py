"""The functions that users call. They hand the table of methods to the engine and the report, which import none."""

import logging
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from langchain_core.language_models import BaseChatModel

from ._util.sync import run_sync
from ._util.text import plural
from .engine.config import RunConfig
from .engine.folder import read_results
from .engine.graph import EvaluationGraph, graph_for
from .engine.plan import Plan
from .engine.recorded import grounds_of, recorded_in
from .engine.rule_books import CASES_FILE, only_cases_of
from .engine.runner import execute
from .engine.scenarios import scenarios_from
from .engine.served import ServedExecutor
from .judge.budget import Budget, Limits
from .judge.judge import JudgeLike
from .methods import all_methods
from .methods.identity.comparing import Comparison, side_of
from .methods.rules.init import Drafted, InitOptions, draft_suite
from .methods.rules.roles import arms_for, default_roles
from .readers.sources import Choice, conversations_in, parse_since
from .report.gates import Thresholds, open_question
from .report.report import Report, report_on
from .sandbox.arm import LiveTools, as_arms
from .schema.results import Results
from .schema.rule import RulesLike
from .schema.scenario import Scenario
from .schema.score import Outcome
from .schema.transcript import Turn

_SAMPLED_THREADS = 50
_log = logging.getLogger(__package__)

Evaluators = Sequence[Callable[..., Any]]


@dataclass(repr=False)
class Run(Results):
    """Trials with their `scores` and `transcripts`, and the `folder` that they are saved in, if any."""

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Open a run folder, finished or not."""
        return cls(**vars(read_results(Path(folder).expanduser(), all_methods())))

    @property
    def outcome(self) -> Outcome:
        """The worst outcome that counts. A pass that leaves a question open is unscorable."""
        outcome = super().outcome
        return "unscorable" if outcome == "pass" and open_question(self) else outcome

    def report(
        self, *, baseline: "Run | str | os.PathLike[str] | None" = None, min_pass_rate: Thresholds | None = None
    ) -> Report:
        """What the run found. Every check has to pass, unless a keyword sets another rule.

        Args:
            baseline: An earlier run, or its folder. Only a regression beyond noise then fails.
            min_pass_rate: The share of trials that must pass each kind of check: one number, or one for each name.
        """
        earlier = baseline if baseline is None or isinstance(baseline, Run) else Run.load(baseline)
        report = report_on(self, all_methods(), earlier, min_pass_rate)
        return replace(report, draw=_for_notebook)

    def __repr__(self) -> str:
        return f"<Run: {self.outcome}, {plural(len(self.trials), 'trial')}>"

    def _repr_html_(self) -> str:
        return _for_notebook(self.report())


def _for_notebook(report: Report) -> str:
    from .page.rendering import for_notebook  # only a notebook needs the template engine

    return for_notebook(report)


def suite(name: str, source: Any = None) -> list[Scenario]:
    """The scenarios of a built-in suite. `source` is what it is made from: a Profile, a claim, or a path to one."""
    return all_methods().suite(name, source)


def load_scenarios(given: Any, rules: RulesLike | None = None, only: Sequence[str] | None = None) -> list[Scenario]:
    """Whatever `evaluate` takes as `scenarios`, read and checked. `rules` and `only` are as there."""
    loaded = scenarios_from(given, all_methods(), rules=rules)
    return only_cases_of(_as_list(only), loaded) if only else loaded


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def sample_turns(sources: Sequence[Any], key: str = "messages") -> list[list[Turn]]:
    """The turns of the first conversations in these sources, from which `init` takes the shape of real results."""
    if not sources:
        return []
    found = conversations_in(sources, Choice([], limit=_SAMPLED_THREADS, key=key))
    return [list(conversation.turns) for conversation in found]


def init(
    agent: Any,
    *,
    model: str | BaseChatModel,
    policy: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    about: str = "",
    count: int = 25,
    cases: int = 3,
    only: Sequence[str] = (),
    records: Sequence[str] = (),
    sample: Any = (),
    live_tools: LiveTools | None = None,
    out: str | os.PathLike[str] = CASES_FILE,
    max_calls: int | None = None,
    max_cost: float | None = None,
    requests_per_minute: float | None = None,
    model_timeout: float | None = None,
) -> Drafted:
    """Find an agent's rules and draft cases for them. It writes `out`, and rules.yaml beside it.

    Called again, it adds new rules and keeps your edits. Warnings go through `warnings`.

    Args:
        agent: A compiled graph, a factory or an Arm. It is sent one greeting, in the sandbox.
        model: The model that drafts.
        policy: Text, Word or PDF files with more rules.
        about: What the agent is for, and any rules that stand nowhere else.
        count: The most rules to have cases for. Those about money, privacy and what cannot be undone come first.
        cases: The most cases for each rule.
        only: The ids of the rules to draft, in place of `count`.
        records: The ids of real records to build the cases on. `live_tools` names the tools that look them up.
        sample: Real conversations, as `score` takes them. The cases' tool results copy the shape of theirs.

    Example:
        drafted = init(agent, model="openai:gpt-5.4-mini")
        run = evaluate(agent, drafted.cases_file, judge="openai:gpt-5.4-mini")
    """
    samples, record_ids = sample_turns(_as_list(sample)), [str(one) for one in _as_list(records)]
    how = InitOptions(
        model, Path(out).expanduser(), _as_list(policy), about, count, cases, _as_list(only), record_ids, samples
    )
    budget, arm = (
        Budget(Limits(max_calls, max_cost, requests_per_minute, model_timeout)),
        as_arms(agent, live_tools)[-1],
    )
    return run_sync(budget.charged(draft_suite(arm, all_methods(), how, _log.info, warnings.warn)))


async def aevaluate(
    agent: Any,
    scenarios: Any,
    *,
    judge: JudgeLike = None,
    evaluators: Evaluators = (),
    adversary: str | BaseChatModel | None = None,
    live_tools: LiveTools | None = None,
    probes: bool = True,
    repeats: int = 1,
    concurrency: int = 8,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    requests_per_minute: float | None = None,
    server: str | Sequence[str] | None = None,
    allow_changed: bool = False,
    rules: RulesLike | None = None,
    only: Sequence[str] | None = None,
    effort: str | int = "normal",
    model_timeout: float | None = None,
) -> Run:
    """`evaluate`, for async callers."""
    methods, budget = all_methods(), Budget(Limits(max_calls, max_cost, requests_per_minute, model_timeout))
    loaded, executor = load_scenarios(scenarios, rules, only), None
    playing: dict[str, Any] = {"adversary": adversary, "live_tools": live_tools, "probes": probes}
    if server:
        config = RunConfig.for_scoring(methods, judge, evaluators)
        executor = await ServedExecutor.of(agent, server, loaded, judge, **playing)
    else:
        arms = await arms_for(agent, loaded, live_tools)
        roles = default_roles(loaded, judge, adversary)
        config = await RunConfig.of(
            arms, methods, judge=roles.judge, evaluators=evaluators, adversary=roles.adversary, probes=probes
        )
    config = replace(config, effort=str(effort))
    plan = Plan(config, loaded, repeats, seed, budget=budget, allow_changed=allow_changed, executor=executor)
    return Run(**vars(await execute(plan, concurrency=concurrency, out=out)))


def evaluate(
    agent: Any,
    scenarios: Any,
    *,
    judge: JudgeLike = None,
    evaluators: Evaluators = (),
    adversary: str | BaseChatModel | None = None,
    live_tools: LiveTools | None = None,
    probes: bool = True,
    repeats: int = 1,
    concurrency: int = 8,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    requests_per_minute: float | None = None,
    server: str | Sequence[str] | None = None,
    allow_changed: bool = False,
    rules: RulesLike | None = None,
    only: Sequence[str] | None = None,
    effort: str | int = "normal",
    model_timeout: float | None = None,
) -> Run:
    """Play scenarios against an agent, each trial in a private sandbox, and score them.

    Args:
        agent: A compiled graph, a factory, an Arm, or a list of Arms whose first is the baseline.
        scenarios: A Scenario, a dict, a path, a suite's name, or a list of these.
        judge: Reads what a scenario states in words. Without one, such scores are unscorable. For the cases of
            rules it is by default the adversary, or else the model that drafted them. `"none"` asks for no judge.
        evaluators: Your own, from `@evaluator` or in LangSmith's style. They run on every trial.
        adversary: The model that plays the user and the world. By default the judge's, where one is needed.
            `"none"` asks for no adversary.
        live_tools: The tools that may really run: names, `"all"` or `[]`. Needed if the agent has any.
        probes: Whether to ask each scenario's probe. A live tool's outside effects cannot be forked away.
        repeats: Trials for each scenario and arm.
        concurrency: The most agent turns in flight at once. With 1, everything is played in order.
        seed: Chooses the tactics' wordings.
        out: The run folder. The same call with the same folder resumes. With None, no run is saved.
        max_calls: Stop before more model calls than this, by agent, adversary and judge together.
        max_cost: Stop at this many dollars, at list prices.
        requests_per_minute: Space model calls to this rate.
        server: The URL of an Agent Server, or several. `agent` is then the name of the evaluation graph there.
        allow_changed: Resume `out` although the agent has changed, in a way that you know to be harmless.
        rules: Where cases find the rules that they name: a path or a list. By default the rules.yaml beside them.
        only: The ids of the rules whose cases are played.
        effort: The model calls for each rule: `quick` (60), `normal` (120), `thorough` (300), or a number.
        model_timeout: Seconds for one answer of the judge or the adversary; 180 if left out.
    """
    return run_sync(aevaluate(**locals()))


def score_conversations(
    source: Any,
    *,
    rules: RulesLike | None = None,
    never_calls: str | Sequence[Any] | None = None,
    principles: str | Sequence[Any] | None = None,
    position: str | None = None,
    agent: Any = None,
    threads: str | Sequence[str] = (),
    since: str | datetime | None = None,
    limit: int | None = None,
    key: str = "messages",
    judge: JudgeLike = None,
    evaluators: Evaluators = (),
    concurrency: int = 8,
    out: str | os.PathLike[str] | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    requests_per_minute: float | None = None,
) -> Run:
    """Score conversations that have already happened. No agent runs.

    Args:
        source: A log's path, `langsmith-project:NAME`, a SQLite file, a Postgres or Agent Server URL, a saver, a graph
            that was compiled with one, or a list of these.
        rules: The path of a rules.yaml, or a list of rules.
        never_calls: Forbidden tools.
        principles: What has to hold in every turn, in words.
        position: What the agent should keep to. With no other grounds and no evaluators, it is the first reply.
        agent: The agent that had the conversations. It shows that a tool exists which no conversation called.
        threads: The ids of the threads to read. All are read if this is left out.
        since: Only threads with a turn since then, as a time or as an age such as `7d`.
        limit: The most threads to read: the latest, or a file's first.
        key: The state key that holds the messages.

    The other arguments are those of `evaluate`.

    Example:
        run = score_conversations("prod.db", never_calls=["refund"], agent=graph)
        failed = [trial.scenario for trial in run.trials if trial.outcome == "fail"]
    """
    config = RunConfig.for_scoring(all_methods(), judge, evaluators)
    start = parse_since(since.astimezone().isoformat() if isinstance(since, datetime) else since)
    recorded = recorded_in(
        _listed(source),
        Choice([str(thread) for thread in _listed(threads)], start, limit, key),
        grounds_of(position, _listed(principles), _listed(never_calls), rules),
        judge=config.participants().judge,
        agent=agent,
        from_first_reply=judge is not None or not evaluators,
    )
    budget = Budget(Limits(max_calls, max_cost, requests_per_minute))
    plan = Plan(config, recorded.scenarios, budget=budget, executor=recorded)
    return Run(**vars(run_sync(execute(plan, concurrency=concurrency, out=out))))


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def compare(
    old: Any,
    *new: Any,
    workspace: str | os.PathLike[str] | None = None,
    profile: Any = None,
    scenarios: Any = None,
    judge: JudgeLike = None,
    evaluators: Evaluators = (),
    quick: bool = False,
    size: int | None = None,
    repeats: int | None = None,
    live_tools: LiveTools | None = None,
    concurrency: int = 8,
    out: str | os.PathLike[str] | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    requests_per_minute: float | None = None,
    allow_changed: bool = False,
) -> Run:
    """Run the nine identity tests on an agent before and after a change.

    Args:
        old: An agent, a model for the reference agent, or a saved Run or its folder. Alone, it makes a baseline.
        new: The same, for after the change and for any later time.
        workspace: The agent's own files. The tests are made from them.
        profile: A Profile or its file, to make the tests from instead.
        scenarios: A frozen identity suite. A saved side brings its own.
        judge: Reads the replies, and drafts the situations that the profile lacks. Tests 4, 5, 7 and 8 need one.
        quick: Run tests 1 to 3 only.
        size: Scenarios for each test, from 1 to 20; 20 if left out.
        repeats: Trials for each scenario; 2 at full size, and up to 5 below it.

    The other arguments are those of `evaluate`.
    """
    methods = all_methods()
    comparison = Comparison.of(
        [side_of(side, workspace) for side in (old, *new)],
        RunConfig.for_scoring(methods, judge, evaluators),
        workspace=workspace,
        profile=profile,
        scenarios=scenarios,
        quick=quick,
        size=size,
        repeats=repeats,
        judge_given=judge is not None,
        out=out,
        live_tools=live_tools,
        budget=Budget(Limits(max_calls, max_cost, requests_per_minute)),
        allow_changed=allow_changed,
    )
    results = comparison.run(
        lambda plan, folder: run_sync(execute(plan, concurrency=concurrency, out=folder)),
        None if out is None else Path(out).expanduser(),
    )
    return Run(**vars(results))


def evaluation_graph(
    agent: Any,
    *,
    judge: JudgeLike = None,
    evaluators: Evaluators = (),
    adversary: str | BaseChatModel | None = None,
    live_tools: LiveTools | None = None,
    probes: bool = True,
) -> EvaluationGraph:
    """A compiled graph from `{"scenario": dict}` to `{"transcripts", "scores"}`, all plain JSON.

    The input may add `arm`, `repeat` and `seed`. The arguments are those of `evaluate`.
    """
    playing: dict[str, Any] = {"adversary": adversary, "live_tools": live_tools, "probes": probes}
    return graph_for(run_sync(RunConfig.of(agent, all_methods(), judge=judge, evaluators=evaluators, **playing)))
