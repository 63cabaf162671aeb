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
_FIRST = slice(0, 1)
_SECOND = slice(1, 2)
_FIRST_TWO = slice(0, 2)
_CHANGED_ARGUMENTS = {
    "open": _FIRST,
    "os.remove": _FIRST,
    "os.mkdir": _FIRST,
    "os.rmdir": _FIRST,
    "os.truncate": _FIRST,
    "shutil.rmtree": _FIRST,
    "os.chmod": _FIRST,
    "os.chown": _FIRST,
    "os.utime": _FIRST,
    "os.rename": _FIRST_TWO,
    "os.link": _FIRST_TWO,
    "os.symlink": _SECOND,
}
"""By audit event, the arguments that name what is changed."""
_DIR_FD_ARGUMENT = {"os.remove": 1, "os.rmdir": 1, "os.mkdir": 2}
"""By audit event, the index of the argument that may hold a folder's descriptor."""
FILE_EVENTS = frozenset({*_CHANGED_ARGUMENTS, "os.listdir", "os.scandir", "tempfile.mkdtemp", *LENDING_EVENTS})


def is_trials_own(scope: Scope, path: Path) -> bool:
    """Return whether the path is in the trial's workdir, or in a temporary folder that the trial has made."""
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
    """Make the property that stands for the root folder of a deepagents backend.

    In a trial, a root in the workspace is moved to the trial's copy. Any other root becomes read only.
    """

    def get_root(backend: object) -> Path:
        path = _moved(vars(backend)[name])
        scope = current_scope()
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
    as_written = Path(os.path.normpath(Path(given).absolute()))
    for path in (real, as_written):  # a link may lead into the folder, or out of it
        if any(_is_memory_in(folder, path) for folder in folders):
            scope.refuse(f"The agent tried to change the real {path}, and was stopped. {remedy}")


def _is_memory_in(folder: Path, path: Path) -> bool:
    """Return whether the path lies in the folder, and not in a part of it that is no memory, such as a cache."""
    if not path.is_relative_to(folder):
        return False
    parts = path.relative_to(folder).parts
    return set(parts).isdisjoint(NOT_MEMORY[1:])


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
    """Return whether the audit event changes something at a path that can be checked."""
    if event == "open":
        flags = arguments[2]
        return bool(flags & _WRITING)
    if event in _DIR_FD_ARGUMENT:
        # A name beside a folder's descriptor is not relative to the working directory. Only rmtree does this much.
        descriptor = arguments[_DIR_FD_ARGUMENT[event]]
        return descriptor in (None, -1)
    return event in _CHANGED_ARGUMENTS


def _refuse_real_change(scope: Scope, event: str, arguments: tuple[Any, ...]) -> None:
    """Stop the trial if the audit event changes the real workspace."""
    if not (scope.workspace or scope.real_folders):
        return
    for path in arguments[_CHANGED_ARGUMENTS[event]]:
        if not isinstance(path, str | bytes | os.PathLike):  # a file's descriptor
            continue
        name = os.fsdecode(path)
        changes_nothing = event == "os.mkdir" and Path(name).is_dir()
        if name and not changes_nothing:
            refuse_real_path(scope, name)
