"""Hashes of what an agent reads: files, the names in folders, and environment variables."""

import functools
import hashlib
import io
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dotenv import dotenv_values

from .._util.redaction import is_dotenv, is_plain_setting, names_a_secret, redact
from ..sandbox.reads import ALL_VARIABLES, Reads, Signature, signature_of, variable_names
from ..schema.base import digest
from .sources import source_hash

HASH_LENGTH = 16
READ_KINDS = ("file", "folder", "environment")
"""The parts of a fingerprint that name something which can be read again."""

_ABSENT = "absent"
_UNSTEADY = "changed-while-in-use"
_LARGEST_READ = 200_000_000
_TOOL_OUTPUT = {"identity-runs", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".langgraph_api", ".DS_Store"}
_REPORT_SIGNS = (b'<testsuites name="identity-eval"', b" identity-eval: ", b"scenario,arm,repeat,", b"turn_id,run_id,")


def hashes_of_reads(reads: Reads) -> dict[str, str]:
    """Return a part of the fingerprint for each thing that was read."""
    parts = {}
    for file, signature in list(reads.files.items()):
        # A file that the agent keeps, such as a cache, counts as the agent left it.
        is_steady = file in reads.written or signature_of(file) == signature
        parts[f"file:{_name_of(file)}"] = _hash_of_path(file) if is_steady else _UNSTEADY
    for folder in list(reads.folders):
        parts[f"folder:{_name_of(folder)}"] = _hash_of_listing(folder)
    for name, first_value in list(reads.variables.items()):
        # Both values count where the agent has set it since, as `load_dotenv` does.
        values = {first_value, os.environ.get(name)} if name in reads.assigned else {first_value}
        hashes = {_hash_of_variable(name, value) for value in values}
        parts[f"environment:{name}"] = " ".join(sorted(hashes))
    return parts


def hash_now(key: str) -> str:
    """Read again what a key from `hashes_of_reads` names, and return its hash."""
    kind, _, name = key.partition(":")
    if kind == "environment":
        return _hash_of_variable(name, os.environ.get(name))
    path = Path(name).expanduser().absolute()
    if kind == "folder":
        return _hash_of_listing(path)
    return _hash_of_path(path)


def _name_of(path: Path) -> str:
    """Name a path so that the project can be moved."""
    if path.is_relative_to(Path.cwd()):
        name = path.relative_to(Path.cwd()).as_posix()
        return f"./{name}" if name.startswith("~") else name
    if path.is_relative_to(Path.home()):
        return f"~/{path.relative_to(Path.home()).as_posix()}"
    return path.as_posix()


def _hash_of_variable(name: str, value: str | None) -> str:
    """Hash an environment variable's value, without any credential in it."""
    if name == ALL_VARIABLES:
        return digest(variable_names())[:HASH_LENGTH]
    if value and is_plain_setting(name, value):
        return digest(value)[:HASH_LENGTH]
    if names_a_secret(name, surely=True) and " " not in (value or ""):  # a new key makes no new agent
        return "secret"
    if value is None:
        return _ABSENT
    if " " not in value:  # no prompt, but perhaps a URL with a password
        value = redact(value)
    return digest(value)[:HASH_LENGTH]


def _hash_of_path(path: Path) -> str:
    """Hash what is at the path, or say in a word why there is nothing to hash. A huge file counts by its signature."""
    signature = signature_of(path)
    if signature is None:
        return _ABSENT
    if not path.is_file():
        return "present"
    if signature[0] > _LARGEST_READ:
        return digest(signature)[:HASH_LENGTH]
    try:
        of_file = _hash_of_version(path, signature, path.stat().st_ctime_ns)
    except OSError:
        return "unreadable"
    # While a SQLite database is open, its latest changes may be only in the log beside it.
    log = path.with_name(f"{path.name}-wal")
    log_size, _ = signature_of(log) or (0, 0)
    if not log_size:
        return of_file
    return digest(of_file, _hash_of_path(log))[:HASH_LENGTH]


@functools.lru_cache(maxsize=4096)
def _hash_of_version(file: Path, signature: Signature, changed_ns: int) -> str:
    """Hash a file once for as long as it stays the same, since it is asked for after every trial."""
    return hash_of_file(file)[:HASH_LENGTH]


def hash_of_file(file: Path) -> str:
    """Hash a file's content, without the comments of Python code or the credentials of a `.env` file."""
    if is_dotenv(file):
        return _hash_of_dotenv(file.read_text(encoding="utf-8-sig", errors="replace"))
    if file.suffix == ".py":
        return source_hash(file)
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _hash_of_dotenv(text: str) -> str:
    """Hash the text of a `.env` file without its credentials, but with the settings that are only named like one."""
    settings = []
    for name, value in dotenv_values(stream=io.StringIO(text), interpolate=False).items():
        if value and is_plain_setting(name, value):
            settings.append((name, value))
    return digest(redact(text), settings)


def _hash_of_listing(folder: Path) -> str:
    """Hash the names in a folder, without those that a run or a developer's tools leave there."""
    try:
        entries = list(folder.iterdir())
        files = without_our_output({entry.name: entry for entry in entries if entry.is_file()})
    except OSError:
        return _ABSENT
    names = set(files)
    for entry in entries:
        is_ours = entry.name in _TOOL_OUTPUT or entry.name == "__pycache__" or signature_of(entry / "run.json")
        if entry.is_dir() and not is_ours:
            names.add(entry.name)
    return digest(sorted(names))[:HASH_LENGTH]


def without_our_output(files: Mapping[str, Path]) -> dict[str, Path]:
    """Return the files without the run folders, reports and logs among them, which every run changes."""
    run_folders = [name.removesuffix("run.json") for name, file in files.items() if _is_manifest(file)]
    inner_runs = tuple(folder for folder in run_folders if folder)
    top_is_a_run = "" in run_folders
    run_files = ("run.json", "trials.jsonl", "attachments", ".lock") if top_is_a_run else ()
    kept = {}
    for name, file in files.items():
        parts = name.split("/")
        if name.startswith(inner_runs) or parts[0] in run_files or not _TOOL_OUTPUT.isdisjoint(parts):
            continue
        if not _is_report(file) and not _is_our_log(file):
            kept[name] = file
    return kept


def _is_our_log(file: Path) -> bool:
    """Whether this process's output goes to the file."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(file.stat(), os.fstat(descriptor)):
                return True
    return False


def _head(file: Path, length: int) -> bytes:
    with file.open("rb") as opened:
        return opened.read(length)


def _is_manifest(file: Path) -> bool:
    """Whether the file is the `run.json` of a run folder."""
    return file.name == "run.json" and b'"arms"' in _head(file, 20)


def _is_report(file: Path) -> bool:
    """Whether the file is a report that this package wrote."""
    if file.suffix == ".html":
        return b'<meta name="generator" content="identity-eval">' in _head(file, 400)
    return file.suffix in (".xml", ".md", ".csv") and any(sign in _head(file, 80) for sign in _REPORT_SIGNS)
