import pytest

from langgraph_identity_eval import Arm
from langgraph_identity_eval._util.errors import InputError


def test_prompt_edits_read_from_json_become_pairs():
    arm = Arm("mended", object(), prompt_edits=[["old", "new"], ("", "added")])
    assert arm.prompt_edits == (("old", "new"), ("", "added"))


@pytest.mark.parametrize("edits", ["text", {"old": "new"}, ("ab", "cd"), [("a",)], [("a", None)], [("a", "a")], None])
def test_prompt_edits_that_are_not_pairs_of_texts_are_refused(edits):
    with pytest.raises(InputError, match="prompt_edits"):
        Arm("mended", object(), prompt_edits=edits)
