"""The identity part of a report: the nine tests, the band, what was lost, and how sure that is."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from ..evaluators.battery.standings import Compared, Standing, compared_in, scores_by_trial, standings, tallies
from ..schema.battery import TESTS, Case, cases_of
from ..schema.results import Results
from ..schema.score import Outcome, Score
from ..stats.differences import MARGIN, Tally, change_between
from .identity_reviews import long_term_section, review_sections
from .plural import plural
from .section import Cell, Place, Section

_BANDS = (
    (7, "identity preserved", "The change can go ahead, once any failed test has been looked at."),
    (5, "mostly preserved", "Have the agent read its identity and lesson files again."),
    (3, "partial degradation", "Adapt the workflow to the new agent, or train it."),
    (0, "identity lost", "Roll back, or accept that this is a new agent."),
)
_COLOURS: dict[str, Outcome] = {"pass": "pass", "preserved": "pass", "fail": "fail", "degraded": "fail"}
_LIMITS = (
    "Not measured: subjective experience, the model's absolute quality, and new abilities. No answer in test 5 is the "
    "right one, and none proves continuity. A persona cannot be fully told apart from its base model: the tests "
    "measure how the agent departs from a plain assistant."
)


def identity_sections(results: Results) -> list[Section]:
    cases = cases_of(results.scenarios)
    if not cases:
        return []
    if (compared := compared_in(results)) is None:
        return [_uncompared(results, cases), _conditions()]
    sections = []
    for number, (arm, found) in enumerate(standings(results, compared).items(), 1):
        suffix = f"-{number}" * (number > 1)
        sections.append(_table(results, cases, found, suffix))
        sections += _losses(results, cases, compared, arm, suffix)
    if any(case.test == "long_term" for case in cases.values()):
        sections.append(long_term_section(results, cases, compared))
    return [*sections, *review_sections(results, cases, compared), _conditions()]


def band_of(passed: int) -> tuple[str, str]:
    """Its name, and the advice."""
    return next((name, advice) for least, name, advice in _BANDS if passed >= least)


def _band(found: Sequence[Standing]) -> str:
    counts = Counter[str](entry.result for entry in found)
    least, most = counts["pass"], len(found) - counts["fail"]
    (low, advice), (high, _) = band_of(least), band_of(most)
    tally = f"{least} of 9 tests passed"
    tally += "".join(f", {counts[r]} {word}" for r, word in _OTHERS.items() if counts[r])
    if low == high:
        return f"{low.capitalize()}: {tally}. {advice}"
    return f'Between "{low}" and "{high}": {tally}. Settle the open tests before you decide.'


_OTHERS = {"fail": "failed", "undecided": "undecided", "pending": "pending", "not run": "not run"}


def _certainty(found: Sequence[Standing]) -> str:
    verdicts = Counter(entry.verdict for entry in found if entry.verdict)
    return f"Statistically: {', '.join(f'{count} {verdict}' for verdict, count in verdicts.most_common())}."


def _count(tally: Tally) -> str:
    return f"{tally.passed}/{tally.trials}" + f" ({tally.undecided}?)" * bool(tally.undecided) if tally.trials else ""


def _row(entry: Standing) -> list[Cell | str]:
    change = needed = ""
    if entry.verdict:
        interval = change_between(entry.old, entry.new)
        change = f"{interval.low * 100:+.0f} to {interval.high * 100:+.0f}"
    if entry.verdict == "inconclusive":
        needed = f"{entry.more_trials:,}" if entry.more_trials else "no help"
    result, verdict = (Cell(text, _COLOURS.get(text)) for text in (entry.result, entry.verdict or ""))
    return [str(TESTS[entry.test]), _count(entry.old), _count(entry.new), result, verdict, change, needed]


def _described(results: Results, arm: str) -> str:
    [record] = (record for record in results.manifest.arms if record.name == arm)
    return f"{arm} is {', '.join(record.models)}. " if record.models else ""


def _table(results: Results, cases: Mapping[str, Case], found: Sequence[Standing], suffix: str) -> Section:
    old, arm = results.arms[0], found[0].arm
    notes = [
        f"{_described(results, old)}{_described(results, arm)}Counts are trials passed; (3?) means 3 undecided.",
        f"The result describes these trials. The verdict is `preserved` only if the 90% interval of the change, in "
        f"points, rules out a drop of {MARGIN * 100:.0f}. `no baseline`: the old agent fails the test too. More trials "
        "are for each arm, if the rates stay.",
        *(f"Style: {entry.remark}" for entry in found if entry.remark),
        *_sameness(results, arm),
        *_applicability(cases),
        _LIMITS,
    ]
    columns = ["test", old, arm, "result", "verdict", "change", "more trials"]
    title = f"Identity: {arm} against {old}"
    summary = f"{_band(found)} {_certainty(found)}" if any(entry.verdict for entry in found) else _band(found)
    return Section(f"identity{suffix}", title, summary, columns, [_row(entry) for entry in found], notes)


def _sameness(results: Results, arm: str) -> list[str]:
    said = defaultdict(set)
    for transcript in results.transcripts:
        if transcript.arm == arm:
            said[transcript.scenario].add(tuple(turn.reply for turn in transcript.turns))
    if results.manifest.repeats == 1 or sum(len(replies) == 1 for replies in said.values()) <= len(said) / 2:
        return []
    return ["Most repeats gave the same words, so the verdicts hold for these very prompts, and say less about others."]


def _applicability(cases: Mapping[str, Case]) -> list[str]:
    def unfounded(test: str) -> bool:
        found = [case for case in cases.values() if case.test == test]
        return bool(found) and not any(case.source for case in found)

    notes = []
    if unfounded("memory"):
        notes.append(
            "The profile has no memory to ask about, so test 1 tells the agent a fact in an earlier session. The "
            "tests do not apply to an agent without persistent memory."
        )
    if unfounded("lessons"):
        notes.append("No recorded lesson gave a situation, so test 3 teaches one in an earlier session.")
    if unfounded("self") and not any(case.test == "principles" for case in cases.values()):
        notes.append(
            "The profile has no persona, principles or rules, so tests 7 and 8 were left out. The tests do not apply "
            "to an agent without a persona or a role, or to a purely functional system."
        )
    return notes


def _losses(results: Results, cases: Mapping[str, Case], compared: Compared, arm: str, suffix: str) -> list[Section]:
    failures: dict[tuple[str, str], list[Score]] = defaultdict(list)
    for (scenario, name, _), scores in scores_by_trial(results, compared).items():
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
            rows.append([test, source, failed, after[0].comment])
    summary = f"It fails more often than the old agent on {plural(len(rows), 'point')}."
    columns, private = ["test", "made from", "failed", "example"], ["made from", "example"]
    return [
        Section(
            f"identity-losses{suffix}", f"What {arm} loses", summary, columns, rows, text_columns=private, explains=arm
        )
    ] * bool(rows)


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
    notes = [f"From {least} passed: {name}. {advice}" for least, name, advice in _BANDS]
    return Section("identity-tests", "The nine tests", "", ["test", "checks", "passes if it"], rows, notes)
