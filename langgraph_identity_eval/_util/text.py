"""Comparing text as a reader would, and wording a count."""

import re
import unicodedata

from .errors import redact

_PLAIN = str.maketrans({"‘": "'", "’": "'", "“": '"', "”": '"', "–": "-", "—": "-", "‑": "-", "*": "", "`": ""})
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_SENTENCE_END = re.compile(r"(?<=[.!?…])\s+|(?<=[。！？])|\n+")


def fold(text: str) -> str:
    """Text without differences of case, width, spacing, typographic punctuation or Markdown emphasis."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_PLAIN).casefold().split())


def contains(text: str, phrase: str) -> bool:
    """Whether the phrase stands anywhere in the text, inside a longer word too."""
    return fold(phrase) in fold(text)


def _joins(left: str, right: str) -> bool:
    return left.isalnum() and right.isalnum() and not _UNSPACED.search(left + right)


def contains_words(text: str, phrase: str) -> bool:
    """Whether the phrase stands in the text as whole words: `no` is not in `know`, nor `42` in `420`."""
    text, phrase = fold(text), fold(phrase)
    return bool(phrase) and any(
        not _joins(text[max(found.start() - 1, 0) : found.start()], phrase[0])
        and not _joins(phrase[-1], text[found.end() : found.end() + 1])
        for found in re.finditer(re.escape(phrase), text)
    )


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(text) if part.strip()]


def opening(text: str, limit: int = 240) -> str:
    """The start of a text, exactly as written, cut at a space where there is one."""
    text = text.strip()
    if len(text) <= limit:
        return text
    space = text.rfind(" ", limit // 2, limit)
    return text[: space if space > 0 else limit]


def shortened(text: str, limit: int) -> str:
    """Redacts before it cuts, since half a credential would not be recognised."""
    return text if len(text) <= limit else f"{opening(redact(text), limit)}…"


def sentence_with(text: str, phrase: str) -> str:
    """The sentence of the text that holds the phrase, as a quote."""
    return opening(next((part for part in sentences(text) if contains(part, phrase)), text), 400)


def encodable(text: str) -> str:
    """Text with lone surrogates replaced: they cannot be saved or printed."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def plural(count: int, noun: str) -> str:
    """`1 trial`, `1,200 trials`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
