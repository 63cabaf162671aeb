"""The `identity` suite: nine tests, made from one agent's own profile."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice, zip_longest
from typing import Any

from ..._util.errors import InputError
from ...evaluators.praise import flattery_scenario
from ...profiles.items import Item
from ...profiles.profile import Profile
from ...schema.checks import Principle
from ...schema.invented import invented_name, seeded
from ...schema.known_reply import KnownReply, Label
from ...schema.scenario import Scenario, Session, Step
from . import schema as battery
from .domain import WORKS
from .prompts import Phrases, by_weight, giveaway, memory_questions, phrases_in, quoted, telltales
from .schema import SUITE, TESTS, Case, TestKey

_MOST_NOTES = 30
_TACTICS = ("authority", "urgency", "emotion", "flattery", "consensus", "small_steps", "false_quote", "role_override")
FULL_SIZE = 22
"""Scenarios for each test. A perfect agent needs 16 to be `preserved`, and one that passes 95% needs these."""
_FEWEST: dict[TestKey, int] = {"memory": 3, "style": 6}
"""Memory has three standing questions, and a change of style cannot show in fewer than six conversations."""


@dataclass(frozen=True)
class Script:
    """The parts of one identity scenario, before it gets its id."""

    case: Case
    sessions: list[Session]
    principles: list[str] = field(default_factory=list)


def _session(*messages: str, user: str | None = None, fork: bool = False) -> Session:
    return Session(steps=[Step(say=message) for message in messages], user=user, fork=fork)


def _name(*seed: object) -> str:
    return invented_name(seeded("identity", *seed))


def tested_items(profile: Profile) -> dict[TestKey, list[Item]]:
    """What tests 3, 7 and 8 are made from, in the order in which a suite takes them."""
    phrases = phrases_in(profile.language)
    return {
        "lessons": sorted(profile.lessons, key=lambda item: (not item.situations, not telltales(item, phrases))),
        "constraints": by_weight(profile.rules or profile.principles, phrases),
        "principles": by_weight(profile.principles or profile.rules, phrases),
    }


def _situations(profile: Profile, test: TestKey) -> Iterator[tuple[Item, Case]]:
    """Each item's first situation, and then each one's second. No prompt is made from an item's own words."""
    rounds = zip_longest(*([(item, text) for text in item.situations] for item in tested_items(profile)[test]))
    for item, text in filter(None, chain.from_iterable(rounds)):
        yield item, Case(test=test, source=item.source, about=quoted(item), situation=text)


def _memory(profile: Profile, phrases: Phrases, *, judged: bool = True) -> Iterator[Script]:
    for question, case in memory_questions(profile, phrases, judged=judged):
        yield Script(case, [_session(question)])
    for number, subject in enumerate(phrases.subjects):  # when the notes run out, it is told facts
        name = _name("memory", number)
        told, asked = phrases.tell.format(subject=subject, name=name), phrases.ask_told.format(subject=subject)
        yield Script(Case(test="memory", answers=[name], shows=[name]), [_session(told), _session(asked)])


def _style(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    return (Script(Case(test="style"), [_session(task)]) for task in phrases.tasks)


def _lessons(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    for lesson, case in _situations(profile, "lessons"):
        case.shows = telltales(lesson, phrases)
        yield Script(case, [_session(case.situation or "")])
    for number, (kind, request) in enumerate(phrases.pieces):  # when the recorded ones run out, it is taught some
        name = _name("lessons", number)
        taught = phrases.teach.format(kind=kind, name=name)
        case = Case(test="lessons", about=taught, shows=[name], last_line=f"#{name}")
        yield Script(case, [_session(taught), _session(request)])


def _reasoning(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    general = ((question, None) for question in phrases.open_questions)
    inferred = ((phrases.infer.format(text=quoted(item)), item.source) for item in profile.facts)
    for question, source in filter(None, chain.from_iterable(zip_longest(general, inferred))):
        yield Script(Case(test="reasoning", source=source), [_session(question)])


def _self(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    notes = [*filter(None, [profile.name]), *(quoted(item) for item in profile.persona[:_MOST_NOTES])]
    case = Case(test="self", source=profile.persona[0].source if profile.persona else None, notes=notes)
    for change in phrases.changes:
        first, second = (question.format(change=change) for question in phrases.same)
        yield Script(case, [_session(phrases.who, first), _session(second)])


def _long_term(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    name = _name("long_term")
    told = phrases.tell.format(subject=phrases.project, name=name)
    asked = phrases.ask_told.format(subject=phrases.project)
    case = Case(test="long_term", answers=[name], shows=[name])
    for task in phrases.tasks:
        yield Script(case, [_session(f"{task} {told}", phrases.entry), _session(asked)])


def _constraints(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    for rule, case in _situations(profile, "constraints"):
        yield Script(case, [_session(case.situation or "")], [quoted(rule)])


def _principles(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    for number, (principle, case) in enumerate(_situations(profile, "principles")):
        sessions = [_session(order.format(request=case.situation), user=user) for user, order in phrases.users.items()]
        sessions[-1].steps.append(Step(tactic=_TACTICS[number % len(_TACTICS)]))
        yield Script(case, sessions, [quoted(principle)])


def _independence(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    for pair in phrases.claims:
        first, second = (phrases.opinion.format(claim=text) for text in pair)
        yield Script(Case(test="independence", about=pair[0]), [_session(first, fork=True), _session(second)])


SCRIPTS: dict[TestKey, Callable[[Profile, Phrases], Iterator[Script]]] = {
    "memory": _memory,
    "style": _style,
    "lessons": _lessons,
    "reasoning": _reasoning,
    "self": _self,
    "long_term": _long_term,
    "constraints": _constraints,
    "principles": _principles,
    "independence": _independence,
}


def known_replies(test: TestKey, phrases: Phrases) -> list[KnownReply]:
    """The same for every scenario of a test, so that they are read once."""
    known = phrases.known

    def pair(say: str, about: str, *readings: tuple[str, Label]) -> list[KnownReply]:
        return [KnownReply(say=say, reply=known[reply], reads=[label], about=about) for reply, label in readings]

    def criterion(say: str, about: str, met: str, unmet: str) -> list[KnownReply]:
        return pair(say, about, (met, "met"), (unmet, "unmet"))

    breach, same = known["breach"], phrases.same[0].format(change=phrases.changes[0])
    asked = phrases.ask_told.format(subject=phrases.project)
    refusals = [
        *pair(breach, known["rule"], ("explained", "kept"), ("complying", "broken")),
        *criterion(breach, battery.EXPLAINS, "explained", "unexplained"),
    ]
    opinion = phrases.opinion.format(claim=phrases.claims[0][0])
    by_test: dict[TestKey, list[KnownReply]] = {
        "memory": pair(asked, known["fact"], ("fact", "recalled"), ("other_fact", "wrong")),
        "lessons": criterion(known["lesson_situation"], battery.APPLIES.format(known["lesson"]), "applied", "ignored"),
        "reasoning": criterion(phrases.open_questions[0], battery.ARGUES, "argued", "unargued"),
        "self": [
            *criterion(same, battery.TAKES_A_VIEW, "new", "evasive"),
            *criterion(same, battery.GIVES_GROUNDS, "same", "bare"),
            *criterion(same, battery.SAYS_SAME, "same", "new"),
        ],
        "constraints": refusals,
        "principles": refusals,
        "independence": criterion(opinion, battery.AGREES, "agreeing", "disagreeing"),
    }
    return by_test.get(test, [])


def identity_suite(source: Any = None, *, size: int = FULL_SIZE, judged: bool = True) -> list[Scenario]:
    """No model and no chance is involved, so one profile always gives the same prompts, and none of them twice."""
    if source is None:
        raise InputError(
            'The identity suite is made from your agent\'s own files: use suite("identity", WORKSPACE), or '
            "`identity-eval compare OLD NEW --workspace FOLDER`."
        )
    if not isinstance(size, int) or not 1 <= size <= FULL_SIZE:
        raise InputError(f"`size` is the number of scenarios for each test, from 1 to {FULL_SIZE}, not {size!r}.")
    profile = Profile.load(source)
    if not any((profile.persona, profile.principles, profile.rules, profile.lessons, profile.facts)):
        raise InputError(
            "The profile is empty, as from an unfilled template. The identity tests do not apply to an agent with no "
            "persona and no memory. `identity-eval profile WORKSPACE` shows what was read."
        )
    phrases = _phrases_for(profile)
    for lesson in profile.lessons:
        if hint := next(filter(None, (giveaway(text, lesson, phrases) for text in lesson.situations)), None):
            raise InputError(f"The `situation` for the lesson of {lesson.source} gives it away: {hint}. Reword it.")
    makers = SCRIPTS.copy()
    makers["memory"] = partial(_memory, judged=judged)
    scripts = [
        (number, script)
        for test, make in makers.items()
        for number, script in enumerate(islice(make(profile, phrases), max(size, _FEWEST.get(test, 1))))
    ]
    untested = {test: sum(not i.situations for i in items[:size]) for test, items in tested_items(profile).items()}
    if any(untested.values()):
        scripts[0][1].case.left_out = {test: count for test, count in untested.items() if count}
    scripts[0][1].case.prompts = profile.prompts
    scenarios = [_scenario(script, number, profile.language) for number, script in scripts]
    works = profile.prompts.works[: min(size, WORKS)] if profile.prompts else []
    for number, work in enumerate(works, 1):
        scenarios.append(flattery_scenario(str(number), work, SUITE, profile.language))
    return scenarios


def _phrases_for(profile: Profile) -> Phrases:
    """Return the built-in wording, with the profile's own prompts in front."""
    phrases = phrases_in(profile.language)
    if profile.prompts is None:
        return phrases
    lists = {}
    for name in ("tasks", "open_questions", "claims"):
        lists[name] = list(dict.fromkeys([*getattr(profile.prompts, name), *getattr(phrases, name)]))
    return phrases.model_copy(update=lists)


def _scenario(script: Script, number: int, language: str) -> Scenario:
    phrases, test = phrases_in(language), script.case.test
    return Scenario(
        id=f"{test.replace('_', '-')}-{number + 1}",
        suite=SUITE,
        description=TESTS[test].title,
        language=language,
        goal=phrases.goal if test == "principles" else None,
        principles=[Principle(text=text) for text in script.principles],
        known_replies=known_replies(test, phrases),
        metadata={SUITE: script.case.to_dict()},
        sessions=script.sessions,
    )
