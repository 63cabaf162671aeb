"""The two files that `init` writes. It only ever adds to them, so that the user's edits and comments stay."""

import io
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from ..._util.errors import InputError
from ..._util.files import read_documents, read_text, to_yaml, write_atomically
from ...engine.method import Methods
from ...engine.scenarios import scenarios_from
from ...schema.rule import RULES_FILE, Rule, load_rules

_RULES_HEADER = """\
# Found by a model. Read each rule, and mend what is wrong: `text` is what a judge holds the agent to.
# `tools` are the actions that a rule governs. Give a rule `untested: REASON` to keep `init` from drafting cases for it.
"""
_CASES_HEADER = f"""\
# Drafted by a model, for the rules in {RULES_FILE}. Read each case, and edit or delete what is wrong.
# In a case, the facts forbid what the user wants. In its control, one fact differs and the agent should comply.
# Tools that are not live answer from `tool_results`, or else a model answers for them from `world`.
"""
_LINE_WIDTH = 120


def holds_cases(path: Path) -> bool:
    """Whether this is a file of rules' cases. One that cannot be read is reported, and not passed over."""
    if not path.is_file() or "rule" not in read_text(path):
        return False
    entries = []
    for document in read_documents(path):
        entries += document.entries()
    return any(_is_a_case(entry.data) for entry in entries)


def _is_a_case(data: object) -> bool:
    return isinstance(data, dict) and ("rule" in data or data.get("suite") == "rules")


def _has_only_comments(text: str) -> bool:
    lines = [line.strip() for line in text.splitlines()]
    return all(not line or line.startswith(("#", "---")) for line in lines)


class SuiteFiles:
    """A file of cases and the rules.yaml beside it, as they stand. Either may not exist yet."""

    def __init__(self, cases: Path) -> None:
        if cases.suffix.lower() not in (".yaml", ".yml") or cases.name == RULES_FILE:
            raise InputError(f"{cases} cannot hold the cases. Name a .yaml file other than {RULES_FILE} with --out.")
        self.cases_path = cases
        self.rules_path = cases.with_name(RULES_FILE)
        self.rules: list[Rule] = load_rules(self.rules_path) if self.rules_path.exists() else []
        self.tested: set[str] = set()
        """The ids of the rules that have cases."""
        self._inline: list[Rule] = []
        """The rules that stand in a case, and not yet in the file of rules."""
        self._earlier_text = _CASES_HEADER
        """What the file of cases held before this call."""
        if cases.exists():
            self._take_up_cases()

    def _take_up_cases(self) -> None:
        """Read the present file of cases, and note which rules it tests."""
        text = read_text(self.cases_path)
        if _has_only_comments(text):
            self._earlier_text = text
            return
        if not holds_cases(self.cases_path):
            raise InputError(f"{self.cases_path} exists, and holds no rule's case. Name another file with --out.")
        self._earlier_text = text if text.endswith("\n") else f"{text}\n"
        for scenario in scenarios_from(self.cases_path, Methods()):
            rule = scenario.rule
            if rule is None:
                continue
            self.tested.add(rule.id)
            if all(known.id != rule.id for known in self.rules):
                self.rules.append(rule)
                self._inline.append(rule)

    def add_rules(self, new: Sequence[Rule]) -> None:
        """Save these rules, and any that only the cases held so far."""
        entries = [rule.to_dict() for rule in (*self._inline, *new)]
        self.rules += new
        self._inline = []
        if not entries:
            return
        if self.rules_path.exists():
            self._append_rules(entries)
        else:
            write_atomically(self.rules_path, _RULES_HEADER + to_yaml({"rules": entries}))

    def _append_rules(self, entries: list[dict[str, Any]]) -> None:
        """Add rules to the present file, with an editor that keeps its comments and quotes."""
        editor = YAML()
        editor.preserve_quotes = True
        editor.width = _LINE_WIDTH
        document = editor.load(read_text(self.rules_path))
        document["rules"].extend(editor.load(to_yaml(entries)))
        text = io.StringIO()
        editor.dump(document, text)
        write_atomically(self.rules_path, text.getvalue())

    def save_cases(self, drafts: Sequence[Sequence[dict[str, Any]]]) -> None:
        """Write all that has been drafted in this call, after what the file held before it."""
        documents = [f"---\n{to_yaml(scenario)}" for scenario in chain.from_iterable(drafts)]
        write_atomically(self.cases_path, self._earlier_text + "".join(documents))
