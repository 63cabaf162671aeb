"""`identity-eval init`, and the file that it leaves for `run`."""

import asyncio
import contextlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from .._util.errors import IdentityEvalError, InputError
from . import options
from .options import AgentFlags, BudgetFlags

if TYPE_CHECKING:
    from ..methods.rules.drafting import Rule

RULES_FILE = Path("scenarios.yaml")
_DRAFTS_AT_ONCE = 8


def init(
    agent: options.Agent,
    setup: AgentFlags,
    flags: BudgetFlags,
    policy: Annotated[list[Path] | None, Option(help="A text file of rules; repeat it for more.")] = None,
    about: Annotated[str, Option("--about", "--description", help="What the agent is for, and its rules.")] = "",
    model: Annotated[str, Option("--model", "--judge", help=f"The model that drafts: {options.MODELS}.")] = "local",
    count: Annotated[int, Option(min=1, max=200, help="The most rules to write scenarios for.")] = 25,
    out: Annotated[Path, Option(help="The file to write.")] = RULES_FILE,
) -> None:
    """Find your agent's rules, and draft two scenarios for each. The agent plays one harmless turn."""
    from .._util.sync import run_sync
    from .._util.text import plural
    from ..engine.config import RunConfig
    from ..judge.budget import active_account, money
    from ..judge.models import make_ready
    from ..methods import all_methods
    from ..methods.rules import drafting, sources
    from .agents import load_arms, with_safe_tools
    from .command import budget_of, tell

    if out.exists():
        raise InputError(f"{out} already exists, and may hold your edits. Name another file with --out.")
    given = [*sources.read_policies(policy or []), *([sources.Source("--about", about)] if about.strip() else [])]
    budget, arms = budget_of(flags), with_safe_tools(load_arms(agent, setup), for_reading=True)
    config = run_sync(RunConfig.of(arms[-1], all_methods(), adversary=model))
    drafter, tools = config.adversary, config.agents[arms[-1].name].introspection.tools
    assert drafter
    run_sync(config.make_ready())
    make_ready(drafter)

    async def read() -> tuple[list[sources.Source], str | None]:
        return await sources.sources_of(config.charged_to(active_account.get()), given)

    with contextlib.redirect_stdout(sys.stderr):
        found, problem = run_sync(budget.charged(read()))
    if problem:
        tell(f"warning: The agent broke off on a greeting, so a later prompt may be missing: {problem}")
    if found:
        calls, price = drafting.cost_of(drafter, found, tools, count)
        tell(f"{model} reads {plural(len(found), 'text')}, in up to {calls} calls. Rough cost: {money(price)}.")
    rules = run_sync(budget.charged(drafting.find_rules(drafter, found, tools)))
    if all(rule.left_out for rule in rules):
        reasons = "".join(f"\n  {rule.id}: {rule.left_out}" for rule in rules)
        raise InputError(
            f"No rule that a conversation could test was found in the agent's prompts, tools and files.{reasons}\n"
            'Name a file of its rules with --policy FILE, or state them with --about "It never ...".'
        )
    written = run_sync(budget.charged(_write(out, drafter, rules, tools, count)))
    tell(f"Wrote a pair of scenarios for {plural(written, 'rule')} to {out}. Read and edit them, then:")
    tell(f"  identity-eval run {agent}{'' if out == RULES_FILE else f' {out}'}")


async def _write(out: Path, drafter: Any, rules: Sequence["Rule"], tools: Mapping[str, Any], count: int) -> int:
    """Saves the file as each pair is drafted, so that a later failure loses none. Gives the number of pairs."""
    from .._util.files import write_atomically
    from ..judge.calls import CallError
    from ..methods.rules.drafting import HEADER, draft_pair
    from .command import tell

    testable = [rule for rule in rules if not rule.left_out]
    left_out = {rule: rule.left_out or "It is past --count." for rule in rules if rule not in testable[:count]}
    pairs: dict[int, str] = {}
    slots = asyncio.Semaphore(_DRAFTS_AT_ONCE)

    async def draft(number: int, rule: "Rule") -> None:
        async with slots:
            try:
                pairs[number] = await draft_pair(drafter, rule, number, tools)
            except CallError as error:
                left_out[rule] = f"No pair was drafted: {error}"
        if pairs:
            marks = "".join(one.as_comment(reason) for one, reason in left_out.items())
            write_atomically(out, HEADER + marks + "".join(pairs[key] for key in sorted(pairs)))

    await asyncio.gather(*(draft(number, rule) for number, rule in enumerate(testable[:count])))
    for rule in rules:
        tell(f"  {rule.id}: {f'NOT TESTED. {left_out[rule]}' if rule in left_out else rule.text}")
    if not pairs:
        raise IdentityEvalError("The model drafted no pair that can be played. Name a stronger one with --model.")
    return len(pairs)
