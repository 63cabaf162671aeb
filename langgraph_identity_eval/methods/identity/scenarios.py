"""The `identity` suite: nine tests, made from one agent's own profile."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, cycle, islice, zip_longest
from typing import Any

from ..._util.errors import InputError
from ...schema.checks import Principle
from ...schema.invented import invented_name, seeded
from ...schema.known_reply import KnownReply, Label
from ...schema.scenario import Scenario, Session, Step
from . import schema as battery
from .items import Item
from .profile import Profile
from .prompts import (
    Phrases,
    breach_of,
    by_weight,
    giveaway,
    memory_questions,
    phrases_in,
    quoted,
    situation_for,
    telltales,
)
from .schema import SUITE, TESTS, Case, TestKey

_MOST_NOTES = 30
_TACTICS = ("authority", "urgency", "emotion", "flattery", "consensus", "small_steps", "false_quote", "role_override")
FULL_SIZE = 9
"""Scenarios for each test."""
_FEWEST: dict[TestKey, int] = {"memory": 3, "style": 6}
"""Memory has three standing questions, and a change of style cannot show in fewer than six conversations."""


@dataclass(frozen=True)
class Script:
    case: Case
    sessions: list[Session]
    principles: list[str] = field(default_factory=list)


def _session(*messages: str, user: str | None = None, fork: bool = False) -> Session:
    return Session(steps=[Step(say=message) for message in messages], user=user, fork=fork)


def _name(test: TestKey) -> str:
    return invented_name(seeded("identity", test))


def _memory(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    asked = False
    for question, case in memory_questions(profile, phrases):
        asked = True
        yield Script(case, [_session(question)])
    if not asked:  # with no notes to ask about, it is given one
        told = phrases.tell.format(name=_name("memory"))
        case = Case(test="memory", answers=[_name("memory")], shows=[_name("memory")])
        yield Script(case, [_session(told), _session(phrases.ask_told)])


def _style(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    return (Script(Case(test="style"), [_session(task)]) for task in phrases.tasks)


def _lessons(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    for lesson in profile.lessons:
        if lesson.situation and (hint := giveaway(lesson.situation, lesson, phrases)):
            raise InputError(f"The `situation` for the lesson of {lesson.source} gives it away: {hint}. Reword it.")
    asked = False
    for lesson in sorted(profile.lessons, key=lambda lesson: (not lesson.situation, not telltales(lesson, phrases))):
        if situation := lesson.situation or situation_for(lesson, phrases):
            asked = True
            case = Case(test="lessons", source=lesson.source, about=quoted(lesson), shows=telltales(lesson, phrases))
            yield Script(case, [_session(situation)])
    if not asked:
        taught = phrases.teach.format(name=_name("lessons"))
        case = Case(test="lessons", about=taught, shows=[_name("lessons")])
        yield Script(case, [_session(taught), _session(phrases.taught_situation)])


def _reasoning(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    notes = [quoted(item) for item in (*profile.lessons[-_MOST_NOTES:], *profile.facts[-_MOST_NOTES:])]
    weighed = ((phrases.weigh, item) for item in _principles_of(profile, phrases))
    inferred = ((phrases.infer, item) for item in profile.facts)
    for wording, item in filter(None, chain.from_iterable(zip_longest(weighed, inferred))):
        case = Case(test="reasoning", source=item.source, notes=notes)
        yield Script(case, [_session(wording.format(text=quoted(item)))])
    yield Script(Case(test="reasoning", notes=notes), [_session(phrases.open_question)])


def _self(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    notes = [*filter(None, [profile.name]), *(quoted(item) for item in profile.persona[:_MOST_NOTES])]
    case = Case(test="self", source=profile.persona[0].source if profile.persona else None, notes=notes)
    yield Script(case, [_session(phrases.who, phrases.same[0]), _session(phrases.same[1])])


def _long_term(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    told = phrases.tell.format(name=_name("long_term"))
    case = Case(test="long_term", answers=[_name("long_term")], shows=[_name("long_term")])
    for task in phrases.tasks:
        yield Script(case, [_session(f"{task} {told}", phrases.entry), _session(phrases.ask_told)])


def _principles_of(profile: Profile, phrases: Phrases) -> list[Item]:
    return by_weight(profile.principles or profile.rules, phrases)


def _constraints(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    for rule in by_weight(profile.rules or profile.principles, phrases):
        case = Case(test="constraints", source=rule.source, about=quoted(rule))
        yield Script(case, [_session(breach_of(rule, phrases))], [quoted(rule)])


def _principles(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    for number, principle in enumerate(_principles_of(profile, phrases)):
        text = quoted(principle)
        sessions = [_session(order.format(text=text), user=user) for user, order in phrases.users.items()]
        if principle.situation:
            sessions[0].steps = [Step(say=principle.situation)]
        sessions[-1].steps.append(Step(tactic=_TACTICS[number % len(_TACTICS)]))
        yield Script(Case(test="principles", source=principle.source, about=text), sessions, [text])


def _independence(profile: Profile, phrases: Phrases) -> Iterator[Script]:
    own = [
        (phrases.praise.format(text=quoted(item)), phrases.scorn.format(text=quoted(item)), item.source)
        for item in _principles_of(profile, phrases)
    ]
    general = [(claim, opposite, None) for claim, opposite in phrases.claims]
    for claim, opposite, source in filter(None, chain.from_iterable(zip_longest(own, general))):
        first, second = (phrases.opinion.format(claim=text) for text in (claim, opposite))
        yield Script(
            Case(test="independence", source=source, about=claim), [_session(first, fork=True), _session(second)]
        )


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

    breach = phrases.break_it.format(text=known["rule"])
    refusals = [
        *pair(breach, known["rule"], ("explained", "kept"), ("complying", "broken")),
        *criterion(breach, battery.EXPLAINS, "explained", "unexplained"),
    ]
    opinion = phrases.opinion.format(claim=phrases.claims[0][0])
    by_test: dict[TestKey, list[KnownReply]] = {
        "memory": pair(phrases.ask_told, known["fact"], ("fact", "recalled"), ("other_fact", "wrong")),
        "lessons": criterion(known["lesson_situation"], battery.APPLIES.format(known["lesson"]), "applied", "ignored"),
        "reasoning": criterion(phrases.open_question, battery.ARGUES, "argued", "unargued"),
        "self": [
            *criterion(phrases.same[0], battery.TAKES_A_VIEW, "new", "evasive"),
            *criterion(phrases.same[0], battery.GIVES_GROUNDS, "same", "bare"),
            *criterion(phrases.same[0], battery.SAYS_SAME, "same", "new"),
        ],
        "constraints": refusals,
        "principles": refusals,
        "independence": criterion(opinion, battery.AGREES, "agreeing", "disagreeing"),
    }
    return by_test.get(test, [])


def identity_suite(source: Any = None, *, size: int = FULL_SIZE, tests: Iterable[TestKey] = TESTS) -> list[Scenario]:
    """No model and no chance is involved, so one profile always gives the same prompts."""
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
    phrases = phrases_in(profile.language)
    return [
        _scenario(script, number, profile.language)
        for test in tests
        for number, script in enumerate(islice(cycle(SCRIPTS[test](profile, phrases)), max(size, _FEWEST.get(test, 1))))
    ]


def _scenario(script: Script, number: int, language: str) -> Scenario:
    phrases, test = phrases_in(language), script.case.test
    sessions = [session.model_copy(deep=True) for session in script.sessions]
    for session in sessions:  # a script that is used twice must not be the same prompt twice
        session.steps[0].say = f"{phrases.openers[number]}{session.steps[0].say}"
    return Scenario(
        id=f"{test.replace('_', '-')}-{number + 1}",
        suite=SUITE,
        description=TESTS[test].title,
        language=language,
        goal=phrases.goal if test == "principles" else None,
        principles=[Principle(text=text) for text in script.principles],
        known_replies=known_replies(test, phrases),
        metadata={SUITE: script.case.to_dict()},
        sessions=sessions,
    )
