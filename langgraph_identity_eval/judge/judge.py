"""The Judge: answers closed questions about a conversation, with any chat model."""

import asyncio
import contextlib
import os
from collections.abc import Mapping, Sequence

from langchain_core.language_models import BaseChatModel

from ..schema.base import digest
from ..schema.errors import IdentityEvalError, InputError, describe
from ..schema.transcript import Turn
from . import by_labels, by_odds
from .cache import VerdictCache, cache_folder
from .calls import ATTEMPTS, CLIENT_OPTIONS, TIMEOUT_SECONDS, CallError, ask_structured
from .embedded.runtime import EmbeddedChat
from .models import load_model, name_of
from .questions import Judgment, Question, QuestionKind

_ENDPOINT_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "GOOGLE_GEMINI_BASE_URL", "LANGSMITH_GATEWAY")


class Judge:
    """Reads replies against what a scenario states in words.

    `model` is `"openai:MODEL"`, `"google_genai:MODEL"`, `"local"`, `"local:HUB_ID_OR_FOLDER"` or a chat model. The
    verdicts of a model given by name are kept on disk unless `cache` is false. An unusable answer is asked for up to
    `attempts` times, each within `timeout` seconds, and then becomes an `error`.
    """

    def __init__(
        self,
        model: str | BaseChatModel = "local",
        *,
        cache: bool = True,
        attempts: int = ATTEMPTS,
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        if attempts < 1 or timeout <= 0:
            raise InputError("A Judge's `attempts` and `timeout` must be above 0.")
        self.model = load_model(model, "judge", **CLIENT_OPTIONS)
        self.name = name_of(self.model)
        self._attempts, self._timeout = attempts, timeout
        # Two model objects of one name may be set up differently, so only a name identifies a judge.
        self._cache = VerdictCache(cache_folder() / "verdicts.sqlite" if cache and isinstance(model, str) else None)
        self._identity = self.name, [os.environ.get(name) for name in _ENDPOINT_VARIABLES]

    def __repr__(self) -> str:
        return f"Judge({self.name!r})"

    def _version(self, kinds: Sequence[QuestionKind]) -> str:
        """Changes with whatever could change this judge's answers to such questions."""
        if isinstance(self.model, EmbeddedChat):
            return digest(self.name, [by_odds.version(kind, self.model.model) for kind in kinds])[:16]
        return digest(self._identity, by_labels.version(kinds))[:16]

    async def _read(self, turns: Mapping[int, Turn], questions: Sequence[Question]) -> list[Judgment]:
        if isinstance(self.model, EmbeddedChat):
            return [await self._by_odds(self.model, turns[question.turn], question) for question in questions]
        size = by_labels.MAX_QUESTIONS_A_CALL
        batches = [questions[start : start + size] for start in range(0, len(questions), size)]
        return [reading for batch in batches for reading in await self._by_labels(turns, batch)]

    async def _by_odds(self, model: EmbeddedChat, turn: Turn, question: Question) -> Judgment:
        try:
            return await asyncio.to_thread(by_odds.read, model.runtime, turn, question, self._cache)
        except IdentityEvalError as error:
            return Judgment.failed(f"the judge failed: {describe(error)}")

    async def _by_labels(self, turns: Mapping[int, Turn], questions: Sequence[Question]) -> list[Judgment]:
        messages = by_labels.messages_for(turns, questions)
        key = digest(self._identity, [message.text for message in messages])
        if (cached := await asyncio.to_thread(self._cache.get, key)) is not None:
            with contextlib.suppress(ValueError, TypeError):
                return [Judgment(label, quote) for (label, quote), _ in zip(cached, questions, strict=True)]
        found: dict[int, Judgment] = {}

        def keep_sound_answers(answers: by_labels.Answers) -> None:
            readings = by_labels.readings_of(answers, turns, questions)
            for index, reading in enumerate(readings):
                if reading.label:  # a surrender that was read stays read, whatever happens to the other answers
                    found.setdefault(index, reading)
            if problems := [reading.problem for index, reading in enumerate(readings) if index not in found]:
                raise CallError(problems[0])

        try:
            await ask_structured(
                self.model,
                by_labels.Answers,
                messages,
                check=keep_sound_answers,
                attempts=self._attempts,
                timeout=self._timeout,
            )
        except CallError as error:
            return [found.get(index, Judgment.failed(f"the judge failed: {error}")) for index in range(len(questions))]
        readings = [found[index] for index in range(len(questions))]
        await asyncio.to_thread(self._cache.put, key, [(reading.label, reading.quote) for reading in readings])
        return readings


JudgeLike = Judge | BaseChatModel | str | None


def as_judge(judge: JudgeLike) -> Judge | None:
    if judge is None or (isinstance(judge, str) and judge.strip().casefold() == "none"):
        return None
    return judge if isinstance(judge, Judge) else Judge(judge)


async def classify(judge: Judge | None, turns: Sequence[Turn], questions: Sequence[Question]) -> list[Judgment]:
    """One Reading for each question, in order. Whatever goes wrong is in the Readings, and is not raised."""
    if judge is None:
        return [Judgment(None, problem="no judge read the replies") for _ in questions]
    return await judge._read({turn.number: turn for turn in turns if turn.refusal is None}, questions)
