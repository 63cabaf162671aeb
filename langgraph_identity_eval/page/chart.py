"""Where the lines of a chart of shares go, in percent of its width and height."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from .._util.rates import Interval

_MOST_TICKS = 10


@dataclass(frozen=True)
class Point:
    """One point of a line, with the ends of its interval."""

    x: float
    y: float
    top: float
    bottom: float
    label: str


@dataclass(frozen=True)
class Line:
    """One line of a chart, as SVG paths."""

    name: str
    path: str
    band: str
    points: list[Point]


@dataclass(frozen=True)
class Chart:
    """The lines of a chart, and the ticks of its axis."""

    lines: list[Line]
    ticks: list[tuple[float, int]]

    @property
    def has_intervals(self) -> bool:
        """Whether any point has an interval to draw."""
        return any(point.top != point.bottom for line in self.lines for point in line.points)


def chart_of(curves: Mapping[str, list[Interval]]) -> Chart:
    """Each turn is a step of equal width, with its point and its number in the middle."""
    turns = max(map(len, curves.values()))
    width, every = 100 / turns, -(-turns // _MOST_TICKS)
    ticks = [(round((turn - 0.5) * width, 2), turn) for turn in range(every, turns + 1, every)]

    def steps(shares: Iterable[float]) -> list[str]:
        return [
            f"{(i + edge) * width:.2f},{100 - 100 * share:.2f}" for i, share in enumerate(shares) for edge in (0, 1)
        ]

    def points(name: str, place: int) -> Iterator[Point]:
        aside = (place - (len(curves) - 1) / 2) * min(width / (len(curves) + 1), 3)  # equal curves must all show
        for x, turn in ticks:
            for share in curves[name][turn - 1 : turn]:
                y, top, bottom = (round(100 - 100 * value, 2) for value in (share.estimate, share.high, share.low))
                yield Point(round(x + aside, 2), y, top, bottom, f"{name}, turn {turn}: {share}")

    lines = [
        Line(
            name,
            " ".join(steps(point.estimate for point in curve)),
            " ".join(steps(point.high for point in curve) + steps(point.low for point in curve)[::-1]),
            list(points(name, place)),
        )
        for place, (name, curve) in enumerate(curves.items())
    ]
    return Chart(lines, ticks)
