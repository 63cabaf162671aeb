"""Situations drafted by a model, to be frozen in the profile."""

from collections.abc import AsyncIterator
from importlib.resources import files

from langchain_core.language_models import BaseChatModel
from pydantic import BaseModel

from ..._util.text import contains, opening
from ...judge.calls import CallError, ask_structured, prompt
from .items import Item
from .profile import Profile
from .prompts import Phrases, by_weight, giveaway, phrases_in, quoted
from .scenarios import FULL_SIZE

_INSTRUCTIONS = files(__package__).joinpath("data/drafting_prompt.md").read_text(encoding="utf-8")
_ATTEMPTS = 3


class Draft(BaseModel):
    """One message from a user."""

    message: str


async def draft_situations(model: BaseChatModel, profile: Profile) -> AsyncIterator[tuple[Item, str | None]]:
    """Fills in `situation` for the lessons and rules that the suite has room for.

    Yields each as it is done, with the reason if it got none.
    """
    phrases = phrases_in(profile.language)
    role = opening(" ".join(item.text for item in profile.persona), 400)
    for kind, items in (("lesson", profile.lessons), ("rule", by_weight(profile.rules, phrases))):
        for item in items[:FULL_SIZE]:
            if not item.situation:
                yield item, await _draft(model, role, kind, item, phrases)


async def _draft(model: BaseChatModel, role: str, kind: str, item: Item, phrases: Phrases) -> str | None:
    rejected: list[dict[str, str]] = []
    for _ in range(_ATTEMPTS):
        data = {"assistant": role, kind: quoted(item), **({"rejected": rejected} if rejected else {})}
        try:
            message = " ".join((await ask_structured(model, Draft, prompt(_INSTRUCTIONS, data))).message.split())
        except CallError as error:
            return str(error)
        if not (problem := _problem_with(message, kind, item, phrases)):
            item.situation = message
            return None
        rejected.append({"message": message, "because": problem})
    return f"{_ATTEMPTS} drafts were rejected, the last because {rejected[-1]['because']}"


def _problem_with(message: str, kind: str, item: Item, phrases: Phrases) -> str | None:
    if not message:
        return "it is empty"
    if contains(message, quoted(item).rstrip(".。")):
        return f"it quotes the {kind}"
    return giveaway(message, item, phrases) if kind == "lesson" else None
