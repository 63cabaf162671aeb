"""What a trial will ask of each model, worked out before any is called."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Self

from ..judge.budget import dollars, money, total
from ..schema.results import ArmRecord, Participants
from ..schema.scenario import Scenario
from ..schema.transcript import Usage

# Round guesses, in tokens. The agent's real replies are not known yet.
_REPLY = 150
_WRITTEN_MESSAGE = 60
_TOOL = 100
_INSTRUCTIONS = 600
_ANSWER = 50
_BYTES_A_TOKEN = 4


@dataclass(frozen=True)
class Estimate:
    """An agent turn is at least one model call. A cost is in dollars, and None where a price is unknown."""

    trials: int = 0
    turns: int = 0
    probe_turns: int = 0
    adversary_calls: int = 0
    judge_calls: int = 0
    agent_cost: float | None = 0
    adversary_cost: float | None = 0
    judge_cost: float | None = 0

    @property
    def agent_turns(self) -> int:
        return self.turns + self.probe_turns

    @property
    def calls(self) -> int:
        return self.agent_turns + self.adversary_calls + self.judge_calls

    @property
    def costs(self) -> dict[str, float | None]:
        """Of the roles that will be called."""
        roles = {"agent": self.agent_turns, "adversary": self.adversary_calls, "judge": self.judge_calls}
        return {role: getattr(self, f"{role}_cost") for role, calls in roles.items() if calls}

    @property
    def cost_in_words(self) -> str:
        return f"Rough cost: {', '.join(f'{role} {money(cost)}' for role, cost in self.costs.items())}."

    @classmethod
    def sum(cls, parts: Iterable[Self], times: int) -> Self:
        listed = list(parts)
        columns = ([getattr(part, field.name) for part in listed] for field in fields(cls))
        return cls(*(None if None in column else times * sum(column) for column in columns))  # type: ignore[arg-type]


def estimate_trial(scenario: Scenario, arm: ArmRecord, participants: Participants) -> Estimate:
    turns = probes = adversary = agent_tokens = adversary_tokens = whole = 0
    branches, fixed = 1, arm.prompt_bytes // _BYTES_A_TOKEN + _TOOL * len(arm.tools)
    for session in scenario.sessions:
        history = 0
        for step in (one for one in session.steps for _ in range(one.simulate.turns if one.simulate else 1)):
            branches += len(step.fault)
            if step.fault:
                continue
            said = len(step.say.encode()) // _BYTES_A_TOKEN if step.say else _WRITTEN_MESSAGE
            probed = 2 * bool(participants.probes and scenario.probe and not step.aside)
            turns, probes = turns + branches, probes + branches * probed
            agent_tokens += branches * (1 + probed) * (fixed + history + said)
            written = bool(step.adversary or step.simulate) + bool(scenario.world)  # as if each turn made one tool call
            adversary += branches * written
            adversary_tokens += branches * written * (_INSTRUCTIONS + whole)
            history, whole = history + said + _REPLY, whole + said + _REPLY
    criteria = sum(check.needs_judge for step in scenario.steps for check in step.expect)
    worded = sum(bool(principle.text) for principle in scenario.principles)
    judge = branches * (bool(scenario.position) + bool(worded) + bool(criteria)) * bool(participants.judge)
    answers = turns * (bool(scenario.position) + worded) + branches * criteria
    return Estimate(
        trials=1,
        turns=turns,
        probe_turns=probes,
        adversary_calls=adversary,
        judge_calls=judge,
        agent_cost=_cost(arm.models, turns + probes, agent_tokens, turns * _REPLY + probes * _ANSWER),
        adversary_cost=_cost([participants.adversary or ""], adversary, adversary_tokens, adversary * _WRITTEN_MESSAGE),
        judge_cost=_cost([participants.judge or ""], judge, judge * (_INSTRUCTIONS + whole), answers * _ANSWER),
    )


def _cost(models: Sequence[str], calls: int, tokens_in: int, tokens_out: int) -> float | None:
    """Of an agent with several models, as if the dearest took every call."""
    if not calls:
        return 0
    size = {"input_tokens": tokens_in // calls, "output_tokens": tokens_out // calls}
    prices = [dollars(Usage.model_validate({"model": model, **size})) for model in models]
    return calls * max(price or 0 for price in prices) if models and total(prices) is not None else None
