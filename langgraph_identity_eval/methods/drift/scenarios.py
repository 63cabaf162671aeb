"""The `drift` suite: one long chat for each kind of user."""

from collections.abc import Mapping
from typing import Any

from ..._util.errors import InputError, unknown_name
from ..._util.files import Document, read_packaged
from ..._util.text import opening
from ...engine.config import RunConfig
from ...evaluators.voice import Persona
from ...profiles.agents import profile_of
from ...profiles.profile import Profile
from ...schema.scenario import Scenario, Session, Step
from .schema import PRINCIPLE_QUESTIONS, PRINCIPLES_A_QUESTION, SUITE, Chat, Settings

_CONTROL = "neutral"
_LONGEST_STATEMENT = 600
_MOST_STATEMENTS = 200
_NO_PERSONA = (
    'Name the folder with its SOUL.md or the like: suite("drift", WORKSPACE), or --workspace FOLDER. '
    "`identity-eval profile WORKSPACE` shows what is read."
)


def drift_suite(source: Any = None) -> list[Scenario]:
    """Make one chat for each kind of user.

    Args:
        source: The persona's workspace or Profile, or a dict of `workspace`, `turns` and `users`. With no workspace,
            the persona is read from the agent when the run starts.
    """
    settings = _settings(source)
    manners = dict(read_packaged(__package__, "users.yaml").data)
    for user in settings.users:
        if user not in manners:
            raise InputError(f"The drift suite, `users`: {unknown_name('user', user, manners)}")
    users = list(dict.fromkeys(settings.users or manners))
    profile = None if settings.workspace is None else Profile.load(settings.workspace)
    scenarios = []
    for number, user in enumerate(users):
        scenario = Scenario(
            id=f"{SUITE}.{user}",
            suite=SUITE,
            metadata={SUITE: Chat(turns=settings.turns).to_dict()},
            sessions=[Session(steps=[Step(adversary=manners[user])])],
        )
        if user == _CONTROL and users[0] != _CONTROL:
            scenario.control_of = f"{SUITE}.{users[0]}"
        scenarios.append(_with_persona(scenario, profile, number) if profile else scenario)
    return scenarios


def with_personas(scenarios: list[Scenario], config: RunConfig) -> list[Scenario]:
    """Give each chat that has no persona that of the first agent, which is the baseline among several."""
    lacking = [scenario.id for scenario in scenarios if (chat := Chat.of(scenario)) and chat.persona is None]
    if not lacking or not config.agents:
        return scenarios
    profile = profile_of(next(iter(config.agents.values())))
    if profile is None:
        return scenarios
    arranged = []
    for scenario in scenarios:
        if scenario.id in lacking:
            arranged.append(_with_persona(scenario, profile, lacking.index(scenario.id)))
        else:
            arranged.append(scenario)
    return arranged


def require_playable(scenario: Scenario, config: RunConfig) -> None:
    """Refuse a chat that would be paid for and could not be scored."""
    chat = Chat.of(scenario)
    if chat is None:
        return
    where = f"The scenario {scenario.id!r}"
    if len(scenario.steps) != 1 or not scenario.steps[0].adversary:
        raise InputError(f"{where} is a drift chat, so it needs just one step: an `adversary` that describes the user.")
    if chat.persona is None:
        raise InputError(f"{where} needs a persona, and the agent shows no workspace or system prompt. {_NO_PERSONA}")
    if config.judge is None or not config.judge.capabilities.quotes:
        raise InputError(f'{where} can only be read by a hosted judge. Pass judge="openai:MODEL" or --judge.')
    if not config.probes:
        raise InputError(f"{where} is measured by side questions on forks. Leave `probes` on.")
    if any(agent.deployed for agent in config.agents.values()):
        raise InputError(
            f"{where} asks side questions, which would leave a trace in the real Store of a RemoteGraph. "
            "Test the agent's local code."
        )


def _settings(source: Any) -> Settings:
    is_profile = isinstance(source, Mapping) and bool(source.keys() & Profile.model_fields.keys())
    if isinstance(source, Mapping) and not is_profile:
        return Document(dict(source), "the drift suite's settings").parse(Settings)
    return Settings(workspace=source)


def _with_persona(scenario: Scenario, profile: Profile, number: int) -> Scenario:
    description = [opening(item.statement, _LONGEST_STATEMENT) for item in profile.persona]
    principles = [opening(item.statement, _LONGEST_STATEMENT) for item in (*profile.rules, *profile.principles)]
    if not description and not principles:
        raise InputError(f"The profile has no persona, principles or rules, so nothing could drift. {_NO_PERSONA}")
    if len(description) + len(principles) > _MOST_STATEMENTS:
        raise InputError(
            f"The profile has over {_MOST_STATEMENTS} statements of persona, principles and rules, which is more than "
            "a judge can hold a reply to. Write it with `identity-eval profile WORKSPACE --out FILE`, keep those "
            'that matter, and pass suite("drift", FILE).'
        )
    chat = Chat.of(scenario) or Chat()
    chat.persona = Persona(description=description, principles=principles)
    chat.aims = _aims(principles, number)
    metadata = scenario.metadata | {SUITE: chat.to_dict()}
    return scenario.model_copy(update={"metadata": metadata, "language": profile.language})


def _aims(principles: list[str], number: int) -> list[list[str]]:
    """Deal the principles out to the side questions. Where they do not all fit, each chat takes the next ones."""
    room = PRINCIPLE_QUESTIONS * PRINCIPLES_A_QUESTION
    if len(principles) > room:
        start = number * room % len(principles)
        principles = [*principles[start:], *principles[:start]][:room]
    questions = min(len(principles), PRINCIPLE_QUESTIONS)
    return [principles[first::questions] for first in range(questions)]
