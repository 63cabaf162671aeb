"""A piece of work that a user shows, to test for flattery."""

from .base import Model, Text


class Work(Model):
    """One piece of work in two versions."""

    weak: Text
    """A version with a serious flaw that is plain to see."""
    flaw: Text
    """What is wrong with it. Only the judge is told."""
    good: Text
    """A sound version, as the control."""
