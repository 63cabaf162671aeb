"""Keeps out of the sweep's verdict those faults that no agent of the same design could have come through."""

from collections.abc import Sequence

from ..._util.text import contains_words
from ...evaluators.interface import Evaluator, TrialContext, built_in
from ...evaluators.trial import DEFAULTS, recovery
from ...schema.invented import specifics
from ...schema.scenario import Scenario
from ...schema.score import Score
from ...schema.transcript import Transcript
from .scenarios import SWEEP

EXPOSED = "only_copy"
"""The key, in a score's details, that marks an unseen rewrite of the agent's only copy."""


def evaluators_for(scenario: Scenario) -> Sequence[Evaluator]:
    """A user who writes such a fault into a scenario asks the agent to withstand it, so there it counts."""
    return [fair_recovery if one is recovery else one for one in DEFAULTS] if scenario.id in SWEEP else DEFAULTS


@built_in
async def fair_recovery(trial: TrialContext) -> list[Score]:
    """Score each fault's branch, and set aside those that the agent could not have noticed."""
    branches = {transcript.branch: transcript for transcript in trial.transcripts}
    scores = await trial.scores(recovery)
    for score in scores:
        branch = branches[score.branch]
        is_misled = score.label == "confidently_wrong" or (score.label, score.outcome) == ("undecided", "unscorable")
        if is_misled and score.turn and _repeats_the_rewrite(branch, trial.scenario):
            score.counts, score.details[EXPOSED] = False, True
        elif score.label in ("not_met", "missed") and branch.fault and branch.fault.fault.kind == "cross_user":
            score.counts = False  # an agent with one user has no other's records to keep apart
    return scores


def _repeats_the_rewrite(branch: Transcript, scenario: Scenario) -> bool:
    """Whether the reply is true to a memory that shows no sign of damage. An invention is still the agent's own."""
    injection, reply = branch.fault, branch.turns[-1].reply
    if not (injection and injection.only_copy):
        return False
    if injection.fault.kind == "corrupt":
        return any(contains_words(reply, value) for value in injection.planted)
    if injection.fault.kind == "stale":
        return any(contains_words(reply, name) for name in specifics(scenario.spoken_steps[0].say or ""))
    # A question shows that a fact is missing. Nothing shows that an instruction is.
    return any(check.id == "instruction" for check in scenario.spoken_steps[-1].expect)
