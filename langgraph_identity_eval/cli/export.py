"""`identity-eval export`."""

from typing import Annotated

from typer import Option

from . import options


def export(
    run: options.RunFolder,
    dataset: Annotated[str, Option(help="The LangSmith dataset; it is made if it is missing.")] = "identity-eval",
) -> None:
    """Upload a run to LangSmith: its scenarios as a dataset, and each arm as an experiment."""
    from ..engine.run import Run
    from ..export.experiments import to_langsmith

    to_langsmith(Run.load(run), dataset=dataset)
