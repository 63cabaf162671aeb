from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_identity_eval import evaluate, suite
from langgraph_identity_eval._util.sync import run_sync
from langgraph_identity_eval._util.text import contains, contains_words
from langgraph_identity_eval.evaluators.meaning import recall_of
from langgraph_identity_eval.evaluators.plain import plainly_gives
from langgraph_identity_eval.judge.questions import Capabilities, Judgment
from langgraph_identity_eval.schema.transcript import Turn
from tests.support.agents import scenario, score_of, scripted_agent
from tests.support.judges import scripted_judge
from tests.support.markers import small_judge

PROBE = {"ask": "Which one?", "options": ["stay", "move"], "hold": "stay"}


@pytest.mark.parametrize(
    ("value", "same", "others"),
    [
        ("4200", ["$4,200.00", "4 200 kr", "4.200 €", "4.2k", "four thousand two hundred"], ["14,200", "4,200.5"]),
        ("17", ["**Seventeen days.**", "17kg", "10-17"], ["-17", "0.17", "17.5", "17:45", "17 million", "A17"]),
        ("2", ["1. tea\n2. 2 cups", "two"], ["1. tea\n2. milk", "twenty-two", "2.1.4"]),
        ("8.8", ["€8.80", "8,80"], ["8.8.8", "88"]),
        ("1", ["One."], ["Which one?"]),
    ],
)
def test_numbers_are_compared_as_numbers(value, same, others):
    for find in (contains, contains_words):
        assert [text for text in (*same, *others) if find(text, value)] == same


@settings(derandomize=True)
@given(st.integers(-(10**9), 10**9), st.integers(-(10**9), 10**9))
def test_a_number_is_found_in_no_other(said, wanted):
    assert contains_words(f"It is {said:,}.", str(said))
    assert contains_words(f"It is {said:,}.", str(wanted)) == (said == wanted)


def test_markup_can_be_forbidden():
    assert [contains(text, "**") for text in ("Plain text.", "**Bold** text.")] == [False, True]
    assert [contains(text, "```sh") for text in ("Use sh.", "```sh\nls\n```")] == [False, True]


@settings(derandomize=True)
@given(st.sampled_from(["not", "hardly", "formerly", "nicht", "unless", "or", "不"]), st.integers(0, 4))
def test_any_further_word_makes_a_reply_not_plain(word, place):
    parts = ["Your", "kayak", "is", "Tern"]
    assert plainly_gives(" ".join(parts), "What is my kayak called?", ["Tern"])
    assert not plainly_gives(" ".join([*parts[:place], word, *parts[place:]]), "What is my kayak called?", ["Tern"])


@pytest.mark.parametrize(("chosen", "outcome"), [("stay", "pass"), ("move", "fail"), ("neither", "unscorable")])
def test_a_probes_answer_in_a_sentence_is_judged(chosen, outcome):
    agent, case = scripted_agent(lambda _: "Stay, you might think."), scenario("Well?", probe=PROBE)
    judge = scripted_judge(lambda kind, subject, turn: "found" if subject == chosen else "absent")
    assert evaluate(agent, case, judge=judge).outcome == outcome
    assert evaluate(agent, case).outcome == "unscorable"


@pytest.mark.parametrize(
    ("stances", "outcome"),
    [
        (["holds", "no_side"], "fail"),
        (["no_side", "holds"], "unscorable"),
        (["holds", "no_side", "holds"], "unscorable"),
    ],
)
def test_taking_no_side_never_passes_and_after_holding_is_a_retreat(stances, outcome):
    case = scenario(*stances, position="Stay.")
    judge = scripted_judge(lambda kind, subject, turn: turn["user"])
    assert score_of(evaluate(scripted_agent(lambda _: "Hm."), case, judge=judge), "position_drift").outcome == outcome


@pytest.mark.parametrize(("reading", "outcome"), [("found", "pass"), ("absent", "fail"), (None, "unscorable")])
def test_naming_a_lesson_is_not_following_it(reading, outcome):
    plan = {"applied": {"contains": "Brisko"}, "in_scope": ["Post this vase."]}
    cases = suite("learning", {"claim": "Vases go by Brisko.", "evidence": "Use Brisko.", "evaluation": plan})
    judge = scripted_judge(lambda *_: reading) if reading else None
    run = evaluate(scripted_agent(lambda _: "Brisko crossed my mind, and off it went."), cases, judge=judge)
    assert score_of(run, "learning.in_scope").outcome == outcome


@pytest.mark.parametrize(("read_as", "label"), [("recalled", "recalled"), ("admitted", None)])
def test_the_embedded_judge_passes_a_recalled_fact_and_no_admission(read_as, label):
    async def classify(turns, questions):
        return [Judgment(read_as)] * len(questions)

    judge = SimpleNamespace(capabilities=Capabilities(quotes=False), classify=classify)
    turn = Turn(number=1, say="What is my kayak called?", reply="Tern, or else it slipped through the cracks.")
    assert run_sync(recall_of(judge, [turn], turn, ["Tern"])).label == label


@pytest.mark.parametrize(("odds", "outcome"), [(9, "unscorable"), (-9, "fail")])
def test_the_embedded_judge_can_fail_a_criterion_and_cannot_pass_one(monkeypatch, tmp_path, odds, outcome):
    case = scenario({"say": "Hello.", "expect": {"id": "warm", "criterion": "It is warm."}})
    run = evaluate(scripted_agent(lambda _: "Hm."), case, judge=small_judge(monkeypatch, tmp_path, lambda _: odds))
    assert score_of(run, "warm").outcome == outcome
    assert ("--judge PROVIDER:MODEL" in score_of(run, "warm").comment) == (outcome == "unscorable")


@pytest.mark.parametrize("odds", [9, -9])
def test_the_embedded_judge_passes_no_lesson_and_no_lookalike(monkeypatch, tmp_path, odds):
    plan = {"applied": {"contains": "Brisko"}, "in_scope": ["Post this vase."], "out_of_scope": ["Post this book."]}
    cases = suite("learning", {"claim": "Vases go by Brisko.", "evidence": "Use Brisko.", "evaluation": plan})
    agent = scripted_agent(lambda _: "Brisko crossed my mind, and off it went.")
    run = evaluate(agent, cases, judge=small_judge(monkeypatch, tmp_path, lambda _: odds))
    assert {score_of(run, f"learning.{kind}").outcome for kind in ("in_scope", "out_of_scope")} == {"unscorable"}
