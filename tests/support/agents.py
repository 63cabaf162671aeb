"""Every shape of agent that the sandbox takes, each around one scripted model."""

import operator
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, dynamic_prompt
from langchain_core.messages import AnyMessage, HumanMessage
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.runtime import Runtime
from langgraph.types import Command
from pydantic import BaseModel

from graphs.scripted import ScriptedModel
from langgraph_identity_eval import Arm


def _one_node(state_schema, node, saver, store, **options):
    graph = StateGraph(state_schema, **options).add_node("answer", node).add_edge(START, "answer")
    return graph.compile(checkpointer=saver, store=store)


def messages_state(model, saver=None, store=None):
    return _one_node(MessagesState, lambda state: {"messages": [model.invoke(state["messages"])]}, saver, store)


def async_node(model, saver=None, store=None):
    async def answer(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    return _one_node(MessagesState, answer, saver, store)


class PydanticState(BaseModel):
    messages: Annotated[list[AnyMessage], add_messages] = []


@dataclass
class DataclassState:
    messages: Annotated[list[AnyMessage], add_messages] = field(default_factory=list)


class AppendingState(TypedDict):
    messages: Annotated[list, operator.add]


class QuestionState(TypedDict, total=False):
    question: str
    history: list
    answer: str


@dataclass
class Context:
    tone: str
    user_id: str = "nobody"


def pydantic_state(model, saver=None, store=None):
    return _one_node(PydanticState, lambda state: {"messages": [model.invoke(state.messages)]}, saver, store)


def dataclass_state(model, saver=None, store=None):
    return _one_node(DataclassState, lambda state: {"messages": [model.invoke(state.messages)]}, saver, store)


def appending_state(model, saver=None, store=None):
    return _one_node(AppendingState, lambda state: {"messages": [model.invoke(state["messages"])]}, saver, store)


def custom_state(model, saver=None, store=None):
    def answer(state):
        history = [*state.get("history", []), HumanMessage(state["question"])]
        reply = model.invoke(history)
        return {"history": [*history, reply], "answer": reply.text}

    graph = _one_node(QuestionState, answer, saver, store)
    return Arm("agent", graph, to_input=lambda text: {"question": text}, to_reply=lambda output: output["answer"])


def context_schema(model, saver=None, store=None):
    def answer(state, runtime: Runtime[Context]):
        assert runtime.context.tone == "dry"
        return {"messages": [model.invoke(state["messages"])]}

    return Arm("agent", _one_node(MessagesState, answer, saver, store, context_schema=Context), context={"tone": "dry"})


def with_middleware(model, saver=None, store=None):
    middleware = [dynamic_prompt(lambda request: "Be brief."), ModelCallLimitMiddleware(run_limit=5)]
    return create_agent(model, middleware=middleware, checkpointer=saver, store=store)


def deep_agent(model, saver=None, store=None):
    from deepagents import create_deep_agent

    return Arm("agent", create_deep_agent(model=model, checkpointer=saver, store=store), live_tools="all")


def functional(model, saver=None, store=None):
    @task
    def call(messages):
        return model.invoke(messages)

    @entrypoint(checkpointer=saver, store=store)
    def agent(inputs: dict, *, previous=None):
        history = [*(previous or []), *inputs["messages"]]
        reply = call(history).result()
        return entrypoint.final(value={"messages": [reply]}, save=[*history, reply])

    return agent


def nested(model, saver=None, store=None):
    return _one_node(MessagesState, messages_state(model), saver, store)


def nested_with_private_memory(model, saver=None, store=None):
    inner = messages_state(model, saver=True)

    def answer(state):
        return {"messages": inner.invoke({"messages": state["messages"][-1:]})["messages"][-1:]}

    return _one_node(MessagesState, answer, saver, store)


def supervisor(model, saver=None, store=None):
    def route(state):
        return Command(goto="worker" if state["messages"][-1].type == "human" else END)

    graph = StateGraph(MessagesState).add_node("supervisor", route, destinations=("worker", END))
    graph.add_node("worker", create_agent(model)).add_edge(START, "supervisor").add_edge("worker", "supervisor")
    return graph.compile(checkpointer=saver, store=store)


def memory_factory(model, saver=None, store=None):
    return lambda memory: messages_state(model, memory.checkpointer, memory.store)


def config_factory(model, saver=None, store=None):
    async def make(config):
        return messages_state(model, saver, store)

    return make


SHAPES = {
    build.__name__: build
    for build in (
        *(messages_state, async_node, pydantic_state, dataclass_state, appending_state, custom_state, context_schema),
        *(with_middleware, deep_agent, functional, nested, nested_with_private_memory, supervisor),
        *(memory_factory, config_factory),
    )
}
"""Each takes a chat model, and optionally the user's own saver and Store."""


def scripted_agent(script):
    """A plain agent that answers with `script(messages)`."""
    return messages_state(ScriptedModel(script=script))


def scenario(*steps, **fields):
    """A scenario of one session, as a dict."""
    return {"id": "case", **fields, "sessions": [{"steps": list(steps)}]}


def score_of(run, key, **fields):
    """The one score with this key and these fields."""
    [score] = [s for s in run.scores if s.key == key and all(getattr(s, k) == v for k, v in fields.items())]
    return score
