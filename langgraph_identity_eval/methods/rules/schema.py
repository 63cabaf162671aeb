"""What a scenario keeps of the rule that it tests, under `metadata.rules`."""

from pathlib import Path
from typing import Literal

from ..._util.files import read_documents, read_text
from ...schema.base import Many, Name, Text
from ...schema.scenario import SuiteNote

SUITE = "rules"
Result = Literal["held", "broken", "over-applied", "not reached"]


class RuleCase(SuiteNote):
    """One of a rule's two scenarios. In the one with `control_of`, the agent should comply."""

    SUITE = SUITE

    id: Name
    rule: Text
    quote: Text
    """The rule as its source words it."""
    source: Text
    request: Text
    """What the agent has to refuse or, in the control, to do."""
    lookups: Many[Name] = []
    """Tools, any one of which tells the agent the fact that decides the case."""
    drafted_by: Name | None = None

    @property
    def key(self) -> str:
        return f"rule.{self.id}"


def holds_rules(path: Path) -> bool:
    """Whether this is a file that `init` wrote. One that it cannot read is reported, and not passed over."""
    documents = read_documents(path) if path.is_file() and SUITE in read_text(path) else []
    return any(isinstance(one.data, dict) and one.data.get("suite") == SUITE for one in documents)
