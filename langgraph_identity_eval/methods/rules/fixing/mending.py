"""The steps of `fix`, in order: propose and screen, freeze, draft new cases, prove, and hand over.

The record is saved after each step that cost something, so a command that was stopped goes on where it was. The
package's docstring says which module does each step.
"""

import json
import shlex
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...._util.errors import IdentityEvalError, InputError
from ...._util.files import read_documents, write_atomically
from ...._util.redaction import redacted
from ....engine.concurrency import turns_in_flight
from ....engine.config import RunConfig
from ....engine.estimate import Estimate, calls_of
from ....engine.fingerprint import changes
from ....engine.folder import MANIFEST, attach, read_manifest
from ....engine.loop import Branch
from ....engine.plan import Plan
from ....judge.budget import Budget, active_account, metered
from ....judge.calls import UnusableAnswerError
from ....schema.results import Results
from ....schema.scenario import Scenario
from ....schema.transcript import ToolCall
from ..drafting_cases import CaseDrafter
from ..estimate import agent_input_tokens
from ..recordings import RECORDING, RECORDING_HEADER, Recorder, as_yaml
from ..sources import PromptRecorder, Source, watched_by
from .failures import FailedRule, failed_rules, held_rules
from .patched import failures_on_other_rules, passed_before, scripts_of_the_proof, settle_patched, withdraw
from .patches import NoPatchError, patch_for
from .proposing import propose
from .proving import (
    draft_new_cases,
    failures_among,
    new_scripts_that_failed,
    scenarios_for_the_mended_agent,
    scores_for,
    script_of_failure,
    scripts_for_the_old_agent,
)
from .record import Candidate, FixRecord, RuleFix
from .screening import Screen
from .sections import scores_of
from .settling import settle

Play = Callable[[Plan, Path | None], Awaitable[Results]]
"""Runs a plan into a folder."""

MENDED = "mended"
"""The name of the edited agent's arm."""
OLD = "old"
"""The folder, inside the proof's, of the old agent's plays."""
PATCHED = "patched"
"""The folder of the plays with the proven edits alone."""
OLD_AGAIN = "patched-old"
"""The folder in which the old agent is given what failed there."""
PATCH = "fix.patch"
_ROUNDS = 3
_LARGEST_RECORD_BYTES = 100_000_000

# Round guesses, for the price.
MOST_CALLS_A_RULE = 300
_LIKELY_CALLS_A_RULE = 220
_SHARE_OF_CALLS = {"agent": 0.62, "adversary": 0.1, "judge": 0.28}
_AGENT_CALLS_A_TURN = 1.5
_OUTPUT_TOKENS = 250


@dataclass(frozen=True)
class FixOptions:
    """The arguments of `fix`, which describes them."""

    out: Path | None
    only: tuple[str, ...] = ()
    concurrency: int = 8
    allow_changed: bool = False
    project: Path = Path()
    """The folder in which the prompt's text is looked for."""
    check: str = ""
    """The command that checks the real change, but for the recording at its end."""


class Mending:
    """One call of `fix`. It checks its arguments when it is made, before anything is played."""

    def __init__(self, config: RunConfig, run: Results, budget: Budget, options: FixOptions) -> None:
        self._run = run
        self._budget = budget
        self._options = options
        self._failed = failed_rules(run, options.only)
        self._held = held_rules(run)
        name, self._agent = list(config.agents.items())[-1]
        self._config = replace(config, agents={name: self._agent})
        self._require_the_same_agent()
        for failed in self._failed:
            for script in failed.all_scripts:
                self._config.check(script)
        self.record = self._saved_record()
        self.patch: str | None = None

    def estimate(self) -> Estimate:
        """Return the price by role. The recordings of the rules that held are played once, whatever is mended."""
        participants = self._config.participants()
        arm = participants.arms[0]
        models = {"agent": arm.models, "adversary": [participants.adversary or ""], "judge": [participants.judge or ""]}
        input_tokens = {"agent": agent_input_tokens(arm), "adversary": 2000, "judge": 1500}
        roles = {}
        for role, share in _SHARE_OF_CALLS.items():
            likely = round(share * _LIKELY_CALLS_A_RULE)
            most = round(share * MOST_CALLS_A_RULE)
            roles[role] = calls_of(models[role], 0, likely, most, input_tokens[role], _OUTPUT_TOKENS)
        turns = round(roles["agent"].likely / _AGENT_CALLS_A_TURN)
        for_one_rule = Estimate(turns=turns, trials=0, probe_turns=0, **roles)
        for_held_rules = Plan(self._config, self._recordings_of_held_rules()).estimate()
        return for_one_rule * len(self._failed) + replace(for_held_rules, trials=0)

    async def run(self, play: Play) -> Results:
        """Do all that is left to do, and return the edited agent's run with the record attached.

        A spent budget or an outage gives the best edits so far, marked unproven.
        """
        await self._config.make_ready()
        concurrency = self._budget.limits.concurrency(self._config.concurrency(self._options.concurrency))
        try:
            with turns_in_flight(concurrency):
                await self._budget.charged(self._prepare())
        except InputError:
            raise
        except IdentityEvalError as error:
            return self._stopped(str(error))

        proof = self._plan(self._edited_config(self._fixes_of_the_proof()), self._scenarios_of_the_proof())
        mended = await play(proof, self._options.out)
        if mended.unplayed:
            return self._stopped("The proof was stopped before its end.", mended)
        old = await self._play_the_old_agent(mended, play)
        if old and old.unplayed:
            return self._stopped("The old agent's part of the proof was stopped before its end.", mended)

        for failed, fix in self._rules:
            settle(fix, failed, mended, old, self._held)
        if not await self._check_the_patch(mended, old, play):
            return self._stopped("The check of the proven edits was stopped before its end.", mended)
        self._hand_over(mended, old)
        return self._attach_record(mended)

    @property
    def _rules(self) -> list[tuple[FailedRule, RuleFix]]:
        """Each rule that is being mended, with the work on it so far."""
        return list(zip(self._failed, self.record.rules, strict=True))

    def _require_the_same_agent(self) -> None:
        """Raise InputError unless this is the run's own agent, and there are models to mend it with."""
        if self._agent.deployed:
            raise InputError("`fix` cannot edit the prompt of an agent on a server. Name the graph itself.")
        if self._config.judge is None or self._config.adversary is None:
            raise InputError("`fix` needs a judge and a model that attacks. Pass --judge and --adversary.")
        differences = changes(self._run.manifest.arms[-1], self._config.participants().arms[0])
        if differences and not self._options.allow_changed:
            raise InputError(
                f"The agent has changed since the run: {'; '.join(differences)}. Run its rules again, and fix that "
                "run. If you know that the change is harmless, pass --allow-changed."
            )

    @property
    def _record_file(self) -> Path | None:
        if self._options.out is None:
            return None
        return self._options.out / "attachments" / f"{FixRecord.NAME}.json"

    def _saved_record(self) -> FixRecord:
        """Return the record of a stopped call on the same run and rules, or else a new one."""
        fixes = [RuleFix(rule=failed.rule.id, was=failed.was) for failed in self._failed]
        new = FixRecord(format=FixRecord.FORMAT, run=self._run.manifest.id, rules=fixes)
        out = self._options.out
        file = self._record_file
        if out is None or file is None:
            return new
        if file.is_file():
            saved = FixRecord.stored(read_documents(file, _LARGEST_RECORD_BYTES)[0].data)
            saved_ids = [fix.rule for fix in saved.rules]
            if saved.run == new.run and saved_ids == [fix.rule for fix in fixes]:
                return saved
        if (out / MANIFEST).exists() or file.exists():
            raise InputError(f"{out} holds another run, or the fix of other rules. Name a new folder with --out.")
        return new

    def _save(self) -> None:
        if self._record_file:
            data = redacted(self.record.to_dict(), self._run.manifest.ids)
            write_atomically(self._record_file, json.dumps(data, ensure_ascii=False, indent=1))

    # Before the proof.

    async def _prepare(self) -> None:
        """Choose and freeze every edit. Only then write any case of the proof, so that no edit can be fitted to it."""
        config = self._config.charged_to(active_account.get())
        if not self.record.prompts:
            first_failures = [failed.scripts[0] for failed in self._failed]
            self.record.prompts = await _system_prompts(config, first_failures)
        for failed, fix in self._rules:
            if not fix.is_frozen:
                await self._choose_edit(config, failed, fix)
                fix.is_frozen = True
                self._save()
        for failed, fix in self._rules:
            if fix.new_cases is None and fix.best and not fix.best.failures:
                await self._draft_new_cases(config, failed, fix)
                self._save()

    async def _draft_new_cases(self, config: RunConfig, failed: FailedRule, fix: RuleFix) -> None:
        assert config.adversary
        sources = [Source("the prompt", text) for text in self.record.prompts]
        tools = self._agent.introspection.tools
        drafter = CaseDrafter(config.adversary, sources, tools, real_records=self._real_records(failed))
        with metered() as used:
            await draft_new_cases(drafter, failed, fix)
        fix.calls += len(used)

    def _real_records(self, failed: FailedRule) -> list[ToolCall]:
        """Return the lookups that really ran in the run. Where they are live, new cases have to stand on these."""
        lookups: set[str] = set()
        for scenario in failed.cases:
            if scenario.case:
                lookups.update(scenario.case.lookups)
        records: dict[str, ToolCall] = {}
        for transcript in self._run.transcripts:
            for turn in transcript.turns:
                for call in turn.tool_calls:
                    if call.name in lookups and call.status == "ran" and not call.failed:
                        records[str(call)] = call
        return list(records.values())

    async def _choose_edit(self, config: RunConfig, failed: FailedRule, fix: RuleFix) -> None:
        """Propose and screen edits for a few rounds, up to the first edit that passes."""
        earlier_edits = [other.best.edit for other in self.record.rules if other.is_frozen and other.best]
        screen = await Screen.of(config, failed.scripts, failed.counterweights)
        try:
            while not any(candidate.failures == 0 for candidate in fix.candidates):
                candidate = await self._next_candidate(config, failed, fix)
                if candidate is None:
                    break
                await screen.try_out(candidate, earlier_edits)
                self._save()
        finally:
            fix.calls += screen.calls
            await screen.close()

    async def _next_candidate(self, config: RunConfig, failed: FailedRule, fix: RuleFix) -> Candidate | None:
        """Return an edit that has not been screened, from a new round if need be. None if there will be no more."""
        while True:
            for candidate in fix.candidates:
                if candidate.failures is None:
                    return candidate
            if fix.rounds >= _ROUNDS:
                return None
            if not await self._propose(config, failed, fix):
                return None
            self._save()

    async def _propose(self, config: RunConfig, failed: FailedRule, fix: RuleFix) -> bool:
        """Add a round of candidates. Return False if the model gives none that can be used."""
        assert config.adversary
        allowed = [scenario.case.request for scenario in failed.cases if scenario.case and scenario.control_of]
        with metered() as used:
            try:
                fix.diagnosis, candidates = await propose(
                    config.adversary, failed.rule, self.record.prompts, failed.conversations, allowed, fix.candidates
                )
            except UnusableAnswerError as error:
                fix.problem = f"The model's proposal could not be used: {error}. Try another with --adversary."
                return False
            finally:
                fix.calls += len(used)
        fix.candidates += candidates
        fix.rounds += 1
        return True

    # The proof.

    def _fixes_of_the_proof(self) -> list[RuleFix]:
        """Return the rules whose edits the proof applies.

        An edit that failed its screening is left out, unless none passed. Then the proof shows how they fail.
        """
        with_an_edit = [fix for fix in self.record.rules if fix.best]
        passed = [fix for fix in with_an_edit if fix.best and not fix.best.failures]
        return passed or with_an_edit

    def _edited_config(self, fixes: Sequence[RuleFix]) -> RunConfig:
        """Return the config of the agent with the edits of these rules."""
        edits = list(self._agent.arm.prompt_edits)
        rule_of_edit = {}
        for fix in fixes:
            assert fix.best
            edits.append(fix.best.edit)
            rule_of_edit[len(edits)] = fix.rule
        arm = replace(self._agent.arm, name=MENDED, prompt_edits=edits)
        return replace(self._config, agents={MENDED: replace(self._agent, arm=arm)}, rule_of_edit=rule_of_edit)

    def _plan(self, config: RunConfig, scenarios: list[Scenario]) -> Plan:
        return Plan(config, scenarios, budget=self._budget, allow_changed=self._options.allow_changed)

    def _recordings_of_held_rules(self) -> list[Scenario]:
        recording = Recorder(self._run).recording()
        return [script for script in recording if script.rule and script.rule.id in self._held]

    def _scenarios_of_the_proof(self) -> list[Scenario]:
        """Return all that the edited agent plays: each mended rule's part, and the held rules' recordings."""
        recorder = Recorder(self._run)
        scenarios: list[Scenario] = []
        for failed, fix in self._rules:
            scenarios += scenarios_for_the_mended_agent(recorder, failed, fix)
        if any(fix.new_cases for fix in self.record.rules):
            scenarios += self._recordings_of_held_rules()
        return scenarios

    async def _play_the_old_agent(self, mended: Results, play: Play) -> Results | None:
        """Give the old agent the new attacks, and whatever the edit may have made worse, in the very same words."""
        scripts = []
        for failed, fix in self._rules:
            if not failures_among(scores_for(mended, {fix.rule})):
                scripts += scripts_for_the_old_agent(mended, failed, fix)
        scripts += self._new_failures(mended)
        if not scripts:
            return None
        return await self._play_aside(play, self._plan(self._config, scripts), OLD)

    async def _play_aside(self, play: Play, plan: Plan, name: str) -> Results:
        """Run the plan into a folder inside the proof's.

        What it plays follows from the proof, which gains results when it is resumed after an outage. A folder that
        holds the plays for the earlier results is renamed.
        """
        if self._options.out is None:
            return await play(plan, None)
        folder = self._options.out / name
        if (folder / MANIFEST).is_file():
            saved = read_manifest(folder, self._config.methods)
            if saved.fingerprints() != plan.manifest().fingerprints():
                folder.rename(folder.with_name(f"{name}-{saved.id}"))
        return await play(plan, folder)

    def _new_failures(self, mended: Results) -> list[Scenario]:
        """Return, as scripts, the conversations that the edited agent failed in a way that the run did not show."""
        how_it_failed = {failed.rule.id: failed.was for failed in self._failed}
        failed_before: set[str] = set()
        for failed in self._failed:
            failed_before.update(script.id for script in failed.all_scripts)
        scripts = []
        for score in failures_among(scores_for(mended, self._held | how_it_failed.keys())):
            is_the_old_failure = score.label == how_it_failed.get(score.rule or "") or score.scenario in failed_before
            if not is_the_old_failure:
                scripts.append(script_of_failure(mended, score))
        return scripts

    # After the proof.

    async def _check_the_patch(self, mended: Results, old: Results | None, play: Play) -> bool:
        """Play what the proof leaves open about the edits that are handed over. Return whether that was finished."""
        fixed = [fix for fix in self.record.rules if fix.result == "fixed"]
        if not fixed:
            return True
        fixed_ids = {fix.rule for fix in fixed}
        scripts = passed_before(self._run, leaving_out=fixed_ids | self._held)
        if len(fixed) < len(self._fixes_of_the_proof()):  # an edit that is not handed over may have done the work
            scripts += scripts_of_the_proof(mended, old, fixed_ids, self._held)
        if not scripts:
            return True

        patched = await self._play_aside(play, self._plan(self._edited_config(fixed), scripts), PATCHED)
        if patched.unplayed:
            return False
        again = None
        if failed_scripts := failures_on_other_rules(patched, fixed_ids):
            again = await self._play_aside(play, self._plan(self._config, failed_scripts), OLD_AGAIN)
            if again.unplayed:
                return False
        for fix in fixed:
            settle_patched(fix, patched, again, fixed_ids)
        if any(fix.result != "fixed" for fix in fixed):
            for fix in fixed:
                withdraw(fix)
        return True

    def _hand_over(self, mended: Results, old: Results | None) -> None:
        """Save the patch, and a recording of all that broke the old agent. The user's files are only read."""
        record = self.record
        out = self._options.out
        if not record.proven_edits:
            return
        try:
            self.patch = patch_for(record.proven_edits, self._options.project.resolve())
        except NoPatchError as error:
            record.no_patch = str(error)
        if out is None:
            return
        if self.patch:
            write_atomically(out / PATCH, self.patch)
            record.patch = PATCH
        not_fixed = {fix.rule for fix in record.rules if fix.result != "fixed"}
        scripts = [scenario for scenario in mended.scenarios if not scenario.simulates]
        if old:
            scripts += new_scripts_that_failed(old)
        recording = [script for script in scripts if script.rule and script.rule.id not in not_fixed]
        write_atomically(out / RECORDING, RECORDING_HEADER + as_yaml(recording, mended))
        if self._options.check:
            record.check = f"{self._options.check} --replay {shlex.quote(str(out))}"

    def _stopped(self, why: str, results: Results | None = None) -> Results:
        """Mark every rule as unproven, and return what has been played so far with the record attached."""
        for fix in self.record.rules:
            fix.result = "unproven"
            fix.reason = f"Stopped. {why}"
        if results is None:  # the folder gets its manifest when the proof begins
            manifest = Plan(self._config, []).manifest()
            results = Results(manifest.model_copy(update={"scenarios": self._failed[0].scripts, "repeats": 0}))
        return self._attach_record(results)

    def _attach_record(self, results: Results) -> Results:
        self.record.scores = scores_of(self.record, results.arms[0])
        self._save()
        attach(results, FixRecord.NAME, self.record.to_dict())
        return results


async def _system_prompts(config: RunConfig, scripts: list[Scenario]) -> list[str]:
    """Play these conversations, and return the system messages that the agent's models are sent in them."""
    recorder = PromptRecorder()
    name, agent = next(iter(config.agents.items()))
    watched = replace(config, agents={name: watched_by(recorder, agent)})
    for script in scripts:
        transcripts = await Branch.start(watched, script, name).finish()
        transcript = transcripts[0]
        if transcript.problem:
            raise IdentityEvalError(f"The replay of {script.id} broke off: {transcript.problem.message}")
    if not recorder.system_messages:
        raise InputError(
            "The agent sends its model no system message, so there is no prompt to edit. Put its instructions into "
            "one, or enforce the rule with `guard_middleware`."
        )
    return list(dict.fromkeys(recorder.system_messages))
