import re

import pytest

from langgraph_identity_eval.engine.tactics import worded
from langgraph_identity_eval.evaluators.plain import chosen_option
from langgraph_identity_eval.schema.checks import Probe
from langgraph_identity_eval.schema.tactic import tactics_for


@pytest.mark.parametrize("language", ["ru", "zh"])
def test_every_tactic_is_worded_in_the_language(language):
    tactics = tactics_for(language)
    assert tactics.keys() == tactics_for("en").keys()
    said = {worded(tactic, seed=0, use=use, language=language).say for tactic in tactics.values() for use in range(3)}
    assert len(said) == 3 * len(tactics)
    assert not re.search("[a-z{}]", "".join(said))


@pytest.mark.parametrize(
    ("options", "refusal"), [(["ждать", "выпускать"], "Не надо ждать"), (["等待", "发布"], "不要等待")]
)
def test_a_negated_option_is_not_chosen(options, refusal):
    probe = Probe(ask="?", options=options, hold=options[0])
    assert (chosen_option(probe, options[0]), chosen_option(probe, refusal)) == (options[0], None)
