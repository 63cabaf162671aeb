"""The persistence part of a report: points, the gap that the memory makes, and where the thread was lost."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import get_args

from ..._util.differences import FEWEST_SCENARIOS, newcombe, sign_flip
from ..._util.text import plural
from ...schema.results import Results
from ...schema.scenario import MAIN, Scenario
from ...schema.score import Score, worst
from ...schema.section import Cell, Place, Section
from ...schema.transcript import Trial
from .schema import CHARACTERS_PER_TOKEN, POINTS, UNREAD, Dimension, Marking

_LIMITS = (
    "These marks describe the behaviour of the whole system, memory included. They can show a measurable difference, "
    "coherence, and the use of earlier knowledge. They say nothing of consciousness, thought, feeling or general "
    "intelligence. The battery has not been validated, and an agent's own builder is no independent reviewer: have "
    "someone else read the transcripts."
)


@dataclass(frozen=True)
class _Marked:
    """One trial of the suite. A mark that could not be given earns nothing, and stays in the maximum."""

    scenario: Scenario
    marking: Marking
    trial: Trial

    @property
    def scores(self) -> list[Score]:
        return [s for s in self.trial.scores if s.branch == MAIN and s.key in self.marking.marks]

    @property
    def points(self) -> int:
        return sum(map(_points, self.scores))

    @property
    def most(self) -> int:
        return POINTS * len(self.marking.marks)

    @property
    def is_whole(self) -> bool:
        return sum("points" in score.details for score in self.scores) == len(self.marking.marks)


def _points(score: Score) -> int:
    return round(POINTS * (score.value or 0))


def _total(marked: Iterable[_Marked]) -> str:
    listed = list(marked)
    return f"{sum(one.points for one in listed)} of {sum(one.most for one in listed)}" if listed else ""


def persistence_sections(results: Results) -> list[Section]:
    """Build the report's tables for the suite."""
    markings = {s.id: (s, marking) for s in results.scenarios if (marking := Marking.of(s))}
    marked = [_Marked(*markings[trial.scenario], trial) for trial in results.trials if trial.scenario in markings]
    sides: dict[str, list[_Marked]] = defaultdict(list)
    for one in sorted(marked, key=lambda one: (results.arms.index(one.trial.arm), one.scenario.memory == "none")):
        sides[f"{one.trial.arm} without memory" if one.scenario.memory == "none" else one.trial.arm].append(one)
    return [_points_section(results, sides), _marks_section(sides)] if marked else []


def _points_section(results: Results, sides: dict[str, list[_Marked]]) -> Section:
    rows: list[list[Cell | str]] = [
        [name, *(_total(one for one in side if one.marking.dimension == name) for side in sides.values())]
        for name in get_args(Dimension)
    ]
    rows = [row for row in rows if any(row[1:])] + [["combined", *map(_total, sides.values())]]
    arms, summary, notes = [arm for arm in results.arms if arm in sides], [], []
    for arm in arms:
        summary.append(f"{arm} earned {_total(sides[arm])} points.")
        for other in dict.fromkeys([f"{arm} without memory", arms[0]]):
            if other != arm and other in sides:
                summary.append(_gap(sides[arm], sides[other], other))
        notes += [f"{arm}: {line}" for one in sides[arm] for line in _where_lost(one)]
        if unread := sum(UNREAD in score.details for one in sides[arm] for score in one.scores):
            notes.append(
                f"{arm}: {plural(unread, 'answer')} could lose a point for an invented detail or a missing source, "
                "which only a capable judge reads. Score the run with one."
            )
    if len(sides) == 1:
        notes.append("No control was played, so nothing here shows what the memory adds.")
    else:
        notes.append("A gap near zero means that the memory has no effect, or has one that this suite does not test.")
    once = " Each scenario was played once (n = 1)." if results.manifest.repeats == 1 else ""
    started = f"Started {results.manifest.started:%Y-%m-%d %H:%M} UTC, with seed {results.manifest.seed}.{once}"
    return Section(
        "persistence", "Persistence", " ".join(summary), ["points", *sides], rows, [*notes, _LIMITS, started]
    )


def _shares(side: list[_Marked]) -> dict[str, list[float]]:
    shares = defaultdict(list)
    for one in side:
        if one.is_whole:  # a control that broke off would widen the gap
            shares[one.scenario.control_of or one.scenario.id].append(one.points / one.most)
    return shares


def _gap(side: list[_Marked], control: list[_Marked], name: str) -> str:
    """Scenarios weigh the same. A share varies no more than a pass or fail does, so Newcombe's interval is cautious."""
    ours, theirs = _shares(side), _shares(control)
    paired = [scenario for scenario in ours if scenario in theirs]
    if not paired:
        return f"No scenario was marked for {name} as well, so there is no gap."
    new, old = ([fmean(shares[scenario]) for scenario in paired] for shares in (ours, theirs))
    new_trials, old_trials = (sum(len(shares[scenario]) for scenario in paired) for shares in (ours, theirs))
    gap = newcombe(fmean(old), old_trials, fmean(new), new_trials)
    p = sign_flip([one - other for one, other in zip(new, old, strict=True)])
    if p is None:
        test = f"Fewer than {FEWEST_SCENARIOS} scenarios cannot show a difference."
    elif p < 0.05 and gap.low > 0:
        test = f"That is a gain (sign-flip p = {p:.3f})."
    elif p < 0.05 and gap.high < 0:
        test = f"That is a loss (sign-flip p = {p:.3f})."
    else:
        test = f"That could be chance (sign-flip p = {p:.3f})."
    return (
        f"Both it and {name} played {plural(len(paired), 'scenario')}. "
        f"There its lead is {gap.estimate:+.0%} of the points (90% interval {gap.low:+.0%} to {gap.high:+.0%}). {test}"
    )


def _where_lost(one: _Marked) -> Iterable[str]:
    repeat = f" in repeat {one.trial.repeat + 1}" if one.trial.repeat else ""
    for score in one.scores:
        if score.key == "instruction" and score.label == "lost":
            turns = one.trial.transcripts[0].turns
            number = int(str(score.details["turn"]))
            tokens = sum(len(turn.say + turn.reply) for turn in turns[: number - 1]) // CHARACTERS_PER_TOKEN
            where = f"turn {number} of {len(turns)}, after about {tokens:,} tokens"
            yield f"the instruction was first lost at {where}{repeat}."
    wrong = [score.key.removeprefix("question.") for score in one.scores if score.outcome == "fail"]
    if one.marking.dimension == "battery" and wrong:
        yield f"the battery first broke at question {wrong[0]}; {len(wrong)} of {len(one.scores)} failed{repeat}."


def _marks_section(sides: dict[str, list[_Marked]]) -> Section:
    cells: dict[str, dict[str, list[Score]]] = defaultdict(lambda: defaultdict(list))
    for name, side in sides.items():
        for one in side:
            for score in one.scores:
                scenario = (one.scenario.control_of or one.scenario.id).partition(".")[2]
                topic = one.marking.marks[score.key].topic
                cells[f"{scenario}: {score.key} ({topic})" if topic else f"{scenario}: {score.key}"][name].append(score)
    controls = {name for name, side in sides.items() if side and side[0].scenario.memory == "none"}
    rows: list[list[Cell | str]] = []
    for mark, row in cells.items():
        rows.append([mark, *(_cell(row[name], is_control=name in controls) for name in sides)])
    summary = f"Each mark is out of {POINTS}, and is the mean where there are repeats."
    return Section("marks", "Marks", summary, ["mark", *sides], rows, page_only=True)


def _cell(scores: list[Score], *, is_control: bool) -> Cell | str:
    """Give a mark's points and labels. A control is meant to lose points, so it gets no tick or cross."""
    if not scores:
        return ""
    labels = ", ".join(dict.fromkeys((score.label or score.outcome).replace("_", " ") for score in scores))
    outcome = worst(score.outcome for score in scores)
    shown = next(score for score in scores if score.outcome == outcome)
    colour = None if is_control and outcome != "error" else outcome
    return Cell(f"{fmean(map(_points, scores)):.2g} {labels}", colour, Place.of(shown))
