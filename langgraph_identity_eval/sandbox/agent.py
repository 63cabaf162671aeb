"""From a graph or a factory to a prepared agent: built, checked once, and ready to give each trial a sandbox."""

import asyncio
import inspect
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.base import RunnableBindingBase
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.pregel.remote import RemoteGraph
from langgraph.store.base import BaseStore

from .._util.errors import IdentityEvalError, InputError, describe
from ._compat import Graph, server_runtime
from .arm import Arm, Call, index_of, own_copy
from .context import USER_ID, default_user, turn_config
from .folder import Folder
from .guards import STORE_REMEDY, guard_memory
from .inputs import MakeInput, input_maker
from .introspection import Introspection, introspect
from .memory import Memory, TrialSaver, workspace_files
from .patches import close_scope, open_scope
from .privacy import PrivateText
from .real_files import FOLDER_REMEDY, is_trials_own
from .remote import RemoteThread, is_remote, require_consent
from .replies import check_reply_tool
from .scope import Scope
from .store import TrialStore, copy_of
from .sync_or_async import call_of
from .thread_copy import ThreadCopy, copy_thread
from .timeouts import contained, ends_in_time
from .tools import ToolPolicy, policy_for

_FIRST_BUILD_SECONDS = 300
"""The first call of a factory also pays for imports and downloads."""


def is_factory(agent: object) -> bool:
    """Whether the agent is a function that builds a graph."""
    return callable(agent) and not isinstance(agent, Runnable | StateGraph)


def takes_memory(agent: Any) -> bool:
    """Whether the agent is a factory that asks for the trial's `memory`."""
    return is_factory(agent) and "memory" in inspect.signature(agent).parameters


def as_graph(value: object) -> Graph:
    """Return the value as a compiled graph, or say why it is none."""
    if isinstance(value, StateGraph):
        return value.compile()
    if isinstance(value, Pregel):
        return value
    if isinstance(value, RunnableBindingBase):
        raise InputError(
            f"The agent is wrapped in a {type(value).__name__}, which hides its memory. Pass the graph itself "
            "(its `.bound`), and give any config as Arm(name, graph, config=...)."
        )
    raise InputError(
        f"The agent is a {type(value).__name__}, not a LangGraph graph. Pass a compiled graph, such as the result of "
        "create_agent(...) or builder.compile(), or a function that returns one."
    )


async def _call(
    factory: Any,
    *,
    memory: Memory | None,
    store: BaseStore,
    config: RunnableConfig,
    context: Any,
    exits: AsyncExitStack,
) -> Graph:
    """Call it with a Memory, or as `langgraph.json` factories are called: with a config, a runtime or nothing."""
    positional: list[Any] = []
    named: dict[str, Any] = {}
    for name, parameter in inspect.signature(factory).parameters.items():
        value: Any
        if name == "memory":
            value = memory
        elif "ServerRuntime" in str(parameter.annotation) or "_ExecutionRuntime" in str(parameter.annotation):
            value = server_runtime(store, context)
        elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        elif name == "config" or "RunnableConfig" in str(parameter.annotation):
            value = config
        elif parameter.default is not parameter.empty:
            continue
        elif any(given is config for given in (*positional, *named.values())) or memory is not None:
            raise InputError(
                f"The factory needs {name!r}, and is given only `memory`, a config or a ServerRuntime. "
                "Bind its other arguments with functools.partial."
            )
        else:
            value = config
        if parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(value)
        else:
            named[name] = value
    made = await asyncio.to_thread(factory, *positional, **named)  # factories read files and open clients
    if inspect.isawaitable(made):
        made = await made
    if isinstance(made, AbstractAsyncContextManager):
        made = await exits.enter_async_context(made)
    elif isinstance(made, AbstractContextManager):
        made = exits.enter_context(made)
    return as_graph(made)


async def build(
    factory: Any,
    scope: Scope,
    *,
    memory: Memory | None,
    config: RunnableConfig,
    context: Any,
    seconds: float,
    exits: AsyncExitStack,
) -> Graph:
    """Call a factory under the guards. One task opens and closes what it holds, as an MCP session demands."""
    made: asyncio.Future[Graph] = scope.loop.create_future()
    released = asyncio.Event()

    async def hold() -> None:
        async with AsyncExitStack() as held:
            made.set_result(
                await _call(factory, memory=memory, store=scope.store, config=config, context=context, exits=held)
            )
            await released.wait()

    async def release() -> None:
        released.set()
        if await ends_in_time(scope, holder, seconds) and not holder.cancelled():
            holder.result()
        holder.cancel()

    holder = scope.start(contained(scope, hold()))
    holder.add_done_callback(lambda _: made.cancel())
    try:
        if not await ends_in_time(scope, made, seconds):
            raise TimeoutError(f"The factory gave no agent within {seconds:g} s (turn_timeout).")
        if scope.refusal:
            raise InputError(scope.refusal)
        if made.cancelled():
            raise holder.exception() or InputError("The factory gave no agent.")
    except BaseException:
        holder.cancel()
        close_scope(scope)
        raise
    scope.background.clear()  # what a factory starts lasts as long as the agent
    exits.push_async_callback(release)
    return made.result()


@dataclass(frozen=True)
class PreparedAgent:
    """An arm that has been built and checked once. Each trial opens its own sandbox from it."""

    arm: Arm
    template: Graph
    """The agent as first built. It is drawn and inspected; trials run copies."""
    introspection: Introspection
    policy: ToolPolicy
    make_input: MakeInput
    initial_store: TrialStore
    serde: SerializerProtocol | None
    """The serializer of the agent's own saver, which knows its custom types."""
    deployed: Arm | None = None
    """The arm as given, where its agent is a RemoteGraph. `arm` and `template` then describe the local mirror."""
    thread: ThreadCopy | None = None
    private: PrivateText | None = None
    """What came from a real thread, and must not be recorded."""
    call: Call | None = None
    """How its author calls it. None where nothing shows that: it is then run async."""

    @classmethod
    async def of(cls, arm: Arm) -> Self:
        """Refuses an agent that cannot be isolated or talked to. No model is called."""
        if is_remote(arm):
            return await cls._of_remote(arm)
        async with AsyncExitStack() as exits:  # a Store that the factory holds open is copied before it is closed
            return await cls._of_graph(arm, *await _template(arm, exits))

    @classmethod
    async def _of_graph(cls, arm: Arm, graph: Graph, scope: Scope) -> Self:
        introspection = introspect(graph, context=arm.context, config=(arm.config or {}).get("configurable"))
        _refuse_captured(introspection, graph.store if arm.store is None else arm.store)
        if roots := {folder for folder in introspection.folders if not is_trials_own(scope, folder)}:
            arm = await asyncio.to_thread(_with_workspace, arm, roots)
        own_store = None if isinstance(graph.store, TrialStore) else graph.store
        source = own_store if arm.store is None else arm.store
        check_reply_tool(arm.reply_tool, introspection.tools)
        policy = policy_for(arm, introspection)
        thread = None if arm.thread is None else await copy_thread(arm, graph, with_store=source is None)
        if thread:
            arm = _with_user_of(thread, arm)
        make_input = input_maker(arm, graph)
        store = thread.store if thread else None
        if source is not None:
            store = await copy_of(source, arm.store_namespaces)
        prepared = cls(
            arm=arm,
            template=graph,
            introspection=introspection,
            make_input=make_input,
            policy=policy,
            initial_store=store or TrialStore(index=index_of(arm)),
            serde=graph.checkpointer.serde if isinstance(graph.checkpointer, BaseCheckpointSaver) else None,
            call=arm.call or call_of(graph),
        )
        return await prepared._starting_from(thread) if thread else prepared

    @classmethod
    async def _of_remote(cls, arm: Arm) -> Self:
        if arm.prompt_edits:
            raise InputError(
                f"{arm.name!r} is a deployed agent, whose prompts are on its server and out of the reach of "
                "`prompt_edits`. Pass the graph's local code, or deploy the edited prompt."
            )
        require_consent(arm)
        thread = RemoteThread(arm)
        await thread.check()
        mirror = thread.mirror()
        local = replace(arm, to_input=None, input=None, input_key=None, to_reply=None, reply_key=None, context=None)
        prepared = cls(
            local, mirror, Introspection(), ToolPolicy(None), input_maker(local, mirror), TrialStore(), None, arm
        )
        return prepared if arm.thread is None else await prepared._starting_from(await copy_thread(arm, mirror))

    async def _starting_from(self, thread: ThreadCopy) -> Self:
        private = await asyncio.to_thread(PrivateText, thread.messages, thread.contents(), self.initial_store.records())
        return replace(self, thread=thread, private=private)

    @property
    def uses_files(self) -> bool:
        """Whether each trial needs a folder of its own."""
        return self.arm.workspace is not None or takes_memory(self.arm.agent)


async def scope_for(arm: Arm, store: TrialStore, folder: Folder | None, exits: AsyncExitStack) -> Scope:
    """A new scope over this memory, with every guard in place until `exits` is closed."""
    workspace = await asyncio.to_thread(Path(arm.workspace).resolve) if arm.workspace is not None else None
    scope = Scope(store, workspace, folder.path if folder else None, store.access_log)
    exits.callback(close_scope, scope)
    open_scope(scope)
    return scope


def _with_user_of(thread: ThreadCopy, arm: Arm) -> Arm:
    """Return the arm with the `user_id` that the real thread was last run with, unless it names one."""
    user = thread.heads[0].saved.metadata.get(USER_ID) if thread.heads else None
    if user is None or default_user(arm, None) is not None:
        return arm
    config = dict(arm.config or {})
    config["configurable"] = {**config.get("configurable", {}), USER_ID: user}
    return replace(arm, config=config)


def _with_workspace(arm: Arm, roots: set[Path]) -> Arm:
    """The arm, with the folder of its deepagents backend as the workspace where it names none."""
    workspace = min(roots) if arm.workspace is None else Path(arm.workspace).resolve()
    if outside := sorted(root for root in roots if not root.is_relative_to(workspace)):
        raise InputError(
            f"The agent has a backend on the real folder {outside[0]}, which is not inside the workspace {workspace}, "
            f"so a trial could change it. Name a `workspace` that holds it. {FOLDER_REMEDY}"
        )
    if arm.workspace is not None:
        return arm
    workspace_files(workspace)  # refuses one that is over the limit
    return replace(arm, workspace=workspace)


async def _template(arm: Arm, exits: AsyncExitStack) -> tuple[Graph, Scope]:
    store = TrialStore()
    if not is_factory(arm.agent):
        return as_graph(arm.agent), await scope_for(arm, store, None, exits)
    folder = await asyncio.to_thread(Folder, Path(arm.workspace) if arm.workspace else None)
    memory = Memory(TrialSaver(), store, folder.path) if takes_memory(arm.agent) else None
    scope = await scope_for(arm, store, folder, exits)
    config = own_copy(turn_config(arm, None, str(uuid4()), None, folder.path))
    exits.push_async_callback(asyncio.to_thread, folder.remove)
    await guard_memory(scope, exits, test_memory=arm.test_memory)
    context, seconds = own_copy(arm.context), max(arm.turn_timeout, _FIRST_BUILD_SECONDS)
    try:
        graph = await build(
            arm.agent, scope, memory=memory, config=config, context=context, seconds=seconds, exits=exits
        )
    except IdentityEvalError:
        raise
    except Exception as error:
        raise InputError(f"The factory of {arm.name!r} failed: {describe(error)}") from error
    return graph, scope


def _refuse_captured(introspection: Introspection, copied: BaseStore | None) -> None:
    others = [(node, store) for node, store in introspection.kept_stores if store is not None and store is not copied]
    for node, item in (*introspection.captured, *others):
        if isinstance(item, RemoteGraph):
            raise InputError(
                f"{node!r} calls a RemoteGraph, whose tools and Store are real and out of the sandbox's reach. "
                "Build the agent for the test with that graph's local code."
            )
        if isinstance(item, TrialStore | TrialSaver):
            continue
        raise InputError(
            f"The agent has captured a {type(item).__name__} in {node!r}, so a trial could write to its real memory. "
            + STORE_REMEDY
        )
