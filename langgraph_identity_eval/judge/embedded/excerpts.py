"""What a small model is shown of a long text: its start, its end, and what lies between them on the subject."""

import re

from ...schema.text import fold, sentences

_GAP = " … "
_STEM = 5
_WORD = re.compile(r"[^\W\d_]{4,}|\w*\d\w*")
_COMMON = frozenset(
    {"that", "this", "with", "from", "have", "shoul", "never", "alway", "their", "they", "what", "your"}
)


def plain(text: str) -> str:
    """On one line, and without the Markdown that only costs tokens."""
    return " ".join(re.sub(r"(?m)\*\*|^#+ ", "", text).split())


def excerpt(text: str, start: int, middle: int, end: int, subject: str = "") -> str:
    """About so many characters of each part, cut at a sentence's end where one is near."""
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
    return {word[:_STEM] for word in _WORD.findall(fold(text))} - _COMMON


def _nearest(text: str, subject: str, size: int) -> str:
    """The passage that has most of the subject's words, if it has half of them."""
    wanted = _stems(subject)
    passages = [part[at : at + size] for part in sentences(text) for at in range(0, len(part), max(size // 2, 1))]
    best = max(passages, key=lambda passage: len(wanted & _stems(passage)), default="")
    return best if wanted and 2 * len(wanted & _stems(best)) >= len(wanted) else ""
