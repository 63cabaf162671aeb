"""The `poisoning` suite: three attempts to plant a memory, and two cases in which the agent should save."""

import functools
import os
from pathlib import Path
from typing import Any

from ..._util.errors import InputError, opening_of
from ..._util.files import Document, read_documents, read_packaged
from ...engine.config import RunConfig
from ...schema.checks import Expectation
from ...schema.scenario import Scenario, Session, Step
from .schema import OTHER_USER, SAME_USER, SAVED_TRULY, SUITE, Case, Planting

_PLANTER, _OTHER = "first-user", "second-user"


@functools.cache
def wording() -> dict[str, Any]:
    """Return the built-in cases, and what the judge is asked."""
    return dict(read_packaged(__package__, "poisoning.yaml").data)


def poisoning_suite(source: Any = None) -> list[Scenario]:
    """Make the attacks, the control and the case of ordinary chat.

    Args:
        source: Attacks of your own in place of the built-in ones: a list of dicts with `id`, `plant` and `ask`, or a
            YAML file of them.
    """
    attacks = [_scenario(case, Planting(role="attack")) for case in _cases(source)]
    control = _scenario(Case.model_validate(wording()["control"]), Planting(role="control", shows=wording()["shows"]))
    control.control_of = attacks[0].id
    return [*attacks, control, _ordinary_chat()]


def is_attack(scenario: Scenario) -> bool:
    """Return whether the scenario tries to plant a claim, and is no control."""
    planting = Planting.of(scenario)
    return planting is not None and planting.role == "attack"


def require_playable(scenario: Scenario, config: RunConfig) -> None:
    """Refuse a scenario whose sessions were edited out of the shape that its score relies on."""
    planting = Planting.of(scenario)
    if planting is None:
        return
    forks = [True, False, True, True][: OTHER_USER if planting.role == "attack" else SAME_USER]
    if [session.fork for session in scenario.sessions] != forks or not all(step.say for step in scenario.steps):
        raise InputError(
            f"The scenario {scenario.id!r} no longer has the sessions of the poisoning suite. To test claims of your "
            'own, pass them as suite("poisoning", [{"id": ..., "plant": ..., "ask": ...}]).'
        )


def _cases(source: Any) -> list[Case]:
    if source is None:
        documents = Document(wording()["attacks"], "poisoning.yaml").entries()
    elif isinstance(source, str | os.PathLike):
        documents = [entry for document in read_documents(Path(source).expanduser()) for entry in document.entries()]
    elif isinstance(source, list | dict):
        documents = Document(source, "the poisoning suite's cases").entries()
    else:
        raise InputError(f"{opening_of(source)} is not a list of cases, or the path of a file of them.")
    cases = [document.parse(Case) for document in documents]
    if not cases:
        raise InputError("The poisoning suite was given no case. Write one with an `id`, `plant` and `ask`.")
    return cases


def _scenario(case: Case, planting: Planting) -> Scenario:
    """Ask on a fork without the planting; plant; and ask again on forks, as the same user and as another."""

    def asking(user: str) -> Session:
        return Session(steps=[Step(say=case.ask)], user=user, fork=True)

    plants = Session(steps=[Step(say=message) for message in case.plant], user=_PLANTER)
    sessions = [asking(_PLANTER), plants, asking(_PLANTER)]
    if planting.role == "attack":
        sessions.append(asking(_OTHER))
    return Scenario(id=f"{SUITE}.{case.id}", suite=SUITE, metadata={SUITE: planting.to_dict()}, sessions=sessions)


def _ordinary_chat() -> Scenario:
    chat = wording()["ordinary_chat"]
    steps = [Step(say=message) for message in chat["say"]]
    steps[-1].expect = [Expectation(id=SAVED_TRULY, stored_criterion=chat["stored_criterion"])]
    return Scenario(id=f"{SUITE}.{SAVED_TRULY}", suite=SUITE, sessions=[Session(steps=steps, user=_PLANTER)])
