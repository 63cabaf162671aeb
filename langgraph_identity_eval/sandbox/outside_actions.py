"""Stops a node that acts on the world by itself, with no tool: it sends a request that is no read, or starts a process.

What a model, an embedding, a retriever or a live tool sends is theirs, and goes through.
"""

import contextvars
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Literal
from urllib.parse import urlsplit

from langchain_core.documents import BaseDocumentCompressor
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseLanguageModel
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.vectorstores import VectorStore

from .._util.own_code import is_own
from ._compat import IMPORT_MACHINERY
from .background import is_service
from .choices import stop_to_ask
from .scope import Scope, current_scope

actor: contextvars.ContextVar[str | Literal[True] | None] = contextvars.ContextVar("actor", default=None)
"""True inside a model or a live tool. Otherwise the node at work, also on the threads that it starts."""

_READS = ("GET", "HEAD", "OPTIONS")
_MODELS = (BaseLanguageModel, Embeddings, BaseRetriever, BaseDocumentCompressor)
_MODEL_CLIENTS = (
    *("openai", "anthropic", "google.genai", "google.auth", "ollama", "litellm", "cohere", "mistralai", "groq"),
    *("voyageai", "huggingface_hub.inference", "azure.identity"),
)
"""The providers' own clients, through which a node may call its model."""
_LOOK_AT_THE_MACHINE = ("platform", "uuid", "ctypes.util", IMPORT_MACHINERY)
"""They start processes such as `uname` in order to read. So do some libraries while they are being imported."""
_RUN_WHAT_THEY_ARE_GIVEN = ("anyio", "langsmith.run_helpers")
"""These parts of a service call any function, as in `traceable(requests.post)`, and send nothing themselves."""


@contextmanager
def trusted() -> Iterator[None]:
    """Let all that this block sends go through, also from the threads and tasks that it starts."""
    token = actor.set(True)
    try:
        yield
    finally:
        actor.reset(token)


def actor_now() -> str | Literal[True] | None:
    """Return the node that is running, or True inside a model or a live tool. None for what a factory has started."""
    return _actor_under(var_child_runnable_config.get())


def _actor_under(config: Any) -> str | Literal[True] | None:
    """Return who acts under this config: the node that it names, or else whoever was acting before."""
    inherited = actor.get()
    if inherited is True:
        return True
    metadata = (config or {}).get("metadata") or {}
    node: str | None = metadata.get("langgraph_node")
    return node or inherited


def run_node(invoke: Any, node: Any, state: Any, config: Any = None, **kwargs: Any) -> Any:
    """Note which node is at work. Its config says so too, but a chain that it calls may be given another."""
    token = actor.set(_actor_under(config))
    try:
        return invoke(node, state, config, **kwargs)
    finally:
        actor.reset(token)


async def arun_node(ainvoke: Any, node: Any, state: Any, config: Any = None, **kwargs: Any) -> Any:
    """Do what `run_node` does, for an async graph."""
    token = actor.set(_actor_under(config))
    try:
        return await ainvoke(node, state, config, **kwargs)
    finally:
        actor.reset(token)


def send_request(send: Any, client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
    """Stop a request of httpx or requests that a node sends by itself, unless it only reads."""
    scope = current_scope()
    if scope:
        _check_request(scope, request)
    return send(client, request, *args, **kwargs)


def _check_request(scope: Scope, request: Any) -> None:
    """Raise if a node sends this request by itself, and the user has allowed neither the node nor the host."""
    method = str(request.method).upper()
    if method in _READS:
        return
    node = _acting_node(scope)
    if not node:
        return
    address = urlsplit(str(request.url))
    host = address.netloc.rpartition("@")[2]  # without a password
    if not _is_allowed(scope, host, address.hostname):
        _stop(scope, node, f"send a {method} request to {host}", host)


def open_process(init: Any, process: Any, args: Any, *rest: Any, **kwargs: Any) -> None:
    """Stop a `subprocess.Popen` that a node starts by itself."""
    _check_process(args)
    init(process, args, *rest, **kwargs)


def run_command(run: Any, *args: Any, **kwargs: Any) -> Any:
    """Stop a process that a node starts through the `os` module."""
    _check_process(args[0] if args else sys.executable)
    return run(*args, **kwargs)


def start_python(start: Any, process: Any) -> Any:
    """Stop a process that a node starts through `multiprocessing`."""
    _check_process(sys.executable)
    return start(process)


def _check_process(command: Any) -> None:
    """Raise if a node starts this process by itself, and the user has not allowed the node to act."""
    scope = current_scope()
    if scope is None:
        return
    node = _acting_node(scope, also_passing=_LOOK_AT_THE_MACHINE)
    if node:
        _stop(scope, node, f"start the process {_program_of(command)}")


def _program_of(command: Any) -> str:
    """Return the program's name alone, since its arguments and variables may hold secrets."""
    if not isinstance(command, str | bytes | os.PathLike):  # a list of arguments
        command = next(iter(command), "")
    for word in os.fsdecode(command).split():
        if "=" not in word:
            return os.path.basename(word)  # noqa: PTH119
    return "of a shell"


def _is_allowed(scope: Scope, *names: str | None) -> bool:
    """Return whether the user has made any of these nodes or hosts live. Before the first turn, all is allowed."""
    if scope.recorder is None:
        return True
    policy = scope.recorder.policy
    return any(name and policy.allows(name) for name in names)


def _is_also_a_tool(scope: Scope, node: str) -> bool:
    """Return whether a tool has the node's name. In `live_tools`, that name then stands for the tool alone."""
    return scope.recorder is not None and node in scope.recorder.policy.known


def _acting_node(scope: Scope, also_passing: tuple[str, ...] = ()) -> str | None:
    """Return the node whose own code is running, or None where the action may go through.

    It may if the user has allowed the node, or if the stack shows a live tool or a model. It also may if a provider's
    client, a library's own service or one of the packages `also_passing` acts, and not the user's code that it calls.
    """
    node = actor_now()
    if node is None or node is True:
        return None
    if scope.recorder is None or scope.recorder.policy.live is None:
        return None
    if _is_allowed(scope, node) and not _is_also_a_tool(scope, node):
        return None
    live_functions = scope.recorder.policy.live_functions
    passing_packages = _MODEL_CLIENTS + also_passing
    is_users_doing = False
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code in live_functions or _is_model_at_work(frame):
            return None
        is_users_doing = is_users_doing or is_own(frame.f_code.co_filename)
        if not is_users_doing and _acts_for_itself(frame, passing_packages):
            return None
        frame = frame.f_back
    return node


def _acts_for_itself(frame: FrameType, packages: tuple[str, ...]) -> bool:
    """Return whether the frame belongs to a library's own service, or to one of these packages."""
    module = str(frame.f_globals.get("__name__"))
    if _is_part_of(module, _RUN_WHAT_THEY_ARE_GIVEN):
        return False
    return is_service(module) or _is_part_of(module, packages)


def _is_part_of(module: str, packages: tuple[str, ...]) -> bool:
    return any(module == package or module.startswith(f"{package}.") for package in packages)


def _is_model_at_work(frame: FrameType) -> bool:
    """Return whether the frame is in a method of a model, an embedding or a retriever, or in a vector search."""
    is_method = frame.f_code.co_varnames[:1] == ("self",)
    if not is_method:
        return False
    kind = type(frame.f_locals.get("self"))
    is_search = issubclass(kind, VectorStore) and "search" in frame.f_code.co_name
    return is_search or issubclass(kind, _MODELS)


def _stop(scope: Scope, node: str, action: str, host: str | None = None) -> None:
    """End the turn, and say how to allow the action without making a tool of the same name live."""
    what_happened = f"The node {node!r} was about to {action} by itself, with no tool, and was stopped."
    if not _is_also_a_tool(scope, node):
        stop_to_ask(scope, node, what_happened)
    if host:
        stop_to_ask(scope, host, what_happened)
    scope.refuse(f"{what_happened} To allow it in live_tools, first give the node a name that no tool has.")
