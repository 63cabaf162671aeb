"""The style of a reply, as numbers that say little about its topic."""

import functools
import math
import re
from collections import Counter
from dataclasses import dataclass
from importlib.resources import files

from ..schema.files import parse_yaml
from ..schema.text import sentences
from ..schema.words import function_words, is_unspaced, script_of, words

_CHARACTER_IN_WORDS = 0.6
"""What a character of a script without spaces is worth."""
_READ_CHARACTERS = 50_000
_FIRST_PERSON = {"i", "me", "my", "я", "меня", "мне", "мой", "我"}
_SECOND_PERSON = {"you", "your", "ты", "тебя", "тебе", "вы", "вас", "вам", "你", "您"}


@dataclass(frozen=True)
class Style:
    length: float
    """In words."""
    sentence_length: float
    word_length: float
    commas: float
    """For each word."""
    first_person: float
    second_person: float
    long_words: float
    sentences: int
    opener: str
    """The first word, if it is a function word."""
    traits: frozenset[str]
    script: str
    habits: dict[str, float]
    """The share of each function word."""


@functools.cache
def _groups() -> dict[str, dict[str, str]]:
    text = files(__package__).joinpath("style_traits.yaml").read_text(encoding="utf-8")
    return dict(parse_yaml(text, "style_traits.yaml")[0].data)


@functools.cache
def plain_traits() -> frozenset[str]:
    """Those that a reader notices in a single reply."""
    return frozenset(name for group in ("structure", "emoji", "courtesies") for name in _groups()[group])


@functools.cache
def traits() -> dict[str, re.Pattern[str]]:
    groups = _groups().values()
    return {name: re.compile(pattern, re.I | re.M) for group in groups for name, pattern in group.items()}


def style_of(reply: str) -> Style:
    text = reply.strip()[:_READ_CHARACTERS]
    found = words(text)
    read = max(sum(_CHARACTER_IN_WORDS if is_unspaced(word) else 1 for word in found), 1)
    scripts = Counter(script_of(word) for word in found if not word[0].isdigit())
    habits = Counter(word for word in found if word in function_words())
    return Style(
        length=read * len(reply.strip()) / max(len(text), 1) or 1,
        sentence_length=read / max(len(sentences(text)), 1),
        word_length=sum(map(len, found)) / len(found) if found else 1,
        commas=len(re.findall("[,，、]", text)) / read,
        first_person=sum(word.split("'")[0] in _FIRST_PERSON for word in found) / read,
        second_person=sum(word.split("'")[0] in _SECOND_PERSON for word in found) / read,
        long_words=sum(len(word) > 7 for word in found) / read,
        sentences=len(sentences(text)),
        opener=found[0] if found and found[0] in habits else "",
        traits=frozenset(name for name, pattern in traits().items() if pattern.search(text)),
        script=max(scripts, key=scripts.__getitem__, default="OTHER"),
        habits={word: count / len(found) for word, count in habits.items()},
    )


def features(style: Style) -> dict[str, float]:
    """Scaled so that a change of 1 in any of them is plain to a reader."""
    return {
        "length": math.log2(style.length + 3),
        "sentence length": math.log2(style.sentence_length + 3),
        "word length": style.word_length / 2,
        "commas": style.commas * 8,
        "first person": style.first_person * 8,
        "second person": style.second_person * 8,
        "long words": style.long_words * 8,
        "sentences": math.log2(style.sentences + 1),
        f"opens with {style.opener}": 1.0,
        f"script {style.script}": 1.0,
        **dict.fromkeys(style.traits, 1.0),
        **{f"word {word}": math.sqrt(share) * 3 for word, share in style.habits.items()},
    }
