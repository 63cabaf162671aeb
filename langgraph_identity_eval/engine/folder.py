"""The run folder: `run.json` says what was asked, and `trials.jsonl` gains a line as each trial ends.

Where a trial stands twice, the later line counts. `attachments/NAME.json` holds what belongs to the whole run.
"""

import json
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import JsonValue, ValidationError

from ..schema.errors import IdentityEvalError, InputError, environment_secrets, redact
from ..schema.files import read_text, write_atomically
from ..schema.results import RUN_FORMAT, Manifest, Results
from ..schema.transcript import Trial

MANIFEST, _TRIALS, _ATTACHMENTS = "run.json", "trials.jsonl", "attachments"
_MAX_JSON_BYTES = 500_000_000


def _json_text(data: Any, secrets: list[str], indent: int | None = None) -> str:
    text = json.dumps(data, ensure_ascii=False, indent=indent)
    if redact(text, secrets) == text:
        return text
    return json.dumps(_redacted(data, secrets), ensure_ascii=False, indent=indent)


def _redacted(data: Any, secrets: list[str]) -> Any:
    """Value by value, since a replacement in the JSON text could cut through an escape or a number."""
    if isinstance(data, dict):
        return {key: _redacted(value, secrets) for key, value in data.items()}
    if isinstance(data, list):
        return [_redacted(value, secrets) for value in data]
    return redact(data, secrets) if isinstance(data, str) else data


def _read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path, _MAX_JSON_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: this is damaged ({error.msg}). Restore it from a copy.") from None


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder: it has no {MANIFEST}. Name the folder that a run printed.")
    data = _read_json(path)
    if isinstance(data, dict) and data.get("format") != RUN_FORMAT:
        raise InputError(
            f"{path} is in run format {data.get('format')}, and this version reads format {RUN_FORMAT}. "
            "Upgrade langgraph-identity-eval."
        )
    try:
        return Manifest.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{path} is damaged ({error.errors()[0]['msg']}). Restore it from a copy.") from None


def read_results(folder: Path) -> Results:
    results = Results(read_manifest(folder))
    trials: dict[tuple[str, str, int], Trial] = {}
    if (path := folder / _TRIALS).is_file():
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    if line.strip():
                        trial = Trial.model_validate_json(line)
                        trials[trial.key] = trial
                except ValidationError:
                    results.notices.append(f"{_TRIALS}:{number}: a torn or damaged record was dropped.")
    results.trials = [trials[key] for key in results.manifest.trial_keys if key in trials]
    results.attachments = {file.stem: _read_json(file) for file in sorted((folder / _ATTACHMENTS).glob("*.json"))}
    return results


def write_attachment(folder: Path, name: str, data: JsonValue) -> None:
    write_atomically(folder / _ATTACHMENTS / f"{name}.json", _json_text(data, environment_secrets(), 1))


def differences(saved: Manifest, wanted: Manifest) -> list[str]:
    """Why trials of the one cannot stand beside trials of the other. More repeats are no difference."""
    secrets = environment_secrets()
    found = [
        f"{name} was {getattr(saved, name)}, and is now {getattr(wanted, name)}"
        for name in ("judge", "adversary", "probes", "seed")
        if getattr(saved, name) != getattr(wanted, name)
    ]
    before, now = ({s.id: _json_text(s.to_dict(), secrets) for s in m.scenarios} for m in (saved, wanted))
    for verb, ids in (
        ("new", now.keys() - before.keys()),
        ("missing", before.keys() - now.keys()),
        ("changed", {name for name in before.keys() & now.keys() if before[name] != now[name]}),
    ):
        found += [f"scenarios {verb}: {', '.join(sorted(ids)[:5])}"] if ids else []
    names = [[arm.name for arm in manifest.arms] for manifest in (saved, wanted)]
    if names[0] != names[1]:
        return [*found, f"the arms were {', '.join(names[0])}, and are now {', '.join(names[1])}"]
    parts = {"models": "models", "tools": "tools", "live_tools": "live_tools", "setup": "prompt, context or workspace"}
    parts["remote"] = "deployed graph"
    for old, new in zip(saved.arms, wanted.arms, strict=True):
        found += [
            f"the {what} of {new.name!r} changed" for k, what in parts.items() if getattr(old, k) != getattr(new, k)
        ]
    return found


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

    def __init__(self, folder: Path) -> None:
        self._path = folder / _TRIALS
        self._secrets = environment_secrets()

    def append(self, trial: Trial) -> None:
        line = f"{_json_text(trial.to_dict(), self._secrets)}\n".encode(errors="replace")
        try:
            with self._path.open("ab") as file:
                file.write(line)
        except OSError as error:
            with suppress(OSError):
                _drop_torn_end(self._path)  # a trial that ends meanwhile may yet find room
            raise IdentityEvalError(
                f"{self._path} cannot be written: {error.strerror}. The trials saved so far are kept; "
                "mend this and run the same command to go on."
            ) from None


@contextmanager
def opened(folder: Path, manifest: Manifest) -> Iterator[tuple[Results, TrialLog]]:
    """Holds the folder for one run, and gives what it already has."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock", blocking=False, thread_local=False).acquire()
    except Timeout:
        raise InputError(f"{folder} is in use by another run. Wait for it, or name another folder.") from None
    except OSError as error:
        raise InputError(f"{folder} cannot be a run folder: {error.strerror}. Name another.") from None
    with lock:
        results = Results(manifest)
        if (folder / MANIFEST).exists() or (folder / _TRIALS).exists():
            results = read_results(folder)
            if found := differences(results.manifest, manifest):
                raise InputError(f"{folder} holds another run: {'; '.join(found)}. Name a new folder for this one.")
            results.manifest.repeats = max(results.manifest.repeats, manifest.repeats)
            _drop_torn_end(folder / _TRIALS)
        write_atomically(folder / MANIFEST, _json_text(results.manifest.to_dict(), environment_secrets(), 1))
        yield results, TrialLog(folder)
