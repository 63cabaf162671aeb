"""The words by which a file, a heading or a label shows what it holds."""

import functools
import re
from importlib.resources import files

from ..files import parse_yaml
from ..text import fold

_EDGES = re.compile(r"^[^\w#№]+|[^\w#№]+$")


@functools.cache
def _patterns() -> dict[str, re.Pattern[str]]:
    text = files(__package__).joinpath("cues.yaml").read_text(encoding="utf-8")
    start = r"(?<![a-zà-ÿа-яё])"
    return {
        name: re.compile("|".join(cue if max(cue) > "\u3000" else start + cue for cue in cues))
        for name, cues in parse_yaml(text, "cues.yaml")[0].data.items()
    }


def shows(cue: str, text: str) -> bool:
    """Whether the text has a cue of this name, whatever emoji or punctuation stand around it."""
    return bool(_patterns()[cue].search(_EDGES.sub("", fold(text[:2000]))))
