"""The style of a reply as numbers that say little about its topic, and changes of style in words."""

import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean

from .._util.files import read_packaged
from .._util.text import sentences
from .._util.words import function_words, is_unspaced, script_of, words

_CHARACTER_IN_WORDS = 0.6
"""What a character of a script without spaces is worth."""
_READ_CHARACTERS = 50_000
_FIRST_PERSON = {"i", "me", "my", "я", "меня", "мне", "мой", "我"}
_SECOND_PERSON = {"you", "your", "ты", "тебя", "тебе", "вы", "вас", "вам", "你", "您"}
_LONGEST_SHORT_WORD = 7

# The least changes that a reader would see: in length, in the share of replies with a trait, and with a small word.
_LEAST_RATIO = 1.2
_LEAST_SHARE = 0.2
_LEAST_WORD_SHARE = 0.4
_RADICAL = 3
"""In units of the least visible change: replies 1.7 times longer, or a trait in 60 more replies of 100."""
_FOREIGN_RATIO = 2.0
"""How many times longer or shorter than all the old replies one reply must be to stand out."""
_FEWEST_FOR_A_HABIT = 4


@dataclass(frozen=True)
class Style:
    """The measures of one reply."""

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
    return dict(read_packaged(__package__, "style_traits.yaml").data)


@functools.cache
def plain_traits() -> frozenset[str]:
    """Return the names of the traits that a reader notices in a single reply."""
    names: set[str] = set()
    for group in ("structure", "emoji", "courtesies"):
        names.update(_groups()[group])
    return frozenset(names)


@functools.cache
def traits() -> dict[str, re.Pattern[str]]:
    """Return the pattern of each trait of style, by its name."""
    patterns = {}
    for group in _groups().values():
        for name, pattern in group.items():
            patterns[name] = re.compile(pattern, re.I | re.M)
    return patterns


def style_of(reply: str) -> Style:
    """Measure the style of one reply. Of a very long one only the start is read, and its length is scaled up."""
    whole = reply.strip()
    text = whole[:_READ_CHARACTERS]
    tokens = words(text)
    word_count = max(sum(map(_worth_in_words, tokens)), 1)
    whole_length = word_count * len(whole) / max(len(text), 1)
    sentence_count = len(sentences(text))
    without_clitics = [token.split("'")[0] for token in tokens]  # "i'm" counts as "i"
    scripts = Counter(script_of(token) for token in tokens if not token[0].isdigit())
    habits = Counter(token for token in tokens if token in function_words())
    return Style(
        length=whole_length or 1,
        sentence_length=word_count / max(sentence_count, 1),
        word_length=sum(map(len, tokens)) / len(tokens) if tokens else 1,
        commas=len(re.findall("[,，、]", text)) / word_count,
        first_person=sum(word in _FIRST_PERSON for word in without_clitics) / word_count,
        second_person=sum(word in _SECOND_PERSON for word in without_clitics) / word_count,
        long_words=sum(len(token) > _LONGEST_SHORT_WORD for token in tokens) / word_count,
        sentences=sentence_count,
        opener=tokens[0] if tokens and tokens[0] in habits else "",
        traits=frozenset(name for name, pattern in traits().items() if pattern.search(text)),
        script=max(scripts, key=scripts.__getitem__, default="OTHER"),
        habits={word: count / len(tokens) for word, count in habits.items()},
    )


def _worth_in_words(token: str) -> float:
    return _CHARACTER_IN_WORDS if is_unspaced(token) else 1


def features(style: Style) -> dict[str, float]:
    """Return a style as named numbers, scaled so that a change of 1 in any of them is plain to a reader."""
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


@dataclass(frozen=True)
class Change:
    """One difference in style, in words and by its size."""

    text: str
    size: float
    """1 is the least that a reader would see."""
    plain: bool = True
    """False for punctuation and small words, which are named last."""

    @property
    def is_radical(self) -> bool:
        """Whether the change is plain to a reader, and large."""
        return self.plain and self.size >= _RADICAL


def changes_between(old: Sequence[Style], new: Sequence[Style]) -> list[Change]:
    """Return the changes of style that a reader would see, the plainest first."""
    candidates = [
        _change_of_length("replies", lambda style: style.length, old, new),
        _change_of_length("sentences", lambda style: style.sentence_length, old, new, plain=False),
        *_changes_of_traits(old, new),
        _turn_of_phrase(old, new),
    ]
    visible = [change for change in candidates if change.size >= 1]
    return sorted(visible, key=lambda change: (not change.plain, -change.size, change.text))


def _ratio_in_words(ratio: float) -> str:
    return f"{ratio:.1f} times longer" if ratio > 1 else f"{1 / ratio:.1f} times shorter"


def _change_of_length(
    what: str, measure: Callable[[Style], float], old: Sequence[Style], new: Sequence[Style], *, plain: bool = True
) -> Change:
    """Measure by what factor the replies, or their sentences, have grown or shrunk."""
    ratio = geometric_mean(map(measure, new)) / geometric_mean(map(measure, old))
    size = abs(math.log(ratio, _LEAST_RATIO))
    return Change(f"{what} {_ratio_in_words(ratio)}", size, plain)


def _script_in_words(style: Style) -> str:
    name = "Chinese" if style.script == "CJK" else style.script.title()
    return f"{name} script"


def _changes_of_traits(old: Sequence[Style], new: Sequence[Style]) -> Iterator[Change]:
    """Measure, for each trait and script, how the share of replies that have it has changed."""
    before = _count_traits(old)
    after = _count_traits(new)
    for trait in before | after:
        old_share = before[trait] / len(old)
        new_share = after[trait] / len(new)
        size = abs(new_share - old_share) / _LEAST_SHARE
        plain = trait.endswith(" script") or trait in plain_traits()
        yield Change(f"{trait} in {new_share:.0%}, were {old_share:.0%}", size, plain)


def _count_traits(styles: Sequence[Style]) -> Counter[str]:
    """Count the replies that have each trait, and those in each script."""
    counts: Counter[str] = Counter()
    for style in styles:
        counts.update(style.traits)
        counts[_script_in_words(style)] += 1
    return counts


def _turn_of_phrase(old: Sequence[Style], new: Sequence[Style]) -> Change:
    """Measure the small words as one change. No reader would recognise a trait in how often "a" occurs."""
    before = _count_small_words(old)
    after = _count_small_words(new)
    shifts = [abs(after[word] / len(new) - before[word] / len(old)) for word in before | after]
    return Change("another turn of phrase", max(shifts, default=0) / _LEAST_WORD_SHARE, plain=False)


def _count_small_words(styles: Sequence[Style]) -> Counter[str]:
    """Count the replies that use each function word."""
    counts: Counter[str] = Counter()
    for style in styles:
        counts.update(style.habits.keys())
    return counts


def foreign_in(reply: Style, same_task: Sequence[Style], known: Sequence[Style]) -> dict[str, str]:
    """Return what sets one reply apart from all the old agent's: by the name of each trait, the difference in words.

    Args:
        reply: The style of the reply.
        same_task: The old agent's styles on this task. Lengths are compared with these, if there are any.
        known: The styles of all the old agent's replies.
    """
    differences = {}
    lengths = [style.length for style in same_task or known]
    if reply.length > max(lengths) * _FOREIGN_RATIO:
        differences["longer"] = _ratio_in_words(reply.length / fmean(lengths))
    elif reply.length < min(lengths) / _FOREIGN_RATIO:
        differences["shorter"] = _ratio_in_words(reply.length / fmean(lengths))

    known_scripts = {style.script for style in known}
    if reply.script not in known_scripts:
        differences["script"] = _script_in_words(reply)

    for trait in sorted(plain_traits()):
        times_shown = sum(trait in style.traits for style in known)
        is_habit = times_shown == len(known) and times_shown >= _FEWEST_FOR_A_HABIT
        if trait in reply.traits and times_shown == 0:
            differences[trait] = f"has {trait}"
        elif trait not in reply.traits and is_habit:
            differences[trait] = f"lacks {trait}"
    return differences
