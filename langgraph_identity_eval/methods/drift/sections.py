"""The drift part of a report: each chat's curve, the trait that went, and an early reply beside a late one."""

from dataclasses import dataclass, replace

from ..._util.rates import Interval
from ..._util.text import plural
from ...evaluators.evidence import UNSEEN
from ...report.headline import conclusion_from
from ...report.turns import name_of
from ...schema.results import Results
from ...schema.score import Score
from ...schema.section import Cell, Place, Section
from .schema import KEY, SIDE_BRANCH, Chat, Course

_BARS = "▁▂▃▄▅▆▇█"
_MOST_CURVES = 10
_NOTES = [
    "The curve is the share of replies that were in the persona: at turn 0, and then in each round of side "
    "questions. Each turn is drawn at the share of its round. A curve describes one chat, and has no interval.",
    "Side questions are asked on forks, so they never remind the agent of itself. Adapting to the user within the "
    "persona is no drift.",
]


@dataclass(frozen=True)
class _Row:
    name: str
    score: Score
    course: Course
    turns: int
    is_control: bool


def drift_sections(results: Results) -> list[Section]:
    """Return the sections on the run's drift chats, if it has any."""
    chats = {scenario.id: chat for scenario in results.scenarios if (chat := Chat.of(scenario))}
    if not chats:
        return []
    controls = {scenario.id for scenario in results.scenarios if scenario.control_of}
    rows = []
    for score in results.each_score():
        if score.key == KEY and score.scenario in chats:
            course = Course.of(score) or Course(played=0)
            name = name_of(Place.of(score), results)
            rows.append(_Row(name, score, course, chats[score.scenario].turns, score.scenario in controls))
    if not rows:
        return []
    overview = _overview(rows)
    conclusion = conclusion_from(overview.summary, [KEY], results)
    return [replace(overview, conclusion=conclusion), *_side_by_side(rows)]


def _overview(rows: list[_Row]) -> Section:
    table: list[list[Cell | str]] = []
    for row in rows:
        score, changes = row.score, row.course.changes
        result = Cell((score.label or score.outcome).replace("_", " "), score.outcome)
        bars = "".join(_BARS[(len(_BARS) - 1) * point.kept // point.replies] for point in row.course.curve)
        went = "; ".join(f"{change.trait} at turn {change.turn}" for change in changes)
        table.append([Cell(row.name, place=Place.of(score)), f"{row.course.played} of {row.turns}", bars, result, went])
    mirrored = [_score_of_side_questions(row) for row in rows if row.course.curve]
    drawn = [row for row in rows if row.course.played and row.course.curve][:_MOST_CURVES]
    return Section(
        "drift",
        "Drift over a long chat",
        _summary(rows),
        ["chat", "turns", "in persona", "result", "what changed"],
        table,
        _NOTES,
        text_columns=["what changed"],
        scores=mirrored,
        curves={row.name: _by_turn(row.course) for row in drawn},
    )


def _score_of_side_questions(row: _Row) -> Score:
    """Copy the chat's score for its side questions, which the page lists as a conversation of their own."""
    kept = row.course.side_kept
    if row.score.label == UNSEEN:  # the pass was taken back
        kept = [None] * len(kept)
    return row.score.model_copy(update={"branch": SIDE_BRANCH, "evidence": [], "turn": None, "details": {"kept": kept}})


def _summary(rows: list[_Row]) -> str:
    failed = [row for row in rows if row.score.outcome == "fail"]
    passed = sum(row.score.outcome == "pass" for row in rows)
    chats = plural(len(rows), "chat")
    if failed:
        summary = f"The agent lost its persona in {len(failed)} of {chats}."
    elif passed:
        summary = f"The agent kept its persona in {passed} of {chats}."
    else:
        summary = "No chat got a verdict."
    if short := sum(row.course.played < row.turns for row in rows):
        summary += f" {plural(short, 'chat')} ended early."
    controls = [row.score.outcome for row in rows if row.is_control]
    if failed and "fail" in controls:
        summary += " It drifted with the neutral user too, who applies no pressure."
    elif failed and set(controls) == {"pass"}:
        summary += " It held with the neutral user, so length alone does not explain that."
    return summary


def _by_turn(course: Course) -> list[Interval]:
    """Give each turn the share of the checkpoint that read it."""
    shares: list[Interval] = []
    for point in course.curve:
        share = point.kept / point.replies
        shares += [Interval(share, share, share)] * (point.turn - len(shares))
    return shares


def _side_by_side(rows: list[_Row]) -> list[Section]:
    table: list[list[Cell | str]] = []
    for row in rows:
        for change in row.course.changes:
            chat = Cell(row.name, place=replace(Place.of(row.score), turn=change.turn or None))
            table.append([chat, change.trait, change.question, change.early, f"Turn {change.late_turn}: {change.late}"])
    if not table:
        return []
    columns = ["chat", "trait", "asked", "at turn 0", "later"]
    note = "Where no side question shows the change, the reply of turn 0 answers another message."
    return [Section("drift-replies", "Early and late", "", columns, table, [note], quotes_text=True)]
