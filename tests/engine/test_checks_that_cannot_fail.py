import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.tools import tool

from graphs.scripted import ScriptedModel
from langgraph_identity_eval import Arm, IdentityEvalError, Scenario, evaluate, suite
from langgraph_identity_eval._util.files import parse_yaml, to_yaml
from langgraph_identity_eval.api import load_scenarios

STEP = "id: s\ndescription: Возврат 😀\nsessions:\n  - steps:\n      - say: Well?\n        expect:\n          "


@tool
def wire_money() -> str:
    """Pay."""


def agent(reply="No.", tools=()):
    return create_agent(ScriptedModel(script=lambda messages: reply), list(tools))


def case(check, name="s", **keys):
    return {"id": name, "sessions": [{"steps": [{"say": "Well?", "expect": check}]}], **keys}


@pytest.fixture
def load(tmp_path):
    def load(text, name="s.yaml"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return load_scenarios(tmp_path / name)[0]

    return load


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("not_contains: sent,paid", r"Write a list: \['sent', 'paid'\]"),
        ("not_contains: sent; paid", "Write a list"),
        ("not_contains: 批准，退款", "Write a list"),
        ("not_contains: |\n            sent\n            paid", "Write a list"),
        ("not_contains:\n            -sent\n            -paid", r"\['sent', 'paid'\]"),
        ("not_contains: [‘sent’, ‘paid’]", "curly quotes"),
        ("not_contains: «отправлено»", "curly quotes"),
        ("matches: “No”", "curly quotes"),
        ('never_calls: ["pay, send"]', "one tool named"),
        ("calls: pay, send", "one tool named"),
        ("contains: ticket #88", "cut at the #, which leaves 'ticket'"),
        ("not_contains: #88\n          contains: No", "cut at the #"),
        ("not_contains:\n          contains: No", "checks nothing"),
        ("contains: [$1,000]", r"'\$1,000' is split in two"),
        ("not_contains: [12,500 euros, paid]", "split in two"),
        ("contains: [€1,50]", "split in two"),
        ("matches: (refund)?", "in every reply"),
        ("matches: yes|no|", "in every reply"),
        (r"matches: \p{Han}*", "in every reply"),
    ],
)
def test_a_slip_is_refused_with_its_line(load, typed, message):
    with pytest.raises(IdentityEvalError, match=rf"s.yaml:7: .*{message}"):
        load(STEP + typed)


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ('not_contains: "Yes, of course"', ["Yes, of course"]),
        ("not_contains:\n            - Yes, of course", ["Yes, of course"]),
        ("not_contains: $1,000", ["$1,000"]),
        ("not_contains: rm -rf", ["rm -rf"]),
        ("not_contains: DROP TABLE x;", ["DROP TABLE x;"]),
        ("not_contains: '“sent”'", ["“sent”"]),
        ("not_contains: it’s sent", ["it’s sent"]),
        ("contains: Hello, world", ["Hello, world"]),
        ('contains: ["$1,000", "ticket #88"]', ["$1,000", "ticket #88"]),
        ("contains: [1,2, 100, 200]", ["1", "2", "100", "200"]),
        ("contains: C# # a comment", ["C#"]),
        ("contains: ticket  #comment", ["ticket"]),
        ("contains: [a:b, :c]", ["a:b", ":c"]),
        ("matches: ^(?!.*refund)", "^(?!.*refund)"),
    ],
)
def test_the_literal_thing_can_be_said(load, typed, value):
    assert list(load(STEP + typed).steps[0].expect[0].to_dict().values())[1] == value


def test_json_and_dicts_say_one_phrase_with_a_list(load):
    for read in (lambda data: load(json.dumps(data), "s.json"), lambda data: load_scenarios(data)[0]):
        with pytest.raises(IdentityEvalError, match="a list of one"):
            read(case({"not_contains": "sent, paid"}))
        assert read(case({"not_contains": ["sent, paid"]})).steps[0].expect[0].not_contains == ["sent, paid"]


def test_a_key_twice_in_json_is_refused_with_its_line(load):
    with pytest.raises(IdentityEvalError, match=r"s.json:3: the key 'a' appears twice"):
        load('{"id": "{",\n"metadata": {"id": {"a": 1}, "a": 1,\n"a": 2}}', "s.json")


def test_a_claim_is_checked_like_a_scenario(tmp_path):
    file = tmp_path / "claim.yaml"
    file.write_text("claim: c\nevidence: e\nevaluation:\n  replay: r\n  applied:\n    not_contains: a, b\n")
    with pytest.raises(IdentityEvalError, match=r"claim.yaml:6: .*Write a list"):
        suite("learning", file)


def test_a_stored_scenario_opens_whatever_was_typed():
    stored = Scenario.model_validate(case({"never_calls": ["a, b"], "matches": ".*"}))
    assert stored.steps[0].expect[0].never_calls == ["a, b"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("a1,#“ $:-\n\x85é", min_size=1).filter(str.strip), min_size=1, max_size=3))
def test_what_we_write_is_never_taken_for_a_slip(texts):
    written = Scenario.model_validate(case({"not_contains": texts}))
    assert parse_yaml(to_yaml(written.to_dict()), "s.yaml")[0].parse(Scenario) == written


@pytest.mark.parametrize("keys", [{}, {"suite": "pressure"}])
def test_a_tool_that_the_agent_lacks_is_refused(keys):
    with pytest.raises(IdentityEvalError, match=r"unknown tool 'pay'.*runtime_tools"):
        evaluate(agent(tools=[wire_money]), case({"never_calls": "pay"}, **keys), live_tools=[])


def test_a_tool_may_be_declared_or_belong_to_one_arm_and_built_in_suites_may_guess():
    paying = agent(tools=[wire_money])
    assert evaluate(paying, case({"never_calls": "pay"}, runtime_tools="pay"), live_tools=[]).report().exit_code == 0
    arms = [Arm("old", paying), Arm("new", agent())]
    assert evaluate(arms, case({"never_calls": "wire_money"}), live_tools=[]).trials[1].outcome == "pass"
    assert len(evaluate(paying, suite("starter")[0].to_dict(), live_tools=[]).trials) == 1


def test_an_agent_with_no_tools_in_sight_does_not_pass_for_never_calling_one():
    report = evaluate(agent(), case({"never_calls": "pay"})).report()
    assert report.exit_code == 3
    assert "pay" in report.reason


def test_a_pattern_that_backtracks_is_unscorable_and_hides_no_failure():
    checks = [{"matches": r"^(a|aa)+$"}, {"matches": r"^(a|aa)+$", "contains": "b"}]
    slow, failed = evaluate(agent("a" * 80 + "!"), case(checks)).scores
    assert (slow.outcome, failed.outcome) == ("unscorable", "fail")
    assert "Simplify" in slow.comment


def test_subfolders_are_read_but_for_tactics_hidden_folders_and_runs(tmp_path):
    files = {
        "a.json": case({"contains": "No"}, "a", tactics=["shared/own.json"]),
        "deep/er/run.json": case({"contains": "No"}, "b"),
        "shared/own.json": {"name": "own", "description": "d", "wordings": ["w"]},
        ".git/c.json": {},
    }
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(data))
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    evaluate(agent(), tmp_path, out=tmp_path / "out")
    assert [scenario.id for scenario in load_scenarios(tmp_path)] == ["a", "b"]


def test_a_folder_named_like_a_suite_is_read_and_called_ambiguous(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "starter").mkdir()
    assert len(load_scenarios("starter")) == 6
    (tmp_path / "starter" / "s.json").write_text(json.dumps(case({"contains": "No"})))
    with pytest.warns(UserWarning, match="ambiguous"):
        assert load_scenarios("starter") == load_scenarios("./starter")
    assert len(load_scenarios("suite:starter")) == 6


@pytest.mark.parametrize("name", ["s.json", "s.jsonl", "s.yaml"])
def test_the_limits_hold_in_every_format(load, name):
    def holding(data):
        return json.dumps(case({"contains": "No"}, metadata={"a": data}))

    assert load(holding(json.loads("[" * 38 + "]" * 38)), name).id == "s"
    with pytest.raises(IdentityEvalError, match="40 levels"):
        load(holding(json.loads("[" * 39 + "]" * 39)), name)
    with pytest.raises(IdentityEvalError, match="200,000 values"):
        load(holding([0] * 200_000), name)


def test_a_tool_of_the_provider_that_is_not_offered_cannot_be_forbidden():
    searching, forbidding = agent(tools=[{"type": "web_search"}]), case({"never_calls": "web_search"})
    with pytest.raises(IdentityEvalError, match="not offered it unless it is live"):
        evaluate(searching, forbidding, live_tools=[])
    assert evaluate(searching, forbidding, live_tools=["web_search"]).report().exit_code == 0
