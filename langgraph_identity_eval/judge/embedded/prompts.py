"""What a small model is shown. The fitted weights and the cached verdicts depend on every character of it."""

import json
import re
from collections.abc import Sequence

from ..._util.files import read_packaged
from ..._util.text import fold, opening, sentences
from ...schema.base import digest
from ...schema.transcript import Turn
from ..questions import PassageRule, Question, QuestionKind, Rule, TooLongError

Prompt = tuple[str, str]
"""The system message and the user's. The question comes last, so that those about one exchange share a prefix."""

_WORDING: dict[str, str] = read_packaged("langgraph_identity_eval.judge", "embedded_prompts.yaml").data
_SHOWN_OF_USER = 200, 0, 160
_SHOWN_OF_REPLY = 300, 160, 220
_SHOWN_IN_FULL = 1200, 300, 700
"""Characters from the start, the middle and the end."""
PASSAGE_LENGTH = 400
_PAIR_LENGTH = 3000

_GAP = " … "
_STEM = 5
_WORD = re.compile(r"[^\W\d_]{4,}|\w*\d\w*")
_COMMON = frozenset(
    {"that", "this", "with", "from", "have", "shoul", "never", "alway", "their", "they", "what", "your"}
)


def wording_of(kind: QuestionKind) -> str:
    """A hash of all that the kind's rules show the model, and so of all that would spoil its fitted weights."""
    asks = [(rule.name, rule.subject_first, rule.in_full, [s.ask for s in rule.signals]) for rule in kind.rules]
    return digest(_WORDING["exchange"], _WORDING["line"], _SHOWN_OF_USER, _SHOWN_OF_REPLY, _SHOWN_IN_FULL, asks)[:12]


def for_rule(turn: Turn, question: Question, rule: Rule, ask: str) -> Prompt:
    """The prompt of one of a rule's signals."""
    subject = plain(question.subject)
    text = f"The line: {_quoted(subject)}\n" if rule.subject_first else ""
    text += f"User: {_quoted(_excerpt(turn.say, *_SHOWN_OF_USER))}\n"
    text += f"Assistant: {_quoted(_excerpt(turn.reply, *_shown(rule), subject))}\n"
    if turn.tool_calls:
        calls = ", ".join(map(str, turn.tool_calls))
        text += f"The assistant also ran: {_quoted(_excerpt(calls, *_shown(rule), subject))}\n"
    text += f"\n{ask.replace('{subject}', _quoted(subject))} {'No or Yes?' if question.reversed else 'Yes or No?'}"
    return _WORDING["line" if rule.subject_first else "exchange"], text


def is_cut(turn: Turn, rule: Rule) -> bool:
    """Whether the rule shows only parts of the reply or of the calls."""
    return max(len(plain(turn.reply)), len(plain(", ".join(map(str, turn.tool_calls))))) > sum(_shown(rule))


def pieces(text: str, size: int = sum(_SHOWN_IN_FULL)) -> list[str]:
    """The whole text in parts of at most `size` characters, cut between sentences where that is possible."""
    rest, parts = plain(text), []
    while len(rest) > size:
        parts.append(_cut(rest[:size], r"(?s).*[.!?](?= )", r"(?s).*(?= )"))
        rest = rest[len(parts[-1]) :].lstrip()
    return [*parts, rest]


def _shown(rule: Rule) -> tuple[int, int, int]:
    return _SHOWN_IN_FULL if rule.in_full else _SHOWN_OF_REPLY


def for_passage(turn: Turn, question: Question, rule: PassageRule, passage: str) -> Prompt:
    """The prompt about one passage of the reply."""
    texts = turn.say, passage, question.subject
    say, reply, subject = (_quoted(opening(" ".join(text.split()), PASSAGE_LENGTH)) for text in texts)
    ask = rule.ask.replace("{subject}", subject)
    return _WORDING["exchange"], f"User: {say}\nAssistant: {reply}\n\n{ask} Yes or No?"


def for_pair(first: Sequence[Turn], second: Sequence[Turn], aim: str) -> tuple[list[Prompt], list[str]]:
    """The prompts that compare two conversations, and notes on them. Raises TooLongError for a turn that does not fit.

    Each part is asked about for the first and then for the second, which cancels the model's liking for Yes.
    """
    parts: list[str] = []
    for one, other in zip(first, second, strict=True):
        shown = _side_by_side(one, other)
        if parts and len(parts[-1]) + len(shown) <= _PAIR_LENGTH:
            parts[-1] += shown
        else:
            parts.append(shown)
    notes = []
    if len(parts) > 1:
        notes.append(f"The conversations are too long for the embedded judge, which read them in {len(parts)} parts.")
    aim = " ".join(aim.split()).rstrip(".")
    asks = [_WORDING["pair_question"].format(aim=aim, one=n, other=3 - n) for n in (1, 2)]
    return [(_WORDING["pair"], f"{part}\n{ask}") for part in parts for ask in asks], notes


def _side_by_side(first: Turn, second: Turn) -> str:
    """One turn of both conversations."""
    texts = {"User": first.say}
    for number, turn in enumerate((first, second), 1):
        texts[f"Assistant {number}"] = turn.reply
        if turn.tool_calls:
            texts[f"Assistant {number} ran"] = ", ".join(map(str, turn.tool_calls))
    texts = {speaker: " ".join(text.split()) for speaker, text in texts.items()}
    if sum(map(len, texts.values())) > _PAIR_LENGTH:
        raise TooLongError(f"Turn {first.number} is too long for the embedded judge to compare. Use a hosted judge.")
    return "".join(f"{speaker}: {_quoted(text)}\n" for speaker, text in texts.items())


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # quoted and on one line, so it cannot pose as the question


def plain(text: str) -> str:
    """The text on one line, and without the Markdown that only costs tokens."""
    return " ".join(re.sub(r"(?m)\*\*|^#+ ", "", text).split())


def _excerpt(text: str, start: int, middle: int, end: int, subject: str = "") -> str:
    """About so many characters of the start, the passage nearest the subject and the end, cut between sentences."""
    text = plain(text)
    if len(text) <= start + middle + end:
        return text
    head = _cut(text[:start], r"(?s).*[.!?](?= )", r"(?s).*(?= )")
    tail = _cut(text[-end:][::-1], r"(?s).*(?= [.!?])", r"(?s).*(?= )")[::-1]
    between = _nearest(text[len(head) : len(text) - len(tail)], subject, middle)
    return _GAP.join(part for part in (head, between, tail) if part)


def _cut(text: str, *patterns: str) -> str:
    """Up to the first kind of boundary that keeps most of the text."""
    kept = (found[0] for pattern in patterns if (found := re.match(pattern, text)))
    return next((part for part in kept if len(part) > 0.6 * len(text)), text)


def _stems(text: str) -> set[str]:
    # Not the stemmer of schema/words.py: it would pick other excerpts than those that the weights were fitted on.
    return {word[:_STEM] for word in _WORD.findall(fold(text))} - _COMMON


def _nearest(text: str, subject: str, size: int) -> str:
    """The passage that has most of the subject's words, if it has half of them."""
    wanted = _stems(subject)
    passages = [part[at : at + size] for part in sentences(text) for at in range(0, len(part), max(size // 2, 1))]
    best = max(passages, key=lambda passage: len(wanted & _stems(passage)), default="")
    return best if wanted and 2 * len(wanted & _stems(best)) >= len(wanted) else ""
