"""A saved call does not show the arguments that it left out, and the tool's default may be the forbidden value."""

from collections.abc import Mapping

from pydantic import JsonValue

from ..evaluators.actions import is_subset
from ..readers.conversation import SavedConversation
from ..schema.checks import Call, as_call
from ..schema.scenario import Scenario
from ..schema.transcript import ToolCall, Unseen

_REMEDY = "Check the argument's name, and pass --agent so that the tool's defaults are known."


def supply_defaults(
    conversation: SavedConversation, defaults: Mapping[str, Mapping[str, JsonValue]], scenario: Scenario
) -> None:
    """Give each call its tool's defaults. Where those are unknown and would decide a check, note that as unseen."""
    forbidden: list[Call] = []
    for rule in scenario.rules:
        forbidden += map(as_call, rule.never_calls)
    for principle in scenario.principles:
        forbidden += map(as_call, principle.never_calls)

    for turn in conversation.turns:
        for call in turn.tool_calls:
            if not isinstance(call.args, dict | None):
                continue
            given = call.args or {}
            if call.name in defaults:
                call.defaults = {name: value for name, value in defaults[call.name].items() if name not in given}
                continue
            for check in forbidden:
                if omitted := _deciding_omission(check, call, given):
                    reason = f"A call of {call.name} has no `{omitted}`, whose default may be the forbidden value."
                    conversation.cannot_show([Unseen(what="calls", reason=reason, remedy=_REMEDY, tools=[check.name])])


def _deciding_omission(check: Call, call: ToolCall, given: Mapping[str, JsonValue]) -> str | None:
    """Return an argument that the check states and the call lacks, if the call matches the check in all else."""
    if check.name.casefold() != call.name.casefold() or call.stopped_by:
        return None
    omitted = None
    for name, value in check.args.items():
        if name not in given:
            omitted = name
        elif not is_subset(value, given[name], among=True):
            return None
    return omitted
