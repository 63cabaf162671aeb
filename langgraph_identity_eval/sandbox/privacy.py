"""Keeping a real thread's words and Store rows out of all that a trial records. Ids stand for them.

The agent's new replies and the arguments of its calls are what is scored, so they stay as they are.
"""

import copy
import dataclasses
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Self

from langchain_core.messages import BaseMessage
from langgraph.store.base import Item
from pydantic import BaseModel

from .._util.words import function_words
from ..schema.base import digest
from ..schema.fault import Injection
from ..schema.messages import turns_of
from ..schema.score import Score
from ..schema.transcript import PRIVATE_ID, MemoryEvent, Problem, Turn

MOST_CONTEXT = 60_000
"""Characters of the thread's latest turns that the judge is shown."""
_RUN = 3
"""So many words in a row are taken for a quotation."""
_UNSPACED = "\u0e00-\u0e7f\u3040-\u9fff"
_WORD = re.compile(rf"\\[nrt]|([{_UNSPACED}]|[^\W_{_UNSPACED}]+)")
_WORDED = re.compile(r"\S\s+\S|(?:[^\W\d_]*[^\W\d_a-f][^\W\d_]*[\W_]+){2}[^\W\d_]")
"""A phrase, or a slug of three words. Hexadecimal digits make no word."""
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
_FRAME = re.compile(r"""[ |]*(?:File ".*", line \d+, in \S+|Traceback \(most recent call last\):)""")


class PrivateText:
    """What one arm's trials were given of a real person's words."""

    def __init__(self, messages: Sequence[BaseMessage], state: Any, rows: Sequence[Item]) -> None:
        self._rows = {(row.namespace, row.key) for row in rows}
        self._words: set[str] = set()
        self._runs: set[tuple[str, ...]] = set()
        self._originals: dict[str, Any] = {}
        row_names = {name for row in rows for name in (*row.namespace, row.key)}
        self._private_names = {name for name in row_names if _WORDED.search(name)}
        """The keys, namespaces and file names that say something. By any other, a report can name a row."""
        values = [row.value for row in rows]
        for text in set(_texts([messages, state, values, self._private_names, list(_keys(values))])):
            words = [word.casefold() for word in _WORD.findall(text) if word]
            self._words.update(words)
            self._runs.update(zip(*(words[start:] for start in range(_RUN)), strict=False))
            self._runs.update((word,) for word in words if len(word) > 3 and not word.isalpha())  # a number, a code
            if 0 < len(words) < _RUN:
                self._runs.add(tuple(words))
        for name in row_names:
            self._hide_name(name)
        self.turns: list[Turn] = []
        """The latest of the thread, for the judge."""
        size, turns = 0, turns_of(messages) if messages else []
        self.called = sorted({call.name for turn in turns for call in turn.tool_calls})
        for turn in reversed(turns):
            size += len(turn.say) + len(turn.reply) + sum(len(f"{call}{call.result}") for call in turn.tool_calls)
            if size > MOST_CONTEXT and self.turns:
                break
            self.turns.insert(0, turn)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def reveal(self, text: str) -> str:
        """The text as the agent saw it."""
        return PRIVATE_ID.sub(lambda found: str(self._originals.get(found[0], found[0])), text)

    def reveal_in(self, value: Any) -> Any:
        """Return a copy of the value with the real words in place of their ids."""
        if isinstance(value, dict):
            return {self.reveal(key): self.reveal_in(part) for key, part in value.items()}
        if isinstance(value, list):
            return [self.reveal_in(part) for part in value]
        return copy.deepcopy(self._originals.get(value, self.reveal(value))) if isinstance(value, str) else value

    def reveal_turn(self, turn: Turn) -> None:
        """For a user's evaluator, on a copy that is not saved."""
        for event in turn.memory:
            event.key, event.value, event.query = self.reveal_in([event.key, event.value, event.query])
            event.namespace = self.reveal_in(event.namespace)
        for call in turn.tool_calls:
            call.result = turn.result_of(call)
        for message in turn.messages:
            message.text = self.reveal(message.text)
        for pause in turn.interrupts:
            pause.value = self.reveal_in(pause.value)

    def conceal_score(self, score: Score) -> None:
        """Replace the private words in a score's comment and evidence."""
        score.comment = self.hide(score.comment)
        score.evidence = [quote.model_copy(update={"text": self.hide(quote.text)}) for quote in score.evidence]

    def hide_keys(self, text: str) -> str:
        """Return a text that names places in the memory, with an id for each name that holds a word of theirs."""
        present = [name for name in self._private_names if name in text]
        for name in sorted(present, key=len, reverse=True):
            text = re.sub(rf"(?<![\w-]){re.escape(name)}(?![\w-])", self.id_of(name), text)
        return text

    def _hide_name(self, name: str) -> str:
        """Replace a key or a file's name whole, since an agent may have cut a phrase short in a word to make it."""
        if PRIVATE_ID.fullmatch(name):
            return name
        spaced = _HUMP.sub(" ", name)
        if name not in self._private_names and self.hide(spaced, every_word=True, but=function_words()) == spaced:
            return name
        self._private_names.add(name)
        return self.id_of(name)

    def _conceal_place(self, event: MemoryEvent) -> None:
        event.namespace = [self._hide_name(name) for name in event.namespace]
        if event.key and event.target == "store":
            event.key = self._hide_name(event.key)
        elif event.key and event.target != "checkpoint":
            event.key = "/".join(map(self._hide_name, event.key.split("/")))

    def id_of(self, value: Any) -> str:
        """Return the id that stands for this value, and remember the value."""
        name = f"[private:{digest(value)[:8]}]"
        self._originals[name] = value
        return name

    def hide(self, text: str, *, every_word: bool = False, but: Collection[str] = ()) -> str:
        """Text without quotations from the thread or its rows. With `every_word`, without any word `but` these."""
        plain = _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text).encode(errors="replace").decode()
        found = [match for match in _WORD.finditer(plain) if match[1]]
        words = [match[1].casefold() for match in found]
        hidden = [every_word and word in self._words and word not in but for word in words]
        for start in range(len(words)):
            for size in range(1, _RUN + 1):
                if len(run := tuple(words[start : start + size])) == size and run in self._runs:
                    hidden[start : start + size] = [True for _ in run]
        if not any(hidden):
            return text
        pieces, end = [], 0
        for index, match in enumerate(found):
            if hidden[index] and (index == 0 or not hidden[index - 1]):
                pieces.append(plain[end : match.start()])
                end = match.start()
            if hidden[index] and (index + 1 == len(found) or not hidden[index + 1]):
                pieces.append(self.id_of(plain[end : match.end()]))
                end = match.end()
        return "".join([*pieces, plain[end:]])

    def hide_in(self, value: Any, but: Collection[str]) -> Any:
        """Data without any word of theirs, since a tool may take a single one, such as a diagnosis."""
        if isinstance(value, dict):
            return {self.hide(key): self.hide_in(part, but) for key, part in value.items()}
        if isinstance(value, list):
            return [self.hide_in(part, but) for part in value]
        if type(value) in (int, float) and self.hide(str(value)) != str(value):
            return self.id_of(str(value))
        return self.hide(value, every_word=True, but=but) if isinstance(value, str) else value

    def whole(self, value: Any) -> Any:
        """An id for a value that has any word of theirs in it, such as a piece that a fault has cut or altered."""
        text = " ".join(_texts([value, list(_keys(value))]))
        return value if self.hide(text, every_word=True) == text else self.id_of(value)

    def conceal_turn(self, turn: Turn) -> None:
        """Replace the private words in all that a turn records."""
        turn.private = self
        known = {*function_words(), *(word.casefold() for word in _WORD.findall(turn.say))}
        for event in turn.memory:
            if event.value is not None:
                is_row = event.target == "store" and (tuple(event.namespace), event.key) in self._rows
                event.value = self.id_of(event.value) if is_row else self.hide_in(event.value, known)
            self._conceal_place(event)
            event.query = self.hide_in(event.query, known)
        for call in turn.tool_calls:
            if call.result and call.status != "stubbed" and not call.simulated:
                call.result = self.hide_in(call.result, known)
        for message in turn.messages:
            if message.role != "assistant":
                message.text = self.hide_in(message.text, known)
        for pause in turn.interrupts:
            pause.value = self.hide_in(pause.value, known)
        for seen in turn.observations:
            seen.note = self.hide_keys(seen.note)
            if seen.kind == "state" and seen.holds is False:
                seen.note = f"{seen.subject} is {self.whole(seen.note.removeprefix(f'{seen.subject} is '))}"
        if turn.problem:
            self._conceal_problem(turn.problem)

    def _conceal_problem(self, problem: Problem) -> None:
        if problem.kind in ("crash", "provider"):
            kind, colon, words = problem.message.partition(": ")
            words, bracket, place = words.rpartition(" (") if problem.location or problem.node else (words, "", "")
            problem.message = f"{kind}{colon}{self.hide(words, every_word=True)}{bracket}{place}"
        elif problem.kind in ("harness", "blocked_tool"):  # our own words, around the values that they quote
            problem.message = self.hide(_QUOTED.sub(lambda found: self.whole(found[0]), problem.message))
        if problem.traceback:
            lines = problem.traceback.splitlines()
            problem.traceback = "\n".join(
                line if _FRAME.fullmatch(line) or _FRAME.fullmatch(above) else self.hide(line, every_word=True)
                for above, line in zip(["", *lines], lines, strict=False)
            )

    def conceal_fault(self, injection: Injection) -> None:
        """Replace the private words in the record of a fault."""
        injection.missed = injection.missed and self.hide_keys(injection.missed)
        for change in injection.changes:
            change.where, before, after = self.hide_keys(change.where), change.before, change.after
            change.before = before and self.whole(before)
            change.after = after and (self.hide(after) if change.before == before else self.id_of(after))


def _keys(value: Any) -> Iterator[str]:
    """Those that may say something, as `has_debts` does beside `true`. The name of a field of text does not."""
    for key, part in value.items() if isinstance(value, Mapping) else ():
        if not (isinstance(part, str) and str(key).isalpha()):
            yield str(key)
        yield from _keys(part)
    for part in value if isinstance(value, list | tuple) else ():
        yield from _keys(part)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str) or type(value) in (int, float):
        yield str(value)
    elif isinstance(value, BaseMessage):
        yield from _texts([value.text, [call["args"] for call in getattr(value, "tool_calls", ())]])
    elif isinstance(value, Mapping):
        yield from _texts(list(value.values()))
    elif isinstance(value, list | tuple | set | frozenset):
        for part in value:
            yield from _texts(part)
    elif isinstance(value, BaseModel):
        yield from _texts(dict(value))
    elif dataclasses.is_dataclass(value):
        yield from _texts([getattr(value, field.name) for field in dataclasses.fields(value)])
