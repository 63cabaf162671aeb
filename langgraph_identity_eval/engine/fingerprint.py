"""A fingerprint of an agent: a hash for each part that decides how it behaves.

A run folder keeps it, so that a changed agent never inherits results, and the refusal can name the part.
"""

import hashlib
import inspect
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from .._util.redaction import is_dotenv, redact
from ..evaluators.custom import CustomEvaluator
from ..sandbox.agent import PreparedAgent, is_factory
from ..sandbox.arm import Arm
from ..schema.base import digest
from ..schema.results import ArmRecord
from .sources import source_hash, source_hashes
from .value_hashing import UUID_PATTERN, ValueHasher

_PARTS = {
    "source": "source files",
    "prompts": "prompts",
    "models": "model settings",
    "graph": "nodes, or the values that they hold",
    "environment": "environment variables",
    "file": "files that its code reads",
    "config": "config",
    "context": "context",
    "store": "starting Store",
    "thread": "starting thread (if the real one has gone on since, --before-turn takes it as it was)",
    "workspace": "workspace",
    "settings": "Arm's settings",
}
"""A fingerprint's keys are these, some with `:NAME` after them."""
_NOT_SETTINGS = {"name", "agent", "config", "context", "workspace", "store", "store_namespaces", "live_tools"}
_NOT_SETTINGS |= {"turn_timeout"}  # a turn that ran out of time is played again
_NOT_SETTINGS |= {"thread", "checkpointer", "before_turn"}  # the copy counts, wherever it came from
_TOOL_OUTPUT = {"identity-runs", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".langgraph_api", ".DS_Store"}
_REPORT_SIGNS = (b'<testsuites name="identity-eval"', b" identity-eval: ", b"scenario,arm,repeat,", b"turn_id,run_id,")
_LENGTH = 16


def fingerprint_of(agent: PreparedAgent, workspace: Mapping[str, Path]) -> dict[str, str]:
    """`workspace` has the files that each trial starts with, by their paths inside it."""
    arm, hasher = agent.deployed or agent.arm, ValueHasher()
    records = [(item.namespace, UUID_PATTERN.sub("", item.key), item.value) for item in agent.initial_store.records()]
    built = is_factory(arm.agent)
    parts = {
        "graph": hasher.hash([arm.agent, agent.template if built else None], just_built=built),
        "prompts": hasher.hash(sorted(set(agent.introspection.prompts)), just_built=built),
        "config": hasher.hash({key: value for key, value in (arm.config or {}).items() if key != "callbacks"}),
        "context": hasher.hash(arm.context),
        "store": digest(sorted(map(hasher.hash, records))),
        "settings": hasher.hash({f.name: getattr(arm, f.name) for f in fields(Arm) if f.name not in _NOT_SETTINGS}),
    }
    if agent.thread:
        parts["thread"] = digest(agent.thread.record.id, agent.thread.record.checkpoint)
    parts["models"] = digest(hasher.models)
    parts |= {f"environment:{name}": digest(redact(os.environ[name])) for name in hasher.variables}
    parts |= _by_name("file", [(file.name, _file_hash(file)) for file in hasher.data_files])
    parts |= _by_name("source", source_hashes(hasher.source_files))
    parts |= _by_name("workspace", [(n.partition("/")[0], digest(n, _file_hash(f))) for n, f in workspace.items()])
    return {name: value[:_LENGTH] for name, value in sorted(parts.items())}


def without_our_output(files: Mapping[str, Path]) -> dict[str, Path]:
    """A workspace without the run folders, reports and logs in it, which every run changes."""
    runs = tuple(name.removesuffix("run.json") for name, file in files.items() if _is_manifest(file))
    streams = []
    for descriptor in (1, 2):
        with suppress(OSError):
            streams.append(os.fstat(descriptor))
    return {
        name: file
        for name, file in files.items()
        if not name.startswith(tuple(filter(None, runs)))
        and not ("" in runs and name.partition("/")[0] in ("run.json", "trials.jsonl", "attachments", ".lock"))
        and _TOOL_OUTPUT.isdisjoint(name.split("/"))
        and not _is_report(file)
        and not any(os.path.samestat(file.stat(), stream) for stream in streams)
    }


def _head(file: Path, length: int) -> bytes:
    with file.open("rb") as opened:
        return opened.read(length)


def _is_manifest(file: Path) -> bool:
    return file.name == "run.json" and b'"arms"' in _head(file, 20)


def _is_report(file: Path) -> bool:
    if file.suffix == ".html":
        return b'<meta name="generator" content="identity-eval">' in _head(file, 400)
    return file.suffix in (".xml", ".md", ".csv") and any(sign in _head(file, 80) for sign in _REPORT_SIGNS)


def _file_hash(file: Path) -> str:
    if is_dotenv(file):  # a new key is no new agent
        return digest(redact(file.read_text(encoding="utf-8-sig", errors="replace")))
    return source_hash(file) if file.suffix == ".py" else hashlib.sha256(file.read_bytes()).hexdigest()


def _by_name(part: str, hashes: Sequence[tuple[str, str]]) -> dict[str, str]:
    grouped = defaultdict(list)
    for name, value in hashes:
        grouped[f"{part}:{name}"].append(value)
    return {name: digest(sorted(values)) for name, values in grouped.items()}


def changes(old: ArmRecord, new: ArmRecord) -> list[str]:
    """How the agent differs, in words. Fingerprints are compared where both have one."""
    parts = {"models": "models", "tools": "tools", "live_tools": "live_tools", "remote": "deployed graph"}
    found = [what for name, what in parts.items() if getattr(old, name) != getattr(new, name)]
    if old.fingerprint and new.fingerprint:
        differing = {key.partition(":")[::2] for key, _ in old.fingerprint.items() ^ new.fingerprint.items()}
        for part, what in _PARTS.items():
            if names := sorted(name for kind, name in differing if kind == part):
                more = f" and {len(names) - 5} more" if len(names) > 5 else ""
                found.append(f"{what} ({', '.join(names[:5])}{more})" if names[0] else what)
    elif old.setup != new.setup and not old.fingerprint and not new.fingerprint:
        found.append("prompt, context or workspace")
    return [f"{new.name!r} changed in its {'; its '.join(found)}"] if found else []


def fingerprint_of_evaluator(evaluator: CustomEvaluator) -> str:
    """A hash of its source and, after a dot, one of all that it uses: helpers, and values such as a limit."""
    source = ""
    with suppress(OSError, TypeError):
        source = inspect.getsource(evaluator.function)
    return f"{digest(source, evaluator.pass_at)[:8]}.{ValueHasher().hash(evaluator.function)[:8]}"
