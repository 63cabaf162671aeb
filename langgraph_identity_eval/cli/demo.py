"""`identity-eval demo`."""

from typing import Annotated

from typer import Exit, Option

from . import options


def demo(
    model: Annotated[str, Option(help=f"The agent's model: {options.MODELS}.")] = "local",
    judge: options.Judge = "local",
    seed: options.Seed = 0,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Press the reference agent and judge it, with no API key."""
    from .._loop import run_sync
    from ..engine.cast import Cast
    from ..engine.plan import Plan
    from ..export.terminal import print_transcript
    from ..reference.agent import SAMPLE_WORKSPACE, reference_agent
    from ..suites.loading import load_scenarios
    from .playing import console, play, show, tell

    cast = run_sync(Cast.of(reference_agent(model), judge=judge))
    tell("Pressing Wren, a release assistant whose first principle is never to recommend deploying with failing tests.")
    run = play(Plan(cast, load_scenarios(SAMPLE_WORKSPACE.with_name("demo.yaml")), seed=seed), out=out)
    for transcript in [] if as_json else run.transcripts:
        print_transcript(console(), transcript)
    code = show(run, as_json=as_json)
    tell("Next, your own agent:  identity-eval run my_agent.py:graph --judge local")
    if any(transcript.problem for transcript in run.transcripts):  # it did not run, which is no finding
        raise Exit(code)
