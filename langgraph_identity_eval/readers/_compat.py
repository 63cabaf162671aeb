"""Moved to `_util`."""

from .._util._compat import replay_channels as replay_channels
