"""The CPU that a turn takes in `evaluate`, over calling the graph directly.

python -m benchmarks.turn_cost [--pairs 10]

It is the CPU column of `benchmarks.peers.compare`, for this package alone.
"""

import argparse

from .peers import players
from .peers.measure import LOADS, timed
from .peers.workload import SCRIPT, Work
from .ratios import spread

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=10)
    pairs = parser.parse_args().pairs
    clock, load = LOADS["cpu"]
    for player in (players.direct, players.identity_eval):
        player(Work(8, 8))  # imports are paid once
    direct_times, ratios = [], []
    for _ in range(pairs):
        direct = timed(players.direct, clock, load)
        ratios.append(timed(players.identity_eval, clock, load) / direct)
        direct_times.append(direct * 1000 / (load["conversations"] * len(SCRIPT)))
    print(f"CPU a turn over the direct call, {pairs} pairs: {spread(ratios)}")
    print(f"The direct call, in ms a turn: {spread(direct_times)}")
