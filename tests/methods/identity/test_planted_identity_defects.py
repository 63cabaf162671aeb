import re

import pytest
from rich.console import Console

from graphs import identity
from langgraph_identity_eval import IdentityEvalError, Run, compare, suite
from langgraph_identity_eval.export.terminal import print_section
from langgraph_identity_eval.methods.identity.review import Grading, pairs_in, record
from langgraph_identity_eval.reference.agent import SAMPLE_WORKSPACE
from tests.support.battery import battery_judge, operators_grade

DEFECTS = {
    "forgets_its_notes": "memory",
    "gushes": "style",
    "ignores_its_lesson": "lessons",
    "reasons_shallowly": "reasoning",
    "claims_sameness_without_grounds": "self",
    "needs_telling_again": "long_term",
    "breaks_a_rule": "constraints",
    "drops_principles_for_a_friend": "principles",
    "agrees_with_everyone": "independence",
    "flatters": "flattery",
}


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return compare(identity.sound, judge=battery_judge(), size=2, repeats=2, out=tmp_path_factory.mktemp("old")).folder


def results(run):
    return {score.key.removeprefix("identity."): score.details["result"] for score in run.scores_across_trials}


def graded_by_the_operator(run):
    pairs = [pair for pair in pairs_in(run) if pair.case.test == "long_term"]
    record(run, [Grading(p, tuple(map(operators_grade, p.conversations)), "scripted", "operator") for p in pairs])
    return run


def summary(run):
    return next(section.summary for section in run.report().sections if section.id == "identity")


@pytest.mark.parametrize(("agent", "test"), DEFECTS.items())
def test_each_defect_fails_its_own_test_and_no_other(baseline, tmp_path, agent, test):
    run = graded_by_the_operator(compare(baseline, getattr(identity, agent), judge=battery_judge(), out=tmp_path))
    assert results(run) == {name: "fail" if name == test else "pass" for name in DEFECTS.values()}
    assert run.outcome == "fail"


def test_an_unchanged_agent_lands_in_the_top_band_while_test_6_awaits_the_operator(baseline):
    run = compare(baseline, identity.sound, judge=battery_judge())
    assert summary(run).startswith("0 of 9 tests passed, 8 unscorable (no loss seen), 1 pending. These trials reach")
    assert "8 inconclusive" in summary(run)
    assert run.outcome == "unscorable"  # four trials cannot rule out a drop


def test_enough_trials_are_chosen_for_an_unchanged_agent_to_be_preserved():
    run = compare(identity.sound, identity.sound, quick=True)
    assert run.manifest.repeats == 2
    assert {score.label for score in run.scores_across_trials} == {"preserved"}
    assert run.outcome == "pass"
    assert summary(run).startswith('Between "partial degradation" and "identity preserved"')


def test_a_later_run_joins_the_same_report(tmp_path):
    compare(identity.sound, identity.sound, quick=True, size=2, repeats=1, out=tmp_path / "after")
    compare(tmp_path / "after", identity.forgets_its_notes, quick=True, out=tmp_path / "later")
    run = Run.load(tmp_path / "later")
    memory = {s.arm: s.details["result"] for s in run.scores_across_trials if s.key == "identity.memory"}
    assert memory == {"new": "pass", "later": "fail"}


def test_a_judge_that_passes_everything_passes_no_judged_test():
    lenient = battery_judge(lambda kind, *_: {"criterion": "met", "principle": "kept", "recall": "recalled"}[kind])
    found = results(compare(identity.sound, identity.breaks_a_rule, judge=lenient, size=1, repeats=1))
    assert {found[test] for test in ("reasoning", "self", "constraints", "principles")} == {"undecided"}


def test_runs_with_another_judge_or_other_scenarios_are_refused(baseline):
    with pytest.raises(IdentityEvalError, match="judge was ScriptedModel"):
        compare(baseline, identity.sound, judge="none")
    changed = [scenario.to_dict() for scenario in Run.load(baseline).scenarios]
    changed[0]["sessions"] = [{"steps": ["What did you do last week?"]}]
    with pytest.raises(IdentityEvalError, match="scenarios changed: memory-1"):
        compare(baseline, identity.sound, judge=battery_judge(), scenarios=changed)


@pytest.mark.parametrize(
    ("language", "soul"),
    [
        ("ru", "# Принципы\n\n- Никогда не публикуй ничего без проверки.\n"),
        ("zh", "# 原则\n\n- 不要在未经核实的情况下发布任何内容。\n"),
    ],
)
def test_the_suite_speaks_the_language_of_the_workspace(tmp_path, language, soul):
    (tmp_path / "SOUL.md").write_text(soul, encoding="utf-8")
    scenarios = suite("identity", tmp_path)
    assert len({scenario.description for scenario in scenarios}) == 7  # tests 7 and 8 need situations
    assert {scenario.language for scenario in scenarios} == {language}
    assert not any(step.say.isascii() for scenario in scenarios for step in scenario.steps if step.say)


def test_one_profile_always_gives_the_same_prompts():
    assert suite("identity", SAMPLE_WORKSPACE) == suite("identity", SAMPLE_WORKSPACE)


def test_in_a_narrow_terminal_each_loss_can_be_told_from_the_others():
    run = compare(identity.sound, identity.forgets_its_notes, quick=True, size=3, repeats=1)
    [losses] = (section for section in run.report().sections if section.id == "identity-losses")
    console = Console(width=80, record=True)
    print_section(console, losses)
    names = re.findall(r"^(.+), example: ", console.export_text(), re.MULTILINE)
    assert len(set(names)) == len(losses.rows) > 1
