"""From the command's AGENT and flags to arms."""

import importlib
import importlib.util
import json
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from langchain.embeddings import init_embeddings

from .._util.errors import InputError, describe, unknown_name
from .._util.files import read_documents
from .._util.redaction import REDACTED
from ..evaluators.custom import CustomEvaluator, as_evaluators
from ..sandbox.arm import Arm, as_arms, with_origin
from ..sandbox.following import daemon_threads
from ..sandbox.reads import watching_import
from ..schema.base import digest
from .options import AgentFlags

_PROJECT_FILE = Path("langgraph.json")
_REFERENCE = "reference"


def load_arms(spec: str, flags: AgentFlags) -> list[Arm]:
    """A flag that was given wins over an Arm's own setting."""
    tools = names_in(flags.live_tools)
    settings = vars(flags) | {
        "live_tools": "all" if tools and [name.casefold() for name in tools] == ["all"] else tools,
        "context": _json_object("--context", flags.context),
        "config": _json_object("--config", flags.config),
        "input": _json_object("--input", flags.input),
        "store_namespaces": names_in(flags.store_namespaces),
        "remote": flags.remote or None,
    }
    given: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
    arms = as_arms(load_agent(spec))
    index = None if _is_reference(spec) else _store_index()
    return [with_origin(replace(arm, **given), spec, given, index) for arm in arms]


def load_evaluators(specs: Sequence[str] | None) -> list[CustomEvaluator]:
    """Each `file.py:name` or `module:name` holds an evaluator, or a list of them."""
    found: list[Any] = []
    for spec in specs or []:
        if ":" not in spec:
            raise InputError(f"--evaluator {spec}: say which name is the evaluator, as in checks.py:refunds_once.")
        named = _look_up(spec, "evaluator")
        found += named if isinstance(named, list | tuple) else [named]
    return as_evaluators(found)


def names_in(values: Sequence[str] | None) -> list[str] | None:
    """Split a flag's values at commas. `none` gives an empty list, and a flag that was not given gives None."""
    if values is None:
        return None
    names = [name.strip().strip("\"'") for value in values for name in value.strip("[] ").split(",") if name.strip()]
    return [] if [name.casefold() for name in names] == ["none"] else names


def _json_object(flag: str, text: str | None) -> dict[str, Any] | None:
    """Read a flag's JSON object. No message repeats the text, which may hold a secret."""
    if text is None:
        return None
    advice = f"""{flag} takes a JSON object in single quotes, such as '{{"user_id": "u1"}}'"""
    if REDACTED in text:
        raise InputError(f"{flag} holds {REDACTED}, which was printed in place of a secret. Put the value back.")
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{advice}. {error.msg}, at character {error.pos + 1}.") from None
    if value is not None and not isinstance(value, dict):
        raise InputError(f"{advice}.")
    return value


def load_agent(spec: str) -> Any:
    """`file.py:name`, `module:name`, a graph's name in `langgraph.json`, or `reference[:MODEL]`."""
    head, _, model = spec.partition(":")
    if _is_reference(spec):
        from ..reference.agent import reference_agent

        return reference_agent(model or "local")
    _enter_project()
    try:
        return _look_up(spec)
    except InputError as error:
        from ..reference.agent import names_a_model

        if not names_a_model(spec) or _is_own(head, spec):
            raise
        raise InputError(
            f"{spec} names a model, not an agent. Write file.py:name for your graph, "
            f"or {_REFERENCE}:{spec} for the reference agent on this model."
        ) from error


def _is_reference(spec: str) -> bool:
    head, _, model = spec.partition(":")
    is_shadowed = Path(f"{_REFERENCE}.py").exists()
    return head == _REFERENCE and not is_shadowed and (bool(model) or spec not in _project_graphs())


def _look_up(spec: str, what: str = "agent") -> Any:
    source, _, name = (spec if ":" in spec else _from_project(spec)).rpartition(":")
    if not source or not name:
        raise InputError(f"{spec!r} names no {what}. Write file.py:name or module:name.")
    found = _imported(source, what)
    for part in name.split("."):
        if not hasattr(found, part):
            raise InputError(f"{source}: {unknown_name('name', part, (n for n in dir(found) if n[0] != '_'))}")
        found = getattr(found, part)
    return found


def _is_own(name: str, spec: str) -> bool:
    """Whether the user has a module or a graph that only shares a provider's name."""
    return Path(f"{name}.py").exists() or Path(name).is_dir() or spec in _project_graphs()


def _project() -> dict[str, Any]:
    project = read_documents(_PROJECT_FILE)[0].data if _PROJECT_FILE.is_file() else {}
    return project if isinstance(project, dict) else {}


def _project_graphs() -> dict[str, Any]:
    graphs = _project().get("graphs")
    return graphs if isinstance(graphs, dict) else {}


def _enter_project() -> None:
    """Give the agent the import paths and the environment of `langgraph dev`, under which `env` beats the shell.

    This holds however the agent is named, since a file of the user's may wrap the project's graph in an Arm.
    """
    project = _project()
    for folder in (Path(str(entry)) for entry in project.get("dependencies") or []):
        paths = [str(path.resolve()) for path in (folder, folder / "src") if path.is_dir()]
        sys.path += [path for path in paths if path not in sys.path]
    env = project.get("env") or {}
    if not isinstance(env, str | dict):
        raise InputError(f'{_PROJECT_FILE}: `env` is a path, such as ".env", or an object of names and values.')
    try:
        given = dotenv_values(env, encoding="utf-8-sig") if isinstance(env, str) else env
    except UnicodeError:
        raise InputError(f"{env} is not UTF-8 text. Save it as UTF-8.") from None
    values = {name: str(value) for name, value in given.items() if value is not None}
    if replaced := [name for name, value in values.items() if os.environ.get(name, value) != value]:
        print(f"As under langgraph dev, `env` in {_PROJECT_FILE} sets {', '.join(replaced)} anew.", file=sys.stderr)
    os.environ.update(values)


def _store_index() -> Any:
    """`store.index` of the project, with its embedding model loaded."""
    store = _project().get("store")
    index = store.get("index") if isinstance(store, dict) else None
    if not index:
        return None
    embed = index.get("embed") if isinstance(index, dict) else None
    if not isinstance(embed, str):
        raise InputError(f'{_PROJECT_FILE}: `store.index` needs `embed`, as "provider:model" or "./file.py:name".')
    if ".py:" in embed:
        return {**index, "embed": _look_up(embed, "embedding function")}
    # OpenAI's client sends token ids unless told otherwise, and other servers take only text.
    is_compatible = embed.startswith("openai:") and any(map(os.getenv, ("OPENAI_BASE_URL", "OPENAI_API_BASE")))
    try:
        model = init_embeddings(embed, check_embedding_ctx_length=False) if is_compatible else init_embeddings(embed)
    except Exception as error:
        raise InputError(
            f"{_PROJECT_FILE}: the model of `store.index`, {embed}, cannot be loaded: {describe(error)}. "
            "Check that its package and its key are in this environment."
        ) from error
    return {**index, "embed": model}


def _from_project(name: str) -> str:
    if name.endswith(".py"):
        raise InputError(f"Say which name in {name} is the agent, as in {name}:graph.")
    if not _PROJECT_FILE.is_file():
        raise InputError(f"There is no {_PROJECT_FILE} here to look {name!r} up in. Write file.py:name or module:name.")
    graphs = _project_graphs()
    if name not in graphs:
        raise InputError(f"{_PROJECT_FILE}: {unknown_name('graph', name, graphs)}")
    return str(graphs[name].get("path") if isinstance(graphs[name], dict) else graphs[name])


def _imported(source: str, what: str) -> Any:
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise InputError(f"{source}: no such file. Check the path, which is read from {Path.cwd()}.")
    _put_on_path(Path.cwd())
    try:
        with redirect_stdout(sys.stderr), daemon_threads(), watching_import():  # what it prints must not spoil --json
            return _module_of(Path(source).resolve()) if is_file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{_place_of(error, source)}: the {what} cannot be imported: {describe(error)}. "
            "Fix this, and check that its packages and keys are in this environment."
        ) from error


def _put_on_path(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _module_of(file: Path) -> Any:
    root = file.parent
    while (root / "__init__.py").is_file():  # so that its relative imports work
        root = root.parent
    _put_on_path(root)
    name = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    known = importlib.util.find_spec(name) if all(part.isidentifier() for part in name.split(".")) else None
    if known and known.origin and Path(known.origin).resolve() == file:
        return importlib.import_module(name)
    # Its name is taken, as when two folders each have an agent.py.
    spec: Any = importlib.util.spec_from_file_location(f"agent_{digest(file)[:8]}", file)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _place_of(error: BaseException, source: str) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}"
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(("<", sys.prefix, sys.base_prefix, str(Path(__file__).parents[1])))
    ]
    return f"{frames[-1].filename}:{frames[-1].lineno}" if frames else source
