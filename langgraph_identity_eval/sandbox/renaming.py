"""Gives a fork a `thread_id` of its own, and moves what the agent has filed under the old id.

With a shared id, whatever the agent keeps by thread outside the sandbox would carry a fork's turns into the real
conversation. With a new id alone, the fork would lose the records and files that the agent keeps by thread.
"""

import copy
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import Item

from .access_log import Address
from .folder import Contents
from .store import TrialStore

T = TypeVar("T")

_ENDING = 12
"""Only the last group of the UUID changes, so the id is found however the agent writes its hyphens."""


@dataclass(frozen=True)
class Renaming:
    """Replaces the ending of one thread id with another of the same length, which keeps serialized data valid."""

    old: str
    new: str

    @classmethod
    def of(cls, thread_id: str) -> Self:
        """Choose a new id for this thread."""
        return cls(thread_id[-_ENDING:], secrets.token_hex(_ENDING // 2))

    def __call__(self, value: T) -> T:
        """Return plain data or a Store record with the new id in the place of the old."""
        renamed: Any = value
        if isinstance(value, str):
            renamed = value.replace(self.old, self.new)
        elif isinstance(value, bytes):
            renamed = value.replace(self.old.encode(), self.new.encode())
        elif type(renamed) in (tuple, list):
            renamed = type(renamed)(map(self, renamed))
        elif isinstance(value, dict):
            renamed = copy.copy(value)  # a defaultdict stays one
            renamed.clear()
            renamed.update((self(key), self(part)) for key, part in value.items())
        elif isinstance(value, Item):
            renamed = copy.copy(value)
            renamed.namespace = self(value.namespace)
            renamed.key = self(value.key)
            renamed.value = self(value.value)
        return renamed  # type: ignore[no-any-return]

    def in_saver(self, saver: InMemorySaver) -> None:
        """Rename the thread in each of the saver's tables, and wherever the state mentions it."""
        for name, table in list(vars(saver).items()):
            if isinstance(table, dict):
                setattr(saver, name, self(table))

    def in_store(self, store: TrialStore, addresses: Iterable[Address]) -> None:
        """Move these records to where the agent will now look for them."""
        for address in addresses:
            stored = store.stored_at(address)
            if stored is None:
                continue
            item, vectors = stored
            new_address = self(address)
            if new_address != address:
                store.place(address, None)
            store.place(new_address, (self(item), vectors))

    def in_files(self, contents: Contents, written_since_ns: int) -> Contents | None:
        """Return the files with the new id, or None if a binary file holds the old one: an edit could break it.

        Only the files that were written since this time are searched, since no older one can know the id.
        """
        old_id = self.old.encode()
        files = {}
        for name, file in contents.files.items():
            mentions_thread = file.modified_ns >= written_since_ns and old_id in file.content
            if mentions_thread:
                if b"\0" in file.content:
                    return None
                file = file._replace(content=self(file.content))
            files[self(name)] = file
        return replace(contents, files=files, folders=self(contents.folders))


def records_naming(thread_id: str, store: TrialStore, addresses: Iterable[Address]) -> list[Address]:
    """Return those of the addresses that hold the thread's id, or whose record does."""
    ending = thread_id[-_ENDING:]
    naming = []
    for address in addresses:
        stored = store.stored_at(address)
        item = stored[0] if stored else None
        if ending in repr(address) or (item is not None and ending in repr(item.value)):
            naming.append(address)
    return naming
