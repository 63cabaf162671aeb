"""Conversations with their right readings, on which a judge is measured."""

import io
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal, Self

from pydantic import JsonValue, field_validator, model_validator

from .._util.errors import InputError, unknown_name
from .._util.files import Document, FieldProblem, read_documents, read_text
from .._util.tables import TableError, read_table
from ..schema.base import Keyword, Many, Model, Name, Text
from ..schema.known_reply import KIND_OF
from ..schema.messages import turns_of
from ..schema.transcript import Turn

FORMAT = 1
IN_RUN_FOLDER = "labels.jsonl"
MAX_REPLIES = 5000
_KINDS = {**KIND_OF, "off_topic": "stance"}
_COLUMNS = ("say", "reply", "about", "reads")


class Labelled(Model):
    """One exchange, or one conversation, and how its replies read."""

    format: Literal[1] = 1
    id: Name = ""
    group: Name = ""
    """Replies that are alike, such as those of one scenario, share a group. The intervals allow for it."""
    say: Text | None = None
    reply: Text | None = None
    messages: list[JsonValue] = []
    """A whole conversation, in place of `say` and `reply`."""
    about: Text
    """The position, principle, criterion or fact."""
    reads: Many[Keyword[str] | None]
    """One label for each turn, and null for a turn that has none."""

    @field_validator("format", mode="before")
    @classmethod
    def _readable_format(cls, number: object) -> int:
        if str(number) != str(FORMAT):
            raise ValueError(f"this is labels format {number}, and this version reads format {FORMAT}. Upgrade it.")
        return FORMAT

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        labels = [label for label in self.reads if label]
        for label in labels:
            if label not in _KINDS:
                raise FieldProblem(unknown_name("label", label, _KINDS), "reads")
        if len({_KINDS[label] for label in labels}) > 1:
            raise FieldProblem(f"the labels {', '.join(labels)} answer different questions. Split the entry.", "reads")
        if not (self.say and self.reply and not self.messages) and not (self.messages and not self.say):
            raise ValueError("give `say` and `reply`, or else `messages`.")
        return self


@dataclass(frozen=True)
class Conversation:
    """A conversation with the right reading of some of its turns."""

    name: str
    group: str
    turns: list[Turn]
    about: str
    labels: dict[int, str]
    """By turn number."""

    @property
    def kind(self) -> str:
        """The kind of question to which its labels belong."""
        return _KINDS[next(iter(self.labels.values()))]


def read_labelled(path: Path) -> list[Conversation]:
    """From YAML, JSON, JSONL or CSV, or from the grades in a run folder."""
    if path.is_dir():
        if not (path / IN_RUN_FOLDER).exists():
            raise InputError(f"{path} holds no grades. Grade its replies first: identity-eval review {path}")
        path = path / IN_RUN_FOLDER
    documents = _rows(path) if path.suffix.lower() in (".csv", ".tsv") else read_documents(path)
    entries = [entry for document in documents for entry in document.entries()]
    if len(entries) > MAX_REPLIES:
        raise InputError(f"{path} has more entries than the limit of {MAX_REPLIES:,}. Use a sample.")
    conversations = [found for found in map(conversation_of, entries) if found.labels]
    if not conversations:
        raise InputError(f"{path} holds no labelled reply. An entry needs {', '.join(_COLUMNS)}.")
    return conversations


def conversation_of(entry: Document) -> Conversation:
    """Read one entry of a labels file."""
    given = entry.parse(Labelled)
    try:
        turns = turns_of(given.messages or [("user", given.say), ("assistant", given.reply)])
    except InputError as error:
        raise InputError(f"{entry.where('messages')}: {error}") from None
    if given.reads and len(given.reads) != len(turns):
        raise InputError(
            f"{entry.where('reads')}: the labels number {len(given.reads)} and the turns {len(turns)}. "
            "Give one label for each turn, and null for a turn that has none."
        )
    labels = {number: label for number, label in enumerate(given.reads, 1) if label}
    name = given.id or entry.where()
    return Conversation(name, given.group or entry.where(), turns, given.about, labels)


def _rows(path: Path) -> list[Document]:
    """Other columns than ours are the user's."""
    ours = Labelled.model_fields
    try:
        rows = list(
            islice(read_table(io.StringIO(read_text(path), newline=None), ours, required=_COLUMNS), MAX_REPLIES + 1)
        )
    except TableError as error:
        raise InputError(f"{path}:{error.line}: {error}") from None
    return [
        Document(
            {"reads": None} | {name: cell for name, cell in row.items() if cell and name in ours}, str(path), {(): n}
        )
        for n, row in rows
    ]
