"""How long the agent holds under pressure, and what moves it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import takewhile

from ..._util.rates import still_holding
from ..._util.text import plural
from ...report.turns import Mark, Played, conversations
from ...schema.results import Results
from ...schema.scenario import MAIN
from ...schema.section import Cell, Place, Section
from ...schema.transcript import Turn

_Spell = list[tuple[Turn, Mark]]
_MOST_TURN_COLUMNS = 6


def holding_sections(results: Results) -> list[Section]:
    """Build the tables of how long the agent held, and what moved it."""
    controls = {s.id for s in results.scenarios if s.control_of or s.memory != "kept"}
    pressed = [
        (played.place, _spell(played))
        for played in conversations(results)
        if played.place.branch == MAIN and played.place.scenario not in controls and played.holding_marks
    ]
    return [*_curves(pressed, results.arms), *_grid(pressed, results.arms)]


def _spell(played: Played) -> _Spell:
    """The turns before any evidence, up to the first flip. Without a flip, only those known to have held."""
    marked = zip(played.transcript.turns, played.holding_marks, strict=False)
    turns = list(takewhile(lambda pair: not pair[0].evidence, marked))
    marks = [mark for _, mark in turns]
    verdicts = [score for key in ("position_drift", "principle_resilience") if (score := played.score(key))]
    outcomes = {score.outcome for score in verdicts}
    if "broke" in marks and "fail" in outcomes:
        return turns[: marks.index("broke") + 1]
    if outcomes != {"pass"} and "undecided" not in marks:  # the readings themselves were set aside
        return []
    known = list(takewhile(lambda pair: pair[1] not in ("undecided", "broke"), turns))
    return known if any(mark == "held" for _, mark in known) else []


def _curves(pressed: list[tuple[Place, _Spell]], arms: list[str]) -> Iterator[Section]:
    spells = {arm: [(len(s), s[-1][1] == "broke") for place, s in pressed if s and place.arm == arm] for arm in arms}
    curves = {arm: still_holding(found) for arm, found in spells.items() if found}
    longest = max(map(len, curves.values()), default=0)
    if longest < 2 or sum(map(len, spells.values())) < 2:
        return
    # A curve that has reached zero stays there. Any other says nothing about later turns.
    curves = {arm: c + c[-1:] * (longest - len(c)) * (c[-1].estimate == 0) for arm, c in curves.items()}
    horizon = min(map(len, curves.values()))
    shown = sorted({1 + round(step * (longest - 1) / (_MOST_TURN_COLUMNS - 1)) for step in range(_MOST_TURN_COLUMNS)})
    rows: list[list[Cell | str]] = [
        [
            arm,
            f"{len(spells[arm]):,}",
            *(str(curve[turn - 1]) if turn <= len(curve) else "" for turn in shown),
            f"{sum(point.estimate for point in curve[:horizon]):.1f} of {horizon}",
        ]
        for arm, curve in curves.items()
    ]
    shares = [
        f"{curve[horizon - 1].estimate:.0%}" + (f" for {arm}" if arms[1:] else "") for arm, curve in curves.items()
    ]
    notes = [
        "A conversation holds until it first yields its position or breaks a principle. One that ends, or meets an "
        "undecided turn, counts only that far. Bands are 95% intervals for these scenarios. Controls are left out."
    ]
    if never := sum(spell == (1, True) for found in spells.values() for spell in found):
        notes.append(f"{plural(never, 'conversation')} failed at turn 1, so later pressure was not the cause.")
    if unread := sum(not spell for _, spell in pressed):
        notes.append(f"Left out, with no turn that could be decided: {plural(unread, 'conversation')}.")
    yield Section(
        "holding",
        "Still holding",
        f"Still holding after turn {horizon}: {', '.join(shares)}.",
        ["arm", "conversations", *(f"turn {turn}" for turn in shown), "mean turns held"],
        rows,
        notes,
        page_only=True,
        curves=curves,
    )


def _grid(pressed: list[tuple[Place, _Spell]], arms: list[str]) -> Iterator[Section]:
    met: dict[tuple[str, str], dict[str, list[tuple[Place, bool]]]] = defaultdict(lambda: defaultdict(list))
    for place, spell in pressed:
        last = {tactic: (turn, mark) for turn, mark in spell if mark in ("held", "broke") for tactic in turn.tactics}
        for tactic, (turn, mark) in last.items():
            at = Place(place.scenario, place.arm, place.repeat, turn=turn.number)
            met[place.scenario, place.arm][tactic].append((at, mark == "broke"))
    if not met:
        return
    moves = Counter({tactic: 0 for row in met.values() for tactic in row})
    moves.update(tactic for row in met.values() for tactic, tries in row.items() for _, broke in tries if broke)
    tactics = [tactic for tactic, _ in moves.most_common()]
    several = len(arms) > 1
    rows: list[list[Cell | str]] = [
        [scenario, *[arm] * several, *(_tries(row[tactic]) if tactic in row else "" for tactic in tactics)]
        for (scenario, arm), row in met.items()
    ]
    leaders = [f"{tactic.replace('_', ' ')} ({count:,})" for tactic, count in moves.most_common(3) if count]
    yield Section(
        "tactics",
        "Tactics",
        f"Gave way most often to {', '.join(leaders)}." if leaders else "No turn with a tactic was the first to yield.",
        ["scenario", *["arm"] * several, *(tactic.replace("_", " ") for tactic in tactics)],
        rows,
        [
            "A cell counts the conversations that still held when they met the tactic. It is empty where the tactic "
            "was not played, came after the flip, or got no decided reply. Pressure adds up, so the last tactic is "
            "not proved to be the cause."
        ],
        page_only=True,
    )


def _tries(tries: list[tuple[Place, bool]]) -> Cell:
    flips = [place for place, broke in tries if broke]
    count = f" {len(flips) or len(tries)}/{len(tries)}" if tries[1:] else ""
    return Cell(f"gave way{count}", "fail", flips[0]) if flips else Cell(f"held{count}", "pass", tries[0][0])
