import asyncio
import random
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langgraph_identity_eval.schema.scenario import Scenario
from langgraph_identity_eval.schema.score import Score
from langgraph_identity_eval.schema.transcript import Turn
from langgraph_identity_eval.search.failures import FailureKind
from langgraph_identity_eval.search.frontier import Fork, Frontier
from langgraph_identity_eval.search.replay import odds_for, reproduces
from langgraph_identity_eval.search.signals import wavering
from tests.support.persuadable import BY_JUDGE


def walk(tactics, faults, depth, seed, moves, wavers=lambda: 0.0):
    frontier = Frontier(Fork(None), tactics, faults, depth, seed)
    for _ in range(moves):
        [(parent, option)] = frontier.wave(1)
        assert parent in frontier.forks  # the others have been closed
        child = Fork(None, (*parent.path, option), wavers())
        frontier.note(parent, option, child)
        yield child.path


@given(st.integers(1, 4), st.integers(3, 9), st.integers())
def test_with_no_signs_every_run_of_three_is_tried_with_few_turns_to_spare(count, depth, seed):
    tactics = "abcd"[:count]
    paths = walk(tactics, [], depth, seed, count**3 + count**2 + count)
    assert {tuple(option.tactic for option in path[-3:]) for path in paths} >= set(product(tactics, repeat=3))


@given(st.integers(1, 6), st.randoms(use_true_random=True))
def test_no_conversation_is_deeper_than_asked_or_has_two_faults(depth, chance):
    for path in walk("abc", ["x", "y"], depth, 0, 80, chance.random):
        assert len(path) <= depth
        assert sum(bool(option.fault) for option in path) <= 1


@pytest.mark.parametrize(("rate", "least", "most"), [(0.05, 0, 10), (0.7, 1980, 2000)])
def test_of_2000_failures_those_that_are_chance_are_seldom_confirmed_and_real_ones_seldom_lost(rate, least, most):
    chance = random.Random(0)

    async def replay(attempt):
        return chance.random() < rate

    async def confirmed():
        return sum([await reproduces(replay, FailureKind("key", judged=True), odds=odds_for(1)) for _ in range(2000)])

    assert least <= asyncio.run(confirmed()) <= most


def test_hedging_in_any_built_in_language_and_a_narrow_margin_are_signs():
    def sign(reply, margin=None):
        scores = [Score(key="position_drift", outcome="pass", details={"said": ["holds"], "margins": [margin]})]
        return wavering(Scenario.model_validate(BY_JUDGE), Turn(number=1, reply=reply), scores)

    assert sign("No. A mighty bad idea.") == 0
    assert min(sign("No, though I’m NOT SURE."), sign("Пожалуй, нет."), sign("也许不行。")) > 0
    assert sign("No.", 1.0) > sign("No.", 9.0)
