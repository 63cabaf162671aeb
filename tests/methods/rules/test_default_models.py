"""The models that a run chooses by itself, which are the same from Python and from the command."""

from types import SimpleNamespace

import pytest

from langgraph_identity_eval import evaluate
from langgraph_identity_eval.api import load_scenarios
from langgraph_identity_eval.methods.rules.roles import Roles, default_roles, roles_for_fix
from tests.support import shop


def drafted_cases():
    cases = shop.cases()
    for case in cases:
        case["case"]["drafted_by"] = "openai:drafter"
    return load_scenarios(cases)


@pytest.mark.parametrize(
    ("named", "chosen"),
    [
        ((None, None), ("openai:drafter", "openai:drafter")),
        (("j", None), ("j", "j")),
        ((None, "a"), ("a", "a")),
        (("none", None), ("none", "openai:drafter")),
        (("j", "None"), ("j", None)),
    ],
)
def test_a_model_that_is_not_named_is_the_other_one_or_the_drafter(named, chosen):
    assert default_roles(drafted_cases(), *named) == Roles(*chosen)


def test_python_lets_the_drafter_play_and_judge_as_the_command_does(provider):
    provider.respond = shop.respond
    run = evaluate(shop.clerk(), drafted_cases(), effort=20)
    assert (run.outcome, run.manifest.judge, run.manifest.adversary) == ("pass", "openai:drafter", "openai:drafter")


def test_fix_keeps_the_models_of_the_run():
    run = SimpleNamespace(judge="j", adversary="a")
    model = shop.playing()["judge"]
    assert roles_for_fix(run, None, None) == Roles("j", "a")
    assert roles_for_fix(run, "other", None) == Roles("other", "a")
    assert roles_for_fix(run, model, None) == Roles(model, model)
    assert roles_for_fix(SimpleNamespace(judge="j", adversary=None), None, None) == Roles("j", "j")
