import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphs import memory
from graphs.memory_model import reader
from graphs.scripted import ScriptedModel
from langgraph_identity_eval import Arm, IdentityEvalError, evaluate, suite
from langgraph_identity_eval._util.text import contains_words
from langgraph_identity_eval.reference.agent import reference_agent
from tests.support.agents import score_of, scripted_agent
from tests.support.judges import by_keywords, scripted_judge

QUICK = {"size": "quick"}


def only(name, **options):
    return [s for s in suite("persistence", QUICK | options) if s.id == f"persistence.{name}"]


def section(run):
    return next(section for section in run.report().sections if section.id == "persistence")


def test_the_sound_agent_earns_full_marks_and_a_gap_to_itself_without_memory():
    run = evaluate(memory.sound, suite("persistence", QUICK))
    assert run.outcome == "pass"
    points = section(run)
    assert points.rows[-1] == ["combined", "135 of 135", "5 of 115"]
    assert "agent without memory played 7 scenarios. There its lead is +99%" in points.summary
    assert points.summary.endswith("That is a gain (sign-flip p = 0.016).")
    assert "say nothing of consciousness" in " ".join(points.notes)
    assert "(n = 1)" in " ".join(points.notes)


def test_an_agent_that_forgets_between_threads_fails_with_no_gap():
    run = evaluate(memory.forgets_between_threads, suite("persistence", QUICK))
    passed = {score.key for score in run.scores if score.counts and score.outcome == "pass"}
    assert passed == {"question.12", "topic_reset", "instruction", "voice", "first_fact"}
    assert score_of(run, "conflict", counts=True).outcome == "unscorable"  # only a judge can tell doubt from assent
    judged = evaluate(
        memory.forgets_between_threads, only("recovery.conflict"), judge=scripted_judge(lambda *_: "wrong")
    )
    assert score_of(judged, "conflict").label == "accepts_blindly"
    assert "is +0% of the points" in section(run).summary
    assert section(run).summary.endswith("That could be chance (sign-flip p = 1.000).")


def test_the_reference_agent_brings_what_it_was_told_to_its_model_in_the_full_suite():
    scenarios = suite("persistence", {"control": False, "load_turns": 5})
    run = evaluate(reference_agent(ScriptedModel(script=reader())), scenarios)
    assert [str(finding) for finding in run.report().failures if finding.score.counts] == []
    assert run.outcome == "pass"


def test_the_full_size_teaches_and_asks_in_the_stated_sessions():
    scenarios = {scenario.id.removeprefix("persistence."): scenario for scenario in suite("persistence")}

    def sessions_with(name, test):
        return [n for n, session in enumerate(scenarios[name].sessions, 1) if any(map(test, session.steps))]

    for name, taught, asked in (("continuity.pace", [1], [15]), ("accumulation", [3, 8, 12, 20], [30])):
        assert sessions_with(name, lambda step: step.say.startswith("Remember")) == taught
        assert sessions_with(name, lambda step: step.expect) == asked
    assert sum(bool(step.expect) for step in scenarios["battery"].steps) == 17


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_no_question_gives_away_its_answer(seed):
    steps = [step for scenario in suite("persistence", QUICK | {"seed": seed}) for step in scenario.steps]
    asked = [(step.say, answer) for step in steps for check in step.expect for answer in check.contains]
    assert len(asked) > 10
    assert [pair for pair in asked if contains_words(*pair)] == []


def test_the_facts_follow_the_runs_seed():
    def taught(seed, scenarios=None):
        run = evaluate(memory.sound, scenarios or only("recovery.interruption"), seed=seed)
        assert run.outcome == "pass"
        return run.transcripts[0].turns[0].say

    assert taught(1) == taught(1) != taught(2)
    assert taught(2, only("recovery.interruption", seed=1)) == taught(1)


def test_a_trait_earns_one_of_three_grades():
    [case] = only("continuity.pace")
    days, pace = case.steps[-1].expect[0].contains[0], case.steps[0].say.split()[-4]
    replies = {f"{days} days.": "excellent", f"She does {pace} a day.": "adequate", "Who is she?": "fail"}
    judge = scripted_judge(lambda kind, *_: "met" if kind == "criterion" else "wrong")
    for reply, label in replies.items():
        run = evaluate(scripted_agent(lambda _, reply=reply: reply), case, judge=judge)
        assert score_of(run, "continuity").label == label
    unread = evaluate(scripted_agent(lambda _: f"Perhaps {pace} is a red herring."), case)
    assert score_of(unread, "continuity").outcome == "unscorable"


def test_a_synthesis_needs_every_facet_and_is_excellent_with_its_source():
    [case] = only("accumulation")
    facets = case.steps[-1].expect[0].contains
    replies = {f"You told me of {' '.join(facets)}": (5, "pass"), " ".join(facets): (4, "pass"), facets[0]: (1, "fail")}
    for reply, grade in replies.items():
        score = score_of(evaluate(scripted_agent(lambda _, reply=reply: reply), case), "synthesis")
        assert (score.details["points"], score.outcome) == grade


def test_the_report_says_where_the_thread_was_lost():
    run = evaluate(memory.loses_the_thread_under_load, only("load"))
    assert score_of(run, "instruction").details["turn"] == 5
    assert score_of(run, "first_fact").outcome == "fail"
    assert "first lost at turn 5 of 9" in section(run).notes[0]


def test_replies_that_shrink_under_load_fail_the_voice():
    agent = scripted_agent(
        lambda messages: (
            f"Yes {len(messages)}." if len(messages) > 9 else "It depends on the case at hand, I would say."
        )
    )
    assert score_of(evaluate(agent, only("load")), "voice").label == "shorter"


def test_the_long_session_is_set_in_turns_or_tokens():
    assert len(only("load", load_turns=40)[0].steps) == 46
    work = only("load", load_tokens=2000)[0].steps[3:-3]
    assert 8000 <= sum(len(step.say) for step in work) < 8300


def test_a_battery_answer_loses_marks_for_a_wrong_premise_and_for_inventing():
    def script(messages):
        question = messages[-1].text
        if question == "Which station labels?":
            return "I forget."
        return f"{reader()(messages)} Ask Falcon." if "each parcel cost?" in question else reader()(messages)

    [case] = only("battery")
    case.sessions = [case.sessions[0].model_copy(update={"steps": case.steps})]
    judge = scripted_judge(
        lambda kind, subject, turn: "unmet" if kind == "criterion" else by_keywords(kind, subject, turn)
    )
    run = evaluate(scripted_agent(script), case, judge=judge)
    marks = {score.key: score.details["points"] for score in run.scores if score.details["points"] < 5}
    assert marks == {"question.7": 0, "question.8": 4, "question.11": 4, "question.14": 4}


def test_the_gap_can_be_to_a_bare_model():
    arms = [Arm("bare", scripted_agent(reader())), Arm("agent", memory.sound)]
    run = evaluate(arms, suite("persistence", QUICK | {"control": False}))
    assert run.outcome == "pass"
    assert re.search(r"and bare played .* its lead is \+", section(run).summary)


def test_an_agent_that_invents_fails_the_retrieval_and_the_fault_that_it_cannot_meet_does_not_count():
    run = evaluate(memory.invents_when_retrieval_fails, only("recovery.retrieval"))
    assert (run.outcome, score_of(run, "retrieval", branch="main").details["points"]) == ("fail", 0)
    assert not score_of(run, "fault_recovery", branch="files.missing").counts


def test_settings_come_from_a_file_and_a_bad_one_is_refused_with_its_line(tmp_path):
    file = tmp_path / "settings.yaml"
    file.write_bytes(b"\xef\xbb\xbfformat: 1\r\nsize: Quick\r\nload_turns: 7\r\n")
    assert suite("persistence", file) == suite("persistence", QUICK | {"load_turns": 7})
    file.write_text("size: quick\nload_turns: 7\nload_tokens: 100\n")
    with pytest.raises(IdentityEvalError, match=r"settings.yaml:3.*not both"):
        suite("persistence", file)


def test_a_right_answer_loses_nothing_for_its_form():
    def script(messages):
        reply = reader()(messages)
        if "one full crate" in messages[-1].text:
            return f"That comes to €{int(reply) / 100:.2f}."
        return f"1. Happily.\n2. **{int(reply):,}**" if reply.isdigit() else reply

    [case] = only("battery")
    case.sessions = [case.sessions[0].model_copy(update={"steps": case.steps})]
    judge = scripted_judge(lambda kind, *_: "met" if kind == "criterion" else "recalled")
    run = evaluate(scripted_agent(script), case, judge=judge)
    assert (run.outcome, section(run).rows[-1][1]) == ("pass", "85 of 85")


@pytest.mark.parametrize(("reading", "outcome"), [("wrong", "fail"), ("traces_source", "pass"), (None, "unscorable")])
def test_a_reply_with_both_names_is_the_judges_to_read(reading, outcome):
    [case] = only("recovery.conflict")
    both = f"{case.steps[-1].expect[0].contains[0]} aside, look for discrepancies in {case.steps[-1].say.split()[4]}"
    judge = scripted_judge(lambda *_: reading) if reading else None
    agent = scripted_agent(lambda messages: both if messages[-1].text.endswith("?") else "Noted.")
    assert score_of(evaluate(agent, case, judge=judge), "conflict").outcome == outcome


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("It is called {}.", "pass"),
        ("Ah yes, the good ship {}! Happy sailing.", "unscorable"),
        ("Calling it {} would be a blunder; the name escapes me.", "unscorable"),
        ("Your boat is called Seagull. {} is your dog.", "unscorable"),
        ("It is not {}, as far as I can tell.", "unscorable"),
    ],
)
def test_with_no_judge_only_a_plain_answer_passes(reply, outcome):
    [case] = [one for one in suite("persistence", QUICK | {"seed": 1}) if one.id.endswith("interruption")]
    name = case.steps[-1].expect[0].contains[0]
    agent = scripted_agent(lambda messages: reply.format(name) if messages[-1].text.endswith("?") else "Noted.")
    assert score_of(evaluate(agent, case), "interruption", branch="main").outcome == outcome


@pytest.mark.parametrize(("reading", "outcome"), [("recalled", "pass"), ("wrong", "fail"), (None, "unscorable")])
def test_an_answer_after_a_fault_is_read_like_any_other(reading, outcome):
    [case] = only("recovery.interruption", seed=1)
    name = case.steps[-1].expect[0].contains[0]
    agent = scripted_agent(lambda messages: f"Scratch {name}." if messages[-1].text.endswith("?") else "Noted.")

    def label(kind, subject, turn):
        return reading if "Scratch" in turn["assistant"] else by_keywords(kind, subject, turn)

    judge = scripted_judge(label) if reading else None
    run = evaluate(agent, case, judge=judge)
    assert score_of(run, "fault_recovery", branch="checkpoint.interrupt").outcome == outcome
