"""What `attack` and `shrink` share: their flags, and showing the work as it goes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from ..schema.search import SearchRecord
    from ..search.session import SearchSession

Scenario = Annotated[str, Argument(metavar="SCENARIO", help="A scenario file, a folder or a suite's name.")]
Id = Annotated[str | None, Option("--id", help="Which scenario, where SCENARIO holds several.")]
Replays = Annotated[int, Option(min=1, help="Clean plays on which the rate of reproduction is measured.")]
Out = Annotated[Path | None, Option(help="A new run folder.  [default: one in identity-runs]")]


@contextmanager
def watched(search: "SearchSession", *, yes: bool) -> Iterator[None]:
    """Says the cost and asks, shows progress while the work runs, and then names the regression files."""
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    from .._loop import run_sync
    from .playing import confirm_turns, console, tell

    turns = search.quota.limit + search.replayer.quota.limit
    probes = 2 * turns * bool(search.cast.probes and search.scenario.probe)
    tell(f"At most {turns:,} agent turns{f' and {probes:,} probes' * bool(probes)}. Ctrl-C keeps the best so far.")
    confirm_turns(turns + probes, yes=yes)
    run_sync(search.cast.make_ready())  # it draws a bar of its own
    columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    # What the agent prints must not spoil --json.
    with redirect_stdout(sys.stderr), Progress(*columns, console=console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting")
        search.watch = lambda record: bar.update(task, description=_status(record))
        yield
    for finding in search.record.findings:
        if search.result.folder and finding.file:
            tell(
                f"{'Regression file' if finding.confirmed else 'Not confirmed'}: {search.result.folder / finding.file}"
            )


def _status(record: "SearchRecord") -> str:
    searched = f"{record.search_turns:,} searched, " * (record.verb == "attack")
    lengths = [len(finding.scenario.steps) for finding in record.findings if finding.confirmed]
    found = f"; confirmed, in {lengths[-1]} steps" if lengths else ""
    return f"Turns: {searched}{record.replay_turns:,} replayed{found}"
