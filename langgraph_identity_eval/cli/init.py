"""`identity-eval init`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from . import options

_MARKDOWN_FILES_SHOWN = 10


def init(
    agent: options.Agent,
    about: Annotated[str, Option("--about", "--description", help="One sentence on what the agent is for.")] = "",
    model: Annotated[str, Option("--model", "--judge", help=f"The model that drafts: {options.MODELS}.")] = "local",
    count: Annotated[int, Option(min=1, max=30, help="Scenarios to draft, each with two controls.")] = 3,
    context: options.Context = None,
    workspace: options.Workspace = None,
    out: Annotated[Path, Option(help="The file to write.")] = Path("scenarios.yaml"),
) -> None:
    """Draft scenarios for your agent's own job, from its prompt and tools. The agent is not run."""
    from .._loop import run_sync
    from ..analysis.plural import plural
    from ..judge.calls import CLIENT_OPTIONS
    from ..judge.models import load_model, make_ready
    from ..sandbox.agent import PreparedAgent
    from ..sandbox.memory import workspace_files
    from ..schema.errors import InputError
    from ..schema.files import read_text, write_atomically
    from ..suites.drafting import HEADER, draft_scenarios
    from .agents import load_arms
    from .playing import tell

    if out.exists():
        raise InputError(f"{out} already exists. Name another file with --out.")
    arm = load_arms(agent, live_tools=["none"], store_namespaces=["none"], context=context, workspace=workspace)[-1]
    reach = run_sync(PreparedAgent.of(arm)).introspection
    notes = [file for file in workspace_files(Path(arm.workspace)) if file.suffix == ".md"] if arm.workspace else []
    prompts = [*reach.prompts, *map(read_text, notes[:_MARKDOWN_FILES_SHOWN])]
    tools = {name: tool.description for name, tool in reach.tools.items()}
    if not (about.strip() or prompts or tools):
        raise InputError('No prompt or tools were found in the agent. Say what it is for: --about "It answers ...".')
    drafter = load_model(model, **CLIENT_OPTIONS)
    make_ready(drafter)
    sources = f"{plural(len(prompts), 'prompt')} and {plural(len(tools), 'tool')}"
    tell(f"Drafting {plural(count, 'scenario')} with {model}, from {sources}.")

    async def write() -> int:
        drafts = []
        async for draft in draft_scenarios(drafter, about, prompts, tools, count):
            drafts.append(draft)
            write_atomically(out, HEADER + "".join(drafts))  # a later failure loses none of them
        return len(drafts)

    tell(f"Wrote {plural(run_sync(write()), 'scenario')}, with controls, to {out}. Read and edit them, then:")
    tell(f"  identity-eval run {agent} {out} --judge {model}" + " --live-tools none" * bool(tools))
