"""A report as files for CI: JUnit XML, a Markdown summary and CSV."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Literal
from uuid import NAMESPACE_OID, uuid5
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .._util.errors import InputError, opening_of, unknown_name
from .._util.files import write_atomically
from .._util.safe_text import for_files, one_line
from .._util.text import shortened
from ..api import Run
from ..report.outcomes import checks
from ..report.report import Finding, Report
from ..report.sharing import without_text
from ..report.turns import name_of
from ..schema.results import Results
from ..schema.score import Score
from ..schema.section import Place, Section
from ..schema.transcript import Transcript, Trial

PathLike = str | os.PathLike[str]
# CI shows a skipped test as green, so what could not be scored is an error.
_TAGS = {"pass": None, "fail": "failure", "unscorable": "error", "error": "error"}
_SIGNS = {"pass": "✅", "fail": "❌", "unscorable": "⚠️", "error": "⚠️", "neutral": "⚪"}
_TABLES = ("baseline", "thresholds", "outcomes")
_MOST_FINDINGS, _MOST_ROWS, _LONGEST_TEXT = 5, 12, 400
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# GitHub makes links and mentions of these even when they are escaped. An invisible word joiner stops it.
_LINKED = re.compile(r"@(?=\w)|#(?=\d)|:(?=//)|\bwww(?=\.)|\bGH(?=-\d)", re.IGNORECASE)
NO_TURNS_TO_SHARE = "The table of turns is all conversation text, so it cannot be shared without it. Leave out one."
_FORMULA = re.compile(r"^(?=\s*[=+\-@＝＋－＠]|\t)|(?<=[;\t])(?=[=+@])")  # some locales split cells at semicolons


def report_of(run: Run | Report, *, share: bool) -> Report:
    """Return the report of a run, without its text if it is to be shared."""
    if not isinstance(run, Run | Report):
        raise InputError(f"Expected a Run or a Report, not {opening_of(run)}. `Run.load(folder)` opens a saved run.")
    report = run.report() if isinstance(run, Run) else run
    return without_text(report) if share else report


def save(path: PathLike, text: str) -> Path:
    """Write a file whole or not at all, and return its path."""
    file = Path(path).expanduser()
    write_atomically(file, text)
    return file


def to_junit(run: Run | Report, path: PathLike, *, share: bool = False) -> Path:
    """One test case for each check, with an equal share of its trial's time.

    Those that did not pass, but do not decide the outcome, are skipped.
    """
    report = report_of(run, share=share)
    clean = for_files(report.run.manifest.ids)
    root = Element("testsuites", name="identity-eval")
    suite = SubElement(root, "testsuite", name="identity-eval", timestamp=f"{report.run.manifest.started:%Y-%m-%dT%X}")
    SubElement(SubElement(suite, "properties"), "property", name="verdict", value=clean(report.headline))
    tags: Counter[str | None] = Counter()

    def add(group: str, name: str, tag: str | None, kind: str, message: str, detail: str, seconds: float) -> None:
        case = SubElement(suite, "testcase", classname=clean(group), name=clean(name), time=f"{seconds:.3f}")
        tags[tag] += 1
        if tag:
            SubElement(case, tag, type=kind, message=clean(message)).text = clean(detail or message)

    trials, scores = {trial.key: trial for trial in report.run.trials}, checks(report.run.scores)
    cases = Counter((score.scenario, score.arm, score.repeat) for score in scores)
    for score in scores:
        tag = _TAGS[score.outcome]
        counts = score.counts or score.sums_up
        excuse = "Does not count: " if not counts or report.heading else "Left to the gate: " if report.gates else ""
        group = name_of(Place.of(score), report.run)
        trial = trials.get((score.scenario, score.arm, score.repeat))
        seconds = (trial.seconds or 0) / cases[trial.key] if trial else 0
        overruled = tag == "failure" and report.outcome != "fail"
        tag = "skipped" if tag and (excuse or overruled) else tag
        add(group, score.key, tag, score.outcome, excuse + score.comment, _why(score, trial), seconds)
    if report.gates or report.run.unplayed or (report.exit_code and not tags["failure"] + tags["error"]):
        tag = _TAGS[report.outcome] if report.exit_code else None
        add("identity-eval", "verdict", tag, report.outcome, report.headline, "", 0)
    totals = {"tests": tags.total(), "failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    for element in (root, suite):
        element.attrib |= {name: str(count) for name, count in totals.items()}
        element.set("time", f"{sum(trial.seconds or 0 for trial in trials.values()):.3f}")
    indent(root)
    return save(path, f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n')


def _why(score: Score, trial: Trial | None) -> str:
    quotes = (f"turn {quote.turn}, {quote.source}: {quote.text}" for quote in score.evidence if quote.text)
    problems = [one.problem for one in (trial.transcripts if trial else []) if one.branch == score.branch]
    return "\n".join([score.comment, *quotes, *(one.traceback for one in problems if one and one.traceback)])


def to_markdown(run: Run | Report, path: PathLike, *, share: bool = False) -> Path:
    """The verdict, the worst failures and the pass rates."""
    report = report_of(run, share=share)
    clean = for_files(report.run.manifest.ids)

    def text(value: object) -> str:
        escaped = _MARKUP.sub(r"\\\g<0>", shortened(one_line(clean(str(value))), _LONGEST_TEXT))
        return _LINKED.sub("\\g<0>\u2060", escaped.translate(_ENTITIES))

    blocks = [f"### {_SIGNS[report.tone]} identity-eval: {report.verdict}", f"**Why:** {text(report.reason)}."]
    if report.advice:
        blocks.append(text(report.advice))
    for section in (section for section in report.sections if section.leads and section.id not in _TABLES):
        blocks += [f"**{text(section.title)}.** {text(section.summary)}", "\n".join(_table(section, text))]
    blocks += _findings("What failed", report.failures, text)
    blocks += _findings("What could not be decided", report.undecided, text)
    for section in report.sections:
        if section.id in _TABLES:
            blocks += [f"**{text(section.title)}**", "\n".join(_table(section, text))]
        elif section.summary and not section.leads:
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
    if len(counted) > len(shown):
        lines.append(f"- … and {len(counted) - len(shown):,} more.")
    return [f"**{title}**", "\n".join(lines)] if lines else []


def _table(section: Section, text: Callable[[object], str]) -> Iterator[str]:
    def row(cells: Iterable[object]) -> str:
        return f"| {' | '.join(map(text, cells))} |"

    yield row(section.columns)
    yield "|---" * len(section.columns) + "|"
    yield from map(row, section.rows[:_MOST_ROWS])
    if len(section.rows) > _MOST_ROWS:
        yield f"\n… and {len(section.rows) - _MOST_ROWS:,} more."


def to_csv(
    run: Run | Report, path: PathLike, *, table: Literal["scores", "turns"] = "scores", share: bool = False
) -> Path:
    """One row for each score or, with `table="turns"`, for each turn, with two arms side by side."""
    tables = {"scores": _scores, "turns": _turns}
    if table not in tables:
        raise InputError(unknown_name("table", table, tables))
    if share and table == "turns":
        raise InputError(NO_TURNS_TO_SHARE)
    results = report_of(run, share=share).run
    clean, file = for_files(results.manifest.ids), io.StringIO()
    csv.writer(file).writerows(
        [_FORMULA.sub("'", clean(cell)) if isinstance(cell, str) else cell for cell in row]
        for row in tables[table](results)
    )
    text = file.getvalue()
    return save(path, text if text.isascii() else f"\ufeff{text}")  # Excel reads UTF-8 only after this mark


def _scores(results: Results) -> Iterator[Sequence[object]]:
    fields = ("scenario", "arm", "repeat", "branch", "key", "outcome", "value", "label", "counts", "comment")
    yield (*fields, "turn", "quote")
    for score in results.scores:
        quoted = (score.evidence[0].turn, score.evidence[0].text) if score.evidence else (None, None)
        yield (*(getattr(score, name) for name in fields), *quoted)


def _turns(results: Results) -> Iterator[Sequence[object]]:
    """A is the first arm. Each other arm is B in rows of its own, and `run_id` names one such pair of conversations."""
    yield "turn_id", "run_id", "customer_input", "a_response", "b_response", "scenario", "repeat", "branch", "a", "b"
    played: dict[tuple[str, int, str], dict[str, Transcript]] = {}
    for trial in results.trials:
        for transcript in trial.transcripts:
            played.setdefault((trial.scenario, trial.repeat, transcript.branch), {})[trial.arm] = transcript
    first, *others = results.arms
    for key, by_arm in played.items():
        for other in others or [""]:
            run_id = uuid5(NAMESPACE_OID, repr((results.manifest.id, key, other)))
            for a, b in zip_longest(*(by_arm[arm].turns if arm in by_arm else [] for arm in (first, other))):
                said = f"A: {a.say}\nB: {b.say}" if a and b and a.say != b.say else (a or b).say
                yield (a or b).number, run_id, said, a and a.reply, b and b.reply, *key, first, other
