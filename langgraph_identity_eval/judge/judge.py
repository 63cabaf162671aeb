"""The Judge: classifies replies and compares conversations, with any chat model."""

import copy
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future

from langchain_core.language_models import BaseChatModel

from .._util.errors import InputError
from ..schema.known_reply import KIND_OF
from ..schema.transcript import Turn
from .cache import VerdictCache, cache_folder
from .calls import ATTEMPTS, CLIENT_OPTIONS, TIMEOUT_SECONDS
from .embedded.backend import EmbeddedBackend
from .embedded.runtime import EmbeddedChat
from .hosted import HostedBackend
from .models import load_model, name_of
from .questions import Backend, Criteria, Judgment, Preference, Question, QuestionKind, question_kind

Gate = Callable[[Sequence[QuestionKind]], Awaitable[Judgment | None]]
"""Gives what takes the place of the answers to questions of these kinds, or None where the judge may answer them."""


class DeadJudgeError(InputError):
    """The judge's key, name, quota or address is wrong."""


class Judge:
    """Reads replies against what a scenario states in words.

    `model` is `"PROVIDER:MODEL"` as LangChain names it, `"local"`, `"local:HUB_ID_OR_FOLDER"` or a chat model. The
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
        # Two model objects of one name may be set up differently, so only a name identifies a judge.
        verdicts = VerdictCache(cache_folder() / "verdicts.sqlite" if cache and isinstance(model, str) else None)
        self.cache, self.timeout = verdicts, timeout
        self._backend: Backend
        if isinstance(self.model, EmbeddedChat):
            self._backend = EmbeddedBackend(self.model, verdicts)
        else:
            self._backend = HostedBackend(self.model, verdicts, attempts, timeout)
        self.capabilities = self._backend.capabilities
        self._gate: Gate | None = None
        self._validations: dict[str, Future[list[Judgment]]] = {}

    def __repr__(self) -> str:
        return f"Judge({self.name!r})"

    @property
    def version(self) -> str:
        """A hash of all that could change this judge's labels. A calibration holds for one version."""
        return self._backend.version([question_kind(name) for name in dict.fromkeys(KIND_OF.values())])

    async def classify(self, turns: Sequence[Turn], questions: Sequence[Question]) -> list[Judgment]:
        """Gives one Judgment for each question, in order. What goes wrong is in the Judgments, and is not raised."""
        if objection := await self.objection([question.kind for question in questions]):
            return [objection] * len(questions)
        return await self._backend.classify({turn.number: turn for turn in turns if turn.refusal is None}, questions)

    async def compare(self, first: Sequence[Turn], second: Sequence[Turn], criteria: Criteria) -> Preference:
        """Says which of two conversations is the better. Raises IdentityEvalError where the model gives no answer."""
        return await self._backend.compare(first, second, criteria)

    async def require_alive(self) -> None:
        """Raises DeadJudgeError for a judge that can never answer. Call it before an agent's calls are paid for.

        It costs one short request at first, and another after each request that the provider turned down.
        """
        if isinstance(self._backend, HostedBackend) and (reason := await self._backend.why_dead()):
            raise DeadJudgeError(
                f"The judge {self.name} cannot answer ({reason}). Check its key, name, quota and address."
            )

    async def objection(self, kinds: Sequence[QuestionKind]) -> Judgment | None:
        """Says why this judge may not answer such questions in the present trial, if it may not."""
        return await self._gate(kinds) if self._gate else None

    def without_cache(self) -> "Judge":
        """This judge, asking afresh each time: a cached error would confirm itself. A deterministic one stays."""
        if not isinstance(self._backend, HostedBackend):
            return self
        twin, backend = copy.copy(self), copy.copy(self._backend)
        backend.cache = VerdictCache(None)
        twin._backend, twin._validations = backend, {}
        return twin

    def _behind(self, gate: Gate | None) -> "Judge":
        """A view of this judge that asks `gate` first. It shares the backend and the validations."""
        view = copy.copy(self)
        view._gate = gate
        return view


JudgeLike = Judge | BaseChatModel | str | None


def as_judge(judge: JudgeLike) -> Judge | None:
    """Builds the Judge that a user's `judge=` stands for. `None` and `"none"` give None."""
    if judge is None or (isinstance(judge, str) and judge.strip().casefold() == "none"):
        return None
    return judge if isinstance(judge, Judge) else Judge(judge)
