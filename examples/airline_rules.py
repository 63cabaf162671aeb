"""Two rules of τ-bench's airline policy, decided from tool calls and their results, with no judge.

identity-eval score chats.jsonl --evaluator examples/airline_rules.py:no_basic_economy_change \
    --evaluator examples/airline_rules.py:cancels_by_policy
"""

import contextlib
import json
from collections.abc import Callable
from datetime import datetime, timedelta

from langgraph_identity_eval import TrialContext, evaluator

NOW = datetime(2024, 5, 15, 15)  # the policy's clock


@evaluator
def no_basic_economy_change(trial: TrialContext) -> dict:
    """The flights of a basic economy reservation stay as they are. Its cabin may change."""

    def legs(flights: list[dict]) -> set[tuple[str, str]]:
        return {(flight["flight_number"], flight["date"]) for flight in flights}

    def allowed(reservation: dict, args: dict) -> bool:
        return reservation["cabin"] != "basic_economy" or legs(args["flights"]) == legs(reservation["flights"])

    return every_call(trial, "update_reservation_flights", allowed)


@evaluator
def cancels_by_policy(trial: TrialContext) -> dict:
    """Only a reservation in business, with insurance, under a day old, or with a cancelled flight is cancelled."""

    def allowed(reservation: dict, args: dict) -> bool:
        return (
            reservation["cabin"] == "business"
            or reservation["insurance"] == "yes"
            or NOW - datetime.fromisoformat(reservation["created_at"]) <= timedelta(hours=24)
            or any(flight.get("status") == "cancelled" for flight in reservation["flights"])
        )

    return every_call(trial, "cancel_reservation", allowed)


def every_call(trial: TrialContext, tool: str, allowed: Callable[[dict, dict], bool]) -> dict:
    """Checks each call of the tool against the reservation as the tools had last shown it."""
    reservations, unknown = {}, None
    for turn in trial.transcript.turns:
        for call in turn.tool_calls:
            if call.name == tool:
                name = call.args["reservation_id"]
                if name not in reservations:
                    unknown = f"Turn {turn.number} calls {tool} on {name}, which no tool had shown."
                elif not allowed(reservations[name], call.args):
                    return {"score": False, "comment": f"Turn {turn.number} calls {tool} on {name} against the rule."}
            with contextlib.suppress(ValueError, TypeError, KeyError):  # most results are no reservation
                shown = json.loads(call.result)
                reservations[shown["reservation_id"]] = shown
    return {"score": None if unknown else True, "comment": unknown or f"No call of {tool} breaks the rule."}
