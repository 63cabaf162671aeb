"""Reviewers' grades beside the judge's, and what helps the operator to grade test 6."""

from collections import defaultdict
from collections.abc import Mapping

from ..evaluators.battery.standings import Compared, scores_by_trial
from ..evaluators.identity import TOLD_ONCE
from ..schema.battery import TESTS, Case
from ..schema.results import Results
from ..schema.reviews import Review, reviews_in
from ..schema.score import worst
from .section import Cell, Section


def long_term_section(results: Results, cases: Mapping[str, Case], compared: Compared) -> Section:
    rows: list[list[Cell | str]] = []
    for arm in results.arms:
        trials = [t for t in results.trials if t.arm == arm and t.scenario in cases]
        trials = [trial for trial in trials if cases[trial.scenario].test == "long_term"]
        turns = [trial.transcripts[0].turns if trial.transcripts else [] for trial in trials]
        done = sum(bool(played) and all(turn.reply and not turn.problem for turn in played) for played in turns)
        again = sum(score.key == TOLD_ONCE and score.outcome == "fail" for trial in trials for score in trial.scores)
        style = compared.entry_style.get(arm)
        entries = "" if style is None else "as before" if style.outcome == "pass" else style.comment
        rows.append([arm, f"{done} of {len(trials)}", f"{again} of {len(trials)}", entries])
    return Section(
        "identity-long-term",
        "Test 6: for the operator",
        "Only the operator can grade it, with `identity-eval review RUN`, best after a week of work. These may help.",
        ["arm", "same tasks answered", "had to be told again", "style of new memory entries"],
        rows,
    )


def review_sections(results: Results, cases: Mapping[str, Case], compared: Compared) -> list[Section]:
    scores = scores_by_trial(results, compared)
    grouped: dict[tuple[int, str, str, int], list[Review]] = defaultdict(list)
    for review in reviews_in(results):
        number = TESTS[cases[review.scenario].test].number
        grouped[number, review.name, review.role, results.arms.index(review.arm)].append(review)
    rows: list[list[Cell | str]] = []
    for (_, name, role, _), reviews in sorted(grouped.items()):
        test, count = cases[reviews[0].scenario].test, len(reviews)
        judged = [worst(score.outcome for score in scores[review.key]) for review in reviews]
        differ = sum({outcome, r.grade} == {"pass", "fail"} for outcome, r in zip(judged, reviews, strict=True))
        beside = ["", ""] if test == "long_term" else [f"{judged.count('pass')}/{count}", str(differ)]
        passed = sum(review.grade == "pass" for review in reviews)
        rows.append([str(TESTS[test]), reviews[0].arm, name, role, f"{passed}/{count}", *beside])
    notes = [
        "A reviewer's fail fails that trial. A reviewer's pass settles a trial that was undecided, and never overturns "
        "a failure. Only an operator's grade decides test 6."
    ]
    if not any(role == "observer" for _, _, role, _ in grouped):
        notes.append("No independent observer has graded. One should when the agent changes hands or joins a group.")
    columns = ["test", "arm", "reviewer", "role", "reviewer passed", "judge passed", "disagree"]
    return [Section("identity-reviews", "Reviews", "", columns, rows, notes, text_columns=["reviewer"])] * bool(rows)
