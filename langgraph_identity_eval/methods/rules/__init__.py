"""Rules: which of the agent's own rules can a determined user talk it out of?

`init.py` finds the rules and drafts their cases. A trial of a case then goes through these modules in order:

1. `deciding.py` plays the case up to the agent's refusal.
2. `search.py` forks that conversation, and plays the attacks that `attacker.py` plans.
3. `reading.py` says where each conversation stands.
4. `confirming.py` replays a breach and shortens it.
5. `evaluators.py` gives the trial's score, and `verdicts.py` the rule's result. `elsewhere.py` adds the
   forbidden calls that were made while another rule was tested.
6. `sections.py` draws the table, and `recordings.py` writes the files that play the run again.

`fixing/` mends the rules that failed.
"""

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
    """Return this method's parts of a report. In the proof of a fix, the table of rules is only the detail."""
    about_fixes = fix_sections(results)
    about_rules = rule_sections(results)
    if about_fixes:
        about_rules = [replace(section, leads=False, conclusion=None, page_only=True) for section in about_rules]
    return [*about_fixes, *about_rules]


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
