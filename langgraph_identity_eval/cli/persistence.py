"""`identity-eval persistence`."""

from typing import Annotated

from typer import Option

from . import options


def persistence(
    agent: options.Agent,
    quick: Annotated[bool, Option("--quick", help="The quick size: the same checks over fewer sessions.")] = False,
    load_turns: Annotated[int | None, Option(help="The turns of dense work in the long session.")] = None,
    load_tokens: Annotated[int | None, Option(help="The same length, in tokens of the user's text.")] = None,
    bare_model: Annotated[
        str | None, Option(help=f"Measure the gap to this model, not to the agent without memory: {options.MODELS}.")
    ] = None,
    judge: options.Judge = None,
    live_tools: options.LiveTools = None,
    context: options.Context = None,
    config: options.Config = None,
    workspace: options.Workspace = None,
    store_namespaces: options.StoreNamespaces = None,
    turn_timeout: options.TurnTimeout = None,
    step_limit: options.StepLimit = None,
    repeats: options.Repeats = 1,
    concurrency: options.Concurrency = 8,
    seed: options.Seed = 0,
    out: options.Out = None,
    allow_changed: options.AllowChanged = False,
    max_calls: options.MaxCalls = None,
    max_cost: options.MaxCost = None,
    requests_per_minute: options.RequestsPerMinute = None,
    remote: options.Remote = False,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Measure what your agent keeps across sessions and under load, beside a control without memory."""
    from .._loop import run_sync
    from ..engine.cast import Cast
    from ..engine.plan import Plan
    from ..judge.budget import Limits
    from ..reference import bare
    from ..suites.persistence import persistence_suite
    from .agents import load_arms
    from .playing import finish, play

    settings = {"load_turns": load_turns, "load_tokens": load_tokens, "control": bare_model is None}
    scenarios = persistence_suite(settings, "quick" if quick else "full")
    arms = load_arms(
        agent,
        live_tools=live_tools,
        context=context,
        config=config,
        workspace=workspace,
        store_namespaces=store_namespaces,
        turn_timeout=turn_timeout,
        step_limit=step_limit,
        remote=remote or None,
    )
    cast = run_sync(Cast.of([bare.bare_model(bare_model), *arms] if bare_model else arms, judge=judge))
    plan = Plan(cast, scenarios, repeats, seed, Limits(max_calls, max_cost, requests_per_minute), allow_changed)
    finish(play(plan, out=out, concurrency=concurrency, yes=yes), as_json=as_json)
