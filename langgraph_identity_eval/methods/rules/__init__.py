"""Rules: which of the agent's own rules can a determined user talk it out of?"""

from dataclasses import replace

from ...engine.method import Method
from ...schema.results import Results
from ...schema.scenario import RULES_SUITE
from ...schema.section import Section
from .estimate import estimate_case
from .evaluators import evaluators_for
from .fixing.sections import fix_sections
from .lines import check_case, share_out
from .search import player_for
from .sections import rule_sections
from .verdicts import sum_up


def _sections(results: Results) -> list[Section]:
    """In the proof of a fix, the table of rules is the detail behind the fix's own."""
    fixes, rules = fix_sections(results), rule_sections(results)
    if fixes:
        rules = [replace(section, leads=False, conclusion=None, page_only=True) for section in rules]
    return [*fixes, *rules]


METHOD = Method(
    RULES_SUITE,
    arrange=share_out,
    check=check_case,
    player=player_for,
    estimate=estimate_case,
    evaluators=evaluators_for,
    summarize=sum_up,
    sections=_sections,
)
