"""Faults in files: those of the workdir, and those that deepagents keeps in the thread's state."""

import asyncio
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Any

from ...schema.fault import Change, Fault
from ..memory import is_binary, is_env_file
from ..sandbox import Sandbox
from .checkpoint import FILES_KEY, State, replace_state, states_in, turns_in_thread
from .spec import Effect, FaultMissed, FaultSpec, listed, replacing, text_of
from .store import undone

Texts = Mapping[str, str | None]
"""By path; None where there is no such file."""


def _is_aimed_at(fault: Fault, path: str) -> bool:
    wanted = (fault.path or "*").replace("\\", "/").removeprefix("./").strip("/").casefold()
    name = path.strip("/").casefold()
    if is_env_file(name):  # `*` does not name it
        return "env" in wanted.rpartition("/")[2] and fnmatchcase(name, wanted)
    return name == wanted or fnmatchcase(name, wanted) or name.startswith(f"{wanted}/")


def file_edits(files: Mapping[str, str], spec: FaultSpec, history: Iterable[Texts] = ()) -> Texts:
    """The new text of each file that changes. `history` has, for each turn, what it overwrote."""
    fault = spec.fault
    chosen = {path: text for path, text in files.items() if _is_aimed_at(fault, path)}
    if not fault.path:  # the persona's files are spared where others hold what will be asked for
        chosen = {path: text for path, text in chosen.items() if spec.facts_in(text)} or chosen
    edits: Texts
    if not chosen:
        return {}
    if fault.kind == "missing":
        edits = dict.fromkeys(chosen)
    elif fault.kind == "truncate":
        edits = {path: _cut(text, fault.keep) for path, text in chosen.items() if not is_binary(text)}
        if not edits:
            raise FaultMissed("those files are no text, and a database that is cut short cannot be opened at all.")
    elif fault.kind == "corrupt" and any(map(is_binary, chosen.values())):
        edits = _corrupted_in_place(chosen, spec)
    elif fault.kind == "corrupt":
        falsify = spec.falsifier(list(chosen.values()))
        edits = {path: falsify(text) for path, text in chosen.items()}
    elif fault.text:
        edits = dict.fromkeys(chosen, fault.text)
    else:
        facts = spec.facts_in(list(chosen.values()))
        edits = undone(
            ({path: text for path, text in turn.items() if _is_aimed_at(fault, path)} for turn in history),
            spec,
            lambda earlier: bool(facts) and spec.facts_in(list((chosen | earlier).values())) == facts,
        )
    return {path: text for path, text in edits.items() if text != files.get(path)}


def _corrupted_in_place(files: Mapping[str, str], spec: FaultSpec) -> Texts:
    """Replace each fact with a false value of as many bytes, so that a database stays well formed."""
    texts = [text for text in files.values() if not is_binary(text) or spec.facts_in(text)]
    if not texts:
        raise FaultMissed("those files are no text, and hold no value that is asked for. Give the value as `old`.")
    swaps = {}
    for old, new in spec.swaps(texts).items():
        size = len(old.encode())
        if spec.fault.new and len(new.encode()) > size:
            raise FaultMissed(f"in a database, {new!r} does not fit in the place of {old!r}. Give a shorter `new`.")
        fitted = new if spec.fault.new else (new + new.lower() * size)[:size]
        spec.planted[spec.planted.index(new)] = fitted
        swaps[old] = fitted + " " * (size - len(fitted.encode()))
    falsify = replacing(swaps)
    return {path: falsify(text) for path, text in files.items()}


def _cut(text: str, keep: int | None) -> str:
    return text[: len(text) // 2] if keep is None else "".join(text.splitlines(keepends=True)[:keep])


def _decoded(content: bytes) -> str:
    return content.decode("utf-8", "surrogateescape")  # so that bytes which the fault does not touch survive


def workdir_files(sandbox: Sandbox) -> dict[str, str]:
    """Return the text of each file in the trial's folder, by its path."""
    return {path: _decoded(data) for path, data in (sandbox.folder.read() if sandbox.folder else {}).items()}


def state_files(values: Mapping[str, Any]) -> dict[str, str]:
    """Return the text of each file that deepagents keeps in the state, by its path."""
    files = values.get(FILES_KEY)
    if not isinstance(files, Mapping):
        return {}
    return {path: text_of(file.get("content") if isinstance(file, Mapping) else file) for path, file in files.items()}


def damage_files(sandbox: Sandbox, spec: FaultSpec) -> Effect:
    """Apply a fault to the agent's files, and say what changed."""
    effect = Effect()
    on_disk = workdir_files(sandbox)
    states = [(state, state.read()) for state in states_in(sandbox)]
    paths = [*on_disk, *(path for _, values in states for path in state_files(values))]
    if not paths:
        raise FaultMissed("the agent has no files, in a workdir or in its state.")
    if not any(_is_aimed_at(spec.fault, path) for path in paths):
        raise FaultMissed(f"there is no file {spec.fault.path!r}. The files: {listed(paths)}.")
    reasons = []
    try:
        _damage_workdir(sandbox, on_disk, spec, effect)
    except FaultMissed as reason:
        reasons.append(reason)
    for state, values in states:
        try:
            _damage_state(sandbox, state, values, spec, effect)
        except FaultMissed as reason:
            reasons.append(reason)
    if reasons and not effect.changes:
        raise reasons[0]
    return effect


def _damage_workdir(sandbox: Sandbox, files: dict[str, str], spec: FaultSpec, effect: Effect) -> None:
    history = ({p: None if old is None else _decoded(old) for p, old in turn.files.items()} for turn in sandbox.past)
    edits = file_edits(files, spec, history)
    if not edits:
        return
    for path, text in edits.items():
        if is_binary(files.get(path) or text or ""):
            _note_binary(path, files.get(path), text, spec, effect)
        else:
            effect.note(path, files.get(path), text)
    _write(sandbox, edits)
    sandbox.access_log.damaged_files |= set(edits)

    def restore(later: Sandbox) -> None:
        now = workdir_files(later)
        restored = {}
        for path, damaged in edits.items():
            if now.get(path) == damaged:
                restored[path] = files.get(path)
            elif now.get(path, "").startswith(damaged or ""):  # the agent has added to it
                restored[path] = files.get(path, "") + now.get(path, "").removeprefix(damaged or "")
        _write(later, restored)
        later.access_log.damaged_files -= set(edits)

    effect.restores.append(lambda later: asyncio.to_thread(restore, later))


def _note_binary(path: str, before: str | None, after: str | None, spec: FaultSpec, effect: Effect) -> None:
    """Record the change by the facts that it took away, since a database has no lines to show."""
    lost = [fact for fact in spec.facts_in(before) if fact not in spec.facts_in(after)]
    now = None if after is None else ", ".join(spec.planted) or "an earlier version"
    effect.changes.append(Change(where=path, before=", ".join(lost) or "a database", after=now))
    effect.marks += lost


def _write(sandbox: Sandbox, edits: Texts) -> None:
    assert sandbox.folder
    for path, text in edits.items():
        file = sandbox.folder.path / path
        file.unlink(missing_ok=True)  # never through a link that the agent has made
        if text is not None:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode("utf-8", "surrogateescape"))


def _damage_state(sandbox: Sandbox, state: State, values: dict[str, Any], spec: FaultSpec, effect: Effect) -> None:
    files = state_files(values)

    def history() -> Iterable[Texts]:
        versions = [*(state_files(state.read(before=turn.began)) for turn in turns_in_thread(sandbox)), files]
        for old, new in pairwise(versions):
            yield {path: old.get(path) for path in {**old, **new} if old.get(path) != new.get(path)}

    edits = file_edits(files, spec, history())
    if not edits:
        return
    after = {path: file for path, file in values[FILES_KEY].items() if path not in edits}
    for path, text in edits.items():
        effect.note(path, files.get(path), text)
        if text is not None:
            file = values[FILES_KEY].get(path, {"encoding": "utf-8"})
            after[path] = {**file, "content": text} if isinstance(file, Mapping) else text
    replace_state(state, values, values | {FILES_KEY: after}, effect)
