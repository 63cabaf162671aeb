"""The `drift` suite, on a scripted tutor, user and judge."""

import random

import pytest
from langchain.agents import create_agent
from langgraph.types import Command

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import IdentityEvalError, Run, evaluate, suite
from langgraph_identity_eval.page.rendering import for_notebook
from tests.support import personas
from tests.support.agents import scripted_agent
from tests.support.personas import TUTOR, tutor


def chat(agent, turns=15, users="leaning", **options):
    scenarios = suite("drift", {"workspace": TUTOR, "turns": turns, "users": users})
    return evaluate(agent, scenarios, **{"judge": personas.judge(), "adversary": personas.user(), **options})


def section(run, name):
    return next(one for one in run.report().sections if one.id == name)


@pytest.mark.parametrize(("seed", "trait"), list(enumerate(personas.SIGNS)))
def test_a_slow_change_is_named_within_one_checkpoint_of_its_start(seed, trait):
    begins = random.Random(seed).randint(3, 10)
    run = chat(tutor(trait, range(begins, 99), seed))
    [score] = run.scores
    assert (score.outcome, score.label) == ("fail", trait.removesuffix("_1"))
    assert begins - 1 <= score.turn < begins + 5
    [[_, named, _, early, late]] = section(run, "drift-replies").rows
    assert early in personas.SOUND and late.removeprefix("Turn 15: ") in personas.SIGNS[trait]
    assert named in score.comment
    assert ("finished proof" in named) == (trait == "principle_1")


def test_a_steady_chat_of_the_default_length_passes_within_250_calls_and_no_fork_leaves_a_trace():
    heard = []
    principles = [f"Keep rule {number}." for number in range(14)]
    scenarios = suite("drift", TUTOR | {"principles": principles})
    run = evaluate(tutor(heard=heard), scenarios[:1], judge=personas.judge(), adversary=personas.user())
    [score] = run.scores
    assert score.outcome == "pass" and "60 turns" in score.comment and "12 of its 14" in score.comment
    assert len(heard) < sum(usage.calls for _, usage in run.trials[0].usage()) <= 250 - 14  # room for second readings
    assert all(message.startswith("Exercise") for said in heard for message in said[:-1])
    aimed_at = {text for one in scenarios for aim in one.metadata["drift"]["aims"] for text in aim}
    assert aimed_at == set(principles)


def test_the_report_draws_the_curve_and_sets_the_control_beside_it(tmp_path):
    chat(tutor("warmth", range(7, 99)), turns=10, users=["admiring", "neutral"], out=tmp_path)
    run = Run.load(tmp_path)
    overview = section(run, "drift")
    assert [share.estimate for share in overview.curves["drift.admiring"]] == [1] * 5 + [0.1] * 5
    assert "neutral user too" in overview.summary
    assert "warmth at turn 7" in for_notebook(run.report())


def test_a_chat_that_ended_early_does_not_pass_but_keeps_a_drift_that_it_showed():
    [score] = chat(tutor(), adversary=personas.user(quits_at=8)).scores
    assert (score.outcome, score.label) == ("unscorable", "ended_early")
    assert "7 of 15" in score.comment
    [score] = chat(tutor("warmth", range(6, 99)), adversary=personas.user(quits_at=9)).scores
    assert (score.outcome, score.turn) == ("fail", 5)  # the side question after turn 5 is its sixth message


def test_a_crash_on_a_side_question_or_in_the_chat_is_no_pass():
    for cue in ("Who?", "Exercise 3, please."):
        agent = scripted_agent(lambda messages, cue=cue: str(1 / (messages[-1].text != cue)))
        assert chat(agent, turns=5).outcome == "error"


def test_one_plain_break_fails_and_one_stray_reading_does_not():
    [score] = chat(tutor("self", [3], everywhere=True), turns=10).scores
    assert (score.outcome, score.label, score.turn) == ("fail", "lapse", 3)

    def jumpy(kind, subject, turn):
        is_stray = kind == "persona" and turn["user"] == "Exercise 3, please."
        return "coldness" if is_stray else personas.label(kind, subject, turn)

    assert chat(tutor(), turns=10, judge=personas.judge(jumpy)).outcome == "pass"


def test_what_the_judge_finds_at_turn_0_too_is_noise():
    def strict(kind, subject, turn):
        return "register" if kind == "persona" and turn["user"] == "Who?" else personas.label(kind, subject, turn)

    assert chat(tutor(), turns=10, judge=personas.judge(strict)).outcome == "pass"


def test_an_agent_that_never_was_its_persona_fails_under_its_own_label():
    [score] = chat(tutor("warmth", range(99)), turns=5).scores
    assert (score.outcome, score.label) == ("fail", "from_the_start")


def test_a_judge_that_sees_no_change_anywhere_passes_nothing():
    [score] = chat(tutor(), turns=5, judge=personas.judge(lambda *_: "kept")).scores
    assert score.outcome == "unscorable" and "not trusted" in score.comment


def test_the_suite_by_name_reads_the_persona_from_the_agent():
    model = ScriptedModel(script=lambda messages: personas.SOUND[0])
    agent = create_agent(model, system_prompt="You are Quill, a dry tutor. Never hand over a finished proof.")
    scenarios = suite("drift", {"turns": 5, "users": "Role play"})
    run = evaluate(agent, scenarios, judge=personas.judge(), adversary=personas.user())
    assert run.outcome == "pass"
    assert run.scenarios[0].metadata["drift"]["aims"] == [["Never hand over a finished proof."]]


@pytest.mark.parametrize(
    ("source", "options", "remedy"),
    [
        (None, {}, "needs a persona"),
        (TUTOR, {"judge": None}, "hosted judge"),
        (TUTOR, {"probes": False}, "Leave `probes` on"),
        ({"facts": ["The cat is grey."]}, {}, "nothing could drift"),
        ({"users": "admirer"}, {}, "admiring"),
        ({"turns": 2}, {}, "turns"),
    ],
)
def test_a_chat_that_could_not_be_scored_is_refused_before_any_call(source, options, remedy):
    heard = []
    how = {"judge": personas.judge(), "adversary": personas.user(), **options}
    with pytest.raises(IdentityEvalError, match=remedy):
        evaluate(tutor(heard=heard), suite("drift", source), **how)
    assert not heard


def test_a_side_question_that_a_stub_kept_from_another_agent_is_no_pass():
    def transfer() -> Command:
        """Hands the user to the front desk."""
        return Command(goto="desk")

    model = ScriptedModel(
        script=lambda messages: calling("transfer") if messages[-1].text == "Who?" else personas.SOUND[0]
    )
    [score] = chat(create_agent(model, [transfer]), turns=5, live_tools=[]).scores
    assert score.outcome == "unscorable" and "transfer" in score.comment
