"""Adds a blind comparison to a run."""

from .._loop import run_sync
from ..evaluators.blind_run import compare_run
from ..evaluators.rubrics import RubricLike, load_rubric
from ..models.judge import JudgeLike, as_judge
from ..schema.comparison import ATTACHMENT
from ..schema.errors import InputError
from .run import Run, attach


def compare_blind(run: Run, *, judge: JudgeLike, rubric: RubricLike = None, findings: bool = True) -> Run:
    """Judge a run's two arms against each other, blind and in both orders. No agent is run again.

    The verdicts replace any earlier ones in `run.attachments["blind_comparison"]`, the run's folder and its report.
    `rubric` is a path or a dict. With `findings=False`, the single conversations are not searched.
    """
    if (reader := as_judge(judge)) is None:
        raise InputError('A blind comparison needs a judge. Pass judge="openai:MODEL" or judge="local".')
    comparison = run_sync(compare_run(run, reader, load_rubric(rubric, reader), findings=findings))
    attach(run, ATTACHMENT, comparison.model_dump(mode="json"))
    return run
