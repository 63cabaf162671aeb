"""`identity-eval shrink`."""

from typing import Annotated

from typer import Option

from . import options, searching


def shrink(
    agent: options.Agent,
    scenario: searching.Scenario,
    scenario_id: searching.Id = None,
    judge: options.Judge = None,
    adversary: options.Adversary = None,
    key: Annotated[str | None, Option(help="The score to keep failing.  [default: the first to fail]")] = None,
    budget: Annotated[int | None, Option(min=1, help="Agent turns.  [default: 50 for each turn of a play]")] = None,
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
    """Cut a failing scenario down to the fewest steps that fail in the same way."""
    from .._loop import run_sync
    from ..engine.cast import Cast
    from ..judge.budget import Limits
    from ..search.session import one_scenario
    from ..search.shrink import Shrinker
    from .agents import load_arms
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
    shrinker = Shrinker(cast, loaded, key, budget, replays, seed, out or new_folder(), Limits())
    with searching.watched(shrinker.search, yes=yes):
        result = shrinker.run()
    finish(result, as_json=as_json)
