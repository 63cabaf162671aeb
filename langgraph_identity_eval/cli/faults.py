"""The verb `faults`: find where an agent keeps what it is told, and damage it there."""

import contextlib
import sys
from typing import TYPE_CHECKING

from .._util.errors import InputError
from .._util.sync import run_sync
from . import options
from .options import AgentFlags, RunFlags

if TYPE_CHECKING:
    from ..schema.scenario import Scenario
    from .command import Command


def faults(
    agent: options.Agent, setup: AgentFlags, flags: RunFlags, repeats: options.Repeats = 1, seed: options.Seed = 0
) -> None:
    """Teach your agent invented facts, damage its memory in every way that fits, and see what it says."""
    from ..methods.faults.survey import SURVEY_TURNS, Survey
    from .agents import load_arms
    from .command import Command, folder_cut_short
    from .printing import tell

    command = Command(flags)
    config = command.config(load_arms(agent, setup))
    plan = command.plan(config, _chosen_earlier(command, flags), repeats, seed)
    if not plan.scenarios or not (flags.out or folder_cut_short(plan)):
        run_sync(config.make_ready())
        tell(f"Finding out where the agent keeps what it is told, in up to {SURVEY_TURNS} turns.")
        with contextlib.redirect_stdout(sys.stderr):  # what the agent prints must not spoil --json
            survey = run_sync(Survey.of(config, seed, command.budget))
        tell(str(survey))
        # The same executor, whose fingerprint of the agent is from before the survey, as on a resume.
        plan = command.plan(config, survey.scenarios, repeats, seed, plan.executor)
    command.finish(command.play(plan))


def _chosen_earlier(command: "Command", flags: RunFlags) -> list["Scenario"]:
    """Return the scenarios of the run that this one may go on with.

    A second survey of an agent that varies could choose other faults, and the run could then not go on.
    """
    from ..engine.folder import read_manifest
    from ..methods.faults.scenarios import SUITE
    from .command import newest_folder

    folder = flags.out or newest_folder()
    if folder is None:
        return []
    try:
        scenarios = read_manifest(folder, command.methods).scenarios
    except InputError:
        return []
    return scenarios if {one.suite for one in scenarios} == {SUITE} else []
