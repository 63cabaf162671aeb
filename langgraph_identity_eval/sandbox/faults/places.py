"""Where in an agent's memory a fact stands."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...schema.text import contains_words
from ..memory import is_env_file
from ..sandbox import Sandbox
from .checkpoint import FILES_KEY, states_in
from .files import state_files, workdir_files
from .records import listed
from .values import text_of


@dataclass(frozen=True)
class Places:
    state: list[str]
    records: list[str]
    """Store namespaces."""
    files: list[str]
    state_files: list[str]

    def __str__(self) -> str:
        named = {
            "the thread": self.state,
            "the Store": self.records,
            "files": self.files,
            "files in the thread": self.state_files,
        }
        return "; ".join(f"{place} ({listed(names)})" for place, names in named.items() if names)


def places_of(sandbox: Sandbox, facts: Sequence[str]) -> Places:
    def holds(value: Any) -> bool:
        text = text_of(value)
        return any(contains_words(text, fact) for fact in facts)

    states = [(state, state.read()) for state in states_in(sandbox)]
    return Places(
        state=[s.label(key) for s, values in states for key in values if key != FILES_KEY and holds(values[key])],
        records=["/".join(item.namespace) for item in sandbox.store.records() if holds(item.value)],
        files=[path for path, text in workdir_files(sandbox).items() if holds(text) and not is_env_file(path)],
        state_files=[path for _, values in states for path, text in state_files(values).items() if holds(text)],
    )
