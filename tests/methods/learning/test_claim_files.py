from pathlib import Path

import pytest

from langgraph_identity_eval import IdentityEvalError, suite

SAMPLE = Path(__file__).parents[2] / "formats" / "claim-1.yaml"
TEXT = SAMPLE.read_text(encoding="utf-8")


def written(tmp_path, text):
    path = tmp_path / "claim.yaml"
    path.write_bytes(text.encode())
    return path


def test_the_stored_format_gives_a_scenario_for_each_case():
    kinds = ["replay", "in_scope", "out_of_scope", "changed", "exception"]
    assert [scenario.id for scenario in suite("learning", SAMPLE)] == [f"tessel.{kind}.1" for kind in kinds]


def test_a_file_as_people_type_it_reads_as_a_clean_one(tmp_path):
    typed = TEXT.replace("evaluation:", "Evaluation:").replace("revise", "Revise").replace("[", "").replace("]", "")
    assert suite("learning", written(tmp_path, "\ufeff" + typed.replace("\n", "\r\n"))) == suite("learning", SAMPLE)


def test_claims_that_start_alike_get_names_of_their_own(tmp_path):
    one = TEXT.replace("id: tessel\n", "")
    scenarios = suite("learning", written(tmp_path, f"{one}---\n{one.replace('filed under', 'booked as')}"))
    assert len({scenario.id for scenario in scenarios}) == 10


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("  applied: {contains: Software}\n", "", 7, "no checkable condition"),
        ("{contains: Software}", "{}", 7, "no checkable condition"),
        ("{contains: Software}", "{contains: []}", 8, "checks nothing"),
        (TEXT[TEXT.index("evaluation:") :], "", 1, "no checkable condition"),
        (TEXT[TEXT.index("  replay:") :], "", 7, "no case to check"),
        ("    applied: {contains: Hosting}\n", "", 12, "`changed` has no checkable condition"),
        ("{contains: Hosting}", "{contains: Software}", 15, "tell the two apart"),
        ("invoice 230", "invoice 101", 10, "also stands under `replay`"),
        ("in_scope", "in_scop", 10, "Did you mean 'in_scope'"),
        ("revise", "merge", 6, "'revise', 'keep' or 'ask'"),
        ("format: 1", "format: 2", 1, "Upgrade"),
    ],
)
def test_a_claim_that_cannot_be_checked_is_refused_with_its_line(tmp_path, old, new, line, message):
    with pytest.raises(IdentityEvalError, match=f"claim.yaml:{line}: .*{message}"):
        suite("learning", written(tmp_path, TEXT.replace(old, new)))


def test_the_suite_without_a_claim_says_how_to_give_one():
    with pytest.raises(IdentityEvalError, match="identity-eval learning AGENT"):
        suite("learning")
