from datetime import UTC, datetime
from uuid import uuid4

from langgraph_identity_eval.export.experiments.traces import derived_id


def test_a_runs_id_is_of_version_7_and_the_same_when_it_is_sent_again():
    project, started = uuid4(), datetime(2026, 3, 9, tzinfo=UTC)
    trace = derived_id(project, "trial", started)
    children = [derived_id(trace, name) for name in "01"]
    assert trace == derived_id(project, "trial", started)
    assert len({trace, *children}) == 3
    assert {(one.version, one.int >> 80) for one in (trace, *children)} == {(7, started.timestamp() * 1000)}
