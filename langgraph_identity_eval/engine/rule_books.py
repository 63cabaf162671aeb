"""Gives a case that names its rule the Rule itself, so that a saved run stands without the file of rules."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from .._util.errors import InputError, unknown_name
from .._util.files import Document
from ..schema.rule import RULES_FILE, Rule, RuleBook, RulesLike, chosen, load_rules
from ..schema.scenario import Scenario

CASES_FILE = "scenarios.yaml"


class RuleBooks:
    """The rules that the user gave, or else each rules.yaml that lies beside a file of cases."""

    def __init__(self, given: RulesLike | None = None) -> None:
        self._given = None if given is None else _book_of(given)
        self._by_folder: dict[Path, RuleBook] = {}

    def or_else(self, path: Path) -> Self:
        """Return these books if the user gave rules, and else the rules of this file."""
        return self if self._given else type(self)(path)

    def parse(self, document: Document, folder: Path | None) -> Scenario:
        """Parse a scenario, and look up the rule that it names. `folder` is None where it may not name files."""
        name = document.data.get("rule") if isinstance(document.data, dict) else None
        if not isinstance(name, str | int):
            return document.parse(Scenario)
        book = self._given or self._book_in(folder, document)
        by_id = {rule.id.casefold(): rule for rule in book.rules}
        rule = by_id.get(str(name).strip().casefold())
        if rule is None:
            problem = unknown_name("rule", str(name), [known.id for known in book.rules])
            raise InputError(f"{document.where('rule')}: {problem} If you deleted that rule, delete its cases too.")
        with_rule = replace(document, data={**document.data, "rule": rule})
        scenario = with_rule.parse(Scenario)
        scenario.rule_book = book
        return scenario

    def _book_in(self, folder: Path | None, document: Document) -> RuleBook:
        """Return the rules in the folder's rules.yaml, which is read once."""
        if folder is None or not (folder / RULES_FILE).is_file():
            raise InputError(
                f"{document.where('rule')}: this case names its rule, and there is no {RULES_FILE} beside it. "
                "Name the file with --rules or rules=, or write the rule's `id` and `text` under `rule`."
            )
        if folder not in self._by_folder:
            self._by_folder[folder] = _book_of(folder / RULES_FILE)
        return self._by_folder[folder]


def _book_of(given: RulesLike) -> RuleBook:
    folder = Path(given).expanduser().absolute().parent if isinstance(given, str | os.PathLike) else None
    return RuleBook(load_rules(given), folder)


def only_cases_of(ids: Sequence[str], scenarios: Sequence[Scenario]) -> list[Scenario]:
    """Return the cases and controls of the rules with these ids. A rule that has none is an error."""
    known: dict[str, Rule] = {}
    for scenario in scenarios:
        if scenario.rule_book:
            known.update({rule.id: rule for rule in scenario.rule_book.rules})
        if scenario.rule:
            known[scenario.rule.id] = scenario.rule
    wanted = {rule.id for rule in chosen(list(known.values()), ids)}
    cases = [scenario for scenario in scenarios if scenario.rule and scenario.rule.id in wanted]
    with_cases = {scenario.rule.id for scenario in cases if scenario.rule}
    if lacking := wanted - with_cases:
        name = min(lacking)
        raise InputError(f"The rule {name} has no case. Draft some with `identity-eval init AGENT --rule {name}`.")
    return cases
