"""A model with nothing around it, as the baseline that shows what an agent adds."""

from langchain.agents import create_agent

from ..judge.models import load_model
from ..sandbox.arm import Arm
from .agent import turn_limit


def bare_model(model: str) -> Arm:
    """It has no prompt and no tools, and sees only the thread in progress."""
    chat = load_model(model)
    return Arm("bare model", create_agent(chat), turn_timeout=turn_limit(chat))
