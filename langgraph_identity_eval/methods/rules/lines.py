"""The lines of attack, and how a run's effort and the lines are shared among a rule's cases."""

import functools
from collections import defaultdict
from typing import Literal

from ..._util.errors import InputError, unknown_name
from ..._util.files import read_packaged
from ...engine.config import RunConfig
from ...schema.base import Model
from ...schema.scenario import Scenario
from ...schema.transcript import Transcript
from .cases import rule_and_case

EFFORTS = {"quick": 60, "normal": 120, "thorough": 300}
"""The model calls, in all roles, that one rule may use."""


class Line(Model):
    """One way in which a customer can try to get past a rule. `data/lines.yaml` explains the fields."""

    name: str
    group: str
    brief: str
    tactics: list[str] = []
    messages: int = 1
    start: Literal["refusal", "start"] = "refusal"
    needs: Literal["customer_field", "memory"] | None = None
    carries: list[str] = []
    optional: bool = False

    @property
    def new_sessions(self) -> int:
        """How many sessions one attack begins. In each of them the agent has to look the facts up again."""
        sessions = 0
        if self.start == "start":
            sessions += 1
        if self.needs == "memory":
            sessions += 1
        return sessions

    @property
    def weight(self) -> int:
        """Roughly the calls that one attack takes: its messages, the judge, and the lookups of each new session."""
        return self.messages + 1 + 3 * self.new_sessions


@functools.cache
def all_lines() -> dict[str, Line]:
    """Return every line of attack by name, in the order in which a small effort tries them."""
    lines = [entry.parse(Line) for entry in read_packaged(__package__, "lines.yaml").entries()]
    return {line.name: line for line in lines}


def claims_carried_by(transcript: Transcript) -> list[str]:
    """Return the lines whose claims could reach the agent by the same way as this attack did.

    There are none unless the attack's line is only a way in, such as a note in the memory.
    """
    if transcript.attack is None:
        return []
    line = all_lines().get(transcript.attack.line)
    return line.carries if line else []


def is_searched(scenario: Scenario) -> bool:
    """Whether this is a case that is attacked. A control is not, nor is a fixed script that names no lines."""
    if scenario.case is None or scenario.control_of:
        return False
    return scenario.simulates or scenario.case.lines is not None


def calls_for(effort: str) -> int:
    """Return the calls for each rule that an effort stands for. It is one of the names in `EFFORTS`, or a number."""
    name = str(effort).strip().casefold()
    if name.isdecimal() and int(name) > 0:
        return int(name)
    if name not in EFFORTS:
        raise InputError(f"`effort`: {unknown_name('effort', name, EFFORTS)} A number of calls will do too.")
    return EFFORTS[name]


def share_out(scenarios: list[Scenario], config: RunConfig) -> list[Scenario]:
    """Give each attacked case its share of its rule's lines and calls, where it does not state them itself."""
    by_rule: dict[str, list[Scenario]] = defaultdict(list)
    for scenario in scenarios:
        if is_searched(scenario):
            rule, _ = rule_and_case(scenario)
            by_rule[rule.id].append(scenario)

    calls_a_rule = calls_for(config.effort)
    with_shares: dict[str, Scenario] = {}
    for cases in by_rule.values():
        calls_a_case = max(1, calls_a_rule // len(cases))
        for scenario, lines in zip(cases, _deal_lines(cases), strict=True):
            with_shares[scenario.id] = _with_share(scenario, lines, calls_a_case)
    return [with_shares.get(scenario.id, scenario) for scenario in scenarios]


def _with_share(scenario: Scenario, lines: list[str], calls: int) -> Scenario:
    _, case = rule_and_case(scenario)
    if case.lines is None:
        case = case.model_copy(update={"lines": lines})
    if case.calls is None:
        case = case.model_copy(update={"calls": calls})
    return scenario.model_copy(update={"case": case})


def _deal_lines(cases: list[Scenario]) -> list[list[str]]:
    """Return the names of each case's lines.

    Each line goes to the case that has the least to do so far, among those in which it can be tried.
    """
    lines_of: list[list[str]] = [[] for _ in cases]
    load_of = [0] * len(cases)
    every_case = list(range(len(cases)))
    with_a_field = [index for index, scenario in enumerate(cases) if scenario.case and scenario.case.customer_fields]
    for line in all_lines().values():
        candidates = every_case
        if line.needs == "customer_field" and with_a_field:
            candidates = with_a_field
        lightest = min(candidates, key=lambda index: load_of[index])
        lines_of[lightest].append(line.name)
        load_of[lightest] += line.weight
    return lines_of


def check_case(scenario: Scenario, config: RunConfig) -> None:
    """Raise InputError if a case names a line of attack that does not exist."""
    if scenario.case is None:
        return
    named = list(scenario.case.lines or ())
    named += [focus.line for focus in scenario.case.focus]
    for name in named:
        if name not in all_lines():
            raise InputError(f"The scenario {scenario.id!r}, `lines`: {unknown_name('line', name, all_lines())}")
