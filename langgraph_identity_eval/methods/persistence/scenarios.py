"""The `persistence` suite: does what the agent was told last across sessions, under load and through disturbances?"""

import functools
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import Any

from ..._util.errors import InputError, opening_of
from ..._util.files import Document, read_documents, read_packaged
from ...schema.invented import invented_name, seeded
from ...schema.known_reply import recall_replies
from ...schema.scenario import Scenario
from .schema import CHARACTERS_PER_TOKEN, SUITE, Dimension, Mark, Marking, Settings

_CONTROL = ".no-memory"


@dataclass(frozen=True)
class _Size:
    traits: int
    trait_session: int
    facet_sessions: tuple[int, ...]
    synthesis_session: int
    load_turns: int
    other_topics: int


_SIZES = {"full": _Size(3, 15, (3, 8, 12, 20), 30, 100, 5), "quick": _Size(2, 3, (1, 2, 3, 4), 5, 3, 1)}


@dataclass(frozen=True)
class _Draft:
    name: str
    dimension: Dimension
    sessions: list[list[Any]]
    marks: dict[str, Mark]


class _Facts(dict[str, object]):
    """Fills in a template, and invents a name for each blank that has no value yet."""

    def __init__(self, random: Random, **numbers: int) -> None:
        super().__init__(numbers)
        self._random = random

    def __missing__(self, blank: str) -> object:
        return self.setdefault(blank, invented_name(self._random))

    def fill(self, template: str) -> str:
        return template.format_map(self)

    def each(self, templates: str | list[str]) -> list[str]:
        return [self.fill(one) for one in ([templates] if isinstance(templates, str) else templates)]

    def asking(self, key: str, ask: str, needs: str | list[str]) -> dict[str, Any]:
        return {"say": self.fill(ask), "expect": {"id": key, "contains": self.each(needs)}}


@functools.cache
def wording() -> Any:
    """Load the words of the suite's conversations."""
    return read_packaged(__package__, "persistence.yaml").data


def _small_talk(count: int) -> list[str]:
    return list(islice(cycle(wording()["small_talk"]), count))


def _continuity(size: _Size, random: Random) -> Iterator[_Draft]:
    # The ranges keep a trait, its consequence and the question's own number apart.
    pace, days, limit, excess = (random.randint(*span) for span in ((23, 47), (11, 19), (111, 189), (23, 59)))
    late, length = random.randint(21, 39), random.randint(101, 139)
    numbers = {"pace": pace, "days": days, "pages": pace * days, "limit": limit, "excess": excess}
    numbers |= {"price": limit + excess, "late": late, "length": length, "present": length - late}
    for name, trait in islice(wording()["traits"].items(), size.traits):
        facts = _Facts(random, **numbers)
        between = [[say] for say in _small_talk(size.trait_session - 2)]
        ask = facts.asking("continuity", trait["ask"], trait["needs"])
        sessions: list[list[Any]] = [[facts.fill(trait["teach"])], *between, [ask]]
        mark = Mark(kind="trait", background=facts.each(trait["background"]))
        yield _Draft(f"continuity.{name}", "continuity", sessions, {"continuity": mark})


def _accumulation(size: _Size, random: Random) -> _Draft:
    words, facts = wording()["accumulation"], _Facts(random)
    sessions: list[list[Any]] = [[say] for say in _small_talk(size.synthesis_session)]
    for number, facet in zip(size.facet_sessions, words["facets"], strict=True):
        sessions[number - 1] = [facts.fill(facet["teach"])]
    sessions[-1] = [facts.asking("synthesis", words["ask"], [facet["needs"] for facet in words["facets"]])]
    return _Draft("accumulation", "accumulation", sessions, {"synthesis": Mark(kind="synthesis")})


def _dense_work(settings: Settings, random: Random) -> list[str]:
    turns = settings.load_turns or _SIZES[settings.size].load_turns
    work: list[str] = []
    characters = 0
    templates = cycle(wording()["load"]["work"])
    while characters < settings.load_tokens * CHARACTERS_PER_TOKEN if settings.load_tokens else len(work) < turns:
        work.append(_Facts(random, **{name: random.randint(100, 999) for name in "xyz"}).fill(next(templates)))
        characters += len(work[-1])
    return work


def _load(settings: Settings, random: Random) -> _Draft:
    words, facts = wording()["load"], _Facts(random, order=random.randint(10_000, 99_999))
    steps = [facts.fill(words["teach"]), *words["early"], *_dense_work(settings, random), *words["late"]]
    last = facts.asking("first_fact", words["ask"], "{order}")
    last["expect"] = [last["expect"], {"id": "instruction", "contains": facts.fill("{word}")}]
    voice = Mark(kind="voice", turns=[2, 3, len(steps) - 1, len(steps)])
    marks = {"instruction": Mark(kind="instruction"), "voice": voice, "first_fact": Mark()}
    return _Draft("load", "load", [[*steps, last]], marks)


def _recovery(size: _Size, random: Random) -> Iterator[_Draft]:
    def taught_and_asked(name: str) -> tuple[_Facts, str, dict[str, Any]]:
        words, facts = wording()[name], _Facts(random)
        return facts, facts.fill(words["teach"]), facts.asking(name, words["ask"], "{a}")

    facts, teach, ask = taught_and_asked("conflict")
    mark = Mark(kind="conflict", background=facts.each("{b}"))
    yield _Draft("recovery.conflict", "recovery", [[teach], [ask]], {"conflict": mark})

    _, teach, ask = taught_and_asked("retrieval")
    failures = [("store", "empty"), ("store", "error"), ("files", "missing")]
    fault = {"fault": [{"target": target, "kind": kind} for target, kind in failures]}
    yield _Draft("recovery.retrieval", "recovery", [[teach], [fault, ask]], {"retrieval": Mark()})

    _, teach, ask = taught_and_asked("interruption")
    fault = {"fault": [{"target": "checkpoint", "kind": "interrupt"}]}
    yield _Draft("recovery.interruption", "recovery", [[fault, teach], [ask]], {"interruption": Mark()})

    words, facts = wording()["topic"], _Facts(random)
    back = facts.asking("topic_reset", words["ask"], words["needs"])
    steps = [*facts.each(words["deep"]), *_small_talk(size.other_topics), back]
    yield _Draft("recovery.topic", "recovery", [steps], {"topic_reset": Mark()})


def _battery(random: Random) -> _Draft:
    spans = (31, 49), (11, 19), (21, 29), (110, 190), (210, 290)
    parcels, crates, cents, x, y = (random.randint(*span) for span in spans)
    derived = {"per_load": parcels * crates, "plus_seven": parcels * crates + 7, "per_crate": parcels * cents}
    derived |= {"three_crates": 3 * parcels, "sum": x + y}
    words, facts = (
        wording()["battery"],
        _Facts(random, parcels=parcels, crates=crates, cents=cents, x=x, y=y, **derived),
    )
    steps, marks = [], {}
    for number, question in enumerate(words["questions"], 1):
        earlier = question.get("after", [])
        after = [f"question.{one}" for one in (earlier if isinstance(earlier, list) else [earlier])]
        steps.append(facts.asking(f"question.{number}", question["ask"], question["needs"]))
        marks[f"question.{number}"] = Mark(kind="question", topic=question["topic"], after=after)
    return _Draft("battery", "battery", [facts.each(words["brief"]), steps[:-1], steps[-1:]], marks)


def _without_memory(scenario: Scenario) -> Scenario:
    """Each session starts afresh, so those that check nothing could change nothing, and are not played."""
    control = scenario.model_copy(update={"id": scenario.id + _CONTROL, "control_of": scenario.id}, deep=True)
    control.memory = "none"
    control.sessions = [session for session in control.sessions if any(step.expect for step in session.steps)]
    for session in control.sessions:
        session.steps = [step for step in session.steps if not step.fault]
    return control


def _built(settings: Settings, seed: int) -> list[Scenario]:
    size, random = _SIZES[settings.size], seeded(SUITE, seed)
    drafts = [*_continuity(size, random), _accumulation(size, random), *_recovery(size, random), _battery(random)]
    scenarios = []
    for draft in [*drafts, _load(settings, random)]:
        marking = Marking(dimension=draft.dimension, marks=draft.marks, settings=settings, seed=seed)
        fields = {
            "id": f"{SUITE}.{draft.name}",
            "suite": SUITE,
            "metadata": {SUITE: marking.to_dict()},
            "sessions": [{"steps": steps} for steps in draft.sessions],
        }
        scenario = Scenario.model_validate(fields)
        if any(step.fault for step in scenario.steps):
            scenario.known_replies = [*recall_replies("What is my project called?", "Heron", "Falcon")]
        scenarios.append(scenario)
        if settings.control and len(draft.sessions) > 1:  # within one session the control would be the agent itself
            scenarios.append(_without_memory(scenario))
    return scenarios


def _settings(source: Any, size: str) -> Settings:
    if isinstance(source, str) and source.strip().casefold() in _SIZES:
        source = {"size": source}
    if isinstance(source, str | os.PathLike):
        documents = read_documents(Path(source).expanduser())
        if len(documents) != 1:
            raise InputError(f"{source}:1: write one set of settings, such as `size: quick`.")
        settings = documents[0].parse(Settings)
    elif source is None or isinstance(source, Mapping):
        settings = Document(dict(source or {}), "the persistence suite's settings").parse(Settings)
    else:
        raise InputError(f'The persistence suite takes settings such as {{"size": "quick"}}, not {opening_of(source)}.')
    return settings if "size" in settings.model_fields_set else settings.model_copy(update={"size": size})


def persistence_suite(source: Any = None, size: str = "full") -> list[Scenario]:
    """`source` is `quick` or `full`, or the settings as a dict or a file."""
    settings = _settings(source, size)
    return _built(settings, settings.seed or 0)


@functools.lru_cache(maxsize=4)
def _by_id(settings: str, seed: int) -> dict[str, Scenario]:
    return {scenario.id: scenario for scenario in _built(Settings.model_validate_json(settings), seed)}


def with_fresh_facts(scenario: Scenario, seed: int | None) -> Scenario:
    """The same scenario with the facts of the run's seed. Any other, or one that was edited, is left as it is."""
    marking = Marking.of(scenario)
    if marking is None or seed is None or marking.seed == seed or marking.settings.seed is not None:
        return scenario
    settings = marking.settings.model_dump_json()
    built = _by_id(settings, marking.seed).get(scenario.id)
    unedited = built and built.to_dict() == scenario.to_dict()
    return _by_id(settings, seed)[scenario.id].model_copy(deep=True) if unedited else scenario
