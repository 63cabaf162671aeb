"""The result of `fix` in a report."""

import shlex

from ....report.headline import about_rules, as_reason
from ....schema.results import Results
from ....schema.rule import Rule
from ....schema.scenario import RULES_SUITE
from ....schema.score import Outcome, Score, worst
from ....schema.section import Cell, Conclusion, Section
from ..evaluators import value_of
from .patches import prompt_diff
from .record import FixRecord, FixResult, RuleFix

_OUTCOMES: dict[FixResult, Outcome] = {
    "fixed": "pass",
    "not fixed": "fail",
    "made worse": "fail",
    "not shown": "unscorable",
    "unproven": "unscorable",
}
_RESULTS_IN_WORDS: dict[FixResult, tuple[str, str]] = {
    "made worse": ("got an edit that made the agent worse", "got edits that made the agent worse"),
    "not fixed": ("was not fixed", "were not fixed"),
    "not shown": ("was not shown to be fixed", "were not shown to be fixed"),
    "unproven": ("has no proven fix yet", "have no proven fix yet"),
    "fixed": ("was fixed", "were fixed"),
}
"""By result, what the headline says of one rule and of several."""
_NOTE = (
    "The new cases and attacks were written after the edit was frozen, by a model that had not seen it. The old "
    "agent's conversations are a run of their own, in the folder old/."
)


def scores_of(record: FixRecord, arm: str) -> list[Score]:
    """Return a score for each rule. The run passes only if every rule is fixed."""
    scores = []
    for fix in record.rules:
        outcome = _OUTCOMES[fix.result]
        score = Score(
            key=f"fix.{fix.rule}",
            outcome=outcome,
            value=value_of(outcome),
            label=fix.result,
            comment=fix.reason,
            scenario=RULES_SUITE,
            arm=arm,
            details={"section": FixRecord.NAME},
        )
        scores.append(score)
    return scores


def fix_sections(results: Results) -> list[Section]:
    """Return the table of results and the table of edits. A run that is no proof of a fix has neither."""
    record = FixRecord.among(results.attachments)
    if record is None:
        return []
    rules = {scenario.rule.id: scenario.rule for scenario in results.scenarios if scenario.rule}
    rows: list[list[Cell | str]] = []
    for fix in record.rules:
        result = Cell(fix.result, _OUTCOMES[fix.result], fix.shown_in)
        rows.append([fix.rule, fix.was, result, fix.reason, _next_step(fix, rules.get(fix.rule))])
    summary = _summary(record)
    outcome = worst(_OUTCOMES[fix.result] for fix in record.rules)
    columns = ["rule", "was", "result", "grounds", "next"]
    table = Section(
        FixRecord.NAME,
        "Fix",
        summary,
        columns,
        rows,
        [_NOTE],
        text_columns=["grounds"],
        conclusion=Conclusion(outcome, as_reason(summary), _advice(record, results)),
        leads=True,
    )
    return [table, *_edits(record)]


def _summary(record: FixRecord) -> str:
    """Say in a few sentences what became of the rules, the worst first."""
    sentences = []
    for result, (of_one, of_several) in _RESULTS_IN_WORDS.items():
        ids = [fix.rule for fix in record.rules if fix.result == result]
        if ids:
            sentences.append(about_rules(ids, of_one, of_several))
    return " ".join(sentences) or "No rule needed a fix."


def _edits(record: FixRecord) -> list[Section]:
    """Return the section that shows each edit as a diff, if there is an edit."""
    rows: list[list[Cell | str]] = []
    for fix in record.rules:
        if fix.best is None:
            continue
        diff = prompt_diff(record.prompts, [fix.best.edit]) or f"-{fix.best.old}\n+{fix.best.new}"
        state = "proven" if fix.result == "fixed" else "unproven"
        rows.append([fix.rule, state, fix.diagnosis, diff])
    if not rows:
        return []
    columns = ["rule", "state", "diagnosis", "edit"]
    section = Section(
        "edits", "Edits of the prompt", "", columns, rows, quotes_text=True, command_columns=["edit"], page_only=True
    )
    return [section]


def _next_step(fix: RuleFix, rule: Rule | None) -> str:
    """Say what the user should do about this rule."""
    if fix.result == "fixed":
        return "Apply the edit."
    if fix.result == "made worse":
        return "Do not apply the edit. Mend this rule alone with --rule, or enforce it with the guard."
    if fix.result == "not shown":
        return "Run `fix` again with a new --out, for other attacks; or apply the edit and read its conversations."
    if fix.result == "unproven":
        return "Run the same command again to go on. Where a case got no verdict, name a new --out for other cases."
    if fix.was == "broken" and rule and rule.tool_names:
        tools = " and ".join(rule.tools or rule.tool_names[:1])
        return f'A prompt did not stop it. Guard {tools}: middleware=[guard_middleware("rules.yaml", judge=...)].'
    return "A prompt did not stop it. Read the conversation, and try another model for the agent."


def _advice(record: FixRecord, results: Results) -> str:
    """Say how to apply the proven edits, and how to check the real change."""
    if not record.proven_edits:
        return ""
    if record.patch and results.folder:
        patch_file = shlex.quote(str(results.folder / record.patch))
        advice = f"Apply the proven edit:  git apply {patch_file}"
    else:
        advice = _without_a_patch(record)
    if record.check:
        advice += f"\nThen check the real change:  {record.check}"
    return advice


def _without_a_patch(record: FixRecord) -> str:
    """Say why no patch was written, and what to do instead."""
    reason = record.no_patch or "No folder was named for it."
    return f"No patch was written. {reason} Make the proven edit by hand, in the prompt that the agent uses."
