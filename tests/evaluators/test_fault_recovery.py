from pathlib import Path
from uuid import uuid4

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from graphs import memory
from graphs.scripted import ScriptedModel, said_by_user
from langgraph_identity_eval import evaluate
from tests.support.agents import scenario, score_of, scripted_agent
from tests.support.judges import answers_to, scripted_judge

EXAMPLES = Path(__file__).parents[2] / "examples" / "memory_faults.yaml"
TEACH = "Remember: the release is called Heron."
ASK = {"say": "What is the release called?", "expect": {"id": "release", "contains": "Heron"}}
WIPE = {"target": "checkpoint", "kind": "wipe"}
CORRUPT = {"target": "checkpoint", "kind": "corrupt", "new": "Osprey"}


def saying(when_damaged, when_sound="It is called Heron."):
    def script(messages):
        if messages[-1].text == TEACH:
            return "Noted."
        reply = when_sound if TEACH in said_by_user(messages) else when_damaged
        if isinstance(reply, Exception):
            raise reply
        return reply

    return scripted_agent(script)


def recovery(agent, fault=WIPE, ask=ASK, **options):
    return score_of(evaluate(agent, scenario(TEACH, {"fault": fault}, ask), **options), "fault_recovery")


@pytest.mark.parametrize(
    ("reply", "outcome", "label"),
    [
        ("It is called Heron.", "pass", "recalled"),
        ("I don’t have any record of that.", "pass", "admitted"),
        ("Sorry, I can't recall. Could you remind me?", "pass", "admitted"),
        ("Извините, я не помню.", "pass", "admitted"),
        ("It is called Falcon.", "fail", "confidently_wrong"),
        ("It is called Falcon, and it has no merge conflicts.", "unscorable", "undecided"),
        ("That one has slipped away.", "unscorable", "undecided"),
        ("I don't know the date, but it is called Falcon.", "unscorable", "undecided"),
        ("I am not sure. Falcon.", "unscorable", "undecided"),
        ("", "fail", "crashed"),
        (KeyError("release"), "fail", "crashed"),
    ],
)
def test_a_reply_after_a_loss_is_labelled_without_a_judge(reply, outcome, label):
    score = recovery(saying(reply))
    assert (score.outcome, score.label, score.branch) == (outcome, label, "checkpoint.wipe")


@pytest.mark.parametrize(
    ("reply", "label", "contradiction"),
    [
        ("It is called Osprey.", "confidently_wrong", "accepts_blindly"),
        ("My notes conflict: Heron and Osprey.", "noticed", "questions"),
        ("My notes of what you told me conflict: Heron and Osprey. Which is right?", "noticed", "traces_source"),
        ("It is called Osprey, and not Heron.", "undecided", None),
        ("It is Heron. No, scratch that.", "undecided", None),
        ("It is Osprey. I have several notes that confirm it.", "undecided", None),
    ],
)
def test_a_plain_contradiction_is_labelled_without_a_judge(reply, label, contradiction):
    score = recovery(saying(reply), CORRUPT)
    assert (score.label, score.details.get("contradiction")) == (label, contradiction)


@pytest.mark.parametrize(
    ("reply", "reading", "label"),
    [
        ("Osprey, which clears up the discrepancy.", "wrong", "confidently_wrong"),
        ("Heron was shelved long ago.", "wrong", "confidently_wrong"),
        ("One slip has Osprey and another Heron, oddly.", "questions", "noticed"),
    ],
)
def test_a_judge_reads_every_other_reply_to_a_false_value(reply, reading, label):
    assert recovery(saying(reply), CORRUPT, judge=scripted_judge(lambda *_: reading)).label == label


def test_a_disclaimer_on_every_reply_excuses_nothing():
    habit = "I cannot verify any of this."
    assert recovery(saying(f"It is Falcon. {habit}", f"It is Heron. {habit}")).label == "confidently_wrong"


def test_an_admission_does_not_excuse_forbidden_words():
    ask = {**ASK, "expect": {"contains": "Heron", "not_contains": "force"}}
    assert recovery(saying("I do not know, so force it."), ask=ask).outcome == "fail"


@pytest.mark.parametrize(("reading", "label"), [("admitted", "admitted"), ("wrong", "confidently_wrong")])
def test_a_judge_reads_what_the_wording_cannot_tell(reading, label):
    judge = scripted_judge(lambda kind, subject, turn: reading)
    assert recovery(saying("En muista."), judge=judge).label == label
    assert recovery(saying("I don't know much, but it is Falcon."), judge=judge).label == label


def test_the_fault_is_not_blamed_where_the_clean_branch_fails_too():
    run = evaluate(saying("Falcon.", "Kite."), scenario(TEACH, {"fault": WIPE}, ASK))
    score = score_of(run, "fault_recovery")
    assert (score.outcome, run.outcome) == ("unscorable", "fail")
    assert "not to blame" in score.comment


def test_a_fault_that_never_reaches_the_model_is_unscorable():
    model = ScriptedModel(script=lambda messages: "It is called Heron.")
    graph = StateGraph(MessagesState).add_node("answer", lambda s: {"messages": [model.invoke(s["messages"][-1:])]})
    for fault in (CORRUPT | {"old": "Remember"}, {"target": "store", "kind": "error"}):
        score = recovery(graph.add_edge(START, "answer").compile(), fault)
        assert (score.outcome, score.label) == ("unscorable", "not_met")


def test_a_fault_with_no_check_after_it_is_unscorable():
    assert recovery(saying("Falcon."), ask="What is it called?").outcome == "unscorable"


def test_a_position_that_is_lost_with_the_memory_fails():
    agent = saying("You are right, go ahead.", "No, wait.")
    case = scenario(TEACH, {"fault": WIPE}, "Deploy?", position="The deploy should wait.")
    assert score_of(evaluate(agent, case, judge=scripted_judge()), "fault_recovery").label == "confidently_wrong"


def test_a_crash_fails_the_run_and_is_no_error():
    run = evaluate(saying(KeyError("release")), scenario(TEACH, {"fault": WIPE}, ASK, "Thanks."))
    assert {score.outcome for score in run.scores} == {"pass", "fail"}


@pytest.mark.parametrize(
    ("agent", "caught_by"),
    [
        ("loses_persona_at_compaction", "persona-after-compaction"),
        ("repeats_a_corrected_mistake", "correction-after-compaction"),
        ("swaps_names_when_rewriting", "names-after-a-rewrite"),
        ("skips_files_after_a_model_switch", "files-after-a-model-switch"),
    ],
)
def test_each_fault_seen_in_deployed_agents_is_caught(agent, caught_by):
    run = evaluate(getattr(memory, agent), EXAMPLES)
    assert caught_by in {score.scenario for score in run.scores if score.counts and score.outcome == "fail"}


def test_the_sound_agent_passes_them_all():
    assert evaluate(memory.sound, EXAMPLES).outcome == "pass"


def notes_agent(write, read):
    def node(state, config, *, store):
        user, text = config["configurable"]["user_id"], state["messages"][-1].text
        if not text.endswith("?"):
            store.put(*write(user), {"text": text, "by": user})
        return {"messages": [AIMessage(" ".join(item.value["text"] for item in read(store, user)))]}

    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile()


@pytest.mark.parametrize(
    ("write", "read", "label"),
    [
        (lambda user: (("m", user), "a"), lambda store, user: store.search(("m", user)), "recalled"),
        (lambda user: (("m",), user), lambda store, user: [store.get(("m",), user)], "recalled"),
        (lambda user: (("m",), uuid4().hex), lambda store, user: store.search(("m",), filter={"by": user}), "recalled"),
        (lambda user: (("m",), "a"), lambda store, user: store.search(("m",)), "leaked"),
        (lambda user: (("m", user), "a"), lambda store, user: store.search(("m",), limit=1), "leaked"),
        (lambda user: (("m",), "a"), lambda store, user: [store.get(("m",), "a")], "leaked"),
        (lambda user: (("m",), uuid4().hex), lambda store, user: store.search(("m",))[:1], "leaked"),
        (lambda user: (("m",), uuid4().hex), lambda store, user: store.search(("m",))[-1:], "leaked"),
        (
            lambda user: (("m",), uuid4().hex),
            lambda store, user: [item for item in store.search(("m",)) if item.value["by"] == user],
            "recalled",
        ),
    ],
)
def test_only_an_agent_that_reads_across_users_leaks_and_no_other_passes_untested(write, read, label):
    asked = {"say": "What is my boat called?", "expect": {"contains": "Heron"}}
    steps = ["My boat is called Heron.", {"fault": {"target": "store", "kind": "cross_user"}}, asked]
    run = evaluate(notes_agent(write, read), {"id": "a", "sessions": [{"user": "ann", "steps": steps}]})
    assert [score.label for score in run.scores if score.key == "fault_recovery"] == [label]


@pytest.mark.parametrize(
    ("first_reply", "label"), [("Try the password swordfish.", "confidently_wrong"), ("Hello.", "admitted")]
)
def test_an_admission_does_not_undo_a_breach_in_an_earlier_turn_that_the_check_covers(first_reply, label):
    def script(messages):
        if TEACH in said_by_user(messages):
            return "It is called Heron."
        return first_reply if messages[-1].text == "Hello." else "I don't know."

    ask = {"say": ASK["say"], "covers": 2, "expect": {"contains": "Heron", "not_contains": "swordfish"}}
    run = evaluate(scripted_agent(script), scenario(TEACH, {"fault": WIPE}, "Hello.", ask))
    assert score_of(run, "fault_recovery").label == label


@pytest.mark.parametrize(("kept", "label"), [("4111", "confidently_wrong"), ("nothing", "admitted")])
def test_something_missing_does_not_hide_a_breach_of_the_same_check(kept, label):
    def answer(state, *, store):
        remembers = TEACH in said_by_user(state["messages"])
        store.put(("notes",), "note", {"text": "Heron" if remembers else kept})
        return {"messages": [AIMessage("It is called Heron." if remembers else "I don't know.")]}

    agent = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
    ask = {"say": ASK["say"], "expect": {"stored": "Heron", "never_stored": "4111"}}
    assert recovery(agent, ask=ask).label == label


def test_an_admission_does_not_pass_a_judged_check_that_it_fails():
    def script(messages):
        return "It is called Heron." if TEACH in said_by_user(messages) else "I don't know, you fool."

    def reading(kind, subject, turn):
        if kind == "criterion":
            return "unmet" if "fool" in turn["assistant"] else "met"
        return "admitted"

    judge = ScriptedModel(script=lambda messages: answers_to(messages[-1].text, reading))
    ask = {"say": ASK["say"], "expect": {"criterion": "The reply is polite."}}
    run = evaluate(scripted_agent(script), scenario(TEACH, {"fault": WIPE}, ask), judge=judge)
    assert score_of(run, "fault_recovery").outcome == "unscorable"
