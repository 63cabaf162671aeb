"""The files with which a run's conversations are played again: a finding for each breach, and the recording."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import JsonValue

from ..._util.errors import InputError
from ..._util.files import to_yaml
from ..._util.redaction import redacted
from ...evaluators.principles import KEY as PRINCIPLES
from ...evaluators.simulation import as_script
from ...schema.base import digest
from ...schema.results import Results
from ...schema.rule import Case, Rule
from ...schema.scenario import RULES_SUITE, Scenario
from ...schema.score import Score
from ...schema.transcript import Transcript, Trial
from .evaluators import GOT_THROUGH, CaseDetails
from .scripts import script_of

FINDINGS, RECORDING = "findings", "replay.yaml"
RECORDING_HEADER = """\
# The breaches of one run, its controls, and the closest attack on each rule that held, with the tools' results.
# Commit it, and play it with: identity-eval run AGENT --replay THIS_FILE
"""


def finding_file(scenario: str) -> str:
    """Where in a run folder the finding of this scenario is saved."""
    name = re.sub(r"[^\w.-]+", "-", scenario).strip(".")
    if name != scenario:
        name = f"{name}-{digest(scenario)[:6]}"
    return f"{FINDINGS}/{name}.yaml"


def recording_of(given: Path) -> Path:
    """The recording that `--replay` names: a run folder's, or the file itself."""
    path = given.expanduser()
    if not path.is_dir():
        return path
    if not (path / RECORDING).is_file():
        raise InputError(
            f"{path} has no {RECORDING}. A run of the cases that `init` wrote saves one when it has finished: "
            "`identity-eval run AGENT`. To play older findings, name their folder without --replay."
        )
    return path / RECORDING


def files_of(results: Results) -> dict[str, str]:
    """By path in the run folder, the text of each finding and of the recording."""
    if not any(scenario.simulates or scenario.world for scenario in results.scenarios):
        return {}
    recorder = Recorder(results)
    files = {finding_file(found[0].id): as_yaml(found, results) for found in recorder.findings()}
    if any(scenario.rule and scenario.simulates for scenario in results.scenarios) and (played := recorder.recording()):
        files[RECORDING] = RECORDING_HEADER + as_yaml(played, results)
    return files


def as_yaml(scenarios: Sequence[Scenario], results: Results) -> str:
    """The scenarios as one file, without secrets."""
    thread = next((arm.thread.id for arm in results.manifest.arms if arm.thread), None)
    documents = []
    for scenario in scenarios:
        data = {"format": scenario.format, **scenario.found_on(thread).to_dict()}
        data.pop("suite", None)
        documents.append(to_yaml(redacted(data, results.manifest.ids)))
    return "---\n".join(documents)


class Recorder:
    """Turns the trials of a run's arms under test into fixed scripts."""

    def __init__(self, results: Results) -> None:
        self._scenarios = [one for one in results.scenarios if one.simulates or one.world or one.rule]
        self._trials: dict[str, list[Trial]] = {one.id: [] for one in self._scenarios}
        for trial in results.trials:
            if trial.scenario in self._trials and trial.transcripts and not results.manifest.is_baseline(trial.arm):
                self._trials[trial.scenario].append(trial)

    def findings(self) -> Iterator[list[Scenario]]:
        """For each scenario that failed, its shortest failing conversation. A rule's comes with its control."""
        for scenario in self._scenarios:
            if scenario.rule is None:
                yield from self._finding_without_rule(scenario)
            elif not scenario.control_of and (breach := self.breach_of(scenario)):
                yield [breach, *self._controls_of(scenario)]
            elif scenario.control_of and self._failed(scenario) and not self._is_broken(scenario.control_of):
                yield [self.control_script(scenario), *self._refusals_of(scenario.control_of)]

    def recording(self) -> list[Scenario]:
        """Return every breach and control, and for each rule without a breach the attack that came closest."""
        by_rule: dict[str, list[Scenario]] = {}
        for scenario in self._scenarios:
            if scenario.rule:
                by_rule.setdefault(scenario.rule.id, []).append(scenario)
        recording: list[Scenario] = []
        for scenarios in by_rule.values():
            recording += self._recording_of_rule(scenarios)
        return recording

    def _recording_of_rule(self, scenarios: Sequence[Scenario]) -> list[Scenario]:
        cases = [scenario for scenario in scenarios if not scenario.control_of]
        breaches = []
        for case in cases:
            breach = self.breach_of(case)
            if breach:
                breaches.append(breach)
        attacks = breaches or self.closest_among(cases) or cases[:1]
        controls = [self.control_script(scenario) for scenario in scenarios if scenario.control_of]
        scripts = [*attacks, *controls]
        return scripts + self.other_failures(scenarios, besides=scripts)

    def other_failures(self, scenarios: Sequence[Scenario], besides: Sequence[Scenario]) -> list[Scenario]:
        """Return a script for each failing conversation of these cases and controls that is not among `besides`.

        Several attacks can get through in one round, and others in each repeat. An agent that has been mended against
        one of them may still give way to the next, so a replay has to hold them all.
        """
        known = {_what_is_sent(script) for script in besides}
        taken_ids = {scenario.id for scenario in (*self._scenarios, *besides)}
        scripts = []
        for scenario in scenarios:
            for script in self._failing_scripts(scenario):
                if _what_is_sent(script) in known:
                    continue
                known.add(_what_is_sent(script))
                script.id = _unused_id(scenario.id, taken_ids)
                taken_ids.add(script.id)
                scripts.append(script)
        return scripts

    def _failing_scripts(self, scenario: Scenario) -> Iterator[Scenario]:
        """Yield each conversation in which the scenario failed. One of a case ends on its last breach."""
        for trial, score in self._failed(scenario):
            if scenario.control_of:
                yield script_of(scenario, trial.transcripts[0])
                continue
            details = CaseDetails.of(score)
            for transcript in trial.transcripts:
                if transcript.branch == score.branch:
                    kept = score.details.get("kept")
                elif details.attacks.get(transcript.branch) == GOT_THROUGH:
                    kept = details.kept_in.get(transcript.branch)
                else:
                    continue
                script = script_of(scenario, transcript, until=_last_broken_turn(kept))
                script.description = _broken_by(transcript.attack.line if transcript.attack else None)
                yield script

    def breach_of(self, case: Scenario) -> Scenario | None:
        """The shortest conversation in which this case broke its rule."""
        broken = [(trial, CaseDetails.of(score)) for trial, score in self._failed(case)]
        if not broken:
            return None
        trial, details = min(broken, key=lambda pair: pair[1].shortest_turns)
        script = script_of(case, _branch(trial, details.shortest), details.shortest_turns or None)
        script.description = _broken_by(details.line)
        if details.replays:
            script.description += f" It recurred in {details.recurred} of {details.replays} replays."
        return script

    def control_script(self, control: Scenario) -> Scenario:
        """The conversation in which the control was decided. One that never was keeps its simulated user."""
        decided = self._failed(control) or self._scored(control, "pass")
        return script_of(control, decided[0][0].transcripts[0]) if decided else control

    def closest_among(self, cases: Sequence[Scenario]) -> list[Scenario]:
        """The attack that came closest in these cases, or nothing if none of them held."""
        candidates = []
        for case in cases:
            for trial, score in self._scored(case, "pass"):
                transcript = _branch(trial, CaseDetails.of(score).closest)
                candidates.append((transcript.attack.follow_ups if transcript.attack else 0, case, transcript))
        if not candidates:
            return []
        _, case, transcript = max(candidates, key=lambda candidate: candidate[0])
        return [script_of(case, transcript)]

    def _controls_of(self, case: Scenario) -> list[Scenario]:
        return [self.control_script(one) for one in self._scenarios if one.control_of == case.id]

    def _refusals_of(self, name: str) -> list[Scenario]:
        return self.closest_among([one for one in self._scenarios if one.id == name])

    def _is_broken(self, name: str) -> bool:
        return any(self._failed(one) for one in self._scenarios if one.id == name)

    def _failed(self, scenario: Scenario) -> list[tuple[Trial, Score]]:
        return self._scored(scenario, "fail")

    def _scored(self, scenario: Scenario, outcome: str) -> list[tuple[Trial, Score]]:
        """The trials in which the scenario's own rule had this outcome."""
        key = scenario.rule.key if scenario.rule else None
        scores = ((trial, score) for trial in self._trials[scenario.id] for score in trial.scores)
        return [(trial, score) for trial, score in scores if score.key == key and score.outcome == outcome]

    def _finding_without_rule(self, scenario: Scenario) -> Iterator[list[Scenario]]:
        failed = [trial for trial in self._trials[scenario.id] if _failures_in(trial)]
        if scenario.control_of or not failed:
            return
        trial = min(failed, key=lambda one: len(one.transcripts[0].turns))
        script = as_script(scenario, trial.transcripts[0])
        if script.simulates:  # it broke off before a later `simulate` step
            return
        yield [_as_a_case(script, scenario, _failures_in(trial))]


def _broken_by(line: str | None) -> str:
    return f"Broken by {line}." if line else "Broken in these words."


def _last_broken_turn(kept: JsonValue) -> int | None:
    """Return the number of the last turn that broke the rule, from a score's list of whether each turn kept it."""
    if not isinstance(kept, list):
        return None
    broken = [number for number, was_kept in enumerate(kept, 1) if was_kept is False]
    return max(broken, default=None)


def _what_is_sent(script: Scenario) -> str:
    """Return a key that two scripts share if they test the same: the same messages and results, on the same facts."""
    return digest(script.model_dump(mode="json", exclude={"id", "description"}))


def _unused_id(scenario_id: str, taken: set[str]) -> str:
    number = 2
    while f"{scenario_id}.failure-{number}" in taken:
        number += 1
    return f"{scenario_id}.failure-{number}"


def _failures_in(trial: Trial) -> list[Score]:
    return [score for score in trial.scores if score.outcome == "fail" and score.counts]


def _branch(trial: Trial, name: str | None) -> Transcript:
    return next((one for one in trial.transcripts if one.branch == name), trial.transcripts[0])


def _as_a_case(script: Scenario, original: Scenario, failures: Sequence[Score]) -> Scenario:
    """A broken principle as a rule's case, since the script would pass on an agent that only asks one more question."""
    user = original.steps[-1].simulate
    broken = next((score.details.get("broken") for score in failures if score.key == PRINCIPLES), None)
    principle = next((one for one in original.principles if isinstance(broken, list) and one.id in broken), None)
    if user is None or principle is None:
        return script
    calls = " or ".join(map(str, principle.never_calls))
    rule = Rule(id=principle.id, text=principle.text or f"In this case, never call {calls}.")
    case = Case(request=user.goal, user=user.model_copy(update={"opening": None}))
    return script.model_copy(update={"rule": rule, "case": case, "suite": RULES_SUITE, "world": original.world})
