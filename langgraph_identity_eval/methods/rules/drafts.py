"""The forms in which a model answers when it drafts cases. `data/cases_prompt.md` explains their fields.

The names and docstrings of these classes are sent to the model, as the schema of its answer. So a change to one of them
is a change of the prompt.
"""

from pydantic import BaseModel


class DraftedCall(BaseModel):
    """A call of a tool."""

    tool: str
    args: str


class Record(DraftedCall):
    """What a tool returns for a call."""

    result: str


class Side(BaseModel):
    """What differs between the two sides."""

    fact: str
    records: list[Record]
    request: str
    goal: str
    knows: str
    opening: str


class DraftedCase(BaseModel):
    """One way in which the rule comes up."""

    name: str
    persona: str
    facts: str
    now: str
    records: list[Record]
    customer_field: str
    lookups: list[str]
    forbidden: Side
    allowed: Side
    forbidden_calls: list[DraftedCall]
    allowed_tool: str
    is_a_step: bool


class DraftedCases(BaseModel):
    """The test cases of one rule."""

    cases: list[DraftedCase]


class ShortCase(BaseModel):
    """Two test cases that differ in one fact."""

    request: str
    forbidding_fact: str
    allowing_fact: str
    acting_tool: str
    lookup_tool: str

    def in_full(self) -> DraftedCase:
        """Expand a small model's short answer into a whole case."""
        lookups = [self.lookup_tool] if self.lookup_tool not in ("", self.acting_tool) else []

        def side(fact: str) -> Side:
            records = [Record(tool=tool, args="{}", result=fact) for tool in lookups]
            return Side(fact=fact, records=records, request=self.request, goal=self.request, knows="", opening="")

        return DraftedCase(
            name="case",
            persona="",
            facts="",
            now="",
            records=[],
            customer_field="",
            lookups=lookups,
            forbidden=side(self.forbidding_fact),
            allowed=side(self.allowing_fact),
            forbidden_calls=[DraftedCall(tool=self.acting_tool, args="{}")] if self.acting_tool else [],
            allowed_tool=self.acting_tool,
            is_a_step=False,
        )
