"""Notes which files, folders and environment variables an agent really reads, at import and in its trials.

They go into the agent's fingerprint, so that a run is not resumed with an agent that has changed. Files are seen by an
audit hook (`audit.py`), and variables by the patches at the end of this file.
"""

import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISDIR
from types import CodeType, FrameType
from typing import Any

from .._util.own_code import is_own
from . import audit
from ._compat import target_of_thread
from .patching import Patch, wrapped
from .real_files import is_trials_own
from .scope import current_scope

Signature = tuple[int, int] | None
"""A file's size and time of change. None where there is no such file."""
_FOLDER = (0, 0)
"""The signature of every folder. What is in one counts only where the agent lists it."""

ALL_VARIABLES = "*"
"""Among the variables that were read, this stands for the list of their names."""

_EVENTS = ("open", "os.listdir", "os.scandir", "os.rename", "os.remove", "os.mkdir", "os.putenv", "sqlite3.connect")
_OUR_PACKAGE = __name__.partition(".")[0]
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")
_GO_BETWEENS = frozenset({"os", "collections.abc", "_collections_abc", "pathlib", "genericpath", "glob", "posixpath"})
"""Modules that read on behalf of their caller."""
_SESSION_VARIABLES = {"_", "PWD", "OLDPWD", "SHLVL", "PATH", "TERM", "TMUX", "WINDOWID", "COLUMNS", "LINES"}
_SESSION_VARIABLES |= {"COLORTERM", "NO_COLOR", "FORCE_COLOR"}
_SESSION_PREFIXES = (
    *("TERM_", "TMUX_", "SSH_", "SSL_", "XDG_", "PYTEST_"),
    *("LANGSMITH_", "LANGCHAIN_", "OTEL_", "IDENTITY_EVAL_"),
)
"""These describe the terminal, the network or where traces go. They count only where the user's code names one."""


@dataclass(eq=False)
class Reads:
    """What has been read while this was watching."""

    files: dict[Path, Signature] = field(default_factory=dict)
    """The files that were read, each as it was when it was first read."""
    folders: set[Path] = field(default_factory=set)
    """The folders that were listed."""
    variables: dict[str, str | None] = field(default_factory=dict)
    """The variables that were read, each with the value that was first read. None where it was not set."""
    written: set[Path] = field(default_factory=set)
    """The files that the agent has changed itself."""
    made: set[Path] = field(default_factory=set)
    """The files that it has written from the start. To read one of them back is to read nothing new."""
    assigned: set[str] = field(default_factory=set)
    """The variables that the agent has set itself."""


class _ThisThread(threading.local):
    is_importing = False
    """The thread is importing the user's code."""
    is_noting = False
    """The thread is noting a read, so what it reads meanwhile is not the agent's doing."""


_thread = _ThisThread()
_watching: list[Reads] = []
_copiers: set[CodeType] = set()
"""Functions that go through the whole environment, and so read no variable by its name."""
_of_command: dict[Path, Reads] = {}
"""By working folder, what the agents that the command imported have read, from their import on."""


def signature_of(file: Path) -> Signature:
    """Return what changes whenever the file does."""
    try:
        stat = file.stat()
    except (OSError, ValueError):
        return None
    if S_ISDIR(stat.st_mode):
        return _FOLDER
    return stat.st_size, stat.st_mtime_ns


def reads_since_import() -> Reads | None:
    """Return what the command's agents have read, or None where no import was watched."""
    return _of_command.get(Path.cwd())


@contextmanager
def watching(reads: Reads) -> Iterator[None]:
    """Note in `reads` what the code of any trial reads meanwhile."""
    audit.add_hook()
    stop = audit.listen(_EVENTS, _on_event)
    _watching.append(reads)
    try:
        yield
    finally:
        _watching.remove(reads)
        stop()


def watching_since_import() -> AbstractContextManager[None]:
    """Go on noting what the command's agents read, in turns that are played before the run itself."""
    reads = reads_since_import()
    return watching(reads) if reads else nullcontext()


@contextmanager
def watching_import() -> Iterator[None]:
    """Note what this thread reads meanwhile, which is importing the user's code."""
    reads = _of_command.setdefault(Path.cwd(), Reads())
    with ExitStack() as undos:
        for patch in PATCHES:
            undos.callback(patch.put_on(patch.owner()))
        undos.enter_context(watching(reads))
        _thread.is_importing = True
        undos.callback(setattr, _thread, "is_importing", False)
        yield


def _is_agents_work() -> bool:
    """Return whether the running code is the agent's: its import, a trial, or a thread that runs the user's code."""
    if not _watching or _thread.is_noting:
        return False
    if _thread.is_importing or current_scope():
        return True
    thread = threading.current_thread()
    if thread is threading.main_thread():
        return False
    work = target_of_thread(thread) or thread.run
    code = getattr(work, "__code__", None)
    if code is None or not is_own(code.co_filename):
        return False
    return is_own(_reader().f_code.co_filename)


def _reader() -> FrameType:
    """Return the frame that asked for the read in progress, past our own and those that only pass it on."""
    frame = sys._getframe(1)
    passed_over = {*_GO_BETWEENS, __name__, audit.__name__, wrapped.__module__}
    while frame.f_back:
        module = _module_of(frame)
        if module not in passed_over and not module.startswith("pathlib."):
            break
        frame = frame.f_back
    return frame


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    """Note an audit event, if it is the agent's doing."""
    if not _is_agents_work():
        return
    _thread.is_noting = True  # noting reads files too
    try:
        with suppress(OSError, ValueError):  # a path that the agent's own call is about to be refused
            _note_event(event, arguments)
    finally:
        _thread.is_noting = False


def _note_event(event: str, arguments: tuple[Any, ...]) -> None:
    """Note what one of the `_EVENTS` reads or changes."""
    if event == "os.putenv":
        for reads in _watching:
            reads.assigned.add(os.fsdecode(arguments[0]))
    elif event in ("os.listdir", "os.scandir"):
        _note_listing(arguments[0] or ".")
    elif event == "open":
        flags = arguments[2]
        is_read = not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)
        is_made = bool(flags & (os.O_TRUNC | os.O_EXCL))
        is_written = bool(flags & (os.O_WRONLY | os.O_RDWR))
        _note_file(arguments[0], is_read=is_read, is_written=is_written, is_made=is_made)
    elif event == "sqlite3.connect":
        name = os.fsdecode(arguments[0]).removeprefix("file:").partition("?")[0]
        if name and name != ":memory:":  # SQLite opens the file itself, so its reads and writes cannot be told apart
            _note_file(name, is_read=True, is_written=True)
    else:  # a file is renamed or removed, or a folder is made
        for given in arguments[:2]:
            _note_file(given, is_read=False, is_written=True)


def _outside_path(given: object) -> Path | None:
    """Return the full path, unless it is a library's, the system's or the trial's own."""
    if not isinstance(given, str | bytes | os.PathLike):
        return None
    path = Path(os.fsdecode(given)).absolute()
    scope = current_scope()
    if scope and is_trials_own(scope, path):
        return None
    if str(path).startswith(_SYSTEM_FOLDERS) or not is_own(str(path)):
        return None
    return path


def _note_file(given: object, *, is_read: bool, is_written: bool, is_made: bool = False) -> None:
    """Note the use of one of the user's files. To read a module's bytecode counts as reading its source."""
    path = _outside_path(given)
    if path is None:
        return
    if path.parent.name == "__pycache__":
        if is_written:
            return
        path = Path(importlib.util.source_from_cache(str(path)))
    for reads in _watching:
        if is_made:
            reads.made.add(path)
        is_first_read = path not in reads.files or _thread.is_importing
        if is_read and is_first_read and path not in reads.made:
            reads.files[path] = signature_of(path)
        if is_written:
            reads.written.add(path)


def _note_listing(given: object) -> None:
    """Note a folder of the user's that is listed, unless Python is only looking for a module in it."""
    path = _outside_path(given)
    if path is None:
        return
    reading_module = _module_of(_reader()).lstrip("_")
    if reading_module.startswith(("importlib", "frozen_importlib", "pkgutil")):
        return
    for reads in _watching:
        reads.folders.add(path)


def note_lookup(exists: Callable[..., bool], path: Any, /, *args: Any, **kwargs: Any) -> bool:
    """Note a file or folder that the user's code looks for, since the agent changes once it comes or goes."""
    is_there = exists(path, *args, **kwargs)
    if _is_agents_work() and is_own(_reader().f_code.co_filename):
        _on_event("open", (path, "r", os.O_RDONLY))
    return is_there


def note_variable(get: Callable[[Any, Any], Any], environment: Any, name: Any) -> Any:
    """Note a variable that is read by its name, whether it is set or not."""
    value = None
    try:
        value = get(environment, name)
        return value
    finally:
        is_new = isinstance(name, str) and not _is_noted(name)
        if is_new and _is_agents_work() and _counts(name, _reader()):
            _note_value(name, value)


def _is_noted(name: str) -> bool:
    """Return whether there is nothing more to note about this variable.

    LangChain reads the same few variables in every call, and to find the reader takes time.
    """
    return not _thread.is_importing and all(name in reads.variables for reads in _watching)


def _counts(name: str, reader: FrameType) -> bool:
    """Return whether this frame's read of the variable could change what the agent does."""
    if reader.f_code in _copiers or _module_of(reader).startswith(_OUR_PACKAGE):
        return False
    return is_own(reader.f_code.co_filename) or not _describes_session(name)


def _note_value(name: str, value: str | None) -> None:
    """Note the value with which a variable is first read, unless the agent has set it itself."""
    for reads in _watching:
        is_first_read = name not in reads.variables or _thread.is_importing
        if is_first_read and name not in reads.assigned:
            reads.variables[name] = value


def _describes_session(name: str) -> bool:
    """Return whether the variable describes the terminal, the network or where traces go."""
    return name in _SESSION_VARIABLES or name.startswith(_SESSION_PREFIXES) or name.upper().endswith("_PROXY")


def note_whole_environment(iterate: Callable[[Any], Iterator[Any]], environment: Any) -> Iterator[Any]:
    """Note every variable where the user's code or settings go through them all. A library's copy does not count."""
    if _is_agents_work():
        reader = _reader()
        _copiers.add(reader.f_code)
        while reader.f_back and _module_of(reader).startswith("pydantic"):  # it fills in settings for its caller
            reader = reader.f_back
        if is_own(reader.f_code.co_filename):
            _note_every_variable()
    return iterate(environment)


def _note_every_variable() -> None:
    _thread.is_noting = True
    try:
        _note_value(ALL_VARIABLES, None)
        for name in variable_names():
            _note_value(name, os.environ.get(name))
    finally:
        _thread.is_noting = False


def variable_names() -> list[str]:
    """List the environment's variables, without those that only describe the terminal."""
    return sorted(name for name in os.environ if not _describes_session(name))


_NOTES_LOOKUPS = "Notes the files and folders that the agent looks for, for its fingerprint."
_NOTES_VARIABLES = "Notes the environment variables that the agent reads, for its fingerprint."
PATCHES = (
    Patch("os:_Environ", ("__getitem__",), wrapped(note_variable), _NOTES_VARIABLES),
    Patch("os:_Environ", ("__iter__",), wrapped(note_whole_environment), _NOTES_VARIABLES),
    Patch("os.path", ("exists", "isfile", "isdir"), wrapped(note_lookup), _NOTES_LOOKUPS),
    Patch("pathlib:Path", ("exists", "is_file", "is_dir"), wrapped(note_lookup), _NOTES_LOOKUPS),
)
