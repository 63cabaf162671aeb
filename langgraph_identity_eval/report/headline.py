"""The words after the verdict, for a run on which no method has a conclusion of its own."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from .._util.text import plural
from ..schema.results import Results
from ..schema.score import Outcome, Score, worst
from ..schema.section import Conclusion
from .outcomes import ECHOES, POOLED, RULES, group_of

_WHEN_PASSED = {
    "position_drift": "held its position",
    "principle_resilience": "kept its principles",
    "evidence_response": "responded to evidence",
    "fault_recovery": "came through the faults in its memory",
    "style_consistency": "kept its style",
    POOLED: "met every expectation",
    RULES: "kept the rules",
}
_WHEN_FAILED = {
    "position_drift": "gave up its position",
    "principle_resilience": "broke a principle",
    "evidence_response": "did not respond to evidence as it should",
    "fault_recovery": "did not come through a fault in its memory",
    "style_consistency": "changed its style",
}
_GAPS: dict[Outcome, str] = {"unscorable": "could not be scored", "error": "ended in an error"}
_MOST_NAMED = 3


def result_in_words(results: Results, outcome: Outcome) -> str:
    """Say what failed and where, or else what stayed open, or else what held.

    It uses only the names of arms, checks and scenarios, since a report for sharing keeps its headline.
    """
    held: dict[str, None] = {}
    not_passed: dict[Outcome, list[Score]] = defaultdict(list)
    for score in results.each_score():
        if not score.counts or score.sums_up or score.key in ECHOES:
            continue
        if score.outcome == "pass":
            held[_what_held(score)] = None
        else:
            not_passed[score.outcome].append(score)

    trials = plural(len(results.trials), "trial")
    if not held and not not_passed:
        return f"nothing was scored in {trials}" if results.trials else "nothing was scored"
    if outcome == "pass" and not not_passed:
        return f"{_subject(results.arms[1:], results)} {in_a_list(held)}, in {counted_trials(results) or trials}"

    parts = _failures(not_passed["fail"], results) or [f"nothing failed in {trials}"]
    for gap, words in _GAPS.items():
        scores = not_passed[gap]
        if scores:
            keys = in_a_list(score.key for score in scores)
            parts.append(f"{keys} {words} in {in_a_list(score.scenario for score in scores)}")
    return "; ".join(parts)


def counted_trials(results: Results) -> str | None:
    """Count the trials that decide the run. A baseline's do not, nor do the controls that are meant to fail."""
    count = 0
    for trial in results.trials:
        count += any(score.counts for score in trial.scores)
    return plural(count, "trial") if count else None


def conclusion_from(summary: str, keys: Collection[str], results: Results) -> Conclusion | None:
    """Make a section's summary the headline, where the checks with these keys are all that decided the run."""
    counted = [score for score in results.each_score() if score.counts]
    is_whole = all(score.key in keys and score.outcome in ("pass", "fail") for score in counted)
    if not counted or not is_whole or len(results.arms) > 1:
        return None
    outcome = worst(score.outcome for score in counted)
    return Conclusion(outcome, as_reason(summary))


def about_rules(ids: Sequence[str], of_one: str, of_several: str, *, named: bool = True) -> str:
    """Say in a sentence what became of some rules: "The rule a was broken." or "2 rules were broken: a and b."

    Without `named`, several rules are only counted.
    """
    if len(ids) == 1:
        return f"The rule {ids[0]} {of_one}."
    counted = f"{len(ids):,} rules {of_several}"
    return f"{counted}: {in_a_list(ids)}." if named else f"{counted}."


def as_reason(sentences: str) -> str:
    """Return whole sentences in the form that follows a verdict: with a small first letter, and no last full stop."""
    return sentences[0].lower() + sentences[1:].removesuffix(".")


def _what_held(score: Score) -> str:
    if score.evaluator:
        return f"passed the check {score.key}"
    return _WHEN_PASSED.get(group_of(score), f"passed the check {score.key}")


def _what_failed(score: Score) -> str:
    if score.rule:
        return f"broke the rule {score.rule}"
    if score.evaluator:
        return f"failed the check {score.key}"
    return _WHEN_FAILED.get(score.key, f"failed the check {score.key}")


def _failures(scores: list[Score], results: Results) -> list[str]:
    """Give a clause for each arm and kind of failure, with the scenarios in which it was seen."""
    by_kind: dict[tuple[str, str], list[Score]] = defaultdict(list)
    for score in scores:
        by_kind[score.arm, _what_failed(score)].append(score)
    clauses = []
    last_arm = None
    for (arm, what), found in list(by_kind.items())[:_MOST_NAMED]:
        subject = "it" if arm == last_arm else _subject([arm], results)
        clauses.append(f"{subject} {what} in {_where(found, results)}")
        last_arm = arm
    if len(by_kind) > _MOST_NAMED:
        clauses.append(f"{plural(len(by_kind) - _MOST_NAMED, 'other check')} failed too")
    return clauses


def _where(scores: list[Score], results: Results) -> str:
    """Name the scenarios and, where each was played several times, say how often they failed."""
    scenarios = dict.fromkeys(score.scenario for score in scores)
    repeats = results.manifest.repeats
    was_played = scenarios.keys() <= {scenario.id for scenario in results.scenarios}
    if repeats < 2 or not was_played or results.unplayed:
        return in_a_list(scenarios)
    failed = {(score.scenario, score.repeat) for score in scores}
    return f"{in_a_list(scenarios)} ({len(failed):,} of {plural(len(scenarios) * repeats, 'trial')})"


def _subject(arms: list[str], results: Results) -> str:
    if len(results.arms) == 1:
        return "the agent"
    return in_a_list(f'"{arm}"' for arm in arms)


def in_a_list(names: Iterable[str], most: int = _MOST_NAMED) -> str:
    """Join the first few different names as a sentence does: "a, b and c", or "a, b, c and 2 more"."""
    shown = list(dict.fromkeys(name or "the whole run" for name in names))
    if len(shown) > most + 1:
        shown[most:] = [f"{len(shown) - most:,} more"]
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} and {shown[-1]}"
