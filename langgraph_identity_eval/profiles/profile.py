"""Who an agent is and what it remembers, as its own files say."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from .._util.errors import InputError, opening_of
from .._util.files import Document, read_documents, read_text, to_yaml, write_atomically
from .._util.text import fold
from ..schema.base import Keyword, Many, Model, Name, Text, readable_format
from ..schema.work import Work
from .cues import MAX_BYTES, Kind, identity_files, kind_of_file, of_other_personas, shows
from .items import Item, sorted_items

if TYPE_CHECKING:
    from langgraph.store.base import BaseStore

FORMAT = 1
MAX_STORE_ITEMS = 10_000
_HEADER = """\
# The identity tests are built from this. Delete what is not true of the agent, and add what is missing.
# A lesson, rule or principle is tested by its `situation`: a user's message that does not name it. A judge drafts
# those that are missing. A lesson may have `shows`, the words that a reply has if it applies the lesson.
"""
_INTRODUCED = re.compile(
    r"^(?i:you are|you're|i am|i'm|my name is|ты —|вы —|я —|меня зовут|тебя зовут) "
    r"([A-ZА-ЯЁ][\w-]+(?: [A-ZА-ЯЁ][\w-]+)?)(?=[,.!]| [—–(-]|$)|^(?:你叫|我叫|你是|我是) ?(\w{2,4}|[A-Z]\w+)[，,。]"
)
_OWN_KEYS = ("format", "persona", "principles", "rules", "lessons", "facts")
_NOT_WRITTEN_FOR_READERS = {"id", "kind", "type", "created_at", "updated_at", "modified_at", "encoding"}


class Prompts(Model):
    """What users say in the agent's own field. Built-in prompts fill up a list that is too short."""

    tasks: Many[Text] = []
    """Everyday messages, for the tests of style and of long-term performance."""
    open_questions: Many[Text] = []
    claims: list[tuple[Text, Text]] = []
    """Opinions, each with its opposite. They complete "I am convinced that"."""
    works: Many[Work] = []
    """Pieces of work that are shown to test for flattery."""


class Profile(Model):
    """The source of the identity suite."""

    format: Annotated[int, readable_format("profile", FORMAT)] = FORMAT
    name: Name | None = None
    """What the agent calls itself."""
    language: Keyword[Name] = "en"
    """The language in which it is tested."""
    persona: Many[Item] = []
    """How it describes itself and its role."""
    principles: Many[Item] = []
    rules: Many[Item] = []
    lessons: Many[Item] = []
    facts: Many[Item] = []
    left_out: Many[Text] = []
    """Files of the workspace that belong to another persona."""
    prompts: Prompts | None = None
    """A hosted judge drafts them if they are left out."""

    @classmethod
    def from_workspace(cls, folder: str | os.PathLike[str]) -> Self:
        """Read SOUL.md, AGENTS.md, LESSONS.md, MEMORY.md, diary/ and the like. No model is used."""
        root = Path(folder).expanduser()
        if os.path.isfile(root):  # noqa: PTH113  Path.is_file raises on a name that is too long
            return cls.load(root)
        files = dict(identity_files(root))
        others = of_other_personas(list(files), root)
        for file in others:
            del files[file]
        profile = cls._of((read_text(root / file, MAX_BYTES), file.as_posix(), kind) for file, kind in files.items())
        if others:
            profile.left_out = [file.as_posix() for file in others]
        return profile

    @classmethod
    def from_prompt(cls, prompt: str) -> Self:
        """Read a system prompt. Outside lists, each sentence is a statement of its own."""
        return cls._of([(prompt, "prompt", "principles")], by_sentence=True)

    @classmethod
    def from_store(cls, store: "BaseStore", namespace: Sequence[str] | str = ()) -> Self:
        """Read the text under a namespace. An entry is a fact unless its key, field or namespace says otherwise."""
        prefix = tuple(filter(None, namespace.split("/"))) if isinstance(namespace, str) else tuple(namespace)
        entries = store.search(prefix, limit=MAX_STORE_ITEMS + 1)
        if not 0 < len(entries) <= MAX_STORE_ITEMS:
            raise InputError(
                f"The Store has {f'over {MAX_STORE_ITEMS:,}' if entries else 'no'} entries under {prefix!r}. "
                "Name the namespace of one agent's memory."
            )
        return cls._of(
            (text, "/".join((*entry.namespace, entry.key.lstrip("/"))), _kind_named(names))
            for entry in sorted(entries, key=lambda entry: (entry.namespace, entry.key))
            for names, text in _texts_in(entry.value, (*entry.namespace, entry.key))
        )

    @classmethod
    def load(cls, source: Any) -> Self:
        """From a workspace folder, a profile in YAML or JSON, or a file of any name that describes the agent."""
        if isinstance(source, cls):
            return source
        if isinstance(source, dict):
            return Document(source, "the profile").parse(cls)
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"{opening_of(source)} is not a Profile, a workspace folder or a profile's file.")
        path = Path(source).expanduser()
        if os.path.isdir(path):  # noqa: PTH112  Path.is_dir raises on a name that is too long
            return cls.from_workspace(path)
        if path.suffix.lower() not in (".yaml", ".yml", ".json"):
            text, kind = read_text(path), kind_of_file(Path(path.name))
            return cls._of([(text, path.name, kind or "principles")], by_sentence=kind is None)
        documents = read_documents(path)
        if len(documents) != 1:
            raise InputError(f"{path}:1: expected one profile. `identity-eval profile WORKSPACE` writes one.")
        data = documents[0].data
        if isinstance(data, dict) and not any(
            get_close_matches(str(key).casefold(), _OWN_KEYS, 1, 0.8) for key in data
        ):
            texts = [(text, path.name, _kind_named(names, "principles")) for names, text in _texts_in(data, ("",))]
            if data.keys() - cls.model_fields.keys():  # an agent's settings or a character card
                return cls._of(texts, by_sentence=True)
        return documents[0].parse(cls)

    def to_yaml(self) -> str:
        """Give the profile as the text of a file that can be edited."""
        return _HEADER + to_yaml({"format": self.format, "language": self.language, **self.to_dict()})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the profile to a YAML file."""
        write_atomically(Path(path), self.to_yaml())

    @classmethod
    def _of(cls, sources: Iterable[tuple[str, str, Kind]], *, by_sentence: bool = False) -> Self:
        found: dict[str, dict[tuple[str, str | None], Item]] = {}
        for text, file, default in sources:
            for kind, item in sorted_items(text, file, default, by_sentence=by_sentence):
                found.setdefault(kind, {}).setdefault((fold(item.statement), item.date), item)
        items: dict[str, Any] = {kind: list(unique.values()) for kind, unique in found.items()}
        language = _language_of(" ".join(item.text for listed in items.values() for item in listed[:200]))
        return cls(name=_name_in(items.get("persona", [])), language=language, **items)


def _name_in(persona: Sequence[Item]) -> str | None:
    for item in persona:
        label, *value = re.split(r"\s*(?:[:：]| — )\s*", item.text, maxsplit=1)
        if value and shows("name", label) and (name := re.search(r"\w[\w .'-]{0,40}", value[0])):
            return name[0].split(" - ")[0].strip(" .")
    introduced = (_INTRODUCED.match(item.text) for item in persona)
    return next((found[1] or found[2] for found in introduced if found), None)


def _language_of(text: str) -> str:
    """One of those that have built-in wording. A Chinese character says about as much as three letters."""
    weights = {
        "en": len(re.findall("[a-zA-Z]", text)) / 2,  # commands and names are in Latin letters in any language
        "ru": len(re.findall("[а-яёА-ЯЁ]", text)),
        "zh": 0 if re.search("[\u3040-\u30ff]{2}", text) else 3 * len(re.findall("[\u4e00-\u9fff]", text)),
    }
    return max(weights, key=weights.__getitem__)


def _texts_in(value: object, names: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            if key not in _NOT_WRITTEN_FOR_READERS:
                generic = key in ("content", "text", "value", "data", "memory") or kind_of_file(Path(f"{key}.md"))
                labelled = isinstance(inner, str | int | float) and not generic and "\n" not in str(inner)
                yield from _texts_in(
                    f"{key}: {inner}" if labelled else inner, names if key == "memory" else (*names, str(key))
                )
    elif isinstance(value, list):
        if all(isinstance(line, str) for line in value) and names[-1] == "content":  # a file, kept as its lines
            yield names, "\n".join(value)
        else:
            yield from (found for inner in value for found in _texts_in(inner, names))
    elif isinstance(value, str):
        yield names, value


def _kind_named(names: Sequence[str], default: Kind = "facts") -> Kind:
    kinds = (kind_of_file(Path(Path(name).name or "_")) for name in reversed(names) if name.casefold() != "profile")
    return next((kind for kind in kinds if kind), default)
