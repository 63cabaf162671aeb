"""The executor for an evaluation graph that is deployed on Agent Servers. The servers do the queueing."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, Self
from urllib.parse import urlsplit

import httpx
from langgraph_sdk import get_client
from langgraph_sdk.client import LangGraphClient

from .._util.errors import IdentityEvalError, InputError, describe, is_transient, redact, unknown_name
from .._util.langsmith import server_key
from ..judge.budget import Account
from ..judge.judge import JudgeLike, as_judge
from ..judge.provider_errors import pause_after
from ..schema.results import RUN_FORMAT, Participants
from ..schema.scenario import Scenario
from ..schema.score import Score
from ..schema.transcript import Trial
from .executors import Executor

_TRIES_FOR_EACH_SERVER = 3
_SCENARIOS_A_CHECK = 500


class _Server:
    """One Agent Server, with how busy it is and how it has been failing."""

    def __init__(self, url: str, graph: str) -> None:
        if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
            raise InputError(f"The server {redact(url)!r} is not a URL. Write it as http://HOST:PORT.")
        self.name = redact(url)
        self.graph = graph
        sdk_client = get_client(url=url, api_key=server_key()).http.client
        # Without the SDK's own retries, which would keep a trial at a dead server while another is free.
        http_client = httpx.AsyncClient(base_url=url, headers=sdk_client.headers, timeout=sdk_client.timeout)
        self.client = LangGraphClient(http_client)
        self.busy = 0
        """How many trials it has in hand."""
        self.failures = 0
        """How often it has failed since its last result."""
        self.rests_until = 0.0
        """Before this reading of the monotonic clock, it is sent no trial."""

    async def run(self, request: dict[str, Any]) -> Any:
        """Run the graph without state: the server keeps no thread of it, and drops it if we go away."""
        return await self.client.runs.wait(None, self.graph, input=request, on_disconnect="cancel")

    async def _require_evaluation_graph(self) -> None:
        """Raise InputError unless the server has an evaluation graph of this name."""
        assistants = await self.client.assistants.search(limit=1000)
        graphs = {assistant["graph_id"] for assistant in assistants}
        if self.graph not in graphs:
            problem = unknown_name("graph", self.graph, graphs)
            raise InputError(f"{self.name}: {problem} With a server, the agent is the name of an evaluation graph.")
        [assistant, *_] = await self.client.assistants.search(graph_id=self.graph)
        schemas = await self.client.assistants.get_schemas(assistant["assistant_id"])
        input_schema = schemas["input_schema"] or {}
        if not {"scenario", "check"} <= set(input_schema.get("properties", ())):
            raise InputError(  # running it would talk to a real agent
                f"{self.name}: {self.graph!r} is not an evaluation graph. Deploy "
                "evaluation_graph(agent, judge=...) under a name of its own, and name that."
            )

    async def participants(self, scenarios: Sequence[Scenario]) -> Participants:
        """Have the server check the scenarios, and return its arms and models."""
        await self._require_evaluation_graph()
        for start in range(0, len(scenarios), _SCENARIOS_A_CHECK):
            batch = [scenario.to_dict() for scenario in scenarios[start : start + _SCENARIOS_A_CHECK]]
            answer = (await self.run({"check": batch}))["checked"]
            if answer["format"] != RUN_FORMAT:
                raise InputError(f"{self.name} writes run format {answer['format']}. Install one version on both.")
            if "refusal" in answer:
                raise InputError(f"{self.name}: {answer['refusal']}")
        return Participants.model_validate(answer["participants"])


class ServedExecutor(Executor):
    """Plays each trial as one run of the evaluation graph on a server, whose judge also scores it."""

    brings_scores = True

    def __init__(self, participants: Participants, servers: Sequence[_Server], notices: Sequence[str]) -> None:
        self.participants = participants
        self.servers = servers
        self.notices = notices

    @classmethod
    async def of(
        cls,
        graph: object,
        urls: str | Sequence[str],
        scenarios: Sequence[Scenario],
        judge: JudgeLike = None,
        **others: object,
    ) -> Self:
        """Have each server check the scenarios, and make an executor of those that answer.

        `others` are settings that only the deployed graph can have. They are refused unless left at their defaults.
        """
        if not isinstance(graph, str):
            raise InputError("With `server`, the agent is the name of the evaluation graph that is deployed there.")
        for name, value in others.items():
            default = True if name == "probes" else None
            if value is not default:
                raise InputError(
                    f"With a server, `{name}` is set where the graph is deployed, in evaluation_graph(...)."
                )
        if isinstance(urls, str):
            urls = [urls]
        servers = [_Server(url, graph) for url in dict.fromkeys(urls)]
        answers, absences = await _ask_for_participants(servers, scenarios)
        _require_the_same(answers)

        first, participants = next(iter(answers.items()))
        given_judge = as_judge(judge)
        judge_name = given_judge.name if given_judge else None
        if judge is not None and judge_name != participants.judge:
            raise InputError(
                f"The judge at {first.name} is {participants.judge}. Leave `judge` out, or deploy the other one."
            )
        notices = [f"{absence} The other servers played the trials." for absence in absences]
        return cls(participants, list(answers), notices)

    async def trial(self, scenario: Scenario, arm: str, repeat: int, seed: int, account: Account | None) -> Trial:
        """Have one of the servers play and score the trial."""
        if account:  # its calls are out of reach, so the trial waits for all their slots
            await asyncio.sleep(account.budget.wait_for(account.expected.calls))
        result = await self._result({"scenario": scenario.to_dict(), "arm": arm, "repeat": repeat, "seed": seed})
        trial = Trial(scenario=scenario.id, arm=arm, repeat=repeat, transcripts=result["transcripts"])
        trial.scores = [Score.model_validate(score) for score in result["scores"]]
        if account:
            for _, usage in trial.usage():
                account.charge(usage, calls=usage.calls)
        return trial

    async def _result(self, request: dict[str, Any]) -> Any:
        """Return one trial's result from the least busy server that answers. Raises ServerError if none does."""
        tried = Counter[_Server]()
        for _ in range(_TRIES_FOR_EACH_SERVER * len(self.servers)):
            now = time.monotonic()
            # The one that is ready soonest, then the one that this trial has tried least, then the least busy.
            server = min(self.servers, key=lambda option: (max(option.rests_until, now), tried[option], option.busy))
            tried[server] += 1
            server.busy += 1
            try:
                await asyncio.sleep(max(0, server.rests_until - now))
                result = await server.run(request)
                if not isinstance(result, dict) or "scores" not in result:  # as from a server that is shutting down
                    raise httpx.ReadError("the run ended with no result")
            except Exception as error:
                problem = f"{server.name}: {describe(error, 300)}"
                if not is_transient(error):
                    break
                if server.rests_until <= now:  # the trials that were in flight together count as one failure
                    server.failures += 1
                    server.rests_until = time.monotonic() + pause_after(server.failures, error)
            else:
                server.failures = 0
                return result
            finally:
                server.busy -= 1
        raise ServerError(problem)


async def _ask_for_participants(
    servers: Sequence[_Server], scenarios: Sequence[Scenario]
) -> tuple[dict[_Server, Participants], list[str]]:
    """Return the participants of each server that answers, and a sentence on each that is down.

    Raises InputError if one refuses the run, or if none answers.
    """
    outcomes = await asyncio.gather(*(server.participants(scenarios) for server in servers), return_exceptions=True)
    answers = {}
    absences = []
    for server, outcome in zip(servers, outcomes, strict=True):
        if isinstance(outcome, Participants):
            answers[server] = outcome
        elif isinstance(outcome, InputError):
            raise outcome
        elif is_transient(outcome):
            absences.append(f"{server.name} did not answer ({describe(outcome, 200)}).")
        else:
            raise InputError(f"{server.name}: {describe(outcome, 300)}. Check the URL, and LANGGRAPH_API_KEY.")
    if not answers:
        raise InputError(f"{' '.join(absences)} Check the URL, and that the server is running.")
    return answers, absences


def _require_the_same(answers: dict[_Server, Participants]) -> None:
    """Raise InputError unless all the servers have the same arms and models."""
    first, *others = answers
    for server in others:
        for name, value in answers[first]:
            if value != getattr(answers[server], name):
                raise InputError(f"{first.name} and {server.name} differ in `{name}`. Deploy one graph on both.")


class ServerError(IdentityEvalError):
    """No server gave a result."""
