"""The run folder: `run.json` says what was asked, and `trials.jsonl` gains a line as each trial ends.

Where a trial appears twice, the later line counts. `attachments/NAME.json` holds what belongs to the whole run.
"""

import json
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import JsonValue, ValidationError

from .._util.errors import IdentityEvalError, InputError
from .._util.files import read_text, write_atomically
from .._util.redaction import redacted
from .._util.text import plural
from ..schema.results import RUN_FORMAT, ArmRecord, Manifest, Results, TrialSpool
from ..schema.transcript import Trial
from .file_hashes import hash_now
from .fingerprint import changes, is_comparable, reads_in
from .method import Methods

MANIFEST, _TRIALS, _ATTACHMENTS = "run.json", "trials.jsonl", "attachments"
_MAX_JSON_BYTES = 500_000_000


def _json_text(data: Any, indent: int | None = None) -> str:
    return json.dumps(data, ensure_ascii=False, indent=indent)


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    """One scenario at a time, since a run may have many thousands."""
    ids, lines = manifest.ids, []
    data = redacted(manifest.model_copy(update={"scenarios": []}).to_dict(), ids) | {"format": RUN_FORMAT}
    for scenario in manifest.scenarios:
        whole = {"scenarios": [scenario.to_dict()]}
        if (clean := redacted(whole, ids)) != whole:
            data.setdefault("redacted_scenarios", {}).setdefault(scenario.id, scenario.fingerprint())
        lines.append(_json_text(clean["scenarios"][0]))
    del data["scenarios"]
    listed = ",\n  ".join(lines)
    write_atomically(folder / MANIFEST, f'{_json_text(data, 1)[:-2]},\n "scenarios": [\n  {listed}\n ]\n}}')


def _read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path, _MAX_JSON_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: this is damaged ({error.msg}). Restore it from a copy.") from None


def read_manifest(folder: Path, methods: Methods) -> Manifest:
    """Read the folder's `run.json`, and refuse a format that this version does not know."""
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder: it has no {MANIFEST}. Name the folder that a run printed.")
    data = _read_json(path)
    if isinstance(data, dict) and data.get("format") not in range(1, RUN_FORMAT + 1):
        raise InputError(
            f"{path} is in run format {data.get('format')}, and this version reads up to format {RUN_FORMAT}. "
            "Upgrade langgraph-identity-eval."
        )
    try:
        manifest = Manifest.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{path} is damaged ({error.errors()[0]['msg']}). Restore it from a copy.") from None
    if manifest.format == 1 and manifest.repeats:  # it stored a run's scenarios as given, not as they were played
        manifest.scenarios = [methods.prepare(scenario, manifest.seed) for scenario in manifest.scenarios]
    return manifest


def read_results(folder: Path, methods: Methods) -> Results:
    """Read a run folder whole: its manifest, its trials and its attachments."""
    manifest = read_manifest(folder, methods)
    results = Results(manifest, notices=list(manifest.notices), folder=folder)
    trials = TrialSpool()
    if (path := folder / _TRIALS).is_file():
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    if line.strip():
                        trials.add(Trial.model_validate_json(line))
                except ValidationError:
                    results.notices.append(f"{_TRIALS}:{number}: a torn or damaged record was dropped.")
    results.trials = trials.in_order(results.manifest.trial_keys)
    results.attachments = {file.stem: _read_json(file) for file in sorted((folder / _ATTACHMENTS).glob("*.json"))}
    return results


def attach(run: Results, name: str, data: JsonValue) -> None:
    """Keeps something with the run, and in its folder."""
    run.attachments[name] = data
    if run.folder:
        write_atomically(run.folder / _ATTACHMENTS / f"{name}.json", _json_text(redacted(data, run.manifest.ids), 1))


def differences(saved: Manifest, wanted: Manifest) -> list[str]:
    """Why trials of the one cannot stand beside trials of the other. More repeats are no difference."""
    return _of_the_plan(saved, wanted) or _of_the_agents(saved, wanted)


def _of_the_plan(saved: Manifest, wanted: Manifest) -> list[str]:
    found = [
        f"{name} was {getattr(saved, name)}, and is now {getattr(wanted, name)}"
        for name in ("judge", "adversary", "probes", "seed")
        if getattr(saved, name) != getattr(wanted, name)
    ]
    sources = [{(name, mark.partition(".")[0]) for name, mark in one.evaluators.items()} for one in (saved, wanted)]
    if changed_ones := {name for name, _ in sources[0] ^ sources[1]}:
        found.append(f"evaluators new, missing or changed: {', '.join(sorted(changed_ones))}")
    before, now = saved.fingerprints(), wanted.fingerprints()
    as_saved = {scenario.id: scenario.to_dict() for scenario in saved.scenarios}
    changed = {s.id: s.to_dict() for s in wanted.scenarios if before.get(s.id, now[s.id]) != now[s.id]}
    for verb, ids in (
        ("new", now.keys() - before.keys()),
        ("missing", before.keys() - now.keys()),
        # Format 1 did not record what a scenario was before redaction.
        ("changed", {name for name, data in changed.items() if saved.format > 1 or as_saved[name] != redacted(data)}),
    ):
        found += [f"scenarios {verb}: {', '.join(sorted(ids)[:5])}"] if ids else []
    names = [[arm.name for arm in manifest.arms] for manifest in (saved, wanted)]
    if names[0] != names[1]:
        found.append(f"the arms were {', '.join(names[0])}, and are now {', '.join(names[1])}")
    return found


def _of_the_agents(saved: Manifest, wanted: Manifest) -> list[str]:
    return [change for old, new in zip(saved.arms, wanted.arms, strict=True) for change in changes(old, new)]


def _doubts(saved: Manifest, wanted: Manifest) -> list[str]:
    """Why the agents may not be those that played the saved trials."""
    doubts = _of_the_agents(saved, wanted)
    for old, new in zip(saved.arms, wanted.arms, strict=True):
        if is_comparable(new) and not is_comparable(old):
            doubts.append(
                f"an earlier release left no fingerprint of what {new.name!r} read, so a change cannot be ruled out"
            )
    return doubts


def refusal(saved: Manifest, wanted: Manifest, *, allow_changed: bool = False) -> str | None:
    """Why the saved run cannot go on as the wanted one, in words that follow the folder's name."""
    if found := _of_the_plan(saved, wanted):
        return f"holds another run: {'; '.join(found)}. Name a new folder for this one."
    if not allow_changed and (found := _doubts(saved, wanted)):
        return (
            f"holds the trials of what may be another agent: {'; '.join(found)}. Name a new folder. If you know that "
            "the difference is harmless, pass --allow-changed (allow_changed=True), and the report will say so."
        )
    return None


def _go_on(results: Results, wanted: Manifest) -> None:
    saved, kept = results.manifest, len(results.trials)
    notices = list(wanted.notices)
    if kept and (found := _doubts(saved, wanted)):
        notices.append(
            f"Resumed with --allow-changed (allow_changed=True) after {plural(kept, 'trial')}, which another agent "
            f"may have played: {'; '.join(found)}."
        )
    if kept and any(arm.remote for arm in wanted.arms):
        notices.append("This run was resumed, and a change to the code behind a RemoteGraph cannot be seen from here.")
    results.notices += [notice for notice in notices if notice not in saved.notices]
    saved.notices = list(dict.fromkeys([*saved.notices, *notices]))
    saved.arms = [_with_earlier_reads(new, old) for old, new in zip(saved.arms, wanted.arms, strict=True)]
    saved.repeats = max(saved.repeats, wanted.repeats)
    # The saved scenarios may be redacted, and these are the same ones whole.
    whole = {scenario.id: scenario for scenario in wanted.scenarios}
    saved.scenarios = [whole[scenario.id] for scenario in saved.scenarios]


def _with_earlier_reads(new: ArmRecord, old: ArmRecord) -> ArmRecord:
    """Keep what the saved trials have read in the fingerprint, since the trials to come may not read it."""
    earlier = {}
    for key, then in reads_in(old).items():
        now = hash_now(key)
        earlier[key] = then if now in then.split() else now  # the latter with --allow-changed
    return new.model_copy(update={"fingerprint": earlier | new.fingerprint})


def save_reads(run: Results, reads: Mapping[str, str]) -> None:
    """Add what the trials have read to each arm's fingerprint. The folder is written to only if that is news."""
    arms = run.manifest.arms
    if run.folder is None or all(reads.items() <= arm.fingerprint.items() for arm in arms):
        return
    run.manifest.arms = [arm.model_copy(update={"fingerprint": {**arm.fingerprint, **reads}}) for arm in arms]
    _write_manifest(run.folder, run.manifest)


def _void_stale_scores(results: Results, wanted: Manifest, log: "TrialLog") -> None:
    """An evaluator whose helpers or values have changed scores the saved conversations again, as after an error."""
    if not (stale := {name for name, _ in results.manifest.evaluators.items() ^ wanted.evaluators.items()}):
        return
    trials, comment = TrialSpool(), "The evaluator has changed since. Run the same command to score it again."
    for trial in results.trials:
        if own := [score for score in trial.scores if score.evaluator in stale]:
            for score in own:
                score.outcome, score.value, score.comment, score.evidence = "error", None, comment, []
            log.append(trial)
        trials.add(trial)
    results.trials, results.manifest.evaluators = trials.in_order(results.manifest.trial_keys), wanted.evaluators


def _drop_torn_end(path: Path) -> None:
    """So that the next record starts on a line of its own, and the notice is given once."""
    if not path.is_file():
        return
    with path.open("r+b") as file:
        last = b"".join(deque(file, maxlen=1))
        if last and not last.endswith(b"\n"):
            try:
                Trial.model_validate_json(last)
                file.write(b"\n")
            except ValidationError:
                file.truncate(file.tell() - len(last))


class TrialLog:
    """Appends trials to a folder that `opened` holds."""

    def __init__(self, folder: Path, ids: Collection[str] = ()) -> None:
        self._path = folder / _TRIALS
        self._ids = ids

    def append(self, trial: Trial) -> None:
        """Write the trial as one line, with its secrets redacted."""
        line = f"{_json_text(redacted(trial.packed(), self._ids))}\n".encode(errors="replace")
        try:
            with self._path.open("ab") as file:
                file.write(line)
        except OSError as error:
            with suppress(OSError):
                _drop_torn_end(self._path)  # a trial that ends meanwhile may yet find room
            raise IdentityEvalError(
                f"{self._path} cannot be written: {error.strerror}. The trials saved so far are kept; "
                "fix this and run the same command to go on."
            ) from None


@contextmanager
def opened(
    folder: Path, manifest: Manifest, methods: Methods, *, allow_changed: bool = False
) -> Iterator[tuple[Results, TrialLog]]:
    """Holds the folder for one run, and gives what it already has."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock", blocking=False, thread_local=False).acquire()
    except Timeout:
        raise InputError(f"{folder} is in use by another run. Wait for it, or name another folder.") from None
    except OSError as error:
        raise InputError(f"{folder} cannot be a run folder: {error.strerror}. Name another.") from None
    with lock:
        results = Results(manifest, notices=list(manifest.notices), folder=folder)
        if (folder / MANIFEST).exists() or (folder / _TRIALS).exists():
            results = read_results(folder, methods)
            if problem := refusal(results.manifest, manifest, allow_changed=allow_changed):
                raise InputError(f"{folder} {problem}")
            _drop_torn_end(folder / _TRIALS)
            _void_stale_scores(results, manifest, TrialLog(folder, manifest.ids))
            _go_on(results, manifest)
        _write_manifest(folder, results.manifest)
        yield results, TrialLog(folder, manifest.ids)
