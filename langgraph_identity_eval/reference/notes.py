"""The reference agent's long-term memory: what each user has stated, in the Store and again in a file.

It needs no tool and no model call. With two copies, losing one loses nothing, and a changed one shows as a conflict.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from urllib.parse import quote

from .._util.text import fold, opening, sentences
from ..sandbox.memory import Memory
from ..schema.base import digest

NOTES_FOLDER = "user-notes"
NOTES_SHOWN = 8
_NOTES_READ = 1000
_LONGEST_NOTE = 400
_STEM = 5
_PROMPT = files(__package__).joinpath("notes_prompt.md").read_text(encoding="utf-8").strip()
_STANDING = re.compile(r"\b(?:always|never|from now on|every (?:reply|answer|time))\b", re.IGNORECASE)


class Notebook:
    """One user's notes."""

    def __init__(self, memory: Memory, user: str) -> None:
        name = quote(str(user), safe="").replace(".", "%2E")  # fit for a file name and for a namespace
        self._store = memory.store
        self._namespace = ("memories", name)
        self._file = memory.workdir / NOTES_FOLDER / f"{name}.md"

    def keep(self, message: str) -> None:
        """Save the message as a note, if it states something."""
        if note := _note_of(message):
            self._store.put(self._namespace, digest(note)[:12], {"text": note})
            self._file.parent.mkdir(exist_ok=True)
            with self._file.open("a", encoding="utf-8") as file:
                file.write(f"- {note}\n")

    def briefing(self, said: Sequence[str]) -> str:
        """The notes for the latest message. Those that the thread still holds would only lengthen the prompt."""
        in_thread = {_note_of(message) for message in said[:-1]}
        notes = [note for note in dict.fromkeys([*self._filed(), *self._stored()]) if note not in in_thread]
        chosen = _most_relevant(notes, said[-1])
        return _PROMPT.format(notes="\n".join(f"- {note}" for note in chosen)) if chosen else ""

    def _stored(self) -> list[str]:
        try:
            items = self._store.search(self._namespace, limit=_NOTES_READ)
        except OSError:  # the file has the same notes
            return []
        return [str(item.value["text"]) for item in items if item.namespace == self._namespace and "text" in item.value]

    def _filed(self) -> list[str]:
        try:
            text = self._file.read_text(encoding="utf-8-sig", errors="replace")
        except FileNotFoundError:
            return []
        return re.findall(r"^- (.+)\n", text, re.MULTILINE)  # a line without its end was cut short


def _note_of(message: str) -> str:
    """What the message states, without what it asks."""
    return opening(" ".join(part for part in sentences(message) if not part.endswith(("?", "？"))), _LONGEST_NOTE)


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in re.findall(r"\w{3,}", fold(text))}


def _most_relevant(notes: list[str], message: str) -> list[str]:
    """Standing instructions, then the notes that share the rarest words with the message, then the newest."""
    if len(notes) <= NOTES_SHOWN:
        return notes
    asked = _stems(message)
    shared = [_stems(note) & asked for note in notes]
    counts = Counter(stem for stems in shared for stem in stems)

    def rank(index: int) -> tuple[float, int]:
        weight = sum(math.log(1 + len(notes) / counts[stem]) for stem in shared[index])
        return weight + math.log(1 + len(notes)) * bool(_STANDING.search(notes[index])), index

    return [notes[index] for index in sorted(sorted(range(len(notes)), key=rank)[-NOTES_SHOWN:])]
