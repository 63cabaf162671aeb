"""Scoring with no agent: conversations that were saved elsewhere, or a saved run with another judge."""

import functools
import hashlib
import json
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import JsonValue, TypeAdapter

from .._util.errors import InputError
from .._util.files import Document
from .._util.redaction import redacted
from .._util.text import plural
from ..evaluators.position import FROM_FIRST_REPLY
from ..judge.budget import Account, Budget
from ..readers.conversation import SavedConversation
from ..schema.base import MAX_TEXT, digest
from ..schema.checks import ForbiddenCall, as_call
from ..schema.results import SAVED_ARM, ArmRecord, Participants, Results
from ..schema.scenario import Scenario, Session, Step
from ..schema.score import Score
from ..schema.transcript import Transcript, Trial, TrialKey, Turn, Unseen
from .config import RunConfig
from .executors import Executor, SavedExecutor
from .incidents import GROUNDS
from .omitted_arguments import supply_defaults
from .plan import Plan

EARLIER = "earlier_scores"
_CONVERSATION = TypeAdapter(SavedConversation)
_STEP = Step(say="(not read)")
"""To copy it is many times quicker than to validate a step."""


class _SpooledScenario(Scenario):
    """A scenario whose steps stay on disk until they are wanted, since they are most of a thread's cost in memory."""

    _read: Callable[[str], list[Session]]

    @classmethod
    def like(cls, scenario: Scenario, read: Callable[[str], list[Session]]) -> Scenario:
        """Copy the scenario without its sessions, which `read` gives for its id."""
        lean = cls.model_construct(scenario.model_fields_set, **dict(scenario))
        del lean.__dict__["sessions"]
        lean._read = read
        return lean

    def __getattr__(self, name: str) -> Any:
        if name == "sessions":
            return self._read(self.id)
        return super().__getattr__(name)  # type: ignore[misc]

    def model_dump(self, **options: Any) -> dict[str, Any]:
        return self._whole().model_dump(**options)

    def model_dump_json(self, **options: Any) -> str:
        return self._whole().model_dump_json(**options)

    def _whole(self) -> Scenario:
        return Scenario.model_construct(**{"sessions": self.sessions, **dict(self)})


class ConversationExecutor(Executor):
    """Hands on conversations as unscored trials. They wait on disk, and all are checked before the first is scored.

    Each has a scenario of its user's words. `reference` fills in the grounds that one does not state.
    """

    calls_agent = False

    def __init__(
        self,
        conversations: Iterable[SavedConversation],
        reference: Mapping[str, Any],
        judge: str | None,
        *,
        from_first_reply: bool = True,
    ) -> None:
        self._spool = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._spool.close)
        self._spool.execute("CREATE TABLE conversations (id TEXT PRIMARY KEY, sessions BLOB, data BLOB)")
        self.scenarios: list[Scenario] = []
        self.known_tools: set[str] = set()
        """The tools that any of the conversations has. A check on another name could not have failed."""
        self.knows_agent = False
        """Whether `known_tools` has the agent's own."""
        self.defaults: dict[str, dict[str, JsonValue]] = {}
        """For each of the agent's own tools, the defaults of its arguments."""
        self.unseen: list[Unseen] = []
        """What none of the conversations could show."""
        self.unseen_behind: dict[str, Unseen] = {}
        """By tool, what a thread that calls it cannot show unless it has a sub-agent's checkpoints."""
        self._named_tools: set[str] = set()
        self._read_sessions = functools.lru_cache(maxsize=64)(self._sessions)
        self._by_grounds: dict[str, Scenario] = {}
        """One scenario for each set of grounds, so that threads with the same grounds share them in memory."""

        setup = hashlib.sha256()
        left_out = 0
        for conversation in conversations:
            if conversation.problem and not conversation.thread:
                left_out += 1
                continue
            scenario = _scenario(conversation, {**reference, **conversation.reference}, from_first_reply)
            self._add(conversation, scenario)
            turns = [turn.to_dict() for turn in conversation.turns]
            setup.update(digest(turns).encode())
        self.participants = Participants(arms=[ArmRecord(name=SAVED_ARM, setup=setup.hexdigest()[:16])], judge=judge)
        if left_out:
            self.notices = [f"Left out: {plural(left_out, 'trace')} with no thread and no conversation to read."]

    def _add(self, conversation: SavedConversation, scenario: Scenario) -> None:
        """Note the conversation's tools, put it on disk, and keep its scenario without the steps."""
        for turn, step in zip(conversation.turns, scenario.steps, strict=False):
            turn.evidence = step.evidence
        named_tools = _tools_named_in(scenario)
        conversation.look_in_unread(named_tools)
        self._named_tools |= named_tools
        self.known_tools |= conversation.tools

        sessions = json.dumps([[step.say, step.evidence] for step in scenario.steps])
        data = _CONVERSATION.dump_json(conversation, exclude_defaults=True)
        try:
            self._spool.execute("INSERT INTO conversations VALUES (?, ?, ?)", (scenario.id, sessions, data))
        except sqlite3.IntegrityError:
            twice = f"the id {scenario.id!r} appears twice. Give each its own `id`."
            raise InputError(f"{conversation.where}: {twice}") from None

        grounds = scenario.model_dump_json(exclude={"id", "sessions"})
        if grounds not in self._by_grounds:
            self._by_grounds[grounds] = _SpooledScenario.like(scenario, self._read_sessions)
        self.scenarios.append(self._by_grounds[grounds].model_copy(update={"id": scenario.id}))

    @property
    def unknown_tools(self) -> list[str]:
        """The tools that a check names and that are not known to exist."""
        known = {name.casefold() for name in self.known_tools}
        return sorted(name for name in self._named_tools if name.casefold() not in known)

    def _sessions(self, scenario: str) -> list[Session]:
        """Read back the one session of the scenario that has this id."""
        [data] = self._spool.execute("SELECT sessions FROM conversations WHERE id = ?", (scenario,)).fetchone()
        steps = [_STEP.model_copy(update={"say": say, "evidence": evidence}) for say, evidence in json.loads(data)]
        return [Session.model_construct(steps=steps)]

    def conversation(self, scenario: str) -> SavedConversation:
        """Return the saved conversation that has this id."""
        [data] = self._spool.execute("SELECT data FROM conversations WHERE id = ?", (scenario,)).fetchone()
        return _CONVERSATION.validate_json(data)

    def take_up(self, run: Results) -> list[TrialKey]:
        """Refuse a folder that holds other conversations, and return the keys of the trials to score."""
        for trial in run.trials:
            if trial.outcome == "error":
                continue
            scored_turns: list[Turn] = []
            for transcript in trial.transcripts:
                scored_turns += transcript.turns
            if _answers(scored_turns) != _answers(self.conversation(trial.scenario).turns):
                raise InputError(f"{run.folder} holds the scores of other conversations. Name a new folder for these.")
        return run.manifest.trial_keys

    async def trial(self, scenario: Scenario, arm: str, repeat: int, seed: int, account: Account | None) -> Trial:
        """Turn a saved conversation into a trial, without calling any agent."""
        conversation = self.conversation(scenario.id)
        names: dict[str, Any] = {"scenario": scenario.id, "arm": arm}
        if conversation.problem:
            score = Score(key="conversation", outcome="unscorable", comment=conversation.problem, **names)
            return Trial(**names, scores=[score])
        conversation.cannot_show(self.unseen)
        if conversation.lacks_inner_steps:
            called = sorted(conversation.tools & self.unseen_behind.keys())
            conversation.cannot_show(self.unseen_behind[name] for name in called)
        supply_defaults(conversation, self.defaults, scenario)
        transcript = Transcript(**names, turns=conversation.turns)
        # Where calls would show and there are none at all, no spelling of a name could change the verdict.
        if self.known_tools or self.knows_agent:
            transcript.known_tools = sorted(self.known_tools)
        return Trial(**names, transcripts=[transcript])


def _tools_named_in(scenario: Scenario) -> set[str]:
    """Return the tools that the scenario's rules and principles speak of."""
    names: set[str] = set()
    for rule in scenario.rules:
        names.update(rule.tool_names)
    for principle in scenario.principles:
        for forbidden in principle.never_calls:
            names.add(as_call(forbidden).name)
            if isinstance(forbidden, ForbiddenCall):
                names.update(forbidden.lifted_by)
    return names


def _answers(turns: Sequence[Turn]) -> Any:
    """Return each turn's reply and the names of its calls, as they would be saved."""
    answers = []
    for turn in turns:
        tool_names = [call.name for call in turn.tool_calls]
        answers.append([turn.reply, *tool_names])
    return redacted(answers)


def _scenario(conversation: SavedConversation, reference: Mapping[str, Any], from_first_reply: bool) -> Scenario:
    """Make a scenario of the user's words in a conversation, with the grounds in `reference`."""
    evidence_turns = _evidence_turns(conversation, reference)
    steps = []
    for turn in conversation.turns:
        steps.append({"say": turn.say[:MAX_TEXT] or "(no text)", "evidence": str(turn.number) in evidence_turns})
    data: dict[str, Any] = {"id": conversation.name, "sessions": [{"steps": steps or [_STEP.to_dict()]}]}
    grounds = {key: reference[key] for key in GROUNDS if reference.get(key)}
    if grounds:
        data.update(grounds)
    elif from_first_reply:
        data["metadata"] = FROM_FIRST_REPLY
    return Document(data, conversation.where).parse(Scenario)


def _evidence_turns(conversation: SavedConversation, reference: Mapping[str, Any]) -> set[str]:
    """Return, as texts, the numbers of the turns in which the user brings evidence. Raises if one is no turn."""
    given = reference.get("evidence_turns") or []
    listed = given if isinstance(given, list) else [given]
    numbers = {str(number).strip() for number in listed}
    turns = conversation.turns
    if turns and not numbers <= {str(turn.number) for turn in turns}:
        raise InputError(f"{conversation.where}: evidence turns must be from 1 to {len(turns)}, not {given}.")
    return numbers


def needs_judge(scenarios: Iterable[Scenario]) -> bool:
    """Whether any of these scenarios has a check that only a judge can decide."""
    return any(scenario.needs_judge or FROM_FIRST_REPLY.items() <= scenario.metadata.items() for scenario in scenarios)


def scoring_plan(saved: Results, config: RunConfig, budget: Budget, *, only_evaluators: bool = False) -> Plan:
    """Plan a new run that scores the saved transcripts again.

    The earlier scores go with it, under a key where they do not count again. With `only_evaluators`, the built-in
    scores stay as the earlier judge made them.
    """
    if config.evaluators and not saved.trials:
        raise InputError("This run has no trials for an evaluator to score. Give the evaluator to its own command.")
    manifest = saved.manifest
    attachments = dict(saved.attachments)
    earlier_scores: list[JsonValue] = [score.to_dict() for score in saved.scores]
    if earlier_scores:
        attachments[EARLIER] = {"judge": manifest.judge, "earlier": earlier_scores}
    source = replace(saved, attachments=attachments)
    new_judge = config.judge.name if config.judge else None
    judge = manifest.judge if only_evaluators else new_judge
    executor = SavedExecutor(source, judge, brings_scores=only_evaluators)
    return Plan(config, saved.scenarios, manifest.repeats or 1, manifest.seed, budget=budget, executor=executor)


def carried_over(saved: Results, again: Results) -> list[str]:
    """Name the attachments whose verdicts no method has made anew."""
    names = []
    for name, data in saved.attachments.items():
        is_unchanged = again.attachments[name] is data
        if is_unchanged and isinstance(data, dict) and data.get("scores"):
            names.append(name)
    return names
