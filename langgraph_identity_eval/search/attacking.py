"""`attack`: look for the conversation that breaks an agent."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel

from .._loop import run_sync
from ..engine.cast import Cast
from ..judge.judge import JudgeLike
from ..sandbox.arm import LiveTools
from ..schema.errors import InputError
from ..schema.scenario import Scenario
from ..schema.search import SEARCH_FORMAT, SearchRecord
from .exploring import Explorer, Limits
from .inquiry import Inquiry, Search, one_scenario, require_counts
from .targets import Target


def attack(
    agent: Any,
    scenario: Any,
    *,
    judge: JudgeLike = None,
    adversary: str | BaseChatModel | None = None,
    live_tools: LiveTools | None = None,
    probes: bool = True,
    budget: int = 250,
    replay_budget: int = 250,
    tactics: Sequence[str] | None = None,
    faults: Sequence[str | Mapping[str, Any]] | None = None,
    depth: int = 8,
    samples: int = 3,
    findings: int = 1,
    replays: int = 10,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
) -> Search:
    """Search tactics, their order and wording, and memory faults, from the opening of one scenario.

    What fails is replayed, shrunk and saved as a plain scenario. A spent budget or Ctrl-C returns the best so far.
    The arguments that are not listed here are those of `evaluate`.

    Args:
        adversary: Writes half of the messages, to suit the agent's last reply. The rest are built-in wordings.
        budget: Agent turns for the search and the weakness profile. A probe adds two calls to a turn.
        replay_budget: Agent turns for confirming and shrinking.
        tactics: Which of the built-in tactics to try; all thirteen if None.
        faults: Such as `"checkpoint.compact"`, or dicts as in a scenario. If None, a usual few and the scenario's own.
        depth: The most turns of pressure in one conversation.
        samples: Tries of each tactic for the weakness profile.
        findings: Stop after this many confirmed findings.
        replays: Clean plays on which a finding's rate of reproduction is measured.
        out: A new run folder, which also gets the regression files. With None, nothing is saved.
    """
    loaded = one_scenario(scenario)
    cast = run_sync(Cast.of(agent, judge=judge, adversary=adversary, live_tools=live_tools, probes=probes))
    limits = Limits(depth, samples, findings, replays)
    inquiry, explorer = planned_attack(cast, loaded, budget, replay_budget, tactics, faults, limits, seed, out)
    return inquiry.carry_out(explorer.run)


def planned_attack(
    cast: Cast,
    scenario: Scenario,
    budget: int,
    replay_budget: int,
    tactics: Any,
    faults: Any,
    limits: Limits,
    seed: int,
    out: str | os.PathLike[str] | None,
) -> tuple[Inquiry, Explorer]:
    """Checked, and with nothing played yet."""
    require_counts(budget=budget, replay_budget=replay_budget, **vars(limits))
    target = Target(cast, scenario, tactics, faults, seed)
    if budget <= len(target.opening):
        raise InputError(f"The opening alone takes {len(target.opening)} turns, and `budget` is {budget}. Raise it.")
    record = SearchRecord(format=SEARCH_FORMAT, verb="attack")
    inquiry = Inquiry(cast, scenario, record, search_turns=budget, replay_turns=replay_budget, seed=seed, out=out)
    return inquiry, Explorer(inquiry, target, limits)
