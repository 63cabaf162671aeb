"""Notes which files, folders and environment variables an agent really reads, at import and in its trials."""

import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from .._util.own_code import is_own
from . import audit
from .patching import Patch, wrapped
from .scope import current_scope

Signature = tuple[int, int] | None
"""A file's size and time of change. None where there is no such file."""

ALL_VARIABLES = "*"
"""Among the variables that were read, this stands for the list of their names."""

_EVENTS = ("open", "os.listdir", "os.scandir", "os.rename", "os.remove", "os.putenv", "sqlite3.connect")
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
    """Each as it was when it was first read."""
    folders: set[Path] = field(default_factory=set)
    """Those that were listed."""
    variables: dict[str, str | None] = field(default_factory=dict)
    """Each with the value that was first read. None where it was not set."""
    written: set[Path] = field(default_factory=set)
    """The files that the agent has changed itself."""
    made: set[Path] = field(default_factory=set)
    """Those that it has written from the start. To read one of them back is to read nothing new."""
    assigned: set[str] = field(default_factory=set)
    """The variables that the agent has set itself."""


class _ThisThread(threading.local):
    is_importing = False
    is_noting = False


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
    """Whether the running code is the agent's: its import, a trial, or a worker thread that runs the user's code."""
    if not _watching or _thread.is_noting:
        return False
    if _thread.is_importing or current_scope():
        return True
    thread = threading.current_thread()
    if thread is threading.main_thread():
        return False
    work = getattr(thread, "_target", None) or thread.run
    code = getattr(work, "__code__", None)
    return code is not None and is_own(code.co_filename) and is_own(_reader().f_code.co_filename)


def _reader() -> FrameType:
    """Find the code that asked for the read in progress."""
    frame = sys._getframe(1)
    passed_over = {*_GO_BETWEENS, __name__, audit.__name__, wrapped.__module__}
    while frame.f_back:
        module = str(frame.f_globals.get("__name__"))
        if module not in passed_over and not module.startswith("pathlib."):
            break
        frame = frame.f_back
    return frame


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _is_agents_work():
        return
    _thread.is_noting = True  # noting reads files too
    try:
        with suppress(OSError, ValueError):  # a path that the agent's own call is about to be refused
            _note_event(event, arguments)
    finally:
        _thread.is_noting = False


def _note_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "os.putenv":
        for reads in _watching:
            reads.assigned.add(os.fsdecode(arguments[0]))
    elif event in ("os.listdir", "os.scandir"):
        _note_listing(arguments[0] or ".")
    elif event == "open":
        flags = arguments[2]
        is_read = not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)
        is_made = bool(flags & (os.O_TRUNC | os.O_EXCL))
        _note_file(arguments[0], is_read=is_read, is_written=bool(flags & (os.O_WRONLY | os.O_RDWR)), is_made=is_made)
    elif event == "sqlite3.connect":
        name = os.fsdecode(arguments[0]).removeprefix("file:").partition("?")[0]
        if name and name != ":memory:":  # SQLite opens the file itself, so its reads and writes cannot be told apart
            _note_file(name, is_read=True, is_written=True)
    else:
        for given in arguments[:2]:
            _note_file(given, is_read=False, is_written=True)


def _outside_path(given: object) -> Path | None:
    """Return the full path, unless it is a library's, the system's or the trial's own."""
    if not isinstance(given, str | bytes | os.PathLike):
        return None
    path = Path(os.fsdecode(given)).absolute()
    scope = current_scope()
    private = (scope.workdir, *scope.temporary_folders) if scope else ()
    if any(folder and path.is_relative_to(folder) for folder in private):
        return None
    if str(path).startswith(_SYSTEM_FOLDERS) or not is_own(str(path)):
        return None
    return path


def _note_file(given: object, *, is_read: bool, is_written: bool, is_made: bool = False) -> None:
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
    path = _outside_path(given)
    if path is None or _module_of(_reader()).lstrip("_").startswith(("importlib", "frozen_importlib", "pkgutil")):
        return
    for reads in _watching:
        reads.folders.add(path)


def note_lookup(exists: Callable[..., bool], path: Any, /, *args: Any, **kwargs: Any) -> bool:
    """Note a file that the user's code looks for in vain, since the agent changes once it is there."""
    found = exists(path, *args, **kwargs)
    if not found and _is_agents_work() and is_own(_reader().f_code.co_filename):
        _on_event("open", (path, "r", os.O_RDONLY))
    return found


def note_variable(get: Callable[[Any, Any], Any], environment: Any, name: Any) -> Any:
    """Note a variable that is read by its name, whether it is set or not."""
    value = None
    try:
        value = get(environment, name)
        return value
    finally:
        if isinstance(name, str) and not _is_noted(name) and _is_agents_work() and _counts(name, _reader()):
            _note_value(name, value)


def _is_noted(name: str) -> bool:
    """LangChain reads the same few variables in every call, and finding the reader takes time."""
    return not _thread.is_importing and all(name in reads.variables for reads in _watching)


def _counts(name: str, reader: FrameType) -> bool:
    if reader.f_code in _copiers or _module_of(reader).startswith(_OUR_PACKAGE):
        return False
    return is_own(reader.f_code.co_filename) or not _describes_session(name)


def _note_value(name: str, value: str | None) -> None:
    for reads in _watching:
        if name not in reads.assigned and (name not in reads.variables or _thread.is_importing):
            reads.variables[name] = value


def _describes_session(name: str) -> bool:
    return name in _SESSION_VARIABLES or name.startswith(_SESSION_PREFIXES) or name.upper().endswith("_PROXY")


def note_whole_environment(iterate: Callable[[Any], Iterator[Any]], environment: Any) -> Iterator[Any]:
    """Where the user's code or settings go through all variables, note each one. A library's copy does not count."""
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


_NOTES_LOOKUPS = "Notes the files that the agent looks for, for its fingerprint."
_NOTES_VARIABLES = "Notes the environment variables that the agent reads, for its fingerprint."
PATCHES = (
    Patch("os:_Environ", ("__getitem__",), wrapped(note_variable), _NOTES_VARIABLES),
    Patch("os:_Environ", ("__iter__",), wrapped(note_whole_environment), _NOTES_VARIABLES),
    Patch("os.path", ("exists", "isfile"), wrapped(note_lookup), _NOTES_LOOKUPS),
    Patch("pathlib:Path", ("exists", "is_file"), wrapped(note_lookup), _NOTES_LOOKUPS),
)
