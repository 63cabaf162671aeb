"""Plays scenarios against agents, and keeps the results.

Read it in this order. `plan.py` checks a run before it starts, and `runner.py` runs it. `trials.py` gets one trial from
an executor (`executors.py`) and scores it. `loop.py` plays a scenario's steps, and `conversation.py` sends each turn to
the sandbox. `folder.py` saves the results. `method.py` is all that the engine knows of the ways of testing.
"""
