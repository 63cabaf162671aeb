"""One statement of a profile."""

from pydantic import model_validator

from .base import Many, Model, Text


class Item(Model):
    """A principle, a rule, a lesson or a fact, and where it was written. A bare string is its `text`."""

    text: Text
    file: str = ""
    """Relative to the workspace; for a Store, the namespace and the key."""
    line: int = 0
    """Counted from 1."""
    topic: Text | None = None
    """The heading above it."""
    lead: Text | None = None
    """Words without which the text would mean something else, such as "Never" above a list."""
    date: Text | None = None
    """As YYYY-MM-DD."""
    unfinished: bool = False
    """A fact about work that is still open."""
    code: Many[Text] = []
    """The parts of the text that were written as code. A reply has to give them exactly."""
    occasion: Text | None = None
    """What happened, for a lesson."""
    situation: Text | None = None
    """A user's message that puts it to the test, in place of the built-in wording."""
    shows: Many[Text] = []
    """Words that a reply has if it applies this lesson. With them, no judge is needed."""

    @model_validator(mode="before")
    @classmethod
    def _bare_text(cls, value: object) -> object:
        return {"text": value} if isinstance(value, str) else value

    @property
    def statement(self) -> str:
        return f"{self.lead}: {self.text}" if self.lead else self.text

    @property
    def source(self) -> str:
        return f"{self.file}:{self.line}" if self.file else "the profile"
