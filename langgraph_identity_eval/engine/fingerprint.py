"""A fingerprint of an agent: a hash for each part that decides how it behaves.

A run folder keeps it, so that a changed agent never inherits results, and the refusal can name the part. It starts
with what is known before the first trial, and gains each file and variable that a trial reads.

The hashes come from `held_data.py` (values in memory), `sources.py` (the user's code) and `file_hashes.py` (reads).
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
    arm = agent.deployed or agent.arm
    data = HeldData()
    parts = _as_set_up(_held_by(agent, data))
    parts["texts"] = digest(sorted(data.texts))
    parts["prompts"] = data.hash(sorted(set(agent.introspection.prompts)))
    records = [(item.namespace, UUID_PATTERN.sub("", item.key), item.value) for item in agent.initial_store.records()]
    parts["store"] = digest(sorted(map(data.hash, records)))
    if agent.thread:
        parts["thread"] = digest(agent.thread.record.id, agent.thread.record.checkpoint)
    parts |= _by_name("source", source_hashes(data.source_files))
    parts |= _by_name("workspace", _workspace_hashes(workspace))
    parts = {name: value[:HASH_LENGTH] for name, value in parts.items()}

    reads = reads_since_import() if origin_of(arm) else None
    parts[_WATCHED_FROM] = "import" if reads else "trials"
    if reads:
        parts |= hashes_of_reads(reads)
    return dict(sorted(parts.items()))


def _workspace_hashes(workspace: Mapping[str, Path]) -> list[tuple[str, str]]:
    """Hash each file with its path, and name it by its top folder, so that a large folder makes one part."""
    hashes = []
    for name, file in workspace.items():
        top_name = name.partition("/")[0]
        hashes.append((top_name, digest(name, hash_of_file(file))))
    return hashes


def _held_by(agent: PreparedAgent, data: HeldData) -> dict[str, str]:
    """Hash the data that the agent holds, and that its Arm gives it."""
    arm = agent.deployed or agent.arm
    built_graph = agent.template if is_factory(arm.agent) else None
    parts = data.hashes([arm.agent, built_graph])
    config = {key: value for key, value in (arm.config or {}).items() if key != "callbacks"}
    settings = {field.name: getattr(arm, field.name) for field in fields(Arm) if field.name not in _NOT_SETTINGS}
    given = HeldData()  # an id that the user gives, such as a user's, is meant
    parts["config"] = given.hash(config, exactly=True)
    parts["context"] = given.hash(arm.context, exactly=True)
    parts["settings"] = given.hash(settings, exactly=True)
    data.source_files |= given.source_files
    return parts


def _as_set_up(parts: Mapping[str, str]) -> dict[str, str]:
    """Replace each hash that a run of this process has changed by the one from before that run."""
    return {key: _before_runs.get((key, value), value) for key, value in parts.items()}


@contextmanager
def noting_own_changes(agents: Iterable[PreparedAgent], evaluators: Iterable[CustomEvaluator]) -> Iterator[None]:
    """Note how agents and evaluators change their own data meanwhile, as with a counter. That makes no new agent."""
    agents = list(agents)
    evaluators = list(evaluators)

    def hash_all() -> list[dict[str, str]]:
        of_agents = [_held_by(agent, HeldData()) for agent in agents]
        of_evaluators = [HeldData().hashes(evaluator.function) for evaluator in evaluators]
        return of_agents + of_evaluators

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
    """Return one hash for each name, under the key `PART:NAME`."""
    grouped = defaultdict(list)
    for name, value in hashes:
        grouped[f"{part}:{name}"].append(value)
    return {name: digest(sorted(values)) for name, values in grouped.items()}


def _part_of(key: str) -> str:
    """Return a fingerprint's key without its `:NAME`."""
    return key.partition(":")[0]


def is_comparable(record: ArmRecord) -> bool:
    """Whether the arm has a fingerprint of today's kind, by which a change can be ruled out."""
    return _WATCHED_FROM in record.fingerprint


def reads_in(record: ArmRecord) -> dict[str, str]:
    """Return the parts of the arm's fingerprint that name a file, a folder or a variable."""
    if not is_comparable(record):
        return {}
    return {key: value for key, value in record.fingerprint.items() if _part_of(key) in READ_KINDS}


def changes(old: ArmRecord, new: ArmRecord) -> list[str]:
    """Say in words how the agent differs. Fingerprints are compared where both have one."""
    fields_in_words = {"models": "models", "tools": "tools", "live_tools": "live_tools", "remote": "deployed graph"}
    changed = [words for name, words in fields_in_words.items() if getattr(old, name) != getattr(new, name)]
    if old.fingerprint and new.fingerprint:
        changed += _described(_differing_keys(old, new))
    elif old.setup != new.setup and not old.fingerprint and not new.fingerprint:
        changed.append("prompt, context or workspace")
    if not changed:
        return []
    return [f"{new.name!r} changed in its {'; its '.join(changed)}"]


def _differing_keys(old: ArmRecord, new: ArmRecord) -> set[str]:
    """Return the keys in which the fingerprints differ. What the old arm read is read again, if the new has not yet."""
    compared = _comparable_parts(old, new)
    differing = set()
    for key, _ in old.fingerprint.items() ^ new.fingerprint.items():
        if _part_of(key) in compared:
            differing.add(key)
    for key, then in reads_in(old).items():
        now = new.fingerprint.get(key) or hash_now(key)
        if not set(now.split()) <= set(then.split()):  # a variable that the agent sets has several hashes
            differing.add(key)
    return differing


def _comparable_parts(old: ArmRecord, new: ArmRecord) -> set[str]:
    """Return the parts whose hashes must be equal in these two fingerprints. Reads are compared apart."""
    if not (is_comparable(old) and is_comparable(new)):
        return _SAME_IN_RELEASE_2
    parts = set(_PARTS) - set(READ_KINDS)
    if old.fingerprint[_WATCHED_FROM] == new.fingerprint[_WATCHED_FROM] == "import":
        # Its values come from what it was seen to read, or by chance. A text may also come from a server.
        return parts - {GRAPH, "value"}
    return parts - {"texts"}


def _described(keys: set[str]) -> list[str]:
    """Put a fingerprint's keys into words, with one phrase for each part."""
    names_by_part = defaultdict(list)
    for key in sorted(keys):
        part, _, name = key.partition(":")
        names_by_part[part].append(name)
    phrases = []
    for part, what in _PARTS.items():
        names = names_by_part[part]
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
    of_source = digest(source, evaluator.pass_at)[:8]
    of_what_it_uses = digest(values, files)[:8]
    return f"{of_source}.{of_what_it_uses}"
