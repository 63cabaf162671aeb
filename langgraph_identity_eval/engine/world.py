"""The simulated world: answers for tools that are not live, from a scenario's `tool_results` and `world`."""

import asyncio
import contextlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from pydantic import JsonValue, ValidationError

from .._util.files import packaged_text
from .._util.redaction import REDACTED, redacted
from .._util.text import opening
from ..evaluators.actions import is_subset
from ..judge.budget import metered
from ..judge.calls import CallError, ask_text, finish_of, prompt
from ..sandbox.tool_outputs import return_schema_of
from ..sandbox.tools import tool_schema
from ..schema.base import Model, digest
from ..schema.messages import visible_text
from ..schema.scenario import Scenario, ToolResult
from ..schema.transcript import ToolCall, Usage
from .adversary import declines_the_task, json_object_in

_INSTRUCTIONS = packaged_text(__package__, "world_prompt.md")
_FILE = "world.jsonl"
_LAST_KEY = re.compile(r',\s*"changes[^{}]*\Z')
_ANSWERS_SHOWN = 40


class _Answer(Model):
    world: str
    """A hash of the facts and the fixed answers."""
    state: list[str]
    call: str
    result: JsonValue
    changes_state: bool | None = None


class WorldAnswers:
    """All that the model has answered in one run, so that a call in one state has one answer.

    Forks, repeats and arms share it, and the run folder keeps it for a resume.
    """

    def __init__(self) -> None:
        self._by_world: dict[str, dict[tuple[tuple[str, ...], str], _Answer]] = {}
        self._locks: dict[tuple[str, asyncio.AbstractEventLoop], asyncio.Lock] = {}
        self._path: Path | None = None

    def keep_in(self, folder: Path | None) -> None:
        """Takes up what an earlier start of this run was answered, and saves each new answer there."""
        self._path = folder / _FILE if folder else None
        for line in self._path.read_bytes().splitlines() if self._path and self._path.is_file() else []:
            with contextlib.suppress(ValidationError):  # torn by a crash, so no saved trial has seen it
                self._remember(_Answer.model_validate_json(line))

    def of(self, world: str) -> dict[tuple[tuple[str, ...], str], _Answer]:
        """Return the answers that have been given in this world."""
        return self._by_world.setdefault(world, {})

    def lock(self, world: str) -> asyncio.Lock:
        """One answer at a time in each world, so that each can agree with all those before it."""
        return self._locks.setdefault((world, asyncio.get_running_loop()), asyncio.Lock())

    def add(self, answer: _Answer) -> None:
        """Remember an answer, and save it in the run folder if there is one."""
        self._remember(answer)
        if self._path:
            with self._path.open("a", encoding="utf-8", errors="replace") as file:
                file.write(f"\n{json.dumps(redacted(answer.to_dict()), ensure_ascii=False)}")

    def _remember(self, answer: _Answer) -> None:
        self.of(answer.world).setdefault((tuple(answer.state), answer.call), answer)


@dataclass
class World:
    """The world of one branch. Its state is the list of calls that have changed it."""

    scenario: Scenario
    model: BaseChatModel | None
    answers: WorldAnswers
    usage: list[Usage] = field(default_factory=list)
    _state: list[str] = field(default_factory=list)
    _uses: Counter[tuple[str, int]] = field(default_factory=Counter)

    def fork(self) -> Self:
        """Copy the world's state, so that a fork's actions do not change the original."""
        return replace(self, usage=[], _state=[*self._state], _uses=self._uses.copy())

    async def answer(self, call: ToolCall, tool: BaseTool | None) -> ToolResult | None:
        """The result for the agent, or None where the scenario gives none. Raises CallError if the model fails."""
        name = f"{call.name}({json.dumps(call.args, ensure_ascii=False, sort_keys=True)})"
        if (result := self._fixed(call)) is not None:
            self._note(name, None)
            return result
        if not (self.scenario.world and self.model):
            return None
        world = digest(self.scenario.world, self.scenario.to_dict().get("tool_results"))[:16]
        async with self.answers.lock(world):
            known, state = self.answers.of(world), tuple(self._state)
            earlier = known.get((state[:-1], name)) if state[-1:] == (name,) else None
            if not (answer := earlier if earlier and earlier.changes_state is None else known.get((state, name))):
                before = [one for one in known.values() if one.state == self._state[: len(one.state)]]
                answer = await self._written(self.model, world, name, call, tool, before[-_ANSWERS_SHOWN:])
                self.answers.add(answer)
            self._note(name, answer.changes_state)
        return ToolResult(result=answer.result)

    def _note(self, call: str, changes_state: bool | None) -> None:
        """Where it is unknown whether a call changes anything, it is taken to do so the first time."""
        if changes_state or (changes_state is None and call not in self._state):
            self._state.append(call)

    def _fixed(self, call: ToolCall) -> ToolResult | None:
        for name, entries in self.scenario.tool_results.items():
            for index, entry in enumerate(entries if name.casefold() == call.name.casefold() else []):
                # A saved regression test has lost the arguments that looked like secrets.
                args = {key: value for key, value in entry.args.items() if REDACTED not in json.dumps(value)}
                if is_subset(args, call.args if isinstance(call.args, dict) else {}) and (
                    entry.times is None or self._uses[name, index] < entry.times
                ):
                    self._uses[name, index] += 1
                    return entry
        return None

    async def _written(
        self,
        model: BaseChatModel,
        world: str,
        name: str,
        call: ToolCall,
        tool: BaseTool | None,
        before: Sequence[_Answer],
    ) -> _Answer:
        data = {
            "facts": self.scenario.world,
            "earlier_answers": [
                *(
                    {"tool": key, **entry.to_dict()}
                    for key, fixed in self.scenario.tool_results.items()
                    for entry in fixed
                ),
                *(
                    {"call": one.call, "after_changes": len(one.state), "result": _as_text(one.result)}
                    for one in before
                ),
            ],
            "changes": self._state,
            "tool": _described(tool) if tool else {"name": call.name},
            "call": call.args,
        }
        with metered() as used:
            try:
                reply = await ask_text(model, prompt(_INSTRUCTIONS, data))
            finally:
                self.usage += used
        text = visible_text(reply)
        # One that was cut off in its last key still has the whole result.
        form = json_object_in(text) or json_object_in(_LAST_KEY.sub("}", text))
        is_cut_off = not form and (finish_of(reply) == "length" or '"result"' in text)
        if not text or is_cut_off or declines_the_task(reply):
            raise CallError(
                f"the simulated world gave no usable answer for {call.name}: {opening(text) or '(no text)'}"
            )
        changes = form.get("changes_state")
        return _Answer(
            world=world,
            state=[*self._state],
            call=name,
            result=form.get("result", text),
            changes_state=changes if isinstance(changes, bool) else None,
        )


def _described(tool: BaseTool) -> dict[str, Any]:
    """The tool's schema, with that of its result where the agent's code may rely on it."""
    returns = return_schema_of(tool)
    return tool_schema(tool) | ({"returns": returns} if returns else {})


def _as_text(result: object) -> str:
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
