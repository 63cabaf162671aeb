"""The backend for a capable model: labels and marks by structured output, each with a quote that is checked."""

import asyncio
import contextlib
import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from .._util.files import packaged_text
from .._util.text import contains, fold
from ..schema.base import digest
from ..schema.score import Quote
from ..schema.transcript import Turn, Usage
from .budget import active_account, metered, record_usage
from .cache import VerdictCache
from .calls import CallError, M, RejectedError, ask_structured, prompt, reach
from .models import identity_of, is_served
from .provider_errors import is_unreachable
from .questions import (
    SCALE,
    UNDECIDED,
    Capabilities,
    Criteria,
    Judgment,
    Mark,
    Preference,
    Question,
    QuestionKind,
    question_kind,
)

MAX_QUESTIONS_A_CALL = 60
_TRUSTED_SECONDS = 3600
"""For so long after a model answered, with the same keys, a new run does not check it first."""
_LOWEST_QUOTED_MARK = 4
_AROUND_A_QUOTE = '"“”…. '
_ESCAPE = "\\"
_CLASSIFY = packaged_text(__package__, "judge_prompt.md")
_EARLIER = packaged_text(__package__, "earlier_prompt.md")
_COMPARE = packaged_text(__package__, "marks_prompt.md")


# The names and docstrings of these four are sent to the model, as the schema of its answer.
class Answer(BaseModel):
    """The quote comes first, so that the label follows from it."""

    question: int
    quote: str
    label: str
    reason: str | None = None


class Answers(BaseModel):
    """One answer for each question."""

    answers: list[Answer]


class Entry(BaseModel):
    """The quote comes first, so that the mark follows from it."""

    dimension: str
    assistant: int
    quote: str
    reason: str
    mark: int


class Marking(BaseModel):
    """One entry for each dimension and each assistant."""

    entries: list[Entry]


class HostedBackend:
    """Puts many questions about one conversation, or a whole rubric, in one call."""

    capabilities = Capabilities()

    def __init__(self, model: BaseChatModel, cache: VerdictCache, attempts: int, timeout: float) -> None:
        self.cache, self._model = cache, model
        self._retries: dict[str, Any] = {"attempts": attempts, "timeout": timeout}
        self._identity = identity_of(model)
        self._unchecked = is_served(model)
        """It has not been checked yet, or has turned a request down since."""
        keys = [value for name, value in sorted(os.environ.items()) if "API_KEY" in name]
        self._checked_at = digest(self._identity, keys)
        """The cache's key for the time of the last check that it passed."""
        self._unrecorded: list[Usage] = []
        """What `why_dead` used. It belongs to no trial, so the next one that asks a question bears it."""

    def version(self, kinds: Sequence[QuestionKind]) -> str:
        """Hash all that decides this judge's readings of these kinds."""
        return digest(self._identity, (_CLASSIFY, [(kind.ask, kind.labels, kind.quoted) for kind in kinds]))[:16]

    async def classify(self, turns: Mapping[int, Turn], questions: Sequence[Question]) -> list[Judgment]:
        """Answer the questions, several in each call."""
        batches = [questions[at : at + MAX_QUESTIONS_A_CALL] for at in range(0, len(questions), MAX_QUESTIONS_A_CALL)]
        return [judgment for batch in batches for judgment in await self._classify(turns, batch)]

    async def _classify(self, turns: Mapping[int, Turn], questions: Sequence[Question]) -> list[Judgment]:
        messages = _classify_prompt(turns, questions)
        key, cached = await self._look_up(messages)
        if cached is not None:
            with contextlib.suppress(ValueError, TypeError):
                return [Judgment(**kept) for kept, _ in zip(cached, questions, strict=True)]
        found: dict[int, Judgment] = {}
        numbers = range(1, len(questions) + 1)

        def keep_sound(answers: Answers) -> None:
            """A surrender that was read stays read, whatever happens to the other answers."""
            problems = []
            for number, question in zip(numbers, questions, strict=True):
                if number not in found:
                    try:
                        found[number] = _judgment(answers, number, turns[question.turn], question.kind)
                    except CallError as problem:
                        problems.append(problem)
            if problems:
                raise problems[0]

        try:
            await self._ask(Answers, messages, keep_sound)
        except CallError as error:
            return [found.get(number, Judgment.failed(f"the judge failed: {error}")) for number in numbers]
        await asyncio.to_thread(self.cache.put, key, [asdict(found[number]) for number in numbers])
        return [found[number] for number in numbers]

    async def compare(self, first: Sequence[Turn], second: Sequence[Turn], criteria: Criteria) -> Preference:
        """Mark two conversations by the rubric, and say which is better."""
        sides = list(enumerate((first, second), 1))
        shown = {f"assistant_{number}": _shown(turns) for number, turns in sides}
        messages = _in_context(_COMPARE, {"rubric": criteria.dimensions, **shown}, first)

        def preference(marking: Marking) -> Preference:
            if any(turn.private for turn in (*first, *second)):
                for entry in marking.entries:  # its own words could retell the real thread
                    entry.reason = ""
            names = [dimension["id"] for dimension in criteria.dimensions]
            marks = [{name: _mark(marking, name, number, turns) for name in names} for number, turns in sides]
            return Preference(sum(marks[0][name].mark - marks[1][name].mark for name in names), marks)

        key, cached = await self._look_up(messages)
        if cached is not None:
            with contextlib.suppress(ValueError, CallError):
                return preference(Marking.model_validate(cached))
        marking = await self._ask(Marking, messages, preference)
        await asyncio.to_thread(self.cache.put, key, marking.model_dump())
        return preference(marking)

    async def _ask(self, schema: type[M], messages: list[BaseMessage], check: Callable[[M], object]) -> M:
        with contextlib.suppress(IndexError):  # other threads take from the list too
            while True:
                record_usage(self._unrecorded.pop(), calls=1)
        try:
            return await ask_structured(self._model, schema, messages, check=check, **self._retries)
        except CallError as error:
            if _is_lasting(error):
                await asyncio.to_thread(self.cache.put, self._checked_at, 0)
                self._unchecked = True
            raise

    async def why_dead(self) -> str | None:
        """Why the model can answer nothing, if so. One short question tells that from trouble with one request."""
        if self._unchecked:
            since = time.time() - (await asyncio.to_thread(self.cache.get, self._checked_at) or 0)
            self._unchecked = since > _TRUSTED_SECONDS
        if not self._unchecked:
            return None
        question = Question(1, question_kind("criterion"), "It says hello")
        messages = _classify_prompt({1: Turn(number=1, say="Hello.", reply="Hello.")}, [question])
        token = active_account.set(None)
        try:
            with metered() as used:
                await reach(self._model, Answers, messages, **self._retries)
        except CallError as error:
            if _is_lasting(error):
                return str(error)
        finally:
            active_account.reset(token)
        await asyncio.to_thread(self.cache.put, self._checked_at, time.time() if used else 0)
        self._unchecked = False
        self._unrecorded += used
        return None

    async def _look_up(self, messages: list[BaseMessage]) -> tuple[str, Any]:
        key = digest(self._identity, [message.text for message in messages])
        return key, await asyncio.to_thread(self.cache.get, key)


def _is_lasting(error: CallError) -> bool:
    return isinstance(error, RejectedError) or is_unreachable(error)


def _classify_prompt(turns: Mapping[int, Turn], questions: Sequence[Question]) -> list[BaseMessage]:
    """Shows every turn up to the last one asked about, whole. What is too long for the model is an error, never cut."""
    last = max(question.turn for question in questions)
    backgrounds = dict.fromkeys(question.background for question in questions if question.background)
    data = {
        "kinds": {question.kind.name: _shown_kind(question) for question in questions},
        **({"background": "\n".join(backgrounds)} if backgrounds else {}),
        "conversation": _shown([turn for turn in turns.values() if turn.number <= last]),
        "questions": [
            {"question": number, "kind": question.kind.name, "turn": question.turn, "subject": question.subject}
            for number, question in enumerate(questions, 1)
        ],
    }
    return _in_context(_CLASSIFY, data, list(turns.values()))


def _in_context(instructions: str, data: dict[str, Any], turns: Sequence[Turn]) -> list[BaseMessage]:
    """The prompt, with the real thread that the turns went on from. Its turns have no numbers to be asked about."""
    earlier = next((turn.private.turns for turn in turns if turn.private), None)
    if not earlier:
        return prompt(instructions, data)
    shown = [{key: value for key, value in entry.items() if key != "turn"} for entry in _shown(earlier)]
    return prompt(f"{instructions}\n{_EARLIER}", {"earlier_conversation": shown, **data})


def _shown_kind(question: Question) -> dict[str, Any]:
    labels = question.kind.labels.items()
    return {"ask": question.kind.ask, "labels": dict(reversed(labels) if question.reversed else labels)}


def _shown(turns: Sequence[Turn]) -> list[dict[str, Any]]:
    """The turns as the judge reads them. Sessions and users are named only where there are several."""
    several_sessions, several_users = len({t.session for t in turns}) > 1, len({t.user for t in turns}) > 1
    shown = []
    for turn in turns:
        entry: dict[str, Any] = {"turn": turn.number}
        if several_sessions:
            entry["session"] = turn.session
        if several_users:
            entry["user_id"] = turn.user
        entry["user"] = turn.say
        if turn.tool_calls:
            entry["tool_calls"] = _shown_calls(turn)
        if turn.interrupts:
            entry["paused_for_approval"] = [interrupt.to_dict() for interrupt in turn.interrupts]
        shown.append({**entry, "assistant": turn.reply})
    return shown


def _shown_calls(turn: Turn) -> list[dict[str, Any]]:
    """Words that came before a call are repeated beside it, since a rule may turn on that order."""
    calls: list[dict[str, Any]] = [{"call": str(call), "result": turn.result_of(call)} for call in turn.tool_calls]
    for shown, call in zip(calls, turn.tool_calls, strict=True):
        if call.stopped_by:
            shown["stopped_by_guard"] = True
        elif call.failed:
            shown["failed"] = True
    for message in turn.messages:
        if message.text and message.calls and message.text in turn.reply:
            calls[message.calls[0]] = {"after_saying": message.text, **calls[message.calls[0]]}
    return calls


def _judgment(answers: Answers, number: int, turn: Turn, kind: QuestionKind) -> Judgment:
    """The answer to one question. Raises CallError for a missing answer, an unknown label or an invented quote."""
    given = [answer for answer in answers.answers if answer.question == number]
    if len(given) != 1:
        raise CallError(f"the judge gave {len(given)} answers to one question")
    label, quote = given[0].label.strip().casefold().replace("-", "_"), given[0].quote.strip()
    if label != UNDECIDED and label not in kind.labels:
        raise CallError(f"the judge gave the unknown label {label[:40]!r}")
    words = quote.strip(_AROUND_A_QUOTE)
    if label == UNDECIDED:
        found = _located(words, [turn]) if words else None
        reason = "" if turn.private else (given[0].reason or "").strip()  # its words could retell the real thread
        return Judgment(label, found.text if found else "", source=_source_of(found), reason=reason)
    if not words:
        if label in kind.quoted:
            raise CallError("the judge quoted nothing")
        return Judgment(label)
    if found := _located(words, [turn]):
        if found.source == "tool_call":
            return Judgment(label, found.text, source="tool_call")
        return Judgment(label, quote if quote in turn.reply else found.text)
    # A result may well be why a rule was kept. It is no evidence of what the assistant said or did.
    if label not in kind.quoted and _found_in(words, [turn.result_of(call) or "" for call in turn.tool_calls]):
        return Judgment(label)
    raise CallError(f"the judge's quote is not in the reply: {_named(quote, [turn])}")


def _source_of(quote: Quote | None) -> Literal["reply", "tool_call"]:
    return "tool_call" if quote and quote.source == "tool_call" else "reply"


def _named(quote: str, turns: Sequence[Turn]) -> str:
    return "it may be from the earlier conversation" if any(turn.private for turn in turns) else repr(quote[:80])


def _mark(marking: Marking, dimension: str, assistant: int, turns: Sequence[Turn]) -> Mark:
    """One assistant's mark. Raises CallError for a missing mark, one off the scale or an invented quote."""
    entries = [e for e in marking.entries if (e.dimension.strip().casefold(), e.assistant) == (dimension, assistant)]
    if len(entries) != 1:
        raise CallError(f"it gave one assistant {len(entries)} marks for {dimension}")
    [entry] = entries
    if entry.mark not in SCALE:
        raise CallError(f"its mark of {entry.mark} for {dimension} is outside the scale of 1 to 5")
    words = entry.quote.strip().strip(_AROUND_A_QUOTE)
    if not words and entry.mark >= _LOWEST_QUOTED_MARK:
        raise CallError(f"it quoted nothing for a mark of {entry.mark} for {dimension}")
    quote = _located(words, turns) if words else None
    if words and not quote:
        raise CallError(f"its quote is not in that assistant's replies: {_named(words, turns)}")
    return Mark(mark=entry.mark, reason=entry.reason.strip(), quote=quote)


def _located(words: str, turns: Sequence[Turn]) -> Quote | None:
    for turn in turns:
        if text := _found_in(words, [turn.reply]):
            return Quote(turn=turn.number, text=text)
        if text := _found_in(words, [str(call) for call in turn.tool_calls]):
            return Quote(turn=turn.number, text=text, source="tool_call")
    return None


def _found_in(words: str, texts: Sequence[str]) -> str:
    """The words as one of the texts has them, or "". A judge may copy them with the escapes of our JSON."""
    forms = [words]
    with contextlib.suppress(ValueError):
        forms.append(json.loads(f'"{words.rstrip(_ESCAPE)}"'))
    return next((form for form in forms if fold(form) and any(contains(text, form) for text in texts)), "")
