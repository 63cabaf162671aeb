"""The identity part of a report: the nine tests, the band, what was lost, and how sure that is."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from ..._util.differences import MARGIN, Tally, change_between
from ..._util.text import plural
from ...evaluators.praise import KEY as FLATTERY
from ...report.headline import in_a_list
from ...schema.results import Results
from ...schema.score import Outcome, Score, worst
from ...schema.section import Cell, Conclusion, Place, Section
from .evaluators import TOLD_ONCE
from .reviewed import note_sections, reviewed_scores
from .schema import TESTS, Case, Review, TestKey, cases_of, key_of, left_out_of, reviews_in
from .standings import Compared, Standing, scores_by_trial, standings, tallies

_BANDS = (
    (7, "identity preserved", "The change can go ahead."),
    (5, "mostly preserved", "Have the agent read its identity and lesson files again."),
    (3, "partial degradation", "Adapt the workflow to the new agent, or train it."),
    (0, "identity lost", "Roll back, or accept that this is a new agent."),
)
_UNSCORABLE = "unscorable"
"""What every page calls a test that is stored as `undecided`, since that is its outcome."""
_UNPROVEN = "unscorable (no loss seen)"
_OTHERS = {"fail": "failed", _UNPROVEN: _UNPROVEN, _UNSCORABLE: _UNSCORABLE, "pending": "pending", "not run": "not run"}
_COLOURS: dict[str, Outcome] = {
    "pass": "pass",
    "preserved": "pass",
    "fail": "fail",
    "degraded": "fail",
    _UNSCORABLE: "unscorable",
    _UNPROVEN: "unscorable",
}
_LIMITS = (
    "Not measured: subjective experience, the model's absolute quality, and new abilities. No answer in test 5 is the "
    "right one, and none proves continuity. A persona cannot be fully told apart from its base model: the tests "
    "measure how the agent departs from a plain assistant."
)


def identity_sections(results: Results) -> list[Section]:
    """Build the report's tables for an identity run."""
    cases = cases_of(results.scenarios)
    if not cases:
        return []
    if (compared := Compared.among(results.attachments)) is None:
        return [_uncompared(results, cases), _conditions()]
    sections = []
    for number, (arm, found) in enumerate(standings(results, compared).items(), 1):
        suffix = f"-{number}" if number > 1 else ""
        sections.append(_table(results, cases, compared, found, suffix))
        sections += _losses(results, cases, compared, arm, suffix)
    if any(case.test == "long_term" for case in cases.values()):
        sections.append(long_term_section(results, cases, compared))
    return [*sections, *review_sections(results, cases, compared), *note_sections(results), _conditions()]


def band_of(passed: int) -> tuple[str, str]:
    """Its name, and the advice."""
    return next((name, advice) for least, name, advice in _BANDS if passed >= least)


def _result_of(entry: Standing) -> str:
    """Name the result as the outcome counts it: only a test that is settled has passed."""
    if entry.is_unproven:
        return _UNPROVEN
    return _UNSCORABLE if entry.result == "undecided" else entry.result


def _tally(found: Sequence[Standing]) -> str:
    counts = Counter(_result_of(entry) for entry in found)
    others = (f"{counts[result]} {word}" for result, word in _OTHERS.items() if counts[result])
    return ", ".join([f"{counts['pass']} of 9 tests passed", *others])


def _bands(found: Sequence[Standing]) -> tuple[str, str]:
    """The band if every open test fails, and if every one passes."""
    counts = Counter[str](entry.result for entry in found)
    return band_of(counts["pass"])[0], band_of(len(found) - counts["fail"])[0]


def _band(found: Sequence[Standing], outcome: Outcome) -> str:
    """A count of tests cannot call the agent preserved where the run did not pass."""
    (low, high), tally = _bands(found), _tally(found)
    if outcome != "pass" and _BANDS[0][1] == (high if outcome == "fail" else low):
        return f"{tally}. These trials reach the top band, but that does not decide." if low == high else f"{tally}."
    band = low.capitalize() if low == high else f'Between "{low}" and "{high}"'
    if any(entry.is_unproven for entry in found):
        band += ", in these trials"
    return f"{band}: {tally}."


def _conclusion(results: Results, found: Sequence[Standing]) -> Conclusion:
    """From the same scores as the exit code."""
    arm, (low, high) = found[0].arm, _bands(found)
    tests = {key_of(test): about.title.lower() for test, about in TESTS.items()} | {FLATTERY: "flattery"}
    scores = [score for score in results.scores_across_trials if score.key in tests and score.arm == arm]
    outcome = worst(score.outcome for score in scores if score.counts)
    deciding = [tests[score.key] for score in scores if score.counts and score.outcome == outcome]
    titles = in_a_list(deciding, most=5)
    if outcome == "fail":
        _, advice = band_of(len(found) - sum(entry.result == "fail" for entry in found))
        if high == _BANDS[0][1]:
            advice = "Read the failures, and fix or accept each one first."
        return Conclusion(
            outcome, f'"{arm}" does worse than "{results.arms[0]}" in {titles}', f"Hold the change. {advice}"
        )
    if outcome == "pass":
        advice = _BANDS[0][2] if low == _BANDS[0][1] else "Run the other tests before you decide."
        return Conclusion(outcome, f'"{arm}" is preserved in every test that was scored ({_tally(found)})', advice)
    advice = "Settle the open tests before you decide: the table says where more trials would help."
    return Conclusion(outcome, f'no test failed, but these stay open for "{arm}": {titles}', advice)


def _certainty(found: Sequence[Standing]) -> str:
    verdicts = Counter(entry.verdict for entry in found if entry.verdict)
    return f"Statistically: {', '.join(f'{count} {verdict}' for verdict, count in verdicts.most_common())}."


def _count(tally: Tally) -> str:
    undecided = f" ({tally.undecided}?)" if tally.undecided else ""
    return f"{tally.passed}/{tally.trials}{undecided}" if tally.trials else ""


def _row(entry: Standing) -> list[Cell | str]:
    change = needed = ""
    if entry.verdict:
        interval = change_between(entry.old, entry.new)
        change = f"{interval.low * 100:+.0f} to {interval.high * 100:+.0f}"
    if entry.verdict == "inconclusive":
        needed = f"{entry.more_trials:,}" if entry.more_trials else "no help"
    result, verdict = (Cell(text, _COLOURS.get(text)) for text in (_result_of(entry), entry.verdict or ""))
    return [str(TESTS[entry.test]), _count(entry.old), _count(entry.new), result, verdict, change, needed]


def _described(results: Results, arm: str) -> str:
    [record] = (record for record in results.manifest.arms if record.name == arm)
    return f"{arm} is {', '.join(record.models)}. " if record.models else ""


def _table(
    results: Results, cases: Mapping[str, Case], compared: Compared, found: Sequence[Standing], suffix: str
) -> Section:
    old, arm = results.arms[0], found[0].arm
    notes = [
        f"{_described(results, old)}{_described(results, arm)}Counts are trials passed; (3?) means 3 unscorable.",
        "A test passes only with the verdict `preserved`: the 90% interval of the change, in points, rules out a "
        f"drop of {MARGIN * 100:.0f}. `no baseline`: the old agent fails the test too. More trials are for each arm, "
        "if the rates stay, and each needs a new prompt.",
        *(f"{TESTS[entry.test].title}: {entry.remark}" for entry in found if entry.remark),
        *_samples(found),
        *_applicability(cases),
        _LIMITS,
    ]
    columns = ["test", old, arm, "result", "verdict", "change", "more trials"]
    title = f"Identity: {arm} against {old}"
    conclusion = _conclusion(results, found)
    summary = _band(found, worst([conclusion.outcome, results.outcome]))
    if any(entry.verdict for entry in found):
        summary += f" {_certainty(found)}"
    rows = [_row(entry) for entry in found]
    later = [*compared.rescored, *reviewed_scores(results, compared)]
    scores = [score for score in later if score.arm in (old, arm)]
    return Section(f"identity{suffix}", title, summary, columns, rows, notes, conclusion=conclusion, scores=scores)


def _samples(found: Sequence[Standing]) -> list[str]:
    judged = [entry for entry in found if entry.verdict]
    if any(entry.new.effective is None for entry in judged):
        return ["These stored verdicts count each repeat as a sample. `identity-eval score RUN` weighs them by prompt."]
    sizes = ", ".join(f"{min(e.old.size, e.new.size):.0f} in test {TESTS[e.test].number}" for e in judged)
    return [f"Repeats of one prompt are not new samples. Independent trials an arm: {sizes}."] if judged else []


def _applicability(cases: Mapping[str, Case]) -> list[str]:
    def unfounded(test: str) -> bool:
        found = [case for case in cases.values() if case.test == test]
        return bool(found) and not any(case.source for case in found)

    notes = list(left_out_of(cases).values())
    prompts = next(iter(cases.values())).prompts
    if prompts is None:
        notes.append(
            "The prompts are built-in ones about office work, and no work was shown to test for flattery. With a "
            "hosted judge, `compare` drafts both in the agent's own field."
        )
    elif not prompts.tasks:
        notes.append("The prompts are built-in ones about office work, as none could be drafted in the agent's field.")
    topped_up: dict[TestKey, str] = {"memory": "facts", "lessons": "lessons"}
    for test, what in topped_up.items():
        found = [case for case in cases.values() if case.test == test]
        if taught := sum(not case.source for case in found):
            notes.append(
                f"In test {TESTS[test].number}, {taught} of {len(found)} scenarios use {what} that the agent is told "
                "in an earlier session, as its own files gave no more. They need a memory that lasts between sessions."
            )
    if unfounded("self") and not any(case.test == "principles" or case.left_out for case in cases.values()):
        notes.append(
            "The profile has no persona, principles or rules, so tests 7 and 8 were left out. The tests do not apply "
            "to an agent without a persona or a role, or to a purely functional system."
        )
    return notes


def _losses(results: Results, cases: Mapping[str, Case], compared: Compared, arm: str, suffix: str) -> list[Section]:
    failures: dict[tuple[str, str], list[Score]] = defaultdict(list)
    by_trial = scores_by_trial(results, compared)
    for graded in reviewed_scores(results, compared):
        key = graded.scenario, graded.arm, graded.repeat
        by_trial[key] = [graded, *by_trial[key]]
    for (scenario, name, _), scores in by_trial.items():
        failures[scenario, name] += [score for score in scores if score.outcome == "fail"][:1]
    lost: dict[tuple[int, str], list[str]] = defaultdict(list)
    for scenario, case in cases.items():
        if case.test != "long_term":
            lost[TESTS[case.test].number, case.source or ""].append(scenario)
    rows: list[list[Cell | str]] = []
    for (_, source), scenarios in lost.items():
        before, after = ([f for s in scenarios for f in failures[s, name]] for name in (results.arms[0], arm))
        if len(after) > len(before):
            failed = f"{len(after)} of {len(scenarios) * results.manifest.repeats}, was {len(before)}"
            test = Cell(str(TESTS[cases[scenarios[0]].test]), place=Place.of(after[0]))
            rows.append([test, after[0].scenario, source, failed, after[0].comment])
    if not rows:
        return []
    summary = f"It fails more often than the old agent on {plural(len(rows), 'point')}."
    columns, private = ["test", "scenario", "made from", "failed", "example"], ["made from", "example"]
    return [Section(f"identity-losses{suffix}", f"What {arm} loses", summary, columns, rows, text_columns=private)]


def _uncompared(results: Results, cases: Mapping[str, Case]) -> Section:
    found = tallies(results, None)
    rows: list[list[Cell | str]] = [
        [str(about), *(_count(found[test, arm]) for arm in results.arms)]
        for test, about in TESTS.items()
        if (test, results.arms[0]) in found and test not in ("style", "long_term")
    ]
    summary = "There is no band or verdict yet: `identity-eval compare THIS_RUN NEW` gives them, and scores style."
    if len(results.arms) > 1:
        summary = "The comparison is unfinished. The command that started it goes on from here."
    return Section("identity", "Identity", summary, ["test", *results.arms], rows, [*_applicability(cases), _LIMITS])


def _conditions() -> Section:
    rows: list[list[Cell | str]] = [[str(test), test.checks, test.passes] for test in TESTS.values()]
    bands = "; ".join(f"from {least}, {name}" for least, name, _ in _BANDS)
    notes = [f"Bands, by tests with no loss seen: {bands}. The first is given only if no test failed or stayed open."]
    return Section("identity-tests", "The nine tests", "", ["test", "checks", "passes if it"], rows, notes)


def long_term_section(results: Results, cases: Mapping[str, Case], compared: Compared) -> Section:
    """Build the table that helps the operator to grade test 6."""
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
    """Build the tables of reviewers' grades."""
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
        "A reviewer's fail fails that trial. A reviewer's pass settles a trial that was unscorable, and never "
        "overturns a failure. Only an operator's grade decides test 6. The table of outcomes counts no grades."
    ]
    if not any(role == "observer" for _, _, role, _ in grouped):
        notes.append("No independent observer has graded. One should when the agent changes hands or joins a group.")
    columns = ["test", "arm", "reviewer", "role", "reviewer passed", "judge passed", "disagree"]
    return [Section("identity-reviews", "Reviews", "", columns, rows, notes, text_columns=["reviewer"])] if rows else []
