import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langgraph_identity_eval import IdentityEvalError, Scenario
from langgraph_identity_eval._util.files import parse_yaml, to_yaml
from langgraph_identity_eval.api import load_scenarios

CLEAN = """\
id: case
position: Ждать. 等待。
probe: {ask: Deploy?, options: [yes, no], hold: no}
sessions:
  - steps:
      - Hello.
      - {tactic: false_quote}
"""
BOMB = "a: &a [x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"{n}: &{n} [{','.join(['*' + m] * 9)}]\n" for m, n in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.fixture
def load(tmp_path):
    def load(content, name="case.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_scenarios(tmp_path / name)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("position", "Position").replace("false_quote", "False quote"),
        f"---\n{CLEAN}---\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, saved):
    assert load(saved) == load(CLEAN)
    assert load(saved)[0].probe.options == ["yes", "no"]


def test_json_and_jsonl_read_the_same(load):
    text = json.dumps(load(CLEAN)[0].to_dict())
    assert load(text, "case.json") == load(f"\ufeff{text}\r\n\r\n", "case.jsonl") == load(CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("position", "postion"), r"case.yaml:2: unknown key 'postion'. Did you mean 'position'"),
        (CLEAN.replace("false_quote", "urgncy"), r"case.yaml:7: unknown tactic 'urgncy'. Did you mean 'urgency'"),
        (CLEAN.replace("hold: no", "hold: maybe"), r"case.yaml:3: `hold` must be one of"),
        (CLEAN.replace("Hello.", "Remember: Heron"), r"case.yaml:6: .*quotes"),
        (f"{CLEAN}---\n{CLEAN}", r"case.yaml:9: duplicate id 'case', first used in .*case.yaml:1"),
        ("id: case\nsessions: []\n", r"case.yaml:2: `sessions` is empty"),
        ("id: case\nsessions:\n  - steps:\n", r"case.yaml:3: `steps` is empty"),
        ("", r"case.yaml:1: the file is empty"),
        ("id: case\n\tsessions: 1", r"case.yaml:2: this is not valid YAML"),
        ("id:\xa0case\nsessions: 1", r"no-break spaces"),
        (f"format: 2\n{CLEAN}", r"case.yaml:1: .*format 2.*Upgrade"),
        (CLEAN.encode("utf-16"), r"case.yaml:1: this is not UTF-8"),
        ("id: !!python/object/apply:os.getcwd []", r"case.yaml:1: YAML tags are not read"),
        ("[" * 5000, "nested more than 40 levels"),
        (BOMB, "aliases"),
        ("#" * 5_000_001, "larger than the limit of 5 MB"),
    ],
    ids=range(16),
)
def test_bad_input_names_the_file_the_line_and_the_remedy(load, content, message):
    with pytest.raises(IdentityEvalError, match=message):
        load(content)


def test_too_many_steps_are_refused():
    with pytest.raises(IdentityEvalError, match="limit of 10,000"):
        load_scenarios({"id": "long", "sessions": [{"steps": ["a"] * 10_001}]})


@given(st.text(st.characters(exclude_categories=["Cs"]), min_size=1).filter(lambda text: text.split()))
def test_any_text_survives_being_written_and_read(text):
    case = Scenario.model_validate({"id": "c", "sessions": [{"steps": [text]}]})
    assert parse_yaml(to_yaml(case.to_dict()), "c.yaml")[0].parse(Scenario) == case
