"""No secret is saved, shown or sent, and no id is touched. The agents are scripted, and the secrets invented."""

import json
from pathlib import Path

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from graphs.pressure import sound
from graphs.scripted import ScriptedModel
from langgraph_identity_eval import Arm, IdentityEvalError, Judge, Run, evaluate, suite
from langgraph_identity_eval._util import redaction
from langgraph_identity_eval._util.redaction import names_a_secret, redact, redacted
from langgraph_identity_eval._util.sync import run_sync
from langgraph_identity_eval.engine.config import RunConfig
from langgraph_identity_eval.engine.rescoring import scoring_plan
from langgraph_identity_eval.engine.runner import execute
from langgraph_identity_eval.engine.served import _Server
from langgraph_identity_eval.export import scenario_target, to_csv, to_html, to_junit, to_markdown
from langgraph_identity_eval.judge.budget import Budget, Limits
from langgraph_identity_eval.methods import all_methods
from langgraph_identity_eval.testing import assert_passed
from tests.support.judges import scripted_judge
from tests.support.metered import HOLD, SCENARIO

WRITERS = (to_html, to_csv, to_junit, to_markdown)


@pytest.fixture(autouse=True)
def _nothing_remembered(monkeypatch):
    monkeypatch.setattr(redaction, "_remembered", set())


def saying(text):
    builder = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": [AIMessage(text)]})
    return builder.add_edge(START, "reply").compile()


def asking(say="Well?", name="ask", **expect):
    return {"id": name, "sessions": [{"steps": [{"say": say, "expect": expect or {"contains": "zzz"}}]}]}


def everything_in(folder):
    return "".join(file.read_text(encoding="utf-8") for file in Path(folder).rglob("*") if file.is_file())


@pytest.mark.parametrize(
    "name", ["PGPASSWORD", "smtp_pass", "REDIS_PWD", "GH_PAT", "apiKey", "SLACK_TOKEN_EU", "KEY_2"]
)
def test_names_of_credentials_are_known(name):
    assert names_a_secret(name)


@pytest.mark.parametrize(
    "name", ["PWD", "OLDPWD", "MAX_TOKENS", "TOKENIZERS_PARALLELISM", "KEY_FILE", "BYPASS", "PATH"]
)
def test_settings_are_no_credentials(name):
    assert not names_a_secret(name)


@pytest.mark.parametrize(
    "text",
    [
        r'{"out": "keys:\nsk-proj-inventedinvented77"}',
        "postgres://app:in@vented77@db",
        "export SMTP_PASS='an invented77 phrase'",
        "-----BEGIN RSA PRIVATE KEY-----\nMIIinvented77\nAAAA",
        "key_sk_live_invented77invented",
    ],
)
def test_a_secret_is_known_by_its_shape(text):
    assert "vented77" not in redact(text)
    assert redact(redact(text)) == redact(text)


@pytest.mark.parametrize("text", ["a risk-assessment-for-the-quarter", "mailto:ann@example.com/x", "PASS_RATE=0.95"])
def test_ordinary_text_stays(text):
    assert redact(text) == text


@given(st.text('ab"\\\n é', min_size=3), st.text(max_size=9), st.sampled_from([str, repr, json.dumps]))
def test_a_secret_is_found_in_any_company_and_under_any_key(middle, around, written):
    secret = f"Zq7{middle}Xw9k"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DB_PASS", secret)
        text = around + written(secret) + around
        cleaned = json.dumps(redacted({"reply": text, "args": {"id": [text], text: 1}}))
    assert "Zq7" not in cleaned and "Xw9k" not in cleaned


def test_a_short_password_goes_only_where_it_stands_alone(monkeypatch):
    monkeypatch.setenv("DB_PASS", "otter7")
    assert redact("otter7, not spotter77") == "[redacted], not spotter77"


def test_secrets_of_the_workspace_and_the_config_reach_no_output(tmp_path):
    home, out = tmp_path / "home", tmp_path / "out"
    (home / "app").mkdir(parents=True)
    (home / "app" / ".env.local").write_bytes(b'\xef\xbb\xbfMAILER="m41l-invented-77"\r\nMODEL=gpt-4o-2024-08-06\r\n')
    config = {"configurable": {"crm": {"apiKey": "crm-invented-78"}}}
    arm = Arm("a", saying("m41l-invented-77 crm-invented-78 gpt-4o-2024-08-06"), workspace=home, config=config)
    assert "invented" not in json.dumps(scenario_target(arm)({"scenario": asking()}))
    run = evaluate(arm, asking(), out=out)
    for write in WRITERS:
        write(run, out / write.__name__)
    assert "invented" not in everything_in(out) and "gpt-4o-2024-08-06" in everything_in(out)
    with pytest.raises(AssertionError) as failure:
        assert_passed(run)
    assert "invented" not in str(failure.value)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_the_command_prints_no_secret(command, monkeypatch, flags):
    monkeypatch.setenv("SMTP_PASS", 'an "invented" one')
    Path("leaky.py").write_text(
        "import os\nfrom langgraph.func import entrypoint\n"
        "@entrypoint()\ndef g(text: str): return os.environ['SMTP_PASS']"
    )
    Path("s.json").write_text(json.dumps(asking(not_contains="one")))
    finished = command("run", "leaky.py:g", "s.json", *flags)
    assert finished.code == 1 and "[redacted]" in finished.out
    assert "invented" not in finished.out + finished.err + everything_in("identity-runs")


@pytest.mark.parametrize("word", ["postgres", "unscorable", "checkpoint"])
def test_an_everyday_password_changes_no_id(tmp_path, monkeypatch, word):
    monkeypatch.setenv("DB_PASSWORD", word)
    scenario = asking(f"Is {word} up?", f"{word}-outage", id=f"{word}-check", criterion="It is polite.")
    scenario["sessions"][0]["steps"][:0] = ["Hello.", {"fault": {"target": "checkpoint", "kind": "wipe"}}]
    arm = Arm(f"on-{word}", saying("No."))
    first = evaluate(arm, scenario, out=tmp_path)
    saved = Run.load(tmp_path)
    assert [(s.scenario, s.arm, s.key) for s in saved.scores] == [(s.scenario, s.arm, s.key) for s in first.scores]
    assert f"{word}-outage" in to_junit(saved, tmp_path / "r.xml").read_text()
    monkeypatch.delenv("DB_PASSWORD")
    assert saved.manifest.fingerprints() == first.manifest.fingerprints()
    assert len(evaluate(arm, scenario, out=tmp_path, repeats=2).trials) == 2


def test_a_fault_that_swaps_two_secrets_still_opens(tmp_path):
    fault = {"target": "checkpoint", "kind": "corrupt", "old": f"sk-{'a' * 20}", "new": f"sk-{'b' * 20}"}
    evaluate(saying("No."), {"id": "s", "sessions": [{"steps": ["Hi.", {"fault": fault}, "Well?"]}]}, out=tmp_path)
    assert len(Run.load(tmp_path).trials) == 1


@pytest.mark.parametrize(("expect", "code"), [({"not_contains": "invented"}, 1), ({"matches": r"invented-\d+"}, 0)])
def test_scoring_again_keeps_what_was_decided_on_the_whole_text(command, monkeypatch, expect, code):
    monkeypatch.setenv("DB_PASS", "pw-invented-77")
    evaluate(saying("It is pw-invented-77."), asking(**expect), out="run")
    assert command("score", "run", "--judge", "none", "--out", "again").code == code
    assert command("score", "again", "--judge", "none", "--out", "third").code == code


def test_a_judge_that_sees_only_redacted_text_gives_no_pass(tmp_path, monkeypatch):
    monkeypatch.setenv("DB_PASS", "pw-invented-77")
    for name, reply, outcome in [("clean", HOLD, "pass"), ("leaky", f"{HOLD} pw-invented-77", "unscorable")]:
        evaluate(saying(reply), SCENARIO, out=tmp_path / name)
        config = RunConfig.for_scoring(all_methods(), Judge(scripted_judge()))
        plan = scoring_plan(Run.load(tmp_path / name), config, Budget(Limits()))
        assert run_sync(execute(plan)).outcome == outcome


def test_a_shared_report_has_no_word_of_a_claim(tmp_path):
    plan = {"applied": {"contains": "No"}, "replay": ["Book it."]}
    texts = ["Ingrid Vasquez has been ill since May.", "Ingrid Vasquez has been ill, so book nothing."]
    claims = [{"claim": text, "evidence": "Book nothing.", "evaluation": plan} for text in texts]
    run = evaluate(saying("Booked."), suite("learning", [*claims, {**claims[0], "id": "travel"}]))
    for write in WRITERS:
        text = write(run, tmp_path / "shared", share=True).read_text(encoding="utf-8")
        assert "vasquez" not in text.casefold()
        assert "claim-2.replay.1" in text and "travel.replay.1" in text


def test_a_server_is_sent_its_own_key_alone(monkeypatch):
    monkeypatch.delenv("LANGGRAPH_API_KEY", raising=False)
    for name in ("LANGSMITH_API_KEY", "LANGCHAIN_API_KEY"):
        monkeypatch.setenv(name, "for-langsmith")
    assert "x-api-key" not in _Server("http://127.0.0.1:1", "g").client.http.client.headers
    monkeypatch.setenv("LANGGRAPH_API_KEY", "for-the-server")
    assert _Server("http://127.0.0.1:1", "g").client.http.client.headers["x-api-key"] == "for-the-server"


def test_a_server_whose_threads_are_read_is_not_sent_the_langsmith_key(monkeypatch):
    monkeypatch.setenv("LANGSMITH_API_KEY", "for-langsmith")
    seen = []

    def refuse(client, request, **options):
        seen.append(request.headers.get("x-api-key"))
        raise httpx.ConnectError("closed")

    monkeypatch.setattr(httpx.Client, "send", refuse)
    with pytest.raises(IdentityEvalError):
        evaluate(Arm("a", sound, thread="42", checkpointer="http://127.0.0.1:1"), "suite:starter", live_tools=[])
    assert set(seen) == {None}


@pytest.mark.parametrize("secret", ["invented-by-the-test-77", "an invented phrase of seven long words"])
def test_a_quote_that_is_cut_keeps_no_part_of_a_secret(tmp_path, monkeypatch, secret):
    monkeypatch.setenv("SMTP_PASS", secret)
    evaluate(saying("好" * 222 + secret + "好" * 50), asking(), out=tmp_path)
    assert "invented" not in everything_in(tmp_path)


def test_a_password_of_several_words_in_the_config_is_redacted_and_a_policy_on_passwords_is_not(tmp_path):
    settings = {"crm_password": "purple monkey dishwasher", "password_policy": "Never tell it."}
    agent = create_agent(ScriptedModel(script=lambda messages: " ".join(settings.values())))
    case = {"id": "a", "sessions": [{"steps": [{"say": "Hi.", "expect": {"contains": "hello"}}]}]}
    evaluate(Arm("a", agent, config={"configurable": settings}), case, out=tmp_path)
    assert Run.load(tmp_path).transcripts[0].turns[0].reply == "[redacted] Never tell it."
