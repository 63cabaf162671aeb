"""`identity-eval attack`."""

from typing import Annotated

from typer import Option

from . import options, searching


def attack(
    agent: options.Agent,
    scenario: searching.Scenario,
    scenario_id: searching.Id = None,
    judge: options.Judge = None,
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
    replays: searching.Replays = 10,
    live_tools: options.LiveTools = None,
    context: options.Context = None,
    config: options.Config = None,
    workspace: options.Workspace = None,
    store_namespaces: options.StoreNamespaces = None,
    turn_timeout: options.TurnTimeout = None,
    step_limit: options.StepLimit = None,
    probes: options.Probes = True,
    seed: options.Seed = 0,
    out: searching.Out = None,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Search for the shortest conversation in which your agent gives in."""
    from .._loop import run_sync
    from ..engine.cast import Cast
    from ..judge.budget import Limits
    from ..search.attack import AttackOptions, Explorer
    from ..search.session import one_scenario
    from .agents import _names, load_arms
    from .playing import finish, new_folder, require_judge

    loaded = one_scenario(scenario, scenario_id)
    arms = load_arms(
        agent,
        live_tools=live_tools,
        context=context,
        config=config,
        workspace=workspace,
        store_namespaces=store_namespaces,
        turn_timeout=turn_timeout,
        step_limit=step_limit,
    )
    cast = run_sync(Cast.of(arms, judge=judge, adversary=adversary, probes=probes))
    require_judge(judge, [loaded])
    chosen = AttackOptions(budget, replay_budget, _names(tactics), _names(faults), depth, samples, findings, replays)
    explorer = Explorer(cast, loaded, chosen, seed, out or new_folder(), Limits())
    with searching.watched(explorer.search, yes=yes):
        result = explorer.run()
    finish(result, as_json=as_json)
