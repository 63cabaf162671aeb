"""Hashing live objects by what they hold, so that equal agents hash alike in every process."""

import dis
import functools
import hashlib
import os
import re
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import pairwise
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, get_args, get_origin
from uuid import UUID

from langchain_core.caches import BaseCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.rate_limiters import BaseRateLimiter
from langgraph.cache.base import BaseCache as NodeCache
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel.remote import RemoteGraph
from langgraph.store.base import BaseStore
from pydantic import BaseModel, SecretStr

from .._util.redaction import REDACTED, names_a_secret, remember_secret
from .sources import is_own

UUID_PATTERN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_NEW_EACH_TIME = re.compile(rf"{UUID_PATTERN.pattern}|\d{{4}}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?")
_BY_REPR = (int, float, complex, bytes, bytearray, type(None), range, date, time, timedelta, Decimal, UUID)
_MACHINERY = (BaseStore, BaseCheckpointSaver, BaseCache, NodeCache, BaseCallbackHandler, BaseRateLimiter)
_FRAMEWORKS = ("langchain", "langgraph", "langmem", "deepagents", "trustcall")
_PLAIN_RECORDS = {"SimpleNamespace", "Namespace", "Template", "UserDict", "UserList", "ChainMap"}
_TRANSPORT = {"max_retries", "request_timeout", "default_request_timeout", "timeout"}
_MUTATORS = {"append", "appendleft", "extend", "add", "insert", "pop", "popleft", "update", "setdefault", "clear"}
_CALLED_IN_A_TURN = ("__call__", "invoke", "ainvoke", "_call", "_generate", "_agenerate", "_stream", "_run", "_arun")
_READS = {"read", "read_text", "read_bytes", "readlines", "load", "safe_load", "from_file"}
_WRITES = {"write", "write_text", "write_bytes", "dump", "touch"}
_ENDS_IN_CREDENTIAL = re.compile(r"(?:secret|pass|passw(?:or)?d|passphrase|pwd?|token|key)$", re.IGNORECASE)
_MAX_DATA_FILE = 20_000_000


class ValueHasher:
    """Follows closures, attributes and the globals that the user's code names, and notes what it meets there.

    What an agent adds to as it runs, such as a log or a counter, is left out: it is no part of how it was set up.
    Credentials are left out too, and remembered for redaction.
    """

    def __init__(self) -> None:
        self.source_files: set[str] = set()
        self.data_files: set[Path] = set()
        self.variables: set[str] = set()
        self.models: list[str] = []
        self._secrets = {value for name, value in os.environ.items() if names_a_secret(name, surely=True)}
        self._temporary = re.compile(re.escape(tempfile.gettempdir() + os.sep) + r"[\w.-]+")
        self._models: dict[int, object] = {}

    def hash(self, root: object, *, just_built: bool = False) -> str:
        """With `just_built`, UUIDs and timestamps do not count: a factory makes new ones for every trial."""
        result, waiting = hashlib.sha256(), [root]
        seen: dict[int, tuple[int, object]] = {}  # holding each object keeps its id from being used again
        while waiting:
            value = waiting.pop()
            kind = type(value)
            if issubclass(kind, str | PurePath):
                token = repr(self._text(str(value)))
                token = _NEW_EACH_TIME.sub("", token) if just_built else token
            elif just_built and issubclass(kind, datetime | UUID):
                token = kind.__name__
            elif issubclass(kind, _BY_REPR):
                token = repr(value)
            elif id(value) in seen:
                token = f"#{seen[id(value)][0]}"
            elif issubclass(kind, BaseLanguageModel) and value is not root:
                token = "model"
                if id(value) not in self._models:
                    self._models[id(value)] = value
                    self.models.append(self.hash(value, just_built=just_built))
            else:
                if kind not in (tuple, frozenset):  # Python shares equal ones as it pleases
                    seen[id(value)] = len(seen), value
                parts = self._parts(value)
                token = f"{kind.__qualname__}/{len(parts)}"
                waiting += reversed(parts)
            result.update(f"{token};".encode(errors="replace"))
        return result.hexdigest()

    def _text(self, text: str) -> str:
        if len(text) >= 16 and text in self._secrets:
            return REDACTED
        # A factory was given a workdir that is gone by now, and has another name each time.
        return self._temporary.sub(lambda found: found[0] if os.path.exists(found[0]) else "", text)  # noqa: PTH110

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if issubclass(kind, _MACHINERY):
            return []
        if issubclass(kind, SecretStr):
            remember_secret(str(value.get_secret_value()))
            return []
        if issubclass(kind, dict | MappingProxyType):
            return self._named(list(value.items()))
        if issubclass(kind, list | tuple | deque):
            return list(value)
        if issubclass(kind, set | frozenset):
            return sorted(value, key=_order)
        if kind is FunctionType:
            return self._function(value)
        if kind is MethodType:
            return [value.__func__, _as_set_up(value.__self__, getattr(value.__func__, "__code__", None))]
        if kind is CodeType:
            return [value.co_code, value.co_names, value.co_consts]
        if issubclass(kind, type):
            return self._class(value)
        if issubclass(kind, ModuleType):
            self.source_files.add(vars(value).get("__file__") or "")
            return [value.__name__]
        if issubclass(kind, functools.partial):
            return [value.func, value.args, value.keywords]
        if issubclass(kind, Enum):
            return [value.name, value.value]
        if issubclass(kind, re.Pattern):
            return [value.pattern, value.flags]
        if issubclass(kind, property):
            return [value.fget]
        if issubclass(kind, staticmethod | classmethod):
            return [value.__func__]
        if issubclass(kind, RemoteGraph):
            return [value.assistant_id, str((value.sync_client or value.client).http.client.base_url), value.config]
        if kind.__module__ in ("typing", "types") and get_origin(value):
            return list(get_args(value))
        if kind.__module__.startswith("pandas") and hasattr(kind, "to_csv"):
            return [value.to_csv()]
        if kind.__module__ == "numpy" and hasattr(kind, "tobytes"):
            return [value.tolist() if value.dtype == object else value.tobytes()]
        return [kind, *self._named(_attributes(value).items())]

    def _named(self, items: Iterable[tuple[Any, Any]]) -> list[Any]:
        parts: list[Any] = []
        for name, value in sorted(items, key=lambda item: _order(item[0])):
            is_secret = type(name) is str and type(value) is str and names_a_secret(name, surely=True)
            if is_secret and (word := re.fullmatch(r"(?:Bearer |Basic )?(\S+)", value)):
                remember_secret(word[1])
            elif is_secret and _ENDS_IN_CREDENTIAL.search(name):  # not `PASSWORD_POLICY`, which is a prompt
                remember_secret(value)
            parts += [name, REDACTED if is_secret and _is_token(value) else value]
        return parts

    def _class(self, kind: type) -> list[Any]:
        if not _is_own_class(kind):
            return [kind.__qualname__]
        self.source_files.add(_file_of(kind) or "")
        body = {
            name: value
            for name, value in vars(kind).items()
            if not name.startswith(("__", "_abc_"))
            or name in ("__doc__", "__annotations__")
            or type(value) is FunctionType
        }
        if issubclass(kind, BaseModel):
            body |= {name: (f.default, f.default_factory, f.description) for name, f in kind.model_fields.items()}
        running = _running_attributes(kind)
        return [kind.__qualname__, kind.__bases__, *self._named(i for i in body.items() if i[0] not in running)]

    def _function(self, function: FunctionType) -> list[Any]:
        code, held = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                held[name] = cell.cell_contents
        parts = [code.co_qualname, function.__defaults__, function.__kwdefaults__]
        if not is_own(code.co_filename):
            return [*parts, *self._named(item for item in held.items() if item[0] not in _accumulated(code))]
        self.source_files.add(code.co_filename)
        codes = _codes(code)
        names = {name for one in codes for name in one.co_names}
        held |= {name: function.__globals__[name] for name in _globals(code) if name in function.__globals__}
        for prefix, module in list(held.items()):  # `prompts.SYSTEM`, where `prompts` is the user's module
            if type(module) is ModuleType and is_own(vars(module).get("__file__") or "<frozen>"):
                held |= {f"{prefix}.{name}": vars(module)[name] for name in names if name in vars(module)}
        held = {
            name: _as_set_up(value, code)
            for name, value in held.items()
            if name.rpartition(".")[2] not in _accumulated(code)
        }
        texts = [constant for one in codes for constant in one.co_consts if isinstance(constant, str)]
        if names & {"environ", "getenv"}:
            self.variables |= {text for text in texts if text.isupper() and text in os.environ}
            self.variables -= {name for name in self.variables if names_a_secret(name, surely=True)}
        if names & _READS and not names & _WRITES:
            self._note_files([*texts, *held.values(), *(function.__defaults__ or ())], Path(code.co_filename).parent)
        return [*parts, code, *self._named(held.items())]

    def _note_files(self, values: list[Any], home: Path) -> None:
        """Files that a function may read as it runs, such as a prompt: what it names, in the folders that it names."""
        paths = [Path(v) for v in values if issubclass(type(v), str | PurePath) and 0 < len(str(v)) < 250]
        folders = [Path(), home, *(base / path for path in paths for base in (Path(), home) if not path.suffix)]
        for file in {folder / path for path in paths if path.suffix for folder in folders}:
            with suppress(OSError, ValueError):
                if file.is_file() and file.stat().st_size < _MAX_DATA_FILE and os.access(file, os.R_OK):
                    self.data_files.add(file.resolve())


def _as_set_up(value: Any, code: CodeType | None) -> Any:
    """An object of the user's, without the attributes that this code adds to, as in `self.calls.append(x)`."""
    kind = type(value)
    if (
        code is None
        or not (kind.__name__ == "SimpleNamespace" or _is_own_class(kind))
        or issubclass(kind, (dict, list, type))
    ):
        return value
    attributes, running = _attributes(value), _accumulated(code, attributes=True)
    if running.isdisjoint(attributes):
        return value
    return [kind, {name: item for name, item in attributes.items() if name not in running}]


def _is_token(text: str) -> bool:
    """Not a prompt or a word under a name such as `PASSWORD_POLICY`, whose change has to be seen."""
    return bool(re.fullmatch(r"(?:Bearer |Basic )?(?=.*\d)\S{8,}", text))


def _order(value: object) -> str:
    plain = issubclass(type(value), (str, tuple, Enum, PurePath, *_BY_REPR))
    return repr(value) if plain else str(getattr(value, "__qualname__", type(value).__qualname__))


def _file_of(kind: type) -> str | None:
    return getattr(sys.modules.get(kind.__module__), "__file__", None)


def _is_own_class(kind: type) -> bool:
    file = _file_of(kind)
    return is_own(file) if file else kind.__module__.partition(".")[0] not in sys.stdlib_module_names


def _attributes(value: Any) -> dict[str, Any]:
    kind, found = type(value), {}
    with suppress(AttributeError, TypeError):
        found = dict(object.__getattribute__(value, "__dict__"))
    for base in kind.__mro__:
        slots = vars(base).get("__slots__", ())
        for name in (name for name in ([slots] if isinstance(slots, str) else slots) if not name.startswith("__")):
            with suppress(AttributeError):
                found[name] = object.__getattribute__(value, name)
    if issubclass(kind, BaseModel):
        found |= value.__pydantic_extra__ or {}
        found |= (value.__pydantic_private__ or {}) if _is_own_class(kind) else {}
    elif not (_is_own_class(kind) or kind.__module__.startswith(_FRAMEWORKS) or kind.__name__ in _PLAIN_RECORDS):
        # A client, a lock or a pool: its insides change as it is used.
        return {name: found[name] for name in ("__wrapped__", "func", "root_render_func") if name in found}
    left_out = _running_attributes(kind)  # type: ignore[arg-type]
    if issubclass(kind, BaseLanguageModel):
        left_out = left_out | _TRANSPORT | {name for name in found if name.endswith("client")}
    elif issubclass(kind, BaseMessage):
        left_out = left_out | {"id"}
    return {name: item for name, item in found.items() if name not in left_out}


@functools.lru_cache(maxsize=1024)
def _running_attributes(kind: type) -> frozenset[str]:
    """Those that are filled in on first use, or added to in a turn."""
    members = [item for base in kind.__mro__ for item in vars(base).items()]
    cached = {name for name, member in members if type(member) is functools.cached_property}
    methods = [member for name, member in members if name in _CALLED_IN_A_TURN and type(member) is FunctionType]
    return frozenset(cached.union(*(_accumulated(method.__code__, attributes=True) for method in methods)))


def _codes(code: CodeType) -> list[CodeType]:
    codes = [code]
    for one in codes:
        codes.extend(constant for constant in one.co_consts if isinstance(constant, CodeType))
    return codes


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    return (op for one in _codes(code) for op in dis.get_instructions(one) if op.opname != "EXTENDED_ARG")


def _globals(code: CodeType) -> set[str]:
    return {op.argval for op in _instructions(code) if op.opname == "LOAD_GLOBAL"}


@functools.lru_cache(maxsize=4096)
def _accumulated(code: CodeType, *, attributes: bool = False) -> frozenset[str]:
    """The outer names that this code changes as it runs: `calls.append(x)`, `count += 1`, `cache[key] = x`."""
    loads = ("LOAD_ATTR",) if attributes else ("LOAD_DEREF", "LOAD_GLOBAL")
    ops, found = list(_instructions(code)), set()
    starts = {(op.positions.lineno, op.positions.col_offset): op for op in ops if op.opname in loads and op.positions}
    for before, op in pairwise(ops):
        if before.opname in loads and op.opname in ("LOAD_METHOD", "LOAD_ATTR") and op.argval in _MUTATORS:
            found.add(before.argval)
        elif op.opname == "STORE_SUBSCR" and op.positions:
            if target := starts.get((op.positions.lineno, op.positions.col_offset)):
                found.add(target.argval)
        elif op.opname in (("STORE_ATTR",) if attributes else ("STORE_DEREF", "STORE_GLOBAL")):
            found.add(op.argval)
    return frozenset(found)
