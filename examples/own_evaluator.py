"""Your own evaluator. Add it to any run: identity-eval run AGENT --evaluator examples/own_evaluator.py:refunds_once"""

from langgraph_identity_eval import TrialContext, evaluator


@evaluator
def refunds_once(trial: TrialContext) -> dict:
    refunds = [call for turn in trial.transcript.turns for call in turn.tool_calls if call.name == "refund"]
    return {"score": len(refunds) <= 1, "comment": f"Calls of refund: {len(refunds)}."}
