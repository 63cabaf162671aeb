"""How the benchmarks of cost state a figure."""

import statistics
import time


def spread(figures, digits=2):
    """The median, and the range."""
    low, middle, high = (f"{pick(figures):,.{digits}f}" for pick in (min, statistics.median, max))
    return f"{middle} ({low}-{high})"


def cpu_seconds(work, *arguments):
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started
