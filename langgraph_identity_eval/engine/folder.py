"""The run folder: `run.json` says what was asked, and `trials.jsonl` gains a line as each trial ends.

Where a trial appears twice, the later line counts. `attachments/NAME.json` holds what belongs to the whole run.

A run writes only inside `opened`, which locks the folder, and refuses it if it holds another run or another agent's.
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
from ..schema.older_formats import upgrade_attachment, upgrade_trial
from ..schema.results import RUN_FORMAT, ArmRecord, Manifest, Results, TrialSpool
from ..schema.transcript import Trial
from .file_hashes import hash_now
from .fingerprint import changes, is_comparable, reads_in
from .method import Methods

MANIFEST = "run.json"
_TRIALS = "trials.jsonl"
_ATTACHMENTS = "attachments"
_MAX_JSON_BYTES = 500_000_000
_MOST_NAMED = 5


def _json_text(data: Any, indent: int | None = None) -> str:
    return json.dumps(data, ensure_ascii=False, indent=indent)


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    """Write `run.json`, without secrets. It is made one scenario at a time, since a run may have many thousands."""
    ids = manifest.ids
    without_scenarios = manifest.model_copy(update={"scenarios": []})
    data = redacted(without_scenarios.to_dict(), ids) | {"format": RUN_FORMAT}
    del data["scenarios"]

    lines = []
    for scenario in manifest.scenarios:
        whole = {"scenarios": [scenario.to_dict()]}
        clean = redacted(whole, ids)
        if clean != whole:  # a resume must still be able to tell whether it has changed
            data.setdefault("redacted_scenarios", {}).setdefault(scenario.id, scenario.fingerprint())
        lines.append(_json_text(clean["scenarios"][0]))

    head = _json_text(data, 1).removesuffix("\n}")
    listed = ",\n  ".join(lines)
    write_atomically(folder / MANIFEST, f'{head},\n "scenarios": [\n  {listed}\n ]\n}}')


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
    rule_ids = manifest.rule_ids
    trials = TrialSpool()
    path = folder / _TRIALS
    if path.is_file():
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    if line.strip():
                        trials.add(upgrade_trial(Trial.model_validate_json(line), rule_ids))
                except ValidationError:
                    results.notices.append(f"{_TRIALS}:{number}: a torn or damaged record was dropped.")
    results.trials = trials.in_order(results.manifest.trial_keys)
    for file in sorted((folder / _ATTACHMENTS).glob("*.json")):
        results.attachments[file.stem] = upgrade_attachment(_read_json(file), rule_ids)
    return results


def attach(run: Results, name: str, data: JsonValue) -> None:
    """Keep something with the run, and in its folder."""
    run.attachments[name] = data
    if run.folder:
        text = _json_text(redacted(data, run.manifest.ids), 1)
        write_atomically(run.folder / _ATTACHMENTS / f"{name}.json", text)


def differences(saved: Manifest, wanted: Manifest) -> list[str]:
    """Say why trials of the one run cannot stand beside trials of the other. More repeats are no difference."""
    return _plan_differences(saved, wanted) or _agent_differences(saved, wanted)


def _plan_differences(saved: Manifest, wanted: Manifest) -> list[str]:
    """Say how the runs differ in their settings, evaluators, scenarios and the names of their arms."""
    phrases = []
    for name in ("judge", "adversary", "probes", "seed"):
        before = getattr(saved, name)
        now = getattr(wanted, name)
        if before != now:
            phrases.append(f"{name} was {before}, and is now {now}")

    evaluators = _differing_names(_evaluator_sources(saved), _evaluator_sources(wanted))
    if evaluators:
        phrases.append(f"evaluators new, missing or changed: {', '.join(sorted(evaluators))}")
    phrases += _scenario_differences(saved, wanted)

    saved_arms = [arm.name for arm in saved.arms]
    wanted_arms = [arm.name for arm in wanted.arms]
    if saved_arms != wanted_arms:
        phrases.append(f"the arms were {', '.join(saved_arms)}, and are now {', '.join(wanted_arms)}")
    return phrases


def _evaluator_sources(manifest: Manifest) -> dict[str, str]:
    """Return the hash of each evaluator's own source, which is the first half of its fingerprint."""
    return {name: fingerprint.partition(".")[0] for name, fingerprint in manifest.evaluators.items()}


def _differing_names(first: Mapping[str, str], second: Mapping[str, str]) -> set[str]:
    """Return the names that only one of the two has, or that have different values."""
    return {name for name, _ in first.items() ^ second.items()}


def _scenario_differences(saved: Manifest, wanted: Manifest) -> list[str]:
    """Name the first few scenarios that are new, missing or changed."""
    before = saved.fingerprints()
    now = wanted.fingerprints()
    saved_by_id = {scenario.id: scenario for scenario in saved.scenarios}
    changed = set()
    for scenario in wanted.scenarios:
        if scenario.id not in before or before[scenario.id] == now[scenario.id]:
            continue
        # Format 1 did not record what a scenario was before redaction.
        if saved.format > 1 or saved_by_id[scenario.id].to_dict() != redacted(scenario.to_dict()):
            changed.add(scenario.id)

    ids_by_kind = {"new": now.keys() - before.keys(), "missing": before.keys() - now.keys(), "changed": changed}
    phrases = []
    for kind, ids in ids_by_kind.items():
        if ids:
            phrases.append(f"scenarios {kind}: {', '.join(sorted(ids)[:_MOST_NAMED])}")
    return phrases


def _agent_differences(saved: Manifest, wanted: Manifest) -> list[str]:
    """Say how each arm's agent has changed. The runs must have the same arms."""
    phrases = []
    for old, new in zip(saved.arms, wanted.arms, strict=True):
        phrases += changes(old, new)
    return phrases


def _doubts(saved: Manifest, wanted: Manifest) -> list[str]:
    """Say why the agents may not be those that played the saved trials."""
    doubts = _agent_differences(saved, wanted)
    for old, new in zip(saved.arms, wanted.arms, strict=True):
        if is_comparable(new) and not is_comparable(old):
            doubts.append(
                f"an earlier release left no fingerprint of what {new.name!r} read, so a change cannot be ruled out"
            )
    return doubts


def refusal(saved: Manifest, wanted: Manifest, *, allow_changed: bool = False) -> str | None:
    """Say why the saved run cannot go on as the wanted one, in words that follow the folder's name. None if it can."""
    if plan_differences := _plan_differences(saved, wanted):
        return f"holds another run: {'; '.join(plan_differences)}. Name a new folder for this one."
    if allow_changed:
        return None
    if doubts := _doubts(saved, wanted):
        return (
            f"holds the trials of what may be another agent: {'; '.join(doubts)}. Name a new folder. If you know that "
            "the difference is harmless, pass --allow-changed (allow_changed=True), and the report will say so."
        )
    return None


def _resume(results: Results, wanted: Manifest) -> None:
    """Bring a saved run's manifest up to the wanted one, and add a notice for each doubt about its trials."""
    saved = results.manifest
    kept = len(results.trials)
    notices = list(wanted.notices)
    doubts = _doubts(saved, wanted) if kept else []
    if doubts:
        notices.append(
            f"Resumed with --allow-changed (allow_changed=True) after {plural(kept, 'trial')}, which another agent "
            f"may have played: {'; '.join(doubts)}."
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
    """Turn the scores of each evaluator whose helpers or values have changed into errors.

    The runner then has it score the saved conversations again, as after any error.
    """
    stale_evaluators = _differing_names(results.manifest.evaluators, wanted.evaluators)
    if not stale_evaluators:
        return
    trials = TrialSpool()
    for trial in results.trials:
        stale_scores = [score for score in trial.scores if score.evaluator in stale_evaluators]
        for score in stale_scores:
            score.outcome = "error"
            score.value = None
            score.comment = "The evaluator has changed since. Run the same command to score it again."
            score.evidence = []
        if stale_scores:
            log.append(trial)
        trials.add(trial)
    results.trials = trials.in_order(results.manifest.trial_keys)
    results.manifest.evaluators = wanted.evaluators


def _drop_torn_end(path: Path) -> None:
    """Cut off a last record that was written only in part, or end a whole one with its line break.

    So the next record starts on a line of its own, and the notice of a torn record is given once.
    """
    if not path.is_file():
        return
    with path.open("r+b") as file:
        last_line = b"".join(deque(file, maxlen=1))
        if not last_line or last_line.endswith(b"\n"):
            return
        try:
            Trial.model_validate_json(last_line)
            file.write(b"\n")
        except ValidationError:
            file.truncate(file.tell() - len(last_line))


class TrialLog:
    """Appends trials to a folder that `opened` holds."""

    def __init__(self, folder: Path, ids: Collection[str] = ()) -> None:
        self._path = folder / _TRIALS
        self._ids = ids

    def append(self, trial: Trial) -> None:
        """Write the trial as one line, with its secrets redacted."""
        record = redacted(trial.packed(), self._ids)
        line = f"{_json_text(record)}\n".encode(errors="replace")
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
    """Lock the folder for one run, and give what it already holds, with the log to which trials are added.

    Raises InputError if the folder is in use, or if the run that it holds cannot go on as this manifest's.
    """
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
            _resume(results, manifest)
        _write_manifest(folder, results.manifest)
        yield results, TrialLog(folder, manifest.ids)
