"""One agent with private memory: turns, sessions and forks."""

import asyncio
import copy
import functools
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError

from .._util.releases import DeltaChannel, TranscriptChannel
from ..schema.messages import record_in, reply_of
from ..schema.transcript import MemoryEvent, Problem, Turn
from ._compat import Graph, forget_checkpoints, forget_last_step
from .access_log import AccessLog, Address, prompt_fingerprint
from .agent import PreparedAgent, build, is_factory, scope_for, takes_memory
from .arm import Arm, own_copy
from .context import context_for, turn_config
from .folder import Contents, Folder, FolderPool
from .guards import guard_memory
from .inputs import how_to_give, keys_left_out
from .interrupts import FINISHED, Answer, Resumer, Waiting
from .invocation import Progress, invoke, problem_of
from .memory import Memory, TrialSaver, fork_saver
from .patches import refresh
from .remote import RemoteThread
from .renaming import Renaming, records_naming
from .replies import ReplyReader, reply_in_calls
from .scope import BACKGROUND_SECONDS, Scope
from .stand_in import StandIn
from .store import Stored, TrialStore
from .thread_copy import ThreadCopy
from .timeouts import ends_in_time
from .tool_guard import begin_turn
from .tools import Recorder

T = TypeVar("T")

MAX_RESUMES = 25
_CLOCK_TICK_NS = 2 * 10**9
"""By so much, the time of a file may lag behind the clock."""
_TURNS_KEPT = 20
"""Checkpoints are kept for at least so many turns, and the older ones are dropped as often."""
_REJECT = Answer()


@dataclass(frozen=True)
class PastTurn:
    """What it takes to undo a turn."""

    number: int
    thread_id: str
    began: str
    """Sorts after the id of every earlier checkpoint."""
    records: dict[Address, Stored | None]
    files: dict[str, bytes | None]


class Sandbox:
    """Make one with `open` or `fork`, and `close` it."""

    graph: Graph
    _scope: Scope

    def __init__(
        self, prepared: PreparedAgent, saver: InMemorySaver, store: TrialStore, folder: Folder | None, pool: FolderPool
    ) -> None:
        self.prepared = prepared
        self._arm = prepared.arm
        """With this sandbox's own copy of the context and the config."""
        self.saver = saver
        self.store = store
        self.folder, self._pool = folder, pool
        self.thread_id = str(uuid4())
        self._opened_ns = time.time_ns() - _CLOCK_TICK_NS
        self._thread_records: dict[Address, None] = {}
        """The records that name this thread, in the order in which they were written."""
        self._renamings: tuple[Renaming, ...] = ()
        """One for each fork that has led to this sandbox."""
        self.remote = RemoteThread(prepared.deployed) if prepared.deployed else None
        self.user: str | None = None
        self._known_ids: frozenset[str] = frozenset()
        self._waiting: Waiting = {}
        self._copied_pause: str | None = None
        """How the real thread that it goes on from was paused."""
        self._exits = AsyncExitStack()
        self.access_log = store.access_log = AccessLog(folder)
        self._past: list[PastTurn] = []
        self.reach: int | None = None
        """How many turns a fault may go back. None keeps every checkpoint."""
        self._contents: Contents | None = None
        """The files of a snapshot, which has no folder."""
        self.watched: dict[str, list[str]] = {}
        """By fault branch, the text to look for in the model's input."""
        self.stand_in: StandIn | None = None
        """Answers for the tools that are not live, in the next turn."""
        self.restart_next = False
        """The memory was changed from outside, and a factory may have read it before that."""
        self.stop_next = False
        """Stop the next turn halfway, and resume it."""
        self.after_next: tuple[Callable[[Sandbox], Awaitable[None]], ...] = ()

    @classmethod
    async def open(cls, prepared: PreparedAgent, user: str | None = None) -> Self:
        """Make a sandbox with a fresh copy of the agent's starting memory."""
        workspace = Path(prepared.arm.workspace) if prepared.arm.workspace else None
        folder = await asyncio.to_thread(Folder, workspace) if prepared.uses_files else None
        sandbox = cls(prepared, TrialSaver(serde=prepared.serde), prepared.initial_store.fork(), folder, FolderPool())
        sandbox.user, sandbox._arm = user, _with_own_data(prepared.arm)
        await sandbox._build()
        sandbox.access_log.forget_writes()  # a factory's seeding is where the memory starts
        sandbox._note_thread_records()
        sandbox.store.overwritten = {}
        sandbox._pool.join(sandbox)
        return sandbox

    async def start_from(self, thread: ThreadCopy) -> None:
        """Put the copy of a real thread into this sandbox, to go on from its end."""
        await asyncio.to_thread(thread.put_into, self.saver, self.thread_id)
        self._known_ids = frozenset(message.id for message in thread.messages if message.id)
        self._copied_pause = thread.pause
        if self.remote:
            await self.remote.start_from(thread)

    async def fork(self) -> Self:
        """A twin with the same past, under a thread id of its own. Nothing that happens in one reaches the other."""
        self._note_thread_records()
        contents, renaming = self._with_new_id(await self._read_folder())
        twin = await self._twin(await self._pool.copy_of(contents) if contents else None)
        if renaming:
            twin._rename(renaming)
        await twin.restart(contents)
        self._pool.join(twin)
        return twin

    def _with_new_id(self, contents: Contents | None) -> tuple[Contents | None, Renaming | None]:
        """Return a fork's files and its new id. It keeps the id where its own memory could not follow a new one."""
        renaming = Renaming.of(self.thread_id)
        renamed = renaming.in_files(contents, self._opened_ns) if contents else None
        if contents and renamed is None:
            return contents, None
        has_fault = self.store.interceptors or self.after_next  # it remembers the places that it acts on
        if has_fault and (self._thread_records or renamed != contents):
            return contents, None
        return renamed, renaming

    def _rename(self, renaming: Renaming) -> None:
        self.thread_id = renaming(self.thread_id)
        self._renamings += (renaming,)
        renaming.in_saver(self.saver)
        renaming.in_store(self.store, self._thread_records)
        self._thread_records = renaming(self._thread_records)
        log = self.access_log
        log.damaged_records = set(map(renaming, log.damaged_records))
        log.damaged_files = set(map(renaming, log.damaged_files))

    def _note_thread_records(self) -> None:
        written = [*self.store.overwritten, *(address for address, _ in self.access_log.damaged_records)]
        self._thread_records |= dict.fromkeys(records_naming(self.thread_id, self.store, written))

    def renamed(self, place: T) -> T:
        """Return a record's address or a file's name, from before this fork, as it is here."""
        for renaming in self._renamings:
            place = renaming(place)
        return place

    @property
    def past(self) -> list[PastTurn]:
        """The turns so far, with the thread's present id. Only a fault needs them, so a fork does not rename them."""
        return [PastTurn(**self.renamed(vars(turn))) for turn in self._past]

    async def snapshot(self) -> Self:
        """The memory as it stands, only to be forked and closed. It builds no agent and writes no file."""
        self._note_thread_records()
        contents = await self._read_folder()
        twin = await self._twin(None)
        twin._contents = contents
        self._pool.join(twin)
        return twin

    async def _read_folder(self) -> Contents | None:
        return await asyncio.to_thread(self.folder.contents) if self.folder else self._contents

    async def _twin(self, folder: Folder | None) -> Self:
        twin = type(self)(self.prepared, fork_saver(self.saver), self.store.fork(), folder, self._pool)
        twin.thread_id, twin.user, twin._known_ids = self.thread_id, self.user, self._known_ids
        twin._past, twin.stop_next, twin.after_next = [*self._past], self.stop_next, self.after_next
        twin._arm, twin._waiting = _with_own_data(self._arm), self._waiting
        twin._copied_pause = self._copied_pause
        twin._opened_ns, twin._renamings = self._opened_ns, self._renamings
        twin._thread_records = {**self._thread_records}
        twin.watched, twin.reach = {**self.watched}, self.reach
        twin.remote = await self.remote.fork() if self.remote else None
        twin.access_log.damaged_records = {*self.access_log.damaged_records}
        twin.access_log.damaged_files = {*self.access_log.damaged_files}
        return twin

    def edit_prompts(self, edits: Sequence[tuple[str, str]]) -> None:
        """Takes these as the arm's `prompt_edits`, from the next turn on."""
        self._arm = replace(self._arm, prompt_edits=edits)

    async def new_session(self, user: str | None) -> None:
        """A new thread over the same Store and files."""
        self.thread_id, self.user, self._known_ids = str(uuid4()), user, frozenset()
        self._waiting, self._copied_pause, self._thread_records = {}, None, {}
        if self.remote:
            await self.remote.close()
        await self.restart()

    async def restart(self, contents: Contents | None = None) -> None:
        """Build the agent again on the memory as it stands. A factory's seeding must not undo what was learnt."""
        await self._exits.aclose()
        self.restart_next = False
        self.access_log.events.clear()
        contents = (contents or await self._read_folder()) if is_factory(self._arm.agent) else None
        with self.store.ignoring_writes():
            await self._build()
        self.access_log.forget_writes()
        if self.folder and contents:
            await asyncio.to_thread(self.folder.restore, contents)

    async def close(self) -> None:
        """Release the agent, its folder and its thread on a server."""
        await self._exits.aclose()
        if self.remote:
            await self.remote.close()
        folder, self.folder = self.folder, None
        await self._pool.leave(self, folder)

    @property
    def config(self) -> RunnableConfig:
        """The config that the agent gets on each turn."""
        workdir = self.folder.path if self.folder else None
        told = self.prepared.deployed or self._arm
        return turn_config(told, self.prepared.template, self.thread_id, self.user, workdir)

    async def _build(self) -> None:
        arm, graph = self._arm, self.prepared.template
        scope = await scope_for(arm, self.store, self.folder, self._exits)
        await guard_memory(scope, self._exits, test_memory=arm.test_memory)
        if self.remote:
            graph = self.remote.mirror()
        elif is_factory(arm.agent):
            wanted = takes_memory(arm.agent)
            memory = Memory(self.saver, self.store, self.folder.path) if wanted and self.folder else None
            graph = await build(
                arm.agent,
                scope,
                memory=memory,
                config=self.config,
                context=arm.context,
                seconds=arm.turn_timeout,
                exits=self._exits,
            )
            refresh()  # the factory may have imported deepagents
        # Not graph.copy(), which loses the output and state mappers. A kept cache would answer for other trials.
        self.graph = copy.copy(graph)
        self.graph.checkpointer, self.graph.store, self.graph.cache = self.saver, self.store, None
        self._scope, scope.graph = scope, self.graph

    async def play(self, turn: Turn, answer: Answer = _REJECT, outer: RunnableConfig | None = None) -> None:
        """Send `turn.say`, and fill in the rest of the turn. What goes wrong becomes its `problem`."""
        began = str(uuid6())
        try:
            if self.restart_next:
                await self.restart()
        except Exception as error:  # the agent's factory
            turn.problem = problem_of(error, self.prepared.arm)
        else:
            await self._play(turn, answer, outer)
        files = await asyncio.to_thread(self.access_log.settle_files) if self.access_log.overwritten else {}
        turn.memory, self.access_log.events = self.access_log.events, []
        self._past.append(PastTurn(turn.number, self.thread_id, began, self.store.overwritten, files))
        self._note_thread_records()
        self.store.overwritten = {}
        restores, self.after_next = self.after_next, ()
        for restore in reversed(restores):
            await restore(self)
        if len(self._past) % _TURNS_KEPT == 0:
            self._forget_old_checkpoints()

    def _forget_old_checkpoints(self) -> None:
        """Each holds the whole state, so together they grow with the square of the thread's length."""
        if self.reach is None or takes_memory(self._arm.agent):  # such an agent may read its own history
            return
        is_replayed = any(isinstance(one, DeltaChannel | TranscriptChannel) for one in self.graph.channels.values())
        if not is_replayed and len(self._past) > (kept := self.reach + _TURNS_KEPT):
            forget_checkpoints(self.saver, self.thread_id, self._past[-kept].began)

    async def _play(self, turn: Turn, answer: Answer, outer: RunnableConfig | None) -> None:
        recorder = Recorder(
            self.prepared.policy, self.stand_in, keep_prompts=bool(self.watched), prompt_edits=self._arm.prompt_edits
        )
        scope, limit = self._scope, self._arm.turn_timeout
        begin_turn(scope, recorder)
        said: list[BaseMessage] = []
        task = scope.start(self._exchange(turn, answer, outer, said, recorder))
        try:
            in_time = await ends_in_time(scope, task, limit)
        finally:
            task.cancel()
        if in_time and not await scope.wait_for_background(min(limit, BACKGROUND_SECONDS)):
            turn.unfinished = not (self.store.overwritten or self.access_log.overwritten)
        if self.folder and (scope.is_at_work or not in_time):
            self.folder.is_lent = True
        scope.background.clear()  # what outlasts the wait is not waited for again
        if scope.refusal:
            turn.problem = Problem(kind="harness", message=scope.refusal)
        elif recorder.blocked:
            turn.problem = Problem(kind="blocked_tool", message=recorder.blocked)
        elif not in_time:
            turn.problem = Problem(kind="timeout", message=f"No reply within {limit:g} s (turn_timeout).")
        else:
            turn.problem = task.result()
        record_in(turn, said, recorder.calls)
        recorder.settle(turn)
        turn.usage = list(recorder.usage)
        if recorder.prompts:
            turn.shown = {branch: prompt_fingerprint(marks, recorder.prompts) for branch, marks in self.watched.items()}

    async def _exchange(
        self, turn: Turn, answer: Answer, outer: RunnableConfig | None, said: list[BaseMessage], recorder: Recorder
    ) -> Problem | None:
        arm, config = self._arm, self.config
        sent = HumanMessage(turn.say, id=str(uuid4()))
        progress = Progress(ReplyReader(sent, self._known_ids))
        resumer = Resumer(self.graph, config, turn, answer, self._scope.interrupt_sites)
        waiting, self._waiting = self._waiting, {}
        try:
            if self._copied_pause:
                waiting = await self._answer_copied_pause(turn, answer, sent)
            resume = await resumer.with_message(waiting) if waiting else None
            value = resume or self.prepared.make_input(sent, self.user)
            context = context_for(arm, self.graph, self.user)
            for _ in range(MAX_RESUMES):
                stop = functools.partial(self._has_worked, recorder) if self.stop_next else None
                self.stop_next = False
                if node := await invoke(
                    self.graph, value, config, context, outer, progress, stop, call=self.prepared.call
                ):
                    self._lose_step(node)
                    value = None
                    continue
                is_unheard = bool(progress.pauses) and not (resume or recorder.usage or progress.reader.so_far())
                value = await resumer.next_input(progress.pauses, is_paused=progress.is_paused, is_unheard=is_unheard)
                if value is FINISHED:
                    break
            else:
                raise GraphRecursionError
            said[:], turn.reply = progress.reader.read(progress.output, arm)
            if question := resumer.question(has_replied=bool(turn.reply)):
                said.append(AIMessage(question))
                turn.reply = f"{turn.reply}\n\n{question}".strip()
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            said[:] = progress.reader.so_far()  # what it said or tried before it broke still counts
            turn.reply = reply_in_calls(said, arm.reply_tool) if arm.reply_tool else reply_of(said)
            problem = resumer.excuse(problem_of(error, arm))
            if isinstance(error, KeyError) and problem.kind == "crash" and not self._past:
                self._offer_input(problem, error, sent)
            return problem
        self._waiting = resumer.waiting
        self._known_ids |= {message.id for message in said if message.id}
        return None

    def _offer_input(self, problem: Problem, error: KeyError, sent: HumanMessage) -> None:
        """Say how to give the key that the agent missed in its first turn, if its input takes one of that name."""
        left_out = keys_left_out(self.graph, self.prepared.make_input(sent, self.user))
        if error.args and error.args[0] in left_out:
            problem.message += f". If the graph's input needs this key, give it with {how_to_give(error.args[:1])}."

    async def _answer_copied_pause(self, turn: Turn, answer: Answer, sent: HumanMessage) -> Waiting:
        """Answer what the real thread waits for as any other pause, before the turn's message is sent."""
        resumer = Resumer(self.graph, self.config, turn, answer, self._scope.interrupt_sites)
        progress, context = Progress(ReplyReader(sent, self._known_ids)), context_for(self._arm, self.graph, self.user)
        pause, self._copied_pause = self._copied_pause, None
        # An interrupt is raised again, which shows what it takes. To go on from a breakpoint would be to approve it.
        value = None if pause == "interrupt" else await resumer.next_input([], is_paused=True, is_unheard=False)
        for _ in range(MAX_RESUMES):
            if value is FINISHED:
                return resumer.waiting
            await invoke(self.graph, value, self.config, context, None, progress, call=self.prepared.call)
            value = await resumer.next_input(progress.pauses, is_paused=progress.is_paused, is_unheard=False)
        raise GraphRecursionError

    def _has_worked(self, recorder: Recorder) -> bool:
        wrote = self.store.overwritten or self.access_log.overwritten
        return bool(recorder.calls or recorder.answered or wrote or not self.prepared.introspection.models)

    def _lose_step(self, node: str) -> None:
        """As when a process dies: the step's effects stand, and the saver has not heard of it."""
        forget_last_step(self.saver, self.thread_id)
        self.access_log.events.append(MemoryEvent(target="checkpoint", op="interrupted", key=node, faulted=True))


def _with_own_data(arm: Arm) -> Arm:
    twin = copy.copy(arm)  # not `replace`, which would check the workspace again, on the event loop
    vars(twin).update(context=own_copy(arm.context), config=own_copy(arm.config))
    return twin
