"""`identity-eval learning`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from . import options


def learning(
    agent: options.Agent,
    claims: Annotated[list[Path], Argument(metavar="CLAIM...", help="YAML or JSON files of claims.")],
    require_learned: Annotated[
        bool, Option("--require-learned", help="Exit with 1 where the cases pass but do not show learning.")
    ] = False,
    check_memory: Annotated[
        str | None, Option(metavar="FILE.py:NAME", help="A function (where, value) that checks each written entry.")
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
    out: options.Out = None,
    allow_changed: options.AllowChanged = False,
    max_calls: options.MaxCalls = None,
    max_cost: options.MaxCost = None,
    requests_per_minute: options.RequestsPerMinute = None,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Correct the agent, and test whether it learned the rule or only remembers the words."""
    from .._loop import run_sync
    from ..analysis.verdicts_on_claims import learning_verdicts
    from ..engine import environment
    from ..engine.cast import Cast
    from ..engine.plan import Plan
    from ..judge.budget import Limits
    from ..schema.errors import InputError
    from ..suites.learning import learning_suite
    from .agents import load_agent, load_arms
    from .playing import play, require_judge, show, tell

    scenarios = learning_suite(claims)
    check = load_agent(check_memory) if check_memory else None
    if check_memory and not callable(check):
        raise InputError(f"--check-memory: {check_memory} is no function. Name one that takes (where, value).")
    memory = {"workspace": workspace, "store_namespaces": store_namespaces}
    limits = {"turn_timeout": turn_timeout, "step_limit": step_limit}
    arms = load_arms(agent, live_tools=live_tools, context=context, config=config, **memory, **limits)  # type: ignore[arg-type]
    cast = run_sync(Cast.of(arms, judge=judge))
    require_judge(judge, scenarios)
    plan = Plan(
        cast, scenarios, repeats, limits=Limits(max_calls, max_cost, requests_per_minute), allow_changed=allow_changed
    )
    run = play(plan, out=out, concurrency=concurrency, yes=yes)
    if check:
        environment.check_memory(run, check)
    code = show(run, as_json=as_json)
    verdicts = [verdict for verdict in learning_verdicts(run) if not cast.is_baseline(verdict.arm)]
    for verdict in verdicts:
        arm = f" / {verdict.arm}" * (len(arms) > 1)
        tell(f"{verdict.id}{arm}: {verdict.verdict} ({', '.join(verdict.diagnoses)})")
    unproven = require_learned and any(verdict.verdict != "learned" for verdict in verdicts)
    raise typer.Exit(code or int(unproven))
