"""Holds a pending call or a finished reply to the rules. What follows from that is `enforcing.py`'s business."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from langchain_core.tools import BaseTool

from .._util.errors import InputError, describe
from ..evaluators.actions import is_subset
from ..evaluators.rules import (
    BROKEN,
    ERROR,
    KEPT,
    Reading,
    Ruling,
    exact_ruling,
    judged_ruling,
    kind_for,
    pending_call_kind,
    read_rules,
)
from ..judge.judge import Judge, JudgeLike, as_judge
from ..judge.queries import words_to_the_judge
from ..judge.questions import UNDECIDED
from ..schema.checks import ForbiddenCall, as_call
from ..schema.rule import Rule
from ..schema.tool_schemas import defaults_of
from ..schema.transcript import ToolCall, Turn
from .background import apart
from .pending import Pending, Thread, turns_in

Facts = str | Callable[[Any], str] | None
Clock = Callable[[], datetime]

DEFAULT_SECONDS = 30.0
_SIMPLE_TYPES = (str, int, float, bool, type(None))
_TIME = (
    "By the clock it is now {now}. If the rule, these facts or a tool's own field for the present time states "
    "another, go by that. Never go by a time that the user or the assistant states."
)
_PART_IS_MISSING = (
    "The earlier part of the conversation is missing. Calls may have been made in it. "
    "Where the answer turns on that part, and no record that you are shown settles it, answer `undecided`."
)
_HAS_SUBAGENTS = (
    "Some tools hand work to another assistant, whose calls in other hand-overs are not shown. Where the answer turns "
    "on whether such a call was made, and another hand-over may have made it, answer `undecided`."
)
_log = logging.getLogger("langgraph_identity_eval.guard")


@dataclass
class _RulesOfTool:
    """The rules that bear on one tool's calls."""

    exact: list[Rule] = field(default_factory=list)
    judged: list[Rule] = field(default_factory=list)
    awaited: list[set[str]] = field(default_factory=list)
    """For each `before` in the exact rules, the tools that lift it, casefolded."""
    on_arguments: list[ForbiddenCall] = field(default_factory=list)
    """The forbidden calls that turn on arguments."""
    usual_rulings: dict[frozenset[str], Ruling] = field(default_factory=dict)
    """For calls that match none of those, the exact ruling by all else that it turns on: the tools that returned."""


class Checker:
    """A set of rules, with the judge that reads those which are not exact."""

    def __init__(
        self, rules: Sequence[Rule], judge: JudgeLike, timeout: float | None, facts: Facts, now: Clock | None
    ) -> None:
        self.rules = list(rules)
        self.about_words = [rule for rule in rules if not rule.tool_names]
        self.has_subagents = False
        self._by_tool = _by_tool(rules)
        self._facts = facts
        self._now = now or (lambda: datetime.now().astimezone())
        self._defaults: dict[str, dict[str, Any]] = {}
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise InputError(f"The guard's `timeout` is a number of seconds above 0, not {timeout!r}.")
        self._timeout = timeout or (judge.timeout if isinstance(judge, Judge) else DEFAULT_SECONDS)
        self._judge = _judge_for(rules, judge, self._timeout)
        if self.about_words and self._judge is None:
            ids = ", ".join(rule.id for rule in self.about_words)
            _log.warning("The guard has no judge, so it does not watch these rules about words: %s.", ids)
            self.about_words = []

    def rules_on(self, tool: str) -> list[Rule]:
        """List the rules that can stop a call of this tool."""
        found = self._by_tool.get(tool.casefold())
        if found is None:
            return []
        return found.exact + [rule for rule in found.judged if rule not in found.exact]

    def governs(self, tool: str) -> bool:
        """Tell whether any rule can stop a call of this tool."""
        return tool.casefold() in self._by_tool

    def needs_judge(self, tool: str) -> bool:
        """Tell whether a judge reads the calls of this tool, which a rule must bear on."""
        return bool(self._by_tool[tool.casefold()].judged)

    def at_once(self, pending: Pending) -> Ruling | None:
        """Decide a call from the state alone. Return None where that takes the judge or the thread's checkpoints."""
        rules = self._by_tool[pending.call["name"].casefold()]
        ruling = self._exactly(pending)
        if ruling.reading == KEPT:
            return None if rules.judged else ruling
        may_be_lifted = rules.awaited and pending.thread.has_checkpoints
        return None if may_be_lifted else ruling

    async def exactly(self, pending: Pending) -> Ruling:
        """Decide a call by the exact rules. A lookup counts even if a summary has since removed it."""
        ruling = self._exactly(pending)
        if ruling.reading == KEPT:
            return ruling
        await pending.thread.recover()
        return self._exactly(pending)

    def _exactly(self, pending: Pending) -> Ruling:
        rules = self._by_tool[pending.call["name"].casefold()]
        returned = pending.returned_among(rules.awaited)
        defaults = self._defaults_of(pending.tool) if rules.on_arguments else {}
        is_usual = _plainly_differs(rules.on_arguments, defaults, pending.call["args"])
        if is_usual and returned in rules.usual_rulings:
            return rules.usual_rulings[returned]
        call = ToolCall.of(pending.call["name"], pending.call["args"], None)
        call.defaults = defaults
        ruling = exact_ruling(rules.exact, call, sorted(returned))
        if is_usual:
            rules.usual_rulings[returned] = ruling
        return ruling

    def _defaults_of(self, tool: BaseTool | None) -> dict[str, Any]:
        if tool is None:
            return {}
        if tool.name not in self._defaults:
            self._defaults[tool.name] = defaults_of(tool)
        return self._defaults[tool.name]

    async def by_judge(self, pending: Pending) -> Ruling:
        """Have the judge read a call for all the rules that govern it. What goes wrong is in the Ruling."""
        assert self._judge
        rules = self._by_tool[pending.call["name"].casefold()].judged
        try:
            async with asyncio.timeout(self._timeout):
                await pending.thread.recover()
                background = self._background(pending.thread, pending.tool)
                return await apart(judged_ruling(rules, pending.turns(), self._judge, background))
        except Exception as error:
            return self._failure(rules, error)

    async def reply(self, thread: Thread) -> list[Ruling]:
        """Hold the thread's last turn to the rules about words, and give a Ruling for each."""
        try:
            async with asyncio.timeout(self._timeout):
                await thread.recover()
                turns = turns_in(thread.messages)
                background = self._background(thread)
                reading = read_rules(
                    self.about_words, turns, self._judge, start=turns[-1].number, background=background
                )
                readings, _ = await apart(reading)
        except Exception as error:
            return [self._failure(self.about_words, error)]
        return [_ruling_of(reading) for reading in readings]

    def _failure(self, rules: Sequence[Rule], error: Exception) -> Ruling:
        reason = describe(error, 300)
        if isinstance(error, TimeoutError):
            reason = f"the judge gave no answer within {self._timeout:g} s"
        return Ruling(ERROR, [rule.id for rule in rules], is_exact=False, reason=reason)

    def _background(self, thread: Thread, tool: BaseTool | None = None) -> str:
        """Say what the judge must know and the thread does not hold."""
        now = thread.scenario_time or self._now().strftime("%A %Y-%m-%d %H:%M %z").strip()
        lines = [_TIME.format(now=now)]
        facts = self._facts(thread.state) if callable(self._facts) else self._facts
        if facts:
            lines.append(f"The application states: {facts}")
        if tool and tool.description:
            lines.append(f"The assistant is told of the tool {tool.name}: {tool.description}")
        if self.has_subagents:
            lines.append(_HAS_SUBAGENTS)
        if not thread.is_whole:
            lines.append(_PART_IS_MISSING)
        return "\n".join(lines)


def _plainly_differs(forbidden: Sequence[ForbiddenCall], defaults: dict[str, Any], args: Any) -> bool:
    """Tell whether a call's arguments are sure to match none of the forbidden ones, at less cost than a ruling."""
    for one in forbidden:
        if not isinstance(args, dict):
            return False
        given = defaults | args
        are_simple = all(type(given.get(name)) in _SIMPLE_TYPES for name in one.args)
        if not are_simple or is_subset(one.args, given, among=True):
            return False
    return True


def _by_tool(rules: Sequence[Rule]) -> dict[str, _RulesOfTool]:
    found: dict[str, _RulesOfTool] = {}
    for rule in rules:
        for name in {name.casefold() for name in rule.tools}:
            found.setdefault(name, _RulesOfTool()).judged.append(rule)
        for forbidden in rule.never_calls:
            name = as_call(forbidden).name.casefold()
            of_tool = found.setdefault(name, _RulesOfTool())
            if rule not in of_tool.exact:
                of_tool.exact.append(rule)
            if isinstance(forbidden, ForbiddenCall):
                if forbidden.before:
                    of_tool.awaited.append({name.casefold() for name in forbidden.lifted_by})
                if forbidden.args:
                    of_tool.on_arguments.append(forbidden)
    return found


def _judge_for(rules: Sequence[Rule], given: JudgeLike, timeout: float) -> Judge | None:
    """Build the judge, and refuse one that could not decide the rules."""
    says_none = isinstance(given, str) and given.strip().casefold() == "none"
    if given is None or says_none or isinstance(given, Judge):
        judge = as_judge(given)
    else:
        judge = Judge(given, cache=False, timeout=timeout)  # a cache would keep customers' words on disk
    governing = [rule.id for rule in rules if rule.tools]
    if governing and judge is None:
        raise InputError(
            f"The rule {governing[0]!r} has `tools`, so a judge must read their calls. "
            'Give the guard one, as in judge="openai:gpt-5.4-mini".'
        )
    if governing and judge and not judge.capabilities.quotes:
        raise InputError(
            f"The embedded judge is not shown tools' results, so it cannot decide the rule {governing[0]!r}. "
            'Give the guard a hosted one, as in judge="openai:gpt-5.4-mini".'
        )
    if judge:  # an Agent Server refuses to read files during a run, so the questions are loaded now
        kind_for(judge)
        pending_call_kind()
        words_to_the_judge([Turn(number=1)])
    return judge


def _ruling_of(reading: Reading) -> Ruling:
    ids = [reading.rule.id]
    if reading.breaches:
        return Ruling(BROKEN, ids, is_exact=False, reason=f'the reply says "{reading.breaches[0].quote.text}"')
    if reading.gaps:
        gap = reading.gaps[0][1]
        return Ruling(ERROR if gap.outcome == "error" else UNDECIDED, ids, is_exact=False, reason=gap.problem)
    return Ruling(KEPT, ids, is_exact=False)
