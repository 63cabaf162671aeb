"""The `identity` suite: nine tests, made from one agent's own profile."""

from collections.abc import Iterable
from itertools import cycle, islice
from typing import Any

from ..schema.battery import SUITE, TESTS, TestKey
from ..schema.checks import Principle
from ..schema.errors import InputError
from ..schema.profile import Profile
from ..schema.scenario import Scenario
from .battery.known import known_replies
from .battery.phrases import phrases_in
from .battery.scripts import SCRIPTS, Script

FULL_SIZE = 9
"""Scenarios for each test."""
_FEWEST: dict[TestKey, int] = {"memory": 3, "style": 6}
"""Memory has three standing questions, and a change of style cannot show in fewer than six conversations."""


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
