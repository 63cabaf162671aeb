"""Moved to `readers`."""

from ..readers.history import whole_history

__all__ = ["whole_history"]
