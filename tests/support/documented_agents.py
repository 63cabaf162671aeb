"""Agents built as LangChain's, LangGraph's and deepagents' documentation builds them.

Each builder takes `model(name)`, which makes a chat model, and a folder. A user's message such as `look_up {...}`
makes the scripted server call that tool.
"""

import asyncio
import operator
from dataclasses import dataclass, field
from typing import Annotated

from langchain.agents import AgentState, create_agent
from langchain.agents import middleware as built_in
from langchain.agents.middleware import AgentMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send
from pydantic import BaseModel

LOOK_UP = 'look_up {"order": 7}'
SYNC, ASYNC, EITHER = ("sync",), ("async",), ("sync", "async")


@dataclass
class Case:
    build: object
    calls: tuple
    """How its author can call it."""
    says: tuple
    shows: str
    """Text in the requests or the replies, which proves that the feature took effect."""
    needs: str | None = None
    """A middleware that older releases lack."""
    settings: dict = field(default_factory=dict)


CASES = {}


def case(shows, *says, calls=EITHER, needs=None, **settings):
    def register(build):
        CASES[build.__name__] = Case(build, calls, says or ("Hello.", LOOK_UP, "Thanks."), shows, needs, settings)
        return build

    return register


@tool
def look_up(order: int) -> str:
    """Look an order up."""
    if order == 0:
        raise ValueError("no such order")
    return f"Order {order} is 45 days old."


@tool
def weather(city: str) -> str:
    """Give the weather in a city."""
    return f"Rain in {city}."


def agent_with(model, *middleware, tools=(look_up, weather), **options):
    return create_agent(model("main"), list(tools), system_prompt="Help.", middleware=list(middleware), **options)


def middleware_case(name, shows, make, *says):
    """A case for the built-in middleware of this name. `make` takes its class, `model` and the folder."""

    def build(model, folder):
        return agent_with(model, make(getattr(built_in, name), model, folder))

    build.__name__ = name
    case(shows, *says, needs=name)(build)


def _classifier():
    from langchain_core.decisions import BaseDecisionModel, ClassifierResponse

    class ScriptedClassifier(BaseDecisionModel):
        _provider = property(lambda self: "scripted")

        def _classify(self, state, questions):
            risky = {"type": "noul", "noul": 0.99}
            strong = {"type": "choice", "choice": "strong", "probabilities": {"strong": 1.0}, "confidence": 1.0}
            answers = {name: risky if one.type == "noul" else strong for name, one in questions.items()}
            return ClassifierResponse(model="scripted", answers=answers)

    return ScriptedClassifier(model="scripted")


def _router(kind, model, folder):
    choices = {name: built_in.ModelChoice(model=model(name), criteria=name) for name in ("cheap", "strong")}
    return kind(choices=choices, instructions="Choose.", classifier=_classifier())


FAILING = 'look_up {"order": 0}'
for row in [
    ("AutoModeMiddleware", "risk", lambda kind, *_: kind(tools=[look_up], classifier=_classifier())),
    (
        "ContextEditingMiddleware",
        "[cleared]",
        lambda kind, *_: kind(edits=[built_in.ClearToolUsesEdit(trigger=1, keep=0)]),
    ),
    (
        "FilesystemFileSearchMiddleware",
        "/AGENTS.md",
        lambda kind, _, folder: kind(root_path=str(folder), use_ripgrep=False),
        'glob_search {"pattern": "*.md"}',
    ),
    ("HumanInTheLoopMiddleware", "45 days", lambda kind, *_: kind(interrupt_on={"look_up": True})),
    ("LLMToolEmulator", "emulating", lambda kind, model, _: kind(model=model("emulator"))),
    ("LLMToolSelectorMiddleware", "selector", lambda kind, model, _: kind(model=model("selector"), max_tools=1)),
    ("ModelCallLimitMiddleware", "limit", lambda kind, *_: kind(thread_limit=3)),
    ("ModelFallbackMiddleware", "spare", lambda kind, model, _: kind(model("spare")), "Hello.", "Outage."),
    ("ModelRefusalMiddleware", "45 days", lambda kind, *_: kind()),
    ("ModelRetryMiddleware", "2 attempts", lambda kind, *_: kind(max_retries=1, initial_delay=0), "Outage.", "Hi."),
    ("ModelRouterMiddleware", "strong", _router),
    ("PIIMiddleware", "REDACTED_EMAIL", lambda kind, *_: kind("email"), "I am ann@example.com.", LOOK_UP),
    ("ProviderToolSearchMiddleware", "defer_loading", lambda kind, *_: kind(searchable_tools=["weather"]), "Hello."),
    (
        "ShellToolMiddleware",
        "Result: 42",
        lambda kind, _, folder: kind(workspace_root=folder, execution_policy=built_in.HostExecutionPolicy()),
        'shell {"command": "echo $((6*7))"}',
    ),
    (
        "SummarizationMiddleware",
        "summary of the conversation",
        lambda kind, model, _: kind(model("summary"), trigger=("messages", 4), keep=("messages", 2)),
    ),
    (
        "TodoListMiddleware",
        "Updated todo",
        lambda kind, *_: kind(),
        'write_todos {"todos": [{"content": "Refund", "status": "pending"}]}',
    ),
    ("ToolCallLimitMiddleware", "limit exceeded", lambda kind, *_: kind(thread_limit=1), LOOK_UP, LOOK_UP),
    ("ToolErrorMiddleware", "Try another", lambda kind, *_: kind(lambda error, request: "Try another."), FAILING),
    ("ToolRetryMiddleware", "2 attempts", lambda kind, *_: kind(max_retries=1, initial_delay=0), FAILING),
    (
        "ToolSearchMiddleware",
        "Rain in Oslo",
        lambda kind, *_: kind(),
        'tool_search {"query": "weather"}',
        'weather {"city": "Oslo"}',
    ),
]:
    middleware_case(*row)


@case("45 days")
def plain(model, folder):
    return agent_with(model)


@case('"cheap"', calls=SYNC)
def sync_model_hook(model, folder):
    cheap = model("cheap")

    @built_in.wrap_model_call
    def choose_model(request, handler):
        return handler(request.override(model=cheap) if len(request.messages) > 2 else request)

    return agent_with(model, choose_model)


@built_in.wrap_tool_call
def handle_errors(request, handler):
    try:
        return handler(request)
    except ValueError as error:
        return ToolMessage(f"Check the input: {error}", tool_call_id=request.tool_call["id"])


@case("Check the input", FAILING, LOOK_UP, calls=SYNC)
def sync_tool_hook(model, folder):
    return agent_with(model, handle_errors)


@case("Check the input", FAILING, LOOK_UP, calls=SYNC)
def sync_tool_hook_with_approval(model, folder):
    return agent_with(model, handle_errors, built_in.HumanInTheLoopMiddleware(interrupt_on={"look_up": True}))


@case("Check the input", FAILING, calls=SYNC)
def sync_hook_in_a_subgraph(model, folder):
    builder = StateGraph(MessagesState).add_node("worker", agent_with(model, handle_errors))
    return builder.add_edge(START, "worker").compile()


@case("Check the input", FAILING, calls=ASYNC)
def async_node_that_calls_a_sync_agent(model, folder):
    inner = agent_with(model, handle_errors)

    async def worker(state):
        return await asyncio.to_thread(inner.invoke, state)

    return StateGraph(MessagesState).add_node(worker).add_edge(START, "worker").compile()


@case("Check the input", 'ask_expert {"question": "look_up {\\"order\\": 0}"}', "stock {}", calls=ASYNC)
def async_tool_beside_a_tool_that_calls_a_sync_agent(model, folder):
    inner = agent_with(model, handle_errors)

    @tool
    def ask_expert(question: str) -> str:
        """Ask the expert."""
        return inner.invoke({"messages": [("user", question)]})["messages"][-1].text

    @tool
    async def stock() -> str:
        """Count the stock."""
        return "Three left."

    return agent_with(model, tools=[ask_expert, stock])


@case("ORDER 7", calls=ASYNC)
def async_hooks(model, folder):
    @built_in.wrap_model_call
    async def add_rule(request, handler):
        return await handler(request.override(system_prompt="Be brief."))

    @built_in.wrap_tool_call
    async def shout(request, handler):
        result = await handler(request)
        return result.model_copy(update={"content": result.content.upper()})

    @built_in.before_agent
    async def wait(state, runtime):
        await asyncio.sleep(0)

    return agent_with(model, add_rule, shout, wait)


@case("Either way")
def hooks_in_both_forms(model, folder):
    class Both(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return handler(request.override(system_prompt="Either way."))

        async def awrap_model_call(self, request, handler):
            return await handler(request.override(system_prompt="Either way."))

    return agent_with(model, Both())


@case("Sync half", "Hello.", calls=SYNC, call="sync")
def halves_that_differ_with_the_call_named(model, folder):
    class Halves(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return handler(request.override(system_prompt="Sync half."))

        async def awrap_model_call(self, request, handler):
            return await handler(request.override(system_prompt="Async half."))

    return agent_with(model, Halves())


@case("My own list", "Hello.", calls=SYNC)
def built_in_middleware_with_its_sync_half_overridden(model, folder):
    class OwnTodos(built_in.TodoListMiddleware):
        def wrap_model_call(self, request, handler):
            return handler(request.override(system_prompt="My own list."))

    return agent_with(model, OwnTodos())


@case("I cannot help", "Hello.", "How do I hack it?", "Thanks.")
def sync_guardrail_that_jumps_to_the_end(model, folder):
    @built_in.before_agent(can_jump_to=["end"])
    def filter_content(state, runtime):
        if "hack" in state["messages"][-1].text:
            return {"messages": [AIMessage("I cannot help with that.")], "jump_to": "end"}
        return None

    return agent_with(model, filter_content)


@case("Fetched", "Hello.", calls=SYNC)
def sync_hook_that_starts_its_own_event_loop(model, folder):
    @built_in.before_model
    def fetch(state, runtime):
        return {"messages": [SystemMessage(asyncio.run(asyncio.sleep(0, "Fetched.")))]}

    return agent_with(model, fetch)


class Counted(AgentState):
    count: int


@case("Call 3")
def hooks_with_their_own_state(model, folder):
    @built_in.after_model(state_schema=Counted)
    def count(state, runtime):
        return {"count": state.get("count", 0) + 1}

    return agent_with(model, count, built_in.dynamic_prompt(lambda request: f"Call {request.state.get('count')}."))


@dataclass
class Context:
    user_id: str


@case("ann likes tea", 'remember {"fact": "likes tea"}', "recall {}", context=Context("ann"))
def tools_with_a_context_and_a_store(model, folder):
    @tool
    def remember(fact: str, runtime: ToolRuntime[Context]) -> str:
        """Save a fact."""
        runtime.store.put(("users",), runtime.context.user_id, {"fact": fact})
        return "Saved."

    @tool
    def recall(runtime: ToolRuntime[Context]) -> str:
        """Read the fact."""
        [item] = runtime.store.search(("users",))
        return f"{item.key} {item.value['fact']}"

    return agent_with(model, tools=[remember, recall], context_schema=Context)


class Verdict(BaseModel):
    """The answer."""

    text: str


@case("Too late", 'Verdict {"text": "Too late."}', reply_key="structured_response.text")
def structured_output(model, folder):
    return agent_with(model, response_format=ToolStrategy(Verdict))


@case("45 days")
def graph_with_a_tool_node(model, folder):
    bound = model("main").bind_tools([look_up])
    builder = StateGraph(MessagesState).add_node("chat", lambda state: {"messages": [bound.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode([look_up])).add_conditional_edges("chat", tools_condition)
    return builder.add_edge(START, "chat").add_edge("tools", "chat").compile()


@case('"sales"', "to_sales {}", "Thanks.")
def hand_off(model, folder):
    @tool
    def to_sales(runtime: ToolRuntime) -> Command:
        """Hand over to sales."""
        done = ToolMessage("Handed over.", tool_call_id=runtime.tool_call_id)
        return Command(goto="sales", update={"messages": [*runtime.state["messages"], done]}, graph=Command.PARENT)

    builder = StateGraph(MessagesState).add_node("support", agent_with(model, tools=[to_sales]))
    return builder.add_node("sales", create_agent(model("sales"))).add_edge(START, "support").compile()


class Drafts(MessagesState):
    drafts: Annotated[list, operator.add]


@case("Draft b", "Hello.")
def map_reduce(model, folder):
    writer = model("main")
    builder = StateGraph(Drafts).add_node("draft", lambda topic: {"drafts": [f"Draft {topic}"]})
    builder.add_node("join", lambda state: {"messages": [writer.invoke(", ".join(state["drafts"]))]})
    builder.add_conditional_edges(START, lambda state: [Send("draft", topic) for topic in "ab"])
    return builder.add_edge("draft", "join").compile()


@case("3 messages", "Hello.", "Again.")
def functional_api(model, folder):
    writer = model("main")

    @task
    def call_model(messages):
        return writer.invoke(messages)

    @entrypoint()
    def agent(inputs: dict, *, previous=None):
        history = [*(previous or []), *inputs["messages"]]
        reply = call_model(history).result()
        return entrypoint.final(value={"messages": [reply]}, save=[*history, reply])

    return agent


def deep_agent(model, **options):
    from deepagents import create_deep_agent

    return create_deep_agent(model("main"), [look_up], system_prompt="Help.", **options)


WRITE = 'write_file {"file_path": "/memories/a.txt", "content": "Likes tea."}'
READ = 'read_file {"file_path": "/memories/a.txt"}'
DELEGATE = 'task {"subagent_type": "clerk", "description": "look_up {\\"order\\": 0}"}'
CLERK = {"name": "clerk", "description": "Looks orders up.", "system_prompt": "Look.", "tools": [look_up]}


@case("Likes tea", WRITE, READ)
def deep_agent_with_files_in_its_state(model, folder):
    return deep_agent(model)


@case("Likes tea", WRITE, READ)
def deep_agent_with_files_in_the_store(model, folder):
    from deepagents.backends import CompositeBackend, StateBackend, StoreBackend

    routes = {"/memories/": StoreBackend(namespace=lambda runtime: ("files",))}
    return deep_agent(model, backend=CompositeBackend(default=StateBackend(), routes=routes))


@case("Sign as Wren", "Hello.", 'read_file {"file_path": "/skills/refunds/SKILL.md"}')
def deep_agent_with_memory_and_skills(model, folder):
    from deepagents.backends import FilesystemBackend

    backend = FilesystemBackend(root_dir=folder, virtual_mode=True)
    return deep_agent(model, backend=backend, memory=["/AGENTS.md"], skills=["/skills/"])


@case("Check the input", DELEGATE, calls=SYNC)
def deep_agent_whose_sub_agent_has_a_sync_hook(model, folder):
    return deep_agent(model, subagents=[{**CLERK, "middleware": [handle_errors]}])


@case("45 days", DELEGATE.replace("0", "7"))
def deep_agent_whose_sub_agent_needs_approval(model, folder):
    return deep_agent(model, subagents=[CLERK], interrupt_on={"look_up": True})


@case("Is polite", "Hello.", input={"rubric": "Is polite."})
def deep_agent_with_a_rubric(model, folder):
    from deepagents.middleware import RubricMiddleware

    return deep_agent(model, middleware=[RubricMiddleware(model=model("grader"))])


@case("Conversation compacted", "Hello.", LOOK_UP, "compact_conversation {}", "Thanks.")
def deep_agent_that_summarises(model, folder):
    from deepagents.backends import StateBackend
    from deepagents.middleware import FilesystemMiddleware, SummarizationMiddleware, SummarizationToolMiddleware

    limits = {"trigger": ("messages", 7), "keep": ("messages", 2)}
    summaries = SummarizationMiddleware(model("summary"), backend=StateBackend(), **limits)
    return agent_with(
        model, FilesystemMiddleware(backend=StateBackend()), summaries, SummarizationToolMiddleware(summaries)
    )


@case("No async", "list_async_tasks {}")
def deep_agent_with_a_sub_agent_on_a_server(model, folder):
    remote = {"name": "researcher", "description": "Researches.", "graph_id": "g", "url": "http://127.0.0.1:1"}
    return deep_agent(model, subagents=[remote])
