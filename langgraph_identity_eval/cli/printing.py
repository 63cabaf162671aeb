"""How the command prints. The result goes to standard output, and everything else to standard error."""

from rich.console import Console

from .._util.safe_text import printable


def console(*, stderr: bool = False) -> Console:
    """Return a console that prints text as it is, with no markup."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def tell(message: str) -> None:
    """Print on standard error, which leaves standard output to the result."""
    console(stderr=True).print(printable(message), soft_wrap=True)
