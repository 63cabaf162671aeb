"""Moved to `readers`."""

from ..readers.threads import whole_history

__all__ = ["whole_history"]
