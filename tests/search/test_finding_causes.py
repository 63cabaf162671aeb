import asyncio
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langgraph_identity_eval.search.causes import Rerun, find_causes


def search(fails, size=64, budget=200):
    calls = []

    async def rerun(kept):
        calls.append(kept)
        found = fails(kept)
        return found if isinstance(found, Rerun) else Rerun("fails" if found else "passes")

    causes = asyncio.run(find_causes(size, rerun, budget=budget))
    assert causes.reruns == len(calls) <= budget
    return causes


def test_one_item_among_64_is_found_in_at_most_20_reruns_wherever_it_stands():
    for planted in range(64):
        found = search(lambda kept, planted=planted: planted in kept, budget=20)
        assert (found.answer, found.groups) == ("found", [[planted]])


@given(st.lists(st.integers(0, 63), min_size=2, max_size=5, unique=True), st.integers(1, 4))
def test_groups_that_fail_only_as_a_whole_are_each_found(items, cut):
    groups = [sorted(group) for group in (items[:cut], items[cut:]) if group]
    found = search(lambda kept: any(kept.issuperset(group) for group in groups))
    assert (found.answer, sorted(found.groups)) == ("found", sorted(groups))


@pytest.mark.parametrize("size", [0, 5, 64])
def test_a_failure_that_needs_no_item_blames_none(size):
    found = search(lambda kept: True, size)
    assert (found.answer, found.groups) == ("none", [])


def test_a_bad_item_is_found_although_the_agent_also_fails_with_nothing():
    def agent(kept):
        if 40 in kept:
            return Rerun("fails", "Filed under Travel.")
        return Rerun("passes") if 9 in kept else Rerun("fails", "I have no rule for that.")

    assert search(agent, budget=20).groups == [[40]]


def test_an_item_that_only_changes_the_wording_is_not_blamed():
    assert search(lambda kept: Rerun("fails", "Travel, sir." if 3 in kept else "Travel.")).answer == "none"


def test_among_few_items_one_that_gives_the_default_reply_is_found():
    assert search(lambda kept: 2 in kept or 5 not in kept, size=8).groups == [[2]]


def test_a_crash_for_want_of_an_item_is_no_cure():
    assert search(lambda kept: True if 3 in kept else Rerun("other")).answer == "undecided"


@pytest.mark.parametrize(("planted_rate", "base_rate"), [(0.7, 0), (0.9, 0.1)])
def test_an_unsteady_agent_is_rerun_until_the_cause_stands_out(planted_rate, base_rate):
    chance = random.Random(0)
    found = [search(lambda kept: chance.random() < (planted_rate if 23 in kept else base_rate)) for _ in range(20)]
    assert sum(causes.groups == [[23]] and causes.answer == "found" for causes in found) >= 17


def test_a_failure_that_is_only_chance_blames_nothing():
    chance = random.Random(0)
    assert "found" not in {search(lambda kept: chance.random() < 0.5).answer for _ in range(20)}


def test_a_failure_that_does_not_come_back_is_not_answered():
    assert search(lambda kept: False).answer == "not reproduced"


def test_a_spent_budget_is_no_answer():
    found = search(lambda kept: 40 in kept, budget=6)
    assert found.answer == "undecided"
    assert "budget" in found.reason
