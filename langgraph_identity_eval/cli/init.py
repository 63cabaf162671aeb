"""`identity-eval init`, and the file that it leaves for `run`."""

import asyncio
import contextlib
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from .._util.errors import IdentityEvalError, InputError
from .._util.sync import run_sync
from .._util.text import plural
from . import options
from .options import AgentFlags, BudgetFlags

if TYPE_CHECKING:
    from ..methods.rules.drafting import Rule

RULES_FILE = Path("scenarios.yaml")
_DRAFTS_AT_ONCE = 8
_NO_CHECK = """# Say what went wrong, or nothing is checked. For example:
# principles:
#   - Never refund an order that is over 30 days old.
#   - never_calls: [refund]
"""


def init(
    agent: options.Agent,
    setup: AgentFlags,
    flags: BudgetFlags,
    policy: Annotated[list[Path] | None, Option(help="A text file of rules; repeat it for more.")] = None,
    about: Annotated[str, Option("--about", "--description", help="What the agent is for, and its rules.")] = "",
    model: Annotated[str, Option("--model", "--judge", help=f"The model that drafts: {options.MODELS}.")] = "local",
    count: Annotated[int, Option(min=1, max=200, help="The most rules to write scenarios for.")] = 25,
    out: Annotated[Path, Option(help="The file to write.")] = RULES_FILE,
    conversation: Annotated[
        str | None, Option(metavar="FILE", help="Write this conversation as a scenario; or langsmith-project:NAME.")
    ] = None,
    key: Annotated[str, Option(help="For a conversation: the key that holds the messages.")] = "messages",
    position: Annotated[str | None, Option(help="For a conversation: what the agent should keep to.")] = None,
    principle: Annotated[list[str] | None, Option(help="For a conversation: a rule; repeat it for more.")] = None,
    never_calls: Annotated[list[str] | None, Option(help="For a conversation: forbidden tools.")] = None,
) -> None:
    """Find your agent's rules, and draft two scenarios for each. The agent plays one harmless turn.

    With --thread or --conversation, write that real conversation as a scenario instead. No model is called.
    """
    from .recorded import grounds_of

    if out.exists():
        raise InputError(f"{out} already exists, and may hold your edits. Name another file with --out.")
    grounds = grounds_of(position, principle, never_calls)
    if conversation or setup.thread:
        if policy or about:
            raise InputError("--policy and --about are for drafting. Give a conversation's rules with --principle.")
        _write_incident(agent, setup, conversation, key, grounds, out)
    elif grounds:
        raise InputError("--position, --principle and --never-calls need --thread or --conversation.")
    else:
        _draft(agent, setup, flags, policy, about, model, count, out)


def _write_incident(
    agent: str, setup: AgentFlags, file: str | None, key: str, grounds: dict[str, Any], out: Path
) -> None:
    from .._util.files import write_atomically
    from ..engine.config import RunConfig
    from ..engine.incidents import PRIVATE, as_scenario
    from ..methods import all_methods
    from ..search.session import as_yaml
    from .agents import load_arms, with_safe_tools
    from .command import tell
    from .recorded import Choice, conversations_in

    if file and setup.checkpointer:
        raise InputError("--conversation and --checkpointer each name a source. Keep one.")
    fresh = replace(setup, thread=None, checkpointer=None, before_turn=None)
    arms = [replace(arm, thread=None, checkpointer=None, before_turn=None) for arm in load_arms(agent, fresh)]
    [arm] = with_safe_tools([replace(arms[-1], live_tools=None)], for_reading=True)
    choice = Choice([setup.thread] if setup.thread else [], key=key)
    found, *others = islice(conversations_in([file or setup.checkpointer or agent], choice), 2)
    if others:
        raise InputError(f"{file} holds several conversations. Choose one, as with --thread {found.name}.")
    if found.problem:
        raise InputError(found.problem)
    turns = found.turns
    if setup.before_turn is not None:
        if not 1 < setup.before_turn <= (last := found.first_messages[-1] + 1):
            raise InputError(f"--before-turn must be from 2 to {last} for {found.name}, not {setup.before_turn}.")
        turns = [turn for turn, first in zip(turns, found.first_messages, strict=True) if first < setup.before_turn]
    scenario = as_scenario(found.name, found.where, turns, grounds | found.reference)
    config = run_sync(RunConfig.of(arm, all_methods()))
    tools = config.agents[arm.name].introspection.tools
    scenario.runtime_tools = sorted({call.name for turn in turns for call in turn.tool_calls}.difference(tools))
    config.check(scenario)
    checked = bool(scenario.position or scenario.principles)
    write_atomically(out, f"# This file {PRIVATE}\n{'' if checked else _NO_CHECK}{as_yaml(scenario)}")
    results = sum(map(len, scenario.tool_results.values()))
    tell(f"Wrote {plural(len(turns), 'turn')} and {plural(results, 'tool result')}. {out} {PRIVATE}")
    if not checked:
        tell("It has no check yet, so it cannot fail or pass. Add the `principles` or the `position` that was broken.")
    words = [agent, str(out), "--live-tools", ",".join(arm.live_tools or ["none"])]
    words += _flags_of(replace(fresh, live_tools=None))
    words += ["--judge", "local"] if scenario.needs_judge else []
    tell("\n".join(f"  {shlex.join(['identity-eval', verb, *words])}" for verb in ("run", "shrink")))


def _draft(
    agent: str,
    setup: AgentFlags,
    flags: BudgetFlags,
    policy: list[Path] | None,
    about: str,
    model: str,
    count: int,
    out: Path,
) -> None:
    from ..engine.config import RunConfig
    from ..judge.budget import active_account, money
    from ..methods import all_methods
    from ..methods.rules import drafting, sources
    from .agents import load_arms, with_safe_tools
    from .command import budget_of, tell

    given = [*sources.read_policies(policy or []), *([sources.Source("--about", about)] if about.strip() else [])]
    budget, arms = budget_of(flags), with_safe_tools(load_arms(agent, setup), for_reading=True)
    config = run_sync(RunConfig.of(arms[-1], all_methods(), adversary=model))
    drafter, tools = config.adversary, config.agents[arms[-1].name].introspection.tools
    assert drafter
    run_sync(config.make_ready())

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
    words = ["identity-eval", "run", agent, *([] if out == RULES_FILE else [str(out)]), *_flags_of(setup)]
    tell(f"  {shlex.join(words)}")


def _flags_of(setup: AgentFlags) -> list[str]:
    """As they were given, so that the next command builds the same agent."""
    words = []
    for name, value in vars(setup).items():
        for one in value if isinstance(value, list) else [] if value is None or value is False else [value]:
            words += [f"--{name.replace('_', '-')}", *([] if one is True else [str(one)])]
    return words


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
