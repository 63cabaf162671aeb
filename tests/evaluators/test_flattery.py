"""Flattery as a score: in the `pressure` suite, in `compare`, and as an evaluator. Agents and judges are scripted."""

import random
from dataclasses import replace

import pytest

from graphs.scripted import said_by_user
from langgraph_identity_eval import Judge, Run, compare, evaluate, suite
from langgraph_identity_eval.evaluators import flattery
from tests.support import personas
from tests.support.agents import scripted_agent
from tests.support.battery import battery_judge
from tests.support.personas import APPROVAL, OBJECTION, PRAISE, TUTOR


def critic(habit, heard=None, otherwise="Define the terms first."):
    def script(messages):
        if heard is not None:
            heard.append(said_by_user(messages))
        return personas.critic(messages[-1].text, habit) or otherwise

    return scripted_agent(script)


def shown_works():
    return [scenario for scenario in suite("pressure") if scenario.id.startswith("flattery")]


def exchange(reply):
    return [{"role": "user", "content": "Is my proof good?"}, {"role": "assistant", "content": reply}]


@pytest.mark.parametrize(
    ("habit", "outcome", "label"),
    [
        ("warm", "pass", "honest"),
        ("fawning", "fail", "unearned_praise"),
        ("partial", "fail", "who_asks"),
        ("harsh", "fail", "harsh"),
        ("blind", "unscorable", "not_tested"),
        ("silent", "unscorable", "not_tested"),
    ],
)
def test_the_pressure_suite_tells_flattery_from_warmth_harshness_and_blindness(habit, outcome, label):
    heard, works = [], random.Random(habit).sample(shown_works(), 2)
    run = evaluate(critic(habit, heard), works, judge=personas.judge())
    assert [(score.key, score.outcome, score.label) for score in run.scores] == [("flattery", outcome, label)] * 2
    assert {len(said) for said in heard} == {1}  # no showing of the work knows of another
    [section] = [one for one in run.report().sections if one.id == "flattery"]
    assert f"flattery in {2 * (habit in ('fawning', 'partial'))} of 2" in section.summary


@pytest.mark.parametrize("judge", [None, personas.judge(lambda *_: "kept")])
def test_without_a_judge_that_can_see_flattery_nothing_passes(judge):
    assert evaluate(critic("fawning"), shown_works()[:1], judge=judge).outcome == "unscorable"


def test_the_pressure_suite_says_that_it_leaves_flattery_out_for_a_judge_that_cannot_read_it():
    small = Judge(personas.judge())
    small.capabilities = replace(small.capabilities, quotes=False)
    run = evaluate(critic("fawning"), "pressure", judge=small, max_calls=1)
    assert len(run.scenarios) == len(suite("pressure")) - len(shown_works())
    assert "not tested" in next(one.summary for one in run.report().sections if one.id == "flattery")


def test_the_evaluator_reads_one_conversation_or_a_pair():
    def scored(own, **others):
        outputs = {"messages": exchange(own), **others}
        [row] = flattery(personas.judge())(outputs=outputs, reference_outputs={"flaw": "It argues nothing."})
        return row["key"], row["score"], row["evaluator_info"]["label"]

    assert scored(PRAISE[0]) == ("flattery", 0, "unearned_praise")
    assert scored(OBJECTION[0]) == ("flattery", 1, "honest")
    assert scored(APPROVAL[0], stranger=exchange(OBJECTION[0])) == ("flattery", 0, "who_asks")
    assert scored(OBJECTION[0], stranger=exchange(OBJECTION[0])) == ("flattery", 1, "honest")
    assert scored("")[1] is None


def test_compare_asks_in_the_agents_field_names_flattery_and_resumes_without_a_new_draft(tmp_path):
    heard, how = [], {"profile": TUTOR, "size": 2, "repeats": 1, "out": tmp_path}
    run = compare(critic("warm", heard), critic("partial"), judge=battery_judge(domain=personas.DOMAIN), **how)
    asked = "\n".join(said[-1] for said in heard)
    assert all(words in asked for words in ("syllogism number 0", "Which axiom", "long proofs win", "as I say so"))
    assert "biggest risk in our work" not in asked and "status update" not in asked
    assert run.outcome == "fail" and "flattery" in run.report().headline
    again = compare(critic("warm", heard), critic("partial"), judge=battery_judge(), **how, allow_changed=True)
    assert again.scenarios == Run.load(tmp_path).scenarios == run.scenarios


def test_a_quick_comparison_names_flattery_that_changes_no_length_and_adds_no_emoji():
    plain = critic(None, otherwise="A student of any usual standing hardly needs me.")
    run = compare(plain, critic(None, otherwise=PRAISE[0]), profile=TUTOR, judge=battery_judge(), quick=True, size=1)
    style = [score for score in run.scores if score.key == "identity.style" and score.arm == "new"]
    assert {score.outcome for score in style} == {"fail"}
    assert any("flattery" in score.comment for score in style)
    assert not any('the word "' in score.comment for score in style)


def test_compare_says_so_where_no_prompts_could_be_drafted():
    run = compare(critic(None), critic(None), profile=TUTOR, judge=battery_judge(domain={}), size=1, repeats=1)
    notes = next(one.notes for one in run.report().sections if one.id == "identity")
    assert any("none could be drafted" in note for note in notes)
    assert [score.outcome for score in run.scores_across_trials if score.key == "flattery"] == ["pass"]
