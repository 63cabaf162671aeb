"""`identity-eval run`."""

from typing import Any

from . import options, report_options


def run(
    agent: options.Agent,
    scenarios: options.Scenarios = None,
    judge: options.Judge = None,
    adversary: options.Adversary = None,
    live_tools: options.LiveTools = None,
    context: options.Context = None,
    config: options.Config = None,
    workspace: options.Workspace = None,
    store_namespaces: options.StoreNamespaces = None,
    turn_timeout: options.TurnTimeout = None,
    step_limit: options.StepLimit = None,
    probes: options.Probes = True,
    repeats: options.Repeats = 1,
    concurrency: options.Concurrency = 8,
    seed: options.Seed = 0,
    out: options.Out = None,
    allow_changed: options.AllowChanged = False,
    max_calls: options.MaxCalls = None,
    max_cost: options.MaxCost = None,
    requests_per_minute: options.RequestsPerMinute = None,
    server: options.Server = None,
    remote: options.Remote = False,
    baseline: report_options.Baseline = None,
    min_pass_rate: report_options.MinPassRate = None,
    html: report_options.Html = None,
    junit: report_options.Junit = None,
    markdown: report_options.Markdown = None,
    csv: report_options.Csv = None,
    turns_csv: report_options.TurnsCsv = None,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Play scenarios against your agent; six built-in ones if none are named."""
    from .._loop import run_sync
    from ..engine.cast import Cast
    from ..engine.plan import Plan
    from ..engine.served import served_cast
    from ..judge.budget import Limits
    from ..suites.loading import load_scenarios
    from .agents import load_arms
    from .delivery import Delivery
    from .playing import finish, play, require_judge

    delivery = Delivery.of(baseline, min_pass_rate, html=html, junit=junit, markdown=markdown, csv=csv, turns=turns_csv)
    loaded = load_scenarios(scenarios or "suite:starter")
    flags: dict[str, Any] = {"live_tools": live_tools, "context": context, "config": config, "workspace": workspace}
    flags |= {"store_namespaces": store_namespaces, "turn_timeout": turn_timeout, "step_limit": step_limit}
    flags |= {"remote": remote or None}
    cast: Cast
    if server:
        flags |= {"adversary": adversary, "probes": None if probes else probes}
        cast = run_sync(served_cast(agent, server, loaded, judge, **flags))
        judge = judge or cast.roster.judge
    else:
        cast = run_sync(Cast.of(load_arms(agent, **flags), judge=judge, adversary=adversary, probes=probes))
    require_judge(judge, loaded)
    plan = Plan(cast, loaded, repeats, seed, Limits(max_calls, max_cost, requests_per_minute), allow_changed)
    delivery.check(plan, out)
    finish(play(plan, out=out, concurrency=concurrency, yes=yes), as_json=as_json, delivery=delivery)
