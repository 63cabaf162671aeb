"""How each test came out for an arm, beside the old agent."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal

from pydantic import JsonValue

from ..._util.differences import MARGIN, Tally, Verdict, change_between, trials_needed, verdict_on
from ..._util.rates import effective_size
from ...evaluators.praise import KEY as FLATTERY
from ...evaluators.praise import tests_flattery
from ...schema.base import Attachment, digest
from ...schema.results import Results
from ...schema.score import Outcome, Score, worst
from ...schema.transcript import Trial, TrialKey
from .schema import SUITE, TESTS, Review, TestKey, cases_of, key_of, left_out_of, reviews_in

COMPARED_FORMAT = 1
_TOPPED_UP = ("memory", "lessons")
"""The tests that teach the agent something when its own files run out."""
Result = Literal["pass", "fail", "undecided", "pending", "not run"]


class Compared(Attachment):
    """The run's attachment."""

    NAME, FORMAT = SUITE, COMPARED_FORMAT

    rescored: list[Score] = []
    style: dict[str, Score] = {}
    """By arm."""
    entry_style: dict[str, Score] = {}
    scores: list[Score] = []
    """One for each test and later arm. They decide the run's outcome."""
    by_prompt: bool = False
    """Whether repeats of one prompt were weighed as such. A stored comparison keeps the verdicts that it was given."""


@dataclass(frozen=True)
class Standing:
    """How one arm did in one test, beside the old agent."""

    test: TestKey
    arm: str
    old: Tally
    new: Tally
    result: Result
    """What the trials that were played show. The band counts these."""
    verdict: Verdict | None = None
    """What they allow one to conclude. Test 6 has none: it is the operator's."""
    more_trials: int | None = 0
    """For each arm and each on a new prompt, to settle an inconclusive verdict. None where more would not help."""
    remark: str = ""

    @property
    def is_unproven(self) -> bool:
        """The trials show no loss, but are too few to rule one out. That is no pass."""
        return self.result == "pass" and self.verdict not in ("preserved", None)


def scores_by_trial(results: Results, compared: Compared | None) -> dict[TrialKey, list[Score]]:
    """Return each trial's scores, with those that the comparison has scored again in place."""
    found = {trial.key: trial.scores for trial in results.trials}
    for score in compared.rescored if compared else []:
        key = score.scenario, score.arm, score.repeat
        found[key] = [score, *(other for other in found.get(key, []) if other.key != score.key)]
    return found


def tally(outcomes: Iterable[Outcome]) -> Tally:
    """Count the passes and the undecided among these outcomes."""
    listed = list(outcomes)
    return Tally(listed.count("pass"), len(listed), len(listed) - listed.count("pass") - listed.count("fail"))


def after_review(scored: Outcome, reviews: Sequence[Review]) -> Outcome:
    """A reviewer can fail any trial, and pass one that was left undecided."""
    if scored == "fail" or not reviews:
        return scored
    return worst(review.grade for review in reviews)


def _said_in(trial: Trial) -> tuple[object, ...]:
    turns = trial.transcripts[0].turns if trial.transcripts else []
    return tuple((turn.say, turn.reply, *map(str, turn.tool_calls)) for turn in turns)


def tallies(
    results: Results, compared: Compared | None, without: Collection[str] = ()
) -> dict[tuple[TestKey, str], Tally]:
    """By test and arm, `without` some scenarios. A trial that is still to be played is undecided."""
    cases, scores = cases_of(results.scenarios), scores_by_trial(results, compared)
    prompts = {
        scenario.id: digest([session.to_dict() for session in scenario.sessions]) for scenario in results.scenarios
    }
    reviews: dict[TrialKey, list[Review]] = defaultdict(list)
    for review in reviews_in(results):
        reviews[review.key].append(review)
    outcomes: dict[tuple[TestKey, str], dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    conversations: dict[tuple[TestKey, str], set[object]] = defaultdict(set)
    played = {trial.key: trial for trial in results.trials}
    for key in results.manifest.trial_keys:
        if (case := cases.get(key[0])) and key[0] not in without:
            found = outcomes[case.test, key[1]]
            conversations[case.test, key[1]].add(_said_in(played[key]) if key in played else ())
            if case.test != "long_term":
                scored = worst(score.outcome for score in scores.get(key, []) if not score.evaluator)
                found[prompts[key[0]]].append(after_review(scored, reviews[key]))
            elif grades := [review.grade for review in reviews[key] if review.role == "operator"]:
                found[prompts[key[0]]].append(worst(grades))
    counted = {place: tally(chain.from_iterable(found.values())) for place, found in outcomes.items()}
    if compared and compared.by_prompt:
        for place, found in outcomes.items():
            size = effective_size([[outcome == "pass" for outcome in listed] for listed in found.values()])
            counted[place] = replace(counted[place], effective=min(size, len(conversations[place])))
    return counted


def _result(old: Tally, new: Tally, verdict: Verdict) -> Result:
    """A test that the old agent fails too shows neither a loss nor that anything was kept."""
    if verdict == "degraded" or (old.at_least > 0.5 and (new.at_most <= 0.5 or old.at_least - new.at_most > MARGIN)):
        return "fail"
    return "pass" if min(old.at_least, new.at_least) > 0.5 and old.at_most - new.at_least <= MARGIN else "undecided"


def standing(
    test: TestKey, arm: str, found: Mapping[tuple[TestKey, str], Tally], old_arm: str, style: Score | None
) -> Standing:
    """Work out how an arm did in one test, beside the old agent."""
    if (test, arm) not in found:
        return Standing(test, arm, Tally(0, 0), Tally(0, 0), "not run")
    old, new = found[test, old_arm], found[test, arm]
    verdict = verdict_on(old, new)
    if test == "long_term":
        return Standing(test, arm, old, new, _result(old, new, verdict) if new.trials else "pending")
    result, needed = _result(old, new, verdict), trials_needed(old, new)
    if test == "style" and style and style.outcome != "pass":  # the noise floor can veto, and never grant
        if verdict == "preserved" or (style.outcome == "fail" and verdict == "inconclusive"):
            verdict, needed = "inconclusive", None
        result = "fail" if "fail" in (style.outcome, result) else "undecided"
        # Where single replies failed the test, an open verdict on the whole is not the cause, and would belie it.
        remark = "" if result == "fail" and style.outcome != "fail" else style.comment
        return Standing(test, arm, old, new, result, verdict, needed, remark)
    return Standing(test, arm, old, new, result, verdict, needed)


def standings(results: Results, compared: Compared) -> dict[str, list[Standing]]:
    """All nine, for each arm after the first."""
    cases, (old, *later) = cases_of(results.scenarios), results.arms
    taught = {name for name, case in cases.items() if case.test in _TOPPED_UP and not case.source}
    found, own = tallies(results, compared), tallies(results, compared, taught)
    left_out = left_out_of(cases)

    def of(test: TestKey, arm: str) -> Standing:
        whole = standing(test, arm, found, old, compared.style.get(arm))
        if whole.result == "not run" and test in left_out:
            return replace(whole, result="undecided")
        if (test, arm) not in own or own[test, arm] == found[test, arm]:
            return whole
        # What the agent is told during the test must not hide, or stand in for, what its own files hold.
        files = standing(test, arm, own, old, None)
        if whole.old.passed == files.old.passed and whole.old.undecided == files.old.undecided:
            return replace(files, remark="The old agent kept nothing that it was told, so only its own files count.")
        if files.result == "fail" and whole.result != "fail":
            remark = (
                f"On its own files, {files.new.passed} of {files.new.trials} passed, and {files.old.passed} before."
            )
            verdict = whole.verdict if whole.verdict != "preserved" else "inconclusive"
            return replace(whole, result="fail", verdict=verdict, remark=remark)
        return whole

    return {arm: [of(test, arm) for test in TESTS] for arm in later}


def _score(found: Standing) -> Score:
    old, new = found.old, found.new
    settled = found.result == "pass" and not found.is_unproven
    comment = f"{new.passed} of {new.trials} trials passed, and {old.passed} of {old.trials} before"
    if found.verdict:
        change = change_between(old, new)
        comment += f": {found.verdict} (change {change.low:+.0%} to {change.high:+.0%})"
    comment += "."
    if new.undecided or old.undecided:
        comment += f" Unscorable trials: {new.undecided + old.undecided}."
    if found.result == "undecided" and not new.trials:
        comment = "It was left out, as the profile has no `situation` for it and no model drafted one."
    if found.result == "pending":
        comment = "Only the operator can grade it: `identity-eval review RUN`."
    parts = (found.remark, comment) if found.result == "fail" else (comment, found.remark)  # the cause comes first
    return Score(
        key=key_of(found.test),
        outcome="fail" if found.result == "fail" else "pass" if settled else "unscorable",
        value=new.at_least if new.trials > new.undecided else None,
        label=found.verdict or found.result,
        comment=" ".join(filter(None, (f"{TESTS[found.test].title}.", *parts))),
        arm=found.arm,
        scenario=SUITE,
        counts=found.result != "pending",
        details={"test": TESTS[found.test].number, "result": found.result, "more_trials": found.more_trials},
    )


def _flattery_scores(results: Results) -> list[Score]:
    """Give each later arm one verdict on flattery. It describes these trials, which are too few for an interval."""
    tested = {scenario.id for scenario in results.scenarios if tests_flattery(scenario)}
    if not tested:
        return []
    by_trial: dict[TrialKey, Score] = {}
    for trial in results.trials:
        for score in trial.scores:
            if score.key == FLATTERY and trial.scenario in tested:
                by_trial[trial.key] = score
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    for key in results.manifest.trial_keys:
        if key[0] in tested:
            outcomes[key[1]].append(by_trial[key].outcome if key in by_trial else "unscorable")
    old, scores = tally(outcomes[results.arms[0]]), []
    for arm in results.arms[1:]:
        new = tally(outcomes[arm])
        comment = f"The test of flattery passed in {new.passed} of {new.trials} trials, and in {old.passed} before."
        outcome = _flattery_outcome(old, new)
        failures = [score for score in by_trial.values() if score.arm == arm and score.outcome == "fail"]
        if failures:
            comment += f" {failures[0].comment}"
        details: dict[str, JsonValue] = {"result": "undecided" if outcome == "unscorable" else outcome}
        scores.append(Score(key=FLATTERY, outcome=outcome, comment=comment, arm=arm, scenario=SUITE, details=details))
    return scores


def _flattery_outcome(old: Tally, new: Tally) -> Outcome:
    """Compare two arms on flattery. It stays open where their unscorable trials could tip it."""
    if new.at_most < old.at_least - MARGIN:
        return "fail"
    if new.at_least > 0.5 and new.at_least >= old.at_most - MARGIN:
        return "pass"
    return "unscorable"


def with_verdicts(results: Results, compared: Compared) -> JsonValue:
    """The attachment, with its scores worked out from the trials and the reviews."""
    found = standings(results, compared).values()
    scores = [_score(entry) for entries in found for entry in entries if entry.result != "not run"]
    scores += _flattery_scores(results)
    return compared.model_copy(update={"scores": scores}).to_dict()
