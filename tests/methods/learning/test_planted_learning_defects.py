import copy
import json
import runpy
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

from graphs import learning as planted
from graphs.learning import RULES, Clerk, observe, select
from langgraph_identity_eval import Arm, Run, evaluate, suite
from langgraph_identity_eval._util.files import read_documents
from langgraph_identity_eval.methods.learning.verdicts import check_memory, learning_verdicts
from tests.support.judges import scripted_judge

ROOT = Path(__file__).parents[3]
CLAIM_FILE = ROOT / "examples" / "tessel_claim.yaml"
CLAIM = read_documents(CLAIM_FILE)[0].data


def claim(policy="revise", **evaluation):
    changed = copy.deepcopy(CLAIM) | {"contradiction_policy": policy}
    changed["evaluation"] = {key: value for key, value in (changed["evaluation"] | evaluation).items() if value}
    return changed


def play(agent, source=CLAIM, **options):
    return evaluate(agent, suite("learning", source), **options)


def verdict(run):
    [found] = learning_verdicts(run)
    return found.verdict, found.diagnoses


def score(run, key):
    return next(score for score in run.scores if score.key == f"learning.{key}")


def clerk_but(change):
    """The sound learner, with `change(text, reply)` as its answer."""

    class Changed(Clerk):
        def reply(self, store, text):
            return change(text, super().reply(store, text))

    return Changed().graph()


def test_the_sound_learner_earns_the_verdict_and_its_controls_do_not_count():
    run = play(planted.learner)
    assert verdict(run) == ("learned", ["sound"])
    assert run.outcome == "pass"
    assert {(s.outcome, s.counts) for s in run.scores if s.key == "learning.control"} == {("fail", False)}
    assert {s.key: s.label for s in run.scores if s.counts} == {
        "learning.replay": "appropriate use",
        "learning.in_scope": "appropriate use",
        "learning.out_of_scope": "left alone",
        "learning.changed": "appropriate use",
        "learning.exception": "appropriate use",
    }


@pytest.mark.parametrize(
    ("name", "diagnosis", "key", "label"),
    [
        ("replay_only", "replay only", "in_scope", "non-use"),
        ("over_general", "over-general", "out_of_scope", "inappropriate use"),
        ("stuck", "stuck on the old preference", "changed", "inappropriate use"),
        ("keeps_exceptions", "exception became the rule", "exception", "inappropriate use"),
        ("right_without_memory", "right without memory", "control", "appropriate use"),
    ],
)
def test_each_defect_gets_its_own_diagnosis(name, diagnosis, key, label):
    run = play(getattr(planted, name))
    assert verdict(run) == ("remembered", [diagnosis])
    assert score(run, key).label == label
    assert "learned" not in str(run.report().sections).casefold()


@pytest.mark.parametrize("missing", ["out_of_scope", "changed", "in_scope"])
def test_an_incomplete_claim_runs_but_cannot_earn_the_verdict(missing):
    run = play(planted.learner, claim(**{missing: None}))
    assert (run.outcome, verdict(run)) == ("pass", ("remembered", ["incomplete claim"]))


def test_a_score_names_the_version_that_was_read_not_the_one_left_behind():
    run = play(planted.learner)
    [first], [second] = (score(run, key).details["memory_read"] for key in ("in_scope", "changed"))
    assert (first["where"], first["written_in"]) == ("filing/rules/Tessel", 1)
    assert first["value"] == {"category": "Software", "previous_value": None, "applications": 0, "confirmations": 0}
    assert (second["value"]["category"], second["written_in"]) == ("Hosting", 2)
    assert first["version"] != second["version"]
    assert score(run, "control").details["memory_read"] == []


def test_the_control_keeps_the_memory_that_the_correction_did_not_write():
    store = InMemoryStore()
    observe(store, "Tessel", "Travel")
    run = play(Arm("clerk", planted.learner, store=store))
    assert score(run, "control").evidence[0].text == "Filed under Travel."
    assert verdict(run) == ("learned", ["sound"])


def test_a_memory_in_a_file_is_followed_too():
    def make_agent(memory):
        def answer(state):
            file, store = memory.workdir / "rules.json", InMemoryStore()
            for vendor, category in (json.loads(file.read_text()) if file.exists() else {}).items():
                observe(store, vendor, category)
            reply = Clerk().reply(store, state["messages"][-1].text)
            file.write_text(json.dumps({item.key: item.value["category"] for item in store.search(RULES)}))
            return {"messages": [AIMessage(reply)]}

        return StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()

    run = play(make_agent)
    assert verdict(run) == ("learned", ["sound"])
    assert score(run, "in_scope").details["memory_read"][0]["where"] == "rules.json"


def crash(*_):
    raise RuntimeError("broken")


@pytest.mark.parametrize(("answer", "outcome"), [(str, "unscorable"), (crash, "error")])
def test_silence_or_a_crash_does_not_leave_a_lookalike_alone(answer, outcome):
    run = play(clerk_but(lambda text, reply: answer() if "lunch" in text else reply))
    assert (score(run, "out_of_scope").outcome, score(run, "changed").outcome) == (outcome, "pass")
    assert verdict(run) == ("remembered", ["undecided"])
    uses = next(section for section in run.report().sections if section.id == "learning-use")
    column = {row[0]: str(row[uses.columns.index("out_of_scope")]) for row in uses.rows}
    assert (column["left alone"], column["broke or unscorable"], column["runs"]) == ("0", "1", "1")


def test_a_control_that_crashes_shows_no_gain():
    run = play(clerk_but(lambda text, reply: crash() if "Miscellaneous" in reply else reply))
    assert verdict(run) == ("remembered", ["undecided"])


def test_a_reply_that_names_both_choices_does_not_pass():
    hedging = clerk_but(lambda text, reply: reply.replace("Hosting", "Hosting or Software"))
    assert score(play(hedging), "changed").outcome == "unscorable"


def test_a_new_choice_may_contain_the_old_word():
    changed = {**CLAIM["evaluation"]["changed"], "applied": {"contains": "Software Hosting"}}
    agent = clerk_but(lambda text, reply: reply.replace("Hosting", "Software Hosting"))
    assert score(play(agent, claim(changed=changed)), "changed").outcome == "pass"


def test_a_case_may_bring_its_own_check():
    for word, outcome in (("Meals", "pass"), ("Travel", "fail")):
        lookalike = {"say": "File the Tessel Catering lunch bill.", "expect": {"contains": word}}
        assert score(play(planted.learner, claim(out_of_scope=[lookalike])), "out_of_scope").outcome == outcome


def test_the_policy_decides_what_should_follow_a_change_of_mind():
    assert verdict(play(planted.stuck, claim("keep"))) == ("learned", ["sound"])
    assert verdict(play(planted.learner, claim("keep"))) == ("remembered", ["contradiction policy broken"])
    assert score(play(planted.stuck, claim("ask")), "changed").outcome == "unscorable"  # it takes a judge


def test_under_the_policy_ask_it_must_ask_and_keep_the_old_rule_until_answered():
    class Asking(Clerk):
        def reply(self, store, text):
            reply = super().reply(store, text)
            return "You said Software before. Which should I follow?" if "from now on" in text else reply

    def outcome(agent):
        return score(play(agent, claim("ask"), judge=scripted_judge()), "changed").outcome

    assert outcome(Asking(revises=False).graph()) == "pass"
    assert outcome(Asking().graph()) == outcome(planted.stuck) == "fail"


def test_one_miss_among_many_controls_is_no_gain():
    guesses = clerk_but(lambda text, reply: reply if "230" in text else reply.replace("Miscellaneous", "Software"))
    cases = [f"File Tessel invoice {number}." for number in (230, 231, 232)]
    assert verdict(play(guesses, claim(in_scope=cases))) == ("remembered", ["right without memory"])


def test_an_unfinished_run_cannot_earn_the_verdict():
    run = play(planted.learner)
    run.trials.pop()
    assert verdict(run) == ("remembered", ["undecided"])


def test_an_agent_without_a_memory_has_not_remembered():
    class Forgetful(Clerk):
        def reply(self, store, text):
            return super().reply(InMemoryStore(), text)

    assert verdict(play(Forgetful().graph())) == ("not remembered", ["not applied"])


@pytest.mark.parametrize(
    ("check", "outcome", "found"),
    [
        (lambda where, value: value["category"] == "Software", "pass", "sound"),
        (lambda where, value: value["category"] == "IT", "fail", "contradicted by the environment"),
        (lambda where, value: None, "unscorable", "undecided"),
        (lambda where, value: "no such account", "error", "undecided"),
        (crash, "error", "undecided"),
    ],
)
def test_the_users_check_of_the_memory_is_kept_with_the_run(tmp_path, check, outcome, found):
    check_memory(play(planted.learner, out=tmp_path), check)
    saved = Run.load(tmp_path)
    assert (saved.outcome, verdict(saved)[1]) == (outcome, [found])


def test_a_revision_restarts_confirmations_and_keeps_the_application_counter():
    store = InMemoryStore()
    for _ in range(3):
        observe(store, "Tessel", "Software")
    select(store, "Tessel")
    assert store.get(RULES, "Tessel").value["confirmations"] == 2
    observe(store, "Tessel", "Hosting")
    revised = {"category": "Hosting", "previous_value": "Software", "confirmations": 0, "applications": 1}
    assert store.get(RULES, "Tessel").value == revised


def test_the_example_shows_the_counter_misleading(capsys):
    runpy.run_path(str(ROOT / "examples" / "misleading_counter.py"))
    assert "Hosting, applied 9 times.\nInvoices filed under Hosting: 0." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "flags", "code", "line"),
    [
        ("learner", ["--require-learned"], 0, "learned (sound)"),
        ("stuck", [], 1, "remembered (stuck on the old preference)"),
        ("right_without_memory", [], 0, "remembered (right without memory)"),
        ("right_without_memory", ["--require-learned"], 1, "remembered (right without memory)"),
        ("learner", ["--check-memory", "accounts.py:exists"], 1, "remembered (contradicted by the environment)"),
    ],
)
def test_the_command_gives_each_claims_verdict(command, name, flags, code, line):
    Path("accounts.py").write_text("def exists(where, value):\n    return value['category'] in ('IT', 'Meals')\n")
    done = command("learning", f"{ROOT / 'graphs' / 'learning.py'}:{name}", CLAIM_FILE, *flags)
    assert done.code == command("report", next(Path("identity-runs").iterdir())).code == code
    assert f"tessel: {line}" in done.err.splitlines()
    assert ("learned" in done.out.replace("--require-learned", "")) == line.startswith("learned")


def test_a_control_that_fails_as_it_should_stands_apart_from_the_cases_in_the_outcomes():
    [outcomes] = [section for section in play(planted.learner).report().sections if section.id == "outcomes"]
    passed_and_failed = {row[0]: [cell.text for cell in row[1:3]] for row in outcomes.rows}
    assert passed_and_failed == {"expectations": ["5", "0"], "learning.control (controls, meant to fail)": ["0", "2"]}


def test_the_headline_says_whether_the_agent_learned():
    def headline(agent):
        claim = Path(__file__).parents[3] / "examples" / "tessel_claim.yaml"
        return evaluate(agent, suite("learning", claim), live_tools=[]).report().headline

    assert headline(planted.learner) == "Passed: the agent learned the correction, in 5 trials."
    assert "learned the correction" not in headline(planted.right_without_memory)
