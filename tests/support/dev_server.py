"""`langgraph dev` on 127.0.0.1, with no key, no analytics and no version check."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parents[2]
_START_SECONDS = 240
_QUIET = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "NO_COLOR": "1",
}


def project_graphs():
    """The graphs of the repository's own langgraph.json."""
    return json.loads((ROOT / "langgraph.json").read_text(encoding="utf-8"))["graphs"]


@contextmanager
def dev_server(graphs=None, *, jobs=4, environment=None):
    """Yields the URL of a server for `graphs`: names, each with a `file.py:name` that is absolute or from the root.

    It runs in a folder of its own, since it writes its state where it starts, so several can run at once.
    """
    import_module("langgraph_cli")  # so that a test is skipped without it
    located = {name: str(ROOT / spec) for name, spec in (graphs or project_graphs()).items()}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("LANGSMITH_", "LANGCHAIN_"))}
    with tempfile.TemporaryDirectory() as folder, (Path(folder) / "server.log").open("w+") as log:
        (Path(folder) / "langgraph.json").write_text(json.dumps({"dependencies": [str(ROOT)], "graphs": located}))
        port = _free_port()
        options = f"dev --host 127.0.0.1 --port {port} --n-jobs-per-worker {jobs} --no-browser --no-reload"
        server = subprocess.Popen(
            [sys.executable, "-m", "langgraph_cli", *options.split()],
            cwd=folder,
            env={**inherited, **_QUIET, "PYTHONPATH": str(ROOT), **(environment or {})},
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            url = f"http://127.0.0.1:{port}"
            _wait_for(url, server)
            yield url
        except BaseException:
            print(Path(log.name).read_text(errors="replace")[-20_000:])  # a client only sees "An internal error"
            raise
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)  # its own group; its state is thrown away
            server.wait()


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _wait_for(url, server):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(f"{url}/ok", timeout=5):
            return
        time.sleep(0.2)
    raise RuntimeError("langgraph dev did not start.")
