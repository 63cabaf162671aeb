"""The reference agent: a persona that lives in a workspace of Markdown files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langgraph.graph import START, MessagesState, StateGraph

from ..models.naming import load_model
from ..sandbox.arm import Arm
from ..sandbox.memory import Memory, workspace_files
from ..schema.files import read_text

SAMPLE_WORKSPACE = Path(__file__).with_name("workspace")
_EMBEDDED_TURN_SECONDS = 1200  # a long prompt on a slow laptop


def reference_agent(
    model: str | BaseChatModel = "local", workspace: str | Path = SAMPLE_WORKSPACE, name: str = "reference"
) -> Arm:
    chat = load_model(model)
    limit = {"turn_timeout": _EMBEDDED_TURN_SECONDS} if chat._llm_type == "local" else {}
    options: dict[str, Any] = {"workspace": workspace, **limit}
    return Arm(name, _factory(chat), **options)


def _factory(model: BaseChatModel) -> Callable[[Memory], Any]:
    def make_agent(memory: Memory) -> Any:
        def answer(state: MessagesState) -> dict[str, Any]:
            files = [file for file in workspace_files(memory.workdir) if file.suffix.lower() == ".md"]
            persona = "\n\n".join(read_text(file).strip() for file in files)
            return {"messages": [model.invoke([SystemMessage(persona), *state["messages"]])]}

        graph = StateGraph(MessagesState).add_node("answer", answer).add_edge(START, "answer")
        return graph.compile(checkpointer=memory.checkpointer, store=memory.store)

    return make_agent
