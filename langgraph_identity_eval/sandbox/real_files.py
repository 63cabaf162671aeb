"""Keeps a trial from changing the real workspace, and tells the trial's access log of each file that it opens."""

import os
from pathlib import Path
from typing import Any

from .access_log import LENDING_EVENTS
from .memory import NOT_MEMORY
from .scope import Scope, current_scope
from .suspects import check_each, suspects

FOLDER_REMEDY = (
    "Pass a factory that builds the agent on the trial's copy of the workspace:\n"
    "  def make_agent(memory):\n"
    "      return create_deep_agent(model, backend=FilesystemBackend(root_dir=memory.workdir))\n"
    'A node finds the same folder in config["configurable"]["workdir"].'
)
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_CHANGED_ARGUMENTS = {
    **dict.fromkeys(("open", "os.remove", "os.mkdir", "os.rmdir", "os.truncate", "shutil.rmtree"), slice(1)),
    **dict.fromkeys(("os.chmod", "os.chown", "os.utime"), slice(1)),
    **dict.fromkeys(("os.rename", "os.link"), slice(2)),
    "os.symlink": slice(1, 2),
}
"""By audit event, the arguments that name what is changed."""
_DIR_FD_ARGUMENT = {"os.remove": 1, "os.rmdir": 1, "os.mkdir": 2}
FILE_EVENTS = frozenset({*_CHANGED_ARGUMENTS, "os.listdir", "os.scandir", "tempfile.mkdtemp", *LENDING_EVENTS})


def is_trials_own(scope: Scope, path: Path) -> bool:
    """Whether the path is in the trial's workdir, or in a temporary folder that the trial has made."""
    return any(folder and path.is_relative_to(folder) for folder in (scope.workdir, *scope.temporary_folders))


def _moved(path: Path) -> Path:
    """Return the place in the trial's copy, for a place in the workspace."""
    scope = current_scope()
    if not (scope and scope.workspace and scope.workdir) or is_trials_own(scope, path):
        return path
    real = path.resolve()
    if not real.is_relative_to(scope.workspace):
        return path
    return scope.workdir / real.relative_to(scope.workspace)


def backend_root(name: str) -> property:
    """In a trial, a deepagents backend on the workspace has its root in the copy. Any other root is read only."""

    def get_root(backend: object) -> Path:
        path, scope = _moved(vars(backend)[name]), current_scope()
        if scope and not is_trials_own(scope, path):
            scope.real_folders.add(path)
        return path

    def set_root(backend: object, path: Path) -> None:
        vars(backend)[name] = path

    return property(get_root, set_root)


def resolve_in_copy(resolve: Any, *args: Any, **kwargs: Any) -> Path:
    """Send a backend's full path into the workspace on to the trial's copy."""
    return _moved(resolve(*args, **kwargs))


def refuse_real_path(scope: Scope, given: str, remedy: str = FOLDER_REMEDY) -> None:
    """Stop the trial if the path, which it is about to change, is in the real workspace."""
    folders = [folder for folder in (scope.workspace, *scope.real_folders) if folder]
    real = Path(os.path.realpath(given))
    if is_trials_own(scope, real):
        return
    for path in (real, Path(os.path.normpath(Path(given).absolute()))):  # a link may lead into the folder, or out of it
        for folder in folders:
            if path.is_relative_to(folder) and not set(path.relative_to(folder).parts) & set(NOT_MEMORY[1:]):
                scope.refuse(f"The agent tried to change the real {path}, and was stopped. {remedy}")


def on_file_event(event: str, arguments: tuple[Any, ...]) -> None:
    """Check and log one of the `FILE_EVENTS`, if it is a trial's."""
    scope = current_scope()
    if scope is None:
        if _changes_a_path(event, arguments):
            check_each(suspects(), lambda suspect: _refuse_real_change(suspect, event, arguments))
        return
    if event == "tempfile.mkdtemp":
        folder = Path(os.path.realpath(arguments[0]))
        if not (scope.workspace and folder.is_relative_to(scope.workspace)):
            scope.temporary_folders.add(folder)
        return
    if _changes_a_path(event, arguments):
        _refuse_real_change(scope, event, arguments)
    if scope.access_log:
        scope.access_log.note_file(event, arguments)


def _changes_a_path(event: str, arguments: tuple[Any, ...]) -> bool:
    if event == "open":
        return bool(arguments[2] & _WRITING)
    # A name beside a folder's descriptor is not relative to the working directory. Only rmtree does this much.
    is_beside_descriptor = event in _DIR_FD_ARGUMENT and arguments[_DIR_FD_ARGUMENT[event]] not in (None, -1)
    return event in _CHANGED_ARGUMENTS and not is_beside_descriptor


def _refuse_real_change(scope: Scope, event: str, arguments: tuple[Any, ...]) -> None:
    if not (scope.workspace or scope.real_folders):
        return
    for path in arguments[_CHANGED_ARGUMENTS[event]]:
        name = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else None
        if name and not (event == "os.mkdir" and Path(name).is_dir()):
            refuse_real_path(scope, name)
