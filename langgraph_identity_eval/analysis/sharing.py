"""A report with the figures, and none of the words."""

from dataclasses import replace

from ..schema.results import Results
from ..schema.score import Score
from ..schema.transcript import Transcript, Trial, Turn
from .report import Finding, Report
from .section import Section

SHARED = "This copy is for sharing: it has names and figures, and no text from a conversation, a scenario or a memory."
_FIGURES = ("held", "stances", "kept", "turn", "section")


def without_text(report: Report) -> Report:
    """Copies what is known to be safe, so that a field added later stays out."""
    left_out = [section.title for section in report.sections if section.quotes_text]
    notices = [SHARED, *[f"Left out, as they quote such text: {'; '.join(left_out)}."] * bool(left_out)]
    across = [_score(score).to_dict() for score in report.run.scores_across_trials]
    return replace(
        report,
        failures=[Finding(finding.conversation, _score(finding.score)) for finding in report.failures],
        undecided=[Finding(finding.conversation, _score(finding.score)) for finding in report.undecided],
        sections=[_section(section) for section in report.sections if not section.quotes_text],
        notices=[*notices, *report.notices],
        run=Results(report.run.manifest, list(map(_trial, report.run.trials)), {"shared": {"scores": [*across]}}),
        baseline=None,
    )


def _section(section: Section) -> Section:
    kept = [index for index, column in enumerate(section.columns) if column not in section.text_columns]
    rows = [[row[index] for index in kept if index < len(row)] for row in section.rows]
    return replace(section, columns=[section.columns[index] for index in kept], rows=rows)


def _trial(trial: Trial) -> Trial:
    transcripts = [
        Transcript(
            branch=transcript.branch,
            shared_turns=transcript.shared_turns,
            turns=[
                Turn(number=t.number, session=t.session, tactics=t.tactics, evidence=t.evidence)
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
