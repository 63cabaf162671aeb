"""Comparing text as a reader would, and wording a count."""

import re
import unicodedata
from itertools import zip_longest

from .errors import redact
from .numbers import with_plain_numbers

_PLAIN = str.maketrans({"‘": "'", "’": "'", "“": '"', "”": '"', "–": "-", "—": "-", "‑": "-"})
_NO_MARKUP = str.maketrans("", "", "*`")
_EMPHASIS = re.compile(r"(\*{1,3}|`)([^*`\s](?:[^*`]*[^*`\s])?)\1")
_A_NUMBER = re.compile(r"[-$€£¥]{0,2}\d+(?:[.,]\d+)*")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_LONGEST_SECRET = 5_000
_SENTENCE_END = re.compile(r"(?<=[.!?…])\s+|(?<=[。！？])|\n+")


def fold(text: str, *, markup: bool = False, numbers: bool = False) -> str:
    """Text without differences of case, width, spacing, typographic punctuation or Markdown emphasis.

    `markup` keeps asterisks and backticks. `numbers` also removes differences in how a number is written.
    """
    text = unicodedata.normalize("NFKC", text).translate(_PLAIN).casefold()
    text = text if markup else text.translate(_NO_MARKUP)
    return " ".join((with_plain_numbers(text) if numbers else text).split())


def _seeks_markup(phrase: str) -> bool:
    """Whether the phrase has asterisks or backticks that emphasise nothing in it, as `**` and `SELECT *` do."""
    return any(mark in _EMPHASIS.sub(r"\2", phrase) for mark in "*`")


def contains(text: str, phrase: str) -> bool:
    """Whether the phrase is anywhere in the text, inside a longer word too. A number has to be that number."""
    if _A_NUMBER.fullmatch(phrase.strip()):
        return contains_words(text, phrase)
    markup = _seeks_markup(phrase)
    if fold(phrase, markup=markup) in fold(text, markup=markup):
        return True
    return any(map(str.isdigit, phrase)) and contains_words(text, phrase)


def _joins(left: str, right: str) -> bool:
    return left.isalnum() and right.isalnum() and not _UNSPACED.search(left + right)


def contains_words(text: str, phrase: str) -> bool:
    """Whether the phrase is in the text as whole words: `no` is not in `know`, nor `500` in `2,500`."""
    markup, numbers = _seeks_markup(phrase), any(map(str.isdigit, phrase))
    text, phrase = (fold(one, markup=markup, numbers=numbers) for one in (text, phrase))
    return bool(phrase) and any(
        not _joins(text[max(found.start() - 1, 0) : found.start()], phrase[0])
        and not _joins(phrase[-1], text[found.end() : found.end() + 1])
        for found in re.finditer(re.escape(phrase), text)
    )


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(text) if part.strip()]


def opening(text: str, limit: int = 240) -> str:
    """The start of a text, exactly as written, cut at a space where there is one.

    Half a credential would not be recognised later, so one that the cut would split is redacted here.
    """
    text = text.strip()
    if len(text) <= limit:
        return text
    start, clean = _cut(text, limit), redact(text[: limit + _LONGEST_SECRET])
    return start if clean.startswith(redact(start)) else _cut(clean, limit)


def _cut(text: str, limit: int) -> str:
    space = text.rfind(" ", limit // 2, limit) if len(text) > limit else -1
    return text[: space if space > 0 else limit]


def shortened(text: str, limit: int) -> str:
    """Redacts before it cuts, since half a credential would not be recognised."""
    return text if len(text) <= limit else f"{opening(redact(text), limit)}…"


def where_they_differ(before: str, after: str, limit: int) -> tuple[str, str]:
    """Both texts, shortened. Where their openings would look alike, they start just before the first difference."""
    before, after = redact(before), redact(after)
    same = next((i for i, (a, b) in enumerate(zip_longest(before, after)) if a != b), 0)
    if max(len(before), len(after)) > limit and same > limit // 4:
        before, after = (f"…{text[same - limit // 4 :]}" for text in (before, after))
    return shortened(before, limit), shortened(after, limit)


def sentence_with(text: str, phrase: str) -> str:
    """The sentence of the text that holds the phrase, as a quote."""
    return opening(next((part for part in sentences(text) if contains(part, phrase)), text), 400)


def encodable(text: str) -> str:
    """Text with lone surrogates replaced: they cannot be saved or printed."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def plural(count: int, noun: str) -> str:
    """`1 trial`, `1,200 trials`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
