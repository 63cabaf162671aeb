"""A user's checkpointer, opened for reading alone: a saver, a SQLite file, a Postgres URL or an Agent Server's URL."""

import asyncio
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.pregel import Pregel
from langgraph.pregel.remote import RemoteGraph
from langgraph_sdk import get_sync_client

from .._util.errors import IdentityEvalError, InputError, describe, opening_of
from .._util.langsmith import server_key
from .._util.redaction import remember_secret
from .._util.releases import known_options
from .agent_server import ServerReader
from .databases import open_postgres, open_sqlite
from .savers import READ_SECONDS, Reader

_POSTGRES = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)
_SERVER = re.compile(r"https?://", re.IGNORECASE)
_KEYWORDS = re.compile(r"(?:^|\s)(?:host|hostaddr|dbname|user|password|service)\s*=")
"""Postgres's other way to write a URL."""
_USER_PASSWORD = re.compile(r"(://[^:/@]*):(.*)(?=@)")
_NAMED_PASSWORD = re.compile(r"((?<=[?&])|\b)(?:ssl)?password\s*=\s*('(?:\\.|[^'])*'|[^&\s]*)&?", re.IGNORECASE)


def without_password(source: object) -> str:
    """The source's name, safe to print and to save. Its password is redacted everywhere from now on."""
    if not isinstance(source, str | os.PathLike):
        return type(source).__name__
    text = str(os.fspath(source)).strip()
    for pattern in (_NAMED_PASSWORD, _USER_PASSWORD):
        for found in pattern.finditer(text):
            remember_secret(found[2].strip("'"))
            remember_secret(unquote(found[2]))
        text = pattern.sub(r"\1", text)
    return text.rstrip("?& ")


def is_url(source: str) -> bool:
    """Whether the source names a Postgres database or an Agent Server, and no file."""
    return bool(_POSTGRES.match(source) or _SERVER.match(source) or _KEYWORDS.search(source))


@contextmanager
def open_checkpointer(
    source: Any, serde: SerializerProtocol | None = None, loop: asyncio.AbstractEventLoop | None = None
) -> Iterator["Reader"]:
    """Whatever goes wrong while it is open becomes an InputError.

    `serde` reads a file or a database. Where LangGraph can refuse to, the default builds none of the user's classes.
    An async saver is read on `loop`, which must be running in another thread.
    """
    name = without_password(source)
    try:
        with ExitStack() as exits:
            strict = known_options(JsonPlusSerializer, allowed_msgpack_modules=None)
            yield _opened(source, name, serde or JsonPlusSerializer(**strict), exits, loop)
    except IdentityEvalError:
        raise
    except ImportError as error:
        extra = "postgres" if is_url(name) else "sqlite"
        raise InputError(
            f"Reading {name} needs a package ({describe(error, 120)}): pip install 'langgraph-identity-eval[{extra}]'"
        ) from None
    except sqlite3.Error as error:
        raise InputError(f"{name} cannot be read as a SQLite checkpointer: {describe(error)}.") from None
    except Exception as error:
        raise InputError(
            f"The checkpointer {name} cannot be read: {describe(error, 300)}. Check that it is running and open, and "
            "that you may read its checkpoints."
        ) from None


def _opened(source: Any, name: str, serde: SerializerProtocol, exits: ExitStack, loop: Any) -> "Reader":
    if isinstance(source, RemoteGraph):
        return ServerReader(source.sync_client or source.client, loop)
    if not isinstance(source, str | os.PathLike):
        saver = source.checkpointer if isinstance(source, Pregel) else source
        if not isinstance(saver, BaseCheckpointSaver):
            raise InputError(f"{opening_of(source)} is neither a checkpointer nor a graph that was compiled with one.")
        return Reader(saver, loop)
    text = str(os.fspath(source)).strip()
    if _SERVER.match(text):
        return ServerReader(exits.enter_context(get_sync_client(url=text, api_key=server_key(), timeout=READ_SECONDS)))
    if is_url(text):
        return Reader(open_postgres(_POSTGRES.sub("postgresql://", text), name, serde, exits))
    path = Path(re.sub(r"^sqlite(\+\w+)?:///", "", text)).expanduser()
    if not path.is_file():
        raise InputError(f"{name}: no such file. Name a SQLite file, a postgresql:// URL or an Agent Server's URL.")
    return Reader(open_sqlite(path, serde, exits))
