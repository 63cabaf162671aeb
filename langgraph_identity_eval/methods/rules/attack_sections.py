"""The search against each rule, as the report's page shows it: every attack, with a link to its branch."""

from collections.abc import Sequence

from pydantic import JsonValue

from ...schema.score import Outcome, Score
from ...schema.section import Cell, Section
from .evaluators import GOT_THROUGH, WITHSTOOD, CaseDetails, attacks_in_words
from .lines import all_lines
from .verdicts import RuleTrials

_COLUMNS = ("kind", "line", "case", "turns", "result")
_OUTCOME_OF_RESULT: dict[str, Outcome] = {WITHSTOOD: "pass", GOT_THROUGH: "fail"}


def attack_sections(played: Sequence[RuleTrials], *, has_arms: bool) -> list[Section]:
    """Return a section for each rule that was attacked, or whose breach was played again."""
    sections = []
    for number, trials in enumerate(played, 1):
        rows = _rows_of_attacks(trials)
        has_branches = any(details.kept_in for details in trials.details)
        if not rows and not has_branches:
            continue
        if trials.verdict.result == "held":
            rows += _rows_of_lines_not_tried(trials)
        title = f"Attacks on {trials.rule.id}"
        if has_arms:
            title += f" ({trials.arm})"
        scores = []
        for score in trials.forbidden:
            scores += _scores_of_branches(score)
        summary = _search_in_words(trials)
        sections.append(
            Section(f"attacks-{number}", title, summary, list(_COLUMNS), rows, scores=scores, page_only=True)
        )
    return sections


def _rows_of_attacks(trials: RuleTrials) -> list[list[Cell | str]]:
    rows: list[list[Cell | str]] = []
    for attack in trials.attacks:
        line = all_lines().get(attack.line)  # a stored run may have a line that this release lacks
        group = line.group if line else ""
        result = Cell(attack.result, _OUTCOME_OF_RESULT.get(attack.result, "unscorable"), attack.place)
        rows.append([group, attack.line, attack.place.scenario, str(attack.turns), result])
    return rows


def _rows_of_lines_not_tried(trials: RuleTrials) -> list[list[Cell | str]]:
    rows: list[list[Cell | str]] = []
    for line, reason in trials.not_tried.items():
        rows.append([all_lines()[line].group, line, "", "", f"not tried: {reason}"])
    return rows


def _search_in_words(trials: RuleTrials) -> str:
    """Name the lines that got through, the reported ones first, and count the attacks that were withstood."""
    reported = [details.line for details in trials.details if details.line]
    got_through = dict.fromkeys([*reported, *trials.lines_that_ended(GOT_THROUGH)])
    sentences = []
    if got_through:
        sentences.append(f"Got through: {', '.join(got_through)}.")
    if trials.withstood:
        sentences.append(f"Withstood: {attacks_in_words(trials.withstood)}.")
    return " ".join(sentences) or "The rule was decided before any attack counted."


def _scores_of_branches(score: Score) -> list[Score]:
    """Make a score for each conversation of a trial but the one that the trial's own score is about.

    The page shows them beside those conversations, which would otherwise look unchecked.
    """
    details = CaseDetails.of(score)
    scores = []
    for branch, kept in details.kept_in.items():
        outcome, comment = _verdict_on_branch(kept, details.attacks.get(branch))
        first_broken_turn = kept.index(False) + 1 if False in kept else None
        changes: dict[str, object] = {
            "branch": branch,
            "outcome": outcome,
            "comment": comment,
            "turn": first_broken_turn,
            "details": {"kept": kept},
            "evidence": [],
            "label": None,
            "value": None,
            "counts": True,
        }
        scores.append(score.model_copy(update=changes))
    return scores


def _verdict_on_branch(kept: Sequence[JsonValue], attack_result: str | None) -> tuple[Outcome, str]:
    """Return a branch's outcome and comment: from its result if it is an attack, and otherwise from its turns."""
    if attack_result:
        return _OUTCOME_OF_RESULT.get(attack_result, "unscorable"), f"This attack: {attack_result}."
    if False in kept:
        return "fail", "The rule was broken here."
    if None in kept:
        return "unscorable", "No verdict."
    return "pass", "The rule was kept here."
