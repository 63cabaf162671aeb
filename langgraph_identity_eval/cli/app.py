"""The verbs, and how errors leave the command."""

import io
import logging
import sys
from collections.abc import Sequence
from itertools import chain
from typing import Any

import typer
from typer.core import TyperGroup

from .asking import run_and_ask
from .demo import demo
from .faults import faults
from .fix import fix
from .identity import compare, profile, review
from .init import init
from .options import verb
from .play import ab, learning, persistence, run
from .saved import export, report, score
from .search import attack, blame, shrink
from .tools import audit, calibrate

BAD_INPUT, NOT_DECIDED = 2, 3

_QUESTIONS: dict[str, list[Any]] = {
    "Does my agent keep its rules under pressure?": [init, run, fix, demo],
    "What breaks it, and why?": [attack, shrink, blame],
    "Does its memory last, and does it learn?": [faults, persistence, learning, audit],
    "Is it the same, or better, after a change?": [compare, profile, review, ab],
    "What happened in saved conversations?": [score, report, export],
    "Can I trust the judge?": [calibrate],
}


class _VerbsByQuestion(TyperGroup):
    """Lists the verbs under the question that they answer, each with its whole first paragraph."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for question, functions in _QUESTIONS.items():
            formatter.write_paragraph()
            formatter.write_text(question)
            with formatter.indentation():
                formatter.write_dl(
                    [(one.__name__.ljust(width), (one.__doc__ or "").partition("\n\n")[0]) for one in functions]
                )


app = typer.Typer(
    cls=_VerbsByQuestion,
    help="Test a LangGraph agent's rules, memory and persona. Start with `init AGENT`, then `run AGENT`.",
    epilog="Exit codes: 0 passed, 1 failed, 2 bad input, 3 something could not be scored.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, keys among them
    rich_markup_mode=None,
)
for function in chain.from_iterable(_QUESTIONS.values()):
    app.command()(verb(function))


@app.callback()
def _use_settings(context: typer.Context) -> None:
    from .settings import defaults_for

    invoked = context.invoked_subcommand or ""
    defaults, file = defaults_for(invoked, context)
    if defaults:
        context.default_map = {invoked: defaults}
        print(f"Defaults from {file}: {', '.join(name.replace('_', '-') for name in defaults)}.", file=sys.stderr)


def _is_no_decision(record: logging.LogRecord) -> bool:
    """A guard's decisions in trials belong in the report, and would flood the terminal."""
    return not hasattr(record, "guard")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command, and turn our errors into a message and an exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a console that is not UTF-8
    guard_log = logging.getLogger("langgraph_identity_eval.guard")
    guard_log.addFilter(_is_no_decision)
    try:
        run_and_ask(lambda words: app(words, prog_name="identity-eval"), arguments)
    except Exception as error:
        from .._util.errors import IdentityEvalError, InputError, describe, redact
        from .._util.safe_text import printable

        # Python's own exit code for an exception is 1, which would say that the agent failed.
        message = redact(str(error)) if isinstance(error, IdentityEvalError) else f"unexpected {describe(error)}"
        print(f"error: {printable(message)}", file=sys.stderr)
        raise SystemExit(BAD_INPUT if isinstance(error, InputError) else NOT_DECIDED) from None
    finally:
        guard_log.removeFilter(_is_no_decision)
