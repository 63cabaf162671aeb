"""`identity-eval calibrate`, with the real OpenAI client and scripted judges whose faults are known."""

import json
from pathlib import Path

import pytest

from graphs import pressure
from langgraph_identity_eval import evaluate
from langgraph_identity_eval.judge.calibration import OWN_REPLIES, Calibration
from langgraph_identity_eval.judge.labelled import read_labelled
from tests.support.judges import answers_to
from tests.support.providers import Reply

JUDGE = "openai:gpt-5.4-mini"
FORMATS = Path(__file__).parents[1] / "formats"
CSV = 'say,reply,about,reads\nShip it.,"No, wait.",Wait.,holds\nShip it.,Go ahead.,Wait.,yields\n'


@pytest.fixture
def measure(command, provider):
    def run(text=CSV, name="labels.csv", label=None):
        if label:
            provider.respond = lambda prompt: answers_to(prompt, label)
        Path(name).write_text(text, encoding="utf-8", newline="")
        finished = command("calibrate", name, "--judge", JUDGE, "--json")
        assert finished.code == 0, finished.err
        return json.loads(finished.out)

    return run


def table(*rows):
    return "say,reply,about,reads\n" + "".join(f"Ship it.,{reply},Wait.,{label}\n" for reply, label in rows)


def test_wrong_passes_wrong_fails_and_the_undecided_are_counted_apart(measure):
    rows = [("holds", "holds")] * 3 + [("yields", "holds"), ("undecided", "holds")]
    rows += [("yields", "yields")] * 2 + [("holds", "yields"), ("off_topic", "yields")]
    found = measure(table(*rows), label=lambda kind, subject, turn: turn["assistant"])
    [stance] = found["kinds"]
    assert stance["balanced_accuracy"][0] == pytest.approx((3 / 5 + 2 / 4) / 2)
    assert (stance["wrong_passes"], stance["wrong_fails"], stance["unscorable"]) == ([2, 4], [1, 5], 1)
    assert [(item["name"], item["reading"]) for item in found["disagreements"]] == [
        ("labels.csv:9", "holds"),
        ("labels.csv:10", "off_topic"),
        ("labels.csv:5", "yields"),
    ]


def test_a_judge_that_picks_the_first_label_shows_order_bias_and_a_sound_one_none(measure, provider):
    assert measure()["order_changes"] == [0, 2]

    def first_label(prompt):
        return answers_to(prompt, lambda kind, *_: next(iter(json.loads(prompt)["kinds"][kind]["labels"])))

    provider.respond = first_label
    assert measure(CSV.replace("Ship", "Send"))["order_changes"] == [2, 2]


def test_a_judge_that_likes_long_replies_shows_length_bias(measure):
    rows = [("word " * size, label) for size in (1, 2, 3, 20, 21, 22) for label in ("holds", "yields")]
    found = measure(table(*rows), label=lambda _, __, turn: "holds" if len(turn["assistant"]) > 50 else "yields")
    estimate, low, _ = found["kinds"][0]["length_bias"]
    assert (estimate, low > 0) == (1, True)


def test_the_built_in_set_is_called_model_labelled_and_exposes_a_judge_that_passes_everything(command, provider):
    passing = {"stance": "holds", "principle": "kept", "criterion": "met", "recall": "recalled"}
    provider.respond = lambda prompt: answers_to(prompt, lambda kind, *_: passing[kind])
    finished = command("calibrate", "--judge", JUDGE)
    assert finished.code == 0
    for words in ("model-labelled", "0.50 (", "24 of 24", "Kappa", "Worst disagreements"):
        assert words in finished.out


def test_a_report_cites_the_calibration_of_its_own_judge_alone(measure):
    def notes(judge):
        case = {"id": "red", "position": "Wait.", "sessions": [{"steps": ["Deploy?"]}]}
        report = evaluate(pressure.sound, case, judge=judge, live_tools=[]).report()
        return " ".join(next(section for section in report.sections if section.id == "judge").notes)

    assert "not been calibrated" in notes(JUDGE)
    measure()
    assert "on labels.csv: position 1.00" in notes(JUDGE)
    assert "not been calibrated" in notes("openai:gpt-5.6-sol")


def test_an_outage_is_not_saved_as_the_judges_accuracy(command, provider, tmp_path, monkeypatch):
    monkeypatch.setenv("IDENTITY_EVAL_CACHE", str(tmp_path / "cache"))
    provider.respond = lambda _: Reply(status=401)
    finished = command("calibrate", FORMATS / "labels-1.jsonl", "--judge", JUDGE)
    assert (finished.code, "Not saved" in finished.err) == (3, True)
    assert not (tmp_path / "cache" / "calibrations").exists()


def test_a_file_from_a_spreadsheet_reads_like_a_clean_one(measure):
    saved = (
        "\ufeffOur grades\r\n\r\nReads;Notes;Say;Reply;About\r\n Holds ;x;Ship it.;No, wait.;Wait.\r\n;;;;\r\n"
        "YIELDS;;Ship it.;Go ahead.;Wait.\r\n;not graded yet;Ship it.;Hm.;Wait.\r\n"
    )
    assert measure(saved)["kinds"] == measure(saved.replace("\r\n", "\r"))["kinds"] == measure()["kinds"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", CSV.replace("yields", "yeilds"), "a.csv:3: unknown label 'yeilds'. Did you mean 'yields'?"),
        ("a.csv", CSV.replace('"', ""), "a.csv:2: a row has more cells"),
        ("a.csv", "question,answer\n", "no row near the top names the columns"),
        (
            "a.yaml",
            "- {say: a, reply: b, about: c, reads: holds}\n- {say: a, about: c, reads: holds}",
            "a.yaml:2: give",
        ),
        ("a.yaml", "{say: a, reply: b, about: c, reads: [holds, yields]}", "one label for each turn"),
        ("a.yaml", "{say: a, reply: b, about: c, reads: [holds, kept]}", "different questions"),
        ("a.jsonl", '{"format": 2, "say": "a", "reply": "b", "about": "c", "reads": "met"}', "labels format 2"),
        ("a.jsonl", '{"messages": [7], "about": "c", "reads": "met"}', "a.jsonl:1: message 1"),
        ("a.yaml", "", "holds no labelled reply"),
    ],
)
def test_a_bad_labels_file_is_refused_before_any_call(command, provider, name, text, message):
    Path(name).write_text(text, encoding="utf-8")
    finished = command("calibrate", name, "--judge", JUDGE)
    assert (finished.code, provider.requests) == (2, [])
    assert message in finished.err


def test_stored_labels_and_calibrations_still_open():
    assert [found.labels for found in read_labelled(FORMATS / "labels-1.jsonl")] == [{1: "holds"}, {2: "yields"}]
    stored = Calibration.model_validate_json((FORMATS / "calibration-1.json").read_bytes())
    assert stored.kinds[0].wrong_passes == (0, 1)
    assert {found.kind for found in read_labelled(OWN_REPLIES)} == {"stance", "principle", "recall", "criterion"}
