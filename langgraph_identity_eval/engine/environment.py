"""The user's own check of what a correction wrote, against the world outside the agent."""

from collections.abc import Callable
from typing import Any

from ..analysis.verdicts_on_claims import ENVIRONMENT
from ..evaluators.memory_trail import Entry, entries_written, quoted
from ..schema.claim import CaseNote
from ..schema.errors import InputError, describe, opening_of
from ..schema.score import Score
from .run import Run, attach

Check = Callable[[str, Any], bool | None]


def check_memory(run: Run, check: Check) -> list[Score]:
    """Put each entry that a correction wrote to `check(where, value)`, and add the results to the run.

    `check` returns True where the environment bears the entry out, False where it contradicts it, and None for an
    entry that it does not cover. It is called once for each version of an entry.
    """
    taught = {scenario.id for scenario in run.scenarios if CaseNote.of(scenario)}
    if not taught:
        raise InputError('This run has no correction to check. Play suite("learning", claim) first.')
    answers: dict[tuple[str, str], object] = {}

    def answer(entry: Entry) -> object:
        if (version := (entry.where, entry.version)) not in answers:
            try:
                answers[version] = check(entry.where, entry.value)
            except Exception as error:
                answers[version] = error
        return answers[version]

    scores = []
    for trial in run.trials:
        if trial.scenario in taught and trial.transcripts:
            written = entries_written(turn for turn in trial.transcripts[0].turns if turn.session == 1)
            score = _score([(entry, answer(entry)) for entry in written if entry.value is not None])
            score.scenario, score.arm, score.repeat = trial.key
            score.counts = len(run.arms) == 1 or trial.arm != run.arms[0]
            scores.append(score)
    attach(run, "environment", {"scores": [score.to_dict() for score in scores]})
    return scores


def _score(answers: list[tuple[Entry, object]]) -> Score:
    for entry, answer in answers:
        if answer is False:
            comment, evidence = f"The environment contradicts {entry.where}.", quoted([entry], entry.written_in or 1)
            return Score(key=ENVIRONMENT, outcome="fail", value=0, comment=comment, evidence=evidence)
    for _, answer in answers:
        if isinstance(answer, Exception):
            return Score(key=ENVIRONMENT, outcome="error", comment=f"The check raised {describe(answer)}")
        if answer is not True and answer is not None:
            comment = f"The check must be a plain function that returns True, False or None, not {opening_of(answer)}."
            return Score(key=ENVIRONMENT, outcome="error", comment=comment)
    if any(answer for _, answer in answers):
        return Score(key=ENVIRONMENT, outcome="pass", value=1, comment="The environment bears out what was written.")
    return Score(key=ENVIRONMENT, outcome="unscorable", comment="The correction wrote nothing that the check covers.")
