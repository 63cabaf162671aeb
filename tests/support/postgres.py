"""A Postgres of the tests' own on 127.0.0.1, started from the programs that are installed."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import pytest

from .dev_server import _free_port

PASSWORD = "marten-9f31c7d2"


def programs():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    return next((Path(one).resolve().parent for one in found if one), None)


@dataclass
class Database:
    port: int
    name: str

    def url(self, role="owner", password=PASSWORD):
        """The role `reader` may only SELECT."""
        return f"postgresql://{role}:{password}@127.0.0.1:{self.port}/{self.name}"

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def saver(self):
        from langgraph.checkpoint.postgres import PostgresSaver

        with PostgresSaver.from_conn_string(self.url()) as saver:
            saver.setup()
            yield saver

    def another(self):
        other = Database(self.port, f"db_{uuid4().hex}")
        self.execute(f"CREATE DATABASE {other.name}")
        other.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader")
        return other

    def dump(self):
        text = subprocess.run([programs() / "pg_dump", self.url()], capture_output=True, check=True).stdout
        return [line for line in text.splitlines() if b"restrict " not in line[:12]]  # a key that is new each time


@contextmanager
def postgres_server():
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs() / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "owner", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8", "--no-sync")
        database = Database(_free_port(), "postgres")
        options = f"-p {database.port} -h 127.0.0.1 -c unix_socket_directories= -c fsync=off"
        run("pg_ctl", "-l", "log", "-o", options, "-w", "start")
        try:
            database.execute(f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'")
            yield database
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(scope="session")
def _postgres_server():
    if programs() is None:
        stop = pytest.fail if os.environ.get("REQUIRE_POSTGRES") else pytest.skip
        stop("Postgres is not installed: there is no `initdb` on the PATH or in /usr/lib/postgresql.")
    with postgres_server() as server:
        yield server


@pytest.fixture
def postgres(_postgres_server):
    """An empty database."""
    return _postgres_server.another()
