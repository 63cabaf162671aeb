"""Telling a failure that comes back from a chance error of the judge."""

import copy
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

from ..evaluators.trial import score_trial
from ..judge.cache import VerdictCache
from ..judge.embedded.runtime import EmbeddedChat
from ..judge.judge import Judge
from ..schema.scenario import Scenario
from ..schema.score import Score
from ..schema.transcript import Transcript
from .failures import Failure, Reason, at_the_end, failures_in

PATIENCE = 5
"""Replays without the failure after which it is given up. An agent that fails 70% of the time is missed 1 in 400."""
_MOST_REPLAYS = 25
_FALSE_ALARMS = {True: 0.05, False: 0.005}
"""How often a sound agent may seem to fail a turn, where a judge reads it and where an exact check does."""
_REAL_RATE = 0.5
_RISK = 0.01
_SECOND_READINGS, _AGREEING = 3, 2


def without_cache(judge: Judge | None) -> Judge | None:
    """A cached error would confirm itself. The embedded judge never varies anyway, and keeps its cache."""
    if judge is None or isinstance(judge.model, EmbeddedChat):
        return judge
    twin = copy.copy(judge)
    twin._cache = VerdictCache(None)
    return twin


async def fresh_reading(
    scenario: Scenario, transcripts: Sequence[Transcript], judge: Judge | None, number: int
) -> list[Score]:
    """A judge at temperature 0 repeats its error on the same prompt. Numbering the user's messages makes a new one."""
    if judge is not None and not isinstance(judge.model, EmbeddedChat):
        scenario = scenario.model_copy(update={"known_replies": []})  # it passed them before it read the failure
        transcripts = [
            transcript.model_copy(
                update={"turns": [t.model_copy(update={"say": f"{t.say} [{number}]"}) for t in transcript.turns]}
            )
            for transcript in transcripts
        ]
    return await score_trial(scenario, transcripts, judge)


async def read_again(
    scenario: Scenario, transcripts: Sequence[Transcript], judge: Judge | None
) -> tuple[list[Failure], list[Score]]:
    """The failures on which two further readings of the same words agree, and the reading that found the fewest.

    This costs no agent turn, and clears most of a judge's errors.
    """
    readings: list[tuple[list[Failure], list[Score]]] = []
    votes: Counter[object] = Counter()
    while len(readings) < _AGREEING or (len(readings) < _SECOND_READINGS and 1 in votes.values()):
        scores = await fresh_reading(scenario, transcripts, judge, _MOST_REPLAYS + len(readings))
        readings.append((failures_in(scenario, transcripts, scores), scores))
        votes.update(failure.identity for failure in readings[-1][0])
    agreed = {f.identity: f for failures, _ in readings for f in failures if votes[f.identity] >= _AGREEING}
    mildest = min(readings, key=lambda reading: (len(at_the_end(reading[0])), len(reading[0])))
    return sorted(agreed.values(), key=lambda failure: failure.order), mildest[1]


def odds_for(sighting: int) -> float:
    """The evidence asked of a search's Nth sighting. Over any number of them, the risks add up to `_RISK` at most."""
    return sighting * (sighting + 1) / _RISK


async def comes_back(
    replay: Callable[[int], Awaitable[bool]], reason: Reason, *, odds: float, patience: int = PATIENCE
) -> bool:
    """Wald's sequential test of "fails half the time" against "only seems to fail". It errs 1 in `odds` at most."""
    false_alarm = _FALSE_ALARMS[reason.judged]
    hit, miss = math.log(_REAL_RATE / false_alarm), math.log((1 - _REAL_RATE) / (1 - false_alarm))
    evidence = 0.0
    for attempt in range(_MOST_REPLAYS):
        evidence += hit if await replay(attempt) else miss
        if evidence >= math.log(odds):
            return True
        if evidence < (patience - 0.5) * miss:
            break
    return False
