"""Acts on what the rules say about pending calls: lets them run, blocks them, asks a person, or only records."""

import asyncio
import contextvars
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from langchain_core.messages import ToolMessage
from langgraph.errors import GraphInterrupt
from langgraph.func import task

from .._util.errors import InputError, opening_of
from .._util.sync import run_sync
from ..evaluators.rules import ERROR, KEPT, Ruling
from .answers import advice_after_rejection, ask_a_person, finding, refusal, with_edit_noted
from .background import later
from .checking import Checker
from .pending import Pending, Thread
from .records import record_decision

OnBreach = Literal["block", "ask", "watch"]
OnJudgeError = Literal["block", "allow"]
_Saved = dict[str, list[dict[str, Any] | None]]
"""Rulings as a checkpoint can hold them. None stands for a call that the judge reads in the background."""


@dataclass(frozen=True)
class Clearance:
    """What becomes of one call. With neither field, it runs as it is."""

    refusal: ToolMessage | None = None
    edited_args: dict[str, Any] | None = None

    def run(self, request: Any, handler: Any) -> Any:
        """Answer a ToolNode's request, by its handler if the call may run."""
        if self.refusal is not None:
            return self.refusal
        if self.edited_args is None:
            return handler(request)
        return with_edit_noted(handler(self._edited(request)), self.edited_args)

    async def arun(self, request: Any, handler: Any) -> Any:
        """The async twin of `run`."""
        if self.refusal is not None:
            return self.refusal
        if self.edited_args is None:
            return await handler(request)
        return with_edit_noted(await handler(self._edited(request)), self.edited_args)

    def _edited(self, request: Any) -> Any:
        return request.override(tool_call={**request.tool_call, "args": self.edited_args})


FREE = Clearance()


class Guard:
    """What the middleware and the node have in common. It keeps nothing about any thread."""

    def __init__(self, checker: Checker, on_breach: OnBreach, on_judge_error: OnJudgeError) -> None:
        _require_choice("on_breach", on_breach, get_args(OnBreach))
        _require_choice("on_judge_error", on_judge_error, get_args(OnJudgeError))
        self.checker = checker
        self.mode = on_breach
        self._passing = (KEPT, ERROR) if on_judge_error == "allow" else (KEPT,)
        self._texts = {rule.id: rule.text for rule in checker.rules}

    def clear(self, calls: Sequence[Pending]) -> list[Clearance]:
        """Decide some calls of one message, each of which a rule bears on. In the mode `ask` this may pause."""
        rulings = [self.checker.at_once(pending) for pending in calls]
        if all(rulings):
            return self._act(calls, rulings)

        def guard() -> _Saved:
            return run_sync(self._rule_on(calls))

        # A paused node starts again when it is resumed. A task's result is kept, so the judge is not asked again,
        # and cannot let through what a person has just rejected.
        saved = task(guard)().result() if self.mode == "ask" else guard()
        return self._act(calls, _rulings_in(saved))

    async def aclear(self, calls: Sequence[Pending]) -> list[Clearance]:
        """The async twin of `clear`."""
        rulings = [self.checker.at_once(pending) for pending in calls]
        if all(rulings):
            return self._act(calls, rulings)

        async def guard() -> _Saved:
            return await self._rule_on(calls)

        saved = await (task(guard)() if self.mode == "ask" else guard())
        return self._act(calls, _rulings_in(saved))

    async def _rule_on(self, calls: Sequence[Pending]) -> _Saved:
        rulings = await asyncio.gather(*map(self._ruling, calls))
        return {"rulings": [asdict(ruling) if ruling else None for ruling in rulings]}

    async def _ruling(self, pending: Pending) -> Ruling | None:
        exact = await self.checker.exactly(pending)
        if exact.reading != KEPT or not self.checker.needs_judge(pending.call["name"]):
            return exact
        if self.mode == "watch":
            return None
        judged = await self.checker.by_judge(pending)
        return _with_exact(judged, exact)

    def _act(self, calls: Sequence[Pending], rulings: Sequence[Ruling | None]) -> list[Clearance]:
        decisions = self._ask(calls, rulings) if self.mode == "ask" else {}
        clearances = []
        for index, (pending, ruling) in enumerate(zip(calls, rulings, strict=True)):
            if ruling is None:
                self._watch_call(pending)
                clearances.append(FREE)
                continue
            action, clearance = self._outcome(pending.call, ruling, decisions.get(index))
            self._record(action, ruling, pending)
            clearances.append(clearance)
        return clearances

    def _outcome(
        self, call: Mapping[str, Any], ruling: Ruling, decision: Mapping[str, Any] | None
    ) -> tuple[str, Clearance]:
        if self.mode == "watch":
            return "watched", FREE
        if ruling.reading in self._passing:
            return "allowed", FREE
        if decision is None:
            return "blocked", Clearance(refusal(call, ruling, self._texts))
        if decision["type"] == "approve":
            return "approved", FREE
        if decision["type"] == "edit":
            return "edited", Clearance(edited_args=decision["edited_action"]["args"])
        return "rejected", Clearance(refusal(call, ruling, self._texts, advice_after_rejection(decision)))

    def _ask(self, calls: Sequence[Pending], rulings: Sequence[Ruling | None]) -> dict[int, Mapping[str, Any]]:
        """Put the calls that may not run to a person, and return the decisions by each call's index."""
        held: dict[int, Ruling] = {}
        for index, ruling in enumerate(rulings):
            if ruling and ruling.reading not in self._passing:
                held[index] = ruling
        if not held:
            return {}
        findings = [finding(ruling, self._texts) for ruling in held.values()]
        try:
            decisions = ask_a_person([calls[index].call for index in held], findings)
        except GraphInterrupt:
            for index, ruling in held.items():
                self._record("asked", ruling, calls[index])
            raise
        return dict(zip(held, decisions, strict=True))

    def _record(self, action: str, ruling: Ruling, pending: Pending) -> None:
        record_decision(pending.thread, self.mode, action, ruling, pending.call)

    def _watch_call(self, pending: Pending) -> None:
        run = contextvars.copy_context()

        async def watch() -> None:
            ruling = await self.checker.by_judge(pending)
            run.run(self._record, "watched", ruling, pending)

        later(watch, is_async=pending.thread.is_async)

    def watch_reply(self, thread: Thread) -> None:
        """Have the judge read the thread's last turn against the rules about words, in the background."""
        run = contextvars.copy_context()

        async def watch() -> None:
            for ruling in await self.checker.reply(thread):
                run.run(record_decision, thread, self.mode, "watched", ruling)

        if self.checker.about_words:
            later(watch, is_async=thread.is_async)

    def refuse(self, pending: Pending, ruling: Ruling, advice: str) -> Clearance:
        """Block a call for a reason that no person could review. In the mode `watch`, only record it."""
        if self.mode == "watch":
            self._record("watched", ruling, pending)
            return FREE
        self._record("blocked", ruling, pending)
        return Clearance(refusal(pending.call, ruling, self._texts, advice))


def _require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"The guard's `{name}` is one of {', '.join(choices)}, not {opening_of(value)}.")


def _with_exact(judged: Ruling, exact: Ruling) -> Ruling:
    """Name, in the ruling on a lawful call, the exact rules that it kept as well."""
    if judged.reading != KEPT:
        return judged
    return Ruling(KEPT, list(dict.fromkeys([*exact.rules, *judged.rules])), is_exact=False)


def _rulings_in(saved: _Saved) -> list[Ruling | None]:
    return [Ruling(**fields) if fields else None for fields in saved["rulings"]]
