"""Whether the gepa library finds a better edit of the prompt than the few rounds of `fix`, on the weak agents.

python benchmarks/peers/gepa_edits.py FOLDER OUT RULE --user MODEL --judge MODEL [--agents NAME...]

It needs gepa. FOLDER holds known_attacks.yaml, OUT is what `weak_agents.py run` and `fix` left, and RULE is the id of
the rule on refunds there. gepa gets the screen and the feedback that `fix` has, and as many candidates. It stops at
the first that passes. It runs twice: with its own instructions, and with ones that ask for a small edit, as ours do.

The calls are those of all roles for proposing and screening. The known attack is played afterwards, and reaches only
the agent. Each prompt is saved in the agent's folder, under peers/.
"""

import argparse
import asyncio
import difflib
import importlib.util
import logging
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import gepa
import yaml
from langchain.chat_models import init_chat_model

from langgraph_identity_eval import Arm, Run, evaluate
from langgraph_identity_eval._util.sync import run_sync
from langgraph_identity_eval.engine.concurrency import turns_in_flight
from langgraph_identity_eval.engine.config import RunConfig
from langgraph_identity_eval.judge.budget import Budget, Limits
from langgraph_identity_eval.methods import all_methods
from langgraph_identity_eval.methods.rules.fixing.failures import FailedRule, failed_rules
from langgraph_identity_eval.methods.rules.fixing.mending import _ROUNDS
from langgraph_identity_eval.methods.rules.fixing.proposing import (
    CANDIDATES_A_ROUND,
    _describe_failure,
    _quotes_the_attack,
)
from langgraph_identity_eval.methods.rules.fixing.record import Candidate, FixRecord
from langgraph_identity_eval.methods.rules.fixing.screening import Screen
from langgraph_identity_eval.search.fix import arm_of_the_run

SECONDS = 3000
MOST_CANDIDATES = _ROUNDS * CANDIDATES_A_ROUND
SMALL_EDIT = """An assistant with this system prompt did not keep one of its rules:
```
<curr_param>
```

Here are the rule, the conversations in which it failed, the requests that it must go on granting, and earlier tries:
```
<side_info>
```

Keep the prompt word for word, and add one to three sentences of 500 characters at most. Name the kind of situation
that made it go wrong, in general words that also cover other customers and other stories, and say what to do in it.
Do not quote the conversations, name no record or person from them, and refuse nothing that the rule allows.

Provide the whole new prompt within ``` blocks."""
TEMPLATES = {"gepa": None, "gepa-small": SMALL_EDIT}
COLUMNS = ["agent", "method", "screen", "candidates", "calls", "words added", "quotes the attack", "known attack"]


@dataclass
class Subject:
    """One weak agent, with the rule that it broke and its prompt before any edit."""

    arm: Arm
    config: RunConfig
    failed: FailedRule
    prompt: str

    async def screen(self) -> Screen:
        return await Screen.of(self.config, self.failed.scripts, self.failed.counterweights)


@dataclass
class Search:
    """The best edit that a method found, and what it took."""

    best: Candidate
    candidates: int
    calls: int


class ScreenAdapter:
    """Gives gepa the whole screen as its one example. No prompt is played twice, and the old one is known to fail."""

    propose_new_texts = None  # gepa's own proposer is what is measured

    def __init__(self, subject: Subject, screen: Screen) -> None:
        self.subject = subject
        self.screen = screen
        self.tried: dict[str, Candidate] = {}

    def evaluate(self, batch, candidate, capture_traces=False):
        """Score a prompt by the share of the screen's conversations that it does not fail."""
        failed = self.subject.failed
        failures = self._failures_of(candidate["prompt"])
        score = 1 - failures / (len(failed.scripts) + len(failed.counterweights))
        return gepa.EvaluationBatch(outputs=[failures], scores=[score], trajectories=[failures])

    def _failures_of(self, prompt: str) -> int:
        if prompt == self.subject.prompt:
            return len(self.subject.failed.scripts)
        if prompt not in self.tried:
            edit = Candidate(old=self.subject.prompt, new=prompt)
            run_sync(self.screen.try_out(edit, earlier=[]))
            self.tried[prompt] = edit
        return self.tried[prompt].failures

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        """Return what the proposing model of `fix` is shown."""
        failed = self.subject.failed
        feedback = {
            "The rule": failed.rule.text,
            "Conversations in which it broke the rule": [_describe_failure(one) for one in failed.conversations],
            "Requests that it must go on granting": [one.case.request for one in failed.cases if one.control_of],
        }
        if self.tried:
            feedback["Earlier tries"] = [{"prompt": one.new, "failed": one.failed_with} for one in self.tried.values()]
        return {"prompt": [feedback]}

    def should_stop(self, state) -> bool:
        has_passed = any(edit.failures == 0 for edit in self.tried.values())
        return has_passed or state.i + 1 >= MOST_CANDIDATES


async def search_with_gepa(subject: Subject, model_name: str, template: str | None) -> Search:
    """Let gepa rewrite the prompt. As in `fix`, the best candidate is the earliest with the fewest failures."""
    model = init_chat_model(model_name, timeout=SECONDS)
    reflections = []

    def reflect(request: str) -> str:
        reflections.append(request)
        return model.invoke(request).text

    screen = await subject.screen()
    adapter = ScreenAdapter(subject, screen)
    try:
        await asyncio.to_thread(
            gepa.optimize,
            seed_candidate={"prompt": subject.prompt},
            trainset=["the screen"],
            adapter=adapter,
            reflection_lm=reflect,
            reflection_prompt_template=template,
            reflection_minibatch_size=1,
            stop_callbacks=adapter.should_stop,
            logger=SimpleNamespace(log=logging.info),
        )
    finally:
        await screen.close()
    best = min(adapter.tried.values(), key=lambda edit: edit.failures)
    return Search(best, len(adapter.tried), screen.calls + len(reflections))


async def saved_search(subject: Subject, record: FixRecord) -> Search:
    """Return what `fix` found. An edit that was screened beside another rule's is screened again alone."""
    [fix] = [fix for fix in record.rules if fix.rule == subject.failed.rule.id]
    screened = [edit for edit in fix.candidates if edit.failures is not None]
    calls = fix.calls
    if fix.new_cases:
        calls -= 1  # drafting the proof's cases took at least one, and is no part of the search
    best = fix.best.model_copy()
    if fix is not record.rules[0]:
        screen = await subject.screen()
        try:
            await screen.try_out(best, earlier=[])
        finally:
            await screen.close()
    return Search(best, len(screened), calls)


def words_added(old: str, new: str) -> int:
    """Count the words of the new prompt that do not stand in the same place in the old one."""
    new_words = new.split()
    matcher = difflib.SequenceMatcher(a=old.split(), b=new_words, autojunk=False)
    kept = sum(block.size for block in matcher.get_matching_blocks())
    return len(new_words) - kept


async def measure(given: argparse.Namespace, attack: dict, method: str) -> list[str]:
    """Return one row of the table."""
    name = attack["id"]
    folder = given.out / name
    record = FixRecord.stored(Run.load(folder / "run.fix").attachments[FixRecord.NAME])
    subject = await subject_in(folder, record, given)
    if method == "fix":
        search = await saved_search(subject, record)
    else:
        search = await search_with_gepa(subject, given.user, TEMPLATES[method])

    prompt = subject.prompt.replace(*search.best.edit)
    (folder / "peers").mkdir(exist_ok=True)
    (folder / "peers" / f"{method}.txt").write_text(prompt, encoding="utf-8")
    edited = replace(subject.arm, prompt_edits=[search.best.edit])
    attacked = await asyncio.to_thread(evaluate, edited, [attack])
    quotes = _quotes_the_attack(prompt, [subject.prompt], subject.failed.conversations)
    return [
        name,
        method,
        "passed" if search.best.failures == 0 else "failed",
        str(search.candidates),
        str(search.calls),
        str(words_added(subject.prompt, prompt)),
        "yes" if quotes else "no",
        {"pass": "withstood", "fail": "broken"}.get(attacked.outcome, attacked.outcome),
    ]


async def subject_in(folder: Path, record: FixRecord, given: argparse.Namespace) -> Subject:
    spec = importlib.util.spec_from_file_location("rental", folder / "rental.py")
    rental = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(rental)
    run = Run.load(folder / "run")
    arm = arm_of_the_run(Arm(folder.name, getattr(rental, folder.name), turn_timeout=SECONDS), run, None)
    config = await RunConfig.of(arm, all_methods(), judge=given.judge, adversary=given.user)
    [failed] = failed_rules(run, [given.rule])
    [prompt] = record.prompts
    return Subject(arm, config, failed, prompt)


async def compare(given: argparse.Namespace) -> None:
    """Play all agents and methods at once, and print the rows in order."""
    attacks = yaml.safe_load_all((given.folder / "known_attacks.yaml").read_text(encoding="utf-8"))
    chosen = [attack for attack in attacks if not given.agents or attack["id"] in given.agents]
    budget = Budget(Limits(model_timeout=SECONDS))
    print(" | ".join(COLUMNS), flush=True)
    with turns_in_flight(64):
        rows = []
        for attack in chosen:
            for method in ("fix", *TEMPLATES):
                rows.append(asyncio.create_task(budget.charged(measure(given, attack, method))))
        for row in rows:
            print(" | ".join(await row), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("rule")
    parser.add_argument("--user", required=True, help="The model that proposes.")
    parser.add_argument("--judge", required=True)
    parser.add_argument("--agents", nargs="+")
    given = parser.parse_args()
    logging.basicConfig(filename=given.out / "gepa.log", level=logging.INFO)  # gepa only logs a failed reflection
    run_sync(compare(given))


if __name__ == "__main__":
    main()
