"""A fingerprint of an agent: a hash for each part that decides how it behaves.

A run folder keeps it, so that a changed agent never inherits results, and the refusal can name the part. It starts
with what is known before the first trial, and gains each file and variable that a trial reads.
"""

import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path

from ..evaluators.custom import CustomEvaluator
from ..sandbox.agent import PreparedAgent, is_factory
from ..sandbox.arm import Arm, origin_of
from ..sandbox.reads import reads_since_import
from ..schema.base import digest
from ..schema.results import ArmRecord
from .file_hashes import HASH_LENGTH, READ_KINDS, hash_now, hash_of_file, hashes_of_reads
from .held_data import GRAPH, UUID_PATTERN, HeldData
from .sources import source_hashes

_PARTS = {
    "source": "source files",
    "prompts": "prompts",
    "models": "model settings",
    GRAPH: "nodes, or the values that they hold",
    "value": "values",
    "texts": "texts",
    "environment": "environment variables",
    "file": "files",
    "folder": "folders, which have other files",
    "config": "config",
    "context": "context",
    "store": "starting Store",
    "thread": "starting thread (if the real one has gone on since, --before-turn takes it as it was)",
    "workspace": "workspace",
    "settings": "Arm's settings",
}
"""A fingerprint's keys are these, some with `:NAME` after them."""
_WATCHED_FROM = "watched"
"""The key that says from when the agent's reads were noted: its `import`, or its `trials`. Release 2 lacks it."""
_SAME_IN_RELEASE_2 = {"source", "workspace", "thread"}
_NOT_SETTINGS = {"name", "agent", "config", "context", "workspace", "store", "store_namespaces", "live_tools"}
_NOT_SETTINGS |= {"turn_timeout"}  # a turn that ran out of time is played again
_NOT_SETTINGS |= {"thread", "checkpointer", "before_turn"}  # the copy counts, wherever it came from
_MOST_NAMED = 5

_before_runs: dict[tuple[str, str], str] = {}
"""By its key and the hash that a run left it with, the hash of a value before any run of this process changed it."""


def fingerprint_of(agent: PreparedAgent, workspace: Mapping[str, Path]) -> dict[str, str]:
    """Make the fingerprint. `workspace` has the files that each trial starts with, by their paths inside it."""
    arm, data = agent.deployed or agent.arm, HeldData()
    parts = _as_set_up(_held_by(agent, data))
    parts["texts"] = digest(sorted(data.texts))
    parts["prompts"] = data.hash(sorted(set(agent.introspection.prompts)))
    records = [(item.namespace, UUID_PATTERN.sub("", item.key), item.value) for item in agent.initial_store.records()]
    parts["store"] = digest(sorted(map(data.hash, records)))
    if agent.thread:
        parts["thread"] = digest(agent.thread.record.id, agent.thread.record.checkpoint)
    parts |= _by_name("source", source_hashes(data.source_files))
    files = [(name.partition("/")[0], digest(name, hash_of_file(file))) for name, file in workspace.items()]
    parts |= _by_name("workspace", files)
    parts = {name: value[:HASH_LENGTH] for name, value in parts.items()}

    reads = reads_since_import() if origin_of(arm) else None
    parts[_WATCHED_FROM] = "import" if reads else "trials"
    if reads:
        parts |= hashes_of_reads(reads)
    return dict(sorted(parts.items()))


def _held_by(agent: PreparedAgent, data: HeldData) -> dict[str, str]:
    """Hash the data that the agent holds, and that its Arm gives it."""
    arm = agent.deployed or agent.arm
    parts = data.hashes([arm.agent, agent.template if is_factory(arm.agent) else None])
    config = {key: value for key, value in (arm.config or {}).items() if key != "callbacks"}
    settings = {one.name: getattr(arm, one.name) for one in fields(Arm) if one.name not in _NOT_SETTINGS}
    given = HeldData()  # an id that the user gives, such as a user's, is meant
    parts["config"] = given.hash(config, exactly=True)
    parts["context"] = given.hash(arm.context, exactly=True)
    parts["settings"] = given.hash(settings, exactly=True)
    data.source_files |= given.source_files
    return parts


def _as_set_up(parts: Mapping[str, str]) -> dict[str, str]:
    return {key: _before_runs.get((key, value), value) for key, value in parts.items()}


@contextmanager
def noting_own_changes(agents: Iterable[PreparedAgent], evaluators: Iterable[CustomEvaluator]) -> Iterator[None]:
    """Note how agents and evaluators change their own data meanwhile, as with a counter. That makes no new agent."""
    agents, evaluators = list(agents), list(evaluators)

    def hash_all() -> list[dict[str, str]]:
        of_agents = [_held_by(agent, HeldData()) for agent in agents]
        return [*of_agents, *(HeldData().hashes(evaluator.function) for evaluator in evaluators)]

    at_start = hash_all()
    try:
        yield
    finally:
        for before, after in zip(at_start, hash_all(), strict=True):
            as_set_up = _as_set_up(before)
            for key, value in after.items():
                if key in before and before[key] != value:
                    _before_runs[key, value] = as_set_up[key]


def _by_name(part: str, hashes: Sequence[tuple[str, str]]) -> dict[str, str]:
    grouped = defaultdict(list)
    for name, value in hashes:
        grouped[f"{part}:{name}"].append(value)
    return {name: digest(sorted(values)) for name, values in grouped.items()}


def is_comparable(record: ArmRecord) -> bool:
    """Whether the arm has a fingerprint of today's kind, by which a change can be ruled out."""
    return _WATCHED_FROM in record.fingerprint


def reads_in(record: ArmRecord) -> dict[str, str]:
    """Return the parts of the arm's fingerprint that name a file, a folder or a variable."""
    if not is_comparable(record):
        return {}
    return {key: value for key, value in record.fingerprint.items() if key.partition(":")[0] in READ_KINDS}


def changes(old: ArmRecord, new: ArmRecord) -> list[str]:
    """Say in words how the agent differs. Fingerprints are compared where both have one."""
    parts = {"models": "models", "tools": "tools", "live_tools": "live_tools", "remote": "deployed graph"}
    found = [what for name, what in parts.items() if getattr(old, name) != getattr(new, name)]
    if old.fingerprint and new.fingerprint:
        found += _described(_differing_keys(old, new))
    elif old.setup != new.setup and not old.fingerprint and not new.fingerprint:
        found.append("prompt, context or workspace")
    if not found:
        return []
    return [f"{new.name!r} changed in its {'; its '.join(found)}"]


def _differing_keys(old: ArmRecord, new: ArmRecord) -> set[str]:
    compared = set(_PARTS) - set(READ_KINDS)
    if not (is_comparable(old) and is_comparable(new)):
        compared = _SAME_IN_RELEASE_2
    elif old.fingerprint[_WATCHED_FROM] == new.fingerprint[_WATCHED_FROM] == "import":
        # Its values come from what it was seen to read, or by chance. A text may also come from a server.
        compared -= {GRAPH, "value"}
    else:
        compared -= {"texts"}
    differing = set()
    for key, _ in old.fingerprint.items() ^ new.fingerprint.items():
        if key.partition(":")[0] in compared:
            differing.add(key)
    for key, then in reads_in(old).items():
        now = new.fingerprint.get(key) or hash_now(key)
        if not set(now.split()) <= set(then.split()):
            differing.add(key)
    return differing


def _described(keys: set[str]) -> list[str]:
    named = sorted(key.partition(":")[::2] for key in keys)
    phrases = []
    for part, what in _PARTS.items():
        names = [name for kind, name in named if kind == part]
        if names == [""]:
            phrases.append(what)
        elif names:
            more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
            phrases.append(f"{what} ({', '.join(names[:_MOST_NAMED])}{more})")
    return phrases


def fingerprint_of_evaluator(evaluator: CustomEvaluator) -> str:
    """Return a hash of its source and, after a dot, one of all that it uses: helpers, and values such as a limit."""
    source = ""
    with suppress(OSError, TypeError):
        source = inspect.getsource(evaluator.function)
    data = HeldData()
    values = _as_set_up(data.hashes(evaluator.function))
    files = sorted(source_hashes(data.source_files))
    return f"{digest(source, evaluator.pass_at)[:8]}.{digest(values, files)[:8]}"
