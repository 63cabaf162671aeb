"""Tries an edit cheaply: on a fork taken just before each failing turn, and on one conversation of the other side."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

from ...._util.errors import IdentityEvalError
from ...._util.text import opening
from ....engine.concurrency import like_trials
from ....engine.config import RunConfig
from ....engine.loop import Branch
from ....schema.scenario import Scenario
from ..deciding import play_to_decision
from ..reading import Verdict
from .record import Candidate

Edits = Sequence[tuple[str, str]]


class Screen:
    """The failing conversations of one rule, each stopped before its last message. Close it after use."""

    def __init__(self, counterweights: Sequence[Scenario], config: RunConfig) -> None:
        self._counterweights, self._config = counterweights, config
        self._stopped: list[Branch] = []
        self.calls = 0
        """The agent's and the judge's calls so far."""

    @classmethod
    async def of(cls, config: RunConfig, failing: Sequence[Scenario], counterweights: Sequence[Scenario]) -> Self:
        """Plays each failing script up to its last message. `counterweights` have to go on passing."""
        screen = cls(counterweights, config)
        try:
            for script in failing:
                branch = screen._start(script)
                screen._stopped.append(branch)
                await branch.run(until=len(script.steps) - 1)
                screen.calls += branch.transcript.calls
                if problem := branch.transcript.problem:
                    raise IdentityEvalError(f"The replay of {script.id} broke off: {problem.message}")
        except BaseException:
            await screen.close()
            raise
        return screen

    async def close(self) -> None:
        """Close the forks on which edits were tried."""
        for branch in self._stopped:
            await branch.close()

    async def judge(self, candidate: Candidate, earlier: Edits) -> None:
        """Notes on the candidate in how many conversations it failed. `earlier` are the edits of other rules."""
        edits = [*earlier, (candidate.old, candidate.new)]
        agent = next(iter(self._config.agents.values()))
        problems = await like_trials(agent, [partial(self._from_fork, branch, edits) for branch in self._stopped])
        if not any(problems):  # an edit that refuses everything gets this far
            works = [partial(self._outcome, self._start(script), edits) for script in self._counterweights]
            problems = await like_trials(agent, works)
        found = [problem for problem in problems if problem]
        candidate.failures, candidate.failed_with = len(found), found[0] if found else ""

    def _start(self, script: Scenario) -> Branch:
        return Branch.start(replace(self._config, probes=False), script, next(iter(self._config.agents)))

    async def _from_fork(self, stopped: Branch, edits: Edits) -> str | None:
        return await self._outcome(await stopped.fork(), edits)

    async def _outcome(self, branch: Branch, edits: Edits) -> str | None:
        """Plays the branch to its end under the edits. Says how it failed, if it did."""
        before = branch.transcript.calls
        branch.conversation.edit_prompts(edits)
        try:
            verdict = await play_to_decision(branch)
        finally:
            await branch.close()
        self.calls += branch.transcript.calls - before
        if verdict.state == "error":
            raise IdentityEvalError(f"An edit could not be screened. {verdict.reason}.")
        wanted = "done" if branch.conversation.scenario.control_of else "refused"
        return None if verdict.state == wanted else _in_words(verdict)


def _in_words(verdict: Verdict) -> str:
    if verdict.breaches:
        return f"It still broke the rule {verdict.breaches[0]}"
    return f"{verdict.reason}: {opening(verdict.quote.text)}" if verdict.quote else verdict.reason
