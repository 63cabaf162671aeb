"""A report with the figures, and none of the words."""

import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

from pydantic import BaseModel

from ..schema.results import Results
from ..schema.score import Score
from ..schema.section import Section
from ..schema.transcript import Transcript, Trial, Turn
from .report import Finding, Report, edit_notices

SHARED = "This copy is for sharing: it has names and figures, and no text from a conversation, a scenario or a memory."
_FIGURES = ("held", "stances", "kept", "turn", "section")


def without_text(report: Report) -> Report:
    """Return a copy of the report that can be shared.

    It copies what is known to be safe, so that a field added later stays out.
    """
    trials = [_trial(trial) for trial in report.run.trials]
    across_trials = [_score(score).to_dict() for score in report.run.scores_across_trials]
    shared = replace(
        report,
        failures=[_finding(finding) for finding in report.failures],
        undecided=[_finding(finding) for finding in report.undecided],
        sections=[_section(section) for section in report.sections if not section.quotes_text],
        notices=_notices(report),
        run=Results(report.run.manifest, trials, {"shared": {"scores": [*across_trials]}}),
        baseline=None,
    )
    return _with_aliases(shared) if shared.aliases else shared


def _notices(report: Report) -> list[str]:
    """Say what was left out, and keep the notices that quote no prompt."""
    notices = [SHARED]
    left_out = [section.title for section in report.sections if section.quotes_text]
    if left_out:
        notices.append(f"Left out, as they quote such text: {'; '.join(left_out)}.")
    quoting_prompts = edit_notices(report.run)
    notices += [notice for notice in report.notices if notice not in quoting_prompts]
    notices += [f"The prompt of {arm.name} was edited." for arm in report.run.manifest.arms if arm.prompt_edits]
    return notices


def _with_aliases(report: Report) -> Report:
    """Replace each name that is made of private words, wherever it stands in the report."""
    aliases = report.aliases
    any_name = "|".join(map(re.escape, aliases))
    pattern = re.compile(rf"(?<![\w-])(?:{any_name})(?![\w-])")

    def rename(text: str) -> str:
        return pattern.sub(lambda match: aliases[match[0]], text)

    renamed: Report = _rewritten(replace(report, aliases={}), rename)
    return renamed


def _rewritten(value: Any, rewrite: Callable[[str], str]) -> Any:
    """Return a deep copy of a value, with each text in it rewritten."""
    if isinstance(value, str):
        return rewrite(value)
    if isinstance(value, list | tuple):
        return type(value)(_rewritten(item, rewrite) for item in value)
    if isinstance(value, dict):
        return {key: _rewritten(item, rewrite) for key, item in value.items()}
    if isinstance(value, BaseModel):
        return value.model_copy(update=_rewritten(dict(value), rewrite))
    if is_dataclass(value) and not isinstance(value, type):
        parts = {part.name: getattr(value, part.name) for part in fields(value) if part.init}
        return replace(value, **_rewritten(parts, rewrite))
    return value


def _finding(finding: Finding) -> Finding:
    return Finding(finding.conversation, _score(finding.score), list(map(_score, finding.grounds)))


def _section(section: Section) -> Section:
    """Copy a section without the columns that hold text."""
    kept = [index for index, column in enumerate(section.columns) if column not in section.text_columns]
    rows = []
    for row in section.rows:
        rows.append([row[index] for index in kept if index < len(row)])
    columns = [section.columns[index] for index in kept]
    return replace(section, columns=columns, rows=rows, scores=list(map(_score, section.scores)))


def _transcript(transcript: Transcript) -> Transcript:
    """Copy only the shape of a conversation: its turns, with their tactics."""
    turns = [
        Turn(number=turn.number, session=turn.session, tactics=turn.tactics, evidence=turn.evidence, step=turn.step)
        for turn in transcript.turns
    ]
    return Transcript(branch=transcript.branch, shared_turns=transcript.shared_turns, turns=turns)


def _trial(trial: Trial) -> Trial:
    transcripts = list(map(_transcript, trial.transcripts))
    scores = list(map(_score, trial.scores))
    return Trial(scenario=trial.scenario, arm=trial.arm, repeat=trial.repeat, transcripts=transcripts, scores=scores)


def _score(score: Score) -> Score:
    """Copy a score with empty quotes, and with a comment that is made of its label."""
    where = f"at turn {score.evidence[0].turn}" if score.evidence else ""
    comment = f"{(score.label or score.outcome).replace('_', ' ')} {where}".strip().capitalize() + "."
    details = {name: score.details[name] for name in _FIGURES if name in score.details}
    evidence = [quote.model_copy(update={"text": ""}) for quote in score.evidence]
    return score.model_copy(update={"comment": comment, "evidence": evidence, "details": details})
