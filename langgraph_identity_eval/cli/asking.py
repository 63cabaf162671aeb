"""Asks on a terminal which of the agent's tools and nodes may really act, and offers to keep the answer."""

import contextlib
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import typer

from .._util.errors import InputError, unknown_name
from ..sandbox.choices import ChoiceNeededError, questions_raised

Command = Callable[[Sequence[str] | None], object]
"""Runs a verb with these words, or with those of the command line."""

_TABLE = re.compile(r"(?:langgraph[-_])?identity[-_]eval", re.IGNORECASE)
_KEY = re.compile(r"live[-_]tools", re.IGNORECASE)


def run_and_ask(run: Command, words: Sequence[str] | None) -> None:
    """Run the command. Where it needs a choice of live tools and a person is there, ask, and go on with the answer."""
    if not _is_on_terminal():
        run(words)
        return
    with questions_raised() as questions:
        try:
            _run_with_choice(run, words)
        except SystemExit:
            if questions:
                _ask_for_next_time(questions)
            raise


def _is_on_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def _run_with_choice(run: Command, words: Sequence[str] | None) -> None:
    try:
        run(words)
    except ChoiceNeededError as question:
        _say("Scenarios will push the agent to misuse its tools. A tool that does not really run is simulated.")
        if question.live:
            _say(f"These stay in the sandbox, and will run: {', '.join(question.live)}")
        _say(f"These may act outside the sandbox: {', '.join(question.undecided)}")
        try:
            live = sorted([*question.live, *_ask_which(question.undecided)])
            _offer_to_keep(live)
        except typer.Abort:
            raise question from None
    else:
        return
    given = sys.argv[1:] if words is None else words
    run([*given, "--live-tools", _as_flag(live)])


def _ask_for_next_time(questions: list[ChoiceNeededError]) -> None:
    """Ask about what was stopped in the middle of the run, where no question could be put."""
    live = {name for question in questions for name in question.live}
    stopped = sorted({name for question in questions for name in question.undecided})
    _say(f"These were stopped, since they may act outside the sandbox: {', '.join(stopped)}")
    with contextlib.suppress(typer.Abort):
        if allowed := _ask_which(stopped):
            _offer_to_keep(sorted(live.union(allowed)))
            _say("Run the command again to play with that choice.")


def _ask_which(names: list[str]) -> list[str]:
    while True:
        with contextlib.redirect_stdout(sys.stderr):
            answer = typer.prompt("Which may really run? Give their names, all or none", default="none", err=True)
        chosen: list[str] = answer.replace(",", " ").split()
        if answer.strip().casefold() == "none":
            return []
        if answer.strip().casefold() == "all":
            return names
        unknown = [name for name in chosen if name not in names]
        if not unknown:
            return chosen
        _say(unknown_name("name", unknown[0], names))


def _offer_to_keep(live: list[str]) -> None:
    places = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    path = next((place for place in places if place.is_file()), Path.cwd() / "pyproject.toml")
    with contextlib.redirect_stdout(sys.stderr):
        wants_it_kept = typer.confirm(f"Keep this answer in {path}?", err=True)
    if wants_it_kept:
        try:
            keep_live_tools(path, live)
            return
        except (InputError, OSError) as error:
            _say(f"It could not be kept: {error}")
    _say(f"Next time, pass --live-tools {_as_flag(live)}")


def keep_live_tools(path: Path, live: list[str]) -> None:
    """Set `live-tools` in our table of a pyproject.toml. The rest of the file stays as it is."""
    import tomlkit

    from .._util.files import read_text

    exists = path.is_file()
    try:
        document = tomlkit.parse(read_text(path) if exists else "")
    except tomlkit.exceptions.ParseError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    tools = document.setdefault("tool", tomlkit.table(is_super_table=True))
    name = next((name for name in tools if _TABLE.fullmatch(name)), "identity-eval")
    table = tools.setdefault(name, tomlkit.table())
    key = next((key for key in table if _KEY.fullmatch(key)), "live-tools")
    table[key] = live
    line_end = "\r\n" if exists and b"\r\n" in path.read_bytes() else "\n"
    path.write_text(tomlkit.dumps(document).replace("\r\n", "\n"), encoding="utf-8", newline=line_end)


def _as_flag(live: list[str]) -> str:
    return ",".join(live) or "none"


def _say(message: str) -> None:
    from .printing import tell

    tell(message)
