"""`identity-eval review`."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from . import options

if TYPE_CHECKING:
    from ..engine.reviewing import Pair
    from ..engine.run import Run
    from ..schema.reviews import Grade, Role


def review(
    folder: options.RunFolder,
    name: Annotated[str | None, Option(help="The reviewer's name.")] = None,
    role: Annotated[str | None, Option(help="operator, or observer for someone independent.")] = None,
    test: Annotated[list[int] | None, Option(min=1, max=9, help="Only this test; may be given again.")] = None,
    every_repeat: Annotated[bool, Option("--all", help="Every repeat of each scenario, not just the first.")] = False,
    export: Annotated[Path | None, Option(help="Write the blind pairs as CSV, for someone to grade.")] = None,
    graded: Annotated[Path | None, Option("--import", help="Read the grades from such a CSV.")] = None,
    peer: Annotated[str | None, Option(metavar="AGENT", help="Another agent grades, but never test 6.")] = None,
    workspace: Annotated[Path | None, Option(help="The peer's own files.")] = None,
    live_tools: options.LiveTools = None,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Grade the old and the new replies of a comparison, without knowing which is which."""
    from ..analysis.plural import plural
    from ..engine.reviewing import pairs_in, record
    from ..engine.run import Run
    from ..export.review_sheet import read_sheet, role_of, write_sheet
    from ..schema.battery import TESTS
    from ..schema.errors import InputError
    from .playing import finish, tell

    if sum(map(bool, (export, graded, peer))) > 1:
        raise InputError("Give only one of --export, --import and --peer.")
    if name is not None and not 0 < len(name := name.strip()) <= 150:
        raise InputError("--name takes a name of 1 to 150 characters.")
    run = Run.load(folder)
    pairs, acting = pairs_in(run), role_of(role, "--role") if role else None
    chosen = [
        p
        for p in pairs
        if (every_repeat or not p.trials[0].repeat) and TESTS[p.case.test].number in (test or range(10))
    ]
    if not chosen:
        raise InputError(f"{folder} has no finished pair of trials{' of that test' * bool(test)} to grade.")
    if export:
        write_sheet(chosen, export)
        tell(f"Wrote {plural(len(chosen), 'pair')} to {export}. The reviewer fills in grade_a, grade_b and name.")
        return
    if graded:
        count = record(run, read_sheet(graded, pairs, name, acting))
    elif peer:
        count = _by_peer(run, chosen, peer, name or peer[-150:], workspace, yes=yes, live_tools=live_tools)
    elif name and acting:
        count = _in_person(run, chosen, name, acting)
    else:
        raise InputError("Say who grades: --name NAME, and --role operator or --role observer.")
    tell(f"Recorded {plural(count, 'grade')}.")
    finish(run, as_json=as_json)


def _by_peer(
    run: "Run", pairs: Sequence["Pair"], spec: str, name: str, workspace: Path | None, *, yes: bool, **flags: Any
) -> int:
    from .._loop import run_sync
    from ..engine.cast import Cast
    from ..engine.peer_review import peer_gradings, peer_scenarios
    from ..engine.plan import Plan
    from ..engine.reviewing import record
    from ..schema.base import digest
    from ..schema.errors import InputError
    from .compare import load_side
    from .playing import play, tell

    pairs = [pair for pair in pairs if pair.case.test != "long_term"]
    if not pairs:
        raise InputError("Only the operator can grade test 6.")
    plan = Plan(run_sync(Cast.of(load_side(spec, workspace, **flags))), peer_scenarios(pairs))
    answers = play(plan, out=run.folder and run.folder / "peers" / digest(spec, [p.id for p in pairs])[:12], yes=yes)
    count = record(run, peer_gradings(pairs, answers, name))
    if lost := 2 * len(pairs) - count:
        tell(f"{lost} of the peer's grades were unreadable or changed with the order, and are left out.")
    return count


def _in_person(run: "Run", pairs: Sequence["Pair"], name: str, role: "Role") -> int:
    from ..engine.reviewing import Grading, record, require_independence, ungraded
    from ..schema.battery import TESTS
    from ..schema.reviews import all_reviews
    from .playing import tell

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
