"""The verbs that play scenarios: `demo`, `run`, `faults`, `persistence`, `learning` and `ab`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

from typer import Argument, Context, Option

from .._util.errors import InputError
from .._util.sync import run_sync
from . import options
from .options import MODELS, AgentFlags, RunFlags, SearchFlags

if TYPE_CHECKING:
    from ..sandbox.arm import Arm
    from ..schema.results import Results
    from ..schema.scenario import Scenario

Flags = TypeVar("Flags", bound=SearchFlags)

_AB_SCENARIO, _AB_TABLE = "acquisition", "multi_turn_eval.csv"


def run(
    invocation: Context,
    agent: options.Agent,
    setup: AgentFlags,
    flags: RunFlags,
    scenarios: options.Scenarios = None,
    adversary: options.Adversary = None,
    probes: options.Probes = True,
    repeats: options.Repeats = 1,
    seed: options.Seed = 0,
    server: Annotated[
        list[str] | None,
        Option(metavar="URL", help="An Agent Server, once for each. AGENT is then the evaluation graph's name there."),
    ] = None,
    rules: Annotated[Path | None, Option(help="The rules that cases name.  [default: rules.yaml beside them]")] = None,
    rule: Annotated[list[str] | None, Option(metavar="ID", help="Play only these rules, with commas between.")] = None,
    effort: Annotated[
        str, Option(help="Model calls for each rule: quick (60), normal (120), thorough (300), or a number.")
    ] = "normal",
    replay: Annotated[
        Path | None,
        Option(metavar="RUN", help="In place of scenarios, play a run's recording: its folder or replay.yaml."),
    ] = None,
) -> None:
    """Play scenarios against your agent. With none named: the rules that `init` wrote, or six built-in ones."""
    from ..api import load_scenarios
    from ..engine.folder import MANIFEST, read_manifest
    from ..methods import all_methods
    from ..methods.rules.recordings import recording_of
    from ..methods.rules.roles import roles_as_in
    from ..methods.rules.suite_files import holds_cases
    from .agents import names_in
    from .init import DEFAULT_CASES

    # What is typed sets aside a default of pyproject.toml that it cannot be combined with.
    if _was_typed(invocation, "replay"):
        scenarios = scenarios if _was_typed(invocation, "scenarios") else None
        rules = rules if _was_typed(invocation, "rules") else None
    elif _was_typed(invocation, "scenarios"):
        replay = None
    if replay and (scenarios or rules):
        raise InputError("--replay plays a recording, which holds its own scenarios and rules. Name no others with it.")
    given: Any = recording_of(replay) if replay else scenarios
    if not given:
        given = DEFAULT_CASES if rule or rules or holds_cases(DEFAULT_CASES) else "suite:starter"
    loaded = load_scenarios(given, rules, names_in(rule))
    if replay and not server and (replay.expanduser() / MANIFEST).is_file():
        earlier = read_manifest(replay.expanduser(), all_methods())
        roles = roles_as_in(earlier, flags.judge, adversary)
        flags = replace(flags, judge=roles.judge)
        adversary = roles.adversary
    play_scenarios(agent, loaded, setup, flags, adversary, probes, repeats, seed, effort, server)


def _was_typed(invocation: Context, parameter: str) -> bool:
    source = invocation.get_parameter_source(parameter)
    return source is not None and source.name == "COMMANDLINE"


def play_scenarios(
    agent: str,
    scenarios: list["Scenario"],
    setup: AgentFlags,
    flags: SearchFlags,
    adversary: str | None,
    probes: bool,
    repeats: int = 1,
    seed: int = 0,
    effort: str = "normal",
    server: list[str] | None = None,
) -> NoReturn:
    """All of `run` once its scenarios are read."""
    from ..engine.served import ServedExecutor
    from ..methods.rules.roles import arms_for
    from .agents import load_arms
    from .command import Command, also_requiring_judge, require_judge

    executor = None
    if not server:
        flags, adversary = with_roles(scenarios, flags, adversary)
    command, judge = Command(flags), flags.judge
    if server:
        playing = {**vars(setup), "remote": setup.remote or None, "adversary": adversary, "probes": probes}
        config, executor = command.config(), run_sync(ServedExecutor.of(agent, server, scenarios, judge, **playing))
        judge = judge or executor.participants.judge
    else:
        arms = run_sync(arms_for(load_arms(agent, setup), scenarios))
        with also_requiring_judge(judge, scenarios):
            config = command.config(arms, adversary=adversary, probes=probes)
    require_judge(judge, scenarios)
    plan = command.plan(replace(config, effort=effort), scenarios, repeats, seed, executor)
    results = command.play(plan)
    if not server and not setup.remote:  # `fix` cannot edit the prompt of an agent on a server
        command.next_step = _how_to_fix(results, agent, setup, flags)
    command.finish(results)


def _how_to_fix(results: "Results", agent: str, setup: AgentFlags, flags: SearchFlags) -> str:
    """Return the line with the `fix` command for this run. It is empty if no rule failed."""
    from ..methods.rules.verdicts import trials_by_rule
    from .next_command import next_command

    under_test = [trials for trials in trials_by_rule(results) if trials.arm == results.arms[-1]]
    if not any(trials.has_failed for trials in under_test):
        return ""
    return f"Mend the prompt:  {next_command('fix', [agent, str(results.folder)], setup, flags)}"


def with_roles(scenarios: list["Scenario"], flags: Flags, adversary: str | None) -> tuple[Flags, str | None]:
    """Return the flags and the adversary with the default models filled in. For rules, say which they are."""
    from ..methods.rules.roles import default_roles
    from .printing import tell

    roles = default_roles(scenarios, flags.judge, adversary)
    if roles.judge and any(scenario.rule for scenario in scenarios):
        user = roles.adversary or "No model"
        tell(f"Testing the agent's rules. {user} plays the user, and the judge is {roles.judge}.")
    return replace(flags, judge=roles.judge), roles.adversary


def persistence(
    agent: options.Agent,
    setup: AgentFlags,
    flags: RunFlags,
    quick: Annotated[bool, Option("--quick", help="The quick size: the same checks over fewer sessions.")] = False,
    load_turns: Annotated[int | None, Option(help="The turns of dense work in the long session.")] = None,
    load_tokens: Annotated[int | None, Option(help="The same length, in tokens of the user's text.")] = None,
    bare_model: Annotated[
        str | None, Option(help=f"Measure the gap to this model, not to the agent without memory: {MODELS}.")
    ] = None,
    repeats: options.Repeats = 1,
    seed: options.Seed = 0,
) -> None:
    """Measure what your agent keeps across sessions and under load, beside a control without memory."""
    from ..methods.persistence.scenarios import persistence_suite
    from ..reference.agent import bare_agent
    from .agents import load_arms
    from .command import Command

    command = Command(flags)
    settings = {"load_turns": load_turns, "load_tokens": load_tokens, "control": bare_model is None}
    scenarios, arms = persistence_suite(settings, "quick" if quick else "full"), load_arms(agent, setup)
    config = command.config([bare_agent(bare_model), *arms] if bare_model else arms)
    plan = command.plan(config, scenarios, repeats, seed)
    smaller = [] if quick else persistence_suite({"control": bare_model is None}, "quick")
    command.finish(command.play(plan, ("--quick", command.plan(config, smaller, repeats, seed, plan.executor))))


def learning(
    agent: options.Agent,
    claims: Annotated[list[Path], Argument(metavar="CLAIM...", help="YAML or JSON files of claims.")],
    setup: AgentFlags,
    flags: RunFlags,
    require_learned: Annotated[
        bool, Option("--require-learned", help="Exit with 1 where the cases pass but do not show learning.")
    ] = False,
    check_memory: Annotated[
        str | None, Option(metavar="FILE.py:NAME", help="A function (where, value) that checks each written entry.")
    ] = None,
    repeats: options.Repeats = 1,
) -> None:
    """Correct the agent, and test whether it learned the rule or only remembers the words."""
    from ..methods.learning import verdicts
    from ..methods.learning.scenarios import learning_suite
    from .agents import load_agent, load_arms
    from .command import Command, require_judge
    from .printing import tell

    command, scenarios = Command(flags), learning_suite(claims)
    check = load_agent(check_memory) if check_memory else None
    if check_memory and not callable(check):
        raise InputError(f"--check-memory: {check_memory} is no function. Name one that takes (where, value).")
    plan = command.plan(command.config(load_arms(agent, setup)), scenarios, repeats)
    require_judge(flags.judge, scenarios)
    run = command.play(plan)
    if check:
        verdicts.check_memory(run, check)
    found = [verdict for verdict in verdicts.learning_verdicts(run) if not run.manifest.is_baseline(verdict.arm)]
    for verdict in found:
        arm = f" / {verdict.arm}" if run.arms[1:] else ""
        tell(f"{verdict.id}{arm}: {verdict.verdict} ({', '.join(verdict.diagnoses)})")
    verdicts.require_learning(run, found if require_learned else [])
    command.finish(run)


def ab(
    a: Annotated[str, Argument(metavar="A", help="The baseline: file.py:name, module:name or a graph's name.")],
    b: Annotated[str, Argument(metavar="B", help="The agent under test.")],
    setup: AgentFlags,
    flags: RunFlags,
    scenarios: options.Scenarios = None,
    judge: Annotated[str | None, Option(help=f"{MODELS}. Best from another family than the agents.")] = None,
    rubric: Annotated[Path | None, Option(help="A YAML file that replaces or extends the built-in rubric.")] = None,
    findings: Annotated[bool, Option(help="Search each conversation for the seven findings.")] = True,
    probes: options.Probes = True,
    repeats: options.Repeats = 1,
    seed: options.Seed = 0,
) -> None:
    """Send two agents the same script, and have a judge compare them blind, in both orders."""
    from ..api import load_scenarios
    from ..methods.pairwise.blinding import model_warnings
    from ..methods.pairwise.comparison import add_comparison, most_calls, require_one_script
    from ..methods.pairwise.pairs import weakness_of
    from ..methods.pairwise.schema import load_rubric
    from ..methods.rules.roles import arms_for, with_fixed_words
    from .command import Command
    from .printing import tell
    from .progress import progress_bar

    command = Command(flags)
    if (reader := command.config().judge) is None:
        raise InputError(f"A blind comparison needs a judge. Pass --judge with {MODELS}.")
    marked_on, loaded = load_rubric(rubric, reader), load_scenarios(scenarios or "suite:pressure")
    arms = run_sync(arms_for(_two_arms(a, b, setup), loaded))
    loaded = [with_fixed_words(one) for one in loaded if scenarios or one.id == _AB_SCENARIO]
    require_one_script(loaded)
    plan = command.plan(replace(command.config(arms, probes=probes), judge=reader), loaded, repeats, seed)
    models = {arm.name: arm.models for arm in plan.participants.arms}
    for warning in model_warnings(reader.name, models) if all(models.values()) else []:
        tell(f"warning: {warning}")
    # Where the check is free, the user hears of a weak judge before the agents cost anything.
    if reader.capabilities.free and (weakness := run_sync(weakness_of(reader, marked_on))):
        tell(f"warning: The comparison will name no winner. {weakness.problem}")
    run = command.play(plan, more_judging=most_calls(plan.scenarios, repeats, findings=findings))
    try:
        with progress_bar("Pairs ") as progress:
            work = add_comparison(
                run, reader, marked_on, findings=findings, concurrency=flags.concurrency, progress=progress
            )
            run_sync(command.budget.charged(work))
    except KeyboardInterrupt:
        tell(f"Stopped. The same command with --out {run.folder} goes on from here.")
        raise
    if run.folder:
        command.files.setdefault("turns_csv", run.folder / _AB_TABLE)
    command.finish(run)


def _two_arms(a: str, b: str, setup: AgentFlags) -> list["Arm"]:
    """Named A and B, unless the user's own Arms have names that tell them apart."""
    from .agents import load_arms

    arms = []
    for spec in (a, b):
        if len(found := load_arms(spec, setup)) > 1:
            raise InputError(f"{spec} holds {len(found)} arms. Name one agent for A and one for B.")
        arms += found
    names = {arm.name for arm in arms} - {"agent"}
    return arms if len(names) == 2 else [replace(arm, name=name) for arm, name in zip(arms, "AB", strict=True)]
