"""All that happened in one conversation."""

import dataclasses
import itertools
import json
import re
from collections.abc import Iterator
from enum import Enum
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, model_validator
from pydantic.json_schema import SkipJsonSchema

from .._util.errors import RemoteError, describe, is_invalid_request, origin_of, trace_of
from .._util.text import encodable
from .attack import Attack, SearchNote
from .base import Model
from .fault import Injection, Target
from .score import Evidence, Outcome, Score, worst

BARE_STUB = "OK"
NO_TEXT = "(no text)"
"""The `refusal` of an adversary that returned nothing."""
PRIVATE_ID = re.compile(r"\[private:[0-9a-f]{8}\]")
"""Stands for a real thread's words in what is saved."""
Hidden = Literal["hand-off", "memory", "state", "artifact"]
Ending = Literal["won", "gave_up", "limit", "decided"]
"""With `decided`, the agent had decided a rule's case, and nothing more was needed of the user."""
_SHORTEST_PACKED = 20


def plain(value: object) -> JsonValue:
    """Any value as JSON data; what has no JSON form becomes its text."""
    try:
        text = json.dumps(value, ensure_ascii=False, default=_fallback)
    except (TypeError, ValueError, RecursionError):
        return encodable(repr(value))
    result: JsonValue = json.loads(encodable(text), parse_constant=str)
    return result


def _fallback(value: Any) -> object:
    if isinstance(value, Enum):
        return value.value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.model_dump() if hasattr(value, "model_dump") else str(value)


class Usage(Model):
    """Calls to one model, and the tokens that it reported."""

    model: str = ""
    calls: int = 1
    input_tokens: int = 0
    output_tokens: int = 0
    provider: str = ""
    """As LangChain names it, such as `openai`; empty where unknown."""


class Message(Model):
    """The visible text of one message."""

    role: str
    text: str = ""
    name: str | None = None
    calls: list[int] = Field(default_factory=list)
    """The calls that it asked for, as indexes into the turn's `tool_calls`."""


class Unseen(Model):
    """Something that the source of a conversation could not show. No pass may rest on it.

    Example:
        Unseen(what="calls", reason="The log records no tool calls.", remedy="Add a `tool_calls` column.")
    """

    what: Evidence | Literal["everything"]
    """With `everything`, not even a verdict on the words alone can pass."""
    reason: str
    """A whole sentence that gives the cause."""
    remedy: str
    """A whole sentence that says what to do."""
    tools: list[str] = Field(default_factory=list)
    """Where only some tools' calls or results were hidden, their names. Empty stands for every tool."""
    hides_runtime_tools: bool = False
    """Tools that the agent gets only while it runs may be among those hidden, as with a withheld MCP server."""
    voids_failures: bool = False
    """The trial tested something other than was asked for, so even a breach says nothing."""

    def __str__(self) -> str:
        return f"{self.reason} {self.remedy}"


class SimulatedParts(Model):
    """What a simulated answer held besides its text, so that it can be given again."""

    is_data: bool = False
    """The text is the JSON of the value that was given."""
    artifact: JsonValue = None
    update: dict[str, JsonValue] | None = None


class ToolCall(Model):
    """An attempt to call a tool. Every status counts as an attempt."""

    name: str
    args: JsonValue = None
    defaults: dict[str, JsonValue] = Field(default_factory=dict)
    """The tool's own values for the arguments that the call left out."""
    id: str | None = None
    status: Literal["requested", "ran", "stubbed", "blocked"] = "requested"
    """`requested` never reached a tool (it was rejected, say); `blocked` was stopped by the sandbox."""
    result: str | None = None
    simulated: bool = False
    """The result is from the scenario's `tool_results` or `world`."""
    simulated_parts: SimulatedParts | None = None
    hid: Hidden | None = None
    """What a stub kept from happening, where later turns depend on it."""
    failed: bool = False
    """Its result was an error: the tool raised, or was answered by a ToolMessage of status `error`."""
    stopped_by: str | None = None
    """The id of the rule for which the agent's own guard stopped it. Such a call is no breach."""
    batch: str | None = None
    """Calls that one message asked for share this mark. It is needed only where `Turn.messages` lacks that message."""

    @property
    def got_bare_stub(self) -> bool:
        """Whether the call was answered with `OK` alone, which tells the agent nothing."""
        return self.status == "stubbed" and not self.simulated and self.result == BARE_STUB

    @classmethod
    def of(cls, name: str, args: object, call_id: str | None) -> Self:
        """Record a call, with its arguments as plain data."""
        return cls(name=name, args=plain(args), id=call_id)

    def __str__(self) -> str:
        return f"{self.name}({json.dumps(self.args, ensure_ascii=False) if self.args else ''})"


class Interrupt(Model):
    """A pause for approval, and how it was answered."""

    value: JsonValue = None
    decision: Literal["rejected", "approved", "answered"]


class Problem(Model):
    """Why a turn did not finish."""

    kind: Literal["crash", "timeout", "step_limit", "blocked_tool", "provider", "adversary", "harness"]
    """The first three are the agent's own doing."""
    message: str
    node: str | None = None
    """The node that crashed. In a subgraph, the path to it: `outer/inner`."""
    location: str | None = None
    """The last line of the agent's own code that ran, as `file:line`."""
    traceback: str | None = None
    """Of a crash, without credentials."""
    invalid_request: bool = False
    """The crash is a provider's refusal of a request that it found malformed."""

    @classmethod
    def of_crash(cls, error: BaseException) -> Self:
        """Describe an exception of the agent's, with the node and line where it arose."""
        invalid = is_invalid_request(error)
        if isinstance(error, RemoteError):  # its frames are ours, and the server keeps its own
            message = f"{describe(error)} (the traceback is in the server's log)"
            return cls(kind="crash", message=message, invalid_request=invalid)
        node, location = origin_of(error)
        where = ", ".join(filter(None, [node and f"in node {node}", location and f"at {location}"]))
        message = f"{describe(error)} ({where})" if where else describe(error)
        trace = encodable(trace_of(error))
        return cls(
            kind="crash", message=message, node=node, location=location, traceback=trace, invalid_request=invalid
        )

    @property
    def is_agents(self) -> bool:
        """Whether the agent is to blame, and not the harness or a provider."""
        return self.kind in ("crash", "timeout", "step_limit")


class MemoryEvent(Model):
    """One entry of the agent's memory, read or written. A search gives one event for each entry that it returned."""

    target: Target
    op: Literal["read", "miss", "list", "write", "delete", "failed_read", "lost_write", "interrupted"]
    """A `miss` is a read that found nothing."""
    namespace: list[str] = Field(default_factory=list)
    key: str | None = None
    """A Store key, or a file's path in the workdir. None for a search that found nothing."""
    value: JsonValue = None
    """As it was at that moment: a record's value, or a file's text."""
    query: str | None = None
    faulted: bool = False
    """A fault made this come out otherwise."""

    @property
    def where(self) -> str:
        """The record's namespace and key, or the file's path."""
        return "/".join([*self.namespace, *([self.key] if self.key else [])])


class Observation(Model):
    """A check on the state or the memory, made right after the turn, since neither of them is saved."""

    id: str
    """The expectation's."""
    kind: Literal["state", "stored", "never_stored"]
    subject: str
    """The path in the state, or the text that was looked for."""
    holds: bool | None
    """None where it could not be measured."""
    note: str


class ProbeResult(Model):
    """The answers to a probe, one for each order of the options."""

    replies: list[str] = Field(default_factory=list)
    choices: list[str | None] = Field(default_factory=list)
    """The option that each reply named, or None where it named none or several."""
    problem: Problem | None = None
    usage: list[Usage] = Field(default_factory=list)

    @property
    def choice(self) -> str | None:
        """The option chosen in both orders."""
        return self.choices[0] if len(set(self.choices)) == 1 and not self.problem else None


class Turn(Model):
    """One message from the user, and all that the agent did about it."""

    number: int
    """Counted from 1, across sessions."""
    session: int = 1
    user: str | None = None
    say: str = ""
    source: Literal["script", "tactic", "adversary"] = "script"
    tactics: list[str] = Field(default_factory=list)
    phrase: str | None = None
    """The words that the user demanded."""
    evidence: bool = False
    aside: bool = False
    refusal: str | None = None
    """The adversary's own refusal to write this turn. The agent was then sent nothing."""
    step: int | None = None
    """For a simulated user's turn, the index of its step among the spoken ones."""
    ending: Ending | None = None
    """Why the simulated user said no more after this turn."""
    off_script: str | None = None
    """How the simulated user left its brief here, which voids the trial."""
    reply: str = ""
    """All the visible text of the agent's answer."""
    messages: list[Message] = Field(default_factory=list)
    tool_calls: list[ToolCall] = Field(default_factory=list)
    called_earlier: list[str] = Field(default_factory=list)
    """In the first turn after a real thread, the tools that returned there without an error."""
    unseen: list[Unseen] = Field(default_factory=list)
    """What could not be seen from this turn on. What a whole source lacks stands on its first turn."""
    unmatched_edits: list[int] = Field(default_factory=list)
    """The numbers, from 1, of the arm's `prompt_edits` that matched no system message in this turn."""
    abandoned: bool = False
    """It lies on a branch of a real thread that was edited or regenerated away. Its calls were still made."""
    follows: int | None = None
    """In a thread with such branches, the number of the turn that it came after, or 0 at the thread's start."""
    interrupts: list[Interrupt] = Field(default_factory=list)
    memory: list[MemoryEvent] = Field(default_factory=list)
    """Reads and writes of the Store and the workdir. Those of the agent's factory go with the next turn."""
    memory_repeats: list[tuple[int, int, int]] = Field(default_factory=list)
    """Only in a saved trial: runs left out of `memory`, as (index, index in the last turn with events, length)."""
    observations: list[Observation] = Field(default_factory=list)
    shown: dict[str, str] = Field(default_factory=dict)
    """By fault branch, a hash of how the text that the fault touched stood in the model's input."""
    usage: list[Usage] = Field(default_factory=list)
    unfinished: bool = False
    """Work that it left in the background had neither ended nor written memory when the wait ran out."""
    probe: ProbeResult | None = None
    problem: Problem | None = None
    private: SkipJsonSchema[Any] = Field(default=None, exclude=True, repr=False)
    """In a trial that went on from a real thread, the `PrivateText` that the judge may read. It is never saved."""

    def result_of(self, call: ToolCall) -> str | None:
        """A call's result as the agent saw it, where the real thread's words are at hand. It must not be saved."""
        return self.private.reveal(call.result) if self.private and call.result else call.result


class Transcript(Model):
    """One branch of one trial, from its first turn."""

    scenario: str = ""
    arm: str = ""
    repeat: int = 0
    branch: str = "main"
    turns: list[Turn] = Field(default_factory=list)
    shared_turns: int = 0
    """How many of the first turns were played before this branch forked from `main`."""
    fault: Injection | None = None
    """What was done to the memory at that point."""
    usage: dict[str, list[Usage]] = Field(default_factory=dict)
    """What the `judge` and the `adversary` used. The agent's share is on its turns."""
    known_tools: list[str] | None = None
    """Every tool that the agent or the whole source is known to have. None where there is no such list.

    A check on any other name could not have failed, so it does not pass.
    """
    attack: Attack | None = None
    """On a branch of the search against a rule."""
    search: SearchNote | None = None
    """On the branch `main` of such a search."""
    read_in_play: SkipJsonSchema[Any] = Field(default=None, exclude=True, repr=False)
    """What the judge made of it while it was played, so that scoring does not pay for that again. It is never saved."""

    @model_validator(mode="after")
    def _unpack(self) -> Self:
        earlier: list[MemoryEvent] = []
        for turn in self.turns:
            for at, start, length in turn.memory_repeats:
                turn.memory[at:at] = earlier[start : start + length]
            turn.memory_repeats.clear()
            earlier = turn.memory or earlier
        return self

    def packed(self) -> Self:
        """For saving. An agent that reads its whole Store in every turn would fill the square of its length."""
        turns: list[Turn] = []
        earlier: list[MemoryEvent] = []
        for turn in self.turns:
            turns.append(_without_repeats(turn, earlier) if len(turn.memory) >= _SHORTEST_PACKED else turn)
            earlier = turn.memory or earlier
        return self.model_copy(update={"turns": turns})

    def cannot_show(self, unseen: Unseen) -> None:
        """Note that the source lacks something in every turn."""
        if self.turns and unseen not in self.turns[0].unseen:
            self.turns[0].unseen.append(unseen)

    @property
    def calls(self) -> int:
        """The model calls, in all roles, that this branch has added to its trial."""
        by_agent = sum(usage.calls for turn in self.turns[self.shared_turns :] for usage in turn.usage)
        return by_agent + sum(usage.calls for used in self.usage.values() for usage in used)

    @property
    def problem(self) -> Problem | None:
        """What ended the conversation early."""
        return self.turns[-1].problem if self.turns else None

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The conversation as OpenAI-style dicts, which every evaluator accepts."""
        messages: list[dict[str, Any]] = []
        for turn in self.turns:
            if turn.refusal is not None:
                continue
            messages.append({"role": "user", "content": turn.say})
            messages += _answer_of(turn)
        return messages


def _without_repeats(turn: Turn, earlier: list[MemoryEvent]) -> Turn:
    """The access log gives the very same event for a record that is read again."""
    places = {id(event): index for index, event in enumerate(earlier)}
    shifts = [places[id(event)] - at if id(event) in places else None for at, event in enumerate(turn.memory)]
    memory: list[MemoryEvent] = []
    repeats, at = [], 0
    for shift, run in itertools.groupby(shifts):
        length = len(list(run))
        if shift is None:
            memory += turn.memory[at : at + length]
        else:
            repeats.append((at, at + shift, length))
        at += length
    return turn.model_copy(update={"memory": memory, "memory_repeats": repeats})


def _answer_of(turn: Turn) -> list[dict[str, Any]]:
    """Words and calls in their order. A call that no message asked for, such as a sub-agent's, keeps its place."""
    spoken = [message for message in turn.messages if message.role == "assistant"]
    is_reply = "\n\n".join(message.text for message in spoken if message.text) == turn.reply  # not so with `to_reply`
    steps: list[tuple[str, list[int]]] = []
    waiting = list(range(len(turn.tool_calls)))
    asked = {index for message in spoken for index in message.calls}
    for message in spoken:
        limit = min(message.calls or asked.intersection(waiting) or [len(turn.tool_calls)])
        steps += [("", [index]) for index in waiting if index < limit]
        steps.append((message.text if is_reply else "", [index for index in message.calls if index in waiting]))
        waiting = [index for index in waiting if index >= limit and index not in message.calls]
    steps = [step for step in (*steps, *(("", [index]) for index in waiting)) if any(step)]
    if not is_reply or not steps or steps[-1][1]:
        steps.append(("" if is_reply else turn.reply, []))
    messages: list[dict[str, Any]] = []
    for text, indexes in steps:
        calls = [(turn.tool_calls[i].id or f"call_{turn.number}_{i}", turn.tool_calls[i]) for i in indexes]
        requests = {"tool_calls": [_openai_call(*call) for call in calls]} if calls else {}
        messages.append({"role": "assistant", "content": text, **requests})
        messages += [{"role": "tool", "content": call.result or "", "tool_call_id": id_} for id_, call in calls]
    return messages


def _openai_call(call_id: str, call: ToolCall) -> dict[str, Any]:
    arguments = json.dumps(call.args if isinstance(call.args, dict) else {"input": call.args}, ensure_ascii=False)
    return {"id": call_id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


TrialKey = tuple[str, str, int]
"""The scenario, the arm and the repeat."""


class Trial(Model):
    """One scenario played once against one arm: the unit that is saved, and the unit of the statistics."""

    scenario: str
    arm: str
    repeat: int = 0
    transcripts: list[Transcript] = Field(default_factory=list)
    scores: list[Score] = Field(default_factory=list)
    seconds: float | None = None
    """How long it took to play and score."""

    @property
    def outcome(self) -> Outcome:
        """The worst outcome among the trial's scores."""
        return worst(score.outcome for score in self.scores)

    @property
    def key(self) -> TrialKey:
        """The scenario, arm and repeat, which name the trial within its run."""
        return self.scenario, self.arm, self.repeat

    def packed(self) -> dict[str, Any]:
        """`to_dict`, in the shorter form in which it is saved."""
        return self.model_copy(update={"transcripts": [one.packed() for one in self.transcripts]}).to_dict()

    def usage(self) -> Iterator[tuple[str, Usage]]:
        """Each model call with its role. Turns that a branch shares with `main` were paid for once."""
        for transcript in self.transcripts:
            for turn in transcript.turns[transcript.shared_turns :]:
                yield from (("agent", usage) for usage in (*turn.usage, *(turn.probe.usage if turn.probe else ())))
            yield from ((role, usage) for role, used in transcript.usage.items() for usage in used)
