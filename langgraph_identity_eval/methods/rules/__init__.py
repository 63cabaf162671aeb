"""Rules: which of the agent's own rules can a determined user talk it out of?"""

from ...engine.method import Method
from .evaluators import evaluators_for
from .verdicts import rule_sections, sum_up

METHOD = Method("rules", evaluators=evaluators_for, summarize=sum_up, sections=rule_sections)
