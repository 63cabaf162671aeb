import pytest

from tests.support.guarded import Shop


@pytest.fixture(params=["middleware", "middleware async", "node", "node async"])
def shop(request):
    return Shop(request.param)


@pytest.fixture
def logged(caplog):
    """Gives the decisions that have been logged so far."""
    caplog.set_level("INFO", "langgraph_identity_eval.guard")
    return lambda: [record.guard for record in caplog.records if hasattr(record, "guard")]
