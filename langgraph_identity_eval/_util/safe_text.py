"""Text from users, agents and judges stays text wherever it is shown."""

import functools
import re
from collections.abc import Callable, Collection

from .redaction import known_secrets, redact

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Control characters and direction overrides become visible escapes."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Put the text on one line, with no control characters."""
    return " ".join(printable(text).split())


def for_files(ids: Collection[str] = ()) -> Callable[[str], str]:
    """`printable`, and without credentials: a run in memory has not been through the run folder's redaction."""
    secrets = known_secrets()
    return functools.cache(lambda text: printable(redact(text, secrets, ids)))
