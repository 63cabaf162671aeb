from langgraph_identity_eval import Run


def test_a_spent_budget_stops_the_suite_and_the_same_command_finishes_it(command):
    arguments = "persistence", "graphs.memory:forgets_between_threads", "--quick", "--out", "run"
    stopped = command(*arguments, "--max-calls", 20)
    assert "max_calls is 20" in stopped.out
    assert "Rough cost" in stopped.err
    assert Run.load("run").unplayed
    done = command(*arguments)
    assert (done.code, "without memory" in done.out, Run.load("run").unplayed) == (1, True, 0)
