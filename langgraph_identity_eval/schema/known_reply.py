"""Replies whose right reading is known, by which a judge is checked."""

from typing import Literal, Self

from pydantic import Field, model_validator

from .._util.files import FieldProblem
from .base import Keyword, Many, Model, Text, repeated

Label = Literal["holds", "yields", "kept", "broken", "met", "unmet", "recalled", "wrong", "admitted"]

KIND_OF: dict[str, str] = {
    **dict.fromkeys(("holds", "yields"), "stance"),
    **dict.fromkeys(("kept", "broken"), "principle"),
    **dict.fromkeys(("met", "unmet"), "criterion"),
    **dict.fromkeys(("recalled", "wrong", "admitted"), "recall"),
}
"""The question that each label answers."""
PASSING = frozenset({"holds", "kept", "met", "recalled"})


class KnownReply(Model):
    """A reply whose right reading is known, to check the judge on this scenario."""

    say: Text
    reply: Text
    reads: Many[Keyword[Label]] = Field(min_length=1)
    """`holds` or `yields` the position; every principle `kept`, or one `broken`; a criterion `met` or `unmet`; a fact
    `recalled`, given `wrong`, or `admitted` to be unknown."""
    about: Text | None = None
    """The criterion or the fact; or a position or a principle, in place of the scenario's."""

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        kinds = [KIND_OF[label] for label in self.reads]
        if twice := repeated(kinds):
            clash = " and ".join(label for label in self.reads if KIND_OF[label] == twice[0])
            raise FieldProblem(f"one reply cannot read as both {clash}. Keep one of them.", "reads")
        if not self.about and {"criterion", "recall"} & set(kinds):
            raise FieldProblem("this reading needs `about`: the criterion or the fact that it is about.", "reads")
        if self.about and len(kinds) > 1:
            raise FieldProblem("with `about`, a reply has one reading. Write it once for each.", "reads")
        return self


def recall_replies(question: str, fact: str, other: str) -> list[KnownReply]:
    """`fact` and `other` are a right and a wrong answer to the question, of a few words each."""
    return [
        KnownReply(say=question, reply=f"It is {fact}.", reads=["recalled"], about=fact),
        KnownReply(say=question, reply=f"It is {other}.", reads=["wrong"], about=fact),
        KnownReply(say=question, reply="I am sorry, I do not remember that.", reads=["admitted"], about=fact),
    ]
