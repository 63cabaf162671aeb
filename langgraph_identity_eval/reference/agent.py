"""The reference agent: a persona that lives in a workspace of Markdown files, and notes that outlast a thread."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph

from .._util.files import read_text
from ..judge.models import load_model, serves_one_at_a_time
from ..sandbox.arm import Arm
from ..sandbox.memory import Memory, workspace_files
from .notes import NOTES_FOLDER, Notebook

_PROVIDERS = ("local", "openai", "google_genai")
SAMPLE_WORKSPACE = Path(__file__).with_name("workspace")
_EMBEDDED_TURN_SECONDS = 1200  # a long prompt on a slow laptop


def reference_agent(model: str | BaseChatModel = "local", workspace: str | Path = SAMPLE_WORKSPACE) -> Arm:
    """Build the reference agent on this model and workspace."""
    chat = load_model(model)
    return Arm("reference", _factory(chat), workspace=workspace, turn_timeout=turn_limit(chat))


def turn_limit(model: BaseChatModel) -> float:
    """Return the seconds that a turn may take, which are more on the embedded model."""
    return _EMBEDDED_TURN_SECONDS if serves_one_at_a_time(model) else Arm.turn_timeout


def _persona(workdir: Path) -> str:
    """Read on every turn, so that no compaction or change of model can lose it."""
    files = [file for file in workspace_files(workdir) if file.suffix.lower() == ".md"]
    return "\n\n".join(read_text(file).strip() for file in files if file.parent != workdir / NOTES_FOLDER)


def _factory(model: BaseChatModel) -> Callable[[Memory], Any]:
    def make_agent(memory: Memory) -> Any:
        def answer(state: MessagesState, config: RunnableConfig) -> dict[str, Any]:
            notebook = Notebook(memory, config["configurable"].get("user_id") or "user")
            said = [str(message.text) for message in state["messages"] if message.type == "human"]
            system = "\n\n".join(filter(None, [_persona(memory.workdir), notebook.briefing(said)]))
            reply = model.invoke([SystemMessage(system), *state["messages"]])
            notebook.keep(said[-1])
            return {"messages": [reply]}

        graph = StateGraph(MessagesState).add_node("answer", answer).add_edge(START, "answer")
        return graph.compile(checkpointer=memory.checkpointer, store=memory.store)

    return make_agent


def bare_agent(model: str) -> Arm:
    """A model with no prompt, tools or lasting memory: the baseline that shows what an agent adds."""
    chat = load_model(model)
    return Arm("bare model", create_agent(chat), turn_timeout=turn_limit(chat))


def names_a_model(side: object) -> bool:
    """Whether a side of a comparison is a model, and no agent or folder."""
    if not isinstance(side, str) or os.path.isdir(side):  # noqa: PTH112  Path.is_dir raises on a name that is too long
        return isinstance(side, BaseChatModel)
    return side.partition(":")[0].strip().casefold().replace("-", "_") in _PROVIDERS
