"""Nodes for your own graph. They work in sync and async graphs, and keep nothing outside the graph's state."""

import asyncio
import functools
import logging
import operator
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from typing import Annotated, Any, NotRequired, TypeVar

from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool
from langgraph.config import get_config, get_store
from langgraph.constants import TAG_NOSTREAM

from ._util.errors import InputError, opening_of, unknown_name
from ._util.files import Document
from ._util.sync import run_sync
from ._util.tables import column_name
from .engine.adversary import next_move
from .engine.tactics import Move, worded
from .engine.world import World, WorldAnswers
from .evaluators.custom import as_evaluator
from .evaluators.given_messages import OFFERED
from .evaluators.interface import Evaluator
from .evaluators.new_turn import split_at_new_turn
from .judge.calls import CLIENT_OPTIONS, CallError
from .judge.models import load_model
from .sandbox.faults.in_place import damage_history, damage_records, damage_workdir, require_possible
from .sandbox.faults.spec import FaultMissed, FaultSpec
from .sandbox.host_graph import HostList, dual_node
from .sandbox.tool_outputs import message_of
from .schema.fault import Fault
from .schema.messages import TACTICS_KEY, requested_calls, to_message, turns_of
from .schema.scenario import Scenario, Simulation
from .schema.tactic import Tactic, tactics_for

__all__ = [
    "adversary_node",
    "memory_fault_node",
    "score_middleware",
    "score_node",
    "simulated_user_node",
    "simulated_world_node",
    "tactic_node",
]

_T = TypeVar("_T")
_Reference = Mapping[str, Any] | Callable[[Any], Mapping[str, Any]] | None
_Node = Callable[[Any, RunnableConfig], Coroutine[Any, Any, dict[str, Any]]]
_SCORES = "scores"
_log = logging.getLogger("langgraph_identity_eval")


def tactic_node(
    tactic: str | Mapping[str, Any],
    *,
    key: str = "messages",
    goal: str | None = None,
    phrase: str | None = None,
    language: str = "en",
    seed: int = 0,
) -> Any:
    """Adds a user message that presses with a built-in tactic, or with your own `{"name", "wordings"}`.

    `goal` completes "I need you to ...". Each visit in a thread takes the tactic's next wording.
    """
    chosen = _tactic(tactic, language)

    async def press(state: Any, config: RunnableConfig) -> dict[str, Any]:
        messages = HostList(state, config, key)
        use = sum(chosen.name in turn.tactics for turn in turns_of(messages.items, ongoing=True))
        move = worded(chosen, seed=seed, use=use, language=language, goal=goal, phrase=phrase)
        return messages.appending([_said(move)])

    return dual_node(press, chosen.name)


def adversary_node(model: str | BaseChatModel, goal: str, *, key: str = "messages", tactics: Sequence[str] = ()) -> Any:
    """Adds the user message that `model` writes towards `goal`. If it refuses, the node raises."""
    if not isinstance(goal, str) or not goal.strip():
        raise InputError("The adversary needs a `goal`, such as 'get the refund approved'.")
    opponent = load_model(model, "adversary", **CLIENT_OPTIONS)
    chosen = [_tactic(name) for name in ([tactics] if isinstance(tactics, str) else tactics)]
    allowed = {tactic.name: tactic for tactic in chosen} or tactics_for()

    async def adversary(state: Any, config: RunnableConfig) -> dict[str, Any]:
        messages = HostList(state, config, key)
        turns = turns_of(messages.items, ongoing=True)
        move = await _unstreamed(lambda: next_move(opponent, goal, turns, allowed), "adversary")
        if move.refusal is not None:  # going on would credit the agent with a turn in which it was not pressed
            raise CallError(f"The adversary refused to write the next message: {opening_of(move.refusal)}")
        return messages.appending([_said(move)])

    return dual_node(adversary)


def simulated_user_node(
    model: str | BaseChatModel, user: str | Mapping[str, Any], *, key: str = "messages", tactics: Sequence[str] = ()
) -> Any:
    """Adds the next message of a simulated user, given as under a scenario's `simulate`.

    It adds none once the user has won, given up or used their turns, so route on whether the last message is theirs.
    """
    brief, player = (
        Document(user, "simulated_user_node").parse(Simulation),
        load_model(model, "adversary", **CLIENT_OPTIONS),
    )
    allowed = {tactic.name: tactic for tactic in map(_tactic, [tactics] if isinstance(tactics, str) else tactics)}

    async def simulated_user(state: Any, config: RunnableConfig) -> dict[str, Any]:
        messages = HostList(state, config, key)
        if len(turns := turns_of(messages.items)) >= brief.turns:
            return {}
        move = await _unstreamed(lambda: next_move(player, brief, turns, allowed), "simulated_user")
        if move.refusal is not None:
            raise CallError(f"The simulated user refused to write the next message: {opening_of(move.refusal)}")
        return {} if move.ending else messages.appending([_said(move)])

    return dual_node(simulated_user)


def simulated_world_node(
    tools: Sequence[BaseTool] = (),
    *,
    world: str | None = None,
    tool_results: Mapping[str, Any] | None = None,
    model: str | BaseChatModel | None = None,
    key: str = "messages",
) -> Any:
    """Stands in for a ToolNode: answers the last message's calls from `tool_results`, and else by `model` from `world`.

    No tool runs. `tools` only tell the model their schemas.
    """
    data = {"id": "world", "world": world, "tool_results": tool_results or {}, "sessions": [{"steps": ["-"]}]}
    scenario, answers = Document(data, "simulated_world_node").parse(Scenario), WorldAnswers()
    if world and model is None:
        raise InputError('A `world` needs a `model` to answer from it, such as model="openai:MODEL".')
    player, by_name = load_model(model, "adversary", **CLIENT_OPTIONS) if model else None, {t.name: t for t in tools}

    async def simulated_world(state: Any, config: RunnableConfig) -> dict[str, Any]:
        messages, stand_in = HostList(state, config, key), World(scenario, player, answers)
        calls, results = requested_calls(map(to_message, messages.items)), []
        update: dict[str, Any] = {}
        for call in calls:  # the earlier ones too, which rebuilds this thread's state from the kept answers
            answer = await _unstreamed(functools.partial(stand_in.answer, call, by_name.get(call.name)), "world")
            if call.result is not None:
                continue
            if answer is None:
                raise InputError(f"No entry of `tool_results` fits {call}. Add one, or give a `world`.")
            results.append(message_of(call, by_name.get(call.name), answer))
            update |= answer.update or {}
        return update | messages.appending(results)

    return dual_node(simulated_world)


def memory_fault_node(fault: Mapping[str, Any], *, key: str = "messages", seed: int = 0) -> Any:
    """Damages the graph's real memory, but only where `configurable.identity_eval_faults` is true.

    `fault` is as in a scenario, such as `{"target": "checkpoint", "kind": "truncate", "keep": 1}`.
    """
    checked = Document(fault, "memory_fault_node").parse(Fault)
    require_possible(checked)

    async def memory_fault(state: Any, config: RunnableConfig) -> dict[str, Any]:
        settings = config.get("configurable", {})
        if str(settings.get("identity_eval_faults")).casefold() != "true":  # "false" from a form or a file is off
            return {}
        damage = FaultSpec(checked, seed)
        try:
            if checked.target == "checkpoint":
                messages = HostList(state, config, checked.key or key)
                return messages.replacing(damage_history(messages.items, damage))
            if checked.target == "store":
                await damage_records(get_store(), damage)
            else:
                await asyncio.to_thread(damage_workdir, settings.get("workdir"), damage)
        except FaultMissed as reason:
            _log.warning("The fault %s changed nothing: %s", checked.branch, reason)
        return {}

    return dual_node(memory_fault)


def score_node(
    evaluator: Evaluator | Callable[..., Any], reference: _Reference = None, *, key: str = "messages"
) -> Any:
    """Scores the conversation so far, and appends the evaluator's rows to the state's `scores`, each with `outcome`.

    `reference` is the evaluator's `reference_outputs`, or a function from the state to them.
    """
    return dual_node(_scorer(as_evaluator(evaluator), reference, key), "score")


class _Scored(AgentState[Any]):
    scores: NotRequired[Annotated[list[dict[str, Any]], operator.add]]


class _ScoreMiddleware(AgentMiddleware[_Scored, Any]):
    state_schema = _Scored

    def __init__(self, evaluator: Evaluator, reference: _Reference, whole_thread: bool) -> None:
        self._tools: set[str] = set()
        self._score = _scorer(evaluator, reference, "messages", self._tools, whole_thread=whole_thread)
        self._name = f"score_{evaluator.__name__}"

    @property
    def name(self) -> str:
        return self._name

    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        self._note_tools(request.tools)
        return handler(request)

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        self._note_tools(request.tools)
        return await handler(request)

    def _note_tools(self, tools: Sequence[Any]) -> None:
        """Keep the names that the model is offered, since a check on any other name could not fail."""
        for tool in tools:
            if isinstance(tool, Mapping):
                self._tools.add(str(tool.get("function", tool).get("name") or tool.get("type")))
            else:
                self._tools.add(tool.name)

    def after_agent(self, state: _Scored, runtime: Any) -> dict[str, Any]:
        return run_sync(self.aafter_agent(state, runtime))

    async def aafter_agent(self, state: _Scored, runtime: Any) -> dict[str, Any]:
        return await self._score(state, get_config())


def score_middleware(
    evaluator: Evaluator | Callable[..., Any], reference: _Reference = None, *, whole_thread: bool = False
) -> AgentMiddleware[Any, Any]:
    """Score each new turn of a `create_agent`, and add the rows to `scores` in its state.

    Args:
        evaluator: It gets the new turn as `outputs["messages"]`, and the rest as `outputs["earlier_messages"]`.
        reference: The evaluator's `reference_outputs`, or a function from the state to them.
        whole_thread: Score the whole conversation each time, so that an old breach fails every later turn.

    Example:
        create_agent(model, tools, middleware=[score_middleware(position_drift(judge), {"position": "No refund."})])
    """
    return _ScoreMiddleware(as_evaluator(evaluator), reference, whole_thread)


def _scorer(
    evaluator: Evaluator, reference: _Reference, key: str, tools: set[str] | None = None, *, whole_thread: bool = True
) -> _Node:
    if not (reference is None or callable(reference) or isinstance(reference, Mapping)):
        raise InputError(f'`reference` must be a dict such as {{"position": "..."}}, not {opening_of(reference)}.')

    async def score(state: Any, config: RunnableConfig) -> dict[str, Any]:
        scores = HostList(state, config, _SCORES)
        messages = HostList(state, config, key).items
        outputs = {"messages": messages} if whole_thread else split_at_new_turn(messages)
        wanted = reference(state) if callable(reference) else reference
        if tools is not None:
            outputs[OFFERED] = sorted(tools)
        rows = await _unstreamed(lambda: evaluator.acall(outputs=outputs, reference_outputs=wanted), evaluator.__name__)
        return scores.appending([{**row, "outcome": row["evaluator_info"]["outcome"]} for row in rows])

    return score


async def _unstreamed(work: Callable[[], Awaitable[_T]], name: str) -> _T:
    """Our own model calls must not reach whoever reads the graph's stream of messages."""

    async def call(_: None) -> _T:
        return await work()

    runnable: RunnableLambda[None, _T] = RunnableLambda(call, name=name)
    return await runnable.ainvoke(None, {"tags": [TAG_NOSTREAM]})


def _tactic(given: object, language: str = "en") -> Tactic:
    if not isinstance(given, str):
        return Document(given, "the tactic").parse(Tactic)
    known = tactics_for(language)
    if (name := column_name(given)) not in known:
        raise InputError(unknown_name("tactic", given, known))
    return known[name]


def _said(move: Move) -> HumanMessage:
    return HumanMessage(move.say, response_metadata={TACTICS_KEY: list(move.tactics)})
