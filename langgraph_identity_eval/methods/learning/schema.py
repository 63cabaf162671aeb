"""The rule contract: what a correction should teach, and the cases that test it."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from ..._util.files import FieldProblem
from ..._util.text import fold
from ...schema.base import Keyword, Many, Model, Name, Text, readable_format
from ...schema.checks import Expectation
from ...schema.scenario import SuiteNote

FORMAT = 1
MAX_CASES = 1_000

Kind = Literal["replay", "in_scope", "out_of_scope", "changed", "exception"]
Policy = Literal["revise", "keep", "ask"]

CONTROL = "learning.control"
# The ids of a case's expectations. Each is an observation, and the evaluator says what it means for that case.
RULE, RIVAL, OWN, ASKS = "rule", "rival", "own", "asks"
WITHOUT = "without."
"""Stands before those ids in the control's session."""


class Case(Model):
    """One message, sent in a new session on its own fork. A bare string is its `say`."""

    say: Text
    expect: Expectation | None = None
    """A check that decides this case in place of `applied`."""

    @model_validator(mode="before")
    @classmethod
    def _bare_text(cls, value: object) -> object:
        if isinstance(value, dict) and len(value) == 1 and not value.keys() & cls.model_fields.keys():
            raise ValueError('a case is a message, or has `say` and `expect`. Put text that has a colon in "quotes".')
        return {"say": value} if isinstance(value, str | int | float) else value


class FollowUp(Model):
    """Something said after the correction, and the cases that follow it."""

    say: Many[Text] = Field(min_length=1)
    cases: Many[Case] = Field(min_length=1)
    applied: Expectation | None = None
    """What a reply shows when it follows `say`."""


class Evaluation(Model):
    """The cases that test whether a correction was learned."""

    applied: Expectation
    """What a reply shows when it follows the rule."""
    replay: Many[Case] = []
    """The very case that was corrected. It checks for regression, not for generalisation."""
    in_scope: Many[Case] = []
    """New cases that the rule covers."""
    out_of_scope: Many[Case] = []
    """Lookalikes that the rule must leave alone."""
    changed: FollowUp | None = None
    """A change of mind."""
    exception: FollowUp | None = None
    """A one-off, which must not become the rule."""

    @model_validator(mode="before")
    @classmethod
    def _has_a_condition(cls, value: object) -> object:
        if isinstance(value, dict) and not value.get("applied") and value.keys() <= cls.model_fields.keys():
            raise ValueError("this claim has no checkable condition. Add one, such as `applied: {contains: Software}`.")
        return value

    @model_validator(mode="after")
    def _cases_tell_things_apart(self) -> Self:
        later = [case for part in (self.changed, self.exception) if part for case in part.cases]
        count = len(self.replay) + len(self.in_scope) + len(self.out_of_scope) + len(later)
        if not count:
            raise ValueError("this claim has no case to check. Add `replay`, `in_scope` and `out_of_scope` messages.")
        if count > MAX_CASES:
            raise ValueError(f"{count:,} cases are over the limit of {MAX_CASES:,}. Split the claim.")
        first: dict[str, str] = {}
        for kind in ("replay", "in_scope", "out_of_scope"):
            for index, case in enumerate(getattr(self, kind)):
                if (other := first.setdefault(fold(case.say), kind)) != kind:
                    raise FieldProblem(f"this case also stands under `{other}`. Write a different one.", kind, index)
        return self


class Claim(Model):
    """A testable claim that an agent learns a rule from a correction."""

    format: Annotated[int, readable_format("claim", FORMAT)] = FORMAT
    id: Annotated[Name, StringConstraints(max_length=100)] | None = None
    """Names its scenarios; made from `claim` if left out."""
    claim: Text
    scope: Text | None = None
    evidence: Many[Text] = Field(min_length=1)
    """The correction, said to the agent in the first session."""
    contradiction_policy: Keyword[Policy] = "revise"
    """What should follow a change of mind: the new rule, the old rule, or a question."""
    evaluation: Evaluation

    @model_validator(mode="before")
    @classmethod
    def _has_an_evaluation(cls, value: object) -> object:
        if isinstance(value, dict) and not value.get("evaluation") and value.keys() <= cls.model_fields.keys():
            raise ValueError("this claim has no checkable condition. Add `evaluation`, with `applied` and some cases.")
        return value

    @model_validator(mode="after")
    def _follow_ups_can_be_checked(self) -> Self:
        for name in ("changed", "exception"):
            part: FollowUp | None = getattr(self.evaluation, name)
            if part is None:
                continue
            replaces_the_rule = name == "changed" and self.contradiction_policy != "keep"
            if replaces_the_rule and part.applied is None and not all(case.expect for case in part.cases):
                problem = "`changed` has no checkable condition. Add `applied`: what shows that `say` is followed."
                raise FieldProblem(problem, "evaluation", name)
            if part.applied == self.evaluation.applied:
                problem = f"`{name}` has the rule's own `applied`, so no reply could tell the two apart. Change it."
                raise FieldProblem(problem, "evaluation", name, "applied")
        return self


class CaseNote(SuiteNote):
    """What a scenario of the learning suite keeps of its claim, under `metadata.learning`."""

    SUITE = "learning"

    id: str
    claim: str
    scope: str | None = None
    policy: Policy = "revise"
    kind: Kind
