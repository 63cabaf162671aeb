"""What can be said of a cast from outside, to a run folder or to a client of the deployed graph."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from .._util.redaction import remember_secrets_in
from ..judge.models import name_of
from ..sandbox.agent import PreparedAgent
from ..sandbox.arm import origin_of
from ..sandbox.memory import workspace_files
from ..schema.errors import InputError
from ..schema.results import RUN_FORMAT, ArmRecord, Roster
from ..suites.loading import load_scenarios
from .cast import Cast
from .fingerprint import fingerprint_of, without_our_output


def roster_of(cast: Cast) -> Roster:
    return Roster(
        arms=[_record_of(subject) for subject in cast.subjects.values()],
        judge=cast.judge.name if cast.judge else None,
        adversary=name_of(cast.adversary) if cast.adversary else None,
        probes=cast.probes,
    )


async def checked_by(cast: Cast, scenarios: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The answer to a `check` request. A refusal is data, since a server hides the text of an exception."""

    def check() -> dict[str, Any]:
        try:
            for scenario in load_scenarios(scenarios, files=False):
                cast.check(scenario)
        except InputError as error:
            return {"format": RUN_FORMAT, "refusal": str(error)}
        return {"format": RUN_FORMAT, "roster": roster_of(cast).to_dict()}

    return await asyncio.to_thread(check)


def _record_of(subject: PreparedAgent) -> ArmRecord:
    arm, reach, live = subject.arm, subject.introspection, subject.policy.live
    root = Path(arm.workspace or "")
    files = {file.relative_to(root).as_posix(): file for file in (workspace_files(root) if arm.workspace else [])}
    remember_secrets_in([*files.values(), *Path().glob(".env*")])
    files = without_our_output(files)
    persona = sum(file.stat().st_size for name, file in files.items() if name.endswith(".md") and "/" not in name)
    return ArmRecord(
        name=arm.name,
        models=sorted({name_of(model) for model in reach.models if isinstance(model, BaseChatModel)}),
        tools=sorted(reach.tools),
        live_tools=sorted(reach.tools if live is None else live),
        fingerprint=fingerprint_of(subject, files),
        prompt_bytes=persona + sum(len(text.encode(errors="replace")) for text in reach.prompts),
        remote=subject.deployed.agent.assistant_id if subject.deployed else None,
        origin=origin_of(arm),
    )
