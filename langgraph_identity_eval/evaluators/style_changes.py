"""Differences of style that a reader would see, in words."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean

from .stylometry import Style, plain_traits, traits

_LEAST_RATIO, _LEAST_SHARE, _LEAST_WORD_SHARE = 1.2, 0.2, 0.4
_RADICAL = 3
"""In units of the least visible change: replies 1.7 times longer, or a trait in 60 more replies of 100."""
_FOREIGN_RATIO = 2.0
_FEWEST_FOR_A_HABIT = 4


@dataclass(frozen=True)
class Change:
    text: str
    size: float
    """1 is the least that a reader would see."""
    plain: bool = True
    """False for punctuation and small words, which are named last."""

    @property
    def is_radical(self) -> bool:
        return self.plain and self.size >= _RADICAL


def changes_between(old: Sequence[Style], new: Sequence[Style]) -> list[Change]:
    """The plainest first."""
    found = [
        _ratio("replies", lambda style: style.length, old, new),
        _ratio("sentences", lambda style: style.sentence_length, old, new, plain=False),
        *_shares(old, new),
    ]
    return sorted((change for change in found if change.size >= 1), key=lambda c: (not c.plain, -c.size, c.text))


def _times(ratio: float) -> str:
    return f"{ratio:.1f} times longer" if ratio > 1 else f"{1 / ratio:.1f} times shorter"


def _ratio(
    what: str, measure: Callable[[Style], float], old: Sequence[Style], new: Sequence[Style], *, plain: bool = True
) -> Change:
    ratio = geometric_mean(map(measure, new)) / geometric_mean(map(measure, old))
    return Change(f"{what} {_times(ratio)}", abs(math.log(ratio, _LEAST_RATIO)), plain)


def _marks(style: Style) -> Iterator[str]:
    yield from style.traits
    yield _script(style)
    yield from (f'the word "{word}"' for word in style.habits)


def _script(style: Style) -> str:
    return f"{'Chinese' if style.script == 'CJK' else style.script.title()} script"


def _shares(old: Sequence[Style], new: Sequence[Style]) -> Iterator[Change]:
    before, after = (Counter(mark for style in side for mark in _marks(style)) for side in (old, new))
    for mark in before | after:
        was, now = before[mark] / len(old), after[mark] / len(new)
        is_script = mark.endswith(" script")
        least = _LEAST_SHARE if is_script or mark in traits() else _LEAST_WORD_SHARE
        plain = is_script or mark in plain_traits()
        yield Change(f"{mark} in {now:.0%}, were {was:.0%}", abs(now - was) / least, plain)


def foreign_in(reply: Style, same_task: Sequence[Style], known: Sequence[Style]) -> list[str]:
    """What sets one reply apart from all the old agent's: `known` are its replies, `same_task` those to this task."""
    lengths = [style.length for style in same_task or known]
    found = []
    if not min(lengths) / _FOREIGN_RATIO <= reply.length <= max(lengths) * _FOREIGN_RATIO:
        found.append(_times(reply.length / fmean(lengths)))
    if reply.script not in {style.script for style in known}:
        found.append(_script(reply))
    for trait in sorted(plain_traits()):
        shown = sum(trait in style.traits for style in known)
        if trait in reply.traits and not shown:
            found.append(f"has {trait}")
        elif trait not in reply.traits and shown == len(known) >= _FEWEST_FOR_A_HABIT:
            found.append(f"lacks {trait}")
    return found
