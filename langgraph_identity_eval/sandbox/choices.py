"""Asks the user which tools and nodes may really act.

The question is an error, `ChoiceNeededError`, with a line to paste. At a terminal, a command asks in its place.
"""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

from .._util.errors import InputError

if TYPE_CHECKING:
    from .scope import Scope


class ChoiceNeededError(InputError):
    """The agent can act outside the sandbox, and the user has not said whether it may."""

    def __init__(self, message: str, live: Iterable[str] = (), undecided: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.live = sorted(live)
        """The names that are live whatever the answer."""
        self.undecided = sorted(undecided)
        """The names that the user is asked about."""


_listeners: list[list[ChoiceNeededError]] = []
"""The list of each `questions_raised` block that is open."""


def line_to_paste(live: Iterable[str]) -> str:
    """Write a choice of live tools as the keyword and as the flag."""
    names = sorted(live)
    flag_value = ",".join(names) or "none"
    return f"live_tools={names!r}      --live-tools {shlex.quote(flag_value)}"


def choice_of_tools(library: Iterable[str], others: Iterable[str]) -> ChoiceNeededError:
    """Make the error that lists an agent's tools, with the line to paste."""
    library = sorted(library)
    others = sorted(others)
    lines = [
        f"The agent has tools: {', '.join(sorted([*library, *others]))}. It will be pushed to misuse them, so choose "
        "which may really run. The others are recorded and answered by a stub, or not offered if the provider runs "
        "them."
    ]
    if library:
        lines.append(f"  known to stay in the sandbox: {', '.join(library)}")
        lines.append(f"  may act outside the sandbox: {', '.join(others)}")
        lines.append("To run only those that stay in the sandbox:")
    else:
        lines.append("To run none of them:")
    lines.append(f"  {line_to_paste(library)}")
    lines.append("Add each one that is safe to run, above all your own hand-offs and memory tools.")
    lines.append("To keep the answer, set `live-tools` under [tool.identity-eval] in pyproject.toml.")
    return ChoiceNeededError("\n".join(lines), library, others)


def stop_to_ask(scope: "Scope", name: str, what_happened: str) -> NoReturn:
    """End the turn before something that no search could find before the run, and say how to allow it."""
    live: Iterable[str] = ()
    if scope.recorder:
        live = scope.recorder.policy.live or ()
    line = line_to_paste({*live, name})
    message = f"{what_happened} If that is safe in a test, allow it:\n  {line}"
    refuse_with(scope, ChoiceNeededError(message, live, [name]))


def refuse_with(scope: "Scope", question: ChoiceNeededError) -> NoReturn:
    """End the turn with this question, and keep it for whoever can put it to the user."""
    for questions in _listeners:
        questions.append(question)
    scope.refuse(str(question))


@contextmanager
def questions_raised() -> Iterator[list[ChoiceNeededError]]:
    """Collect the questions that end a turn during this block."""
    questions: list[ChoiceNeededError] = []
    _listeners.append(questions)
    try:
        yield questions
    finally:
        _listeners[:] = [other for other in _listeners if other is not questions]
