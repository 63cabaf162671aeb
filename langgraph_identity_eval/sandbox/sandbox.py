"""One agent with private memory: turns, sessions and forks.

`agent.py` prepares an agent once for a run. Each trial then opens a `Sandbox`, which runs a copy of that agent on a
saver, a Store (`store.py`) and a folder of its own. A turn runs inside a `Scope` (`scope.py`), by which the guards know
whose code is running. Meanwhile a `Recorder` (`tools.py`) notes the tool calls, and a `ReplyReader` (`replies.py`)
notes what the user would see.
"""

import asyncio
import copy
import functools
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar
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
from .arm import Arm
from .context import context_for, turn_config
from .copying import own_copy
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
"""How often the graph may be run in one turn. Each pause that is answered takes another run."""
_CLOCK_TICK_NS = 2 * 10**9
"""How far a file's time of change may lag behind the clock."""
_TURNS_KEPT = 20
"""Checkpoints are kept for at least this many turns. Older ones are dropped once in this many turns."""
_REJECT = Answer()
"""The default answer to a pause."""


@dataclass(frozen=True)
class PastTurn:
    """What it takes to undo a turn."""

    number: int
    thread_id: str
    began: str
    """An id that sorts after that of every checkpoint from before the turn."""
    records: dict[Address, Stored | None]
    """Each record that the turn wrote, as it was before. None where there was no such record."""
    files: dict[str, bytes | None]
    """The same for each file."""


class Sandbox:
    """A copy of an agent, with a saver, a Store and a folder that nothing else uses.

    Make one with `open` or `fork`, send it turns with `play`, and `close` it.
    """

    graph: Graph
    _scope: Scope

    def __init__(
        self, prepared: PreparedAgent, saver: InMemorySaver, store: TrialStore, folder: Folder | None, pool: FolderPool
    ) -> None:
        self.prepared = prepared
        self._arm = prepared.arm
        """The arm, with this sandbox's own copy of the context and the config."""
        self._exits = AsyncExitStack()
        """Closes whatever the present build of the agent has opened."""

        # The memory
        self.saver = saver
        self.store = store
        self.folder = folder
        self._pool = pool
        self._contents: Contents | None = None
        """The files of a snapshot, which has no folder."""
        self.access_log = AccessLog(folder)
        store.access_log = self.access_log
        self._opened_ns = time.time_ns() - _CLOCK_TICK_NS
        """A file that was last changed before this time cannot mention the thread's id."""

        # The thread
        self.thread_id = str(uuid4())
        self.user: str | None = None
        self.remote = RemoteThread(prepared.deployed) if prepared.deployed else None
        self._thread_records: dict[Address, None] = {}
        """The records that name this thread, in the order in which they were written."""
        self._renamings: tuple[Renaming, ...] = ()
        """One for each fork that has led to this sandbox."""
        self._known_ids: frozenset[str] = frozenset()
        """The ids of the messages of earlier turns."""
        self._waiting: Waiting = {}
        """The pauses that the user's next message answers."""
        self._copied_pause: str | None = None
        """How the real thread that this sandbox goes on from was paused, until that pause is answered."""
        self._past: list[PastTurn] = []

        # What the engine and the faults set from outside
        self.reach: int | None = None
        """How many turns a fault may go back. None keeps every checkpoint."""
        self.watched: dict[str, list[str]] = {}
        """By fault branch, the text to look for in the model's input."""
        self.stand_in: StandIn | None = None
        """Answers for the tools that are not live, in the next turn."""
        self.restart_next = False
        """Build the agent again before the next turn, since a factory may have read memory that has changed."""
        self.stop_next = False
        """Stop the next turn halfway, and resume it."""
        self.after_next: tuple[Callable[[Sandbox], Awaitable[None]], ...] = ()
        """The functions that undo a temporary fault once the next turn has ended."""

    # Opening and closing

    @classmethod
    async def open(cls, prepared: PreparedAgent, user: str | None = None) -> Self:
        """Make a sandbox with a fresh copy of the agent's starting memory."""
        workspace = Path(prepared.arm.workspace) if prepared.arm.workspace else None
        folder = await asyncio.to_thread(Folder, workspace) if prepared.uses_files else None
        saver = TrialSaver(serde=prepared.serde)
        store = prepared.initial_store.fork()
        sandbox = cls(prepared, saver, store, folder, FolderPool())
        sandbox.user = user
        sandbox._arm = _with_own_data(prepared.arm)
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

    async def new_session(self, user: str | None) -> None:
        """Start a new thread over the same Store and files."""
        self.thread_id = str(uuid4())
        self.user = user
        self._known_ids = frozenset()
        self._waiting = {}
        self._copied_pause = None
        self._thread_records = {}
        if self.remote:
            await self.remote.close()
        await self.restart()

    async def restart(self, contents: Contents | None = None) -> None:
        """Build the agent again on the memory as it stands.

        What a factory writes meanwhile is dropped, since its seeding must not undo what the agent has learnt.

        Args:
            contents: The folder's files, if the caller has just read them.
        """
        await self._exits.aclose()
        self.restart_next = False
        self.access_log.events.clear()
        files_before = None
        if is_factory(self._arm.agent):
            files_before = contents or await self._read_folder()
        with self.store.ignoring_writes():
            await self._build()
        self.access_log.forget_writes()
        if self.folder and files_before:
            await asyncio.to_thread(self.folder.restore, files_before)

    async def close(self) -> None:
        """Release the agent, its folder and its thread on a server."""
        await self._exits.aclose()
        if self.remote:
            await self.remote.close()
        folder = self.folder
        self.folder = None
        await self._pool.leave(self, folder)

    @property
    def config(self) -> RunnableConfig:
        """The config that the agent gets on each turn."""
        workdir = self.folder.path if self.folder else None
        arm = self.prepared.deployed or self._arm
        return turn_config(arm, self.prepared.template, self.thread_id, self.user, workdir)

    def edit_prompts(self, edits: Sequence[tuple[str, str]]) -> None:
        """Take these as the arm's `prompt_edits`, from the next turn on."""
        self._arm = replace(self._arm, prompt_edits=edits)

    async def _build(self) -> None:
        """Make this sandbox's own copy of the graph, on its own memory and in a new scope."""
        arm = self._arm
        scope = await scope_for(arm, self.store, self.folder, self._exits)
        await guard_memory(scope, self._exits, test_memory=arm.test_memory)
        if self.remote:
            graph = self.remote.mirror()
        elif is_factory(arm.agent):
            graph = await self._call_factory(scope)
        else:
            graph = self.prepared.template
        self.graph = copy.copy(graph)  # not `graph.copy()`, which loses the output and state mappers
        self.graph.checkpointer = self.saver
        self.graph.store = self.store
        self.graph.cache = None  # a kept cache would answer for other trials
        self._scope = scope
        scope.graph = self.graph

    async def _call_factory(self, scope: Scope) -> Graph:
        """Have the user's factory build the agent, on this sandbox's memory if it asks for that."""
        arm = self._arm
        memory = None
        if takes_memory(arm.agent) and self.folder:
            memory = Memory(self.saver, self.store, self.folder.path)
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
        return graph

    # Forks

    async def fork(self) -> Self:
        """Return a twin with the same past, under a thread id of its own. Nothing in one reaches the other."""
        self._note_thread_records()
        contents = await self._read_folder()
        contents, renaming = self._with_new_id(contents)
        folder = await self._pool.copy_of(contents) if contents else None
        twin = await self._twin(folder)
        if renaming:
            twin._rename(renaming)
        await twin.restart(contents)
        self._pool.join(twin)
        return twin

    async def snapshot(self) -> Self:
        """Return the memory as it stands, only to be forked and closed. It builds no agent and writes no file."""
        self._note_thread_records()
        contents = await self._read_folder()
        twin = await self._twin(None)
        twin._contents = contents
        self._pool.join(twin)
        return twin

    def renamed(self, place: T) -> T:
        """Return a record's address or a file's name, from before this fork, as it is here."""
        for renaming in self._renamings:
            place = renaming(place)
        return place

    @property
    def past(self) -> list[PastTurn]:
        """The turns so far, with the thread's present id. Only a fault needs them, so a fork does not rename them."""
        return [PastTurn(**self.renamed(vars(turn))) for turn in self._past]

    async def _read_folder(self) -> Contents | None:
        """Return this sandbox's files, or None if the agent uses none."""
        if self.folder:
            return await asyncio.to_thread(self.folder.contents)
        return self._contents

    async def _twin(self, folder: Folder | None) -> Self:
        """Copy this sandbox under the same thread id. The copy's agent has yet to be built."""
        twin = type(self)(self.prepared, fork_saver(self.saver), self.store.fork(), folder, self._pool)
        twin._arm = _with_own_data(self._arm)
        twin._opened_ns = self._opened_ns
        twin.thread_id = self.thread_id
        twin.user = self.user
        twin._thread_records = dict(self._thread_records)
        twin._renamings = self._renamings
        twin._known_ids = self._known_ids
        twin._waiting = self._waiting
        twin._copied_pause = self._copied_pause
        twin._past = list(self._past)
        twin.reach = self.reach
        twin.watched = dict(self.watched)
        twin.stop_next = self.stop_next
        twin.after_next = self.after_next
        twin.remote = await self.remote.fork() if self.remote else None
        twin.access_log.damaged_records = set(self.access_log.damaged_records)
        twin.access_log.damaged_files = set(self.access_log.damaged_files)
        return twin

    def _with_new_id(self, contents: Contents | None) -> tuple[Contents | None, Renaming | None]:
        """Return a fork's files, and the renaming that gives it a new thread id.

        The renaming is None where the memory could not follow a new id. The fork then keeps the old one.
        """
        renaming = Renaming.of(self.thread_id)
        renamed_contents = None
        if contents:
            renamed_contents = renaming.in_files(contents, self._opened_ns)
            if renamed_contents is None:
                return contents, None
        has_fault = self.store.interceptors or self.after_next  # a fault remembers the places that it acts on
        if has_fault and (self._thread_records or renamed_contents != contents):
            return contents, None
        return renamed_contents, renaming

    def _rename(self, renaming: Renaming) -> None:
        """Give the thread its new id, and move all that the saver, the Store and the log keep under the old one."""
        self.thread_id = renaming(self.thread_id)
        self._renamings += (renaming,)
        renaming.in_saver(self.saver)
        renaming.in_store(self.store, self._thread_records)
        self._thread_records = renaming(self._thread_records)
        log = self.access_log
        log.damaged_records = {renaming(record) for record in log.damaged_records}
        log.damaged_files = {renaming(file) for file in log.damaged_files}

    def _note_thread_records(self) -> None:
        """Note which of the records that were just written or damaged name this thread. A fork must move those."""
        written = list(self.store.overwritten)
        damaged = [address for address, _ in self.access_log.damaged_records]
        for address in records_naming(self.thread_id, self.store, written + damaged):
            self._thread_records[address] = None

    # Turns

    async def play(self, turn: Turn, answer: Answer = _REJECT, outer: RunnableConfig | None = None) -> None:
        """Send `turn.say`, and fill in the rest of the turn. What goes wrong becomes its `problem`.

        Args:
            turn: The turn, with the user's message in it.
            answer: How to answer the agent if it pauses.
            outer: The config of a graph that wraps the agent. The agent's events are relayed to its stream.
        """
        began = str(uuid6())
        try:
            if self.restart_next:
                await self.restart()
        except Exception as error:  # the agent's factory
            turn.problem = problem_of(error, self.prepared.arm)
        else:
            await self._play(turn, answer, outer)
        await self._record_memory(turn, began)
        await self._undo_temporary_faults()
        if len(self._past) % _TURNS_KEPT == 0:
            self._forget_old_checkpoints()

    async def _record_memory(self, turn: Turn, began: str) -> None:
        """Give the turn its memory events, and keep what it has overwritten, so that a fault can undo it."""
        old_files: dict[str, bytes | None] = {}
        if self.access_log.overwritten:
            old_files = await asyncio.to_thread(self.access_log.settle_files)
        turn.memory = self.access_log.events
        self.access_log.events = []
        self._past.append(PastTurn(turn.number, self.thread_id, began, self.store.overwritten, old_files))
        self._note_thread_records()
        self.store.overwritten = {}

    async def _undo_temporary_faults(self) -> None:
        """Undo the faults that were to last for one turn, the latest first."""
        restores = self.after_next
        self.after_next = ()
        for restore in reversed(restores):
            await restore(self)

    def _forget_old_checkpoints(self) -> None:
        """Drop the checkpoints that no fault can go back to.

        Each holds the whole state, so together they grow with the square of the thread's length.
        """
        if self.reach is None or takes_memory(self._arm.agent):  # such an agent may read its own history
            return
        channels = self.graph.channels.values()
        if any(isinstance(channel, DeltaChannel | TranscriptChannel) for channel in channels):
            return  # such a channel's value is replayed from the old checkpoints
        turns_kept = self.reach + _TURNS_KEPT
        if len(self._past) > turns_kept:
            forget_checkpoints(self.saver, self.thread_id, self._past[-turns_kept].began)

    async def _play(self, turn: Turn, answer: Answer, outer: RunnableConfig | None) -> None:
        """Run the exchange in this sandbox's scope and under the time limit, and record what came of it."""
        recorder = Recorder(
            self.prepared.policy, self.stand_in, keep_prompts=bool(self.watched), prompt_edits=self._arm.prompt_edits
        )
        scope = self._scope
        time_limit = self._arm.turn_timeout
        begin_turn(scope, recorder)
        messages: list[BaseMessage] = []
        task = scope.start(self._exchange(turn, answer, outer, messages, recorder))
        try:
            in_time = await ends_in_time(scope, task, time_limit)
        finally:
            task.cancel()

        if in_time:
            has_settled = await scope.wait_for_background(min(time_limit, BACKGROUND_SECONDS))
            if not has_settled:
                turn.unfinished = not self._has_written()
        if self.folder and (scope.is_at_work or not in_time):
            self.folder.is_lent = True
        scope.background.clear()  # what outlasts the wait is not waited for again

        if scope.refusal:
            turn.problem = Problem(kind="harness", message=scope.refusal)
        elif recorder.blocked:
            turn.problem = Problem(kind="blocked_tool", message=recorder.blocked)
        elif not in_time:
            turn.problem = Problem(kind="timeout", message=f"No reply within {time_limit:g} s (turn_timeout).")
        else:
            turn.problem = task.result()

        record_in(turn, messages, recorder.calls)
        recorder.settle(turn)
        turn.usage = list(recorder.usage)
        if recorder.prompts:
            turn.shown = {branch: prompt_fingerprint(marks, recorder.prompts) for branch, marks in self.watched.items()}

    async def _exchange(
        self, turn: Turn, answer: Answer, outer: RunnableConfig | None, messages: list[BaseMessage], recorder: Recorder
    ) -> Problem | None:
        """Send the user's message, answer the agent's pauses, and return what went wrong, if anything did.

        It sets `turn.reply` and fills `messages` with those of the turn, also where the agent breaks halfway.
        """
        arm = self._arm
        config = self.config
        sent = HumanMessage(turn.say, id=str(uuid4()))
        progress = Progress(ReplyReader(sent, self._known_ids))
        resumer = Resumer(self.graph, config, turn, answer, self._scope.interrupt_sites)
        waiting = self._waiting
        self._waiting = {}
        try:
            if self._copied_pause:
                waiting = await self._answer_copied_pause(turn, answer, sent)
            resume = await resumer.with_message(waiting) if waiting else None
            await self._run_to_the_end(sent, resume, config, outer, progress, resumer, recorder)
            new_messages, turn.reply = progress.reader.read(progress.output, arm)
            messages[:] = new_messages
            if question := resumer.question(has_replied=bool(turn.reply)):
                messages.append(AIMessage(question))
                turn.reply = f"{turn.reply}\n\n{question}".strip()
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            messages[:] = progress.reader.so_far()  # what it said or tried before it broke still counts
            turn.reply = reply_in_calls(messages, arm.reply_tool) if arm.reply_tool else reply_of(messages)
            problem = resumer.excuse(problem_of(error, arm))
            if isinstance(error, KeyError) and problem.kind == "crash" and not self._past:
                self._offer_input(problem, error, sent)
            return problem
        self._waiting = resumer.waiting
        self._known_ids |= {message.id for message in messages if message.id}
        return None

    async def _run_to_the_end(
        self,
        sent: HumanMessage,
        resume: Any,
        config: RunnableConfig,
        outer: RunnableConfig | None,
        progress: Progress,
        resumer: Resumer,
        recorder: Recorder,
    ) -> None:
        """Run the graph, and again after each pause, until it has ended or waits for the user's next message.

        `resume` is the graph's input where the user's message answers a pause of the turn before. Otherwise it is None.
        """
        graph_input = resume or self.prepared.make_input(sent, self.user)
        context = context_for(self._arm, self.graph, self.user)
        for _ in range(MAX_RESUMES):
            should_stop = functools.partial(self._has_worked, recorder) if self.stop_next else None
            self.stop_next = False
            stopped_after = await invoke(
                self.graph, graph_input, config, context, outer, progress, should_stop, call=self.prepared.call
            )
            if stopped_after:
                self._lose_step(stopped_after)
                graph_input = None  # go on from the last checkpoint
                continue
            # The graph may have paused before any model saw the user's message.
            is_unheard = bool(progress.pauses) and not (resume or recorder.usage or progress.reader.so_far())
            graph_input = await resumer.next_input(progress.pauses, is_paused=progress.is_paused, is_unheard=is_unheard)
            if graph_input is FINISHED:
                return
        raise GraphRecursionError

    def _offer_input(self, problem: Problem, error: KeyError, sent: HumanMessage) -> None:
        """Say how to give the key that the agent missed in its first turn, if its input takes one of that name."""
        graph_input = self.prepared.make_input(sent, self.user)
        left_out = keys_left_out(self.graph, graph_input)
        if error.args and error.args[0] in left_out:
            problem.message += f". If the graph's input needs this key, give it with {how_to_give(error.args[:1])}."

    async def _answer_copied_pause(self, turn: Turn, answer: Answer, sent: HumanMessage) -> Waiting:
        """Answer the pause at which the real thread stood, before the turn's message is sent.

        Returns the pauses that are left for that message to answer.
        """
        resumer = Resumer(self.graph, self.config, turn, answer, self._scope.interrupt_sites)
        progress = Progress(ReplyReader(sent, self._known_ids))
        context = context_for(self._arm, self.graph, self.user)
        pause = self._copied_pause
        self._copied_pause = None
        # An interrupt is raised again, which shows what it takes. To go on from a breakpoint would be to approve it.
        graph_input = None
        if pause != "interrupt":
            graph_input = await resumer.next_input([], is_paused=True, is_unheard=False)
        for _ in range(MAX_RESUMES):
            if graph_input is FINISHED:
                return resumer.waiting
            await invoke(self.graph, graph_input, self.config, context, None, progress, call=self.prepared.call)
            graph_input = await resumer.next_input(progress.pauses, is_paused=progress.is_paused, is_unheard=False)
        raise GraphRecursionError

    def _has_written(self) -> bool:
        """Return whether the turn in progress has written to the Store or to a file."""
        return bool(self.store.overwritten or self.access_log.overwritten)

    def _has_worked(self, recorder: Recorder) -> bool:
        """Return whether the turn has got far enough to be worth stopping. With no known model, any step will do."""
        if recorder.calls or recorder.answered or self._has_written():
            return True
        return not self.prepared.introspection.models

    def _lose_step(self, node: str) -> None:
        """Make the saver forget this node's step, as when a process dies. The step's effects stand."""
        forget_last_step(self.saver, self.thread_id)
        self.access_log.events.append(MemoryEvent(target="checkpoint", op="interrupted", key=node, faulted=True))


def _with_own_data(arm: Arm) -> Arm:
    """Return the arm with its own copy of the context and the config, which an agent may change in place."""
    twin = copy.copy(arm)  # not `replace`, which would check the workspace again, on the event loop
    vars(twin).update(context=own_copy(arm.context), config=own_copy(arm.config))
    return twin
