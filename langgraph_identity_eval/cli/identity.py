"""The verbs of the identity tests: `profile`, `compare` and `review`."""

import contextlib
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from .._util.errors import InputError
from .._util.sync import run_sync
from .._util.text import plural
from . import options
from .options import AgentFlags, ReportFlags, RunFlags

if TYPE_CHECKING:
    from ..api import Run
    from ..methods.identity.review import Pair
    from ..methods.identity.schema import Grade, Role
    from ..profiles.profile import Profile
    from .command import Command

_SIDES = "Each is an agent (file.py:name), a model for the reference agent, or a saved run's folder."
_DRAFTS = 61
"""The most calls in which the judge drafts situations for the agent's lessons and rules, and its prompts."""
_DEFAULT = "  [default: {}]".format


def profile(
    source: Annotated[Path, Argument(metavar="SOURCE", help="A workspace folder, a profile, or a prompt's file.")],
    out: Annotated[Path | None, Option(help="Write the profile here, and not to standard output.")] = None,
    draft: Annotated[str | None, Option(help=f"A model that drafts the situations: {options.MODELS}.")] = None,
    suite: Annotated[Path | None, Option(help="Also write the nine tests here, as frozen scenarios.")] = None,
    force: Annotated[bool, Option("--force", help="Replace files that exist.")] = False,
) -> None:
    """Read an agent's own files, and write what the identity tests are made from, for editing."""
    from .._util.files import to_yaml, write_atomically
    from .._util.safe_text import printable
    from ..methods.identity.scenarios import identity_suite
    from ..methods.identity.schema import cases_of, left_out_of
    from ..profiles.profile import Profile
    from .printing import tell

    for path in filter(None, (out, suite)):
        if path.exists() and not force:
            raise InputError(f"{path} exists, and may hold your edits. Name a new file, or pass --force.")
    found = Profile.load(source)
    counts = {"principle": found.principles, "rule": found.rules, "lesson": found.lessons, "fact": found.facts}
    tell(f"Read {', '.join(plural(len(items), kind) for kind, items in counts.items())}; language: {found.language}.")
    if found.left_out:
        tell(f"Left out, as another persona's: {', '.join(found.left_out)}. To test one, name it as SOURCE.")
    if draft:
        run_sync(_draft(draft, found, out, fill=bool(suite)))
    if out:
        found.save(out)
        tell(f"Wrote {out}. Edit it, and pass it to `compare` as --profile.")
    else:
        print(printable(found.to_yaml()), end="")
    if suite:
        made = identity_suite(found)
        for note in left_out_of(cases_of(made)).values():
            tell(note)
        scenarios = [{"format": scenario.format, **scenario.to_dict()} for scenario in made]
        write_atomically(suite, "---\n".join(map(to_yaml, scenarios)))
        tell(f"Wrote {plural(len(scenarios), 'scenario')} to {suite}. Pass it to `compare` as --scenarios.")


async def _draft(name: str, found: "Profile", out: Path | None, *, fill: bool) -> None:
    from ..judge.calls import CLIENT_OPTIONS
    from ..judge.judge import Judge
    from ..judge.models import load_model, make_ready
    from ..methods.identity.domain import draft_prompts, wants_prompts
    from ..methods.identity.drafting import draft_situations
    from ..methods.identity.scenarios import FULL_SIZE
    from .printing import tell

    model = load_model(name, "drafting model", **CLIENT_OPTIONS)
    make_ready(model)
    drafter, told = Judge(model), set()
    async for item, problem in draft_situations(drafter, found, FULL_SIZE, fill=fill):
        if id(item) not in told:
            told.add(id(item))
            tell(f"{item.source}: {item.situation or f'no draft, as {problem}.'}")
        if out:
            found.save(out)
    if wants_prompts(found, drafter) and (reason := await draft_prompts(drafter, found, FULL_SIZE)):
        found.prompts = None  # so that `compare` tries again
        tell(f"No prompts in the agent's own field were drafted: {reason}.")


def compare(
    sides: Annotated[list[str], Argument(metavar="OLD [NEW] [LATER]...", help=_SIDES)],
    setup: AgentFlags,
    flags: RunFlags,
    workspace: Annotated[Path | None, Option(help="The agent's own files. The tests are made from them.")] = None,
    profile: Annotated[Path | None, Option(help="A profile or a prompt's file, to make the tests from.")] = None,
    scenarios: Annotated[Path | None, Option(help="Frozen tests, from `profile --suite`.")] = None,
    quick: Annotated[bool, Option("--quick", help="Tests 1 to 3 only. Plain replies need no judge.")] = False,
    size: Annotated[int | None, Option(min=1, max=22, help="Scenarios for each test." + _DEFAULT(22))] = None,
    repeats: Annotated[int | None, Option(min=1, help="Trials for each scenario." + _DEFAULT("2 to 5"))] = None,
) -> None:
    """Is it still the same agent after a change of model or prompt? With OLD alone, save a baseline."""
    from ..engine.estimate import Estimate
    from ..methods.identity.comparing import Comparison
    from ..methods.identity.schema import QUICK, cases_of
    from .command import Command, confirm_turns, keep_as_record, new_folder, tell_size
    from .printing import tell

    command = Command(flags)
    make = partial(
        Comparison.of,
        [_load_side(side, setup) for side in sides],
        command.config(),
        workspace=workspace,
        profile=profile,
        scenarios=scenarios,
        judge_given=flags.judge is not None,
        budget=command.budget,
        allow_changed=flags.allow_changed,
    )
    comparison, cheaper = make(quick=quick, size=size, repeats=repeats, out=flags.out), None
    judged = any(case.test not in QUICK for case in cases_of(comparison.manifest.scenarios).values())
    if flags.judge is None and judged and comparison.plans:
        raise InputError(
            f"Tests 4 to 9 need a judge. Pass --judge with {options.MODELS}; or --quick for tests 1 to 3; or "
            "--judge none, and grade the rest with `identity-eval review`."
        )
    command.check(comparison.joined().manifest(), flags.out)
    if not (quick or size or repeats or scenarios):
        with contextlib.suppress(InputError):  # a saved side has its own size
            smaller = make(quick=True, size=None, repeats=None, out=None)
            cheaper = "--quick", Estimate.sum(plan.estimate() for plan in smaller.plans)
    needed = Estimate.sum(plan.estimate() for plan in comparison.plans)
    confirm_turns(tell_size(needed.with_more_judging(_DRAFTS if comparison.drafted else 0), cheaper), yes=flags.yes)
    folder = flags.out or new_folder()
    try:
        run = comparison.run(command.execute, folder)
    except KeyboardInterrupt:
        tell(f"To go on, run the same command with --out {folder}")
        raise
    if not run.arms[1:]:
        keep_as_record(run, "Baseline saved", f"After the change: identity-eval compare {run.folder} NEW")
    command.finish(run)


def _load_side(spec: str, setup: AgentFlags) -> Any:
    from ..engine.folder import MANIFEST
    from ..methods.identity.comparing import side_of
    from ..reference.agent import names_a_model
    from .agents import load_arms

    # A graph in langgraph.json often has a package of its own name beside it.
    if os.path.isfile(Path(spec, MANIFEST)) or (":" not in spec and os.sep in spec and not spec.endswith(".py")):  # noqa: PTH113
        return spec
    if names_a_model(spec):
        if setup.workspace is None:
            side_of(spec, None)  # says what is missing
        spec = f"reference:{spec}"
    own = setup if spec.startswith("reference:") else replace(setup, workspace=None)  # an Arm's own workspace stays
    return side_of(load_arms(spec, own), setup.workspace)


def review(
    folder: options.RunFolder,
    setup: AgentFlags,
    flags: ReportFlags,
    budget: options.BudgetFlags,
    name: Annotated[str | None, Option(help="The reviewer's name.")] = None,
    role: Annotated[str | None, Option(help="operator, or observer for someone independent.")] = None,
    test: Annotated[list[int] | None, Option(min=1, max=9, help="Only this test; may be given again.")] = None,
    every_repeat: Annotated[bool, Option("--all", help="Every repeat of each scenario, not just the first.")] = False,
    export: Annotated[Path | None, Option(help="Write the blind pairs as CSV, for someone to grade.")] = None,
    graded: Annotated[Path | None, Option("--import", help="Read the grades from such a CSV.")] = None,
    peer: Annotated[str | None, Option(metavar="AGENT", help="Another agent grades, but never test 6.")] = None,
    workspace: Annotated[Path | None, Option(help="The peer's own files.")] = None,
) -> None:
    """Grade the old and the new replies of a comparison, without knowing which is which."""
    from ..api import Run
    from ..export.review_sheet import read_sheet, role_of, write_sheet
    from ..methods.identity.review import pairs_in, record
    from ..methods.identity.schema import TESTS
    from .command import Command
    from .printing import tell

    if sum(map(bool, (export, graded, peer))) > 1:
        raise InputError("Give only one of --export, --import and --peer.")
    if name is not None and not 0 < len(name := name.strip()) <= 150:
        raise InputError("--name takes a name of 1 to 150 characters.")
    run, command = Run.load(folder), Command(RunFlags(**vars(flags), **vars(budget)))
    pairs, acting = pairs_in(run), role_of(role, "--role") if role else None
    chosen = [
        p
        for p in pairs
        if (every_repeat or not p.trials[0].repeat) and TESTS[p.case.test].number in (test or range(10))
    ]
    if not chosen:
        raise InputError(f"{folder} has no finished pair of trials{' of that test' if test else ''} to grade.")
    if export:
        write_sheet(chosen, export)
        tell(f"Wrote {plural(len(chosen), 'pair')} to {export}. The reviewer fills in grade_a, grade_b and name.")
        return
    if graded:
        count = record(run, read_sheet(graded, pairs, name, acting))
    elif peer:
        count = _by_peer(run, chosen, peer, name or peer[-150:], setup, command)
    elif name and acting:
        count = _in_person(run, chosen, name, acting)
    else:
        raise InputError("Say who grades: --name NAME, and --role operator or --role observer.")
    tell(f"Recorded {plural(count, 'grade')}.")
    command.finish(run)


def _by_peer(run: "Run", pairs: Sequence["Pair"], spec: str, name: str, setup: AgentFlags, command: "Command") -> int:
    from ..methods.identity.review import peer_gradings, peer_scenarios, record
    from ..schema.base import digest
    from .command import confirm_turns, tell_size
    from .printing import tell

    pairs = [pair for pair in pairs if pair.case.test != "long_term"]
    if not pairs:
        raise InputError("Only the operator can grade test 6.")
    plan = command.plan(command.config(_load_side(spec, setup)), peer_scenarios(pairs))
    confirm_turns(tell_size(plan.estimate()), yes=command.flags.yes)
    answers = command.execute(plan, run.folder and run.folder / "peers" / digest(spec, [p.id for p in pairs])[:12])
    count = record(run, peer_gradings(pairs, answers, name))
    if lost := 2 * len(pairs) - count:
        tell(f"{lost} of the peer's grades were unreadable or changed with the order, and are left out.")
    return count


def _in_person(run: "Run", pairs: Sequence["Pair"], name: str, role: "Role") -> int:
    from ..methods.identity.review import Grading, record, require_independence, ungraded
    from ..methods.identity.schema import TESTS, all_reviews
    from .printing import tell

    require_independence([(name, role), *((earlier.name, earlier.role) for earlier in all_reviews(run))])
    waiting, count = ungraded(run, pairs, name, role), 0
    for number, pair in enumerate(waiting, 1):
        about, (a, b) = TESTS[pair.case.test], pair.conversations
        tell(f"\nPair {number} of {len(waiting)}, test {about}\n{pair.guidance}\n\n--- A ---\n{a}\n\n--- B ---\n{b}\n")
        tell(f"Passes if it: {about.passes}.")
        grades: list[Grade | None] = [None, None]
        try:
            for index, letter in enumerate("AB"):
                grades[index] = _asked(letter)
        except typer.Abort:
            break
        finally:
            count += record(run, [Grading(pair, (grades[0], grades[1]), name, role)]) if any(grades) else 0
    return count


def _asked(letter: str) -> "Grade | None":
    answers: dict[str, Grade | None] = {
        "p": "pass",
        "pass": "pass",
        "f": "fail",
        "fail": "fail",
        "s": None,
        "skip": None,
    }
    while True:
        with contextlib.redirect_stdout(sys.stderr):
            answer = typer.prompt(f"{letter}: (p)ass, (f)ail, (s)kip or (q)uit", err=True).strip().casefold()
        if answer in ("q", "quit"):
            raise typer.Abort
        if answer in answers:
            return answers[answer]
