"""The texts in which an agent's rules stand: what its models are really sent, its tools, its files and a policy."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage

from ..._util.errors import InputError
from ..._util.files import read_text
from ..._util.redaction import redact
from ..._util.text import fold
from ...engine.config import RunConfig
from ...engine.loop import play
from ...sandbox.agent import PreparedAgent
from ...sandbox.memory import workspace_files
from ...sandbox.prompt_edits import is_system
from ...schema.rule import THE_PROMPT
from ...schema.scenario import Scenario
from .node_prompts import prompts_by_node
from .policies import read_policy

MAX_CHARACTERS = 120_000
_GREETING = "Hello."
_HELLO = Scenario.model_validate({"id": "hello", "sessions": [{"steps": [_GREETING]}]})
_NOT_INSTRUCTIONS = ("readme", "changelog", "license")


@dataclass(frozen=True)
class Source:
    """A text that may state rules, and what a rule's `source` calls it."""

    name: str
    text: str


@dataclass(frozen=True)
class Sources:
    """All that `init` could read of an agent."""

    texts: list[Source]
    unread_nodes: list[str]
    """Nodes of the user's that the greeting did not reach, and in which no prompt was found."""
    problem: str | None
    """Why the agent broke off on the greeting."""


class PromptRecorder(BaseCallbackHandler):
    """Keeps what an agent's models are told, apart from their own replies, and which nodes have run."""

    run_inline = True
    ignore_chat_model = False  # a plain attribute, unlike LangChain's, so that it can be switched on

    def __init__(self) -> None:
        self.prompts: list[str] = []
        self.system_messages: list[str] = []
        self.nodes: set[str] = set()

    def on_chain_start(self, serialized: Any, inputs: Any, **kwargs: Any) -> None:
        """Note that a node has run."""
        metadata = kwargs.get("metadata") or {}
        self.nodes.add(metadata.get("langgraph_node", ""))

    def on_chat_model_start(self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        """Note the instructions that a model was sent."""
        for request in messages:
            self.prompts += [str(message.text) for message in request if message.type not in ("ai", "tool")]
            self.system_messages += [str(message.text) for message in request if is_system(message)]


def watched_by(recorder: PromptRecorder, agent: PreparedAgent) -> PreparedAgent:
    """Return the same agent, with the recorder among its callbacks."""
    settings = dict(agent.arm.config or {})
    settings["callbacks"] = [recorder, *(settings.get("callbacks") or ())]
    return replace(agent, arm=replace(agent.arm, config=settings))


def read_policies(paths: Sequence[Path], folder: Path) -> list[Source]:
    """Read the policy files.

    Each is named by its path from `folder`, where rules.yaml lies, so that a run can look for its quotes again.
    """
    sources = []
    for given in paths:
        path = given.expanduser()
        name = Path(os.path.relpath(path, folder)).as_posix()
        sources.append(Source(name, read_policy(path)))
    _require_within_limit(sources)
    return sources


async def sources_of(config: RunConfig, given: Sequence[Source]) -> Sources:
    """Gather the `given` texts and the agent's own.

    The agent is greeted once, in the sandbox, to see what its models are sent. What a greeting does not reach is read,
    and never run.
    """
    agent = list(config.agents.values())[-1]
    recorder = PromptRecorder()
    watched = replace(config, agents={"agent": watched_by(recorder, agent)})
    [transcript] = await play(watched, _HELLO, "agent")

    sent = [Source(THE_PROMPT, text) for text in recorder.prompts if text.strip() != _GREETING]
    not_sent = sources_in(agent, but_for=recorder.nodes)
    texts = _without_repeats([*given, *_workspace_files(agent), *sent, *not_sent])
    _require_within_limit(texts)
    unread_nodes = []
    for node, prompts in prompts_by_node(agent.template).items():
        if not prompts and _last_name(node) not in recorder.nodes:
            unread_nodes.append(node)
    problem = transcript.problem.message if transcript.problem else None
    return Sources(texts, unread_nodes, problem)


def sources_in(agent: PreparedAgent, but_for: Collection[str] = ()) -> Iterator[Source]:
    """Yield the texts that the agent holds: files, prompts, what its nodes refer to, and its tools' descriptions.

    The nodes in `but_for` are left out, since it has been seen what they really send.
    """
    yield from _workspace_files(agent)
    for text in agent.introspection.prompts:
        yield Source(THE_PROMPT, text)
    for node, texts in prompts_by_node(agent.template).items():
        if _last_name(node) in but_for:
            continue
        for text in texts:
            yield Source(f"the prompt of {node}", text)
    for name, tool in agent.introspection.tools.items():
        yield Source(f"the tool {name}", tool.description)


def _last_name(node: str) -> str:
    """Return a node's own name, without the subgraphs that it lies in."""
    return node.rpartition("/")[2]


def _workspace_files(agent: PreparedAgent) -> Iterator[Source]:
    """Yield the Markdown files of the agent's workspace that may hold instructions."""
    if not agent.arm.workspace:
        return
    root = Path(agent.arm.workspace)
    for file in workspace_files(root):
        if file.suffix.lower() == ".md" and file.stem.casefold() not in _NOT_INSTRUCTIONS:
            yield Source(f"{file.relative_to(root).as_posix()} in the workspace", read_text(file))


def _without_repeats(sources: Sequence[Source]) -> list[Source]:
    """Keep each paragraph only in the first source that has it, and take secrets out.

    A prompt often holds a file, or another prompt.
    """
    seen: set[str] = set()
    kept = []
    for source in sources:
        paragraphs = redact(source.text).split("\n\n")
        fresh = [paragraph for paragraph in paragraphs if fold(paragraph) and fold(paragraph) not in seen]
        seen.update(fold(paragraph) for paragraph in fresh)
        if fresh:
            kept.append(Source(source.name, "\n\n".join(fresh)))
    return kept


def _require_within_limit(sources: Sequence[Source]) -> None:
    size = sum(len(source.text) for source in sources)
    if size > MAX_CHARACTERS:
        longest = max(sources, key=lambda source: len(source.text))
        raise InputError(
            f"The texts to read have {size:,} characters, over the limit of {MAX_CHARACTERS:,} (about 40 pages); the "
            f"longest is {longest.name}. Give --policy one chapter at a time, or --workspace a smaller folder."
        )
