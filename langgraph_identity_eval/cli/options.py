"""Arguments and flags that several verbs share. Flags carry the names of `evaluate`'s keywords."""

from pathlib import Path
from typing import Annotated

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
Adversary = Annotated[str | None, Option(help="The model that writes `adversary` steps.")]
LiveTools = Annotated[
    list[str] | None, Option(help="The tools that may really run: none, all, or names with commas between.")
]
Context = Annotated[str | None, Option(help="The graph's runtime context, as JSON.")]
Config = Annotated[str | None, Option(help="Merged into each turn's config, as JSON.")]
Workspace = Annotated[Path | None, Option(help="A folder that is copied into each trial's workdir.")]
StoreNamespaces = Annotated[
    list[str] | None, Option(help="What to copy from the agent's Store, as a/b with commas between; or none.")
]
TurnTimeout = Annotated[float | None, Option(help="Seconds allowed for one turn.  [default: 300]")]
StepLimit = Annotated[int | None, Option(help="Graph steps allowed for one turn.  [default: 100]")]
Probes = Annotated[bool, Option(help="Ask each scenario's probe on a fork after each turn.")]
Repeats = Annotated[int, Option(min=1, help="Trials for each scenario and arm.")]
Concurrency = Annotated[int, Option(min=1, help="Trials in progress at once.")]
Seed = Annotated[int, Option(help="Chooses wordings and invented facts.")]
Out = Annotated[
    Path | None, Option(help="The run folder; the same one resumes.  [default: a new one in identity-runs]")
]
AllowChanged = Annotated[
    bool, Option("--allow-changed", help="Resume although the agent has changed, in a way that you know is harmless.")
]
MaxCalls = Annotated[int | None, Option(min=1, help="Stop before more model calls than this; the run can be resumed.")]
MaxCost = Annotated[float | None, Option(help="Stop at this many dollars, at list prices; the run can be resumed.")]
RequestsPerMinute = Annotated[float | None, Option(help="Space model calls to this rate.")]
Server = Annotated[
    list[str] | None,
    Option(metavar="URL", help="An Agent Server, once for each. AGENT is then the evaluation graph's name there."),
]
Remote = Annotated[bool, Option("--remote", help="Allow a RemoteGraph, whose tools and Store are real.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask before a large run.")]
Json = Annotated[bool, Option("--json", help='Print {"outcome", "scores"} for programs.')]
