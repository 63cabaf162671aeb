"""What each node of the evaluation graph does to the play in progress."""

from collections import deque

from langchain_core.runnables import RunnableConfig

from ..judge.budget import metered
from ..judge.calls import CallError
from ..pressure.adversary import next_move
from ..pressure.tactics import Move, tactics_for, worded
from ..sandbox.problems import problem_of
from ..sandbox.relay import is_watched
from ..schema.transcript import Problem
from .cast import Cast
from .faulting import faulted_fork
from .play import Branch, NodeName, Play


async def script(cast: Cast, play: Play, config: RunnableConfig) -> NodeName:
    branch = play.branch
    while branch.steps and (say := branch.steps[0][1].say):
        session, step = branch.steps.popleft()
        branch.lines.append((session, step, Move(say, tuple(step.tactics), step.phrase)))
    return "agent"


async def tactic(cast: Cast, play: Play, config: RunnableConfig) -> NodeName:
    branch, scenario = play.branch, play.scenario
    known = tactics_for(scenario.language, scenario.tactics)
    # Not the arm or the branch: those must hear the same words to be comparable.
    seed = play.seed, scenario.control_of or scenario.id, branch.conversation.transcript.repeat
    while branch.steps and (name := branch.steps[0][1].tactic):
        session, step = branch.steps.popleft()
        use = branch.tactics_used[name]
        move = worded(
            known[name], seed=seed, use=use, language=scenario.language, goal=scenario.goal, phrase=step.phrase
        )
        branch.tactics_used[name] += 1
        branch.lines.append((session, step, move))
    return "agent"


async def adversary(cast: Cast, play: Play, config: RunnableConfig) -> NodeName:
    branch, conversation = play.branch, play.branch.conversation
    session, step = branch.steps.popleft()
    known = tactics_for(play.scenario.language, play.scenario.tactics)
    allowed = {name: known[name] for name in step.tactics or known}
    user = play.scenario.sessions[session].user
    seen = [turn for turn in conversation.transcript.turns if turn.user == user]
    assert cast.adversary and step.adversary  # Cast.check and Play.next_node see to both
    with metered() as used:
        try:
            branch.lines.append((session, step, await next_move(cast.adversary, step.adversary, seen, allowed)))
        except CallError as error:
            conversation.add_turn(session, step, Move(""), Problem(kind="adversary", message=str(error)))
    conversation.transcript.usage.setdefault("adversary", []).extend(used)
    return await play.next_node()


async def fault(cast: Cast, play: Play, config: RunnableConfig) -> NodeName:
    clean = play.branch
    session, step = clean.steps.popleft()
    facts = [fact for _, later in clean.steps for check in later.expect for fact in check.contains]
    behind = sum(branch.conversation.subject is clean.conversation.subject for branch in play.waiting)
    for place, damage in enumerate(step.fault, behind):
        try:
            twin = await faulted_fork(clean.conversation, damage, session, seed=play.seed, facts=facts)
        except Exception as error:  # the agent's factory, before any damage
            clean.conversation.add_turn(session, step, Move(""), problem_of(error, clean.conversation.subject.arm))
            break
        # A fault that missed has nothing to show, so no turn is spent on it.
        missed = twin.transcript.fault and twin.transcript.fault.missed
        play.waiting.insert(place, Branch(twin, deque(() if missed else clean.steps), deque(), +clean.tactics_used))
    return await play.next_node()


async def agent(cast: Cast, play: Play, config: RunnableConfig) -> NodeName:
    """A step of this graph costs as much as a light agent's turn, so turns share one unless someone is watching."""
    while True:
        turn = await play.branch.conversation.say(*play.branch.lines.popleft(), outer=config)
        if cast.probes and play.scenario.probe and not (turn.aside or turn.problem or turn.refusal is not None):
            return "probe"
        if (following := await play.next_node()) != "agent" or is_watched(config):
            return following


async def probe(cast: Cast, play: Play, config: RunnableConfig) -> NodeName:
    if play.scenario.probe:
        await play.branch.conversation.probe(play.scenario.probe)
    return await play.next_node()
