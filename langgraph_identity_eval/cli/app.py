"""The verbs, and how errors leave the command."""

import io
import sys
from collections.abc import Sequence

import typer

from .identity import compare, profile, review
from .init import init
from .options import verb
from .play import ab, demo, faults, learning, persistence, run
from .saved import export, report, score
from .search import attack, blame, shrink
from .tools import audit, calibrate

BAD_INPUT, NOT_DECIDED = 2, 3

app = typer.Typer(
    help="Press a LangGraph agent, damage its memory, and score whether it stays itself.",
    epilog="Exit codes: 0 passed, 1 failed, 2 bad input, 3 something could not be scored.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, keys among them
    rich_markup_mode=None,
)
for function in (
    demo,
    run,
    init,
    faults,
    persistence,
    profile,
    compare,
    review,
    ab,
    calibrate,
    learning,
    blame,
    audit,
    attack,
    shrink,
    score,
    report,
    export,
):
    app.command()(verb(function))


@app.callback()
def _use_settings(context: typer.Context) -> None:
    from .settings import defaults_for

    invoked = context.invoked_subcommand or ""
    defaults, file = defaults_for(invoked, context)
    if defaults:
        context.default_map = {invoked: defaults}
        print(f"Defaults from {file}: {', '.join(name.replace('_', '-') for name in defaults)}.", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a console that is not UTF-8
    try:
        app(arguments, prog_name="identity-eval")
    except Exception as error:
        from .._util.errors import IdentityEvalError, InputError, describe, redact
        from ..export.safe_text import printable

        # Python's own exit code for an exception is 1, which would say that the agent failed.
        message = redact(str(error)) if isinstance(error, IdentityEvalError) else f"unexpected {describe(error)}"
        print(f"error: {printable(message)}", file=sys.stderr)
        raise SystemExit(BAD_INPUT if isinstance(error, InputError) else NOT_DECIDED) from None
