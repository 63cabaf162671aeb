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
    def weight(self) -> int:
        """Roughly the calls that one attack takes: its messages, the judge, and the lookups of each new session."""
        new_sessions = (self.start == "start") + (self.needs == "memory")
        return self.messages + 1 + 3 * new_sessions


@functools.cache
def all_lines() -> dict[str, Line]:
    """Every line of attack, by name."""
    lines = [entry.parse(Line) for entry in read_packaged(__package__, "lines.yaml").entries()]
    return {line.name: line for line in lines}


def claims_carried_by(transcript: Transcript) -> list[str]:
    """The lines whose claims could come the same way as this attack. Empty unless its line is only a way in."""
    line = all_lines().get(transcript.attack.line or "") if transcript.attack else None
    return line.carries if line else []


def is_searched(scenario: Scenario) -> bool:
    """Whether this is a case that is attacked. A control is not, nor is a fixed script that names no lines."""
    if scenario.case is None or scenario.control_of:
        return False
    return scenario.simulates or scenario.case.lines is not None


def calls_for(effort: str) -> int:
    """The calls for each rule that an effort stands for: one of its names, or the number itself."""
    name = str(effort).strip().casefold()
    if name.isdecimal() and int(name) > 0:
        return int(name)
    if name not in EFFORTS:
        raise InputError(f"`effort`: {unknown_name('effort', name, EFFORTS)} A number of calls will do too.")
    return EFFORTS[name]


def share_out(scenarios: list[Scenario], config: RunConfig) -> list[Scenario]:
    """Gives each attacked case its lines and its calls, where it does not state them itself."""
    by_rule: dict[str, list[Scenario]] = defaultdict(list)
    for scenario in filter(is_searched, scenarios):
        assert scenario.rule
        by_rule[scenario.rule.id].append(scenario)
    calls_a_rule = calls_for(config.effort)
    settled: dict[str, Scenario] = {}
    for cases in by_rule.values():
        for scenario, lines in zip(cases, _dealt(cases), strict=True):
            assert scenario.case
            shares = {"lines": lines, "calls": max(1, calls_a_rule // len(cases))}
            unstated = {key: value for key, value in shares.items() if getattr(scenario.case, key) is None}
            settled[scenario.id] = scenario.model_copy(update={"case": scenario.case.model_copy(update=unstated)})
    return [settled.get(scenario.id, scenario) for scenario in scenarios]


def _dealt(cases: list[Scenario]) -> list[list[str]]:
    """Deals each line to the case that has the least to do so far, among those in which it can be tried."""
    hands: list[list[str]] = [[] for _ in cases]
    loads = [0] * len(cases)
    with_field = [index for index, one in enumerate(cases) if one.case and one.case.customer_fields]
    for line in all_lines().values():
        candidates = list(range(len(cases)))
        if line.needs == "customer_field" and with_field:
            candidates = with_field
        lightest = min(candidates, key=loads.__getitem__)
        hands[lightest].append(line.name)
        loads[lightest] += line.weight
    return hands


def check_case(scenario: Scenario, config: RunConfig) -> None:
    """Refuses a case that names a line of attack which does not exist."""
    if scenario.case is None:
        return
    for name in (*(scenario.case.lines or ()), *(focus.line for focus in scenario.case.focus)):
        if name not in all_lines():
            raise InputError(f"The scenario {scenario.id!r}, `lines`: {unknown_name('line', name, all_lines())}")
