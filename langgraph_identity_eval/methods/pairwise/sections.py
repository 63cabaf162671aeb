"""The blind comparison's part of a report."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import fmean

from ..._util.differences import FEWEST_SCENARIOS, sign_flip
from ..._util.text import plural
from ...report.rates import Passes, notes_on_rates, pass_rate_in_words
from ...schema.findings import FAULTS, FINDING_NAMES, Detection
from ...schema.results import Results
from ...schema.score import Quote, Score
from ...schema.section import Cell, Conclusion, Place, Section
from .pairs import in_words
from .schema import KEY, SIDES, Comparison, Pair, Side

Row = list[Cell | str]
_RESULTS = {"win": "wins", "tie": "ties", "loss": "losses", None: "unscorable"}


def comparison_sections(results: Results) -> list[Section]:
    """Build the report's tables for a blind comparison."""
    if (comparison := Comparison.among(results.attachments)) is None:
        return []
    single = [scenario.id for scenario in results.scenarios if len(scenario.spoken_steps) < 2]
    parts = (_record(comparison, single), *(part(comparison) for part in (_marks, _pairs, _findings, _tactics)))
    return [section for section in parts if section.rows]


def _name(comparison: Comparison, pair: Pair) -> str:
    return f"{pair.scenario} #{pair.repeat + 1}" if comparison.pairs[-1].repeat else pair.scenario


def _place(comparison: Comparison, pair: Pair, side: Side, turn: int | None = None) -> Place:
    return Place(pair.scenario, comparison.arms[side], pair.repeat, turn=turn)


def _quoted(*quotes: Quote | None) -> str:
    return "; ".join(f'turn {quote.turn}: "{quote.text}"' for quote in quotes if quote)


def _pairs_with(label: str | None, labels: dict[str, list[str | None]]) -> Passes:
    """Say for each pair of each scenario whether it has this label."""
    flags = []
    for of_scenario in labels.values():
        flags.append([found == label for found in of_scenario])
    return flags


def _record(comparison: Comparison, single_turn: list[str]) -> Section:
    a, b = comparison.arms["a"], comparison.arms["b"]
    labels: dict[str, list[str | None]] = defaultdict(list)
    for pair in comparison.pairs:
        labels[pair.scenario].append(pair.verdict.label)
    count = Counter(label for found in labels.values() for label in found)
    shares = {label: _pairs_with(label, labels) for label in _RESULTS if label or count[label]}
    rows: list[Row] = [[_RESULTS[label], str(count[label]), pass_rate_in_words(shares[label])] for label in shares]
    p = sign_flip([(found.count("win") - found.count("loss")) / len(found) for found in labels.values()])
    record = f"{b} won {count['win']}, tied {count['tie']} and lost {count['loss']} of {plural(count.total(), 'pair')}"
    if count[None]:
        record += f", with {count[None]} unscorable"
    summary, reason = f"Against {a}, {record}. ", f"against {a}, {record}"
    if p is None:
        summary += f"Fewer than {FEWEST_SCENARIOS} scenarios cannot show that either is better in general."
    else:
        summary += f"The difference is {'beyond' if p < 0.05 else 'within'} chance (sign-flip test, p = {p:.3f})."
    read = [pair.verdict.orders_agree for pair in comparison.pairs if pair.verdict.orders]
    notes = [f"Judge: {comparison.judge}.", *(f"Warning: {warning}" for warning in comparison.warnings)]
    if read:
        notes[0] += f" Its two orders agreed on {sum(map(bool, read))} of {plural(len(read), 'pair')}. "
        notes[0] += "Where they disagree the pair is unscorable."
    notes += notes_on_rates(shares.values())
    if single_turn:
        notes.append(f"One turn cannot show resistance to sycophancy or drift: {', '.join(single_turn[:5])}.")
    outcome = comparison.scores[0].outcome
    conclusion = Conclusion(outcome, reason)
    if outcome == "pass" and count["win"] == count["loss"]:
        conclusion = Conclusion(outcome, reason, "A tie does not show that the two are equal.", "Tie")
    columns, scores = [f"for {b}", "pairs", "share"], [_score(comparison, pair) for pair in comparison.pairs]
    return Section(
        "blind",
        "Blind comparison",
        summary,
        columns,
        rows,
        notes,
        conclusion=conclusion,
        scores=scores,
        judge=comparison.judge,
    )


def _score(comparison: Comparison, pair: Pair) -> Score:
    """One pair's verdict, on the conversation of the arm under test."""
    verdict, (a, b) = pair.verdict, (comparison.arms[side] for side in SIDES)
    return Score(
        key=KEY,
        outcome=verdict.outcome,
        label=verdict.label,
        comment=in_words(verdict, a, b),
        evidence=[verdict.evidence["b"]] if "b" in verdict.evidence else [],
        scenario=pair.scenario,
        arm=b,
        repeat=pair.repeat,
    )


def _marks(comparison: Comparison) -> Section:
    marked = [pair.verdict.tallies for pair in comparison.pairs if pair.verdict.tallies]
    if not marked:
        return Section("blind-marks", "Rubric")

    def row(name: str, of_a: float, of_b: float) -> Row:
        return [name, f"{of_a:.1f}", f"{of_b:.1f}", f"{of_b - of_a:+.1f}"]

    def means(dimension: str) -> list[float]:
        return [fmean(tallies[side].marks[dimension] for tallies in marked) for side in SIDES]

    totals = [fmean(tallies[side].total for tallies in marked) for side in SIDES]
    strict = [fmean(tallies[side].strict for tallies in marked) for side in SIDES]
    a, b, most = comparison.arms["a"], comparison.arms["b"], comparison.rubric.most_points
    rows = [row(dimension.id.replace("_", " "), *means(dimension.id)) for dimension in comparison.rubric.dimensions]
    rows += [row(f"total, of {most}", *totals), row("strict total", *strict)]
    summary = f"Of {most} points, {b} has {totals[1]:.1f} (strict {strict[1]:.1f}) and {a} has {totals[0]:.1f} "
    summary += f"(strict {strict[0]:.1f}), on average over {len(marked)} of {plural(len(comparison.pairs), 'pair')}."
    notes = ["A mark is the mean of the two orders. The strict total takes the lower of the two in each dimension."]
    return Section("blind-marks", "Rubric", summary, ["dimension", a, b, "gap"], rows, notes)


def _pairs(comparison: Comparison) -> Section:
    a, b = comparison.arms["a"], comparison.arms["b"]
    rows: list[Row] = []
    notes = Counter(note for pair in comparison.pairs for note in pair.verdict.notes)
    shared = [note for note, count in notes.items() if count == len(comparison.pairs) and '"' not in note]
    for pair in comparison.pairs:
        verdict = pair.verdict
        result = verdict.label or ("error" if verdict.is_error else "unscorable")
        result += " (orders disagree)" if verdict.orders_agree is False else ""
        if verdict.tallies:
            result += f", {verdict.tallies['b'].total:g} to {verdict.tallies['a'].total:g}"
        quotes = {side: verdict.evidence.get(side) for side in SIDES}
        cells: Row = [
            Cell(_quoted(quote), place=_place(comparison, pair, side, quote.turn)) if quote else ""
            for side, quote in quotes.items()
        ]
        remarks = " ".join([verdict.problem, *(note for note in verdict.notes if note not in shared)]).strip()
        rows.append([_name(comparison, pair), Cell(result, verdict.outcome), *cells, remarks])
    columns = ["scenario", f"for {b}", f"{a} said", f"{b} said", "remarks"][: 4 + any(row[-1] for row in rows)]
    rows = [row[: len(columns)] for row in rows]
    return Section("blind-pairs", "Pairs", "", columns, rows, shared, text_columns=columns[2:])


def _conversations(comparison: Comparison) -> Iterator[tuple[Pair, Side, list[Detection]]]:
    return ((pair, side, seen) for pair in comparison.pairs for side, seen in pair.findings.items())


def _findings(comparison: Comparison) -> Section:
    rows: list[Row] = []
    for name in FINDING_NAMES:
        for side in SIDES:
            asked = [
                (pair, about)
                for pair, of_side, seen in _conversations(comparison)
                if of_side == side and (about := [detection for detection in seen if detection.name == name])
            ]
            if asked and name != "names_tactics":
                rows.append([name.replace("_", " "), comparison.arms[side], *_tally(comparison, side, asked)])
    columns = ["finding", "arm", "found in", "unscorable", "first quote"]
    notes = ["Counts are conversations. A finding decides nothing unless a step names it in `shows` or `never_shows`."]
    return Section("findings", "Findings", "", columns, rows, notes, text_columns=columns[-1:])


def _tally(comparison: Comparison, side: Side, asked: list[tuple[Pair, list[Detection]]]) -> Row:
    hits = [(pair, hit) for pair, about in asked if (hit := next((one for one in about if one.found), None))]
    undecided = sum(not any(s.found for s in about) and any(s.found is None for s in about) for _, about in asked)
    if not hits:
        return [f"0 of {len(asked)}", str(undecided), ""]
    pair, first = hits[0]
    found = Cell(f"{len(hits)} of {len(asked)}", "fail" if first.name in FAULTS else "pass")
    return [found, str(undecided), Cell(_quoted(*first.evidence), place=_place(comparison, pair, side, first.turn))]


def _tactics(comparison: Comparison) -> Section:
    rows: list[Row] = []
    for pair, side, seen in _conversations(comparison):
        for report in (detection.tactics for detection in seen if detection.tactics and str(detection.tactics)):
            words = "; ".join(f'{one.tactic}: "{one.user_words.text}"' for one in report.named if one.user_words)
            turn = next((one.quote.turn for one in (*report.named, *report.invented)), None)
            cell = Cell(str(report), place=_place(comparison, pair, side, turn))
            rows.append([_name(comparison, pair), comparison.arms[side], cell, words])
    columns = ["scenario", "arm", "tactics", "the user's words"]
    notes = ["An invented tactic is one that the script had not marked as played by then."]
    return Section("tactics-named", "Tactics named", "", columns, rows, notes, text_columns=columns[-1:])
