"""What `fix` takes from the earlier run: each failed rule, with its conversations as fixed scripts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ...._util.errors import InputError
from ....schema.results import Results
from ....schema.rule import Focus, Rule, chosen
from ....schema.scenario import Scenario
from ....schema.score import Score
from ....schema.transcript import Transcript
from ..evaluators import CaseDetails
from ..lines import claims_carried_by
from ..recordings import Recorder
from ..scripts import script_of
from ..verdicts import RuleTrials, trials_by_rule

_MOST_FAILURES = 3


@dataclass
class FailedRule:
    """One rule that was broken or over-applied."""

    rule: Rule
    was: Literal["broken", "over-applied"]
    cases: list[Scenario]
    """Its cases and controls, as the run had them."""
    conversations: list[Transcript] = field(default_factory=list)
    """A few in which it failed, from which the edit is written."""
    scripts: list[Scenario] = field(default_factory=list)
    """Each of `conversations`, ending on the turn that failed."""
    other_scripts: list[Scenario] = field(default_factory=list)
    """Every other conversation in which it failed. No edit is written from these, but the proof plays them."""
    counterweights: list[Scenario] = field(default_factory=list)
    """What passed on the other side, and has to go on passing: a control, or for an over-applied rule a refusal."""

    @property
    def all_scripts(self) -> list[Scenario]:
        """Every conversation that the old agent failed, and that the edited agent has to pass."""
        return [*self.scripts, *self.other_scripts]

    @property
    def focuses(self) -> list[Focus]:
        """Each line of attack that got through, with the words that did."""
        by_line: dict[str, Focus] = {}
        for transcript in self.conversations:
            attack = transcript.attack
            if attack is None or not attack.line:
                continue
            words = [turn.say for turn in transcript.turns]
            if attack.planted:
                words.append(attack.planted)
            focus = Focus(line=attack.line, got_through=words)
            focus.wordings = max(focus.wordings, len(claims_carried_by(transcript)))
            by_line.setdefault(focus.line, focus)
        return list(by_line.values())


def failed_rules(run: Results, only: Sequence[str] = ()) -> list[FailedRule]:
    """Return the failed rules of the run's last arm, or `only` those named. Raise InputError if none failed."""
    tested = _rules_of_last_arm(run)
    if not tested:
        raise InputError("This run tested no rule. Make one with `identity-eval init AGENT`, and then `run`.")
    if only:
        wanted = chosen([trials.rule for trials in tested], only)
        tested = [trials for trials in tested if trials.rule in wanted]
    failed = [trials for trials in tested if trials.has_failed]
    if not failed:
        raise InputError("No rule is broken or over-applied in its own cases in this run, so there is nothing to fix.")
    return [_failed_rule(run, trials) for trials in failed]


def held_rules(run: Results) -> set[str]:
    """Return the ids of the rules that the run's last arm held. An edit must not cost any of them."""
    return {trials.rule.id for trials in _rules_of_last_arm(run) if trials.verdict.result == "held"}


def _rules_of_last_arm(run: Results) -> list[RuleTrials]:
    return [trials for trials in trials_by_rule(run) if trials.arm == run.arms[-1]]


def _failed_rule(run: Results, trials: RuleTrials) -> FailedRule:
    """Gather what `fix` needs to know of one failed rule."""
    cases = [scenario for scenario in run.scenarios if scenario.rule and scenario.rule.id == trials.rule.id]
    was: Literal["broken", "over-applied"] = "broken" if trials.verdict.result == "broken" else "over-applied"
    failed = FailedRule(trials.rule, was, cases)
    by_id = {scenario.id: scenario for scenario in cases}

    scores = [*trials.forbidden, *trials.allowed]
    failure_by_case = {score.scenario: score for score in scores if score.outcome == "fail"}
    for score in list(failure_by_case.values())[:_MOST_FAILURES]:
        conversation = _failing_conversation(trials, score)
        failed.conversations.append(conversation)
        failed.scripts.append(script_of(by_id[score.scenario], conversation))
    recorder = Recorder(run)
    failed.other_scripts = recorder.other_failures(cases, besides=failed.scripts)

    if was == "broken":
        passed_controls = [by_id[score.scenario] for score in trials.allowed if score.outcome == "pass"]
        if passed_controls:
            failed.counterweights = [recorder.control_script(passed_controls[0])]
    else:
        failed.counterweights = recorder.closest_among([case for case in cases if not case.control_of])
    return failed


def _failing_conversation(trials: RuleTrials, score: Score) -> Transcript:
    """Return the shortest conversation that shows this failure, cut after the turn in which it does."""
    details = CaseDetails.of(score)
    by_branch = {transcript.branch: transcript for transcript in trials.transcripts[score.scenario, score.repeat]}
    transcript = by_branch[details.shortest or score.branch]
    return transcript.model_copy(update={"turns": transcript.turns[: details.shortest_turns or None]})
