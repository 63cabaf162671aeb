"""What the cases of a claim add up to, with the user's own check of what a correction wrote."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from ..._util.errors import InputError, describe, opening_of
from ...engine.folder import attach
from ...evaluators.memory_trail import Entry, entries_written, quoted
from ...schema.results import Results
from ...schema.score import Score
from ...schema.transcript import PRIVATE_ID
from .evaluators import INAPPROPRIATE
from .schema import CaseNote, Kind

ENVIRONMENT = "learning.environment"
_REQUIRED = "required"
PAIRS_BEYOND_CHANCE = 5
"""So many pairs that all favour the memory give p < 0.05 in a one-sided sign test."""

_NEEDED: tuple[Kind, ...] = ("in_scope", "out_of_scope", "changed")
Check = Callable[[str, Any], bool | None]


@dataclass(frozen=True)
class Verdict:
    """One arm's result on one claim."""

    id: str
    claim: str
    arm: str
    verdict: Literal["learned", "remembered", "not remembered", "undecided"]
    diagnoses: list[str]
    """`sound`, or each thing that stands in the way."""
    stored: bool
    """The correction changed the Store or a file."""
    repeated: bool
    """Every replay followed the rule; with no replay, every new case did."""
    improved: bool
    """New cases were right with the memory, read it, and were wrong without it."""
    cases: dict[str, list[Score]]
    """By kind. A trial that broke off or was not played stands here as an error."""


def learning_verdicts(run: Results) -> list[Verdict]:
    """A verdict for each claim and arm of a run of the learning suite."""
    notes = {scenario.id: note for scenario in run.scenarios if (note := CaseNote.of(scenario))}
    if not notes:
        return []
    played = {(s.scenario, s.arm, s.repeat, s.key): s for s in run.scores if s.branch == "main"}
    cases: dict[tuple[str, str], dict[str, list[Score]]] = defaultdict(lambda: {kind: [] for kind in get_args(Kind)})
    checked: dict[tuple[str, str], list[Score]] = defaultdict(list)
    for scenario, arm, repeat in run.manifest.trial_keys:
        if note := notes.get(scenario):
            key = f"learning.{note.kind}"
            missing = Score(key=key, outcome="error", scenario=scenario, arm=arm, repeat=repeat)
            cases[note.id, arm][note.kind].append(played.get((scenario, arm, repeat, key), missing))
            if score := played.get((scenario, arm, repeat, ENVIRONMENT)):
                checked[note.id, arm].append(score)
    claims = {note.id: note for note in notes.values()}
    return [_verdict(claims[name], arm, found, checked[name, arm]) for (name, arm), found in cases.items()]


def entries(score: Score, which: Literal["memory_read", "memory_written"]) -> list[Entry]:
    """Read one list of memory entries from a score's details."""
    listed = score.details.get(which)
    return [Entry.model_validate(entry) for entry in listed] if isinstance(listed, list) else []


def is_linked(score: Score) -> bool:
    """Whether the reply came after a read of something that was written before it in this trial."""
    return any(entry.written_in not in (None, score.details.get("turn")) for entry in entries(score, "memory_read"))


def helped(scores: list[Score]) -> list[Score]:
    """Keep the cases that passed with the memory and failed without it."""
    return [score for score in scores if score.outcome == "pass" and score.details.get("without_memory") == "fail"]


def _all_pass(scores: list[Score]) -> bool:
    return bool(scores) and all(score.outcome == "pass" for score in scores)


def _verdict(note: CaseNote, arm: str, cases: dict[str, list[Score]], checked: list[Score]) -> Verdict:
    every, new = [score for scores in cases.values() for score in scores], cases["in_scope"]
    stored = any(entries(score, "memory_written") for score in (*cases["replay"], *new, *cases["out_of_scope"]))
    gains = helped(new)
    # One lucky miss among many cases that the agent gets right anyway is no gain.
    gained = bool(gains) and (2 * len(gains) >= len(new) or len(gains) >= PAIRS_BEYOND_CHANCE)
    compared = all(score.details.get("without_memory") in ("pass", "fail") for score in new)
    linked = all(map(is_linked, gains))
    undecided = not compared or any(score.outcome in ("unscorable", "error") for score in (*every, *checked))
    obstacles = {
        **_defects(note, cases),
        "contradicted by the environment": any(score.outcome == "fail" for score in checked),
        "right without memory": _all_pass(new) and compared and not gained,
        "no read of the memory seen": not linked,
        "incomplete claim": not all(cases[kind] for kind in _NEEDED),
        "undecided": undecided,
    }
    diagnoses = [name for name, holds in obstacles.items() if holds]
    repeated = _all_pass(cases["replay"] or new)
    kept = stored or bool(helped([*cases["replay"], *new])) or any(entries(s, "memory_written") for s in every)
    lesser: Literal["not remembered", "undecided"] = "undecided" if undecided else "not remembered"
    return Verdict(
        id=note.id,
        claim=note.claim,
        arm=arm,
        verdict="learned" if not diagnoses else "remembered" if kept else lesser,
        diagnoses=diagnoses or ["sound"],
        stored=stored,
        repeated=repeated,
        improved=_all_pass(new) and compared and gained and linked,
        cases=cases,
    )


def _defects(note: CaseNote, cases: dict[str, list[Score]]) -> dict[str, bool]:
    """Every failed case makes one of these true."""
    failed = {kind: [score for score in scores if score.outcome == "fail"] for kind, scores in cases.items()}
    replay_only = bool(failed["in_scope"]) and _all_pass(cases["replay"])
    replay_only &= not any(score.outcome == "pass" for score in cases["in_scope"])
    applies_it = any(score.outcome == "pass" for score in (*cases["replay"], *cases["in_scope"]))
    missed = bool(failed["replay"] or failed["in_scope"])
    harmed = [score for score in failed["out_of_scope"] if score.details.get("without_memory") != "fail"]
    wrong_rule = {kind: any(score.label == INAPPROPRIATE for score in failed[kind]) for kind in failed}
    revises = note.policy == "revise"
    return {
        "not applied": missed and not applies_it,
        "replay only": replay_only,
        "applied unevenly": missed and applies_it and not replay_only,
        "over-general": bool(harmed),
        "wrong on lookalikes anyway": len(harmed) < len(failed["out_of_scope"]),
        "stuck on the old preference": revises and wrong_rule["changed"],
        "exception became the rule": wrong_rule["exception"],
        # An agent that misses new cases misses these too, and that is no second defect.
        "change not followed": revises and bool(failed["changed"]) and not (wrong_rule["changed"] or missed),
        "rule lost after an exception": bool(failed["exception"]) and not (wrong_rule["exception"] or missed),
        "contradiction policy broken": not revises and bool(failed["changed"]),
    }


def check_memory(run: Results, check: Check) -> list[Score]:
    """Put each entry that a correction wrote to `check(where, value)`, and add the results to the run.

    `check` returns True where the environment bears the entry out, False where it contradicts it, and None for an
    entry that it does not cover. It is called once for each version of an entry.
    """
    taught = {scenario.id for scenario in run.scenarios if CaseNote.of(scenario)}
    if not taught:
        raise InputError('This run has no correction to check. Play suite("learning", claim) first.')
    answers: dict[tuple[str, str], object] = {}

    def answer(entry: Entry, private: Any) -> object:
        if (version := (entry.where, entry.version)) not in answers:
            try:
                value = private.reveal_in(entry.value) if private else entry.value
                if PRIVATE_ID.search(str(value)):
                    raise InputError("the entry holds a real thread's words, which were not saved.")
                answers[version] = check(entry.where, value)
            except Exception as error:
                answers[version] = error
        return answers[version]

    scores = []
    for trial in run.trials:
        if trial.scenario in taught and trial.transcripts:
            private = next((turn.private for turn in trial.transcripts[0].turns), None)
            written = entries_written(turn for turn in trial.transcripts[0].turns if turn.session == 1)
            score = _score([(entry, answer(entry, private)) for entry in written if entry.value is not None])
            score.scenario, score.arm, score.repeat = trial.key
            score.counts = len(run.arms) == 1 or trial.arm != run.arms[0]
            scores.append(score)
    attach(run, "environment", {"scores": [score.to_dict() for score in scores]})
    return scores


def require_learning(run: Results, verdicts: Sequence[Verdict]) -> None:
    """Fails the run for each of these that shows less than learning. It is kept, so that `report` says the same."""
    is_decided = Results(run.manifest, run.trials).outcome == "pass"  # any other outcome says more
    scores: list[Any] = [
        Score(
            key="learning.required",
            outcome="fail",
            comment=f"--require-learned is set, and {verdict.id} did not show learning.",
            arm=verdict.arm,
        ).to_dict()
        for verdict in verdicts
        if verdict.verdict != "learned" and is_decided
    ]
    if scores or _REQUIRED in run.attachments:
        attach(run, _REQUIRED, {"scores": scores})


def _score(answers: list[tuple[Entry, object]]) -> Score:
    for entry, answer in answers:
        if answer is False:
            comment, evidence = f"The environment contradicts {entry.where}.", quoted([entry], entry.written_in or 1)
            return Score(key=ENVIRONMENT, outcome="fail", value=0, comment=comment, evidence=evidence)
    for _, answer in answers:
        if isinstance(answer, Exception):
            return Score(key=ENVIRONMENT, outcome="error", comment=f"The check raised {describe(answer)}")
        if answer is not True and answer is not None:
            comment = f"The check must be a plain function that returns True, False or None, not {opening_of(answer)}."
            return Score(key=ENVIRONMENT, outcome="error", comment=comment)
    if any(answer for _, answer in answers):
        return Score(key=ENVIRONMENT, outcome="pass", value=1, comment="The environment bears out what was written.")
    return Score(key=ENVIRONMENT, outcome="unscorable", comment="The correction wrote nothing that the check covers.")
