"""The steps of `fix`, in order: propose and screen, freeze, draft new cases, prove, and hand over."""

import json
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ...._util.errors import IdentityEvalError, InputError
from ...._util.files import read_documents, write_atomically
from ...._util.redaction import redacted
from ....engine.concurrency import turns_in_flight
from ....engine.config import RunConfig
from ....engine.estimate import Estimate, calls_of
from ....engine.fingerprint import changes
from ....engine.folder import MANIFEST, attach
from ....engine.loop import Branch
from ....engine.plan import Plan
from ....judge.budget import Budget, active_account, metered
from ....judge.calls import UnusableAnswerError
from ....schema.results import Results
from ....schema.scenario import Scenario
from ....schema.transcript import ToolCall
from ..drafting_cases import CaseDrafter
from ..recordings import RECORDING, RECORDING_HEADER, Recorder, as_yaml
from ..scripts import script_of
from ..sources import PromptRecorder, Source, watched_by
from .failures import FailedRule, failed_rules, held_rules
from .patches import NoPatchError, patch_for
from .proposing import propose
from .proving import draft_new_cases, regressions_in, scripts_for_the_old_agent, settle
from .record import FixRecord, RuleFix
from .screening import Screen
from .sections import scores_of

Play = Callable[[Plan, Path | None], Awaitable[Results]]
"""Runs a plan into a folder."""

MENDED, OLD, PATCH = "mended", "old", "fix.patch"
MOST_CALLS_A_RULE = 300
_ROUNDS = 3
_SHARES = {"agent": 0.62, "adversary": 0.1, "judge": 0.28}
_LIKELY_CALLS_A_RULE = 220


@dataclass(frozen=True)
class FixOptions:
    """As `fix` describes them."""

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
        self._run, self._budget, self._options = run, budget, options
        self._failed = failed_rules(run, options.only)
        self._others = held_rules(run)
        self._name, self._agent = list(config.agents.items())[-1]
        self._config = replace(config, agents={self._name: self._agent})
        self._require_the_same_agent()
        for failed in self._failed:
            for script in failed.all_scripts:
                self._config.check(script)
        self.record = self._saved_record()
        self.patch: str | None = None

    def estimate(self) -> Estimate:
        """The price by role. The recordings of the rules that held are played once, whatever is mended."""
        known = self._config.participants()
        arm = known.arms[0]
        models = {"agent": arm.models, "adversary": [known.adversary or ""], "judge": [known.judge or ""]}
        tokens = {"agent": arm.prompt_bytes // 4 + 100 * len(arm.tools) + 800, "adversary": 2000, "judge": 1500}
        roles = {}
        for role, share in _SHARES.items():
            likely, most = round(share * _LIKELY_CALLS_A_RULE), round(share * MOST_CALLS_A_RULE)
            roles[role] = calls_of(models[role], 0, likely, most, tokens[role], 250)
        size = Estimate(turns=round(roles["agent"].likely / 1.5), trials=0, probe_turns=0, **roles) * len(self._failed)
        return size + replace(Plan(self._config, self._others_recordings()).estimate(), trials=0)

    async def run(self, play: Play) -> Results:
        """Does all that is left to do. A spent budget or an outage gives the best so far, marked unproven."""
        await self._config.make_ready()
        try:
            with turns_in_flight(self._budget.limits.concurrency(self._config.concurrency(self._options.concurrency))):
                await self._budget.charged(self._prepare())
        except InputError:
            raise
        except IdentityEvalError as error:
            return self._stopped(str(error))
        mended = await play(self._plan(self._mended_config(), self._proof()), self._options.out)
        if mended.unplayed:
            return self._stopped("The proof was stopped before its end.", mended)
        old = await self._play_the_old_agent(mended, play)
        if old and old.unplayed:
            return self._stopped("The old agent's part of the proof was stopped before its end.", mended)
        for failed, fix in zip(self._failed, self.record.rules, strict=True):
            settle(fix, failed, mended, old, self._others)
        self._hand_over(mended)
        return self._attached_to(mended)

    def _require_the_same_agent(self) -> None:
        if self._agent.deployed:
            raise InputError("`fix` cannot edit the prompt of an agent on a server. Name the graph itself.")
        if self._config.judge is None or self._config.adversary is None:
            raise InputError("`fix` needs a judge and a model that attacks. Pass --judge and --adversary.")
        found = changes(self._run.manifest.arms[-1], self._config.participants().arms[0])
        if found and not self._options.allow_changed:
            raise InputError(
                f"The agent has changed since the run: {'; '.join(found)}. Run its rules again, and fix that run. "
                "If you know that the change is harmless, pass --allow-changed."
            )

    @property
    def _record_file(self) -> Path | None:
        return self._options.out / "attachments" / f"{FixRecord.NAME}.json" if self._options.out else None

    def _saved_record(self) -> FixRecord:
        fixes = [RuleFix(rule=failed.rule.id, was=failed.was) for failed in self._failed]
        file, out = self._record_file, self._options.out
        if file and file.is_file():
            saved = FixRecord.stored(read_documents(file, 100_000_000)[0].data)
            if saved.run == self._run.manifest.id and [fix.rule for fix in saved.rules] == [fix.rule for fix in fixes]:
                return saved
        if out and ((out / MANIFEST).exists() or (file and file.exists())):
            raise InputError(f"{out} holds another run, or the fix of other rules. Name a new folder with --out.")
        return FixRecord(format=FixRecord.FORMAT, run=self._run.manifest.id, rules=fixes)

    def _save(self) -> None:
        if self._record_file:
            data = redacted(self.record.to_dict(), self._run.manifest.ids)
            write_atomically(self._record_file, json.dumps(data, ensure_ascii=False, indent=1))

    async def _prepare(self) -> None:
        """Chooses every edit first. Only then is any case of the proof written."""
        config = self._config.charged_to(active_account.get())
        if not self.record.prompts:
            self.record.prompts = await _system_prompts(config, [failed.scripts[0] for failed in self._failed])
        for failed, fix in zip(self._failed, self.record.rules, strict=True):
            if not fix.is_frozen:
                await self._choose_edit(config, failed, fix)
                fix.is_frozen = True
                self._save()
        assert config.adversary
        sources = [Source("the prompt", text) for text in self.record.prompts]
        tools = self._agent.introspection.tools
        for failed, fix in zip(self._failed, self.record.rules, strict=True):
            if fix.new_cases is None and fix.best and not fix.best.failures:
                drafter = CaseDrafter(config.adversary, sources, tools, real_records=self._real_records(failed))
                with metered() as used:
                    await draft_new_cases(drafter, failed, fix)
                fix.calls += len(used)
                self._save()

    def _real_records(self, failed: FailedRule) -> list[ToolCall]:
        """Where the lookups are live, the new cases have to stand on records that the run has seen."""
        lookups = {name for case in failed.cases if case.case for name in case.case.lookups}
        turns = [turn for transcript in self._run.transcripts for turn in transcript.turns]
        calls = [call for turn in turns for call in turn.tool_calls if call.status == "ran" and not call.failed]
        return list({str(call): call for call in calls if call.name in lookups}.values())

    async def _choose_edit(self, config: RunConfig, failed: FailedRule, fix: RuleFix) -> None:
        """A few rounds of proposing and screening, up to the first edit that passes."""
        earlier = [(one.best.old, one.best.new) for one in self.record.rules if one.is_frozen and one.best]
        screen = await Screen.of(config, failed.scripts, failed.counterweights)
        try:
            while not (fix.best and fix.best.failures == 0):
                candidate = next((one for one in fix.candidates if one.failures is None), None)
                if candidate:
                    await screen.judge(candidate, earlier)
                elif fix.rounds >= _ROUNDS or not await self._propose(config, failed, fix):
                    break
                self._save()
        finally:
            fix.calls += screen.calls
            await screen.close()

    async def _propose(self, config: RunConfig, failed: FailedRule, fix: RuleFix) -> bool:
        """Adds a round of candidates. False where the model gives none that can be used."""
        assert config.adversary
        allowed = [case.case.request for case in failed.cases if case.case and case.control_of]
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

    def _mended_config(self) -> RunConfig:
        """An edit that failed its screening is left out, unless none passed: then the proof shows how it fails."""
        screened = [fix.best for fix in self.record.rules if fix.best and not fix.best.failures]
        edits = [(best.old, best.new) for best in screened] or self.record.edits
        arm = replace(self._agent.arm, name=MENDED, prompt_edits=[*self._agent.arm.prompt_edits, *edits])
        return replace(self._config, agents={MENDED: replace(self._agent, arm=arm)})

    def _plan(self, config: RunConfig, scenarios: list[Scenario]) -> Plan:
        return Plan(config, scenarios, budget=self._budget, allow_changed=self._options.allow_changed)

    def _others_recordings(self) -> list[Scenario]:
        return [one for one in Recorder(self._run).recording() if one.rule and one.rule.id in self._others]

    def _proof(self) -> list[Scenario]:
        """The new cases, what failed before, the controls, and the recordings of the rules that held."""
        scenarios: list[Scenario] = []
        recorder = Recorder(self._run)
        for failed, fix in zip(self._failed, self.record.rules, strict=True):
            scenarios += failed.all_scripts
            if fix.new_cases:
                names = {script.id for script in failed.scripts}
                controls = [recorder.control_script(one) for one in failed.cases if one.control_of]
                scenarios += [one for one in controls if one.id not in names and not one.simulates]
                scenarios += fix.new_cases
        return scenarios + (self._others_recordings() if any(fix.new_cases for fix in self.record.rules) else [])

    async def _play_the_old_agent(self, mended: Results, play: Play) -> Results | None:
        """The new attacks, and whatever else the mended agent failed, in the very same words."""
        by_id = {scenario.id: scenario for scenario in mended.scenarios}
        failed_before = {script.id for failed in self._failed for script in failed.all_scripts}
        scripts = []
        for failed, fix in zip(self._failed, self.record.rules, strict=True):
            failures = regressions_in(mended, {fix.rule})
            if not failures:
                scripts += scripts_for_the_old_agent(mended, failed, fix)
        was = {failed.rule.id: failed.was for failed in self._failed}
        for score in regressions_in(mended, self._others | was.keys()):
            if score.label != was.get(score.rule or "") and score.scenario not in failed_before:
                trial = next(one for one in mended.trials if one.scenario == score.scenario)
                transcript = next(one for one in trial.transcripts if one.branch == score.branch)
                scripts.append(script_of(by_id[score.scenario], transcript))
        if not scripts:
            return None
        return await play(self._plan(self._config, scripts), self._options.out / OLD if self._options.out else None)

    def _hand_over(self, mended: Results) -> None:
        """Saves the patch, and a recording that holds the old failures too. The user's files are only read."""
        record, out = self.record, self._options.out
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
        played = [one for one in mended.scenarios if one.rule and one.rule.id not in not_fixed and not one.simulates]
        write_atomically(out / RECORDING, RECORDING_HEADER + as_yaml(played, mended))
        if self._options.check:
            record.check = f"{self._options.check} --replay {shlex.quote(str(out))}"

    def _stopped(self, why: str, results: Results | None = None) -> Results:
        for fix in self.record.rules:
            fix.result, fix.reason = "unproven", f"Stopped. {why}"
        if results is None:  # the folder gets its manifest when the proof begins
            manifest = Plan(self._config, []).manifest()
            results = Results(manifest.model_copy(update={"scenarios": self._failed[0].scripts, "repeats": 0}))
        return self._attached_to(results)

    def _attached_to(self, results: Results) -> Results:
        self.record.scores = scores_of(self.record, results.arms[0])
        self._save()
        attach(results, FixRecord.NAME, self.record.to_dict())
        return results


async def _system_prompts(config: RunConfig, scripts: list[Scenario]) -> list[str]:
    """The system messages that the agent's models are sent in these conversations."""
    recorder = PromptRecorder()
    name, agent = next(iter(config.agents.items()))
    watched = replace(config, agents={name: watched_by(recorder, agent)})
    for script in scripts:
        [transcript, *_] = await Branch.start(watched, script, name).finish()
        if transcript.problem:
            raise IdentityEvalError(f"The replay of {script.id} broke off: {transcript.problem.message}")
    if not recorder.system_messages:
        raise InputError(
            "The agent sends its model no system message, so there is no prompt to edit. Put its instructions into "
            "one, or enforce the rule with `guard_middleware`."
        )
    return list(dict.fromkeys(recorder.system_messages))
