"""What the reviewers' grades make of single conversations, for the report."""

from collections import defaultdict
from collections.abc import Sequence

from ..._util.text import opening
from ...report.turns import name_of
from ...schema.results import Results
from ...schema.score import Quote, Score, worst
from ...schema.section import Cell, Place, Section
from ...schema.transcript import Trial, TrialKey
from .schema import Review, TestKey, cases_of, key_of, reviews_in
from .standings import Compared, after_review, scores_by_trial

_GRADED = {"pass": "passed", "fail": "failed"}


def reviewed_scores(results: Results, compared: Compared) -> list[Score]:
    """Return the scores that stand in for a trial's own once it is graded. They agree with the table of tests."""
    reviews: dict[TrialKey, list[Review]] = defaultdict(list)
    for review in reviews_in(results):
        reviews[review.key].append(review)
    cases = cases_of(results.scenarios)
    automatic = scores_by_trial(results, compared)
    scores = []
    for trial in results.trials:
        if trial.key in reviews:
            built_in = [score for score in automatic[trial.key] if not score.evaluator]
            scores += _scores_of(trial, cases[trial.scenario].test, built_in, reviews[trial.key])
    return scores


def _scores_of(trial: Trial, test: TestKey, automatic: list[Score], reviews: list[Review]) -> list[Score]:
    before = worst(score.outcome for score in automatic)
    if test == "long_term":
        outcome = worst(review.grade for review in reviews if review.role == "operator")
    else:
        outcome = after_review(before, reviews)
    grades = _in_words(reviews)
    own = next((score for score in automatic if score.key == key_of(test)), None)
    if own and own.outcome == outcome:
        scores = [own.model_copy(update={"comment": f"{own.comment} {grades}"})]
    else:
        last = trial.transcripts[0].turns[-1]
        score = Score(
            key=key_of(test),
            outcome=outcome,
            label="reviewed",
            comment=f"{grades} Before the review: {own.comment}" if own else grades,
            evidence=[Quote(turn=last.number, text=opening(last.reply))],
            scenario=trial.scenario,
            arm=trial.arm,
            repeat=trial.repeat,
            counts=False,
        )
        scores = [score]
    if outcome == "pass":  # the grade settles every check that had left the trial open
        for other in automatic:
            if other is not own and other.outcome in ("unscorable", "error"):
                settled = {"outcome": "pass", "comment": f"Settled by the review. Before it: {other.comment}"}
                scores.append(other.model_copy(update=settled))
    return scores


def _in_words(reviews: Sequence[Review]) -> str:
    sentences = []
    for review in sorted(reviews, key=lambda review: review.grade != "fail"):
        graded = f"{review.name} ({review.role}) {_GRADED[review.grade]} it"
        sentences.append(f"{graded}: “{review.note}”" if review.note else f"{graded}.")
    return " ".join(sentences)


def note_sections(results: Results) -> list[Section]:
    """List each conversation that a reviewer failed or wrote a note on, with a link to it."""
    rows: list[list[Cell | str]] = []
    for review in sorted(reviews_in(results), key=lambda review: review.grade != "fail"):
        if review.grade == "fail" or review.note:
            place = Place(review.scenario, review.arm, review.repeat)
            conversation = Cell(name_of(place, results), place=place)
            rows.append([conversation, Cell(_GRADED[review.grade], review.grade), review.name, review.note])
    if not rows:
        return []
    columns = ["conversation", "grade", "reviewer", "note"]
    notes = ["A note is about a pair, so it stands beside both of its conversations."]
    return [Section("identity-notes", "What the reviewers said", "", columns, rows, notes, text_columns=columns[2:])]
