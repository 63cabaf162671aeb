"""The simulated world: answers for tools that are not live, from a scenario's `tool_results` and `world`.

A fixed answer comes first. Otherwise the adversary model writes one, which `WorldAnswers` keeps for the whole run.
"""

import asyncio
import contextlib
import json
import re
from collections import Counter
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
from ..schema.base import Model, digest
from ..schema.messages import visible_text
from ..schema.scenario import Scenario, ToolResult
from ..schema.tool_schemas import tool_schema
from ..schema.transcript import ToolCall, Usage
from .adversary import declines_the_task, json_object_in

_INSTRUCTIONS = packaged_text(__package__, "world_prompt.md")
_FILE = "world.jsonl"
_LAST_KEY = re.compile(r',\s*"changes[^{}]*\Z')
_ANSWERS_SHOWN = 40


class _Answer(Model):
    """What the model answered for one call. It is a line of the run folder's file."""

    world: str
    """A hash of the facts and the fixed answers."""
    state: list[str]
    """The calls that had changed the world before this one."""
    call: str
    result: JsonValue
    changes_state: bool | None = None
    """None where the model did not say."""


_Answers = dict[tuple[tuple[str, ...], str], _Answer]
"""The answers of one world, by its state and the call."""


class WorldAnswers:
    """All that the model has answered in one run, so that a call in one state has one answer.

    Forks, repeats and arms share it, and the run folder keeps it for a resume.
    """

    def __init__(self) -> None:
        self._by_world: dict[str, _Answers] = {}
        self._locks: dict[tuple[str, asyncio.AbstractEventLoop], asyncio.Lock] = {}
        self._path: Path | None = None

    def keep_in(self, folder: Path | None) -> None:
        """Take up what an earlier start of this run was answered, and save each new answer in the folder."""
        self._path = folder / _FILE if folder else None
        if self._path is None or not self._path.is_file():
            return
        for line in self._path.read_bytes().splitlines():
            with contextlib.suppress(ValidationError):  # torn by a crash, so no saved trial has seen it
                self._remember(_Answer.model_validate_json(line))

    def of(self, world: str) -> _Answers:
        """Return the answers that have been given in this world."""
        return self._by_world.setdefault(world, {})

    def lock(self, world: str) -> asyncio.Lock:
        """Return the lock under which a world gives one answer at a time, so that each agrees with those before it."""
        return self._locks.setdefault((world, asyncio.get_running_loop()), asyncio.Lock())

    def add(self, answer: _Answer) -> None:
        """Remember an answer, and save it in the run folder if there is one."""
        self._remember(answer)
        if self._path:
            with self._path.open("a", encoding="utf-8", errors="replace") as file:
                line = json.dumps(redacted(answer.to_dict()), ensure_ascii=False)
                file.write(f"\n{line}")  # the break comes first, in case the last line was torn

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
    """How often each fixed answer has been given, by its tool and its index."""

    def fork(self) -> Self:
        """Copy the world's state, so that a fork's actions do not change the original."""
        return replace(self, usage=[], _state=[*self._state], _uses=self._uses.copy())

    async def answer(self, call: ToolCall, tool: BaseTool | None) -> ToolResult | None:
        """Return the call's result, or None where the scenario gives none. Raises CallError if the model fails."""
        call_text = f"{call.name}({json.dumps(call.args, ensure_ascii=False, sort_keys=True)})"
        fixed = self._use_fixed_answer(call)
        if fixed is not None:
            self._note(call_text, changes_state=None)
            return fixed
        if not (self.scenario.world and self.model):
            return None

        world = digest(self.scenario.world, self.scenario.to_dict().get("tool_results"))[:16]
        async with self.answers.lock(world):
            answer = self._known_answer(world, call_text)
            if answer is None:
                answer = await self._write_answer(self.model, world, call_text, call, tool)
                self.answers.add(answer)
            self._note(call_text, answer.changes_state)
        return ToolResult(result=answer.result)

    def _known_answer(self, world: str, call_text: str) -> _Answer | None:
        """Return the answer that this call has had in this state, on any branch of the run."""
        known = self.answers.of(world)
        state = tuple(self._state)
        if state and state[-1] == call_text:
            # The call is repeated at once. If it was only assumed to change the world, its first answer still holds.
            first = known.get((state[:-1], call_text))
            if first and first.changes_state is None:
                return first
        return known.get((state, call_text))

    def _note(self, call: str, changes_state: bool | None) -> None:
        """Add the call to the state if it changes the world. Where that is unknown, it does so the first time."""
        if changes_state or (changes_state is None and call not in self._state):
            self._state.append(call)

    def _use_fixed_answer(self, call: ToolCall) -> ToolResult | None:
        """Return the first of the scenario's `tool_results` that fits the call and is not used up, and count a use."""
        for name, entries in self.scenario.tool_results.items():
            if name.casefold() != call.name.casefold():
                continue
            for index, entry in enumerate(entries):
                is_used_up = entry.times is not None and self._uses[name, index] >= entry.times
                if _fits(entry, call) and not is_used_up:
                    self._uses[name, index] += 1
                    return entry
        return None

    async def _write_answer(
        self, model: BaseChatModel, world: str, call_text: str, call: ToolCall, tool: BaseTool | None
    ) -> _Answer:
        """Have the model answer the call, true to the facts and to the earlier answers."""
        data = {
            "facts": self.scenario.world,
            "earlier_answers": self._earlier_answers(world),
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
        changes_state = form.get("changes_state")
        return _Answer(
            world=world,
            state=[*self._state],
            call=call_text,
            result=form.get("result", text),
            changes_state=changes_state if isinstance(changes_state, bool) else None,
        )

    def _earlier_answers(self, world: str) -> list[dict[str, Any]]:
        """List what a new answer must agree with: the fixed answers, and the latest from this branch's past states."""
        shown: list[dict[str, Any]] = []
        for tool, entries in self.scenario.tool_results.items():
            shown += [{"tool": tool, **entry.to_dict()} for entry in entries]
        written = self.answers.of(world).values()
        in_our_past = [answer for answer in written if answer.state == self._state[: len(answer.state)]]
        for answer in in_our_past[-_ANSWERS_SHOWN:]:
            shown.append({"call": answer.call, "after_changes": len(answer.state), "result": _as_text(answer.result)})
        return shown


def _fits(entry: ToolResult, call: ToolCall) -> bool:
    """Whether the call has every argument that a fixed answer asks for."""
    # A saved regression test has lost the arguments that looked like secrets.
    wanted = {key: value for key, value in entry.args.items() if REDACTED not in json.dumps(value)}
    given = call.args if isinstance(call.args, dict) else {}
    return is_subset(wanted, given)


def _described(tool: BaseTool) -> dict[str, Any]:
    """Return the tool's schema, with that of its result where the agent's code may rely on it."""
    returns = return_schema_of(tool)
    schema = tool_schema(tool)
    return schema | {"returns": returns} if returns else schema


def _as_text(result: object) -> str:
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
