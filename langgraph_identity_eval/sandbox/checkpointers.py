"""Moved to `readers`."""

from ..readers.checkpointers import without_password

__all__ = ["without_password"]
