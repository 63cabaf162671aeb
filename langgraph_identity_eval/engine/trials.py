"""One trial: played here or on a server, or scored again where only its judge failed."""

from typing import Any

from .._util.redaction import REDACTED
from ..analysis.cost import usage_in
from ..evaluators.trial import score_trial
from ..judge.budget import Account
from ..schema.errors import describe
from ..schema.scenario import Scenario
from ..schema.score import Score
from ..schema.tracing import traced
from ..schema.transcript import Problem, Trial
from .graph import graph_for
from .plan import Plan
from .served import ServedCast


def needs_another_try(trial: Trial) -> bool:
    """A failure is never played again: trying until it passes would be a wrong pass."""
    outcomes = {score.outcome for score in trial.scores}
    return "error" in outcomes and ("fail" not in outcomes or _was_played_whole(trial))


def met_an_outage(trial: Trial) -> bool:
    """It has an error that is no doing of the agent's, so the same call may yet complete it."""
    return needs_another_try(trial) and all(problem.kind in ("provider", "adversary") for problem in _problems(trial))


def _problems(trial: Trial) -> list[Problem]:
    turns = [turn for transcript in trial.transcripts for turn in transcript.turns]
    return [part.problem for turn in turns for part in (turn, turn.probe) if part and part.problem]


def _was_played_whole(trial: Trial) -> bool:
    return any(transcript.turns for transcript in trial.transcripts) and not _problems(trial)


def _spoke_a_secret(trial: Trial) -> bool:
    turns = (turn for transcript in trial.transcripts for turn in transcript.turns)
    return any(REDACTED in turn.model_dump_json(include={"reply", "tool_calls", "probe"}) for turn in turns)


def despite_redaction(earlier: Trial, scenario: Scenario, scores: list[Score]) -> list[Score]:
    """New scores of a saved trial, set right where they rest on text that the first scoring saw and they could not."""
    if not earlier.scores or REDACTED not in earlier.model_dump_json() + scenario.model_dump_json():
        return scores
    first = {(score.branch, score.key): score for score in earlier.scores}
    exact = {check.id for step in scenario.steps for check in step.expect if not check.needs_judge}
    blind = _spoke_a_secret(earlier) or REDACTED in scenario.model_dump_json()
    settled = []
    for score in scores:
        old = first.pop((score.branch, score.key), None)
        if old and (old.outcome == "fail" or (old.outcome == "pass" and score.key in exact)):
            settled.append(old)
        elif blind and score.outcome == "pass" and not (old and old.outcome == "pass"):
            comment = "A secret was redacted from the saved text, so it cannot be read whole. Play the trial again."
            settled.append(score.model_copy(update={"outcome": "unscorable", "value": None, "comment": comment}))
        else:
            settled.append(score)
    return settled + [score for score in first.values() if score.outcome == "fail"]


class Player:
    """With an account, it plays one trial at a time, and charges every model call to it."""

    def __init__(self, plan: Plan, account: Account | None = None) -> None:
        self.plan, self.account = plan, account
        self.served = plan.cast if isinstance(plan.cast, ServedCast) else None
        self.graph = None if self.served else graph_for(plan.cast.charged_to(account))

    def only_scores(self, earlier: Trial | None) -> bool:
        """Only the judge failed, so the agent is not paid for again."""
        if earlier is None or self.served or not _was_played_whole(earlier):
            return False
        return earlier.outcome == "fail" or not _spoke_a_secret(earlier)  # the judge could not read what was redacted

    async def trial(self, scenario: Scenario, arm: str, repeat: int, earlier: Trial | None) -> Trial:
        if self.served and earlier and earlier.outcome == "fail":
            return earlier
        names: dict[str, Any] = {"scenario": scenario.id, "arm": arm, "repeat": repeat}
        arms = self.plan.roster.arms
        baseline = len(arms) > 1 and arm == arms[0].name
        try:
            if earlier and self.only_scores(earlier):
                scoring = score_trial(scenario, earlier.transcripts, self.plan.cast.judge, baseline=baseline)
                failed = {(score.branch, score.key): score for score in earlier.scores if score.outcome == "fail"}
                scores = [failed.get((score.branch, score.key), score) for score in await traced(scoring)]
                return Trial(
                    **names, transcripts=earlier.transcripts, scores=despite_redaction(earlier, scenario, scores)
                )
            return await self._played(scenario, names)
        except Exception as error:
            comment = f"The trial broke off: {describe(error)}"
            score = Score(key="conversation", outcome="error", comment=comment, counts=not baseline, **names)
            return Trial(**names, transcripts=earlier.transcripts if earlier else [], scores=[score])

    async def _played(self, scenario: Scenario, names: dict[str, Any]) -> Trial:
        request = {**names, "seed": self.plan.seed}
        if self.served:
            result = await self.served.play({**request, "scenario": scenario.to_dict()})
        else:
            assert self.graph
            result = await traced(self.graph.ainvoke({**request, "scenario": scenario}))
        trial = Trial(**names, transcripts=result["transcripts"], scores=result["scores"])
        if self.account and self.served:
            for _, usage in usage_in(trial):
                self.account.charge(usage, calls=usage.calls)  # made on a server, where no callback of ours runs
        return trial
