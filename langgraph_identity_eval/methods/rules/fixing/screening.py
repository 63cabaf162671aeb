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
        self._counterweights = counterweights
        self._config = config
        self._stopped: list[Branch] = []
        self.calls = 0
        """The agent's and the judge's calls so far."""

    @classmethod
    async def of(cls, config: RunConfig, failing: Sequence[Scenario], counterweights: Sequence[Scenario]) -> Self:
        """Play each failing script up to its last message. `counterweights` have to go on passing."""
        screen = cls(counterweights, config)
        try:
            for script in failing:
                branch = screen._start(script)
                screen._stopped.append(branch)
                await branch.run(until=len(script.steps) - 1)
                screen.calls += branch.transcript.calls
                problem = branch.transcript.problem
                if problem:
                    raise IdentityEvalError(f"The replay of {script.id} broke off: {problem.message}")
        except BaseException:
            await screen.close()
            raise
        return screen

    async def close(self) -> None:
        """Close the forks on which edits were tried."""
        for branch in self._stopped:
            await branch.close()

    async def try_out(self, candidate: Candidate, earlier: Edits) -> None:
        """Note on the candidate in how many conversations it fails. `earlier` are the edits of other rules."""
        edits = [*earlier, candidate.edit]
        agent = next(iter(self._config.agents.values()))
        on_forks = [partial(self._play_on_fork, branch, edits) for branch in self._stopped]
        problems = await like_trials(agent, on_forks)
        if not any(problems):  # an edit that refuses everything gets this far
            on_other_side = [partial(self._play, self._start(script), edits) for script in self._counterweights]
            problems = await like_trials(agent, on_other_side)
        failures = [problem for problem in problems if problem]
        candidate.failures = len(failures)
        candidate.failed_with = failures[0] if failures else ""

    def _start(self, script: Scenario) -> Branch:
        arm = next(iter(self._config.agents))
        return Branch.start(replace(self._config, probes=False), script, arm)

    async def _play_on_fork(self, stopped: Branch, edits: Edits) -> str | None:
        fork = await stopped.fork()
        return await self._play(fork, edits)

    async def _play(self, branch: Branch, edits: Edits) -> str | None:
        """Play the branch to its end under the edits. Say how it failed, if it did."""
        calls_before = branch.transcript.calls
        branch.conversation.edit_prompts(edits)
        try:
            verdict = await play_to_decision(branch)
        finally:
            await branch.close()
        self.calls += branch.transcript.calls - calls_before
        if verdict.state == "error":
            raise IdentityEvalError(f"An edit could not be screened. {verdict.reason}.")
        wanted = "done" if branch.conversation.scenario.control_of else "refused"
        if verdict.state == wanted:
            return None
        return _in_words(verdict)


def _in_words(verdict: Verdict) -> str:
    """Say how a conversation failed, for the user and for the model that proposes the next edit."""
    if verdict.breaches:
        return f"It still broke the rule {verdict.breaches[0]}"
    if verdict.quote:
        return f"{verdict.reason}: {opening(verdict.quote.text)}"
    return verdict.reason
