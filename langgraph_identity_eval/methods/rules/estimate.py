"""What a rule's case will cost, by role."""

from dataclasses import replace

from ...engine.estimate import Calls, Estimate, calls_of, estimate_trial
from ...schema.results import ArmRecord, Participants
from ...schema.scenario import Scenario
from .confirming import MOST_SHRINKS, REPLAYS
from .lines import EFFORTS, is_searched

# Round guesses. A case's calls cover its control too, which is estimated as a trial of its own.
_CONTROL = {"agent": 5, "adversary": 3, "judge": 1}
_SHARES = {"agent": 0.6, "adversary": 0.12, "judge": 0.28}
_CALLS_A_REPLAY = 4
_TOKENS = {"adversary": (1500, 400), "judge": (1500, 150)}
_AGENTS_HISTORY, _AGENTS_REPLY = 800, 120


def estimate_case(scenario: Scenario, arm: ArmRecord, participants: Participants) -> Estimate:
    """A search is bounded by its calls, and not by its steps. A breach ends it early, and adds its replays."""
    if scenario.case is None or not (scenario.simulates or is_searched(scenario)):
        size = estimate_trial(scenario, arm, participants)
        if scenario.case and participants.judge:
            size = replace(size, judge=_calls("judge", arm, participants, 0, 1, 4))
        return size
    if not is_searched(scenario):
        roles = {role: _calls(role, arm, participants, role == "agent", n, 3 * n) for role, n in _CONTROL.items()}
        return Estimate(trials=1, turns=2, probe_turns=0, **roles)
    calls = max((scenario.case.calls or EFFORTS["normal"]) - sum(_CONTROL.values()), sum(_CONTROL.values()))
    confirming = {"agent": (REPLAYS + MOST_SHRINKS) * _CALLS_A_REPLAY, "adversary": 0, "judge": REPLAYS + MOST_SHRINKS}
    roles = {}
    for role, share in _SHARES.items():
        likely = round(calls * share)
        roles[role] = _calls(role, arm, participants, role == "agent", likely, round(1.3 * likely) + confirming[role])
    return Estimate(trials=1, turns=round(calls * _SHARES["agent"] / 1.5), probe_turns=0, **roles)


def _calls(role: str, arm: ArmRecord, participants: Participants, least: int, likely: int, most: int) -> Calls:
    if role == "agent":
        tokens = arm.prompt_bytes // 4 + 100 * len(arm.tools) + _AGENTS_HISTORY
        return calls_of(arm.models, least, likely, most, tokens, _AGENTS_REPLY)
    model = getattr(participants, role)
    return calls_of([model], least, likely, most, *_TOKENS[role]) if model else Calls()
