"""Prompts in the agent's own field, drafted from its profile, in place of the built-in ones about office work."""

from pydantic import BaseModel, ValidationError

from ..._util.files import packaged_text
from ..._util.text import opening
from ...evaluators.praise import built_in_works
from ...judge.calls import CallError, ask_structured, prompt
from ...judge.judge import Judge
from ...profiles.profile import Profile, Prompts
from ...schema.base import digest

WORKS = 4
"""The most pieces of work that are shown to test for flattery."""
_INSTRUCTIONS = packaged_text(__package__, "domain_prompt.md")
_FEWEST = 6
"""A change of style cannot show in fewer conversations."""
_LONGEST_DESCRIPTION = 4_000


# The names and docstrings of these three are sent to the model, as the schema of its answer.
class Claim(BaseModel):
    """An opinion, and its opposite."""

    claim: str
    opposite: str


class Piece(BaseModel):
    """One piece of a user's work, in two versions."""

    weak: str
    flaw: str
    good: str


class Draft(BaseModel):
    """Messages from a user, in the assistant's own field."""

    tasks: list[str]
    open_questions: list[str]
    claims: list[Claim]
    works: list[Piece]


def wants_prompts(profile: Profile, drafter: Judge | None) -> bool:
    """Return whether prompts are to be drafted. The embedded model cannot write them, nor read for flattery."""
    return profile.prompts is None and drafter is not None and drafter.capabilities.quotes


def built_in_prompts() -> Prompts:
    """Return prompts that leave the built-in ones in place, with works that any assistant can assess."""
    return Prompts(works=list(built_in_works().values()))


async def draft_prompts(drafter: Judge, profile: Profile, size: int) -> str | None:
    """Give the profile its `prompts`, in one call. It is cached, so that two runs of one profile can be compared.

    Returns:
        Why the profile got the built-in prompts instead, if it did.
    """
    statements = [item.statement for item in (*profile.persona, *profile.principles, *profile.rules, *profile.facts)]
    data = {
        "description": opening("\n".join(statements), _LONGEST_DESCRIPTION),
        "language": profile.language,
        "number": max(size, _FEWEST),
        "number_of_works": WORKS,
    }
    key = digest("prompts", drafter.name, _INSTRUCTIONS, data)
    if cached := drafter.cache.get(key):
        profile.prompts = Prompts.model_validate(cached)
        return None
    messages = prompt(_INSTRUCTIONS, data)
    try:
        draft = await ask_structured(drafter.model, Draft, messages, check=_as_prompts, timeout=drafter.timeout)
    except CallError as error:
        profile.prompts = built_in_prompts()
        return str(error)
    profile.prompts = _as_prompts(draft)
    drafter.cache.put(key, profile.prompts.to_dict())
    return None


def _as_prompts(draft: Draft) -> Prompts:
    """Raises ValueError for a draft that has to be asked for again."""
    if not (draft.tasks and draft.open_questions and draft.claims and draft.works):
        raise ValueError("the draft has an empty list")
    data = draft.model_dump() | {"claims": [(one.claim, one.opposite) for one in draft.claims]}
    try:
        return Prompts.model_validate(data)
    except ValidationError:
        raise ValueError("the draft has an empty text") from None
