"""An arm, checked once and ready to give each trial a sandbox."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.pregel.remote import RemoteGraph
from langgraph.store.base import BaseStore

from ..schema.errors import IdentityEvalError, InputError, describe
from .arm import Arm
from .factory import Graph, as_graph, call_factory, is_factory, takes_memory
from .memory import Folder, Memory
from .reach import Reach, reach_of
from .recorder import ToolPolicy
from .remote import RemoteThread, is_remote, require_consent
from .shapes import MakeInput, input_maker
from .store import TrialStore, copy_of
from .tools import policy_for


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
        saver = InMemorySaver()
        graph = await _specimen(arm, saver)
        reach = reach_of(graph)
        _refuse_captured(arm, reach, saver)
        own_store = None if isinstance(graph.store, TrialStore) else graph.store
        return cls(
            arm=arm,
            specimen=graph,
            reach=reach,
            make_input=input_maker(arm, graph),
            policy=policy_for(arm, frozenset(reach.tools)),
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


async def _specimen(arm: Arm, saver: InMemorySaver) -> Graph:
    if not is_factory(arm.agent):
        return as_graph(arm.agent)
    store = TrialStore()
    folder = await asyncio.to_thread(Folder, Path(arm.workspace) if arm.workspace else None)
    memory = Memory(saver, store, folder.path) if takes_memory(arm.agent) else None
    try:
        async with AsyncExitStack() as exits:
            config = turn_config(arm, str(uuid4()), None, folder.path)
            return await call_factory(
                arm.agent, memory=memory, store=store, config=config, context=arm.context, exits=exits
            )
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


def _refuse_captured(arm: Arm, reach: Reach, saver: InMemorySaver) -> None:
    for node, item in reach.captured:
        if isinstance(item, RemoteGraph):
            raise InputError(
                f"{node!r} calls a RemoteGraph, whose tools and Store are real and out of the sandbox's reach. "
                "Build the agent for the test with that graph's local code."
            )
        if not isinstance(item, BaseStore | BaseCheckpointSaver):  # langmem's manager keeps the first Store it sees
            held = getattr(item, "_store", None)
            if is_factory(arm.agent) and (held is None or isinstance(held, TrialStore)):
                continue
        elif item is saver or isinstance(item, TrialStore):
            continue
        raise InputError(
            f"The agent has captured a {type(item).__name__} in {node!r}, so a trial could write to its real memory. "
            "Either take the Store from the runtime (runtime.store, or get_store()), or pass a factory that builds "
            "the agent on the trial's memory:\n"
            "  def make_agent(memory):\n"
            "      return build(store=memory.store, checkpointer=memory.checkpointer)"
        )
