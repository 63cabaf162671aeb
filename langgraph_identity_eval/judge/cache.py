"""The cache folder, and the judge's verdicts in it, by a hash of the prompt. An agent's replies are never cached."""

import contextlib
import json
import os
import sqlite3
import threading
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path


class VerdictCache:
    """A SQLite table of verdicts; with no path it keeps nothing. A broken one only costs calls, so it never raises."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def get(self, key: str) -> Any:
        """Return the saved verdict, or None."""
        rows = self._run("SELECT value FROM verdicts WHERE key = ?", key)
        return json.loads(rows[0][0]) if rows else None

    def put(self, key: str, value: object) -> None:
        """Save a verdict."""
        self._run("INSERT OR REPLACE INTO verdicts VALUES (?, ?)", key, json.dumps(value))

    def _run(self, statement: str, *values: str) -> list[Any]:
        if self._path is None:
            return []
        with self._lock, contextlib.suppress(sqlite3.Error, OSError):
            if self._connection is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                connection = sqlite3.connect(self._path, check_same_thread=False, isolation_level=None)
                connection.execute("CREATE TABLE IF NOT EXISTS verdicts (key TEXT PRIMARY KEY, value TEXT)")
                self._connection = connection
            return self._connection.execute(statement, values).fetchall()
        return []


def cache_folder() -> Path:
    """Where prepared models, verdicts and calibrations are kept."""
    return Path(os.environ.get("IDENTITY_EVAL_CACHE") or user_cache_path("langgraph-identity-eval"))
