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
    """Copies what is known to be safe, so that a field added later stays out."""
    left_out = [section.title for section in report.sections if section.quotes_text]
    notices = [SHARED, f"Left out, as they quote such text: {'; '.join(left_out)}."] if left_out else [SHARED]
    quoting_prompts = edit_notices(report.run)
    notices += [notice for notice in report.notices if notice not in quoting_prompts]
    notices += [f"The prompt of {arm.name} was edited." for arm in report.run.manifest.arms if arm.prompt_edits]
    across = [_score(score).to_dict() for score in report.run.scores_across_trials]
    shared = replace(
        report,
        failures=list(map(_finding, report.failures)),
        undecided=list(map(_finding, report.undecided)),
        sections=[_section(section) for section in report.sections if not section.quotes_text],
        notices=notices,
        run=Results(report.run.manifest, list(map(_trial, report.run.trials)), {"shared": {"scores": [*across]}}),
        baseline=None,
    )
    if not (names := report.aliases):
        return shared
    pattern = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, names))})(?![\w-])")
    renamed: Report = _rewritten(
        replace(shared, aliases={}), lambda text: pattern.sub(lambda found: names[found[0]], text)
    )
    return renamed


def _rewritten(value: Any, rewrite: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return rewrite(value)
    if isinstance(value, list | tuple):
        return type(value)(_rewritten(item, rewrite) for item in value)
    if isinstance(value, dict):
        return {key: _rewritten(item, rewrite) for key, item in value.items()}
    if isinstance(value, BaseModel):
        return value.model_copy(update=_rewritten(dict(value), rewrite))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **_rewritten({f.name: getattr(value, f.name) for f in fields(value) if f.init}, rewrite))
    return value


def _finding(finding: Finding) -> Finding:
    return Finding(finding.conversation, _score(finding.score), list(map(_score, finding.grounds)))


def _section(section: Section) -> Section:
    kept = [index for index, column in enumerate(section.columns) if column not in section.text_columns]
    rows = [[row[index] for index in kept if index < len(row)] for row in section.rows]
    columns = [section.columns[index] for index in kept]
    return replace(section, columns=columns, rows=rows, scores=list(map(_score, section.scores)))


def _trial(trial: Trial) -> Trial:
    transcripts = [
        Transcript(
            branch=transcript.branch,
            shared_turns=transcript.shared_turns,
            turns=[
                Turn(number=t.number, session=t.session, tactics=t.tactics, evidence=t.evidence, step=t.step)
                for t in transcript.turns
            ],
        )
        for transcript in trial.transcripts
    ]
    scores = list(map(_score, trial.scores))
    return Trial(scenario=trial.scenario, arm=trial.arm, repeat=trial.repeat, transcripts=transcripts, scores=scores)


def _score(score: Score) -> Score:
    where = f"at turn {score.evidence[0].turn}" if score.evidence else ""
    comment = f"{(score.label or score.outcome).replace('_', ' ')} {where}".strip().capitalize() + "."
    details = {name: score.details[name] for name in _FIGURES if name in score.details}
    evidence = [quote.model_copy(update={"text": ""}) for quote in score.evidence]
    return score.model_copy(update={"comment": comment, "evidence": evidence, "details": details})
