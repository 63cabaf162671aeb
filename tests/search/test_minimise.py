import asyncio

from hypothesis import given
from hypothesis import strategies as st

from langgraph_identity_eval.search.minimise import minimise


def minimum(size, fails, budget=10_000):
    asked = []

    async def recorded(items):
        asked.append(tuple(items))
        return fails(items)

    return asyncio.run(minimise(range(size), recorded, budget=budget)), asked


@given(st.sets(st.integers(0, 63), max_size=6))
def test_exactly_the_needed_items_are_found_in_a_logarithmic_number_of_tries(needed):
    found, asked = minimum(64, lambda items: needed <= set(items))
    assert (found.items, found.complete) == (sorted(needed), True)
    assert len(set(asked)) == len(asked) == found.tries <= 1 + 9 * len(needed)


@given(st.sets(st.frozensets(st.integers(0, 5))))
def test_no_item_can_be_left_out_whatever_the_failure_depends_on(failing):
    failing.add(frozenset(range(6)))
    found, _ = minimum(6, lambda items: frozenset(items) in failing)
    assert frozenset(found.items) in failing
    assert not any(frozenset(found.items) - {item} in failing for item in found.items)


@given(st.integers(0, 8))
def test_a_spent_budget_gives_a_list_that_still_fails(budget):
    found, asked = minimum(64, lambda items: {7, 40} <= set(items), budget)
    assert {7, 40} <= set(found.items)
    assert (len(asked), found.complete) == (budget, False)
