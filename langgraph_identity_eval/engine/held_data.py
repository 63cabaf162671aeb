"""The data that an agent or an evaluator holds when it is handed over, such as a prompt, a limit or a model's name.

A graph that is given to `evaluate` was built before anything could watch what it read. What it read is in this data.
"""

import dis
import functools
import gc
import hashlib
import os
import re
import sys
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from datetime import time as time_of_day
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple, get_args, get_origin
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

from .._util.own_code import is_own
from .._util.redaction import REDACTED, is_plain_setting, names_a_secret, remember_secret
from ..sandbox._compat import ABC_PREFIX
from ..sandbox.saved_functions import unguarded
from ..schema.base import digest

GRAPH = "graph"
MODELS = "models"
UUID_PATTERN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_NEW_UUID = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}-?[1467][0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}")
_TIMESTAMP = re.compile(r"(\d{4})[-/]?(\d\d)[-/]?(\d\d)[T _-]?\d\d[:-]?\d\d(?:[:-]?\d\d(?:[._]?\d+)?)?")
_EPOCH = re.compile(r"\b\d{10,19}(?:\.\d+)?")
_TIME_OF_DAY = re.compile(r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?")
_EARLIEST = time.time() - 3600
"""A reading of the clock from this time on is taken to have been made by this process."""
_PLAIN = (int, float, complex, bytes, bytearray, type(None), range, date, time_of_day, timedelta, Decimal, UUID)
_MACHINERY = (BaseStore, BaseCheckpointSaver, BaseCache, NodeCache, BaseCallbackHandler, BaseRateLimiter)
_FRAMEWORKS = ("langchain", "langgraph", "langmem", "deepagents", "trustcall")
_PLAIN_RECORDS = {"SimpleNamespace", "Namespace", "Template", "UserDict", "UserList", "ChainMap"}
_TRANSPORT = {"max_retries", "request_timeout", "default_request_timeout", "timeout"}
_ENDS_IN_CREDENTIAL = re.compile(r"(?:secret|pass|passw(?:or)?d|passphrase|pwd?|token|key)$", re.IGNORECASE)
_CACHED_FUNCTION = type(functools.cache(len))
_CLOCK_UNITS = (1, 10**3, 10**6, 10**9)
"""Seconds, milliseconds, microseconds and nanoseconds."""


class _Variable(NamedTuple):
    """A variable of the user's code. What it holds is hashed apart, so that a refusal can name it."""

    name: str
    value: Any


class HeldData:
    """Follows attributes, closures and the globals of the user's functions, and hashes the plain data in them.

    Each value that is met adds one token: a plain value its text, and any other its type and the number of its parts,
    which are then followed in turn. Credentials are left out, and remembered for redaction.
    """

    def __init__(self) -> None:
        self.source_files: set[str] = set()
        """The files of the user's functions and classes that were met."""
        self.texts: set[str] = set()
        """Each text of several words that was met, without any time of day."""
        self._environment = set(os.environ.values())
        self._secrets = {value for name, value in os.environ.items() if names_a_secret(name, surely=True)}
        self._temporary = re.compile(re.escape(tempfile.gettempdir() + os.sep) + r"[\w.-]+")

    def hash(self, root: object, *, exactly: bool = False) -> str:
        """Return one hash of all that the root holds."""
        return digest(self.hashes(root, exactly=exactly))

    def hashes(self, root: object, *, exactly: bool = False) -> dict[str, str]:
        """Return a hash for each of the user's variables as `value:NAME`, one for `MODELS`, and `GRAPH` for the rest.

        New UUIDs and readings of the clock do not count, unless `exactly` is set.
        """
        tokens: dict[str, list[str]] = defaultdict(list)
        seen: dict[int, object] = {}  # holding each object keeps its id from being used again
        waiting = [(GRAPH, root)]
        while waiting:
            label, value = waiting.pop()
            if type(value) is _Variable:
                is_code = callable(value.value) or type(value.value) is ModuleType
                if not is_code:
                    label = f"value:{value.name}"
                value = value.value
            token = self._token(value, exactly=exactly)
            if token is None and id(value) in seen:
                token = type(value).__qualname__
            elif token is None:
                if type(value) not in (tuple, frozenset):  # Python shares equal ones as it pleases
                    seen[id(value)] = value
                if issubclass(type(value), BaseLanguageModel):
                    label = MODELS
                parts = self._parts(value)
                token = f"{type(value).__qualname__}/{len(parts)}"
                waiting += [(label, part) for part in reversed(parts)]
            tokens[label].append(token)
        return {label: _hash_of(tokens[label]) for label in sorted(tokens)}

    def _token(self, value: Any, *, exactly: bool) -> str | None:
        """Write a plain value as text. Returns None for a value that has parts."""
        kind = type(value)
        if issubclass(kind, str | PurePath):
            return repr(self._text(str(value), exactly=exactly))
        if not issubclass(kind, _PLAIN):
            return None
        if not exactly and self._is_new(value):
            return kind.__name__
        return repr(value)

    def _text(self, text: str, *, exactly: bool) -> str:
        """Return the text without what differs from one process to the next, and note it in `texts`."""
        if len(text) >= 16 and text in self._secrets:
            return REDACTED
        # A factory was given a workdir that is gone by now, and has another name each time.
        text = self._temporary.sub(lambda path: path[0] if os.path.exists(path[0]) else "", text)  # noqa: PTH110
        if len(text) >= 10 and not exactly:
            text = _NEW_UUID.sub(lambda uuid: uuid[0] if uuid[0] in self._environment else "", text)
            text = _TIMESTAMP.sub(lambda stamp: "" if _is_recent_day(stamp) else stamp[0], text)
            text = _EPOCH.sub(lambda number: "" if _is_clock_reading(float(number[0])) else number[0], text)
        if " " in text:
            self.texts.add(_TIME_OF_DAY.sub("", text))
        return text

    def _is_new(self, value: Any) -> bool:
        """Whether it is a UUID or a reading of the clock that this process has made."""
        if isinstance(value, UUID):
            return str(value) not in self._environment
        if isinstance(value, datetime):
            return _is_recent(value.date()) and bool(value.second or value.microsecond)
        return type(value) in (int, float) and _is_clock_reading(value)

    def _parts(self, value: Any) -> list[Any]:
        """Take a value apart into the values that it holds, in an order that is the same in every process."""
        kind = type(value)
        if issubclass(kind, _MACHINERY):
            return []
        if issubclass(kind, SecretStr):
            remember_secret(str(value.get_secret_value()))
            return []
        for take_apart in (_parts_of_container, self._parts_of_code, _parts_of_wrapper, _parts_of_known_type):
            parts = take_apart(value)
            if parts is not None:
                return parts
        return [kind, *_named_parts(_attributes(value).items())]

    def _parts_of_code(self, value: Any) -> list[Any] | None:
        """Take apart a function, its code, a class or a module. Returns None for any other value."""
        kind = type(value)
        if kind is FunctionType:
            return self._parts_of_function(value)
        if kind is CodeType:
            has_file = Path(value.co_filename).is_file()  # a notebook's cell has none to be hashed
            bytecode = None if has_file else value.co_code
            return [value.co_names, value.co_consts, bytecode]
        if issubclass(kind, type):
            return self._parts_of_class(value)
        if issubclass(kind, ModuleType):
            self.source_files.add(vars(value).get("__file__") or "")
            return [value.__name__]
        return None

    def _parts_of_class(self, kind: type) -> list[Any]:
        """Take apart a class of the user's. A library's class counts by its name alone."""
        if not _is_own_class(kind):
            return [kind.__qualname__]
        self.source_files.add(_file_of(kind) or "")
        body = {}
        for name, value in vars(kind).items():
            is_internal = name.startswith(("__", ABC_PREFIX)) and name not in ("__doc__", "__annotations__")
            if type(value) is FunctionType or not is_internal:
                body[name] = value
        if issubclass(kind, BaseModel):
            for name, field in kind.model_fields.items():
                body[name] = field.default, field.default_factory, field.description
        return [kind.__qualname__, kind.__bases__, *_named_parts(body.items())]

    def _parts_of_function(self, function: FunctionType) -> list[Any]:
        """Take a function apart into its defaults and its closure. The user's own also have their code and globals."""
        function = unguarded(function)
        code = function.__code__
        parts = [code.co_qualname, function.__defaults__, function.__kwdefaults__]
        variables = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                variables[name] = cell.cell_contents
        if not is_own(code.co_filename):
            return [*parts, *_named_parts(variables.items())]
        self.source_files.add(code.co_filename)
        variables |= _globals_of(function)
        own_variables = [_Variable(name, value) for name, value in _without_credentials(variables.items())]
        return [*parts, code, *own_variables]


def _hash_of(tokens: list[str]) -> str:
    return hashlib.sha256(";".join(tokens).encode(errors="replace")).hexdigest()


def _is_recent(day: date) -> bool:
    """Whether this process has been running on that day, in any time zone."""
    margin = timedelta(days=1)
    return date.fromtimestamp(_EARLIEST) - margin <= day <= date.today() + margin


def _is_recent_day(timestamp: re.Match[str]) -> bool:
    try:
        year, month, day = (int(digits) for digits in timestamp.groups())
        return _is_recent(date(year, month, day))
    except ValueError:
        return False


def _is_clock_reading(number: float) -> bool:
    """Whether this process could have read the number from the wall clock or the monotonic one."""
    now = time.time()
    if any(_EARLIEST * unit <= number <= now * unit for unit in _CLOCK_UNITS):
        return True
    is_precise = isinstance(number, float) and round(number, 4) != number
    if not (is_precise and number > 1):  # a setting such as a temperature
        return False
    age = time.monotonic() - number
    return 0 <= age <= now - _EARLIEST


def _parts_of_container(value: Any) -> list[Any] | None:
    """Take apart a dict, a sequence or a set. Returns None for any other value."""
    kind = type(value)
    if issubclass(kind, dict | MappingProxyType):
        return _named_parts(list(value.items()))
    if issubclass(kind, list | tuple | deque):
        return list(value)
    if issubclass(kind, set | frozenset):
        return sorted(value, key=_sort_key)
    return None


def _parts_of_wrapper(value: Any) -> list[Any] | None:
    """Take apart what wraps a function, such as a method or a partial. Returns None for any other value."""
    kind = type(value)
    if kind is MethodType:
        return [value.__func__, value.__self__]
    if kind is _CACHED_FUNCTION:  # its results may come from a file that it will not read again
        return [value.__wrapped__, *_cached_results(value)]
    if issubclass(kind, functools.partial):
        return [value.func, value.args, value.keywords]
    if issubclass(kind, property):
        return [value.fget]
    if issubclass(kind, staticmethod | classmethod):
        return [value.__func__]
    return None


def _parts_of_known_type(value: Any) -> list[Any] | None:
    """Take apart a value whose type keeps its data elsewhere than in attributes. Returns None for any other."""
    kind = type(value)
    if issubclass(kind, Enum):
        return [value.name, value.value]
    if issubclass(kind, re.Pattern):
        return [value.pattern, value.flags]
    if issubclass(kind, RemoteGraph):
        client = value.sync_client or value.client
        return [value.assistant_id, str(client.http.client.base_url), value.config]
    module = str(kind.__module__)
    if module in ("typing", "types") and get_origin(value):
        return list(get_args(value))
    if module.startswith("pandas") and hasattr(kind, "to_csv"):
        return [value.to_csv()]
    if module == "numpy" and hasattr(kind, "tobytes"):
        return [value.tolist() if value.dtype == object else value.tobytes()]
    return None


def _cached_results(function: Any) -> list[Any]:
    """Return what the cache of a function of the user's holds. A library's cache does not count."""
    code = getattr(function.__wrapped__, "__code__", None)
    if code is None or not is_own(code.co_filename):
        return []
    return [part for part in gc.get_referents(function) if part is not vars(function)]


def _globals_of(function: FunctionType) -> dict[str, Any]:
    """Return the globals that the function names. `prompts.SYSTEM` is one, where `prompts` is the user's module."""
    named_globals = {}
    all_names: set[str] = set()
    for code in _with_inner_code(function.__code__):
        all_names.update(code.co_names)
        for instruction in dis.get_instructions(code):
            name = instruction.argval
            if instruction.opname == "LOAD_GLOBAL" and name in function.__globals__:
                named_globals[name] = function.__globals__[name]
    for prefix, value in list(named_globals.items()):
        if _is_own_module(value):
            for name in all_names & vars(value).keys():
                named_globals[f"{prefix}.{name}"] = vars(value)[name]
    return named_globals


def _with_inner_code(code: CodeType) -> list[CodeType]:
    """List the code, and that of every function, lambda and comprehension inside it."""
    codes = [code]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            codes += _with_inner_code(constant)
    return codes


def _is_own_module(value: object) -> bool:
    return type(value) is ModuleType and is_own(vars(value).get("__file__") or "<frozen>")


def _named_parts(items: Iterable[tuple[Any, Any]]) -> list[Any]:
    """List each name and then its value, in sorted order and without credentials."""
    parts = []
    for name, value in _without_credentials(items):
        parts += [name, value]
    return parts


def _without_credentials(items: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """Sort named values, and leave out each credential among them: a new key makes no new agent."""
    kept = []
    for name, value in sorted(items, key=lambda item: _sort_key(item[0])):
        if type(name) is str and type(value) is str and names_a_secret(name, surely=True):
            word = re.fullmatch(r"(?:Bearer |Basic )?(\S+)", value)
            if word:
                remember_secret(word[1])
            elif _ENDS_IN_CREDENTIAL.search(name):  # not `PASSWORD_POLICY`, which is a prompt
                remember_secret(value)
            if re.fullmatch(r"(?:Bearer |Basic )?(?=.*\d)\S{8,}", value) and not is_plain_setting(name, value):
                value = REDACTED
        kept.append((name, value))
    return kept


def _sort_key(value: object) -> str:
    """Return a text to sort the value by, which does not depend on its address in memory."""
    if issubclass(type(value), (str, tuple, Enum, PurePath, *_PLAIN)):
        return repr(value)
    return str(getattr(value, "__qualname__", type(value).__qualname__))


def _file_of(kind: type) -> str | None:
    return getattr(sys.modules.get(str(kind.__module__)), "__file__", None)


def _is_own_class(kind: type) -> bool:
    """Whether the class is the user's. One with no file, as in a notebook, is unless it is Python's own."""
    file = _file_of(kind)
    if file:
        return is_own(file)
    package = str(kind.__module__).partition(".")[0]
    return package not in sys.stdlib_module_names


def _attributes(value: Any) -> dict[str, Any]:
    """Return the attributes that say how the object was set up."""
    kind = type(value)
    attributes = _all_attributes(value)
    if issubclass(kind, BaseModel):
        attributes |= value.model_extra or {}
        if _is_own_class(kind):
            attributes |= value.__pydantic_private__ or {}
    elif not _holds_settings(kind):
        # A client, a lock or a pool: its insides change as it is used.
        return {name: attributes[name] for name in ("__wrapped__", "func", "root_render_func") if name in attributes}
    left_out = _filled_on_first_use(kind)  # type: ignore[arg-type]
    if issubclass(kind, BaseLanguageModel):
        left_out = left_out | _TRANSPORT | {name for name in attributes if name.endswith("client")}
    elif issubclass(kind, BaseMessage):
        left_out = left_out | {"id"}
    return {name: item for name, item in attributes.items() if name not in left_out}


def _holds_settings(kind: type) -> bool:
    """Whether the attributes of this class's objects say how they were set up."""
    return _is_own_class(kind) or str(kind.__module__).startswith(_FRAMEWORKS) or kind.__name__ in _PLAIN_RECORDS


def _all_attributes(value: Any) -> dict[str, Any]:
    """Return the object's `__dict__` and its slots, without running any `__getattr__` of its own."""
    attributes = {}
    with suppress(AttributeError, TypeError):
        attributes = dict(object.__getattribute__(value, "__dict__"))
    for base in type(value).__mro__:
        slots = vars(base).get("__slots__", ())
        if isinstance(slots, str):
            slots = [slots]
        for name in slots:
            if not name.startswith("__"):
                with suppress(AttributeError):
                    attributes[name] = object.__getattribute__(value, name)
    return attributes


@functools.lru_cache(maxsize=1024)
def _filled_on_first_use(kind: type) -> frozenset[str]:
    """Name the cached properties that a library has given the class."""
    names = set()
    for base in kind.__mro__:
        if not _is_own_class(base):
            names |= {name for name, member in vars(base).items() if type(member) is functools.cached_property}
    return frozenset(names)
