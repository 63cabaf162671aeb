"""Moved to `_util`."""

from .._util.safe_text import printable as printable
