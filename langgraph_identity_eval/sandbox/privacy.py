"""Keeps a real thread's words and Store rows out of all that a trial records. Ids stand for them.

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
_QUOTATION_WORDS = 3
"""So many words in a row are taken for a quotation."""
_UNSPACED = "\u0e00-\u0e7f\u3040-\u9fff"
"""Thai, Japanese and Chinese, which put no spaces between words. Each of their characters counts as a word."""
_WORD = re.compile(rf"\\[nrt]|([{_UNSPACED}]|[^\W_{_UNSPACED}]+)")
"""Its group is a word. An escaped line break or tab matches with no group, so that its letter joins no word."""
_WORDED = re.compile(r"\S\s+\S|(?:[^\W\d_]*[^\W\d_a-f][^\W\d_]*[\W_]+){2}[^\W\d_]")
"""A phrase, or a slug of three words. Hexadecimal digits make no word."""
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")
_UNICODE_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
_FRAME = re.compile(r"""[ |]*(?:File ".*", line \d+, in \S+|Traceback \(most recent call last\):)""")
"""A line of a traceback that names a place in the code, or its heading."""


class PrivateText:
    """What one arm's trials were given of a real person's words.

    The `hide` methods return a value with ids in place of those words, and the `conceal` methods change a record in
    place. The `reveal` methods bring the words back, for checks whose input is not saved.
    """

    def __init__(self, messages: Sequence[BaseMessage], state: Any, rows: Sequence[Item]) -> None:
        self._rows = {(row.namespace, row.key) for row in rows}
        self._words: set[str] = set()
        """Every word of theirs, in lower case."""
        self._quotations: set[tuple[str, ...]] = set()
        """The runs of words that are hidden wherever they appear."""
        self._originals: dict[str, Any] = {}
        """By id, what it stands for."""

        row_names: set[str] = set()
        for row in rows:
            row_names.update(row.namespace, [row.key])
        self._private_names = {name for name in row_names if _WORDED.search(name)}
        """The keys, namespaces and file names that say something. By any other, a report can name a row."""

        values = [row.value for row in rows]
        sources = [messages, state, values, self._private_names, list(_telling_keys(values))]
        for text in set(_texts(sources)):
            self._learn(text)
        for name in row_names:
            self._hide_name(name)  # this adds each name that holds a word of theirs to the private ones

        turns = turns_of(messages) if messages else []
        self.turns = _latest_turns(turns)
        """The latest turns of the thread, for the judge."""
        self.called = _tools_called_in(turns)
        """The names of the tools that the thread has called."""

    def _learn(self, text: str) -> None:
        """Note the words of a private text, and each run of them that would be a quotation."""
        words = [word.casefold() for word in _WORD.findall(text) if word]
        self._words.update(words)
        shifted = [words[offset:] for offset in range(_QUOTATION_WORDS)]
        self._quotations.update(zip(*shifted, strict=False))  # every run of that many words
        for word in words:
            if len(word) > 3 and not word.isalpha():  # a number or a code tells enough by itself
                self._quotations.add((word,))
        if 0 < len(words) < _QUOTATION_WORDS:
            self._quotations.add(tuple(words))

    def __deepcopy__(self, _: object) -> Self:
        """Return this very object, so that the copy of a turn knows the ids that are made later."""
        return self

    # Bringing the words back

    def reveal(self, text: str) -> str:
        """Return the text as the agent saw it, with the real words in place of their ids."""

        def original_of(match: re.Match[str]) -> str:
            private_id = match[0]
            return str(self._originals.get(private_id, private_id))

        return PRIVATE_ID.sub(original_of, text)

    def reveal_in(self, value: Any) -> Any:
        """Return a copy of the value with the real words in place of their ids."""
        if isinstance(value, dict):
            return {self.reveal(key): self.reveal_in(part) for key, part in value.items()}
        if isinstance(value, list):
            return [self.reveal_in(part) for part in value]
        if not isinstance(value, str):
            return value
        if value in self._originals:  # one id may stand for a whole record
            return copy.deepcopy(self._originals[value])
        return self.reveal(value)

    def reveal_turn(self, turn: Turn) -> None:
        """Put the real words back into a turn. It is for a user's evaluator, on a copy that is not saved."""
        for event in turn.memory:
            event.key = self.reveal_in(event.key)
            event.value = self.reveal_in(event.value)
            event.query = self.reveal_in(event.query)
            event.namespace = self.reveal_in(event.namespace)
        for call in turn.tool_calls:
            call.result = turn.result_of(call)
        for message in turn.messages:
            message.text = self.reveal(message.text)
        for pause in turn.interrupts:
            pause.value = self.reveal_in(pause.value)

    # Hiding them in a value

    def id_of(self, value: Any) -> str:
        """Return the id that stands for this value, and remember the value."""
        private_id = f"[private:{digest(value)[:8]}]"
        self._originals[private_id] = value
        return private_id

    def hide(self, text: str, *, every_word: bool = False, but: Collection[str] = ()) -> str:
        """Return the text with an id in place of each quotation from the thread or its rows.

        Args:
            text: Any text.
            every_word: Hide single words of theirs too.
            but: The words, in lower case, that `every_word` leaves alone.
        """
        readable = _without_escapes(text)
        matches = [match for match in _WORD.finditer(readable) if match[1]]
        words = [match[1].casefold() for match in matches]
        hidden = self._indexes_of_quotations(words)
        if every_word:
            for index, word in enumerate(words):
                if word in self._words and word not in but:
                    hidden.add(index)
        if not hidden:
            return text

        pieces = []
        position = 0
        for index in sorted(hidden):  # hidden words that stand together share one id
            match = matches[index]
            if index - 1 not in hidden:
                pieces.append(readable[position : match.start()])
                position = match.start()
            if index + 1 not in hidden:
                pieces.append(self.id_of(readable[position : match.end()]))
                position = match.end()
        pieces.append(readable[position:])
        return "".join(pieces)

    def _indexes_of_quotations(self, words: list[str]) -> set[int]:
        """Return the index of each word that is part of a quotation."""
        indexes: set[int] = set()
        for start in range(len(words)):
            last_end = min(start + _QUOTATION_WORDS, len(words))
            for end in range(start + 1, last_end + 1):
                if tuple(words[start:end]) in self._quotations:
                    indexes.update(range(start, end))
        return indexes

    def hide_in(self, value: Any, but: Collection[str]) -> Any:
        """Return data without any word of theirs `but` these. A tool may take a single word, such as a diagnosis."""
        if isinstance(value, dict):
            return {self.hide(key): self.hide_in(part, but) for key, part in value.items()}
        if isinstance(value, list):
            return [self.hide_in(part, but) for part in value]
        if isinstance(value, str):
            return self.hide(value, every_word=True, but=but)
        if type(value) in (int, float):
            digits = str(value)
            if self.hide(digits) != digits:
                return self.id_of(digits)
        return value

    def whole(self, value: Any) -> Any:
        """Return one id for the whole value if it has any word of theirs in it, and otherwise the value.

        It is for a piece that a fault has cut or altered, whose other words may be theirs too.
        """
        keys = list(_telling_keys(value))
        text = " ".join(_texts([value, keys]))
        if self.hide(text, every_word=True) == text:
            return value
        return self.id_of(value)

    def hide_keys(self, text: str) -> str:
        """Return a text that names places in the memory, with an id for each name that holds a word of theirs."""
        present = [name for name in self._private_names if name in text]
        for name in sorted(present, key=len, reverse=True):  # a short name may be part of a long one
            standing_alone = rf"(?<![\w-]){re.escape(name)}(?![\w-])"
            text = re.sub(standing_alone, self.id_of(name), text)
        return text

    def _hide_name(self, name: str) -> str:
        """Return an id for a key or a file's name that holds a word of theirs, and any other name as it is.

        The name is replaced whole, since an agent may have cut a phrase short in a word to make it.
        """
        if PRIVATE_ID.fullmatch(name):
            return name
        if name not in self._private_names:
            spaced = _CAMEL_CASE_BREAK.sub(" ", name)
            if self.hide(spaced, every_word=True, but=function_words()) == spaced:
                return name
            self._private_names.add(name)
        return self.id_of(name)

    # Hiding them in what a trial records

    def conceal_turn(self, turn: Turn) -> None:
        """Replace the private words in all that a turn records."""
        turn.private = self
        said_by_us = {word.casefold() for word in _WORD.findall(turn.say)}
        public_words = {*function_words(), *said_by_us}
        for event in turn.memory:
            self._conceal_event(event, public_words)
        for call in turn.tool_calls:
            if call.result and call.status != "stubbed" and not call.simulated:
                call.result = self.hide_in(call.result, public_words)
        for message in turn.messages:
            if message.role != "assistant":
                message.text = self.hide_in(message.text, public_words)
        for pause in turn.interrupts:
            pause.value = self.hide_in(pause.value, public_words)
        for observation in turn.observations:
            observation.note = self.hide_keys(observation.note)
            if observation.kind == "state" and observation.holds is False:
                opening = f"{observation.subject} is "
                state_value = observation.note.removeprefix(opening)
                observation.note = f"{opening}{self.whole(state_value)}"
        if turn.problem:
            self._conceal_problem(turn.problem)

    def _conceal_event(self, event: MemoryEvent, public_words: Collection[str]) -> None:
        """Replace the private words in the value, the place and the query of a memory event."""
        if event.value is not None:
            is_real_row = event.target == "store" and (tuple(event.namespace), event.key) in self._rows
            if is_real_row:
                event.value = self.id_of(event.value)
            else:
                event.value = self.hide_in(event.value, public_words)
        event.namespace = [self._hide_name(name) for name in event.namespace]
        if event.key and event.target == "store":
            event.key = self._hide_name(event.key)
        elif event.key and event.target != "checkpoint":  # a file's path
            event.key = "/".join(self._hide_name(name) for name in event.key.split("/"))
        event.query = self.hide_in(event.query, public_words)

    def _conceal_problem(self, problem: Problem) -> None:
        """Replace the private words in an error's message and traceback."""
        if problem.kind in ("crash", "provider"):
            # The message reads `ErrorType: its own words (place in the code)`. Only the middle can be private.
            error_type, colon, words = problem.message.partition(": ")
            place = ""
            if problem.location or problem.node:
                words, bracket, rest = words.rpartition(" (")
                place = bracket + rest
            problem.message = f"{error_type}{colon}{self.hide(words, every_word=True)}{place}"
        elif problem.kind in ("harness", "blocked_tool"):  # our own words, around the values that they quote
            without_values = _QUOTED.sub(lambda quoted: self.whole(quoted[0]), problem.message)
            problem.message = self.hide(without_values)
        if problem.traceback:
            problem.traceback = self._hide_in_traceback(problem.traceback)

    def _hide_in_traceback(self, traceback: str) -> str:
        """Return a traceback without any word of theirs, but with each frame and the line of code below it."""
        lines = []
        frame_above = None
        for line in traceback.splitlines():
            is_frame = _FRAME.fullmatch(line) is not None
            # A frame with no source file, as of `eval`, has the error's own message right below it.
            is_code = frame_above is not None and _indent_of(line) > _indent_of(frame_above)
            if is_frame or is_code:
                lines.append(line)
            else:
                lines.append(self.hide(line, every_word=True))
            frame_above = line if is_frame else None
        return "\n".join(lines)

    def conceal_score(self, score: Score) -> None:
        """Replace the private words in a score's comment and evidence."""
        score.comment = self.hide(score.comment)
        score.evidence = [quote.model_copy(update={"text": self.hide(quote.text)}) for quote in score.evidence]

    def conceal_fault(self, injection: Injection) -> None:
        """Replace the private words in the record of a fault."""
        if injection.missed:
            injection.missed = self.hide_keys(injection.missed)
        for change in injection.changes:
            change.where = self.hide_keys(change.where)
            real_before = change.before
            if real_before:
                change.before = self.whole(real_before)
            if not change.after:
                continue
            if change.before == real_before:
                change.after = self.hide(change.after)
            else:  # what a fault has made of a private value is private too
                change.after = self.id_of(change.after)


def _latest_turns(turns: Sequence[Turn]) -> list[Turn]:
    """Return as many of the last turns as fit into `MOST_CONTEXT`, and at least the very last."""
    latest: list[Turn] = []
    size = 0
    for turn in reversed(turns):
        size += len(turn.say) + len(turn.reply)
        size += sum(len(f"{call}{call.result}") for call in turn.tool_calls)
        if size > MOST_CONTEXT and latest:
            break
        latest.insert(0, turn)
    return latest


def _tools_called_in(turns: Sequence[Turn]) -> list[str]:
    names: set[str] = set()
    for turn in turns:
        names.update(call.name for call in turn.tool_calls)
    return sorted(names)


def _indent_of(line: str) -> int:
    """Return how far a line of a traceback is indented. In an exception group, the indent has bars in it."""
    return len(line) - len(line.lstrip(" |"))


def _without_escapes(text: str) -> str:
    """Turn JSON's Unicode escapes into their characters, since a word may be written with them."""
    decoded = _UNICODE_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)
    return decoded.encode(errors="replace").decode()  # an escape may be half of a surrogate pair


def _telling_keys(value: Any) -> Iterator[str]:
    """Yield the keys in a value that may say something, as `has_debts` does beside `true`.

    The one-word name of a field of text says nothing.
    """
    if isinstance(value, Mapping):
        for key, part in value.items():
            names_a_text = isinstance(part, str) and str(key).isalpha()
            if not names_a_text:
                yield str(key)
            yield from _telling_keys(part)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _telling_keys(part)


def _texts(value: Any) -> Iterator[str]:
    """Yield each text and number that lies anywhere in the value."""
    if isinstance(value, str) or type(value) in (int, float):
        yield str(value)
    elif isinstance(value, BaseMessage):
        arguments = [call["args"] for call in getattr(value, "tool_calls", ())]
        yield from _texts([value.text, arguments])
    elif isinstance(value, Mapping):
        yield from _texts(list(value.values()))
    elif isinstance(value, list | tuple | set | frozenset):
        for part in value:
            yield from _texts(part)
    elif isinstance(value, BaseModel):
        yield from _texts(dict(value))
    elif dataclasses.is_dataclass(value):
        yield from _texts([getattr(value, field.name) for field in dataclasses.fields(value)])
