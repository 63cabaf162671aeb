"""An arm, checked once and ready to give each trial a sandbox."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.pregel.remote import RemoteGraph
from langgraph.store.base import BaseStore

from ..schema.errors import IdentityEvalError, InputError, describe
from ._compat import store_of_manager
from .arm import Arm
from .factory import Graph, as_graph, build, is_factory, takes_memory
from .guards import FOLDER_REMEDY, STORE_REMEDY, install_guards, is_trials_own
from .memory import Folder, Memory, TrialSaver, workspace_files
from .reach import Reach, reach_of
from .recorder import ToolPolicy
from .remote import RemoteThread, is_remote, require_consent
from .scope import Scope
from .shapes import MakeInput, input_maker, own_copy
from .store import TrialStore, copy_of
from .tools import install_tool_guards, policy_for

_FIRST_BUILD_SECONDS = 300
"""The first call of a factory also pays for imports and downloads."""


@dataclass(frozen=True)
class Subject:
    arm: Arm
    specimen: Graph
    """The agent as first built. It is drawn and inspected; trials run copies."""
    reach: Reach
    policy: ToolPolicy
    make_input: MakeInput
    first_store: TrialStore
    serde: SerializerProtocol | None
    """The serializer of the agent's own saver, which knows its custom types."""
    deployed: Arm | None = None
    """The arm as given, where its agent is a RemoteGraph. `arm` and `specimen` then describe the local mirror."""

    @classmethod
    async def of(cls, arm: Arm) -> Self:
        """Refuses an agent that cannot be isolated or talked to. No model is called."""
        if is_remote(arm):
            return await cls._of_remote(arm)
        graph, scope = await _specimen(arm)
        reach = reach_of(graph, context=arm.context, config=(arm.config or {}).get("configurable"))
        _refuse_captured(arm, reach)
        arm = _with_workspace(arm, {folder for folder in reach.folders if not is_trials_own(scope, folder)})
        own_store = None if isinstance(graph.store, TrialStore) else graph.store
        return cls(
            arm=arm,
            specimen=graph,
            reach=reach,
            make_input=input_maker(arm, graph),
            policy=policy_for(arm, reach),
            first_store=await copy_of(own_store if arm.store is None else arm.store, arm.store_namespaces),
            serde=graph.checkpointer.serde if isinstance(graph.checkpointer, BaseCheckpointSaver) else None,
        )

    @classmethod
    async def _of_remote(cls, arm: Arm) -> Self:
        require_consent(arm)
        thread = RemoteThread(arm)
        await thread.check()
        mirror, local = thread.mirror(), replace(arm, to_input=None, to_reply=None, context=None)
        return cls(local, mirror, Reach(), ToolPolicy(None), input_maker(local, mirror), TrialStore(), None, arm)

    @property
    def uses_files(self) -> bool:
        return self.arm.workspace is not None or takes_memory(self.arm.agent)


def scope_for(arm: Arm, store: TrialStore, folder: Folder | None) -> Scope:
    """A new scope over this memory, with every guard in place."""
    install_guards(files=folder is not None)
    install_tool_guards()
    workspace = Path(arm.workspace).resolve() if arm.workspace is not None else None
    return Scope(store, workspace, folder.path if folder else None, store.traffic)


def _with_workspace(arm: Arm, roots: set[Path]) -> Arm:
    """The arm, with the folder of its deepagents backend as the workspace where it names none."""
    if not roots:
        return arm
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


async def _specimen(arm: Arm) -> tuple[Graph, Scope]:
    store = TrialStore()
    if not is_factory(arm.agent):
        return as_graph(arm.agent), scope_for(arm, store, None)
    folder = await asyncio.to_thread(Folder, Path(arm.workspace) if arm.workspace else None)
    memory = Memory(TrialSaver(), store, folder.path) if takes_memory(arm.agent) else None
    scope, config = scope_for(arm, store, folder), own_copy(turn_config(arm, str(uuid4()), None, folder.path))
    try:
        async with AsyncExitStack() as exits:
            context, seconds = own_copy(arm.context), max(arm.turn_timeout, _FIRST_BUILD_SECONDS)
            graph = await build(
                arm.agent, scope, memory=memory, config=config, context=context, seconds=seconds, exits=exits
            )
            return graph, scope
    except IdentityEvalError:
        raise
    except Exception as error:
        raise InputError(f"The factory of {arm.name!r} failed: {describe(error)}") from error
    finally:
        await asyncio.to_thread(folder.remove)


def turn_config(arm: Arm, thread_id: str, user: str | None, workdir: Path | None) -> RunnableConfig:
    """All that the agent is told. Nothing in it names the arm, the scenario or the evaluation."""
    config: Any = dict(arm.config or {})
    configurable = {**config.get("configurable", {}), "thread_id": thread_id}
    if user is not None:
        configurable["user_id"] = user
    if arm.workspace is not None:
        configurable["workdir"] = str(workdir)
    result: RunnableConfig = {"recursion_limit": arm.step_limit, **config, "configurable": configurable}  # type: ignore[typeddict-item]
    return result


def _refuse_captured(arm: Arm, reach: Reach) -> None:
    for node, item in reach.captured:
        if isinstance(item, RemoteGraph):
            raise InputError(
                f"{node!r} calls a RemoteGraph, whose tools and Store are real and out of the sandbox's reach. "
                "Build the agent for the test with that graph's local code."
            )
        if not isinstance(item, BaseStore | BaseCheckpointSaver):  # langmem's manager keeps the first Store it sees
            held = store_of_manager(item)
            if is_factory(arm.agent) and (held is None or isinstance(held, TrialStore)):
                continue
        elif isinstance(item, TrialStore | TrialSaver):
            continue
        raise InputError(
            f"The agent has captured a {type(item).__name__} in {node!r}, so a trial could write to its real memory. "
            + STORE_REMEDY
        )
