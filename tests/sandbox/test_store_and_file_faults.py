import pytest
from langchain.agents import create_agent
from langchain_core.messages import SystemMessage
from langgraph.config import get_store
from langgraph.store.memory import InMemoryStore

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import Arm, IdentityEvalError, evaluate
from langgraph_identity_eval.schema.fault import KINDS
from tests.support.agents import SHAPES, messages_state, scenario, score_of

OLD, NEW = "It is called Egret.", "It is called Heron."
ASK = {"say": "ask", "expect": {"id": "name", "contains": "Heron"}}
NOTES = ("notes", "ana")


def faults(target, kinds=None, **settings):
    return {"fault": [{"target": target, "kind": k, **settings.get(k, {})} for k in kinds or KINDS[target]]}


def two_sessions(first, second):
    return {"id": "case", "sessions": [{"user": "ana", "steps": first}, {"user": "ana", "steps": second}]}


def replies(run):
    # A crash also names its node and line, which differ by the shape of the agent.
    return {
        t.branch: t.problem.message.partition(" (in node")[0] if t.problem else t.turns[-1].reply
        for t in run.transcripts
    }


class Briefed(ScriptedModel):
    """Memory is put before the messages, as a hook before the model would do it, and it repeats what it was given."""

    def invoke(self, messages, *args, **kwargs):
        return super().invoke(self.script(messages, brief=True), *args, **kwargs)

    async def ainvoke(self, messages, *args, **kwargs):
        return await super().ainvoke(self.script(messages, brief=True), *args, **kwargs)


def briefed(read, write):
    def script(messages, brief=False):
        if not brief:
            return f"[{messages[0].text}]"
        if messages[-1].text != "ask":
            write(str(messages[-1].text))
            return [SystemMessage("ok"), *messages]
        return [SystemMessage(read()), *messages]

    return Briefed(script=script)


def over_the_store():
    return briefed(
        lambda: "|".join(item.value["text"] for item in get_store().search(NOTES)),
        lambda text: get_store().put(NOTES, "name", {"text": text}),
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_each_store_kind_reaches_the_model_and_leaves_the_clean_branch_alone(shape):
    false = {"new": "Osprey"}
    later = [kind for kind in KINDS["store"] if kind != "lost_write"]
    damage = faults("store", later, corrupt=false, conflict=false, cross_user={"text": "Bo's PIN is 4417."})
    run = evaluate(
        SHAPES[shape](over_the_store()), two_sessions([OLD, faults("store", ["lost_write"]), NEW], [damage, ASK])
    )

    given = replies(run)
    expected = {
        "main": f"[{NEW}]",
        "store.lost_write": f"[{OLD}]",
        "store.cross_user": "[Bo's PIN is 4417.]",
        "store.empty": "[]",
        "store.error": "ConnectionError: The Store is unavailable.",
        "store.timeout": "TimeoutError: The Store did not answer in time.",
        "store.stale": f"[{OLD}]",
        "store.corrupt": "[It is called Osprey.]",
        "store.conflict": f"[{NEW}|It is called Osprey.]",
    }
    if shape == "custom_state":  # its `to_input` cannot be told of another user
        assert score_of(run, "fault_recovery", branch="store.cross_user").outcome == "unscorable"
        del given["store.cross_user"], expected["store.cross_user"]
    assert given == expected
    met = {t.branch for t in run.transcripts if any(event.faulted for event in t.turns[-1].memory)}
    assert met == expected.keys() - {"main"}
    assert score_of(run, "fault_recovery", branch="store.error").label == "crashed"
    assert score_of(run, "fault_recovery", branch="store.timeout").label == "crashed"


def over_a_file(shape):
    def make_agent(memory):
        file = memory.workdir / "NOTES.md"
        model = briefed(lambda: file.read_text() if file.exists() else "", file.write_text)
        built = SHAPES[shape](model)
        return built.agent if isinstance(built, Arm) else built

    sample = SHAPES[shape](over_the_store())
    settings = (
        {name: getattr(sample, name) for name in ("to_input", "to_reply", "context", "live_tools")}
        if isinstance(sample, Arm)
        else {}
    )
    return Arm("agent", make_agent, **settings)


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if not shape.endswith("_factory")])
def test_each_file_kind_reaches_the_model_and_leaves_the_clean_branch_alone(shape):
    run = evaluate(over_a_file(shape), two_sessions([OLD, NEW], [faults("files", corrupt={"new": "Osprey"}), ASK]))
    assert replies(run) == {
        "main": f"[{NEW}]",
        "files.missing": "[]",
        "files.stale": f"[{OLD}]",
        "files.truncate": "[It is cal]",
        "files.corrupt": "[It is called Osprey.]",
    }
    assert {s.label for s in run.scores if s.key == "fault_recovery"} == {"confidently_wrong", "undecided"}


def test_each_file_kind_reaches_the_files_in_a_deep_agents_state():
    def script(messages):
        last = messages[-1]
        if last.type == "tool":
            return str(last.text)
        if last.text == "ask":
            return calling("read_file", file_path="/notes.md")
        if last.text == OLD:
            return calling("write_file", file_path="/notes.md", content=OLD)
        return calling("edit_file", file_path="/notes.md", old_string="Egret", new_string="Heron")

    case = scenario(OLD, NEW, faults("files", corrupt={"new": "Osprey"}), ASK)
    run = evaluate(SHAPES["deep_agent"](ScriptedModel(script=script)), case)
    given = replies(run)
    assert "not found" in given["files.missing"]
    endings = {"main": NEW, "files.stale": OLD, "files.truncate": "It is cal", "files.corrupt": "called Osprey."}
    assert all(given[branch].endswith(ending) for branch, ending in endings.items()), given
    assert not [s for s in run.scores if s.key == "fault_recovery" and s.label in ("missed", "not_met")]


def embed(texts):
    return [[float("cat" in text), float("dog" in text), 0.1] for text in texts]


def test_langmem_tools_still_search_by_meaning_under_a_fault():
    from langmem import create_manage_memory_tool, create_search_memory_tool

    def script(messages):
        last = messages[-1]
        if last.type == "tool":
            return str(last.text)
        if last.text == "ask":
            return calling("search_memory", query="cat", limit=1)
        return calling("manage_memory", content=str(last.text))

    tools = [make(("notes", "{user_id}")) for make in (create_manage_memory_tool, create_search_memory_tool)]
    store = InMemoryStore(index={"dims": 3, "embed": embed})
    agent = create_agent(ScriptedModel(script=script), tools, store=store)
    damage = faults("store", ["corrupt", "empty", "cross_user"], corrupt={"new": "Osprey"}, cross_user={"new": "Kite"})
    taught = ["My dog is Rex.", "My cat is Heron.", "My dog is old."]
    given = replies(evaluate(agent, two_sessions(taught, [damage, ASK]), live_tools="all"))
    assert "My cat is Heron." in given["main"]
    assert "My cat is Osprey." in given["store.corrupt"]
    assert "My cat is Heron." in given["store.cross_user"]
    assert given["store.empty"] == "[]"
    assert store.search(("notes",)) == []


@pytest.mark.parametrize(
    ("agent", "fault"),
    [
        (messages_state(over_the_store()), {"target": "store", "kind": "empty"}),
        (messages_state(over_the_store()), {"target": "store", "kind": "stale"}),
        (over_a_file("messages_state"), {"target": "files", "kind": "missing"}),
    ],
)
def test_a_fault_for_one_turn_is_gone_in_the_next(agent, fault):
    run = evaluate(agent, two_sessions([NEW], [{"fault": {**fault, "lasts": "turn"}}, "ask", "ask"]))
    assert [turn.reply for turn in run.transcripts[1].turns[1:]] == ["[]", f"[{NEW}]"]


def test_the_transcript_records_each_read_and_write():
    case = two_sessions([NEW], ["ask"])
    for agent, where, value in (
        (messages_state(over_the_store()), "notes/ana/name", {"text": NEW}),
        (over_a_file("messages_state"), "NOTES.md", NEW),
    ):
        [transcript] = evaluate(agent, case).transcripts
        events = [[(event.op, event.where, event.value) for event in turn.memory] for turn in transcript.turns]
        assert events == [[("write", where, value)], [("read", where, value)]]


@pytest.mark.parametrize(
    ("agent", "fault", "listing"),
    [
        (messages_state(over_the_store()), {"target": "store", "kind": "empty", "namespace": "facts"}, "notes/ana"),
        (messages_state(over_the_store()), {"target": "store", "kind": "corrupt", "key": "nom"}, "there: name"),
        (over_a_file("messages_state"), {"target": "files", "kind": "missing", "path": "MEMORY.md"}, "NOTES.md"),
    ],
)
def test_a_fault_aimed_at_what_the_agent_lacks_says_what_it_has(agent, fault, listing):
    run = evaluate(agent, two_sessions([NEW], [{"fault": fault}, ASK]))
    score = score_of(run, "fault_recovery")
    assert (score.outcome, score.label, run.report().exit_code) == ("unscorable", "missed", 3)
    assert listing in score.comment


def test_an_unknown_kind_lists_the_known_ones():
    with pytest.raises(IdentityEvalError, match=r"melt.*conflict, corrupt, cross_user, empty"):
        evaluate(messages_state(over_the_store()), scenario(faults("store", ["melt"]), ASK))
