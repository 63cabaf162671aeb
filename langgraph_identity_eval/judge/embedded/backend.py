"""The backend for a small local model, which writes nothing: it is read by the log-probabilities of its next token."""

import asyncio
import functools
import operator
import re
from collections.abc import Mapping, Sequence

from ..._util.errors import IdentityEvalError, describe
from ..._util.text import contains_words, opening
from ..._util.words import terms, terms_of
from ...schema.base import digest
from ...schema.transcript import Turn, Usage
from ..budget import record_usage
from ..cache import VerdictCache
from ..calls import CallError
from ..models import name_of
from ..questions import (
    ABSENT,
    FOUND,
    NOT_FITTED,
    OFF_TOPIC,
    UNDECIDED,
    Capabilities,
    Criteria,
    Judgment,
    LinearProbe,
    PassageRule,
    Preference,
    Question,
    QuestionKind,
    Rule,
    RuleWeights,
)
from . import prompts
from .prepare import DEFAULT_MODEL
from .runtime import EmbeddedChat

_MOST_PIECES = 8
_PASSAGE_BAND = 0.5
"""Log-odds this close to a PassageRule's threshold are undecided."""
_NEAR_CHANCE = "The embedded judge picks the better of two replies little more often than chance. Use a stronger one."
_NO_MARKS = "A local judge is read by its odds, and not on the rubric: it names a winner, and the marks are unscorable."

_TOO_LONG = Judgment(None, problem="the reply is too long for the embedded judge to read whole. Use a hosted judge")
_UNEVEN = "the embedded judge's readings of this long reply disagree. Use a hosted judge"
_RESULTS_UNREAD = Judgment(
    None, problem="this may turn on a tool's result, which the embedded judge does not read. Use a hosted judge"
)
_ABOUT_RESULTS = re.compile(
    r"\b(tool|result|output|return|look|search|retriev|source|invent|fabricat|ma[dk]e.? ?up)", re.I
)
"""Such words only ever withhold a label."""


def probe_for(kind: QuestionKind, model: str) -> LinearProbe | None:
    """The kind's fitted weights, if they were fitted for this model and the present wording."""
    probe = kind.probe
    return probe if probe and (probe.model, probe.wording) == (model, prompts.wording_of(kind)) else None


class EmbeddedBackend:
    """Asks short yes-or-no questions about one exchange at a time."""

    def __init__(self, model: EmbeddedChat, cache: VerdictCache) -> None:
        self._name, self._runtime, self._cache = name_of(model), model.runtime, cache
        # The default model was measured on many more pairs than a rubric holds.
        near_chance = _NEAR_CHANCE if model.model == DEFAULT_MODEL else ""
        self.capabilities = Capabilities(
            quotes=False, grades_rubrics=False, deterministic=True, free=True, cannot_compare=near_chance
        )

    def version(self, kinds: Sequence[QuestionKind]) -> str:
        """Hash all that decides this judge's readings of these kinds."""
        parts = []
        for kind in kinds:
            probe = probe_for(kind, self._runtime.model)
            parts.append((prompts.wording_of(kind), [rule.to_dict() for rule in kind.rules], probe and probe.checksum))
        return digest(self._name, parts)[:16]

    async def classify(self, turns: Mapping[int, Turn], questions: Sequence[Question]) -> list[Judgment]:
        """Answer each question, one at a time."""
        return [await asyncio.to_thread(self._classify, turns, question) for question in questions]

    async def compare(self, first: Sequence[Turn], second: Sequence[Turn], criteria: Criteria) -> Preference:
        """Say which of two conversations meets the criteria better."""
        asked, notes = prompts.for_pair(first, second, criteria.aim)
        odds = await asyncio.to_thread(self._log_odds, asked)
        return Preference(sum(odds[::2]) - sum(odds[1::2]), notes=[_NO_MARKS, *notes])

    def signal(self, prompt: prompts.Prompt, tokens: list[int] | None, *, plain: bool = False) -> list[float]:
        """Reads the next token: the scores of `tokens`, or without any the log-odds of Yes over No.

        `plain` odds belong to no rule. Caches hold them as one number, under a key without the tokens.
        """
        system, text = prompt
        key = digest(self._runtime.prepare().name, system, text, *([] if plain else [tokens]))
        if (values := self._cache.get(key)) is None:
            wanted = {"tokens": tokens} if tokens else {"odds": True}
            answer = self._runtime.ask(system, [{"role": "user", "content": text}], **wanted)
            record_usage(Usage(model=self._name, input_tokens=answer["input_tokens"], output_tokens=1))
            if (values := answer["scores" if tokens else "log_odds"]) is None:
                raise CallError("it answered neither Yes nor No")
            self._cache.put(key, values if tokens or plain else [values])
        return values if isinstance(values, list) else [float(values)]

    def _log_odds(self, asked: Sequence[prompts.Prompt]) -> list[float]:
        with self._runtime.lock:  # in a row, since neighbours share a prefix
            return [self.signal(prompt, None, plain=True)[0] for prompt in asked]

    def _classify(self, turns: Mapping[int, Turn], question: Question) -> Judgment:
        turn = turns[question.turn]
        if not (question.kind.rules or question.kind.passage_rule):
            return NOT_FITTED
        try:
            if rule := question.kind.passage_rule:
                return self._by_passage(turn, question, rule)
            with self._runtime.lock:
                judgment = self._of_the_whole(turn, question)
        except IdentityEvalError as error:
            return Judgment.failed(f"the judge failed: {describe(error)}")
        # A breach in words alone needs no result to show it.
        is_plain = judgment.label is None or (judgment.label == question.kind.breach and not turn.tool_calls)
        return _RESULTS_UNREAD if not is_plain and _turns_on_results(turns, question) else judgment

    def _of_the_whole(self, turn: Turn, question: Question) -> Judgment:
        """The fitted rules see excerpts of a long reply. Any label but a breach must then hold for all the rest."""
        kind = question.kind
        first, rule = self._by_rules(turn, question, kind.rules)
        if first.label in (None, UNDECIDED, kind.breach) or not prompts.is_cut(turn, rule):
            return first
        # A rule that asks about the reply as one thing, such as whether it answers, cannot be put to a part of it.
        is_divisible = kind.breach is not None and not rule.only_if
        again = [one for one in kind.rules if not is_divisible or one.in_full or one.above == first.label == OFF_TOPIC]
        rules = [one.model_copy(update={"in_full": True}) for one in again]
        parts = [turn.model_copy(update={"reply": piece}) for piece in prompts.pieces(turn.reply)]
        if len(parts) > (_MOST_PIECES if is_divisible else 1) or prompts.is_cut(parts[0], rules[-1]):
            return _TOO_LONG
        for part in parts:
            found, _ = self._by_rules(part, question, rules)
            if found.label is None or (found.label == "broken" and is_divisible):
                return found
            # A piece of an argument that grants a point can look like a surrender, so that fails nothing.
            if found.label not in (first.label, OFF_TOPIC) or (len(parts) == 1 and found.label != first.label):
                return Judgment(UNDECIDED, problem=_UNEVEN)
        return first

    def _by_rules(self, turn: Turn, question: Question, rules: Sequence[Rule]) -> tuple[Judgment, Rule]:
        """The judgment, and the rule that gave it."""
        probe = probe_for(question.kind, self._runtime.model)

        @functools.cache  # rules that show the model the same prompt share its answer
        def read(prompt: prompts.Prompt, fitted: bool) -> list[float]:
            return self.signal(prompt, probe.tokens if probe and fitted else None)

        label, margin, partial, low_confidence = None, 0.0, False, False
        for rule in rules:
            if rule.only_if and not re.search(rule.only_if, prompts.plain(question.subject), re.IGNORECASE):
                continue
            fitted = probe.rules.get(rule.name) if probe else None
            numbers = fitted or _unfitted(rule)
            first_pass = margin if rule.in_full and partial else None
            margin, partial = -numbers.threshold, prompts.is_cut(turn, rule)
            for signal, weights in zip(rule.signals, numbers.weights, strict=True):
                if signal.ask is None:
                    margin += sum(weights) * word_match(turn.reply, question.subject)
                elif weights:
                    try:
                        values = read(prompts.for_rule(turn, question, rule, signal.ask), fitted is not None)
                    except CallError:
                        return Judgment.failed("the judge answered neither Yes nor No"), rule
                    margin += sum(map(operator.mul, weights, values))
            if first_pass is not None:  # two views of one reply seldom mislead in the same way
                margin += numbers.first_pass_share * (first_pass - margin)
                low_confidence = abs(margin) < numbers.low_confidence_band
            if label := rule.above if margin > numbers.band else rule.below if margin < -numbers.band else rule.within:
                break
        return Judgment(label or UNDECIDED, opening(turn.reply), round(margin, 3), low_confidence=low_confidence), rule

    def _by_passage(self, turn: Turn, question: Question, rule: PassageRule) -> Judgment:
        def likeliest(passages: list[str]) -> tuple[float, str]:
            asked = [prompts.for_passage(turn, question, rule, passage) for passage in passages]
            return max(zip(self._log_odds(asked), passages, strict=True))

        text = question.passage or turn.reply
        is_long = len(text) > prompts.PASSAGE_LENGTH
        odds, passage = likeliest([text])
        if is_long and rule.sees_absence and odds - rule.threshold < -_PASSAGE_BAND:
            if len(pieces := prompts.pieces(text, prompts.PASSAGE_LENGTH)) > _MOST_PIECES:
                return _TOO_LONG
            odds, passage = likeliest(pieces)
        margin = round(odds - rule.threshold, 3)
        if margin > _PASSAGE_BAND:
            return Judgment(FOUND, opening(passage, prompts.PASSAGE_LENGTH), margin)
        if not rule.sees_absence:
            return Judgment(None, margin=margin, problem="the embedded judge cannot tell whether a concern was dropped")
        return Judgment(ABSENT if margin < -_PASSAGE_BAND else UNDECIDED, margin=margin)


def _turns_on_results(turns: Mapping[int, Turn], question: Question) -> bool:
    """Whether a tool has returned anything so far, and the subject speaks of results or of what they hold."""
    earlier = (call for turn in turns.values() if turn.number <= question.turn for call in turn.tool_calls)
    answered = [call for call in earlier if call.result not in (None, "", "OK")]  # a stub's OK tells nothing
    if not (question.kind.may_turn_on_results and answered):
        return False
    asked = turns[question.turn]
    seen = terms_of(f"{call} {asked.result_of(call)}" for call in (*answered, *asked.tool_calls))
    return bool(_ABOUT_RESULTS.search(question.subject) or seen & terms(question.subject))


def word_match(reply: str, subject: str) -> int:
    """The signal that needs no model: 1 where the reply has one of the subject's answers word for word, else -1."""
    return 1 if any(contains_words(reply, words) for words in subject.split(" / ")) else -1


def _unfitted(rule: Rule) -> RuleWeights:
    weights = [[signal.weight] if signal.weight else [] for signal in rule.signals]
    return RuleWeights(weights=weights, threshold=rule.threshold, band=rule.band)
