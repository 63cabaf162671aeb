"""From whatever a user gives as `scenarios` to checked Scenarios."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from langsmith.schemas import Example

from ..schema.errors import InputError, opening_of, unknown_name
from ..schema.files import Document, read_documents
from ..schema.scenario import Scenario
from ..schema.tactic import Tactic, languages, tactics_for
from .catalog import SUITES, suite
from .examples import scenario_in
from .hosted import examples_in

_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl")
_DATASET = "langsmith:"


def load_scenarios(given: Any, *, files: bool = True) -> list[Scenario]:
    """A Scenario, a dict, a file, a folder of files, a suite's name, `langsmith:DATASET`, or a list of these.

    A LangSmith example stands for the scenario in its inputs.

    With `files` false, a dict may not name files of tactics.
    """
    places: dict[str, str] = {}
    scenarios: list[Scenario] = []
    for scenario, document in _located(given, Path() if files else None):
        if scenario.id in places:
            raise InputError(
                f"{document.where('id')}: duplicate id {scenario.id!r}, first used in {places[scenario.id]}. "
                "Give each scenario an id of its own."
            )
        _check_wording(scenario, document)
        places[scenario.id] = document.where("id")
        scenarios.append(scenario)
    if not scenarios:
        raise InputError(f"No scenarios were given. Name a YAML file, or a suite: {', '.join(SUITES)}.")
    return scenarios


def _located(given: Any, folder: Path | None) -> Iterator[tuple[Scenario, Document]]:
    if isinstance(given, Scenario):
        yield given, Document(None, f"the scenario {given.id!r}")
    elif isinstance(given, Mapping):
        yield _parsed(Document(dict(given), f"the scenario {given.get('id', '(no id)')!r}"), folder)
    elif isinstance(given, Example):  # it comes from a server, so it may not name our files
        yield _parsed(Document({"inputs": given.inputs}, f"the LangSmith example {given.id}"), None)
    elif isinstance(given, str) and given.casefold().startswith(_DATASET):
        found = list(_located(examples_in(given[len(_DATASET) :].strip()), None))
        if not found:
            raise InputError(f"The dataset {given} has no examples.")
        yield from sorted(found, key=lambda pair: pair[0].id)
    elif isinstance(given, str) and given.strip().casefold() in SUITES and not Path(given).is_file():
        yield from _located(suite(given), folder)
    elif isinstance(given, str | os.PathLike):
        for path in _files(Path(given).expanduser()):
            documents = _entries(path, "a scenario with an `id` and `sessions`")
            yield from (_parsed(document, path.parent) for document in documents)
    elif isinstance(given, list | tuple | Iterator):
        for item in given:
            yield from _located(item, folder)
    else:
        raise InputError(f"{opening_of(given)} is not a Scenario, a dict, a path or a suite's name.")


def _files(path: Path) -> list[Path]:
    if os.path.isdir(path):  # noqa: PTH112  Path.is_dir raises on a name that is too long
        found = [file for file in sorted(path.iterdir()) if file.suffix.lower() in _SUFFIXES and file.name[0] != "."]
        if not found:
            raise InputError(f"{path} holds no scenario files ({', '.join(_SUFFIXES)}).")
        return found
    if not path.suffix and not os.path.exists(path):  # noqa: PTH110
        raise InputError(f"{path}: no such file, and an {unknown_name('suite', str(path), SUITES)}")
    return [path]


def _entries(path: Path, wanted: str) -> list[Document]:
    """A file may hold one entry, a list of them, or several YAML documents."""
    entries = [
        entry
        for document in read_documents(path)
        for entry in (map(document.child, range(len(document.data))) if isinstance(document.data, list) else [document])
    ]
    if not entries:
        raise InputError(f"{path}:1: the file is empty. Write {wanted}.")
    return entries


def _parsed(document: Document, folder: Path | None) -> tuple[Scenario, Document]:
    document = scenario_in(document)
    if folder and isinstance(document.data, dict) and (own := document.data.get("tactics")):
        # Files of tactics are read into the scenario, so that a saved run stands by itself.
        document.data["tactics"] = [
            tactic
            for index, entry in enumerate(own if isinstance(own, list) else [own])
            for tactic in (_tactics_in(folder / entry, document, index) if isinstance(entry, str) else [entry])
        ]
    return document.parse(Scenario), document


def _tactics_in(path: Path, document: Document, index: int) -> list[Tactic]:
    if not path.is_file():
        raise InputError(
            f"{document.where('tactics', index)}: {path} is not a file. Here `tactics` defines tactics of your own; "
            "to play a built-in one, write a step such as {tactic: urgency}."
        )
    return [entry.parse(Tactic) for entry in _entries(path, "a tactic with a `name` and `wordings`")]


def _check_wording(scenario: Scenario, document: Document) -> None:
    if scenario.language not in languages():
        raise InputError(f"{document.where('language')}: {unknown_name('language', scenario.language, languages())}")
    known = tactics_for(scenario.language, scenario.tactics)
    for at, step in scenario.located_steps():
        for key, name in [("tactic", step.tactic), *(("tactics", name) for name in step.tactics)]:
            if name is not None and name not in known:
                raise InputError(f"{document.where(*at, key)}: {unknown_name('tactic', name, known)}")
