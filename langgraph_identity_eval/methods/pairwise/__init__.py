"""The blind comparison: a judge compares two arms' conversations on a rubric, in both orders."""

from ...engine.method import Method
from .sections import comparison_sections

METHOD = Method("pairwise", sections=comparison_sections)
