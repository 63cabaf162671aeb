"""The evaluation graph, the runner and the run folder."""
