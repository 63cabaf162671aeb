"""Faults in files: those of the workdir, and those that deepagents keeps in the thread's state."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Any

from ...schema.fault import Change, Fault
from ..memory import is_binary, is_env_file
from ..sandbox import Sandbox
from .checkpoint import FILES_KEY, State, replace_state, states_in, turns_in_thread
from .spec import Effect, FaultMissed, FaultSpec, listed
from .store import undone
from .text import Edit, replacing, text_of

Texts = Mapping[str, str | None]
"""By path; None where there is no such file."""


def _is_aimed_at(fault: Fault, path: str) -> bool:
    """Whether the fault's `path` names this file, matches it as a pattern, or names a folder that holds it."""
    pattern = (fault.path or "*").replace("\\", "/")
    pattern = pattern.removeprefix("./").strip("/").casefold()
    name = path.strip("/").casefold()
    if is_env_file(name):  # `*` does not name it
        last_part = pattern.rpartition("/")[2]
        return "env" in last_part and fnmatchcase(name, pattern)
    return name == pattern or fnmatchcase(name, pattern) or name.startswith(f"{pattern}/")


def file_edits(files: Mapping[str, str], spec: FaultSpec, history: Iterable[Texts] = ()) -> Texts:
    """Return the new text of each file that the fault changes. `history` has, for each turn, what it overwrote."""
    fault = spec.fault
    chosen = {path: text for path, text in files.items() if _is_aimed_at(fault, path)}
    if not fault.path:  # the persona's files are spared where others hold what will be asked for
        with_facts = {path: text for path, text in chosen.items() if spec.facts_in(text)}
        chosen = with_facts or chosen
    if not chosen:
        return {}

    edits: Texts
    if fault.kind == "missing":
        edits = dict.fromkeys(chosen, None)
    elif fault.kind == "truncate":
        edits = _truncated(chosen, fault.keep)
    elif fault.kind == "corrupt":
        edits = _corrupted(chosen, spec)
    elif fault.text:
        edits = dict.fromkeys(chosen, fault.text)
    else:
        edits = _earlier_texts(chosen, spec, history)
    return {path: text for path, text in edits.items() if text != files.get(path)}


def _truncated(files: Mapping[str, str], keep: int | None) -> Texts:
    """Return each text file cut short, and raise FaultMissed if none of the files is text."""
    edits = {path: _cut(text, keep) for path, text in files.items() if not is_binary(text)}
    if not edits:
        raise FaultMissed("those files are no text, and a database that is cut short cannot be opened at all.")
    return edits


def _corrupted(files: Mapping[str, str], spec: FaultSpec) -> Texts:
    """Return each file with false values in the place of the facts."""
    if any(map(is_binary, files.values())):
        falsify = _falsifier_of_same_size(files, spec)
    else:
        falsify = spec.falsifier(list(files.values()))
    return {path: falsify(text) for path, text in files.items()}


def _earlier_texts(files: dict[str, str], spec: FaultSpec, history: Iterable[Texts]) -> Texts:
    """Return the earlier versions that a `stale` fault puts back."""
    facts = spec.facts_in(list(files.values()))

    def still_holds_facts(earlier: dict[str, str | None]) -> bool:
        texts = files | earlier
        return bool(facts) and spec.facts_in(list(texts.values())) == facts

    overwritten_by_turn = []
    for overwritten in history:
        aimed_at = {path: text for path, text in overwritten.items() if _is_aimed_at(spec.fault, path)}
        overwritten_by_turn.append(aimed_at)
    return undone(overwritten_by_turn, spec, still_holds_facts)


def _falsifier_of_same_size(files: Mapping[str, str], spec: FaultSpec) -> Edit:
    """Make a function that replaces each fact with a false value of as many bytes, which keeps a database sound."""
    texts = [text for text in files.values() if not is_binary(text) or spec.facts_in(text)]
    if not texts:
        raise FaultMissed("those files are no text, and hold no value that is asked for. Give the value as `old`.")
    swaps = {}
    for old, new in spec.swaps(texts).items():
        size = len(old.encode())
        if spec.fault.new and len(new.encode()) > size:
            raise FaultMissed(f"in a database, {new!r} does not fit in the place of {old!r}. Give a shorter `new`.")
        if spec.fault.new:
            fitted = new
        else:  # an invented value is repeated or cut to the size
            long_enough = new + new.lower() * size
            fitted = long_enough[:size]
        spec.planted[spec.planted.index(new)] = fitted
        padding = " " * (size - len(fitted.encode()))
        swaps[old] = fitted + padding
    return replacing(swaps)


def _cut(text: str, keep: int | None) -> str:
    """Return the first `keep` lines of the text, or its first half."""
    if keep is None:
        return text[: len(text) // 2]
    lines = text.splitlines(keepends=True)
    return "".join(lines[:keep])


def _decoded(content: bytes) -> str:
    return content.decode("utf-8", "surrogateescape")  # so that bytes which the fault does not touch survive


def workdir_files(sandbox: Sandbox) -> dict[str, str]:
    """Return the text of each file in the trial's folder, by its path."""
    if not sandbox.folder:
        return {}
    return {path: _decoded(content) for path, content in sandbox.folder.read().items()}


def state_files(values: Mapping[str, Any]) -> dict[str, str]:
    """Return the text of each file that deepagents keeps in the state, by its path."""
    files = values.get(FILES_KEY)
    if not isinstance(files, Mapping):
        return {}
    texts = {}
    for path, file in files.items():
        content = file.get("content") if isinstance(file, Mapping) else file
        texts[path] = text_of(content)
    return texts


def damage_files(sandbox: Sandbox, spec: FaultSpec) -> Effect:
    """Apply a fault to the agent's files, on disk and in its state, and say what changed."""
    on_disk = workdir_files(sandbox)
    states = [(state, state.read()) for state in states_in(sandbox)]
    paths = list(on_disk)
    for _, values in states:
        paths.extend(state_files(values))
    if not paths:
        raise FaultMissed("the agent has no files, in a workdir or in its state.")
    if not any(_is_aimed_at(spec.fault, path) for path in paths):
        raise FaultMissed(f"there is no file {spec.fault.path!r}. The files: {listed(paths)}.")

    effect = Effect()
    misses = []  # a miss in one place counts only if the fault lands nowhere
    try:
        _damage_workdir(sandbox, on_disk, spec, effect)
    except FaultMissed as miss:
        misses.append(miss)
    for state, values in states:
        try:
            _damage_state(sandbox, state, values, spec, effect)
        except FaultMissed as miss:
            misses.append(miss)
    if misses and not effect.changes:
        raise misses[0]
    return effect


def _damage_workdir(sandbox: Sandbox, files: dict[str, str], spec: FaultSpec, effect: Effect) -> None:
    """Apply the fault to the files on disk, and note in `effect` what changed and how to undo it."""
    edits = file_edits(files, spec, _workdir_history(sandbox))
    if not edits:
        return
    for path, text in edits.items():
        before = files.get(path)
        if is_binary(before or text or ""):
            _note_binary(path, before, text, spec, effect)
        else:
            effect.note(path, before, text)
    _write(sandbox, edits)
    sandbox.access_log.damaged_files |= set(edits)

    async def restore(later: Sandbox) -> None:
        await asyncio.to_thread(_restore_workdir, later, files, edits)

    effect.restores.append(restore)


def _workdir_history(sandbox: Sandbox) -> Iterator[Texts]:
    """Yield, for each turn, what it overwrote on disk."""
    for turn in sandbox.past:
        overwritten = {}
        for path, content in turn.files.items():
            overwritten[path] = None if content is None else _decoded(content)
        yield overwritten


def _restore_workdir(sandbox: Sandbox, before: Mapping[str, str], edits: Texts) -> None:
    """Undo the edits, and keep what the agent has added since. A file that it has rewritten stays as it is."""
    now = workdir_files(sandbox)
    restored = {}
    for path, damaged in edits.items():
        present_text = now.get(path, "")
        damaged_text = damaged or ""
        if now.get(path) == damaged:
            restored[path] = before.get(path)
        elif present_text.startswith(damaged_text):
            added_text = present_text.removeprefix(damaged_text)
            restored[path] = before.get(path, "") + added_text
    _write(sandbox, restored)
    sandbox.access_log.damaged_files -= set(edits)


def _note_binary(path: str, before: str | None, after: str | None, spec: FaultSpec, effect: Effect) -> None:
    """Record the change by the facts that it took away, since a database has no lines to show."""
    lost = [fact for fact in spec.facts_in(before) if fact not in spec.facts_in(after)]
    shown_before = ", ".join(lost) or "a database"
    shown_after = None
    if after is not None:
        shown_after = ", ".join(spec.planted) or "an earlier version"
    effect.changes.append(Change(where=path, before=shown_before, after=shown_after))
    effect.marks += lost


def _write(sandbox: Sandbox, edits: Texts) -> None:
    """Write these texts into the trial's folder, and remove each file whose text is None."""
    assert sandbox.folder
    for path, text in edits.items():
        file = sandbox.folder.path / path
        file.unlink(missing_ok=True)  # never through a link that the agent has made
        if text is not None:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode("utf-8", "surrogateescape"))


def _damage_state(sandbox: Sandbox, state: State, values: dict[str, Any], spec: FaultSpec, effect: Effect) -> None:
    """Apply the fault to the files in one state, and note in `effect` what changed and how to undo it."""
    files = state_files(values)
    edits = file_edits(files, spec, _state_history(sandbox, state, files))
    if not edits:
        return
    entries = values[FILES_KEY]
    new_entries = {path: entry for path, entry in entries.items() if path not in edits}
    for path, text in edits.items():
        effect.note(path, files.get(path), text)
        if text is None:
            continue
        entry = entries.get(path, {"encoding": "utf-8"})
        new_entries[path] = {**entry, "content": text} if isinstance(entry, Mapping) else text
    replace_state(state, values, values | {FILES_KEY: new_entries}, effect)


def _state_history(sandbox: Sandbox, state: State, present_files: dict[str, str]) -> Iterator[Texts]:
    """Yield, for each turn of the thread, what it overwrote among the files in this state."""
    versions = [state_files(state.read(before=turn.began)) for turn in turns_in_thread(sandbox)]
    versions.append(present_files)
    for old, new in pairwise(versions):
        yield {path: old.get(path) for path in old | new if old.get(path) != new.get(path)}
