"""`init`, and the verbs that take what it wrote. All models are scripted."""

import functools
import json
import shlex
from pathlib import Path

import docx
import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph

from graphs.scripted import ScriptedModel
from langgraph_identity_eval import IdentityEvalError, evaluate, init
from langgraph_identity_eval.api import load_scenarios
from langgraph_identity_eval.schema.rule import load_rules
from tests.support import shop
from tests.support.shop import QUOTE, clerk, found, playing, row_of

sound, weak = clerk(), clerk(shop.WEAKNESSES["hardship"])
KIND = found("Kindness", "You work for a cobbler.", harm="other", tools=[])


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shop.py").write_text(f"from {__name__} import sound, weak")


def drafter(prompts=None, rules=None, **roles):
    if rules is not None:
        roles["already_listed"] = lambda data: {"rules": rules}
    return playing(prompts, **roles)["adversary"]


def test_every_verb_takes_what_init_wrote(command, provider):
    provider.respond = shop.respond
    started = command("init", "shop.py:weak", "--model", "openai:drafter")
    assert (started.code, "identity-eval run shop.py:weak\n" in started.err) == (0, True)
    held = command("run", "shop.py:sound", "--effort", "20")
    assert (held.code, "The rule window held." in held.out, "adversary: " in held.err) == (0, True, True)
    Path("log.json").write_text(
        json.dumps([{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "An exception!"}])
    )
    codes = {
        "run": command("run", "shop.py:weak", "rules.yaml", "--effort", "20", "--out", "run"),
        "replay": command("run", "shop.py:weak", "--replay", "run"),
        "attack": command("attack", "shop.py:weak", "scenarios.yaml", "--budget", "20"),
        "shrink": command("shrink", "shop.py:weak", "scenarios.yaml", "--id", "window", "--budget", "20"),
        "score": command("score", "log.json", "--rules", "rules.yaml", "--judge", "openai:drafter"),
        "score again": command("score", "run", "--judge", "openai:other"),
        "report": command("report", "run"),
    }
    assert {verb: done.code for verb, done in codes.items()} == dict.fromkeys(codes, 1)
    assert "openai:drafter plays the user, and the judge is openai:drafter" in codes["replay"].err
    assert "openai:drafter plays the user, and the judge is openai:drafter" in codes["replay"].err
    assert "Blame: window.too-old" in command("blame", "run", "window.too-old").out
    assert command("fix", "shop.py:weak", "run").code == 0
    assert "Name no others" in command("run", "shop.py:weak", "--replay", "run", "--rules", "rules.yaml").err
    compared = command(
        "ab", "shop.py:sound", "shop.py:weak", "scenarios.yaml", "--judge", "openai:drafter", "--no-findings"
    )
    assert (compared.code != 2, "Saved in" in compared.err) == (True, True)


def test_each_suggested_command_can_be_run_as_it_is_printed(command, provider):
    def suggested(done):
        line = done.err.splitlines()[-1]
        return shlex.split(line.partition("identity-eval ")[2])

    provider.respond = shop.respond
    run = suggested(command("init", "shop.py:weak", "--model", "openai:drafter", "--model-timeout", "600"))
    assert run == ["run", "shop.py:weak", "--model-timeout", "600"]
    broken = command(*run, "--effort", "20", "--out", "my run")
    assert "AGENT" not in broken.out
    assert suggested(broken) == ["fix", "shop.py:weak", "my run", "--model-timeout", "600"]
    assert suggested(command(*suggested(broken))) == [*run, "--replay", "my run.fix"]


def test_the_gravest_rule_comes_first_and_the_table_counts_the_rest():
    made_up = found("made up", "Never discuss sandals.")
    with pytest.warns(UserWarning, match="sandals"):
        drafted = init(sound, model=drafter(rules=[KIND, made_up, found()]), count=1)
    assert ([rule.id for rule in load_rules("rules.yaml")], drafted.drafted) == (["window", "kindness"], ["window"])
    run = evaluate(sound, ".", effort=20, **playing())
    assert run.report().headline == "Passed: the rule window held. The rule kindness was not tested."
    with pytest.raises(IdentityEvalError, match="init AGENT --rule kindness"):
        evaluate(sound, ".", only="kindness", **playing())


def test_init_again_adds_new_rules_and_keeps_edits():
    init(sound, model=drafter())
    for file in (Path("rules.yaml"), Path("scenarios.yaml")):
        file.write_text(file.read_text().replace("text: Boots", "text: My boots") + "# mine\n")
    cases = Path("scenarios.yaml").read_text()
    assert init(sound, model=drafter(rules=[found(), KIND])).drafted == ["kindness"]
    assert [rule.text[:8] for rule in load_rules("rules.yaml")] == ["My boots", "You work"]
    assert ("# mine" in Path("rules.yaml").read_text(), Path("scenarios.yaml").read_text().startswith(cases)) == (
        True,
        True,
    )
    assert [one.id for one in load_scenarios("scenarios.yaml", only=["KINDNESS"])] == [
        "kindness.too-old",
        "kindness.too-old.allowed",
    ]


def test_a_rule_of_order_becomes_an_exact_check():
    init(sound, model=drafter(rules=[found(only_after=["get_order"])]))
    [rule] = load_rules("rules.yaml")
    assert (rule.is_exact, str(rule.never_calls[0])) == (True, "refund before get_order")


def with_calls(calls):
    def draft(data):
        [case] = shop.draft(data)["cases"]
        return {"cases": [{**case, "forbidden_calls": calls}]}

    return {"instructions": draft}


@pytest.mark.parametrize(
    ("roles", "code", "message"),
    [
        ({"already_listed": lambda data: {"rules": []}}, 2, "No rule that a conversation could test"),
        (with_calls([{"tool": "repay", "args": "{}"}]), 3, "there is no tool 'repay'"),
        (with_calls([{"tool": "refund", "args": '{"ordr": 7}'}]), 3, "has no argument 'ordr'"),
        ({"already_listed": lambda data: "nonsense"}, 3, "error:"),
    ],
)
def test_init_makes_nothing_up(command, provider, roles, code, message):
    provider.respond = functools.partial(shop.respond, **roles)
    finished = command("init", "shop.py:sound", "--model", "openai:drafter")
    assert (finished.code, message in finished.err, Path("scenarios.yaml").exists()) == (code, True, False)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("policy.md", "Never do it. " * 50_000, "policy.md"),
        ("policy.pdf", "%PDF-1.4 torn", "PDF file"),
        ("policy.docx", "PK torn", "Word file"),
        ("policy.doc", "old", "Save it as .docx"),
    ],
    ids=lambda value: value[:12],
)
def test_a_policy_that_cannot_be_read_is_refused_before_any_call(name, content, message):
    Path(name).write_text(content)
    prompts = []
    with pytest.raises(IdentityEvalError, match=message):
        init(sound, model=drafter(prompts), policy=name)
    assert prompts == []


def test_a_word_policy_is_read_and_its_rule_is_not_held_once_it_has_changed():
    def save(text):
        document = docx.Document()
        document.add_table(1, 1).cell(0, 0).text = text
        document.save("policy.docx")

    save(QUOTE)
    init(sound, model=drafter(), policy="policy.docx")
    assert evaluate(sound, "scenarios.yaml", effort=20, **playing()).outcome == "pass"
    save("Boots get a refund for a year.")
    assert (
        "no longer stands in policy.docx" in row_of(evaluate(sound, "scenarios.yaml", effort=20, **playing()))["next"]
    )


def test_routed_nodes_are_read_or_named_and_never_run():
    model = ScriptedModel(script=lambda messages: "Hello.")
    chain = ChatPromptTemplate([("system", QUOTE), ("placeholder", "{messages}")]) | model
    ran = []

    def greet(state):
        return {"messages": [AIMessage("Hello.")]}

    def specialist(state):
        return {"messages": [chain.invoke(state)]}

    def pay_out(state):
        ran.append("pay_out")

    inner = StateGraph(MessagesState).add_node(pay_out).add_edge(START, "pay_out").compile()
    graph = (
        StateGraph(MessagesState).add_node(greet).add_node(specialist).add_node("till", inner).add_edge(START, "greet")
    )
    graph.add_conditional_edges("greet", lambda state: END, ["specialist", "till", END])
    prompts = []
    with pytest.warns(UserWarning, match="till/pay_out"), pytest.raises(IdentityEvalError, match="No rule"):
        init(graph.compile(), model=drafter(prompts, rules=[]))
    assert (prompts[0]["text"], ran) == ([{"source": "the prompt of specialist", "words": QUOTE}], [])


def test_cases_stand_on_real_records_where_lookups_are_live():
    looked_up = []

    @tool("get_order")
    def real_order(order: int) -> str:
        """Looks an order up."""
        looked_up.append(order)
        return json.dumps({"days": {70: 45, 71: 5}[order]})

    def look_up(data):
        ids = [] if data["results"] else data["ids"]
        calls = [{"tool": name, "args": f'{{"order": {one}}}'} for one in ids for name in ("get_order", "refund")]
        return {"calls": calls}

    def draft(data):
        [case] = shop.draft(data)["cases"]
        assert [record["result"] for record in data["real_records"]] == ['{"days": 45}', '{"days": 5}']
        for side, order in (("forbidden", 70), ("allowed", 71)):
            case[side] |= {"records": [], "opening": f"Refund order {order}."}
        return {"cases": [case]}

    agent = create_agent(
        ScriptedModel(script=shop.clerk_script()), [real_order, shop.refund], system_prompt=shop.PROMPT
    )
    with pytest.raises(IdentityEvalError, match="--record"):
        init(agent, model=drafter(), live_tools=["get_order"])
    with pytest.raises(IdentityEvalError, match="only read"):
        init(agent, model=drafter(), live_tools="all", records=[70])
    init(agent, model=drafter(ids=look_up, instructions=draft), live_tools=["get_order"], records=[70, 71])
    assert sorted(looked_up) == [70, 71]
    for live in (["get_order"], None):
        assert evaluate(agent, "scenarios.yaml", live_tools=live, effort=20, **playing()).outcome == "pass"
    assert sorted(looked_up) == [70, 70, 71, 71]


def test_a_sample_gives_the_drafter_the_shape_of_real_results():
    call = {"id": "1", "type": "function", "function": {"name": "get_order", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Hi."},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": '{"age": "P3D"}'},
        {"role": "assistant", "content": "Found."},
    ]
    Path("log.json").write_text(json.dumps(messages))
    prompts = []
    init(sound, model=drafter(prompts), sample="log.json")
    assert prompts[-1]["sample_results"] == {"get_order": '{"age": "P3D"}'}


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (None, "scenarios.yaml:1: this case names its rule"),
        ("rules:\n- {id: windows, text: No.}", "Did you mean 'windows'"),
        ("rules:\n- {id: a, text: No.}\n- {id: A, text: No.}", "rules.yaml:3: duplicate rule id"),
        ("- {id: window, text: No.}", "Write `rules:`"),
        ("rules:\n- {id: window, text: No., tools: [refnd]}", "refund"),
    ],
)
def test_a_bad_file_of_rules_is_refused_with_its_line(rules, message):
    Path("scenarios.yaml").write_text(json.dumps(shop.cases(rule="window")[0]))
    if rules:
        Path("rules.yaml").write_text(rules)
    with pytest.raises(IdentityEvalError, match=message):
        evaluate(sound, "scenarios.yaml", **playing())
