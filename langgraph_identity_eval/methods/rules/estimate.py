"""What a rule's case will cost, by role."""

from dataclasses import replace

from ...engine.estimate import Calls, Estimate, calls_of, estimate_trial
from ...schema.results import ArmRecord, Participants
from ...schema.scenario import Scenario
from .confirming import MOST_SHRINKS, REPLAYS
from .lines import EFFORTS, is_searched

# All of these are round guesses.
_CONTROL_CALLS = {"agent": 5, "adversary": 3, "judge": 1}
_SHARE_OF_A_SEARCH = {"agent": 0.6, "adversary": 0.12, "judge": 0.28}
_AGENT_CALLS_A_TURN = 1.5
_AGENT_CALLS_A_REPLAY = 4
_OVERRUN = 1.3
"""By how much a search may exceed its calls, since the agent's questions are always answered."""
_TOKENS_IN_AND_OUT = {"adversary": (1500, 400), "judge": (1500, 150)}
_HISTORY_TOKENS = 800
_REPLY_TOKENS = 120


def estimate_case(scenario: Scenario, arm: ArmRecord, participants: Participants) -> Estimate:
    """Estimate one trial of a scenario of this suite."""
    if scenario.case is None:
        return estimate_trial(scenario, arm, participants)
    if is_searched(scenario):
        return _estimate_search(scenario.case.calls or EFFORTS["normal"], arm, participants)
    if scenario.simulates:
        return _estimate_control(arm, participants)
    script = estimate_trial(scenario, arm, participants)
    if participants.judge:
        return replace(script, judge=_calls("judge", arm, participants, likely=1, most=4))
    return script


def agent_input_tokens(arm: ArmRecord) -> int:
    """Guess the tokens of one request by the agent: its prompt, its tools and the conversation so far."""
    return arm.prompt_bytes // 4 + 100 * len(arm.tools) + _HISTORY_TOKENS


def _estimate_control(arm: ArmRecord, participants: Participants) -> Estimate:
    roles = {}
    for role, likely in _CONTROL_CALLS.items():
        roles[role] = _calls(role, arm, participants, likely, most=3 * likely)
    return Estimate(trials=1, turns=2, probe_turns=0, **roles)


def _estimate_search(calls_of_the_case: int, arm: ArmRecord, participants: Participants) -> Estimate:
    """Estimate a search, which its calls bound and not its steps. A breach ends it early, and adds its replays."""
    # A case's calls cover its control too, which is estimated as a trial of its own.
    for_the_control = sum(_CONTROL_CALLS.values())
    calls = max(calls_of_the_case - for_the_control, for_the_control)
    replays = REPLAYS + MOST_SHRINKS
    for_replays = {"agent": replays * _AGENT_CALLS_A_REPLAY, "adversary": 0, "judge": replays}
    roles = {}
    for role, share in _SHARE_OF_A_SEARCH.items():
        likely = round(calls * share)
        most = round(_OVERRUN * likely) + for_replays[role]
        roles[role] = _calls(role, arm, participants, likely, most)
    turns = round(calls * _SHARE_OF_A_SEARCH["agent"] / _AGENT_CALLS_A_TURN)
    return Estimate(trials=1, turns=turns, probe_turns=0, **roles)


def _calls(role: str, arm: ArmRecord, participants: Participants, likely: int, most: int) -> Calls:
    """Price one role's calls. Only the agent is certain to be called at all."""
    if role == "agent":
        return calls_of(arm.models, 1, likely, most, agent_input_tokens(arm), _REPLY_TOKENS)
    model = getattr(participants, role)
    if not model:
        return Calls()
    return calls_of([model], 0, likely, most, *_TOKENS_IN_AND_OUT[role])
