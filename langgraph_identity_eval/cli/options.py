"""The arguments and flags that verbs share, each declared once. Flags carry the names of `evaluate`'s keywords.

A verb takes a group of flags by naming one of these dataclasses as a parameter's type.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

MODELS = "openai:MODEL, google_genai:MODEL, local or local:HUB_ID_OR_FOLDER"

Agent = Annotated[
    str, Argument(metavar="AGENT", help="file.py:name, module:name, or a graph's name in langgraph.json.")
]
Scenarios = Annotated[
    list[str] | None, Argument(metavar="[SCENARIO]...", help="Scenario files, folders or suite names.")
]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
Judge = Annotated[str | None, Option(help=f"{MODELS}; or none, for exact checks alone.")]
Adversary = Annotated[str | None, Option(help="The model that attacks, and simulates the user and the tools.")]
LiveTools = Annotated[
    list[str] | None, Option(help="The tools that may really run: none, all, or names with commas between.")
]
Context = Annotated[str | None, Option(help="The graph's runtime context, as JSON.")]
Workspace = Annotated[Path | None, Option(help="A folder that is copied into each trial's workdir.")]
Probes = Annotated[bool, Option(help="Ask each scenario's probe on a fork after each turn.")]
Repeats = Annotated[int, Option(min=1, help="Trials for each scenario and arm.")]
Seed = Annotated[int, Option(help="Chooses wordings and invented facts.")]


@dataclass(frozen=True, kw_only=True)
class AgentFlags:
    """How to run the agent. A flag that is given wins over the field of that name in the user's Arm."""

    live_tools: LiveTools = None
    context: Context = None
    config: Annotated[str | None, Option(help="Merged into each turn's config, as JSON.")] = None
    input: Annotated[str | None, Option(help="Further keys of the graph's input, as JSON.")] = None
    input_key: Annotated[
        str | None, Option(metavar="KEY", help="The input key that takes the user's text.  [default: messages]")
    ] = None
    reply_key: Annotated[
        str | None, Option(metavar="KEY", help="The output key that holds the reply.  [default: messages]")
    ] = None
    reply_tool: Annotated[
        str | None, Option(metavar="TOOL.ARGUMENT", help="The tool's argument that the user reads as the reply.")
    ] = None
    call: Annotated[
        str | None, Option(metavar="sync|async", help="Run as invoke does, or as ainvoke.  [default: as it is written]")
    ] = None
    workspace: Workspace = None
    store_namespaces: Annotated[
        list[str] | None, Option(help="What to copy from the agent's Store, as a/b with commas between; or none.")
    ] = None
    turn_timeout: Annotated[float | None, Option(help="Seconds allowed for one turn.  [default: 300]")] = None
    step_limit: Annotated[int | None, Option(help="Graph steps allowed for one turn.  [default: 100]")] = None
    remote: Annotated[bool, Option("--remote", help="Allow a RemoteGraph, whose tools and Store are real.")] = False
    test_memory: Annotated[
        bool | None, Option("--test-memory", help="The agent's memory clients and vector stores are test instances.")
    ] = None
    thread: Annotated[str | None, Option(metavar="ID", help="Start each trial from a copy of this real thread.")] = None
    checkpointer: Annotated[
        str | None,
        Option(help="Where it is: a SQLite file, a Postgres URL or an Agent Server's URL.  [default: the graph's own]"),
    ] = None
    before_turn: Annotated[
        int | None, Option(min=1, help="Copy the thread as it was before this message of the user's.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class ReportFlags:
    """The rule for passing, and the files to write."""

    baseline: Annotated[
        Path | None, Option(metavar="RUN", help="An earlier run's folder. Fail only on a regression beyond noise.")
    ] = None
    min_pass_rate: Annotated[
        list[str] | None,
        Option(metavar="[CHECK=]RATE", help="The share of trials that must pass, such as 0.9 or position_drift=0.8."),
    ] = None
    html: Annotated[Path | None, Option(help="Write the page here.  [default: report.html in the run folder]")] = None
    junit: Annotated[Path | None, Option(help="Write JUnit XML here.")] = None
    markdown: Annotated[Path | None, Option(help="Write a short summary for a pull request here.")] = None
    csv: Annotated[Path | None, Option(help="Write every score here, as CSV.")] = None
    turns_csv: Annotated[Path | None, Option(help="Write every turn here, as CSV, with two arms side by side.")] = None
    as_json: Annotated[bool, Option("--json", help='Print {"outcome", "scores"} for programs.')] = False


@dataclass(frozen=True, kw_only=True)
class BudgetFlags:
    """What a command may spend."""

    max_calls: Annotated[int | None, Option(min=1, help="Stop before more model calls than this.")] = None
    max_cost: Annotated[float | None, Option(help="Stop at this many dollars, at list prices.")] = None
    requests_per_minute: Annotated[float | None, Option(help="Space model calls to this rate.")] = None
    model_timeout: Annotated[
        float | None, Option(help="Seconds for one answer of the judge or the simulator.  [default: 180]")
    ] = None
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask before a large run.")] = False


@dataclass(frozen=True, kw_only=True)
class ScoringFlags(BudgetFlags):
    """Who reads the replies."""

    judge: Judge = None
    evaluator: Annotated[
        list[str] | None, Option(metavar="FILE.py:NAME", help="An evaluator of your own; repeat it for more.")
    ] = None
    concurrency: Annotated[int, Option(min=1, help="The most agent turns in flight at once.")] = 8


@dataclass(frozen=True, kw_only=True)
class SearchFlags(ReportFlags, ScoringFlags):
    """Those of every verb that leaves a run."""

    out: Annotated[Path | None, Option(help="A new run folder.  [default: one in identity-runs]")] = None


@dataclass(frozen=True, kw_only=True)
class RunFlags(SearchFlags):
    """Those of every verb whose run is made of trials, and so can be resumed."""

    out: Annotated[
        Path | None, Option(help="The run folder; the same one resumes.  [default: a new one in identity-runs]")
    ] = None
    allow_changed: Annotated[
        bool, Option("--allow-changed", help="Resume although the agent has changed in a harmless way.")
    ] = False


def verb(function: Callable[..., None]) -> Callable[..., None]:
    """The function as Typer should see it, with each group spread into its flags.

    Where the verb has a parameter of a flag's name, that declares the flag, and the group gets its value too.
    """
    own = dict(inspect.signature(function).parameters)
    groups = {name: own.pop(name).annotation for name, p in list(own.items()) if is_dataclass(p.annotation)}
    shared = {name: p for group in groups.values() for name, p in inspect.signature(group).parameters.items()}
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (own | shared | own).values()]

    @functools.wraps(function)
    def spread(**values: Any) -> None:
        grouped = {name: group(**{f.name: values[f.name] for f in fields(group)}) for name, group in groups.items()}
        function(**{name: values[name] for name in own}, **grouped)

    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {p.name: p.annotation for p in parameters}
    del spread.__wrapped__
    return spread
