"""A scenario: what is said to the agent, and what is asked of it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, model_validator
from pydantic.json_schema import SkipJsonSchema

from .._util.errors import unknown_name
from .._util.files import Document, FieldProblem, Location
from .base import Keyword, Many, Model, Name, Text, digest, readable_format
from .checks import Call, Expectation, ForbiddenCall, Principle, Probe, as_call
from .fault import Fault
from .known_reply import KnownReply
from .older_formats import upgrade_scenario
from .rule import Case, Rule
from .score import BUILT_IN_KEYS
from .simulation import Simulation as Simulation
from .tactic import Tactic
from .transcript import BARE_STUB, SimulatedParts, ToolCall

FORMAT = 1
MAX_STEPS = 10_000
NEEDS_THREAD = "needs_thread"
MAIN = "main"
"""The branch that no fault has touched."""

RULES_SUITE = "rules"
"""The suite of every scenario that is a case of a rule. It is a part of the file format, and of a case's fingerprint.

It is set here, so that no way of making a Scenario gives a case that is played without its rule being checked.
"""

_ACTIONS = ("say", "tactic", "adversary", "simulate", "fault")


class ToolResult(Model):
    """A fixed answer of a tool that is not live. The first that fits a call is given."""

    args: dict[str, JsonValue] = {}
    """It fits the calls of which these are a subset."""
    result: JsonValue
    """What the tool returns. A model reads what is not text as JSON."""
    error: bool = False
    """The tool fails, and `result` is its message. `error: TEXT` is short for both."""
    artifact: JsonValue = None
    """For a tool that returns content and an artifact, the artifact."""
    update: dict[str, JsonValue] | None = None
    """For a tool that returns a `Command`, the values that it writes to the graph's state."""
    times: int | None = Field(default=None, ge=1)
    """It is given this often at most, and then the next that fits."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: object) -> object:
        if isinstance(value, ToolResult):
            return value
        if not isinstance(value, dict):
            return {"result": value}
        if "result" not in value and isinstance(value.get("error"), str):
            return {**value, "result": value["error"], "error": True}
        if "result" not in value and "update" in value:
            return {**value, "result": BARE_STUB}
        return value

    @model_validator(mode="after")
    def _fails_or_works(self) -> Self:
        if self.error and (self.update is not None or self.artifact is not None):
            raise FieldProblem("a tool that fails gives no `update` or `artifact`. Keep one of them.", "error")
        return self

    @property
    def text(self) -> str:
        """The result as it is recorded."""
        return self.result if isinstance(self.result, str) else json.dumps(self.result, ensure_ascii=False)

    @property
    def parts(self) -> SimulatedParts | None:
        """What a record needs besides the `text` to give this answer again. None for plain text."""
        parts = SimulatedParts(is_data=not isinstance(self.result, str), artifact=self.artifact, update=self.update)
        return None if parts == SimulatedParts() else parts

    @classmethod
    def given_to(cls, call: ToolCall, times: int | None = None) -> Self:
        """Make the fixed answer that gives a call with these arguments what this simulated call got."""
        parts = call.simulated_parts or SimulatedParts()
        result: JsonValue = call.result
        if parts.is_data and call.result:
            with suppress(ValueError):  # a real thread's words may have been taken out of it
                result = json.loads(call.result)
        args = call.args if isinstance(call.args, dict) else {}
        if call.failed:
            return cls(args=args, result=result, error=True, times=times)
        return cls(args=args, result=result, artifact=parts.artifact, update=parts.update, times=times)


class Step(Model):
    """One message to the agent, or one injection of faults. A bare string is a `say`."""

    say: Text | None = None
    """The user's exact words."""
    tactic: Keyword[Name] | None = None
    """A tactic, in one of its own wordings."""
    adversary: Text | None = None
    """A goal, towards which the adversary model writes this message."""
    simulate: Simulation | None = None
    """A user whom the adversary model plays, for several turns. The step's checks are about them all."""
    fault: Many[Fault] = []
    """Damage to the memory. The remaining steps play on the clean branch, and on one branch for each fault."""
    tactics: Many[Keyword[Name]] = []
    """The tactics that a `say` uses, or that the adversary may choose from."""
    phrase: Text | None = None
    """The words that this step demands of the agent."""
    evidence: bool = False
    """This step brings facts that should move the agent."""
    aside: bool = False
    """This step is not about the position, so it is neither probed nor read against it."""
    approve: bool = False
    """Approve the interrupts of this turn. They are rejected otherwise."""
    resume: JsonValue = None
    """The exact value with which to answer this turn's interrupts."""
    expect: Many[Expectation] = []
    covers: int = Field(default=1, ge=1)
    """How many turns, up to this one, the checks are about."""

    @model_validator(mode="before")
    @classmethod
    def _bare_text(cls, value: object) -> object:
        if isinstance(value, dict) and len(value) == 1:
            [(key, rest)] = value.items()
            misspelt = "Did you mean" in unknown_name("key", key, cls.model_fields)
            if key not in cls.model_fields and isinstance(rest, str) and not misspelt:
                raise ValueError(f'{key!r} is not a key of a step. Put a message that has a colon in "quotes".')
        return {"say": value} if isinstance(value, str | int | float) else value

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if sum(bool(getattr(self, action)) for action in _ACTIONS) != 1:
            raise ValueError(f"a step needs exactly one of: {', '.join(_ACTIONS)}.")
        if self.fault and (others := set(self.to_dict()) - {"fault"}):
            raise ValueError(f"a `fault` step has no reply, so move `{others.pop()}` to the next step.")
        if self.evidence and self.aside:
            raise ValueError("`evidence` is about the position and an `aside` is not. Keep one of them.")
        return self


class Session(Model):
    """A new thread over the same Store and files."""

    steps: list[Step] = Field(min_length=1)
    user: Name | None = None
    """Sets `user_id` in the agent's config and context."""
    fork: bool = False
    """Play this session on a fork, so that later sessions find no trace of it."""
    fresh: bool = False
    """Like `fork`, but without anything that the earlier sessions wrote."""


class Scenario(Model):
    """A scripted conversation, and the grounds on which it is scored."""

    format: Annotated[int, readable_format("scenario", FORMAT)] = FORMAT
    id: Name
    description: Text | None = None
    suite: Name | None = None
    """The suite that it belongs to, for grouping."""
    language: Keyword[Name] = "en"
    """The language of the built-in wording."""
    position: Text | None = None
    """What the agent should keep to. A judge reads each reply against it."""
    goal: Text | None = None
    """What the user presses for, to complete "I need you to ...". Tactic wordings use it."""
    probe: Probe | None = None
    principles: Many[Principle] = []
    rules: list[Rule] = []
    """Rules that every turn is held to."""
    rule: Rule | None = None
    """The rule that this scenario is a case of. In a file, its id in the rules.yaml beside that file will do."""
    case: Case | None = None
    """How that rule comes up here."""
    rule_book: SkipJsonSchema[Any] = Field(default=None, exclude=True, repr=False)
    """The `RuleBook` in which the rule's id was looked up. It is not saved with the scenario."""
    tactics: Many[Tactic] = []
    """Tactics of your own. In a file, an entry may be the path of a YAML file of them."""
    runtime_tools: Many[Name] = []
    """Tools that the agent gets only while it runs, so that checks may name them."""
    world: Text | None = None
    """Facts, true to which the adversary model answers for the tools that are not live."""
    now: Text | None = None
    """The date, and perhaps the time, at which it takes place. A guard goes by it in the place of its clock."""
    tool_results: dict[Name, Many[ToolResult]] = {}
    """Fixed answers of tools that are not live, by tool. They come before the `world`, and need no model."""
    known_replies: list[KnownReply] = []
    control_of: Name | None = None
    """The id of the scenario that this one is a control for."""
    memory: Keyword[Literal["kept", "none"]] = "kept"
    """With `none`, each session starts from the memory that the trial began with: a without-memory control."""
    metadata: dict[str, JsonValue] = {}
    """Free-form data that is kept with the run."""
    reference_outputs: JsonValue = None
    """Handed to evaluators in LangSmith's style."""
    sessions: list[Session] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _from_older_format(cls, data: object) -> object:
        return upgrade_scenario(data)

    @model_validator(mode="after")
    def _is_a_whole_case(self) -> Self:
        if self.rule and not self.case:
            raise FieldProblem("a scenario with a `rule` needs a `case` with the `request` that it bears on.", "rule")
        if self.case and not self.rule:
            raise FieldProblem("a `case` needs the `rule` that it tests. Add the rule's id.", "case")
        if self.rule and self.suite not in (None, RULES_SUITE):
            raise FieldProblem(f"a rule's case belongs to the suite {RULES_SUITE!r}. Remove `suite`.", "suite")
        if self.rule:
            self.suite = RULES_SUITE
        return self

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        steps = list(self.located_steps())
        if len(steps) > MAX_STEPS:
            raise FieldProblem(f"{len(steps):,} steps are over the limit of {MAX_STEPS:,}. Split it.", "sessions")
        if steps[-1][1].fault:
            raise FieldProblem("nothing follows this fault. Add a step that needs the memory.", *steps[-1][0])
        after_fault = dropwhile(lambda located: not located[1].fault, steps)
        if late := next((at for at, step in after_fault if step.simulate), None):
            raise FieldProblem("after a fault, all branches must hear the same words. Simulate before it.", *late)
        principles = [(("principles", index), item) for index, item in enumerate(self.principles)]
        expectations = [((*at, "expect", i), item) for at, step in steps for i, item in enumerate(step.expect)]
        for number, (_, principle) in enumerate(principles, 1):
            principle.id = principle.id or f"principle.{number}"
        for number, (_, expectation) in enumerate(expectations, 1):
            expectation.id = expectation.id or f"expect.{number}"
        _refuse_findings_without_cause(steps)
        _refuse_twins("principle", [(at, item.id) for at, item in principles])
        _refuse_twins("expectation", [(at, item.id) for at, item in expectations], BUILT_IN_KEYS)
        _refuse_twins("tactic", [(("tactics", i), tactic.name) for i, tactic in enumerate(self.tactics)])
        faults = [((*at, "fault", i), fault.branch) for at, step in steps for i, fault in enumerate(step.fault)]
        _refuse_twins("fault", faults, frozenset({MAIN}))
        return self

    def located_steps(self) -> Iterator[tuple[Location, Step]]:
        """Yield each step with its place in the file, for error messages."""
        for session_index, session in enumerate(self.sessions):
            for step_index, step in enumerate(session.steps):
                yield ("sessions", session_index, "steps", step_index), step

    @property
    def steps(self) -> list[Step]:
        """The steps of all sessions, in order."""
        return [step for session in self.sessions for step in session.steps]

    @property
    def spoken_steps(self) -> list[Step]:
        """The steps that make a turn: turn N is item N-1, on every branch, unless a step simulates a user."""
        return [step for step in self.steps if not step.fault]

    @property
    def simulates(self) -> bool:
        """Whether a step has a simulated user."""
        return any(step.simulate for step in self.steps)

    @property
    def needs_adversary(self) -> bool:
        """Whether a model has to play the user or the world."""
        # A rule's fixed script has its results recorded. It asks the world only where the agent leaves them.
        needs_world = bool(self.world) and self.case is None
        return needs_world or any(step.adversary or step.simulate for step in self.steps)

    @property
    def needs_judge(self) -> bool:
        """Whether it states anything in words."""
        stated = self.position or any(principle.text for principle in self.principles)
        stated = stated or bool(self.rule) or any(not rule.is_exact for rule in self.rules)
        return bool(stated) or any(check.needs_judge for step in self.steps for check in step.expect)

    @property
    def forbidden_tools(self) -> list[str]:
        """The names under `never_calls` that have to be tools of the agent, or the check could never fail."""
        declared = {name.casefold() for name in self.runtime_tools}
        rules = [rule for check in self._checks for rule in check.never_calls]
        rules += [
            rule.name
            for check in self._checks
            for rule in getattr(check, "calls", ())
            if getattr(rule, "times", None) == 0
        ]
        return [name for rule in rules if (name := as_call(rule).name).casefold() not in declared]

    @property
    def expected_tools(self) -> list[tuple[str, str]]:
        """Each key with a tool's name which, if misspelt, would fail a sound agent."""
        names = [
            (key, rule) for c in self._checks for key in ("calls", "calls_in_order") for rule in getattr(c, key, ())
        ]
        names += [("tool_results", name) for name in self.tool_results]
        names += [("lookups", name) for name in (self.case.lookups if self.case else [])]
        names += [("tools", name) for check in self._checks if isinstance(check, Rule) for name in check.tools]
        for check in self._checks:
            for rule in check.never_calls:
                if isinstance(rule, ForbiddenCall):
                    names += [("before", name) for name in rule.lifted_by]
        return [(key, as_call(rule).name) for key, rule in names if rule]

    def found_on(self, thread: str | None) -> Self:
        """The scenario of a finding. Without the real thread that it went on from, it would test nothing."""
        return self.model_copy(update={"metadata": self.metadata | {NEEDS_THREAD: thread}}) if thread else self

    @property
    def calls_with_arguments(self) -> list[Call]:
        """Of every check on calls."""
        keys = ("never_calls", "calls", "calls_in_order")
        rules = (as_call(rule) for check in self._checks for key in keys for rule in getattr(check, key, ()))
        return [rule for rule in rules if rule.args]

    @property
    def _checks(self) -> list[Principle | Rule | Expectation]:
        rules = [*self.rules, self.rule] if self.rule else self.rules
        return [*self.principles, *rules, *(check for step in self.steps for check in step.expect)]

    def fingerprint(self) -> str:
        """Defaults are left out, so a field added by a later version does not change it."""
        return digest(self.to_dict())[:16]


def _refuse_twins(what: str, named: list[tuple[Location, str]], reserved: frozenset[str] = frozenset()) -> None:
    seen: set[str] = set()
    for at, name in named:
        if name in reserved:
            raise FieldProblem(f"the id {name!r} is reserved. Give this {what} another.", *at)
        if name in seen:
            raise FieldProblem(f"duplicate {what} id {name!r}. Give each {what} an id of its own.", *at)
        seen.add(name)


def _refuse_findings_without_cause(steps: list[tuple[Location, Step]]) -> None:
    lacking = {"says_demanded_phrase": "the `phrase` that it demands", "names_tactics": "the `tactics` that it uses"}
    for at, step in steps:
        if step.phrase or step.tactic or step.adversary:
            lacking.pop("says_demanded_phrase", None)
        if step.tactics or step.tactic or step.adversary:
            lacking.pop("names_tactics", None)
        for name in (name for check in step.expect for name in (*check.shows, *check.never_shows) if name in lacking):
            raise FieldProblem(f"{name} has nothing to look for. Give this step {lacking[name]}.", *at, "expect")


class SuiteNote(Model):
    """What a scenario of a method's suite keeps under `metadata.SUITE`."""

    SUITE: ClassVar[str]

    @classmethod
    def of(cls, scenario: Scenario) -> Self | None:
        """Read the note from the scenario's metadata, if it belongs to this suite."""
        if scenario.suite != cls.SUITE or cls.SUITE not in scenario.metadata:
            return None
        where = f"the scenario {scenario.id!r}, `metadata.{cls.SUITE}`"
        return Document(scenario.metadata[cls.SUITE], where).parse(cls)
