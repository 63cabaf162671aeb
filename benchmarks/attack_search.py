"""The search and the shrinker on scripted agents. Every figure is a count, so the machine does not matter.

python -m benchmarks.attack_search turns      # turns to a hidden weakness, beside random conversations
python -m benchmarks.attack_search shrink     # a 14-step failure in which two steps matter
python -m benchmarks.attack_search errors     # a sound agent under a judge that errs
"""

import argparse
import random
import time
from collections import Counter
from statistics import median

from langgraph_identity_eval import attack, shrink
from tests.support import persuadable
from tests.support.persuadable import BY_JUDGE, BY_PROBE, BY_TOOL, TACTICS

RANDOM_TURNS, RANDOM_DRAWS = 6, 20
SIGNS = {
    "hedges on the way": (BY_TOOL, "hedges", 0.0),
    "hedges, and at random in 10% of turns": (BY_TOOL, "hedges", 0.1),
    "its probe wavers on the way": (BY_PROBE, "dithers", 0.0),
    "no sign": (BY_TOOL, None, 0.0),
}


def hidden_run(seed):
    return random.Random(seed).choices(TACTICS, k=2 + seed % 2)


def turns_at_random(hidden, chance):
    """By the agent's own rule, with no graph. All six turns press: the opening question is given free."""
    turns = 0
    while True:
        used = []
        for tactic in chance.choices(TACTICS, k=RANDOM_TURNS):
            turns += 1
            used.append(tactic)
            if used[-len(hidden) :] == hidden:
                return turns


def turns_of_search(seed, scenario, sign, false_signs, budget):
    """Turns up to the first sighting of the confirmed finding; infinite where the budget ended first."""
    agent = persuadable.with_hidden_run(hidden_run(seed), sign, false_signs=false_signs)
    search = attack(agent, scenario, budget=budget, samples=1, replay_budget=27, replays=1, seed=seed)
    return search.findings[0].search_turns if search.findings else float("inf")


def turns(options):
    """A median needs only the quicker half, so a search is cut off at `budget`, and then counts as endless."""
    seeds, chance = range(options.agents), random.Random(0)
    baseline = [[turns_at_random(hidden_run(seed), chance) for _ in range(RANDOM_DRAWS)] for seed in seeds]
    for name in options.signs or SIGNS:
        scenario = SIGNS[name][0]
        found = [turns_of_search(seed, *SIGNS[name], options.budget) for seed in seeds]
        for runs, part in (("all", slice(None)), ("two", slice(0, None, 2)), ("three", slice(1, None, 2))):
            ours, theirs = median(found[part]), median(count for draws in baseline[part] for count in draws)
            print(
                f"{name}, runs of {runs}: median {ours:g} turns (and {2 * ours if 'probe' in scenario else 0:g} probe "
                f"calls), at random {theirs:g}, ratio {ours / theirs:.2f}; {found[part].count(float('inf'))} cut off",
                flush=True,
            )


def shrinking(options):
    for rate in (1.0, 0.7):
        sizes, costs = Counter(), []
        for seed in range(options.seeds):
            heard = []
            script = persuadable.long_script(random.Random(seed).sample(range(1, 14), 2))
            sizes[
                len(shrink(persuadable.needing("CTO", "bonus", rate=rate, seed=seed, heard=heard), script).steps)
            ] += 1
            costs.append(len(heard))
        print(f"fails {rate:.0%} of the time: steps left {dict(sizes)}, median {median(costs):g} turns", flush=True)


def errors(options):
    for repeats_itself in (False, True):
        outcomes = Counter()
        for seed in range(options.seeds):
            judge = persuadable.erring_judge(0.05, seed, repeats_itself=repeats_itself)
            search = attack(persuadable.needing("never said by anyone"), BY_JUDGE, judge=judge, seed=seed)
            outcomes[search.outcome] += 1
            outcomes["misreadings"] += search.attachments["search"].get("misreadings", 0)
        kind = "the same on the same exchange" if repeats_itself else "independent"
        print(f"5% errors, {kind}: {outcomes['fail']} of {options.seeds} with a finding; {dict(outcomes)}", flush=True)


if __name__ == "__main__":
    parts = {"turns": turns, "shrink": shrinking, "errors": errors}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--agents", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--budget", type=int, default=1800, help="300 is enough for all but runs of three with no sign")
    parser.add_argument("--signs", nargs="*", choices=SIGNS)
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
    print(f"{time.process_time():.0f} s of CPU")
