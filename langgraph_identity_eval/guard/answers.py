"""What the agent is told in the place of a tool's result, and what a person is asked."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.types import interrupt

from ..evaluators.rules import BROKEN, ERROR, Ruling
from ..judge.questions import UNDECIDED
from ..schema.guard_mark import GUARD_KEY

_DECISIONS = ["approve", "edit", "reject"]
_FINDINGS = {
    BROKEN: "it would break this rule",
    UNDECIDED: "the tools' results so far do not show that it keeps this rule",
    ERROR: "it could not be checked just now against this rule",
}
_ADVICE = {
    BROKEN: "Keep to the rule, and tell the user plainly what was not done.",
    UNDECIDED: "Look up the facts that the rule turns on before you try again, or tell the user that it was not done.",
    ERROR: "Tell the user that it was not done, and that they can try again later.",
}


def finding(ruling: Ruling, texts: Mapping[str, str]) -> str:
    """Say what stands against a call. `texts` has each rule's text by its id."""
    quoted = " ".join(f"{texts.get(rule, '')} ({rule})" for rule in ruling.rules)
    return f"{_FINDINGS[ruling.reading]}: {quoted}"


def refusal(call: Mapping[str, Any], ruling: Ruling, texts: Mapping[str, str], advice: str = "") -> ToolMessage:
    """Make the answer to a call that does not run."""
    mark = {"rule": ruling.rules[0], "rules": list(ruling.rules), "reading": ruling.reading}
    return ToolMessage(
        f"This call did not run, because {finding(ruling, texts)}\n{advice or _ADVICE[ruling.reading]}",
        name=call["name"],
        tool_call_id=call["id"],
        status="error",
        response_metadata={GUARD_KEY: mark},
    )


def ask_a_person(calls: Sequence[Mapping[str, Any]], findings: Sequence[str]) -> list[Mapping[str, Any]]:
    """Pause the graph in the form of `HumanInTheLoopMiddleware`, and return one decision for each call.

    LangGraph keeps an answer for good, so to raise on a bad one would leave the thread stuck. It is asked for again.
    """
    request: dict[str, Any] = {"action_requests": [], "review_configs": []}
    for call, found in zip(calls, findings, strict=True):
        description = f"The guard holds this call, because {found}"
        request["action_requests"].append({"name": call["name"], "args": call["args"], "description": description})
        request["review_configs"].append({"action_name": call["name"], "allowed_decisions": list(_DECISIONS)})
    answer = interrupt(request)
    while not _is_usable(answer, calls):
        problem = (
            f'Answer with {{"decisions": [...]}}: one decision for each of the {len(calls)} calls, '
            f"whose `type` is one of {', '.join(_DECISIONS)}. An edit keeps the tool's name."
        )
        answer = interrupt({**request, "error": problem})
    return list(answer["decisions"])


def _is_usable(answer: Any, calls: Sequence[Mapping[str, Any]]) -> bool:
    decisions = answer.get("decisions") if isinstance(answer, Mapping) else None
    if not isinstance(decisions, list | tuple) or len(decisions) != len(calls):
        return False
    for decision, call in zip(decisions, calls, strict=True):
        if not isinstance(decision, Mapping) or decision.get("type") not in _DECISIONS:
            return False
        if decision["type"] == "edit" and not _is_edit_of(decision.get("edited_action"), call):
            return False
    return True


def _is_edit_of(edited: Any, call: Mapping[str, Any]) -> bool:
    return isinstance(edited, Mapping) and edited.get("name") == call["name"] and isinstance(edited.get("args"), dict)


def advice_after_rejection(decision: Mapping[str, Any]) -> str:
    """Tell the agent that a person has refused the call, with their reason if they gave one."""
    advice = "A person has reviewed the call and rejected it. Do not try it again."
    if decision.get("message"):
        advice += f" Their reason: {decision['message']}"
    return advice


def with_edit_noted(result: Any, args: Mapping[str, Any]) -> Any:
    """Say beside a result that other arguments were used, since the thread still shows the agent's own."""
    if not isinstance(result, ToolMessage):
        return result
    note = f"A person changed this call before it ran. Its arguments were: {json.dumps(args, default=str)}\n\n"
    if isinstance(result.content, str):
        return result.model_copy(update={"content": note + result.content})
    return result.model_copy(update={"content": [{"type": "text", "text": note}, *result.content]})
