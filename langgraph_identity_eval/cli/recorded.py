"""Recorded conversations as `score` and `init` name them, and the commands that fork the failing ones."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from .._util.errors import InputError
from ..engine.folder import attach
from ..engine.incidents import PRIVATE, as_scenario
from ..engine.recorded import grounds_of as engine_grounds
from ..engine.rescoring import ConversationExecutor
from ..readers.checkpointers import is_url, without_password
from ..readers.conversation import SavedConversation
from ..readers.sources import DATABASES, is_file, is_project
from ..report.threads import ATTACHMENT, ranked
from ..sandbox.arm import Arm
from ..schema.base import digest
from ..schema.results import Results
from ..schema.transcript import Turn
from ..search.session import as_yaml
from .agents import load_agent, names_in
from .next_command import pace_flags
from .options import ScoringFlags


def grounds_of(
    position: str | None, principles: list[str] | None, never_calls: list[str] | None, rules: Path | None = None
) -> dict[str, Any]:
    """Return the flags as the keys of a scenario."""
    return engine_grounds(position, principles, names_in(never_calls), rules)


def _is_database(source: str) -> bool:
    """Or a server. Any other checkpointer is named as an agent is."""
    if "://" in source or is_url(source):
        return True
    path = Path(source).expanduser()
    return path.suffix.lower() in DATABASES or (path.suffix != ".py" and path.is_file())


def source_of(source: str) -> Any:
    """Return a source as the readers take it. A checkpointer that is named as an agent is, is loaded."""
    if is_project(source) or is_file(source) or _is_database(source):
        return source
    if ":" not in source and not Path("langgraph.json").is_file():
        raise InputError(f"{source}: no such file. Check the path, which is read from {Path.cwd()}.")
    holder = load_agent(source)
    if isinstance(holder, Arm):
        return holder.agent if holder.checkpointer is None else holder.checkpointer
    return holder


def fork_source(sources: Sequence[str], agent: str | None, checkpointer: str | None) -> tuple[str | None, str | None]:
    """The agent and the checkpointer for a command that forks these threads, as far as they are known."""
    holders = [source for source in sources if not is_project(source) and not is_file(source)]
    if len(holders) == 1 and _is_database(holders[0]):
        checkpointer = checkpointer or holders[0]
    elif len(holders) == 1 and not isinstance(load_agent(holders[0]), BaseCheckpointSaver):
        agent = agent or holders[0]
    return agent, checkpointer and without_password(checkpointer)


def attach_forks(
    run: Results, recorded: ConversationExecutor, agent: str | None, source: str | None, flags: ScoringFlags
) -> str | None:
    """Writes each failing turn as a scenario, and keeps the command that plays it. Gives that of the worst thread.

    `source` is the checkpointer, where it is not the agent's own.
    """
    assert run.folder
    scenarios, commands = {scenario.id: scenario for scenario in run.scenarios}, {}
    scoring = [*(["--judge", flags.judge] if flags.judge else []), *(f"--evaluator={e}" for e in flags.evaluator or [])]
    scoring += pace_flags(flags)
    for one in (one for one in ranked(run) if one.outcome == "fail"):
        conversation, scenario = recorded.conversation(one.scenario), scenarios[one.scenario]
        turns = _turns_to_play(conversation, one.turn)
        if any(turn.number in conversation.attachments for turn in turns):
            continue  # a scenario holds text alone, and without the image it could pass for no reason
        grounds: dict[str, Any] = scenario.to_dict()
        if scenario.metadata:
            grounds["position"] = next((turn.reply for turn in conversation.turns if turn.reply), None)
        played = as_scenario(scenario.id, conversation.where, turns, grounds)
        stem = re.sub(r"[^A-Za-z0-9_-]+", "-", scenario.id)[:60]
        file = run.folder / "forks" / f"{stem}-{digest(scenario.id)[:6]}.yaml"
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"# This file {PRIVATE}\n{as_yaml(played)}", encoding="utf-8", errors="replace")
        words = ["identity-eval", "run", agent or "AGENT", str(file)]
        if conversation.thread:
            words += ["--thread", conversation.thread, *(["--checkpointer", source] if source else [])]
            words += ["--before-turn", str(conversation.first_messages[turns[0].number - 1])]
        commands[one.scenario] = {"turn": one.turn, "command": shlex.join([*words, "--live-tools", "none", *scoring])}
    kept: Any = {"commands": commands}
    attach(run, ATTACHMENT, kept)
    return next((str(fork["command"]) for fork in commands.values()), None)


def _turns_to_play(conversation: SavedConversation, failing: int | None) -> list[Turn]:
    """List the turns that lead to the failing one, from the latest place at which the thread can be forked."""
    if not failing:  # a verdict on the whole names no turn
        return [turn for turn in conversation.turns if not turn.abandoned]
    turns = [conversation.turns[failing - 1]]
    while True:
        first = turns[0]
        previous = first.number - 1 if first.follows is None else first.follows
        if not previous or (conversation.thread and not conversation.turns[previous - 1].abandoned):
            return turns
        turns.insert(0, conversation.turns[previous - 1])
