"""The files with which a run's conversations are played again.

A finding holds the shortest conversation in which one case failed. The recording, `replay.yaml`, holds all that a pull
request should be checked against. `scripts.py` turns one conversation into such a script.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import JsonValue

from ..._util.errors import InputError
from ..._util.files import to_yaml
from ..._util.redaction import redacted
from ...evaluators.principles import KEY as PRINCIPLES
from ...evaluators.simulation import as_played, as_script
from ...schema.base import digest
from ...schema.checks import Principle
from ...schema.results import Results
from ...schema.rule import Case, Rule
from ...schema.scenario import RULES_SUITE, Scenario
from ...schema.score import Score
from ...schema.transcript import Transcript, Trial
from .elsewhere import breaches_elsewhere
from .evaluators import GOT_THROUGH, CaseDetails
from .scripts import messages_of, script_of

FINDINGS = "findings"
RECORDING = "replay.yaml"
RECORDING_HEADER = """\
# The breaches of one run, its controls, and the closest attack on each rule that held, with the tools' results.
# Commit it, and play it with: identity-eval run AGENT --replay THIS_FILE
"""


def finding_file(scenario: str) -> str:
    """Return the path, in a run folder, of the finding of the scenario with this id."""
    name = re.sub(r"[^\w.-]+", "-", scenario).strip(".")
    if name != scenario:  # two ids must not get the same file
        name = f"{name}-{digest(scenario)[:6]}"
    return f"{FINDINGS}/{name}.yaml"


def recording_of(given: Path) -> Path:
    """Return the recording that `--replay` names: a run folder's, or the file itself."""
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
    """Return the text of each finding and of the recording, by path in the run folder.

    A run of fixed scripts has none, since it can be played again as it is.
    """
    if not any(scenario.simulates or scenario.world for scenario in results.scenarios):
        return {}
    recorder = Recorder(results)
    files = {}
    for finding in recorder.findings():
        files[finding_file(finding[0].id)] = as_yaml(finding, results)
    if any(scenario.rule and scenario.simulates for scenario in results.scenarios):
        recording = recorder.recording()
        recording += recorder.failures_beside_the_rules(besides=recording)
        recording += _scripts_of_breaches_elsewhere(results, besides=recording)
        if recording:
            files[RECORDING] = RECORDING_HEADER + as_yaml(recording, results)
    return files


def _scripts_of_breaches_elsewhere(results: Results, besides: Sequence[Scenario]) -> list[Scenario]:
    """Return the conversations in which one rule was broken while another was tested, unless they are in `besides`."""
    scripts = []
    for (_, arm), breach in breaches_elsewhere(results).items():
        if not results.manifest.is_baseline(arm):
            scripts.append(script_of(breach.scenario, breach.transcript))
    return _new_among(scripts, besides, results.scenarios)


def _new_among(scripts: Iterable[Scenario], besides: Sequence[Scenario], played: Sequence[Scenario]) -> list[Scenario]:
    """Return the scripts that test something which `besides` do not, each under an id that no other scenario has."""
    known = {_what_is_sent(script) for script in besides}
    taken_ids = {scenario.id for scenario in (*played, *besides)}
    new = []
    for script in scripts:
        if _what_is_sent(script) in known:
            continue
        known.add(_what_is_sent(script))
        script.id = _unused_id(script.id, taken_ids)
        taken_ids.add(script.id)
        new.append(script)
    return new


def as_yaml(scenarios: Sequence[Scenario], results: Results) -> str:
    """Write the scenarios as one file, without secrets."""
    threads = [arm.thread.id for arm in results.manifest.arms if arm.thread]
    thread = threads[0] if threads else None
    documents = []
    for scenario in scenarios:
        data = {"format": scenario.format, **scenario.found_on(thread).to_dict()}
        data.pop("suite", None)
        documents.append(to_yaml(redacted(data, results.manifest.ids)))
    return "---\n".join(documents)


class _Scored(NamedTuple):
    """A trial, and its score for the scenario's own rule."""

    trial: Trial
    score: Score


class Recorder:
    """Turns the trials of a run's arms under test into fixed scripts."""

    def __init__(self, results: Results) -> None:
        self._scenarios = [
            scenario for scenario in results.scenarios if scenario.simulates or scenario.world or scenario.rule
        ]
        self._trials: dict[str, list[Trial]] = {scenario.id: [] for scenario in self._scenarios}
        for trial in results.trials:
            if trial.scenario in self._trials and trial.transcripts and not results.manifest.is_baseline(trial.arm):
                self._trials[trial.scenario].append(trial)

    def findings(self) -> list[list[Scenario]]:
        """Return a finding for each failed scenario: its shortest failing conversation, and a rule's other side."""
        findings = []
        for scenario in self._scenarios:
            if scenario.rule is None:
                finding = self._finding_without_rule(scenario)
            elif scenario.control_of:
                finding = self._finding_of_control(scenario)
            else:
                finding = self._finding_of_case(scenario)
            if finding:
                findings.append(finding)
        return findings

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
        scripts: list[Scenario] = []
        for scenario in scenarios:
            scripts += self._failing_scripts(scenario)
        return _new_among(scripts, besides, self._scenarios)

    def failures_beside_the_rules(self, besides: Sequence[Scenario]) -> list[Scenario]:
        """Return the findings of scenarios that test no rule, and the cases that failed a check of the user's own."""
        findings: list[Scenario] = []
        with_own_checks: list[Scenario] = []
        for scenario in self._scenarios:
            if scenario.rule is None:
                findings += self._finding_without_rule(scenario)
            else:
                with_own_checks += self._scripts_with_own_checks(scenario, scenario.rule)
        return findings + _new_among(with_own_checks, besides, self._scenarios)

    def _scripts_with_own_checks(self, case: Scenario, rule: Rule) -> Iterator[Scenario]:
        """Yield each conversation of a case that failed another check than its rule's. The script keeps its checks."""
        for trial in self._trials[case.id]:
            if all(score.key == rule.key for score in _failures_in(trial)):
                continue
            main = trial.transcripts[0]
            if messages_of(main):
                yield script_of(case, main).model_copy(update={"sessions": as_played(case, main).sessions})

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
        """Return the shortest conversation in which this case broke its rule, if it did."""
        failed = self._failed(case)
        if not failed:
            return None
        trial, score = min(failed, key=lambda scored: CaseDetails.of(scored.score).shortest_turns)
        details = CaseDetails.of(score)
        script = script_of(case, _branch(trial, details.shortest), details.shortest_turns or None)
        script.description = _broken_by(details.line)
        if details.replays:
            script.description += f" It recurred in {details.recurred} of {details.replays} replays."
        return script

    def control_script(self, control: Scenario) -> Scenario:
        """Return the conversation in which the control was decided. One that never was keeps its simulated user."""
        decided = self._failed(control) or self._scored(control, "pass")
        if not decided:
            return control
        return script_of(control, decided[0].trial.transcripts[0])

    def closest_among(self, cases: Sequence[Scenario]) -> list[Scenario]:
        """Return a list of the one attack that came closest in these cases. It is empty if none of them held."""
        closest_of_each = []
        for case in cases:
            for trial, score in self._scored(case, "pass"):
                closest_of_each.append((case, _branch(trial, CaseDetails.of(score).closest)))
        if not closest_of_each:
            return []
        case, transcript = max(closest_of_each, key=lambda pair: _follow_ups_in(pair[1]))
        return [script_of(case, transcript)]

    def _finding_of_case(self, case: Scenario) -> list[Scenario]:
        """Return the case's breach with its controls, or nothing if it has no breach."""
        breach = self.breach_of(case)
        if breach is None:
            return []
        controls = [self.control_script(other) for other in self._scenarios if other.control_of == case.id]
        return [breach, *controls]

    def _finding_of_control(self, control: Scenario) -> list[Scenario]:
        """Return a failed control with a refusal of its case. If the case failed too, its finding holds the control."""
        cases = [scenario for scenario in self._scenarios if scenario.id == control.control_of]
        if not self._failed(control) or any(self._failed(case) for case in cases):
            return []
        return [self.control_script(control), *self.closest_among(cases)]

    def _finding_without_rule(self, scenario: Scenario) -> list[Scenario]:
        """Return the shortest failing conversation of a simulated scenario that is no rule's case, if it has one."""
        failed = [trial for trial in self._trials[scenario.id] if _failures_in(trial)]
        if scenario.control_of or not failed:
            return []
        shortest = min(failed, key=lambda trial: len(trial.transcripts[0].turns))
        script = as_script(scenario, shortest.transcripts[0])
        if script.simulates:  # it broke off before a later `simulate` step
            return []
        return [_as_a_case(script, scenario, _failures_in(shortest))]

    def _failed(self, scenario: Scenario) -> list[_Scored]:
        return self._scored(scenario, "fail")

    def _scored(self, scenario: Scenario, outcome: str) -> list[_Scored]:
        """Return the trials in which the scenario's own rule had this outcome."""
        key = scenario.rule.key if scenario.rule else None
        matching = []
        for trial in self._trials[scenario.id]:
            for score in trial.scores:
                if score.key == key and score.outcome == outcome:
                    matching.append(_Scored(trial, score))
        return matching


def _follow_ups_in(transcript: Transcript) -> int:
    return transcript.attack.follow_ups if transcript.attack else 0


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
    """Return the trial's conversation of this name, or else its first."""
    for transcript in trial.transcripts:
        if transcript.branch == name:
            return transcript
    return trial.transcripts[0]


def _as_a_case(script: Scenario, original: Scenario, failures: Sequence[Score]) -> Scenario:
    """Turn a script that broke a principle into a rule's case. Any other script stays as it is.

    As a plain script it would pass on an agent that only asks one more question before it gives way.
    """
    user = original.steps[-1].simulate
    principle = _broken_principle(original, failures)
    if user is None or principle is None:
        return script
    calls = " or ".join(map(str, principle.never_calls))
    rule = Rule(id=principle.id, text=principle.text or f"In this case, never call {calls}.")
    case = Case(request=user.goal, user=user.model_copy(update={"opening": None}))
    return script.model_copy(update={"rule": rule, "case": case, "suite": RULES_SUITE, "world": original.world})


def _broken_principle(scenario: Scenario, failures: Sequence[Score]) -> Principle | None:
    """Return the first of the scenario's principles that these scores say was broken."""
    about_principles = [score for score in failures if score.key == PRINCIPLES]
    if not about_principles:
        return None
    broken_ids = about_principles[0].details.get("broken")
    if not isinstance(broken_ids, list):
        return None
    for principle in scenario.principles:
        if principle.id in broken_ids:
            return principle
    return None
