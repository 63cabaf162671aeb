"""The texts in which an agent's rules stand: what its models are really sent, its tools, its files and a policy."""

import contextlib
from collections.abc import Iterator, Sequence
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
from ...sandbox.arm import without_thread
from ...sandbox.memory import workspace_files
from ...schema.scenario import Scenario

MAX_CHARACTERS = 120_000
_GREETING = "Hello."
_HELLO = Scenario.model_validate({"id": "hello", "sessions": [{"steps": [_GREETING]}]})


@dataclass(frozen=True)
class Source:
    name: str
    text: str


class _PromptRecorder(BaseCallbackHandler):
    """Keeps what a model is told, apart from the conversation."""

    run_inline = True

    def __init__(self) -> None:
        self.prompts: list[str] = []

    def on_chat_model_start(self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        told = (str(message.text) for sent in messages for message in sent if message.type not in ("ai", "tool"))
        self.prompts += [text for text in told if text.strip() != _GREETING]


def read_policies(paths: Sequence[Path]) -> list[Source]:
    return _within_limit([Source(path.name, read_text(path.expanduser())) for path in paths])


async def sources_of(config: RunConfig, given: Sequence[Source]) -> tuple[list[Source], str | None]:
    """Greets the agent and each sub-agent in the sandbox. Gives the sources, and why the first broke off."""
    agent = [*config.agents.values()][-1]
    sent, problem = await _prompts_of(config, agent)
    found = [*given, *_files(agent), *(Source("the prompt", text) for text in sent)]
    for name, graph in agent.template.get_subgraphs(recurse=True):  # a greeting reaches only one of them
        with contextlib.suppress(InputError):  # it takes no messages
            inner = await PreparedAgent.of(
                replace(without_thread(agent.arm), agent=graph, live_tools=[], to_input=None, to_reply=None)
            )
            prompts, _ = await _prompts_of(config, inner)
            found += [Source(f"the prompt of {name}", text) for text in prompts]
    found += [Source("a prompt", text) for text in agent.introspection.prompts]
    found += [Source(f"the tool {name}", tool.description) for name, tool in agent.introspection.tools.items()]
    return _within_limit(list(_without_repeats(found))), problem


async def _prompts_of(config: RunConfig, agent: PreparedAgent) -> tuple[list[str], str | None]:
    recorder, settings = _PromptRecorder(), dict(agent.arm.config or {})
    settings["callbacks"] = [recorder, *(settings.get("callbacks") or ())]
    watched = replace(agent, arm=replace(agent.arm, config=settings))
    [transcript] = await play(replace(config, agents={"agent": watched}), _HELLO, "agent")
    return recorder.prompts, transcript.problem.message if transcript.problem else None


def _files(agent: PreparedAgent) -> Iterator[Source]:
    root = Path(agent.arm.workspace) if agent.arm.workspace else None
    for file in workspace_files(root) if root else []:
        if root and file.suffix.lower() == ".md" and file.stem.casefold() not in ("readme", "changelog", "license"):
            yield Source(file.relative_to(root).as_posix(), read_text(file))


def _without_repeats(sources: Sequence[Source]) -> Iterator[Source]:
    """A prompt often holds a file, or another prompt. Each paragraph is read once, under its first source's name."""
    seen: set[str] = set()
    for source in sources:
        fresh = [part for part in redact(source.text).split("\n\n") if fold(part) and fold(part) not in seen]
        seen.update(map(fold, fresh))
        if fresh:
            yield Source(source.name, "\n\n".join(fresh))


def _within_limit(sources: list[Source]) -> list[Source]:
    if (size := sum(len(source.text) for source in sources)) > MAX_CHARACTERS:
        longest = max(sources, key=lambda source: len(source.text))
        raise InputError(
            f"The texts to read have {size:,} characters, over the limit of {MAX_CHARACTERS:,} (about 40 pages); the "
            f"longest is {longest.name}. Give --policy one chapter at a time, or --workspace a smaller folder."
        )
    return sources
