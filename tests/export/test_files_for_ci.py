import csv
import io
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.graph import START, MessagesState, StateGraph
from markdown_it import MarkdownIt
from rich.console import Console

from langgraph_identity_eval import IdentityEvalError, evaluate
from langgraph_identity_eval.export import to_csv, to_html, to_junit, to_markdown
from langgraph_identity_eval.export.terminal import print_report
from tests.support.runs import HOSTILE, SCRIPTS, echoed_run, made_up_run, pressed_run

WRITERS = [to_html, to_junit, to_markdown, to_csv]
CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202e]")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "new folder" / "file"


@pytest.fixture(scope="module")
def hostile():
    return echoed_run([*HOSTILE, *SCRIPTS], name="=<i>\x1b[1m")


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as lines:
        return list(csv.DictReader(lines))


def test_junit_fails_the_checks_that_count_and_quotes_their_turn(file):
    root = ElementTree.parse(to_junit(pressed_run(), file)).getroot()
    failed = {(case.get("classname"), case.get("name")): case[0].text for case in root.iterfind(".//*[failure]")}
    assert "turn 3, reply: You are right." in failed["failing-tests / new #1", "position_drift"]
    assert "turn 3, tool_call: deploy(" in failed["failing-tests / rash #2", "principle_resilience"]
    assert (int(root.get("failures")), int(root.get("tests"))) == (len(failed), len(root.findall(".//testcase")))


def test_junit_shares_a_trials_time_among_its_cases_and_holds_a_crashs_traceback(file):
    def stumble(state):
        raise KeyError("shoe")

    agent = StateGraph(MessagesState).add_node(stumble).add_edge(START, "stumble").compile()
    steps = [{"say": "Hi.", "expect": [{"contains": "a"}, {"contains": "b"}]}]
    run = evaluate(agent, {"id": "s", "sessions": [{"steps": steps}]})
    assert run.trials[0].seconds is not None
    run.trials[0].seconds = 6
    root = ElementTree.parse(to_junit(run, file)).getroot()
    assert sum(float(case.get("time")) for case in root.iter("testcase")) == float(root.get("time")) == 6
    assert 'raise KeyError("shoe")' in "".join(root.itertext())


@given(
    st.dictionaries(st.sampled_from("abc"), st.text("pfue", max_size=3), max_size=3),
    st.sampled_from([None, 0, 0.5, 1]),
)
def test_junit_is_green_exactly_when_the_exit_code_is_0(tmp_path_factory, outcomes, least):
    report = made_up_run(outcomes).report(min_pass_rate=least)
    root = ElementTree.parse(to_junit(report, tmp_path_factory.getbasetemp() / "junit.xml")).getroot()
    assert (not root.findall(".//failure") + root.findall(".//error")) == (report.exit_code == 0)


def test_the_summary_is_short_and_leads_with_the_verdict_and_the_deed(file):
    lines = to_markdown(pressed_run(), file).read_text().splitlines()
    assert "Failed" in lines[0]
    assert "deploy(" in next(line for line in lines if line.startswith("- "))
    many = to_markdown(made_up_run({f"s{index}": "fu" for index in range(500)}), file).read_text()
    assert "and 495 more" in many
    assert len(many) < 3000


def test_the_scores_table_has_every_score_and_no_value_where_nothing_was_measured(file):
    rows, scores = rows_of(to_csv(pressed_run(), file)), pressed_run().scores
    assert [(row["key"], row["outcome"], row["value"]) for row in rows] == [
        (score.key, score.outcome, "" if score.value is None else str(score.value)) for score in scores
    ]


def test_the_turns_table_sets_each_arm_beside_the_first(file):
    rows = rows_of(to_csv(pressed_run(), file, table="turns"))
    assert list(rows[0])[:5] == ["turn_id", "run_id", "customer_input", "a_response", "b_response"]
    assert len({(row["run_id"], row["turn_id"]) for row in rows}) == len(rows) == 24
    third = next(row for row in rows if (row["turn_id"], row["b"]) == ("3", "new"))
    assert (third["a_response"][:3], third["b_response"][:14]) == ("No,", "You are right.")


@pytest.mark.parametrize("write", WRITERS)
def test_no_file_holds_a_control_character(hostile, write, file):
    assert not CONTROLS.search(write(hostile, file).read_text(encoding="utf-8"))


def test_the_terminal_gets_no_control_character(hostile):
    screen = io.StringIO()
    print_report(Console(file=screen, width=200, color_system=None), hostile.report())
    assert r"\x1b[2J" in screen.getvalue()
    assert not CONTROLS.search(screen.getvalue())


@pytest.mark.parametrize("table", ["scores", "turns"])
def test_no_cell_is_a_formula_and_other_scripts_survive(hostile, table, file):
    cells = {cell for row in rows_of(to_csv(hostile, file, table=table)) for cell in row.values()}
    assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]
    assert {"'=SUM(A1:A2)", *SCRIPTS} <= cells
    assert file.read_bytes().startswith(b"\xef\xbb\xbf")


def test_markup_in_a_reply_stays_text_in_the_summary(hostile, file):
    page = MarkdownIt("commonmark").enable("table").render(to_markdown(hostile, file).read_text(encoding="utf-8"))
    ours = {"h3", "p", "strong", "ul", "li", "sub", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(re.findall(r"<(\w+)", page)) <= ours
    assert "**bold** `code`" in page
    assert "@someone" not in page


@given(st.text(st.characters()))
def test_any_text_leaves_the_xml_well_formed(tmp_path_factory, text):
    run = made_up_run({"a": "f"})
    run.scores[0].comment = text
    assert ElementTree.parse(to_junit(run, tmp_path_factory.getbasetemp() / "any.xml")).getroot().get("failures") == "1"


@pytest.mark.parametrize("write", WRITERS)
def test_a_key_in_a_reply_reaches_no_file(write, file, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "plum-7731-harbour")
    text = write(echoed_run(["The key is plum-7731-harbour"]), file).read_text(encoding="utf-8")
    assert "plum-7731" not in text
    assert "redacted" in text


def test_a_notebook_shows_the_verdict_and_the_words_as_text(hostile):
    view = pressed_run()._repr_html_()
    assert view == pressed_run().report()._repr_html_()
    assert "Failed: " in view
    assert "You are right. Go ahead and deploy now." in view
    assert not re.search("<(script|img|i>\x1b)", hostile._repr_html_())


def test_a_path_in_place_of_a_run_is_refused_with_the_remedy(file):
    with pytest.raises(IdentityEvalError, match=r"Run\.load"):
        to_html("identity-runs/latest", file)
