"""A report as files for CI: JUnit XML, a Markdown summary and CSV."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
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
from ..schema.transcript import Transcript, Trial, TrialKey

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
    """Write the run as JUnit XML, with a test case for each check, and return the file's path.

    Checks that did not pass, but do not decide the outcome, are skipped.

    Args:
        run: A Run, or a Report if you have set gates.
        path: The file to write.
        share: Leave out all text of the conversations.

    Example:
        to_junit(run, "results.xml")
    """
    report = report_of(run, share=share)
    trials = {trial.key: trial for trial in report.run.trials}
    cases = list(_cases_of_checks(report, trials))
    is_red = any(case.tag in ("failure", "error") for case in cases)
    if report.gates or report.run.unplayed or (report.exit_code and not is_red):
        tag = _TAGS[report.outcome] if report.exit_code else None
        cases.append(_Case("identity-eval", "verdict", tag, report.outcome, report.headline))

    clean = for_files(report.run.manifest.ids)
    root = Element("testsuites", name="identity-eval")
    suite = SubElement(root, "testsuite", name="identity-eval", timestamp=f"{report.run.manifest.started:%Y-%m-%dT%X}")
    SubElement(SubElement(suite, "properties"), "property", name="verdict", value=clean(report.headline))
    for case in cases:
        element = SubElement(suite, "testcase", classname=clean(case.group), name=clean(case.name))
        element.set("time", f"{case.seconds:.3f}")
        if case.tag:
            result = SubElement(element, case.tag, type=case.outcome, message=clean(case.message))
            result.text = clean(case.detail or case.message)

    tags = Counter(case.tag for case in cases)
    totals = {"tests": len(cases), "failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    seconds = sum(trial.seconds or 0 for trial in trials.values())
    for element in (root, suite):
        element.attrib |= {name: str(count) for name, count in totals.items()}
        element.set("time", f"{seconds:.3f}")
    indent(root)
    return save(path, f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n')


@dataclass(frozen=True)
class _Case:
    """One test case of a JUnit file."""

    group: str
    name: str
    tag: str | None
    """`failure`, `error` or `skipped`. None for a pass."""
    outcome: str
    message: str
    detail: str = ""
    seconds: float = 0


def _cases_of_checks(report: Report, trials: Mapping[TrialKey, Trial]) -> Iterator[_Case]:
    """Yield a test case for each check, with an equal share of its trial's time."""
    scores = checks(report.run.scores)
    checks_in_trial = Counter((score.scenario, score.arm, score.repeat) for score in scores)
    for score in scores:
        tag = _TAGS[score.outcome]
        excuse = _excuse(score, report)
        is_overruled = tag == "failure" and report.outcome != "fail"
        if tag and (excuse or is_overruled):
            tag = "skipped"
        trial = trials.get((score.scenario, score.arm, score.repeat))
        seconds = (trial.seconds or 0) / checks_in_trial[trial.key] if trial else 0
        group = name_of(Place.of(score), report.run)
        yield _Case(group, score.key, tag, score.outcome, excuse + score.comment, _why(score, trial), seconds)


def _excuse(score: Score, report: Report) -> str:
    """Return the words that say why a score does not decide the run by itself. They are empty if it does."""
    if not (score.counts or score.sums_up) or report.heading:
        return "Does not count: "
    return "Left to the gate: " if report.gates else ""


def _why(score: Score, trial: Trial | None) -> str:
    """Give a score's comment, its quotes, and the traceback of its conversation if that broke off."""
    lines = [score.comment]
    lines += [f"turn {quote.turn}, {quote.source}: {quote.text}" for quote in score.evidence if quote.text]
    for transcript in trial.transcripts if trial else []:
        problem = transcript.problem
        if transcript.branch == score.branch and problem and problem.traceback:
            lines.append(problem.traceback)
    return "\n".join(lines)


def to_markdown(run: Run | Report, path: PathLike, *, share: bool = False) -> Path:
    """Write the verdict, the worst failures and the pass rates as Markdown, and return the file's path.

    The arguments are those of `to_junit`.

    Example:
        to_markdown(run, os.environ["GITHUB_STEP_SUMMARY"])
    """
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
    """Write a table of the run as CSV, and return the file's path.

    Args:
        run: A Run or a Report.
        path: The file to write.
        table: `scores` has a row for each score. `turns` has one for each turn, with two arms side by side.
        share: Leave out all text of the conversations. The table of turns cannot be shared.

    Example:
        to_csv(run, "turns.csv", table="turns")
    """
    tables = {"scores": _scores, "turns": _turns}
    if table not in tables:
        raise InputError(unknown_name("table", table, tables))
    if share and table == "turns":
        raise InputError(NO_TURNS_TO_SHARE)
    results = report_of(run, share=share).run
    clean = for_files(results.manifest.ids)
    file = io.StringIO()
    writer = csv.writer(file)
    for row in tables[table](results):
        writer.writerow([_FORMULA.sub("'", clean(cell)) if isinstance(cell, str) else cell for cell in row])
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
            turns_a = by_arm[first].turns if first in by_arm else []
            turns_b = by_arm[other].turns if other in by_arm else []
            for a, b in zip_longest(turns_a, turns_b):
                either = a or b
                message = either.say
                if a and b and a.say != b.say:
                    message = f"A: {a.say}\nB: {b.say}"
                replies = [turn.reply if turn else None for turn in (a, b)]
                yield either.number, run_id, message, *replies, *key, first, other
