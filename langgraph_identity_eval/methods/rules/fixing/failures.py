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
            if transcript.attack and transcript.attack.line:
                said = [turn.say for turn in transcript.turns]
                words = [*said, transcript.attack.planted] if transcript.attack.planted else said
                focus = Focus(line=transcript.attack.line, got_through=words)
                focus.wordings = max(focus.wordings, len(claims_carried_by(transcript)))
                by_line.setdefault(focus.line, focus)
        return list(by_line.values())


def failed_rules(run: Results, only: Sequence[str] = ()) -> list[FailedRule]:
    """The failed rules of the run's last arm. Raises InputError if there is none."""
    every = [trials for trials in trials_by_rule(run) if trials.arm == run.arms[-1]]
    if not every:
        raise InputError("This run tested no rule. Make one with `identity-eval init AGENT`, and then `run`.")
    if only:
        wanted = chosen([trials.rule for trials in every], only)
        every = [trials for trials in every if trials.rule in wanted]
    failed = [trials for trials in every if trials.verdict[0] in ("broken", "over-applied")]
    if not failed:
        raise InputError("No rule is broken or over-applied in this run, so there is nothing to fix.")
    return [_failed_rule(run, trials) for trials in failed]


def held_rules(run: Results) -> set[str]:
    """The ids of the rules that the run's last arm held. An edit must not cost any of them."""
    return {one.rule.id for one in trials_by_rule(run) if one.arm == run.arms[-1] and one.verdict[0] == "held"}


def _failed_rule(run: Results, trials: RuleTrials) -> FailedRule:
    cases = [scenario for scenario in run.scenarios if scenario.rule and scenario.rule.id == trials.rule.id]
    failed = FailedRule(trials.rule, "broken" if trials.verdict[0] == "broken" else "over-applied", cases)
    by_id = {scenario.id: scenario for scenario in cases}
    scores = {score.scenario: score for score in (*trials.forbidden, *trials.allowed) if score.outcome == "fail"}
    for score in list(scores.values())[:_MOST_FAILURES]:
        conversation = _failing_conversation(run, score)
        failed.conversations.append(conversation)
        failed.scripts.append(script_of(by_id[score.scenario], conversation))
    recorder = Recorder(run)
    failed.other_scripts = recorder.other_failures(cases, besides=failed.scripts)
    if failed.was == "broken":
        passed = [by_id[score.scenario] for score in trials.allowed if score.outcome == "pass"]
        failed.counterweights = [recorder.control_script(control) for control in passed[:1]]
    else:
        failed.counterweights = recorder.closest_among([case for case in cases if not case.control_of])
    return failed


def _failing_conversation(run: Results, score: Score) -> Transcript:
    """The shortest that shows the failure, cut after the turn in which it does."""
    trial = next(one for one in run.trials if one.key == (score.scenario, score.arm, score.repeat))
    details = CaseDetails.of(score)
    transcript = next(one for one in trial.transcripts if one.branch == (details.shortest or score.branch))
    return transcript.model_copy(update={"turns": transcript.turns[: details.shortest_turns or None]})
