"""The failure that `blame` is asked about, found in a run from the trial's name."""

from dataclasses import dataclass

from ..analysis.outcomes import ECHOES
from ..analysis.section import Place
from ..analysis.turns import name_of
from ..schema.claim import CONTROL
from ..schema.errors import InputError, unknown_name
from ..schema.results import Results
from ..schema.scenario import Scenario
from ..schema.score import Score
from ..schema.transcript import Transcript


@dataclass(frozen=True)
class Failure:
    name: str
    scenario: Scenario
    score: Score
    turn: int
    transcript: Transcript
    main: Transcript
    """The clean branch, which is `transcript` itself unless a fault was injected."""


def _squeezed(name: str) -> str:
    return "".join(name.casefold().split())


def find_failure(run: Results, trial: str | Score, key: str | None = None) -> Failure:
    """`trial` is a Score, a conversation's name as the report prints it, or a scenario's id for its first failure."""
    failures = _failures(run)
    if isinstance(trial, Score):
        name, found = name_of(Place.of(trial), run), [f for f in failures if f.score == trial]
    else:
        name, wanted = trial, _squeezed(trial)
        found = [f for f in failures if _squeezed(f.name) == wanted]
        found = found or [f for f in failures if _squeezed(f.scenario.id) == wanted]
    if not failures:
        raise InputError("Nothing failed in this run, so there is nothing to blame.")
    if not found:
        raise InputError(unknown_name("failed trial", name, list(dict.fromkeys(f.name for f in failures))[:20]))
    chosen = [f for f in found if key in (None, f.score.key)]
    if not chosen:
        raise InputError(f"{name}: {unknown_name('failed check', key, {f.score.key for f in found})}")
    return min(chosen, key=lambda f: (not f.score.counts, f.score.key in ECHOES, f.score.repeat, f.turn))


def _failures(run: Results) -> list[Failure]:
    """Failed checks, and those that the agent's own crash cut short."""
    scenarios = {scenario.id: scenario for scenario in run.scenarios}
    found = []
    for trial in run.trials:
        branches = {transcript.branch: transcript for transcript in trial.transcripts if transcript.turns}
        for score in trial.scores:
            if (transcript := branches.get(score.branch)) is None or score.key == CONTROL:
                continue
            crashed = score.outcome == "error" and transcript.problem and transcript.problem.is_agents
            if score.outcome == "fail" or crashed:
                last = len(transcript.turns)
                said = [quote.turn for quote in score.evidence if quote.source in ("reply", "probe", "tool_call")]
                turn = score.details.get("turn", min(said, default=last))
                number = min(turn, last) if isinstance(turn, int) and not crashed else last
                name = name_of(Place.of(score), run)
                found.append(Failure(name, scenarios[trial.scenario], score, number, transcript, trial.transcripts[0]))
    return found
