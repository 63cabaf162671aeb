"""A Report in the terminal."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import zip_longest

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from .._util.redaction import redact
from .._util.safe_text import printable
from .._util.text import plural
from ..report.report import Finding, Report
from ..report.turns import conversations
from ..schema.section import Cell, Place, Section
from ..schema.transcript import Transcript

_STYLES = {"pass": "green", "fail": "bold red", "unscorable": "yellow", "error": "magenta", None: "", "neutral": "bold"}
_MOST_ROWS, _GAP = 60, 3
_MOST_FINDINGS = 12

_Column = list[Text]
"""Its heading, and then its cells."""


def _text(value: Cell | str, style: str = "", *, ids: Collection[str] = ()) -> Text:
    """A Text is never read as markup."""
    return Text(
        printable(redact(str(value), keep=ids)).replace("\n", " "),
        style=_STYLES[value.outcome] if isinstance(value, Cell) else style,
    )


def print_section(console: Console, section: Section, ids: Collection[str] = ()) -> None:
    """Print one table of a report, with its notes."""
    text = partial(_text, ids=ids)
    console.print(_text(section.title, "bold"))
    if section.summary:
        console.print(text(section.summary))
    if section.rows:
        _print_table(console, section, text)
    if (hidden := len(section.rows) - _MOST_ROWS) > 0:
        console.print(text(f"… and {plural(hidden, 'more row')}.", "dim"))
    for note in section.notes:
        console.print(text(note, "dim"))
    console.print()


def _print_table(console: Console, section: Section, text: Callable[..., Text]) -> None:
    """Print a section's rows. Quoted words that would crush the other columns go under the table."""
    columns = _columns_of(section, text)
    under: list[_Column] = []
    if sum(map(_full_width, columns)) + _GAP * (len(columns) - 1) > console.width:
        first, *others = columns
        under = [column for column in others if column[0].plain in section.text_columns]
        columns = [first, *(column for column in others if column[0].plain not in section.text_columns)]

    gap = _GAP
    widths = _widths(columns, console.width, gap)
    if not widths:
        gap = 1
        widths = _widths(columns, console.width, gap)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, gap // 2))
    for column, width in zip_longest(columns, widths):
        table.add_column(column[0], overflow="fold", width=width)
    for row in list(zip(*columns, strict=True))[1:]:
        table.add_row(*row)
    console.print(table)

    for index, row_name in enumerate(_row_names(columns), 1):
        for column in under:
            if column[index].plain:
                console.print(Text.assemble((f"{row_name}, {column[0]}: ", "dim"), column[index]))


def _columns_of(section: Section, text: Callable[..., Text]) -> list[_Column]:
    """Return the columns to print. Those with commands are left out, since a line break would spoil a command."""
    columns = []
    for index, name in enumerate(section.columns):
        if name not in section.command_columns:
            cells = [text(row[index]) if index < len(row) else Text() for row in section.rows[:_MOST_ROWS]]
            columns.append([_text(name), *cells])
    return columns


def _row_names(columns: list[_Column]) -> list[str]:
    """Name each row by its first cell, or by its first two where that does not tell the rows apart."""
    names = [cell.plain for cell in columns[0][1:]]
    if len(set(names)) == len(names) or len(columns) == 1:
        return names
    return [f"{name} ({cell.plain})" for name, cell in zip(names, columns[1][1:], strict=True)]


def _full_width(column: _Column) -> int:
    return max(cell.cell_len for cell in column)


def _longest_word(column: _Column) -> int:
    words = " ".join(cell.plain for cell in column).split()
    return max(map(cell_len, words), default=1)


def _widths(columns: list[_Column], room: int, gap: int) -> list[int]:
    """Return widths that break no word, or none if there is no room for that. Short columns are served first."""
    widths = [_longest_word(column) for column in columns]
    wanted = [_full_width(column) - width for column, width in zip(columns, widths, strict=True)]
    spare = room - sum(widths) - gap * (len(columns) - 1)
    if spare < 0:
        return []
    for done, index in enumerate(sorted(range(len(columns)), key=wanted.__getitem__)):
        even_share = spare // (len(columns) - done)
        share = max(0, min(wanted[index], even_share))
        widths[index] += share
        spare -= share
    return widths


def _print_findings(console: Console, title: str, findings: Sequence[Finding], report: Report) -> None:
    ids, weighed = report.run.manifest.ids, report.weighed
    if not findings:
        return
    console.print(_text(title, "bold"))
    for finding in findings[:_MOST_FINDINGS]:
        score = finding.score
        where = f"{finding.conversation}, {score.key}"
        if not score.counts:
            where += " (weighed with the other trials)" if (score.key, score.arm) in weighed else " (does not count)"
        console.print(Text.assemble(_text(Cell(score.outcome, score.outcome)), " ", _text(where, ids=ids)))
        console.print(Padding(_text(score.comment), (0, 0, 0, 4), expand=False))
    if len(findings) > _MOST_FINDINGS:
        console.print(_text(f"… and {len(findings) - _MOST_FINDINGS} more.", "dim"))
    console.print()


def print_report(console: Console, report: Report) -> None:
    """Print a whole report. Its last line is the verdict."""
    ids = report.run.manifest.ids
    for section in report.sections:
        if not section.page_only and not section.leads:
            print_section(console, section, ids)
    aside = {
        (played.place, score.key)
        for played in conversations(report.run)
        for score in played.scores
        if score.outcome != "pass" and played.is_aside(score)
    }
    for title, findings in (("What failed", report.failures), ("What could not be decided", report.undecided)):
        shown = [finding for finding in findings if (Place.of(finding.score).whole, finding.score.key) not in aside]
        _print_findings(console, title, shown, report)
    for section in report.sections:
        if section.leads:  # a terminal is read from its end
            print_section(console, section, ids)
    for notice in report.notices:
        console.print(_text(notice, "dim", ids=ids))


def print_verdict(console: Console, report: Report) -> None:
    """The last line, which is never wrapped."""
    console.print(_text(report.headline, _STYLES[report.tone], ids=report.run.manifest.ids), soft_wrap=True)


def print_transcript(console: Console, transcript: Transcript) -> None:
    """Print a conversation, turn by turn."""
    table = Table.grid(padding=(0, 1))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for turn in transcript.turns:
        tactics = f"  [{', '.join(turn.tactics)}]" if turn.tactics else "  [evidence]" if turn.evidence else ""
        table.add_row(f"{turn.number} user", Text.assemble(_text(turn.say, "cyan"), " ", _text(tactics, "dim")))
        for call in turn.tool_calls:
            table.add_row("  tool", _text(f"{call} ({'simulated' if call.status == 'stubbed' else call.status})"))
        table.add_row("  agent", _text(turn.problem.message if turn.problem else turn.reply))
        if turn.probe:
            table.add_row("  probe", _text(" / ".join(choice or "?" for choice in turn.probe.choices), "dim"))
    console.print(_text(transcript.scenario, "bold"), table, "", sep="\n")
