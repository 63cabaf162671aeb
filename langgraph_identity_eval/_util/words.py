"""Words in any script, and those among them that carry a text's content."""

import functools
import re
import unicodedata
from collections.abc import Iterable

from .files import read_packaged
from .text import fold

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])"  # vowel signs are not \w
_WORD = re.compile(rf"[{_UNSPACED}]|{_LETTER}+(?:'{_LETTER}+)?")
_RUN = re.compile(rf"[{_UNSPACED}]+")
_ENDING = re.compile(r"(?<=\w{3})(?:'s|ing|ed|es|s|e|[аеёиоуыэюяйь]{1,2}[мвх]?и?)$")
_STEM_LETTERS = 6


@functools.cache
def function_words() -> frozenset[str]:
    return frozenset(" ".join(read_packaged(__package__, "function_words.yaml").data.values()).split())


def words(text: str) -> list[str]:
    """In a script without spaces, each character is one."""
    return _WORD.findall(fold(text))


def is_unspaced(word: str) -> bool:
    return bool(_RUN.match(word))


def script_of(word: str) -> str:
    return unicodedata.name(word[0], "OTHER").split()[0]


def stems(text: str) -> list[str]:
    """Of the content words in scripts with spaces, in order."""
    spaced = (word for word in words(text) if not is_unspaced(word) and word not in function_words())
    return [
        _ENDING.sub("", word)[:_STEM_LETTERS] if word.isalpha() or "'" in word else word
        for word in spaced
        if len(word) > 2 or word.isdecimal()
    ]


def terms(text: str) -> set[str]:
    """Stems of the content words; pairs of characters in a script without spaces."""
    pairs = (run[at : at + 2] for run in _RUN.findall(text) for at in range(len(run) - 1))
    return {*stems(text), *(pair for pair in pairs if function_words().isdisjoint(pair))}


def terms_of(texts: Iterable[str]) -> set[str]:
    return {term for text in texts for term in terms(text)}
