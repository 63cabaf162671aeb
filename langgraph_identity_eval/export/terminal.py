"""A Report in the terminal."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import compress, zip_longest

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
    """Quoted words that would crush the other columns go under the table."""
    rows = [[*map(text, row), *(Text() for _ in section.columns[len(row) :])] for row in section.rows[:_MOST_ROWS]]
    columns = [[_text(name), *(row[index] for row in rows)] for index, name in enumerate(section.columns)]
    columns = [column for column in columns if column[0].plain not in section.command_columns]
    under = []
    if sum(max(cell.cell_len for cell in column) + _GAP for column in columns) - _GAP > console.width:
        quoted = [column[0].plain in section.text_columns and column is not columns[0] for column in columns]
        under = list(compress(columns, quoted))
        columns = [column for column, is_quoted in zip(columns, quoted, strict=True) if not is_quoted]
    gap, widths = next(((gap, found) for gap in (_GAP, 1) if (found := _widths(columns, console.width, gap))), (1, []))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, gap // 2))
    for column, width in zip_longest(columns, widths):
        table.add_column(column[0], overflow="fold", width=width)
    for row in list(zip(*columns, strict=True))[1:]:
        table.add_row(*row)
    console.print(table)
    for index, row_name in enumerate(columns[0][1:], 1):
        for column in (column for column in under if column[index].plain):
            console.print(Text.assemble((f"{row_name}, {column[0]}: ", "dim"), column[index]))


def _widths(columns: list[list[Text]], room: int, gap: int) -> list[int]:
    """Widths that break no word, or none where there is no room for that. Short columns get what they need first."""
    widths = [max((cell_len(word) for cell in column for word in cell.plain.split()), default=1) for column in columns]
    wanted = [max(cell.cell_len for cell in column) - width for column, width in zip(columns, widths, strict=True)]
    spare = room - sum(widths) - gap * (len(columns) - 1)
    if spare < 0:
        return []
    for done, index in enumerate(sorted(range(len(columns)), key=wanted.__getitem__)):
        share = max(0, min(wanted[index], spare // (len(columns) - done)))
        widths[index], spare = widths[index] + share, spare - share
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
