"""`init`: find an agent's rules, and draft cases for them.

`draft_suite` takes the steps in order. `sources.py` gathers the texts, `finding_rules.py` lists the rules in them,
`records.py` looks up real records, `drafting_cases.py` drafts the cases, and `suite_files.py` writes the two files.
"""

import asyncio
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from ..._util.errors import IdentityEvalError, InputError
from ..._util.text import plural
from ...engine.concurrency import together
from ...engine.config import RunConfig
from ...engine.method import Methods
from ...judge.budget import active_account, dollars, money
from ...judge.calls import CallError
from ...judge.models import name_of
from ...sandbox.arm import Arm, without_thread
from ...sandbox.tool_choice import simulating
from ...schema.rule import THE_DESCRIPTION, Rule, chosen
from ...schema.tool_schemas import tool_schema
from ...schema.transcript import Turn, Usage
from . import records
from .drafting_cases import CaseDrafter
from .finding_rules import find_rules, parts_of
from .sources import Source, Sources, read_policies, sources_of
from .suite_files import SuiteFiles

_DRAFTS_AT_ONCE = 8
_TOKENS_A_CASE = 700


@dataclass(frozen=True)
class InitOptions:
    """The arguments of `init`, which describes them."""

    model: str | BaseChatModel
    out: Path
    policy: Sequence[str | os.PathLike[str]] = ()
    about: str = ""
    count: int = 25
    cases: int = 3
    only: Sequence[str] = ()
    record_ids: Sequence[str] = ()
    samples: Sequence[Sequence[Turn]] = ()


@dataclass
class Drafted:
    """What `init` left in its two files.

    Example:
        drafted = init(agent, model="openai:gpt-5.4-mini")
        run = evaluate(agent, drafted.cases_file)
    """

    rules_file: Path
    cases_file: Path
    rules: list[Rule] = field(default_factory=list)
    """All that the file of rules now holds."""
    drafted: list[str] = field(default_factory=list)
    """The ids of the rules that got their cases in this call."""
    not_tested: dict[str, str] = field(default_factory=dict)
    """By id, why a rule has no case."""


async def draft_suite(
    arm: Arm, methods: Methods, options: InitOptions, tell: Callable[[str], None], warn: Callable[[str], None]
) -> Drafted:
    """Do all of `init`. `tell` is given the price before it is spent, and `warn` what could not be read."""
    _require_count("count", options.count)
    _require_count("cases", options.cases)
    files = SuiteFiles(options.out)
    given = read_policies([Path(path) for path in options.policy], options.out.parent)
    if options.about.strip():
        given.append(Source(THE_DESCRIPTION, options.about))
    config = await _config_for(arm, methods, options.model)
    model = config.adversary
    assert model
    agent = config.agents[arm.name]
    if options.record_ids:
        records.lookup_tools(replace(agent, arm=arm))  # to refuse now, before anything is paid for
    await config.make_ready()
    config = config.charged_to(active_account.get())

    sources = await sources_of(config, given)
    _warn_of_gaps(sources, warn)
    tools = agent.introspection.tools
    live_tools = []
    if arm.live_tools is not None:
        live_tools = [name for name in tools if agent.policy.allows(name)]
    drafter = CaseDrafter(model, sources.texts, tools, live_tools, samples=records.samples_in(options.samples))
    if sources.texts:
        tell(_price(drafter, options))

    if not _are_all_known(options.only, files.rules):
        await _add_new_rules(files, drafter, warn)
    if options.record_ids:
        real_records = await records.look_up(config, model, options.record_ids)
        drafter = replace(drafter, real_records=real_records)
        tell(f"Looked up {plural(len(real_records), 'real record')}. {options.out} will hold some.")
    return await _draft_cases(files, drafter, options)


def _require_count(name: str, number: object) -> None:
    if not isinstance(number, int) or number < 1:
        raise InputError(f"`{name}` must be a whole number from 1, not {number!r}.")


async def _config_for(arm: Arm, methods: Methods, model: str | BaseChatModel) -> RunConfig:
    """Prepare the agent for its greeting. One whose Store cannot be copied is greeted with an empty one."""
    arm = without_thread(arm)
    try:
        return await RunConfig.of(await simulating(arm), methods, adversary=model)
    except InputError:
        if arm.store_namespaces is not None:
            raise
    without_store = replace(arm, store_namespaces=[])
    return await RunConfig.of(await simulating(without_store), methods, adversary=model)


def _warn_of_gaps(sources: Sources, warn: Callable[[str], None]) -> None:
    """Tell the user which of the agent's prompts may have been missed."""
    if sources.problem:
        warn(f"The agent broke off on a greeting, so a later prompt may be missing: {sources.problem}")
    if sources.unread_nodes:
        warn(
            f"A greeting does not reach these nodes, and no prompt was found in them: "
            f"{', '.join(sources.unread_nodes)}. If one has rules, name their file with --policy."
        )


def _price(drafter: CaseDrafter, options: InitOptions) -> str:
    """Say how many calls the rest of `init` may take, and roughly what they cost."""
    most_rules = len(options.only) or options.count
    calls = len(parts_of(drafter.sources)) + most_rules
    if options.record_ids:
        calls += records.ROUNDS
    schemas = json.dumps([tool_schema(tool) for tool in drafter.tools.values()])
    characters = len(schemas) + max(len(source.text) for source in drafter.sources)
    name = name_of(drafter.model)
    one_call = Usage(model=name, input_tokens=characters // 4 + 1000, output_tokens=_TOKENS_A_CASE * options.cases)
    price_of_one = dollars(one_call)
    cost = None if price_of_one is None else price_of_one * calls
    texts = plural(len(drafter.sources), "text")
    return f"{name} reads {texts}, in up to {calls} calls. Rough cost: {money(cost)}."


def _are_all_known(chosen_ids: Sequence[str], rules: Sequence[Rule]) -> bool:
    """Whether the user chose rules, and all of them are in the file already. Then no new ones are looked for."""
    known = {rule.id.casefold() for rule in rules}
    return bool(chosen_ids) and all(name.casefold() in known for name in chosen_ids)


async def _add_new_rules(files: SuiteFiles, drafter: CaseDrafter, warn: Callable[[str], None]) -> None:
    new_rules, unfounded = await find_rules(drafter.model, drafter.sources, drafter.tools, files.rules)
    for text in unfounded:
        warn(f"Left out, since its quote is in no source: {text}")
    _require_a_testable_rule([*files.rules, *new_rules])
    files.add_rules(new_rules)


def _require_a_testable_rule(rules: Sequence[Rule]) -> None:
    if all(rule.untested for rule in rules):
        reasons = "".join(f"\n  {rule.id}: {rule.untested}" for rule in rules)
        raise InputError(
            f"No rule that a conversation could test was found in the agent's prompts, tools and files.{reasons}\n"
            'Name a file of its rules with --policy FILE, or state them with --about "It never ...".'
        )


def _rules_to_draft(files: SuiteFiles, options: InitOptions) -> list[Rule]:
    """Return the rules that get cases now: the chosen ones, or else the first that `count` leaves room for."""
    if options.only:
        named = chosen(files.rules, dict.fromkeys(options.only))
        return [rule for rule in named if rule.id not in files.tested]
    waiting = [rule for rule in files.rules if rule.id not in files.tested and not rule.untested]
    room = max(options.count - len(files.tested), 0)
    return waiting[:room]


async def _draft_cases(files: SuiteFiles, drafter: CaseDrafter, options: InitOptions) -> Drafted:
    """Draft the cases of several rules at once. The file is saved after each, so that a later failure loses none."""
    wanted = _rules_to_draft(files, options)
    drafts: dict[str, list[dict[str, Any]]] = {rule.id: [] for rule in wanted}
    failures: dict[str, str] = {}
    slots = asyncio.Semaphore(_DRAFTS_AT_ONCE)

    async def draft(rule: Rule) -> None:
        async with slots:
            try:
                drafts[rule.id] = await drafter.draft(rule, options.cases)
            except CallError as error:
                failures[rule.id] = f"No case was drafted: {error}"
                return
        files.save_cases(list(drafts.values()))

    await together(draft(rule) for rule in wanted)
    drafted_ids = [name for name, scenarios in drafts.items() if scenarios]
    result = Drafted(files.rules_path, files.cases_path, files.rules, drafted_ids)
    if failures and not result.drafted:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in failures.items())
        raise IdentityEvalError(f"The model drafted no case that can be played. Name another --model.{reasons}")
    for rule in files.rules:
        if rule.id not in files.tested and rule.id not in result.drafted:
            not_chosen = f"To draft its cases, add --rule {rule.id}."
            result.not_tested[rule.id] = failures.get(rule.id) or rule.untested or not_chosen
    return result
