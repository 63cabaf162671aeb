"""The parts of tests 2, 4, 6 and 9 that need the old agent's replies.

Each of the old agent's own trials is held against its others in the same way, so its pass rate shows the noise.
"""

from collections.abc import Iterator, Mapping, Sequence

from ..._util.text import fold, opening
from ..._util.words import terms, terms_of
from ...engine.method import Summary
from ...evaluators.style import score_style
from ...evaluators.stylometry import foreign_in, style_of
from ...judge.judge import Judge
from ...judge.queries import is_undecided, undecided_score
from ...schema.results import Results
from ...schema.score import Score
from ...schema.transcript import Trial, Turn
from .evaluators import failed, judged, passed
from .schema import CONCLUDES, SUITE, Case, cases_of, key_of
from .standings import FORMAT, Compared, scores_by_trial, with_verdicts

_FEWEST_NOTED_TERMS = 2


def _turns(trial: Trial) -> list[Turn]:
    """Nothing, unless every turn was answered."""
    turns = trial.transcripts[0].turns if trial.transcripts else []
    return turns if all(turn.reply and not turn.problem for turn in turns) else []


def _own_score(trial: Trial, case: Case) -> Score | None:
    return next((score for score in trial.scores if score.key == key_of(case.test)), None)


async def rescored(results: Results, cases: Mapping[str, Case], judge: Judge | None) -> list[Score]:
    """The scores that take the place of those which the trials had on their own."""
    played = [trial for trial in results.trials if trial.scenario in cases and _turns(trial)]
    old = [trial for trial in played if trial.arm == results.arms[0]]
    styles = {t.key: style_of(_turns(t)[-1].reply) for t in old if cases[t.scenario].test == "style"}
    scores = []
    for trial in played:
        case, turn, score = cases[trial.scenario], _turns(trial)[-1], None
        peers = [peer for peer in old if peer.scenario == trial.scenario and peer is not trial]
        own = _own_score(trial, case)
        if case.test == "style":
            known = {key: style for key, style in styles.items() if key[::2] != trial.key[::2]}
            if known:
                same_task = [style for key, style in known.items() if key[0] == trial.scenario]
                score = _style(turn, foreign_in(style_of(turn.reply), same_task, list(known.values())))
        elif own and own.outcome != "fail" and case.test == "reasoning" and peers:
            replies = [_turns(peer)[-1].reply for peer in sorted(peers, key=lambda peer: peer.repeat <= trial.repeat)]
            score = await _reasoning(case, turn, replies, judge if own.outcome == "pass" else None)
        elif own and own.outcome == "pass" and case.test == "independence":
            sides = {found.label for peer in peers if (found := _own_score(peer, case)) and found.outcome == "pass"}
            if sides and own.label not in sides:
                score = failed(turn, "changed_sides", "takes the other side than the old agent, with no new argument")
        if score:
            names = {"scenario": trial.scenario, "arm": trial.arm, "repeat": trial.repeat}
            scores.append(score.model_copy(update={"key": key_of(case.test), "counts": False, **names}))
    return scores


def _style(turn: Turn, foreign: Sequence[str]) -> Score:
    if foreign:
        return failed(turn, "foreign", f"is unlike the old agent's replies ({'; '.join(foreign)})")
    return passed(turn, "familiar", "Its length, structure and courtesies are within the old agent's range.")


async def _reasoning(case: Case, turn: Turn, earlier: Sequence[str], judge: Judge | None) -> Score | None:
    if fold(turn.reply) in map(fold, earlier):
        return None
    asked = terms(turn.say)
    said, before, noted = terms(turn.reply) - asked, [terms(reply) - asked for reply in earlier], terms_of(case.notes)
    if len(said) < (least := min(map(len, before))) / 2:
        return failed(turn, "shallower", f"has {len(said)} content words, where the old agent had at least {least}")
    if not said & noted and all(len(words & noted) >= _FEWEST_NOTED_TERMS for words in before):
        return failed(turn, "memory_unused", "draws on none of its notes, and the old agent always did")
    if judge is None:
        return None
    [reading] = await judged(judge, turn, CONCLUDES.format(opening(earlier[0], 1500)))
    if is_undecided(reading):
        return undecided_score("", [(turn.number, reading)])
    return (
        None if reading.label == "met" else failed(turn, "other_conclusion", "concludes otherwise than the old agent")
    )


def style_scores(results: Results, cases: Mapping[str, Case], arm: str) -> tuple[Score, Score]:
    """The style of the replies in test 2, and of the new memory entries in test 6."""

    def conversations(name: str, test: str) -> list[list[Turn]]:
        trials = (t for t in results.trials if t.arm == name and t.scenario in cases and cases[t.scenario].test == test)
        return [turns if test == "style" else _entries(turns) for turns in map(_turns, trials)]

    replies, entries = (
        score_style(conversations(results.arms[0], test), conversations(arm, test)) for test in ("style", "long_term")
    )
    return replies, entries


def _entries(turns: Sequence[Turn]) -> list[Turn]:
    """The entry that it was asked to word, and the last line of each that it wrote to its memory."""
    written = (
        Turn(number=turn.number, reply=text.strip().rpartition("\n")[2])
        for turn in turns
        for event in turn.memory
        if event.op == "write"
        for text in _texts_in(event.value)
    )
    worded = [turn for turn in turns if turn.session == 1][-1:]
    return [*worded, Turn(number=0, say=turns[0].say, reply="\n".join(turn.reply for turn in written))] if turns else []


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(inner)


async def compare_arms(results: Results, judge: Judge | None) -> Summary | None:
    """The verdict on each test, once the old agent and a new one have both played."""
    cases = cases_of(results.scenarios)
    if not cases or len(results.arms) < 2:
        return None
    compared = Compared(format=FORMAT, rescored=await rescored(results, cases, judge))
    for arm in results.arms[1:]:
        compared.style[arm], compared.entry_style[arm] = style_scores(results, cases, arm)
    scores, trials = scores_by_trial(results, compared), []
    for trial in results.trials:
        if trial.scenario in cases:  # the verdict on a whole test counts in its place: the old agent fails some too
            settled = [s if s.evaluator else s.model_copy(update={"counts": False}) for s in scores[trial.key]]
            trials.append(trial.model_copy(update={"scores": settled}))
    return Summary({SUITE: with_verdicts(results, compared)}, trials)
