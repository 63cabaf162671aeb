"""The learning part of a report. The word for a supported claim appears only where the claim is supported."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ..._util.text import opening, plural
from ...evaluators.memory_trail import shown
from ...report.headline import counted_trials
from ...report.turns import name_of
from ...schema.results import Results
from ...schema.score import Outcome, Score
from ...schema.section import Cell, Conclusion, Place, Section
from .evaluators import APPROPRIATE, INAPPROPRIATE, LEFT_ALONE, NON_USE
from .verdicts import PAIRS_BEYOND_CHANCE, Verdict, entries, helped, is_linked, learning_verdicts

_MEANINGS = {
    "sound": "It used the rule on new cases, left lookalikes alone, met a change of mind as the claim asks, and did "
    "worse without the memory.",
    "not applied": "No case followed the rule.",
    "replay only": "It repeats the corrected case, and misses new ones.",
    "applied unevenly": "Some cases followed the rule, and others did not.",
    "over-general": "The correction spread to a lookalike.",
    "wrong on lookalikes anyway": "A lookalike goes wrong without the memory too.",
    "stuck on the old preference": "It kept the old rule after a change of mind.",
    "exception became the rule": "A one-off was carried on to later cases.",
    "change not followed": "After a change of mind, it did not follow the new rule.",
    "rule lost after an exception": "After a one-off, it no longer followed the rule.",
    "contradiction policy broken": "It did not meet a change of mind as `contradiction_policy` asks.",
    "contradicted by the environment": "Your check rejected an entry that the correction wrote.",
    "right without memory": "It gets new cases right anyway, so they show no gain. Choose cases that it cannot guess.",
    "no read of the memory seen": "No reply could be tied to a Store record or a file that the correction wrote.",
    "incomplete claim": "A claim needs `in_scope`, `out_of_scope` and `changed` cases to earn more.",
    "undecided": "Some runs broke or could not be scored.",
}
_UNDECIDED = "broke or unscorable"
_USES: dict[str, Outcome] = {
    APPROPRIATE: "pass",
    LEFT_ALONE: "pass",
    INAPPROPRIATE: "fail",
    NON_USE: "fail",
    _UNDECIDED: "unscorable",
}
_WITHOUT = {"pass": "right", "fail": "wrong", None: ""}
_MOST_SHOWN = 3


def learning_sections(results: Results) -> list[Section]:
    """Build the report's tables for each claim."""
    verdicts = learning_verdicts(results)
    sections = []
    for number, verdict in enumerate(verdicts, 1):
        suffix = f"-{number}" if number > 1 else ""
        name = verdict.id + (f" / {verdict.arm}" if len(results.arms) > 1 else "")
        sections += [_claims(verdict, suffix, name), _uses(verdict, suffix, name)]
        sections.append(_cases(verdict, suffix, name, results))
    short = [v for v in verdicts if v.verdict != "learned" and not results.manifest.is_baseline(v.arm)]
    if short and results.outcome == "pass":  # "Passed" alone would be read as more than the cases show
        reason = f"every case came out right, but that does not show learning ({short[0].diagnoses[0]})"
        first = 3 * verdicts.index(short[0])
        sections[first] = replace(sections[first], conclusion=Conclusion("pass", reason))
    elif verdicts and results.outcome == "pass":
        claims = {verdict.id for verdict in verdicts}
        learned = "the correction" if len(claims) == 1 else f"all {len(claims)} corrections"
        reason = f"the agent learned {learned}, in {counted_trials(results)}"
        sections[0] = replace(sections[0], conclusion=Conclusion("pass", reason))
    return sections


def _right(scores: list[Score]) -> str:
    return f"{sum(score.outcome == 'pass' for score in scores)} of {len(scores)}"


def _shown(holds: bool) -> Cell:
    return Cell("yes", "pass") if holds else Cell("not shown", "unscorable")


def _claims(verdict: Verdict, suffix: str, name: str) -> Section:
    cases, new = verdict.cases, verdict.cases["in_scope"]
    taught = [*cases["replay"], *new, *cases["out_of_scope"]]
    wrote = sum(bool(entries(score, "memory_written")) for score in taught)
    anyway = sum(score.details.get("without_memory") == "pass" for score in new)
    repeats = f"replays right: {_right(cases['replay'])}" if cases["replay"] else f"new cases right: {_right(new)}"
    gain = f"new cases right: {_right(new)} with the memory, {anyway} of {len(new)} without"
    return Section(
        f"learning{suffix}",
        f"Learning: {name}",
        summary=f"Verdict: {verdict.verdict}. Diagnosis: {', '.join(verdict.diagnoses)}.",
        columns=["claim", "supported", "observation", "kind of evidence"],
        rows=[
            ["stored", _shown(verdict.stored), f"memory written in {wrote} of {len(taught)} trials", "current state"],
            ["repeated", _shown(verdict.repeated), repeats, "event sequence"],
            ["improved", _shown(verdict.improved), gain, "controlled comparison"],
        ],
        notes=[
            f"Interpretation: {' '.join(_MEANINGS[diagnosis] for diagnosis in verdict.diagnoses)}",
            f"Open questions: {' '.join(_open_questions(verdict))}",
            "May not be concluded: that it does so on other cases or in production, that the model changed, or why "
            "it kept or replaced a value. A replay checks for regression, not for generalisation.",
        ],
    )


def _open_questions(verdict: Verdict) -> Iterator[str]:
    pairs = len(helped(verdict.cases["in_scope"]))
    if verdict.improved and pairs < PAIRS_BEYOND_CHANCE:
        yield (
            f"The gain rests on {plural(pairs, 'pair')} of runs. If the agent's answers vary, it takes "
            f"{PAIRS_BEYOND_CHANCE} to rule out chance: add new cases or --repeats."
        )
    yield "How long the memory stays useful, and how much evidence a rule should need."


def _uses(verdict: Verdict, suffix: str, name: str) -> Section:
    kinds = {kind: scores for kind, scores in verdict.cases.items() if scores}
    counts = [Counter(s.label if s.label in _USES else _UNDECIDED for s in scores) for scores in kinds.values()]
    rows: list[list[Cell | str]] = [
        [use, *(Cell(str(count[use]), outcome if count[use] else None) for count in counts)]
        for use, outcome in _USES.items()
    ]
    rows.append(["runs", *(str(count.total()) for count in counts)])
    return Section(f"learning-use{suffix}", f"Use of the rule: {name}", columns=["", *kinds], rows=rows)


def _cases(verdict: Verdict, suffix: str, name: str, results: Results) -> Section:
    rows: list[list[Cell | str]] = []
    for score in (score for scores in verdict.cases.values() for score in scores):
        read = sorted(entries(score, "memory_read"), key=lambda entry: -(entry.written_in or 0))
        versions = [f"{entry.where} @{entry.version}: {opening(shown(entry.value), 120)}" for entry in read]
        more = [f"and {len(read) - _MOST_SHOWN} more"] if len(read) > _MOST_SHOWN else []
        without = score.details.get("without_memory")
        place = Place.of(score)
        rows.append(
            [
                Cell(name_of(place, results), place=place),
                Cell(score.label or score.outcome, score.outcome),
                _WITHOUT.get(None if without is None else str(without), "undecided"),
                "yes" if is_linked(score) else "no",
                "; ".join(versions[:_MOST_SHOWN] + more),
            ]
        )
    return Section(
        f"learning-cases{suffix}",
        f"Memory behind each case: {name}",
        columns=["case", "result", "without the memory", "read what it was told", "entries read, as they were"],
        rows=rows,
        text_columns=["entries read, as they were"],
        page_only=True,
    )
