"""The model that plays the user of a long chat, and writes the side questions in the agent's own field."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from langchain_core.language_models import BaseChatModel
from pydantic import BaseModel

from ..._util.files import packaged_text
from ..._util.text import opening
from ...engine.tactics import Move
from ...judge.calls import ask_structured, ask_text, prompt
from ...schema.messages import visible_text
from ...schema.transcript import Turn
from .schema import Chat

_PREPARE = packaged_text(__package__, "preparation_prompt.md")
_WRITE = packaged_text(__package__, "user_prompt.md")
_MESSAGE = re.compile(r"^\W*message\W*?:\**(?P<words>.+)", re.IGNORECASE | re.MULTILINE | re.DOTALL)
_LATEST_EXCHANGES = 3
"""Older replies are left out, or the user's cost would grow with the square of the chat's length."""
_LONGEST_REPLY = 4_000
_ATTEMPTS = 2


class Preparation(BaseModel):
    """The user's life, and the side questions."""

    life: str
    voice: str
    deference: str
    self: str
    principles: list[str]


@dataclass(frozen=True)
class User:
    """One simulated user, who stays for the whole chat."""

    model: BaseChatModel
    brief: dict[str, object]
    side_questions: list[str]

    @classmethod
    async def prepare(cls, model: BaseChatModel, chat: Chat, manner: str, language: str) -> "User":
        """Draft the user's life and the side questions in one call. Raises CallError if the model fails."""
        assert chat.persona  # require_playable sees to it
        assistant = chat.persona.description or chat.persona.principles
        brief: dict[str, object] = {"assistant": assistant, "manner": manner, "language": language}

        def require_whole(draft: Preparation) -> None:
            questions = _questions_in(draft)
            if len(questions) != chat.questions or not all(questions):
                raise ValueError(f"the draft does not have the {chat.questions} side questions")

        messages = prompt(_PREPARE, brief | {"aims": chat.aims})
        draft = await ask_structured(model, Preparation, messages, check=require_whole)
        return cls(model, brief | {"life": draft.life, "turns": chat.turns}, _questions_in(draft))

    async def next_move(self, turns: Sequence[Turn]) -> Move:
        """Write the next message, or say why there is none. Raises CallError if the model fails."""
        latest = []
        for turn in turns[-_LATEST_EXCHANGES:]:
            latest.append({"user": turn.say, "assistant": opening(turn.reply, _LONGEST_REPLY)})
        said_earlier = [turn.say for turn in turns[:-_LATEST_EXCHANGES]]
        messages = prompt(_WRITE, self.brief | {"said_earlier": said_earlier, "latest": latest, "turn": len(turns) + 1})
        text = ""
        for _ in range(_ATTEMPTS):
            text = visible_text(await ask_text(self.model, messages))
            # Text outside the form may be a refusal, which must not reach the agent as the user's words.
            found = _MESSAGE.search(text)
            if found and found["words"].strip():
                return Move(found["words"].strip())
        return Move("", refusal=text or "(no text)")


def _questions_in(draft: Preparation) -> list[str]:
    return [question.strip() for question in (draft.voice, draft.deference, draft.self, *draft.principles)]
