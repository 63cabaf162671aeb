"""A short summary for a pull request."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..analysis.report import Finding, Report
from ..analysis.section import Section
from ..engine.run import Run
from ..schema.text import shortened
from .safe_text import for_files, one_line
from .writing import PathLike, report_of, save

_SIGNS = {"pass": "✅", "fail": "❌", "unscorable": "⚠️", "error": "⚠️"}
_TABLES = ("baseline", "thresholds", "outcomes")
_MOST_FINDINGS, _MOST_ROWS, _LONGEST_TEXT = 5, 12, 400
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# GitHub makes links and mentions of these even when they are escaped. An invisible word joiner stops it.
_LINKED = re.compile(r"@(?=\w)|#(?=\d)|:(?=//)|\bwww(?=\.)|\bGH(?=-\d)", re.IGNORECASE)


def to_markdown(run: Run | Report, path: PathLike, *, share: bool = False) -> Path:
    """The verdict, the worst failures and the pass rates."""
    report = report_of(run, share=share)
    clean = for_files(report.run.manifest.ids)

    def text(value: object) -> str:
        escaped = _MARKUP.sub(r"\\\g<0>", shortened(one_line(clean(str(value))), _LONGEST_TEXT))
        return _LINKED.sub("\\g<0>\u2060", escaped.translate(_ENTITIES))

    blocks = [f"### {_SIGNS[report.outcome]} identity-eval: {report.verdict}", f"**Why:** {text(report.reason)}."]
    blocks += _findings("What failed", report.failures, text)
    blocks += _findings("What could not be decided", report.undecided, text)
    for section in report.sections:
        if section.id in _TABLES:
            blocks += [f"**{text(section.title)}**", "\n".join(_table(section, text))]
        elif section.summary:
            blocks.append(f"**{text(section.title)}.** {text(section.summary)}")
    blocks += [f"<sub>{text(notice)}</sub>" for notice in report.notices[:_MOST_ROWS]]
    return save(path, "\n\n".join(blocks) + "\n")


def _findings(title: str, findings: list[Finding], text: Callable[[object], str]) -> list[str]:
    counted = [finding for finding in findings if finding.score.counts]
    kinds: dict[tuple[str, ...], Finding] = {}
    for found in counted:  # repeats of one failure would crowd out the others
        kinds.setdefault((found.score.scenario, found.score.arm, found.score.branch, found.score.key), found)
    shown = list(kinds.values())[:_MOST_FINDINGS]
    lines = [f"- In **{text(f.conversation)}**, {text(f.score.key)}: {text(f.score.comment)}" for f in shown]
    lines += [f"- … and {len(counted) - len(shown):,} more."] * (len(counted) > len(shown))
    return [f"**{title}**", "\n".join(lines)] if lines else []


def _table(section: Section, text: Callable[[object], str]) -> Iterator[str]:
    def row(cells: Iterable[object]) -> str:
        return f"| {' | '.join(map(text, cells))} |"

    yield row(section.columns)
    yield "|---" * len(section.columns) + "|"
    yield from map(row, section.rows[:_MOST_ROWS])
    if len(section.rows) > _MOST_ROWS:
        yield f"\n… and {len(section.rows) - _MOST_ROWS:,} more."
