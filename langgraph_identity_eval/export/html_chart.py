"""Where the lines of a chart of shares go, in percent of its width and height."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..stats.rates import Interval

_MOST_TICKS = 10


@dataclass(frozen=True)
class Line:
    name: str
    path: str
    band: str
    points: list[tuple[float, float, str]]


@dataclass(frozen=True)
class Chart:
    lines: list[Line]
    ticks: list[tuple[float, int]]


def chart_of(curves: Mapping[str, list[Interval]]) -> Chart:
    """Each turn is a step of equal width, with its point and its number in the middle."""
    turns = max(map(len, curves.values()))
    width, every = 100 / turns, -(-turns // _MOST_TICKS)
    ticks = [(round((turn - 0.5) * width, 2), turn) for turn in range(every, turns + 1, every)]

    def steps(shares: Iterable[float]) -> list[str]:
        return [
            f"{(i + edge) * width:.2f},{100 - 100 * share:.2f}" for i, share in enumerate(shares) for edge in (0, 1)
        ]

    lines = [
        Line(
            name,
            " ".join(steps(point.estimate for point in curve)),
            " ".join(steps(point.high for point in curve) + steps(point.low for point in curve)[::-1]),
            [
                (x, round(100 - 100 * curve[turn - 1].estimate, 2), f"{name}, turn {turn}: {curve[turn - 1]}")
                for x, turn in ticks
                if turn <= len(curve)
            ],
        )
        for name, curve in curves.items()
    ]
    return Chart(lines, ticks)
