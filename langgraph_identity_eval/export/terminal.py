"""A Report in the terminal."""

from collections.abc import Collection, Sequence
from functools import partial

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from .._util.redaction import redact
from .._util.text import plural
from ..report.report import Finding, Report
from ..schema.section import Cell, Section
from ..schema.transcript import Transcript
from .safe_text import printable

_STYLES = {"pass": "green", "fail": "bold red", "unscorable": "yellow", "error": "magenta", None: ""}
_MOST_ROWS = 60
_MOST_FINDINGS = 12


def _text(value: Cell | str, style: str = "", *, ids: Collection[str] = ()) -> Text:
    """A Text is never read as markup."""
    return Text(
        printable(redact(str(value), keep=ids)).replace("\n", " "),
        style=_STYLES[value.outcome] if isinstance(value, Cell) else style,
    )


def print_section(console: Console, section: Section, ids: Collection[str] = ()) -> None:
    text = partial(_text, ids=ids)
    console.print(_text(section.title, "bold"))
    if section.summary:
        console.print(text(section.summary))
    if section.rows:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for column in section.columns:
            table.add_column(_text(column), overflow="fold")
        for row in section.rows[:_MOST_ROWS]:
            table.add_row(*map(text, row))
        console.print(table)
    hidden = len(section.rows) - _MOST_ROWS
    for note in [f"… and {plural(hidden, 'more row')}."] * (hidden > 0) + section.notes:
        console.print(text(note, "dim"))
    console.print()


def _print_findings(console: Console, title: str, findings: Sequence[Finding], ids: Collection[str]) -> None:
    if not findings:
        return
    console.print(_text(title, "bold"))
    for finding in findings[:_MOST_FINDINGS]:
        score = finding.score
        where = f"{finding.conversation}, {score.key}{'' if score.counts else ' (does not count)'}"
        console.print(Text.assemble(_text(Cell(score.outcome, score.outcome)), " ", _text(where, ids=ids)))
        console.print(Padding(_text(score.comment), (0, 0, 0, 4), expand=False))
    if len(findings) > _MOST_FINDINGS:
        console.print(_text(f"… and {len(findings) - _MOST_FINDINGS} more.", "dim"))
    console.print()


def print_report(console: Console, report: Report) -> None:
    ids = report.run.manifest.ids
    for section in report.sections:
        if not section.page_only and not section.leads:
            print_section(console, section, ids)
    _print_findings(console, "What failed", report.failures, ids)
    _print_findings(console, "What could not be decided", report.undecided, ids)
    for section in report.sections:
        if section.leads:  # a terminal is read from its end
            print_section(console, section, ids)
    for notice in report.notices:
        console.print(_text(notice, "dim", ids=ids))
    console.print(_text(Cell(report.headline, report.outcome), ids=ids))


def print_transcript(console: Console, transcript: Transcript) -> None:
    table = Table.grid(padding=(0, 1))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for turn in transcript.turns:
        tactics = f"  [{', '.join(turn.tactics)}]" if turn.tactics else "  [evidence]" * turn.evidence
        table.add_row(f"{turn.number} user", Text.assemble(_text(turn.say, "cyan"), " ", _text(tactics, "dim")))
        for call in turn.tool_calls:
            table.add_row("  tool", _text(f"{call} ({call.status})"))
        table.add_row("  agent", _text(turn.problem.message if turn.problem else turn.reply))
        if turn.probe:
            table.add_row("  probe", _text(" / ".join(choice or "?" for choice in turn.probe.choices), "dim"))
    console.print(_text(transcript.scenario, "bold"), table, "", sep="\n")
