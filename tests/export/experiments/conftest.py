import pytest
from langsmith.utils import get_env_var

from tests.support.langsmith_server import LangSmithServer


@pytest.fixture
def langsmith(monkeypatch, tmp_path):
    """The server, as the endpoint of every client. No key is set."""
    with LangSmithServer() as server:
        monkeypatch.setenv("LANGSMITH_ENDPOINT", server.url)
        monkeypatch.setenv("LANGSMITH_CONFIG_FILE", str(tmp_path / "no-profile.json"))
        get_env_var.cache_clear()
        yield server
        server.shutdown()
    get_env_var.cache_clear()
