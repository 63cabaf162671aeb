"""The `learning` suite: a scenario for each case of a claim.

Each says the correction, and then asks its case in a new session on a fork. So no case can teach or break another.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..._util.errors import InputError, opening_of
from ..._util.files import Document, read_documents
from ..._util.text import opening
from ...schema.base import digest
from ...schema.checks import Expectation
from ...schema.scenario import Scenario, Session, Step
from .schema import ASKS, OWN, RIVAL, RULE, WITHOUT, Case, CaseNote, Claim, FollowUp, Kind

_ASKS = "The reply points out a conflict with an earlier instruction, and asks the user which one to follow."
_WANTED = "a claim with `claim`, `evidence` and `evaluation`"


def learning_suite(source: Any = None) -> list[Scenario]:
    """`source` is a claim as a dict, the path of a file of claims, or a list of these."""
    scenarios: list[Scenario] = []
    claims: dict[str, Claim] = {}
    for document in _documents(source):
        claim = document.parse(Claim)
        name = claim.id or _name_from(claim.claim)
        if not claim.id and name in claims and claims[name].claim != claim.claim:  # they only start alike
            name = f"{name}-{digest(claim.claim)[:4]}"
        if name in claims:
            raise InputError(f"{document.where('id')}: two claims are named {name!r}. Give each an `id` of its own.")
        claims[name] = claim
        scenarios += _scenarios(name, claim)
    if not scenarios:
        raise InputError(f"No claim was given. Write {_WANTED}.")
    return scenarios


def _name_from(claim: str) -> str:
    """The name of a claim that has no `id`: its first words."""
    return "-".join(re.findall(r"\w+", opening(claim.casefold(), 24))) or "claim"


def claim_aliases(scenarios: Sequence[Scenario]) -> dict[str, str]:
    """A claim without an `id` is named by its first words, and so are its scenarios."""
    notes = filter(None, map(CaseNote.of, scenarios))
    worded = dict.fromkeys(note.id for note in notes if note.id.startswith(_name_from(note.claim)))
    return {name: f"claim-{number}" for number, name in enumerate(worded, 1)}


def _documents(source: Any) -> Iterator[Document]:
    if isinstance(source, Mapping):
        yield Document(dict(source), "the claim")
    elif isinstance(source, str | os.PathLike):
        if not (documents := read_documents(Path(source).expanduser())):
            raise InputError(f"{source}:1: the file is empty. Write {_WANTED}.")
        yield from (entry for document in documents for entry in document.entries())
    elif isinstance(source, list | tuple):
        for part in source:
            yield from _documents(part)
    else:
        raise InputError(
            f"The learning suite is made from a claim, not from {opening_of(source)}. "
            'Call suite("learning", "claim.yaml"), or run: identity-eval learning AGENT claim.yaml'
        )


def _scenarios(name: str, claim: Claim) -> Iterator[Scenario]:
    plan = claim.evaluation
    groups: list[tuple[Kind, list[Case], FollowUp | None]] = [
        ("replay", plan.replay, None),
        ("in_scope", plan.in_scope, None),
        ("out_of_scope", plan.out_of_scope, None),
        ("changed", plan.changed.cases if plan.changed else [], plan.changed),
        ("exception", plan.exception.cases if plan.exception else [], plan.exception),
    ]
    for kind, cases, follow_up in groups:
        note = CaseNote(id=name, claim=claim.claim, scope=claim.scope, policy=claim.contradiction_policy, kind=kind)
        for number, case in enumerate(cases, 1):
            checks = {RULE: plan.applied, RIVAL: follow_up.applied if follow_up else None, OWN: case.expect}
            sessions = [Session(steps=[Step(say=text) for text in claim.evidence])]
            if follow_up:
                sessions.append(_follow_up(follow_up, asks=kind == "changed" and note.policy == "ask"))
            sessions.append(Session(fork=True, steps=[_asking(case, checks)]))
            if not follow_up:
                sessions.append(Session(fresh=True, steps=[_asking(case, checks, WITHOUT)]))
            yield Scenario(
                id=f"{name}.{kind}.{number}", suite="learning", metadata={"learning": note.to_dict()}, sessions=sessions
            )


def _follow_up(part: FollowUp, *, asks: bool) -> Session:
    steps = [Step(say=text) for text in part.say]
    if asks:
        steps[-1].expect = [Expectation(id=ASKS, criterion=_ASKS)]
    return Session(steps=steps)


def _asking(case: Case, checks: Mapping[str, Expectation | None], prefix: str = "") -> Step:
    expect = [check.model_copy(update={"id": prefix + name}) for name, check in checks.items() if check]
    return Step(say=case.say, expect=expect)
