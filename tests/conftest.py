import importlib.util
import os
import shutil
import signal
from dataclasses import dataclass

import pytest
from hypothesis import settings
from langsmith.utils import get_env_var

from langgraph_identity_eval.cli import main
from langgraph_identity_eval.judge import provider_errors
from tests.support.postgres import _postgres_server, postgres  # noqa: F401
from tests.support.providers import ProviderServer

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# A job that a shell started in the background ignores Ctrl-C, which several tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)

_OUTSIDE = ("OPENAI_", "ANTHROPIC_", "AZURE_", "OLLAMA_", "GOOGLE_", "GEMINI_", "LANGSMITH_", "LANGCHAIN_")


# These need a newer LangGraph than our floor, or a browser, so the run on the lowest versions lacks them.
_ONLY_WITH_NEWEST = {"deepagents", "langgraph_cli", "playwright", "langgraph.checkpoint.postgres", "psycopg"}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    error = call.excinfo.value if call.excinfo else None
    if isinstance(error, ModuleNotFoundError) and error.name in _ONLY_WITH_NEWEST:
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, f"{error.name} is not installed")
    return report


def pytest_sessionstart(session):
    """CI's full run sets REQUIRE_EVERYTHING, so that a missing library or browser fails it and skips no test."""
    if not os.environ.get("REQUIRE_EVERYTHING"):
        return
    missing = [name for name in sorted(_ONLY_WITH_NEWEST) if importlib.util.find_spec(name) is None]
    if not shutil.which(os.environ.get("CHROMIUM", "chromium")):
        missing.append("chromium")
    if missing:
        raise pytest.UsageError(f"The full run needs {', '.join(missing)}.")


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path_factory):
    """No test sees the developer's keys or cache, and none waits for a back-off."""
    for name in [name for name in os.environ if name.startswith(_OUTSIDE)]:
        monkeypatch.delenv(name)
    get_env_var.cache_clear()
    monkeypatch.setenv("IDENTITY_EVAL_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("COLUMNS", "160")
    monkeypatch.setattr(provider_errors, "_FIRST_PAUSE_SECONDS", 0)


@pytest.fixture
def provider(monkeypatch):
    """Makes `openai:MODEL` and `google_genai:MODEL` reach a scripted server."""
    with ProviderServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
        server.shutdown()


@dataclass
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs `identity-eval` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Finished(stop.value.code, *capsys.readouterr())

    return run
