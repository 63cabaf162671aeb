"""Builds and checks an agent once, so that each trial can open a sandbox from it.

An `Arm` (arm.py) is what the user gives: a graph or a factory, with its settings. `PreparedAgent.of` builds the graph,
refuses an agent that cannot be isolated or talked to, and copies its starting memory. `Sandbox.open` (sandbox.py) then
gives one trial its own copy. A factory is called again for each sandbox, through `build`.
"""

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
from ._compat import Graph, asks_for_server_runtime, server_runtime
from .arm import Arm, Call, index_of
from .context import USER_ID, default_user, turn_config
from .copying import own_copy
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
    """Return the value as a compiled graph, or raise an InputError that says why it is none."""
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


def _factory_arguments(
    factory: Any, *, memory: Memory | None, store: BaseStore, config: RunnableConfig, context: Any
) -> tuple[list[Any], dict[str, Any]]:
    """Return the positional and the named arguments with which to call a factory.

    It gets a Memory, or what the factories of `langgraph.json` get: a config, a runtime or nothing.
    """
    positional: list[Any] = []
    named: dict[str, Any] = {}
    has_config = False
    for name, parameter in inspect.signature(factory).parameters.items():
        annotation = str(parameter.annotation)
        value: Any
        if name == "memory":
            value = memory
        elif asks_for_server_runtime(annotation):
            value = server_runtime(store, context)
        elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        elif name == "config" or "RunnableConfig" in annotation:
            value = config
        elif parameter.default is not parameter.empty:
            continue
        elif has_config or memory is not None:
            raise InputError(
                f"The factory needs {name!r}, and is given only `memory`, a config or a ServerRuntime. "
                "Bind its other arguments with functools.partial."
            )
        else:
            value = config  # an Agent Server passes it whatever the parameter is called
        has_config = has_config or value is config
        if parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(value)
        else:
            named[name] = value
    return positional, named


async def _call_factory(
    factory: Any,
    *,
    memory: Memory | None,
    store: BaseStore,
    config: RunnableConfig,
    context: Any,
    exits: AsyncExitStack,
) -> Graph:
    """Call a factory, and return its graph. If it returns a context manager, that stays open until `exits` closes."""
    positional, named = _factory_arguments(factory, memory=memory, store=store, config=config, context=context)
    result = await asyncio.to_thread(factory, *positional, **named)  # factories read files and open clients
    if inspect.isawaitable(result):
        result = await result
    if isinstance(result, AbstractAsyncContextManager):
        result = await exits.enter_async_context(result)
    elif isinstance(result, AbstractContextManager):
        result = exits.enter_context(result)
    return as_graph(result)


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
    """Call a factory under the scope's guards, and return its graph within `seconds`.

    What the factory opens stays open until `exits` closes. One task, the holder, both opens and closes it, because an
    MCP session demands that.
    """
    built: asyncio.Future[Graph] = scope.loop.create_future()
    released = asyncio.Event()

    async def hold() -> None:
        async with AsyncExitStack() as resources:
            graph = await _call_factory(
                factory, memory=memory, store=scope.store, config=config, context=context, exits=resources
            )
            built.set_result(graph)
            await released.wait()

    async def release() -> None:
        released.set()
        has_ended = await ends_in_time(scope, holder, seconds)
        if has_ended and not holder.cancelled():
            holder.result()  # raises what went wrong while closing
        holder.cancel()

    holder = scope.start(contained(scope, hold()))
    holder.add_done_callback(lambda _: built.cancel())  # a factory that fails ends the wait below
    try:
        if not await ends_in_time(scope, built, seconds):
            raise TimeoutError(f"The factory gave no agent within {seconds:g} s (turn_timeout).")
        if scope.refusal:
            raise InputError(scope.refusal)
        if built.cancelled():
            raise holder.exception() or InputError("The factory gave no agent.")
    except BaseException:
        holder.cancel()
        close_scope(scope)
        raise
    scope.background.clear()  # what a factory starts lasts as long as the agent
    exits.push_async_callback(release)
    return built.result()


@dataclass(frozen=True)
class PreparedAgent:
    """An arm that has been built and checked once. Each trial opens its own sandbox from it."""

    arm: Arm
    template: Graph
    """The agent as first built. It is drawn and inspected; trials run copies."""
    introspection: Introspection
    policy: ToolPolicy
    """Which of its tools really run."""
    make_input: MakeInput
    initial_store: TrialStore
    """The Store of which each trial starts with a copy."""
    serde: SerializerProtocol | None
    """The serializer of the agent's own saver, which knows its custom types."""
    deployed: Arm | None = None
    """The arm as given, where its agent is a RemoteGraph. `arm` and `template` then describe the local mirror."""
    thread: ThreadCopy | None = None
    """The real thread from which each trial's first session goes on."""
    private: PrivateText | None = None
    """What came from a real thread, and must not be recorded."""
    call: Call | None = None
    """How its author calls it. None where nothing shows that: it is then run async."""

    @classmethod
    async def of(cls, arm: Arm) -> Self:
        """Build and check the arm's agent, without calling a model.

        Raises an InputError if the agent cannot be isolated or talked to.
        """
        if is_remote(arm):
            return await cls._of_remote(arm)
        async with AsyncExitStack() as exits:  # a Store that the factory holds open is copied before it is closed
            graph, scope = await _build_template(arm, exits)
            return await cls._of_graph(arm, graph, scope)

    @classmethod
    async def _of_graph(cls, arm: Arm, graph: Graph, scope: Scope) -> Self:
        """Prepare an agent that runs in this process."""
        configurable = (arm.config or {}).get("configurable")
        introspection = introspect(graph, context=arm.context, config=configurable)
        _refuse_captured(introspection, graph.store if arm.store is None else arm.store)
        real_folders = {folder for folder in introspection.folders if not is_trials_own(scope, folder)}
        if real_folders:
            arm = await asyncio.to_thread(_with_workspace, arm, real_folders)
        source_store = _store_to_copy(arm, graph)
        check_reply_tool(arm.reply_tool, introspection.tools)
        policy = policy_for(arm, introspection)

        thread = None
        if arm.thread is not None:
            thread = await copy_thread(arm, graph, with_store=source_store is None)
            arm = _with_user_of(thread, arm)
        make_input = input_maker(arm, graph)

        store = thread.store if thread else None
        if source_store is not None:
            store = await copy_of(source_store, arm.store_namespaces)
        serde = graph.checkpointer.serde if isinstance(graph.checkpointer, BaseCheckpointSaver) else None
        prepared = cls(
            arm=arm,
            template=graph,
            introspection=introspection,
            make_input=make_input,
            policy=policy,
            initial_store=store or TrialStore(index=index_of(arm)),
            serde=serde,
            call=arm.call or call_of(graph),
        )
        if thread is None:
            return prepared
        return await prepared._starting_from(thread)

    @classmethod
    async def _of_remote(cls, arm: Arm) -> Self:
        """Prepare a deployed agent. Trials run its mirror, a local graph that passes each message to the server."""
        if arm.prompt_edits:
            raise InputError(
                f"{arm.name!r} is a deployed agent, whose prompts are on its server and out of the reach of "
                "`prompt_edits`. Pass the graph's local code, or deploy the edited prompt."
            )
        require_consent(arm)
        remote_thread = RemoteThread(arm)
        await remote_thread.check()
        mirror = remote_thread.mirror()
        # These settings describe the deployed graph. The mirror itself talks through plain messages.
        local = replace(arm, to_input=None, input=None, input_key=None, to_reply=None, reply_key=None, context=None)
        prepared = cls(
            arm=local,
            template=mirror,
            introspection=Introspection(),
            policy=ToolPolicy(None),
            make_input=input_maker(local, mirror),
            initial_store=TrialStore(),
            serde=None,
            deployed=arm,
        )
        if arm.thread is None:
            return prepared
        thread = await copy_thread(arm, mirror)
        return await prepared._starting_from(thread)

    async def _starting_from(self, thread: ThreadCopy) -> Self:
        """Return this agent with a real thread to go on from, and with the text of it that must stay private."""
        private = await asyncio.to_thread(PrivateText, thread.messages, thread.contents(), self.initial_store.records())
        return replace(self, thread=thread, private=private)

    @property
    def uses_files(self) -> bool:
        """Whether each trial needs a folder of its own."""
        return self.arm.workspace is not None or takes_memory(self.arm.agent)


async def scope_for(arm: Arm, store: TrialStore, folder: Folder | None, exits: AsyncExitStack) -> Scope:
    """Open a new scope over this memory. Its guards are in place until `exits` is closed."""
    workspace = None
    if arm.workspace is not None:
        workspace = await asyncio.to_thread(Path(arm.workspace).resolve)
    workdir = folder.path if folder else None
    scope = Scope(store, workspace, workdir, store.access_log)
    exits.callback(close_scope, scope)
    open_scope(scope)
    return scope


def _store_to_copy(arm: Arm, graph: Graph) -> BaseStore | None:
    """Return the user's Store from which trials start: the arm's, or else the one that the graph was compiled with."""
    if arm.store is not None:
        return arm.store
    if isinstance(graph.store, TrialStore):  # we gave it to the factory
        return None
    return graph.store


def _with_user_of(thread: ThreadCopy, arm: Arm) -> Arm:
    """Return the arm with the `user_id` that the real thread was last run with, unless it names one."""
    user = thread.heads[0].saved.metadata.get(USER_ID) if thread.heads else None
    if user is None or default_user(arm, None) is not None:
        return arm
    config = dict(arm.config or {})
    config["configurable"] = {**config.get("configurable", {}), USER_ID: user}
    return replace(arm, config=config)


def _with_workspace(arm: Arm, backend_folders: set[Path]) -> Arm:
    """Return the arm with a workspace that holds the real folders of its deepagents backends.

    An arm that names no workspace gets the outermost of them. A folder that is left outside is refused.
    """
    workspace = min(backend_folders) if arm.workspace is None else Path(arm.workspace).resolve()
    outside = [folder for folder in backend_folders if not folder.is_relative_to(workspace)]
    if outside:
        raise InputError(
            f"The agent has a backend on the real folder {min(outside)}, which is not inside the workspace "
            f"{workspace}, so a trial could change it. Name a `workspace` that holds it. {FOLDER_REMEDY}"
        )
    if arm.workspace is not None:
        return arm
    workspace_files(workspace)  # refuses one that is over the limit
    return replace(arm, workspace=workspace)


async def _build_template(arm: Arm, exits: AsyncExitStack) -> tuple[Graph, Scope]:
    """Return the arm's graph and an open scope. A factory is called on an empty memory that is then thrown away."""
    store = TrialStore()
    if not is_factory(arm.agent):
        graph = as_graph(arm.agent)
        scope = await scope_for(arm, store, None, exits)
        return graph, scope

    workspace = Path(arm.workspace) if arm.workspace else None
    folder = await asyncio.to_thread(Folder, workspace)
    memory = Memory(TrialSaver(), store, folder.path) if takes_memory(arm.agent) else None
    scope = await scope_for(arm, store, folder, exits)
    config = own_copy(turn_config(arm, None, str(uuid4()), None, folder.path))
    exits.push_async_callback(asyncio.to_thread, folder.remove)
    await guard_memory(scope, exits, test_memory=arm.test_memory)
    context = own_copy(arm.context)
    seconds = max(arm.turn_timeout, _FIRST_BUILD_SECONDS)
    try:
        graph = await build(
            arm.agent, scope, memory=memory, config=config, context=context, seconds=seconds, exits=exits
        )
    except IdentityEvalError:
        raise
    except Exception as error:
        raise InputError(f"The factory of {arm.name!r} failed: {describe(error)}") from error
    return graph, scope


def _refuse_captured(introspection: Introspection, copied_store: BaseStore | None) -> None:
    """Raise if a node holds a real Store, saver or RemoteGraph itself, where a trial's copy cannot take its place.

    A langmem object may keep `copied_store`, because the sandbox gives such an object the trial's copy of that Store.
    """
    captured: list[tuple[str, object]] = list(introspection.captured)
    for node, store in introspection.kept_stores:
        if store is not None and store is not copied_store:
            captured.append((node, store))

    for node, item in captured:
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
