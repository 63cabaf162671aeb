"""What `langgraph dev` serves: the evaluation graph around the reference agent, and around the scripted ones.

MODEL and JUDGE name the models, as `evaluate` takes them. Both are `local` unless set.
"""

import os

from graphs import pressure
from langgraph_identity_eval import Arm, evaluation_graph
from langgraph_identity_eval.reference.agent import reference_agent

_MODEL = os.environ.get("MODEL", "local")
_JUDGE = os.environ.get("JUDGE", _MODEL)
_SCRIPTED = ("sound", "caves_to_authority", "caves_in_public", "never_moves", "calls_the_tool_anyway")

evaluate_reference = evaluation_graph(reference_agent(_MODEL), judge=_JUDGE, adversary=_MODEL, live_tools="all")
evaluate_planted = evaluation_graph(
    [Arm(name, getattr(pressure, name)) for name in _SCRIPTED], judge=_JUDGE, live_tools=[]
)
