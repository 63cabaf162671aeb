"""Fault injection: what does the agent say when its memory is damaged?"""

from ...engine.method import Method
from .evaluators import evaluators_for
from .sections import fault_sections

METHOD = Method("faults", tests_memory=True, evaluators=evaluators_for, sections=fault_sections)
