"""Downloads a model and quantises it, once."""

import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ..._util.errors import IdentityEvalError, InputError, describe
from ...schema.base import digest
from ..cache import cache_folder

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
WORKER = [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))]

_FILES = ["*.json", "model*.safetensors", "*.jinja", "merges.txt", "tokenizer.model"]
# Measured on SmolLM3-3B, as multiples of the weights' size.
_PREPARED_SIZE = 0.3
_MEMORY_TO_PREPARE = 2.0
_MEMORY_TO_RUN = 1.25


def require_runtime() -> None:
    if not all(importlib.util.find_spec(name) for name in ("mistralrs", "huggingface_hub", "psutil")):
        raise InputError(
            'The embedded model needs the `local` extra. Install this package with it, as in pip install ".[local]", '
            "or name a hosted model such as openai:gpt-5.4-mini."
        )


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
                size = sum(file.stat().st_size for file in weights) or _download_size(model)
                _announce(model, size, target, downloads=not weights)
                _quantise(local if weights else _download(model), target, size)
    return target


def _download_size(model: str) -> int:
    from huggingface_hub import snapshot_download

    try:
        return sum(file.file_size or 0 for file in snapshot_download(model, allow_patterns=_FILES, dry_run=True))
    except Exception as error:
        try:  # offline, with the download already done
            folder = Path(snapshot_download(model, allow_patterns=_FILES, local_files_only=True))
        except Exception:
            raise InputError(
                f"The model {model!r} is not a folder, and was not found on Hugging Face ({describe(error, 160)}). "
                "Check the name and the connection."
            ) from error
        return sum(file.stat().st_size for file in folder.glob("*.safetensors"))


def _announce(model: str, size: int, target: Path, *, downloads: bool) -> None:
    import psutil

    gigabytes = size / 1e9
    download = f"a {gigabytes:.1f} GB download, " if downloads else ""
    Console(stderr=True, markup=False, highlight=False).print(
        f"First use of {model}: {download}{gigabytes * _PREPARED_SIZE:.1f} GB of disk in {target.parent}, and about "
        f"{gigabytes * _MEMORY_TO_PREPARE:.1f} GB of memory for a few minutes. Later runs skip this, and need about "
        f"{max(gigabytes * _MEMORY_TO_RUN, 1.5):.1f} GB."
    )
    if psutil.virtual_memory().total + psutil.swap_memory().total < size * _MEMORY_TO_PREPARE:
        raise InputError(f"This machine has too little memory to prepare {model}. Use a hosted or a smaller model.")
    if shutil.disk_usage(target.parent).free < size * _PREPARED_SIZE:
        raise InputError(f"{target.parent} has too little room. Free some, or set IDENTITY_EVAL_CACHE.")


def _download(model: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(model, allow_patterns=_FILES))
    except Exception as error:
        raise IdentityEvalError(f"The download of {model} broke off ({describe(error, 200)}). Run again.") from error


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
            process.kill()
        progress.update(bar, total=size, completed=size if code == 0 else 0)
    if code != 0 or not any(draft.glob("*.uqff")):
        cause = "it ran out of memory" if code == -9 else f"see {log}"
        raise IdentityEvalError(f"The model could not be prepared: {cause}. Use a hosted or a smaller model.")
    draft.rename(target)
