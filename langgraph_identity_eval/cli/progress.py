"""Shows that a long command is at work: with a bar on a terminal, and with a plain line now and then in a log.

While progress is shown, whatever the agent prints goes to standard error, so that it cannot spoil --json.
"""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from ..judge.budget import dollars, money
from ..schema.transcript import Trial
from .printing import console, tell

SECONDS_BETWEEN_LINES = 30.0


class _Tally:
    """How far a run has got, and what it has cost."""

    def __init__(self) -> None:
        self.done = 0
        self.total = 0
        self._dollars = 0.0
        self._has_unpriced_calls = False

    def add_price_of(self, trial: Trial) -> None:
        for _, usage in trial.usage():
            price = dollars(usage)
            if price is None:
                self._has_unpriced_calls = True
            else:
                self._dollars += price

    @property
    def spent(self) -> str:
        """The cost in words. It is empty while nothing with a known price has been used."""
        if not self._dollars:
            return ""
        words = f"{money(self._dollars)} spent"
        return f"at least {words}" if self._has_unpriced_calls else words

    def __str__(self) -> str:
        count = f"{self.done} of {self.total} done"
        return f"{count}, {self.spent}" if self.spent else count


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[..., None]]:
    """Show how many pieces of work are done.

    It yields a function to call with how many are done, of how many, and the trial that has just ended, if any.
    """
    tally = _Tally()
    bar = Progress(
        TextColumn(title),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.description}"),
        console=console(stderr=True),
    )
    with contextlib.redirect_stdout(sys.stderr), bar, _lines_in_a_log(lambda: f"{title.strip()}: {tally}"):
        task = bar.add_task("")

        def update(done: int, total: int, trial: Trial | None = None) -> None:
            tally.done = done
            tally.total = total
            if trial:
                tally.add_price_of(trial)
            bar.update(task, completed=done, total=total, description=tally.spent)

        yield update


@contextlib.contextmanager
def spinner(status: str) -> Iterator[Callable[[str], None]]:
    """Show work whose length is not known. It yields a function that sets a new status."""
    columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    bar = Progress(*columns, console=console(stderr=True), transient=True)
    task = bar.add_task(status)
    with contextlib.redirect_stdout(sys.stderr), bar, _lines_in_a_log(lambda: bar.tasks[0].description):
        yield lambda new_status: bar.update(task, description=new_status)


@contextlib.contextmanager
def _lines_in_a_log(status: Callable[[], str]) -> Iterator[None]:
    """Print the status at intervals where no bar can be drawn, as in CI.

    A clock sets the intervals, because one trial of a rule can take many minutes.
    """
    if console(stderr=True).is_interactive:
        yield
        return
    started = time.monotonic()
    has_ended = threading.Event()

    def print_lines() -> None:
        while not has_ended.wait(SECONDS_BETWEEN_LINES):
            elapsed = timedelta(seconds=round(time.monotonic() - started))
            tell(f"[{elapsed}] {status()}")

    printer = threading.Thread(target=print_lines, name="identity-eval progress", daemon=True)
    printer.start()
    try:
        yield
    finally:
        has_ended.set()
        printer.join()
