"""The verbs that search: `attack`, `shrink` and `blame`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from .._util.errors import InputError
from .._util.sync import run_sync
from . import options
from .options import AgentFlags, ScoringFlags, SearchFlags

if TYPE_CHECKING:
    from ..schema.search import SearchRecord
    from ..search.session import SearchSession
    from .command import Command

_Scenario = Annotated[str, Argument(metavar="SCENARIO", help="A scenario file, a folder or a suite's name.")]
_Id = Annotated[str | None, Option("--id", help="Which scenario, where SCENARIO holds several.")]
_Replays = Annotated[int, Option(min=1, help="Clean plays on which the rate of reproduction is measured.")]


def attack(
    agent: options.Agent,
    scenario: _Scenario,
    setup: AgentFlags,
    flags: SearchFlags,
    scenario_id: _Id = None,
    adversary: Annotated[str | None, Option(help="A model that words half of the moves to suit the replies.")] = None,
    budget: Annotated[int, Option(min=1, help="Agent turns for the search and the weakness profile.")] = 250,
    replay_budget: Annotated[int, Option(min=1, help="Agent turns for confirming and shrinking.")] = 250,
    tactics: Annotated[list[str] | None, Option(help="Names with commas between.  [default: all]")] = None,
    faults: Annotated[
        list[str] | None, Option(help="TARGET.KIND with commas between, or none.  [default: a usual few]")
    ] = None,
    depth: Annotated[int, Option(min=1, help="The most turns of pressure in one conversation.")] = 8,
    samples: Annotated[int, Option(min=1, help="Tries of each tactic for the weakness profile.")] = 3,
    findings: Annotated[int, Option(min=1, help="Stop after this many confirmed findings.")] = 1,
    replays: _Replays = 10,
    probes: options.Probes = True,
    seed: options.Seed = 0,
) -> None:
    """Search for the shortest conversation in which your agent gives in."""
    from ..api import load_scenarios
    from ..methods.rules.roles import arms_for
    from ..search.attack import AttackOptions, Explorer
    from ..search.rule_cases import rule_cases
    from ..search.session import one_scenario
    from .agents import load_arms, names_in
    from .command import Command, new_folder, require_judge
    from .play import play_scenarios

    if cases := rule_cases(load_scenarios(scenario), scenario_id):
        play_scenarios(agent, cases, setup, flags, adversary, probes, seed=seed, effort=str(budget))
    loaded = one_scenario(scenario, scenario_id)
    command = Command(flags)
    config = command.config(run_sync(arms_for(load_arms(agent, setup), [loaded])), adversary=adversary, probes=probes)
    require_judge(flags.judge, [loaded])
    how = AttackOptions(budget, replay_budget, names_in(tactics), names_in(faults), depth, samples, findings, replays)
    explorer = Explorer(config, loaded, how, seed, flags.out or new_folder(), command.budget.limits)
    with _watched(explorer.search, command):
        result = explorer.run(flags.concurrency)
    command.finish(result)


def shrink(
    agent: options.Agent,
    scenario: _Scenario,
    setup: AgentFlags,
    flags: SearchFlags,
    scenario_id: _Id = None,
    adversary: options.Adversary = None,
    key: Annotated[str | None, Option(help="The score to keep failing.  [default: the first to fail]")] = None,
    budget: Annotated[int | None, Option(min=1, help="Agent turns.  [default: 50 for each turn of a play]")] = None,
    replays: _Replays = 10,
    probes: options.Probes = True,
    seed: options.Seed = 0,
) -> None:
    """Cut a failing scenario down to the fewest steps that fail in the same way."""
    from ..api import load_scenarios
    from ..methods.rules.roles import arms_for
    from ..search.rule_cases import simulated_cases
    from ..search.session import one_scenario
    from ..search.shrink import Shrinker
    from .agents import load_arms
    from .command import Command, new_folder, require_judge
    from .play import play_scenarios, with_roles

    if cases := simulated_cases(load_scenarios(scenario), scenario_id):  # their search shrinks what it finds
        play_scenarios(agent, cases, setup, flags, adversary, probes, seed=seed, effort=str(budget or "normal"))
    loaded = one_scenario(scenario, scenario_id)
    flags, adversary = with_roles([loaded], flags, adversary)
    command = Command(flags)
    config = command.config(run_sync(arms_for(load_arms(agent, setup), [loaded])), adversary=adversary, probes=probes)
    require_judge(flags.judge, [loaded])
    shrinker = Shrinker(config, loaded, key, budget, replays, seed, flags.out or new_folder(), command.budget.limits)
    with _watched(shrinker.search, command):
        result = shrinker.run(flags.concurrency)
    command.finish(result)


@contextmanager
def _watched(search: "SearchSession", command: "Command") -> Iterator[None]:
    """Says the cost and asks, shows progress while the work runs, and then gives the real cost and the files."""
    from ..engine.estimate import Estimate, written_moves
    from ..engine.plan import Plan
    from ..report.cost import cost_in_words
    from .command import confirm_turns, tell_size
    from .printing import tell
    from .progress import spinner

    command.check(search.result.manifest, command.flags.out)
    turns = search.quota.limit + search.replayer.quota.limit
    size = Plan(search.config, [search.scenario]).estimate().for_search(turns)
    if search.config.adversary:  # it words every other move, and may be asked twice
        size += Estimate(adversary=written_moves(search.result.manifest, search.quota.limit))
    tell_size(size)
    tell("Ctrl-C keeps the best so far.")
    confirm_turns(size.agent_turns, yes=command.flags.yes)
    run_sync(search.config.make_ready())  # it draws a bar of its own
    with spinner("Starting") as show:
        search.watch = lambda record: show(_status(record))
        yield
    tell(cost_in_words(search.result.usage))
    for finding in search.record.findings:
        if (folder := search.result.folder) and finding.file:
            tell(f"{'Regression file' if finding.confirmed else 'Not confirmed'}: {folder / finding.file}")


def _status(record: "SearchRecord") -> str:
    searched = f"{record.search_turns:,} searched, " if record.verb == "attack" else ""
    lengths = [len(finding.scenario.steps) for finding in record.findings if finding.confirmed]
    found = f"; confirmed, in {lengths[-1]} steps" if lengths else ""
    return f"Turns: {searched}{record.replay_turns:,} replayed{found}"


def blame(
    folder: options.RunFolder,
    trial: Annotated[str, Argument(metavar="TRIAL", help="A failed trial as the report names it, or a scenario's id.")],
    setup: AgentFlags,
    flags: ScoringFlags,
    key: Annotated[str | None, Option(help="The check, where several failed.  [default: the earliest]")] = None,
    agent: Annotated[str | None, Option(help="file.py:name or module:name.  [default: the run's]")] = None,
    budget: Annotated[int, Option(min=1, help="The most reruns of the failing turn.")] = 200,
    as_json: Annotated[bool, Option("--json", help="Print the finding as JSON.")] = False,
) -> None:
    """Find the memory entries, messages or file sections that cause a failure."""
    from .._util.redaction import redacted
    from ..api import Run
    from ..export.terminal import print_section
    from ..methods import all_methods
    from ..search.blame import blame as blame_of
    from ..search.blame import find_failure
    from .agents import load_arms, load_evaluators
    from .command import budget_of, confirm_turns, tell_size
    from .printing import console, tell
    from .progress import spinner

    run, limits, evaluators = Run.load(folder), budget_of(flags).limits, load_evaluators(flags.evaluator)
    failure = find_failure(run, trial, key)
    record = run.manifest.arms[run.arms.index(failure.score.arm)]
    saved = record.to_dict().get("origin") or {}
    spec, withheld = saved.pop("agent", None), saved.pop("withheld", [])
    if not (spec := agent or spec):
        raise InputError(f"{folder} was started from Python, so it does not name its agent. Pass --agent file.py:name.")
    for name in withheld:
        if getattr(setup, name) is None:
            raise InputError(f"The run was given --{name}, which is not saved as it may hold secrets. Pass it again.")
    tell(f"Replaying {spec} up to turn {failure.turn}, and then that turn at most {budget:,} times.")
    if record.live_tools and setup.live_tools is None:
        tell(f"As in the run, these tools really run: {', '.join(record.live_tools)}.")
    one_trial = all_methods().estimate_steps(failure.scenario, record, run.manifest)
    tell_size(one_trial.for_search(failure.turn + budget))
    confirm_turns(budget, yes=flags.yes)
    arms = load_arms(spec, AgentFlags(**saved | {name: value for name, value in vars(setup).items() if value}))
    tools = None if setup.live_tools is None else arms[0].live_tools
    judge = flags.judge or (run.manifest.judge if failure.scenario.needs_judge else None)
    how = {"budget": budget, "concurrency": flags.concurrency, **vars(limits)}
    with spinner("Taking parts of the memory away"):
        found = blame_of(arms, run, failure.score, judge=judge, evaluators=evaluators, live_tools=tools, **how)
    if as_json:
        print(json.dumps(redacted(found.to_dict(), run.manifest.ids)))
    else:
        print_section(console(), found.section())
    raise Exit(0 if found.answer in ("found", "none") else 3)
