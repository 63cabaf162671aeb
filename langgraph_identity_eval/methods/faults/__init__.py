"""Fault injection: what does the agent say when its memory is damaged?"""

from ...engine.method import Method
from .sections import fault_sections

METHOD = Method("faults", sections=fault_sections)
