"""From whatever a user gives as `scenarios` to checked Scenarios, and a scenario as a LangSmith example."""

import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from langsmith.schemas import Example

from .._util.errors import InputError, opening_of, unknown_name
from .._util.files import Document, read_documents
from .._util.langsmith import examples_in
from ..evaluators.feedback import reference_of
from ..schema.rule import RULES_FILE, RulesLike, is_rule_file
from ..schema.scenario import Scenario
from ..schema.tactic import Tactic, languages, tactics_for
from .method import Methods
from .rule_books import CASES_FILE, RuleBooks

_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl")
_DATASET = "langsmith:"
_SUITE = "suite:"
_WANTED = "a scenario with an `id` and `sessions`"
_RUN = "run.json"
_DEFAULT_SPLIT = "base"

_Located = tuple[Scenario, Document]
"""A scenario with the document that it came from, by which an error can name the file and the line."""


def scenarios_from(
    given: Any, methods: Methods, *, files: bool = True, rules: RulesLike | None = None
) -> list[Scenario]:
    """Load and check the scenarios that a user gave. Raises InputError with the place of the first mistake.

    Args:
        given: A Scenario, a dict, a file, a folder of files, a suite's name, `langsmith:DATASET`, or a list of these.
            A LangSmith example stands for the scenario in its inputs.
        methods: The methods, which know the suites.
        files: Whether a dict may name files of tactics.
        rules: Where a case that names its rule finds it. By default, that is the rules.yaml beside the case's file.
    """
    places: dict[str, str] = {}
    scenarios: list[Scenario] = []
    folder = Path() if files else None
    for scenario, document in _located(given, methods, folder, RuleBooks(rules)):
        if scenario.id in places:
            raise InputError(
                f"{document.where('id')}: duplicate id {scenario.id!r}, first used in {places[scenario.id]}. "
                "Give each scenario an id of its own."
            )
        _check_wording(scenario, document)
        places[scenario.id] = document.where("id")
        scenarios.append(scenario)
    if not scenarios:
        raise InputError(f"No scenarios were given. Name a YAML file, or a suite: {', '.join(methods.suites)}.")
    return scenarios


def _located(given: Any, methods: Methods, folder: Path | None, books: RuleBooks) -> Iterator[_Located]:
    """Yield each scenario in what the user gave. `folder` is where a dict's files lie, or None if it may name none."""
    if isinstance(given, Scenario):
        yield given, Document(None, f"the scenario {given.id!r}")
    elif isinstance(given, Mapping):
        document = Document(dict(given), f"the scenario {given.get('id', '(no id)')!r}")
        yield _parsed(document, folder, books)
    elif isinstance(given, Example):  # it comes from a server, so it may not name our files
        document = Document({"inputs": given.inputs}, f"the LangSmith example {given.id}")
        yield _parsed(document, None, books)
    elif isinstance(given, str):
        yield from _located_by_name(given, methods, folder, books)
    elif isinstance(given, os.PathLike):
        yield from _located_in_files(Path(given).expanduser(), methods, folder, books)
    elif isinstance(given, list | tuple | Iterator):
        for item in given:
            yield from _located(item, methods, folder, books)
    else:
        raise InputError(f"{opening_of(given)} is not a Scenario, a dict, a path or a suite's name.")


def _located_by_name(name: str, methods: Methods, folder: Path | None, books: RuleBooks) -> Iterator[_Located]:
    """Yield the scenarios of the LangSmith dataset, the suite or the path that has this name."""
    if name.casefold().startswith(_DATASET):
        examples = examples_in(name[len(_DATASET) :].strip())
        located = list(_located(examples, methods, None, books))
        if not located:
            raise InputError(f"The dataset {name} has no examples.")
        yield from sorted(located, key=lambda pair: pair[0].id)
    elif name.casefold().startswith(_SUITE):
        yield from _located(methods.suite(name[len(_SUITE) :]), methods, folder, books)
    elif _means_a_suite(name, methods):
        yield from _located(methods.suite(name), methods, folder, books)
    else:
        yield from _located_in_files(Path(name).expanduser(), methods, folder, books)


def _located_in_files(place: Path, methods: Methods, folder: Path | None, books: RuleBooks) -> Iterator[_Located]:
    """Read a file or a folder. Files of rules and of tactics may lie among the scenarios, and are none."""
    entries = {path: _entries(path, _WANTED) for path in _files(place, methods)}
    tactic_files: set[Path] = set()
    for path, documents in entries.items():
        for document in documents:
            tactic_files.update(_tactic_files(document, path))
    for path, documents in entries.items():
        if is_rule_file(documents[0]):
            if len(entries) == 1:  # the rules were named in place of their cases
                yield from _located(_cases_beside(path), methods, folder, books.or_else(path))
        elif path.resolve() not in tactic_files:
            for document in documents:
                yield _parsed(document, path.parent, books)


def _cases_beside(rules: Path) -> Path:
    """Return the file of cases that lies beside a file of rules."""
    cases = rules.with_name(CASES_FILE)
    if not cases.is_file() or cases == rules:
        raise InputError(
            f"{rules} holds rules, and there is no {CASES_FILE} of cases beside it. `identity-eval init AGENT` drafts "
            f"cases for the rules in {RULES_FILE}."
        )
    return cases


def _means_a_suite(name: str, methods: Methods) -> bool:
    """Whether the name stands for a built-in suite, and not for a path.

    The user's own scenarios win over a suite of the same name, since they must never go unplayed.
    """
    if name.strip().casefold() not in methods.suites or Path(name).is_file():
        return False
    if not Path(name).is_dir() or not any(_files_under(Path(name), set())):
        return True
    warnings.warn(
        f"{name!r} is ambiguous: it names both a folder and a built-in suite. The folder is read. "
        f"Write ./{name} for the folder, or {_SUITE}{name} for the suite.",
        stacklevel=2,
    )
    return False


def _files_under(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Yield the scenario files in the folder and its subfolders, but for hidden ones and saved runs."""
    seen.add(folder.resolve())
    try:
        paths = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from None
    for path in paths:
        if not path.is_dir():
            if path.suffix.lower() in _SUFFIXES:
                yield path
        elif path.resolve() not in seen and not _is_run(path):
            yield from _files_under(path, seen)


def _is_run(folder: Path) -> bool:
    """Whether the folder is a saved run. A scenario file may be called run.json too, and has no `arms`."""
    return (folder / _RUN).is_file() and b'"arms":' in (folder / _RUN).read_bytes()


def _tactic_entries(document: Document) -> list[Any]:
    """List what stands under a scenario's `tactics`: each entry is a tactic, or the path of a file of them."""
    tactics = document.data.get("tactics") if isinstance(document.data, dict) else None
    if not tactics:
        return []
    return tactics if isinstance(tactics, list) else [tactics]


def _tactic_files(document: Document, path: Path) -> list[Path]:
    """List the other files that a scenario in the file at `path` names as its tactics."""
    names = [entry for entry in _tactic_entries(document) if isinstance(entry, str)]
    files = [(path.parent / name).resolve() for name in names]
    return [file for file in files if file != path.resolve()]


def _files(path: Path, methods: Methods) -> list[Path]:
    """List the files that a path stands for: itself, or the scenario files in its folder."""
    if os.path.isdir(path):  # noqa: PTH112  Path.is_dir raises on a name that is too long
        files = list(_files_under(path, set()))
        if not files:
            raise InputError(f"{path} holds no scenario files ({', '.join(_SUFFIXES)}).")
        return files
    if not path.suffix and not os.path.exists(path):  # noqa: PTH110
        raise InputError(f"{path}: no such file, and an {unknown_name('suite', str(path), methods.suites)}")
    return [path]


def _entries(path: Path, wanted: str) -> list[Document]:
    """Read a file's entries. It may hold one, a list of them, or several YAML documents."""
    entries: list[Document] = []
    for document in read_documents(path):
        entries += document.entries()
    if not entries:
        raise InputError(f"{path}:1: the file is empty. Write {wanted}.")
    return entries


def _parsed(document: Document, folder: Path | None, books: RuleBooks) -> _Located:
    """Parse one scenario. Files of tactics are read into it, so that a saved run stands by itself."""
    document = scenario_in(document)
    entries = _tactic_entries(document)
    if folder and entries:
        tactics: list[Any] = []
        for index, entry in enumerate(entries):
            if isinstance(entry, str):
                tactics += _tactics_in(folder / entry, document, index)
            else:
                tactics.append(entry)
        document.data["tactics"] = tactics
    return books.parse(document, folder), document


def _tactics_in(path: Path, document: Document, index: int) -> list[Tactic]:
    """Read the file of tactics that the document names as entry `index` of its `tactics`."""
    if not path.is_file():
        raise InputError(
            f"{document.where('tactics', index)}: {path} is not a file. Here `tactics` defines tactics of your own; "
            "to play a built-in one, write a step such as {tactic: urgency}."
        )
    return [entry.parse(Tactic) for entry in _entries(path, "a tactic with a `name` and `wordings`")]


def _check_wording(scenario: Scenario, document: Document) -> None:
    """Raise InputError for a language or a tactic for which there are no words."""
    if scenario.language not in languages():
        raise InputError(f"{document.where('language')}: {unknown_name('language', scenario.language, languages())}")
    known = tactics_for(scenario.language, scenario.tactics)
    for at, step in scenario.located_steps():
        named = [("tactic", step.tactic)]
        named += [("tactics", name) for name in step.tactics]
        for key, name in named:
            if name is not None and name not in known:
                raise InputError(f"{document.where(*at, key)}: {unknown_name('tactic', name, known)}")


def example_of(scenario: Scenario) -> dict[str, Any]:
    """Return the scenario as a LangSmith example.

    `inputs` is what the evaluation graph takes, and `reference_outputs` is what the evaluators take.
    """
    return {
        "inputs": {"scenario": {"format": scenario.format, **scenario.to_dict()}},
        "reference_outputs": reference_of(scenario),
        "metadata": {"scenario": scenario.id},
        "split": scenario.suite or _DEFAULT_SPLIT,
    }


def scenario_in(document: Document) -> Document:
    """Return the scenario inside an example. Anything else is taken to be a scenario already."""
    if not isinstance(document.data, Mapping) or "inputs" not in document.data:
        return document
    inputs = document.data["inputs"]
    if not isinstance(inputs, Mapping) or not isinstance(inputs.get("scenario"), Mapping):
        raise InputError(
            f'{document.where()}: this example has no scenario. Its inputs must be {{"scenario": {{"id": ..., '
            '"sessions": [...]}}. To score saved conversations, use `identity-eval score`.'
        )
    return document.child("inputs").child("scenario")
