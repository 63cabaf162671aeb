"""Downloads a model and quantises it, once."""

import contextlib
import hashlib
import importlib.util
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from filelock import FileLock
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ..._util.errors import IdentityEvalError, InputError, describe
from ...schema.base import digest
from ..cache import cache_folder

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
WORKER = [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))]

_REVISION = "fcdab600285a1a9288ed2b08a38e2499bb9cca79"
_CHECKSUMS = {
    "model-00001-of-00002.safetensors": "e5eed4113a925264c33e3cdf76cd9f547c06a207ef2270914a7274a2bf685ffd",
    "model-00002-of-00002.safetensors": "6c3ad90646457295723e4da5ee8afac47006e20407b122df5174693dd8d68a43",
    "tokenizer.json": "7b6a500b662a34eb3f0374db856ba4ad7de4c81040571d78dc0d357238930005",
}
"""Of that revision, to know its files where a hub serves them under another."""
_CGROUP = Path("/sys/fs/cgroup")
_FILES = ["*.json", "model*.safetensors", "*.jinja", "merges.txt", "tokenizer.model"]
# Measured on SmolLM3-3B, as multiples of the weights' size.
_PREPARED_SIZE = 0.3
_MEMORY_TO_PREPARE = 2.0
_MEMORY_TO_RUN = 1.25


def require_runtime() -> None:
    """Refuse with the remedy if the `local` extra is not installed."""
    if not all(importlib.util.find_spec(name) for name in ("mistralrs", "huggingface_hub", "psutil")):
        raise InputError(
            'The embedded model needs the `local` extra. Install this package with it, as in pip install ".[local]", '
            "or name a hosted model such as openai:gpt-5.4-mini."
        )


def process_tree(worker: subprocess.Popen[Any]) -> list[Any]:
    """The worker and its children. In a venv on Windows it is only a launcher, whose child holds the model."""
    import psutil

    try:
        root = psutil.Process(worker.pid)
        return [*root.children(recursive=True), root] if worker.poll() is None else []
    except psutil.Error:
        return []


def kill_tree(worker: subprocess.Popen[Any]) -> None:
    """Kill a process and all its children."""
    for process in process_tree(worker):
        with contextlib.suppress(Exception):  # it has just ended
            process.kill()
    worker.kill()


def prepared_folder(model: str) -> Path:
    """The folder of the quantised model, which is made if this is its first use."""
    require_runtime()
    local = Path(model).expanduser()
    weights = sorted(local.glob("*.safetensors")) if local.is_dir() else []
    if local.is_dir() and not weights:
        raise InputError(f"{local} holds no .safetensors file. Name a Hugging Face model's id, or its folder.")
    version = digest([(file.resolve(), file.stat().st_mtime_ns) for file in weights])[:8] if weights else "q4k"
    name = re.sub(r"[^\w.-]", "--", local.resolve().name if weights else model)
    target = cache_folder() / "models" / f"{name}-{version}"
    if not target.is_dir():
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"):
            if not target.is_dir():
                size, missing = (sum(file.stat().st_size for file in weights), 0) if weights else _sizes(model)
                _require_room(model, size, missing, target)
                _quantise(local if weights else _download(model), target, size)
    return target


def _snapshot(model: str, **options: Any) -> Any:
    """The default model at the revision that its weights were fitted on. A mirror may have the main branch alone."""
    from huggingface_hub import snapshot_download

    if model == DEFAULT_MODEL:
        with contextlib.suppress(Exception):  # any other trouble comes up again below
            return snapshot_download(model, revision=_REVISION, allow_patterns=_FILES, **options)
    return snapshot_download(model, allow_patterns=_FILES, **options)


def _sizes(model: str) -> tuple[int, int]:
    """The bytes of the model, and of the part that is still to be downloaded."""
    try:
        files = _snapshot(model, dry_run=True)
        return sum(f.file_size or 0 for f in files), sum(f.file_size or 0 for f in files if f.will_download)
    except Exception as error:
        try:  # offline, with the download already done
            folder = Path(_snapshot(model, local_files_only=True))
        except Exception:
            raise InputError(
                f"The model {model!r} is not a folder, and was not found on Hugging Face ({describe(error, 160)}). "
                "Check the name and the connection."
            ) from error
        return sum(file.stat().st_size for file in folder.glob("*.safetensors")), 0


def _require_room(model: str, size: int, missing: int, target: Path) -> None:
    """Says what the first use takes, and refuses where the memory or a disk is too small for it."""
    from huggingface_hub import constants

    gigabytes = size / 1e9
    download = f"a {missing / 1e9:.1f} GB download, " if missing else ""
    Console(stderr=True, markup=False, highlight=False).print(
        f"First use of {model}: {download}{gigabytes * _PREPARED_SIZE:.1f} GB of disk in {target.parent}, and about "
        f"{gigabytes * _MEMORY_TO_PREPARE:.1f} GB of memory for a few minutes. Later runs skip this, and need about "
        f"{max(gigabytes * _MEMORY_TO_RUN, 1.5):.1f} GB."
    )
    if (memory := _memory()) < size * _MEMORY_TO_PREPARE:
        raise InputError(
            f"This machine or container has too little memory to prepare {model}: {memory / 1e9:.1f} GB. "
            "Use a hosted or a smaller model."
        )
    hub = Path(constants.HF_HUB_CACHE).absolute()
    hub = next(folder for folder in (hub, *hub.parents) if folder.exists())
    beside = missing if hub.stat().st_dev == target.parent.stat().st_dev else 0
    for folder, needed in ((hub, missing), (target.parent, size * _PREPARED_SIZE + beside)):
        if shutil.disk_usage(folder).free < needed:
            raise InputError(
                f"{folder} has too little room for {needed / 1e9:.1f} GB. Free some, or move the download with HF_HOME "
                "and the prepared model with IDENTITY_EVAL_CACHE."
            )


def _memory() -> float:
    """The bytes that a process can have, swap included. psutil sees the host's, and not a container's limit."""
    import psutil

    def limit(*names: str) -> float:
        for name in names:
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                return int((_CGROUP / name).read_text(encoding="ascii"))
        return math.inf

    memory = min(psutil.virtual_memory().total, limit("memory.max", "memory/memory.limit_in_bytes"))
    swap = min(psutil.swap_memory().total, limit("memory.swap.max"))
    return min(memory + swap, limit("memory/memory.memsw.limit_in_bytes"))


def _download(model: str) -> Path:
    try:
        folder = Path(_snapshot(model))
    except Exception as error:
        raise IdentityEvalError(f"The download of {model} broke off ({describe(error, 200)}). Run again.") from error
    if model == DEFAULT_MODEL and folder.name != _REVISION:
        for name, expected in _CHECKSUMS.items():
            if not (folder / name).is_file() or _checksum(folder / name) != expected:
                raise IdentityEvalError(
                    f"This hub's {model} has another {name} than revision {_REVISION}, which the judge was fitted on. "
                    "Download it from huggingface.co, or use a hosted judge."
                )
    return folder


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _quantise(source: Path, target: Path, size: int) -> None:
    draft = target.with_name(f"{target.name}.unfinished")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    log = target.with_name(f"{target.name}.log")
    columns = TextColumn("Preparing the model"), BarColumn(), TimeElapsedColumn()
    with log.open("wb") as output, Progress(*columns, console=Console(stderr=True)) as progress:
        bar = progress.add_task("", total=None)
        process = subprocess.Popen([*WORKER, "prepare", source, draft], stdout=output, stderr=output)
        try:
            code = process.wait()
        finally:
            kill_tree(process)
        progress.update(bar, total=size, completed=size if code == 0 else 0)
    if code != 0 or not any(draft.glob("*.uqff")):
        cause = "it ran out of memory" if code == -9 else f"see {log}"
        raise IdentityEvalError(f"The model could not be prepared: {cause}. Use a hosted or a smaller model.")
    draft.rename(target)
