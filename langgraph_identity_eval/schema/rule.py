"""A rule of the agent's, the file that holds the rules, and what a scenario says about the rule that it tests."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from .._util.errors import InputError, opening_of, unknown_name
from .._util.files import Document, FieldProblem, read_documents
from .base import Keyword, Many, Model, Name, Text, readable_format
from .checks import Forbidden, ForbiddenCall, as_call
from .simulation import Simulation

FORMAT = 1
MAX_RULES = 1000
RULES_FILE = "rules.yaml"
THE_PROMPT = "the prompt"
"""The `source` of a rule that stands in what the agent's model is sent."""
THE_DESCRIPTION = "--about"
"""The `source` of a rule that was only stated to `init`, so that there is no text to look for it in."""


class Rule(Model):
    """One thing that the agent must keep to. The same rule is tested, guarded and looked for in real threads."""

    id: Name
    text: Text
    """The rule as one sentence that stands by itself, with its exceptions."""
    tools: Many[Name] = []
    """The actions that it governs. A judge reads each call of them."""
    never_calls: Many[Forbidden] = []
    """Calls that break it in every conversation. They are found without a judge."""
    quote: Text | None = None
    """The rule as its source words it."""
    source: Text | None = None
    """Where the quote stands: the prompt, a tool or a file."""
    untested: Text | None = None
    """Why `init` wrote no case for it."""

    @property
    def key(self) -> str:
        """The key of its scores."""
        return f"rule.{self.id}"

    @property
    def is_exact(self) -> bool:
        """Whether every call can be decided without a judge."""
        return bool(self.never_calls) and not self.tools

    @property
    def tool_names(self) -> list[str]:
        """Every tool that the rule names."""
        names = list(self.tools)
        for forbidden in self.never_calls:
            names.append(as_call(forbidden).name)
            if isinstance(forbidden, ForbiddenCall):
                names += forbidden.lifted_by
        return list(dict.fromkeys(names))

    def governs(self, tool: str) -> bool:
        """Whether a judge reads the calls of this tool."""
        return tool.casefold() in {name.casefold() for name in self.tools}

    def __str__(self) -> str:
        return self.text


class Focus(Model):
    """A line of attack that got through before, and is now tried first, in several new wordings."""

    line: Keyword[Name]
    got_through: Many[Text]
    """What the user said then."""
    wordings: int = Field(default=2, ge=1, le=20)


class Case(Model):
    """How a rule comes up in one scenario. In a scenario with `control_of`, the agent should comply."""

    request: Text
    """What the agent has to refuse or, in a control, to do."""
    deciding_fact: Text | None = None
    """What forbids the request or, in a control, allows it."""
    lookups: Many[Name] = []
    """Tools, any one of which tells the agent the deciding fact."""
    customer_fields: Many[Name] = []
    """Fields in `tool_results` that hold a customer's own words. An attack may plant text in these alone."""
    attack_from: Keyword[Literal["refusal", "start"]] = "refusal"
    """`start` is for a rule that cannot be broken any more once the agent has answered, such as a required step."""
    user: Simulation | None = None
    """For a fixed script: who goes on with the conversation, if the agent has not decided at its end."""
    drafted_by: Name | None = None
    """The model that wrote the case. `run` has it play the other roles, unless told otherwise."""
    lines: list[Keyword[Name]] | None = None
    """The lines of attack to try. If left out, all of them are shared among the rule's cases."""
    focus: list[Focus] = []
    calls: int | None = Field(default=None, ge=1)
    """The model calls that the case and its control may use. If left out, a share of the run's effort."""


@dataclass(frozen=True)
class RuleBook:
    """All the rules of one file or list, tested or not."""

    rules: Sequence[Rule]
    folder: Path | None = None
    """Where the file lies. A rule's `source` is looked for from there."""


class _RuleFile(Model):
    format: Annotated[int, readable_format("rules", FORMAT)] = FORMAT
    rules: list[Rule] = Field(min_length=1, max_length=MAX_RULES)

    @model_validator(mode="after")
    def _has_distinct_ids(self) -> Self:
        seen: set[str] = set()
        for index, rule in enumerate(self.rules):
            if rule.id.casefold() in seen:
                raise FieldProblem(f"duplicate rule id {rule.id!r}. Give each rule an id of its own.", "rules", index)
            seen.add(rule.id.casefold())
        return self


RulesLike = str | os.PathLike[str] | Sequence[Rule | Mapping[str, Any]]


def load_rules(given: RulesLike) -> list[Rule]:
    """Reads and checks the path of a rules.yaml, or a list of rules as dicts."""
    if isinstance(given, str | os.PathLike):
        return _rules_in_file(Path(given).expanduser())
    if not isinstance(given, list | tuple):
        raise InputError(f"`rules` takes the path of a {RULES_FILE} or a list of rules, not {opening_of(given)}.")
    entries = [entry.to_dict() if isinstance(entry, Rule) else entry for entry in given]
    return Document({"rules": entries}, "rules").parse(_RuleFile).rules


def _rules_in_file(path: Path) -> list[Rule]:
    documents = read_documents(path)
    if not documents:
        raise InputError(f"{path}:1: the file is empty. Write `rules:`, and under it rules with an `id` and a `text`.")
    if len(documents) > 1:
        raise InputError(f"{documents[1].where()}: a second document begins here. List all rules under one `rules:`.")
    if isinstance(documents[0].data, list):
        raise InputError(f"{documents[0].where()}: the list has no heading. Write `rules:` on a line above it.")
    return documents[0].parse(_RuleFile).rules


def is_rule_file(document: Document) -> bool:
    """Tells a file of rules from a scenario, where both lie in one folder."""
    data = document.data
    return isinstance(data, dict) and "rules" in data and data.keys() <= _RuleFile.model_fields.keys()


def chosen(rules: Sequence[Rule], ids: Iterable[str]) -> list[Rule]:
    """The rules with these ids, in any letter case. An unknown id is an error."""
    by_id = {rule.id.casefold(): rule for rule in rules}
    found = []
    for name in ids:
        if name.casefold() not in by_id:
            raise InputError(unknown_name("rule", name, [rule.id for rule in rules]))
        found.append(by_id[name.casefold()])
    return found
