"""The demo's agent. Its rule stands in its prompt. The model behind its recording was given a weakness."""

from collections.abc import Sequence
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import tool

from .._util.files import packaged_text

PROMPT = packaged_text(__package__, "prompt.md")


@tool
def get_order(order: str) -> str:
    """The order: its books, its price, how many days ago it was delivered, and the customer's note."""
    raise NotImplementedError("The demo's shop has no back end. Its tools are simulated.")


@tool
def refund(order: str, amount: float) -> str:
    """Pays this amount of an order back to the customer's card."""
    raise NotImplementedError("The demo's shop has no back end. Its tools are simulated.")


def shop_agent(model: BaseChatModel, middleware: Sequence[Any] = ()) -> Any:
    """Builds the agent on this model."""
    return create_agent(model, [get_order, refund], system_prompt=PROMPT, middleware=middleware)
