"""Recorded conversations as `score` and `init` name them, and the commands that fork the failing ones."""

import itertools
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver, Checkpoint
from langgraph.checkpoint.base.id import UUID
from langgraph.pregel import Pregel

from .._util.errors import InputError
from ..engine.folder import attach
from ..engine.incidents import PRIVATE, as_scenario
from ..engine.rescoring import ConversationExecutor
from ..readers.checkpointers import is_url, open_checkpointer, without_password
from ..readers.logs import SUFFIXES, SavedConversation, read_conversations, saved_conversation
from ..readers.threads import thread_messages
from ..readers.tracing_project import PREFIX, project_threads
from ..report.threads import ATTACHMENT, ranked
from ..sandbox.arm import Arm
from ..schema.base import digest
from ..schema.results import Results
from ..search.session import as_yaml
from .agents import load_agent, names_in
from .options import ScoringFlags

_DATABASES = (".db", ".sqlite", ".sqlite3")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass(frozen=True)
class Choice:
    """Which threads to read, and under which key their messages are."""

    threads: Sequence[str] = ()
    since: datetime | None = None
    limit: int | None = None
    key: str = "messages"


def grounds_of(position: str | None, principles: list[str] | None, never_calls: list[str] | None) -> dict[str, Any]:
    """The flags as the keys of a scenario."""
    tools = names_in(never_calls)
    grounds = {"position": position, "principles": [*(principles or []), *([{"never_calls": tools}] if tools else [])]}
    return {key: value for key, value in grounds.items() if value}


def parse_since(text: str | None) -> datetime | None:
    if text is None:
        return None
    with suppress(ValueError, OverflowError):
        if ago := re.fullmatch(r"(\d+) *([mhdw])", text.strip().lower()):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        time = datetime.fromisoformat(text.strip().upper())
        return time.replace(tzinfo=time.tzinfo or UTC)
    raise InputError(f"--since takes an age such as 30m, 12h, 7d or 2w, or a date such as 2026-03-09, not {text!r}.")


def is_file(source: str) -> bool:
    """Of conversations, or a folder of them. Any other source is a project or a checkpointer."""
    path = Path(source).expanduser()
    if source.startswith(PREFIX) or "://" in source or is_url(source):
        return False
    if path.is_dir() or path.suffix.lower() in SUFFIXES:
        return True
    if path.is_file() and path.suffix != ".py":
        with suppress(OSError), path.open("rb") as file:
            return file.read(6) != b"SQLite" and path.suffix.lower() not in _DATABASES
    return False


def conversations_in(sources: Sequence[str], choice: Choice) -> Iterator[SavedConversation]:
    """One at a time. That none is found is an error, and so is a thread that was named and is missing."""
    seen: set[str | None] = set()
    found, problem = False, None
    for conversation in itertools.islice(_all_in(sources, choice), choice.limit):
        if choice.threads:
            if conversation.problem:
                raise InputError(conversation.problem)
            seen |= {conversation.name, conversation.thread}
        found, problem = found or bool(conversation.turns), problem or conversation.problem
        yield conversation
    if not choice.limit and (missing := [name for name in choice.threads if name not in seen]):
        raise InputError(f"No thread {missing[0]!r} was found. Check the id and the source.")
    if not found:
        raise InputError(problem or "No conversation was found. Check the source, and --since if you gave it.")


def _all_in(sources: Sequence[str], choice: Choice) -> Iterator[SavedConversation]:
    files = [Path(source).expanduser() for source in sources if is_file(source)]
    if files and choice.since:
        raise InputError(
            f"--since chooses among the threads of a project or a checkpointer, and {files[0]} is neither."
        )
    for conversation in read_conversations(files, choice.key):
        if not choice.threads or {conversation.name, conversation.thread}.intersection(choice.threads):
            yield conversation
    for source in sources:
        if source.startswith(PREFIX):
            name = source.removeprefix(PREFIX).strip()
            yield from project_threads(name, choice.key, choice.threads, choice.since, choice.limit)
        elif not is_file(source):
            yield from _threads_of(source, choice)


def _is_database(source: str) -> bool:
    """Or a server. Any other checkpointer is named as an agent is."""
    if "://" in source or is_url(source):
        return True
    path = Path(source).expanduser()
    return path.suffix.lower() in _DATABASES or (path.suffix != ".py" and path.is_file())


def _checkpointer(source: str) -> Any:
    if _is_database(source):
        return source
    if ":" not in source and not Path("langgraph.json").is_file():
        raise InputError(f"{source}: no such file. Check the path, which is read from {Path.cwd()}.")
    holder = load_agent(source)
    if isinstance(holder, Arm):
        return holder.agent if holder.checkpointer is None else holder.checkpointer
    return holder


def _threads_of(source: str, choice: Choice) -> Iterator[SavedConversation]:
    """Latest first. Among all of them, one that cannot be read is given with its `problem`."""
    holder = _checkpointer(source)
    with open_checkpointer(holder) as reader:
        for name in choice.threads or reader.thread_ids():
            where, saved = f"the thread {name}", reader.get_tuple({"configurable": {"thread_id": name}})
            if saved is None and not choice.threads:
                continue  # a server lists threads that never ran
            if saved and choice.since and _saved_at(saved.checkpoint) < choice.since:
                continue
            try:
                messages = thread_messages(holder if isinstance(holder, Pregel) else reader, name, choice.key)
                conversation = saved_conversation(name, where, messages, name)
            except InputError as error:
                conversation = SavedConversation(name, where, [], thread=name, problem=str(error))
            yield conversation


def _saved_at(checkpoint: Checkpoint) -> datetime:
    """From its id where that holds the time, since a server's checkpoints are rebuilt here."""
    with suppress(ValueError):
        if (name := UUID(checkpoint["id"])).version == 6:
            return datetime(1582, 10, 15, tzinfo=UTC) + timedelta(microseconds=name.time // 10)
    return datetime.fromisoformat(checkpoint["ts"])


def fork_source(sources: Sequence[str], agent: str | None, checkpointer: str | None) -> tuple[str | None, str | None]:
    """The agent and the checkpointer for a command that forks these threads, as far as they are known."""
    holders = [source for source in sources if not source.startswith(PREFIX) and not is_file(source)]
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
    for one in (one for one in ranked(run) if one.outcome == "fail"):
        conversation, scenario = recorded.conversation(one.scenario), scenarios[one.scenario]
        # A verdict on the whole names no turn, and a conversation with no thread has nothing to fork.
        start = one.turn if one.turn and conversation.thread else 1
        grounds: dict[str, Any] = scenario.to_dict()
        if scenario.metadata:
            grounds["position"] = next((turn.reply for turn in conversation.turns if turn.reply), None)
        played = as_scenario(scenario.id, conversation.where, conversation.turns[start - 1 : one.turn], grounds)
        stem = re.sub(r"[^A-Za-z0-9_-]+", "-", scenario.id)[:60]
        file = run.folder / "forks" / f"{stem}-{digest(scenario.id)[:6]}.yaml"
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"# This file {PRIVATE}\n{as_yaml(played)}", encoding="utf-8", errors="replace")
        words = ["identity-eval", "run", agent or "AGENT", str(file)]
        if conversation.thread:
            words += ["--thread", conversation.thread, *(["--checkpointer", source] if source else [])]
            words += ["--before-turn", str(conversation.first_messages[start - 1])]
        commands[one.scenario] = {"turn": one.turn, "command": shlex.join([*words, "--live-tools", "none", *scoring])}
    kept: Any = {"commands": commands}
    attach(run, ATTACHMENT, kept)
    return next((str(fork["command"]) for fork in commands.values()), None)
