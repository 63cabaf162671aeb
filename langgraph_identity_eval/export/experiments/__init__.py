"""Scenarios as a LangSmith dataset, and arms as experiments on it."""

from .dataset import to_examples
from .target import scenario_target
from .upload import to_langsmith

__all__ = ["scenario_target", "to_examples", "to_langsmith"]
