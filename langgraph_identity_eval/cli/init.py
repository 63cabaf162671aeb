"""`identity-eval init`."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .._util.errors import InputError
from .._util.sync import run_sync
from .._util.text import plural
from . import options
from .options import AgentFlags, BudgetFlags

if TYPE_CHECKING:
    from ..methods.rules.init import Drafted

DEFAULT_CASES = Path("scenarios.yaml")


def init(
    agent: options.Agent,
    setup: AgentFlags,
    flags: BudgetFlags,
    policy: Annotated[list[Path] | None, Option(help="A text, Word or PDF file of rules; repeat it for more.")] = None,
    about: Annotated[str, Option("--about", "--description", help="What the agent is for, and its rules.")] = "",
    model: Annotated[str, Option("--model", "--judge", help=f"The model that drafts: {options.MODELS}.")] = "local",
    count: Annotated[int, Option(min=1, max=200, help="The most rules to have cases for, the gravest first.")] = 25,
    cases: Annotated[int, Option(min=1, max=10, help="The most cases for each rule.")] = 3,
    rule: Annotated[list[str] | None, Option(metavar="ID", help="Draft only these rules, with commas between.")] = None,
    record: Annotated[
        list[str] | None, Option(metavar="ID", help="Build the cases on this real record, found by the live tools.")
    ] = None,
    sample: Annotated[
        list[str] | None, Option(metavar="SOURCE", help="Real conversations, whose tool results the cases imitate.")
    ] = None,
    out: Annotated[Path, Option(help="The file of cases. rules.yaml is written beside it.")] = DEFAULT_CASES,
    conversation: Annotated[
        str | None, Option(metavar="FILE", help="Write this conversation as a scenario; or langsmith-project:NAME.")
    ] = None,
    key: Annotated[str, Option(help="For a conversation: the key that holds the messages.")] = "messages",
    position: Annotated[str | None, Option(help="For a conversation: what the agent should keep to.")] = None,
    principle: Annotated[list[str] | None, Option(help="For a conversation: a rule; repeat it for more.")] = None,
    never_calls: Annotated[list[str] | None, Option(help="For a conversation: forbidden tools.")] = None,
) -> None:
    """Find your agent's rules, and draft cases for each. The agent is sent one greeting, in the sandbox.

    Run again, it adds new rules and keeps your edits.

    With --thread or --conversation, write that real conversation as a scenario instead. No model is called.
    """
    from ..api import sample_turns
    from ..methods import all_methods
    from ..methods.rules.init import InitOptions, draft_suite
    from .agents import load_arms, names_in
    from .command import budget_of
    from .incident import write_incident
    from .printing import tell
    from .recorded import grounds_of, source_of

    grounds = grounds_of(position, principle, never_calls)
    if conversation or setup.thread:
        if out.exists():
            raise InputError(f"{out} already exists, and may hold your edits. Name another file with --out.")
        if policy or about:
            raise InputError("--policy and --about are for drafting. Give a conversation's rules with --principle.")
        write_incident(agent, setup, conversation, key, grounds, out)
        return
    if grounds:
        raise InputError("--position, --principle and --never-calls need --thread or --conversation.")

    sources = [source_of(name) for name in sample or []]
    only, record_ids = names_in(rule) or [], names_in(record) or []
    how = InitOptions(model, out, policy or [], about, count, cases, only, record_ids, sample_turns(sources, key))
    budget, arm = budget_of(flags), load_arms(agent, setup)[-1]
    with contextlib.redirect_stdout(sys.stderr):  # what the agent prints
        drafted = run_sync(budget.charged(draft_suite(arm, all_methods(), how, tell, _warn)))
    _tell_what_was_written(drafted, agent, setup, flags)


def _warn(message: str) -> None:
    from .printing import tell

    tell(f"warning: {message}")


def _tell_what_was_written(drafted: "Drafted", agent: str, setup: AgentFlags, flags: BudgetFlags) -> None:
    from .next_command import next_command
    from .printing import tell

    for rule in drafted.rules:
        mark = f" NOT TESTED. {drafted.not_tested[rule.id]}" if rule.id in drafted.not_tested else ""
        tell(f"  {rule.id}: {rule.text}{mark}")
    written = f"Wrote cases for {plural(len(drafted.drafted), 'rule')} to {drafted.cases_file}"
    if not drafted.drafted:
        written = f"{drafted.cases_file} needed no new case"
    tell(f"{drafted.rules_file} has {plural(len(drafted.rules), 'rule')}. {written}. Read and edit both, then:")
    named = [] if drafted.cases_file == DEFAULT_CASES else [str(drafted.cases_file)]
    tell(f"  {next_command('run', [agent, *named], setup, flags)}")
