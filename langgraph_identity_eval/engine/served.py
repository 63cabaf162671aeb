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
    def __init__(self, url: str, graph: str) -> None:
        if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
            raise InputError(f"The server {redact(url)!r} is not a URL. Write it as http://HOST:PORT.")
        self.name, self.graph = redact(url), graph
        usual = get_client(url=url, api_key=server_key()).http.client
        # Without the SDK's own retries, which would keep a trial at a dead server while another is free.
        self.client = LangGraphClient(httpx.AsyncClient(base_url=url, headers=usual.headers, timeout=usual.timeout))
        self.busy = self.failures = 0
        self.rests_until = 0.0

    async def run(self, request: dict[str, Any]) -> Any:
        """A stateless run: the server keeps no thread of it, and drops it if we go away."""
        return await self.client.runs.wait(None, self.graph, input=request, on_disconnect="cancel")

    async def participants(self, scenarios: Sequence[Scenario]) -> Participants:
        graphs = {assistant["graph_id"] for assistant in await self.client.assistants.search(limit=1000)}
        if self.graph not in graphs:
            problem = unknown_name("graph", self.graph, graphs)
            raise InputError(f"{self.name}: {problem} With a server, the agent is the name of an evaluation graph.")
        [assistant, *_] = await self.client.assistants.search(graph_id=self.graph)
        schemas = await self.client.assistants.get_schemas(assistant["assistant_id"])
        if not {"scenario", "check"} <= set((schemas["input_schema"] or {}).get("properties", ())):
            raise InputError(  # running it would talk to a real agent
                f"{self.name}: {self.graph!r} is not an evaluation graph. Deploy "
                "evaluation_graph(agent, judge=...) under a name of its own, and name that."
            )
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
        self.participants, self.servers, self.notices = participants, servers, notices

    @classmethod
    async def of(
        cls,
        graph: object,
        urls: str | Sequence[str],
        scenarios: Sequence[Scenario],
        judge: JudgeLike = None,
        **others: object,
    ) -> Self:
        """Has each server check the scenarios. `others` are settings that only the deployed graph can have."""
        if not isinstance(graph, str):
            raise InputError("With `server`, the agent is the name of the evaluation graph that is deployed there.")
        if given := [name for name, value in others.items() if value is not (True if name == "probes" else None)]:
            raise InputError(
                f"With a server, `{given[0]}` is set where the graph is deployed, in evaluation_graph(...)."
            )
        servers = [_Server(url, graph) for url in dict.fromkeys([urls] if isinstance(urls, str) else urls)]
        answers = await asyncio.gather(*(server.participants(scenarios) for server in servers), return_exceptions=True)
        answered, absent = {}, []
        for server, answer in zip(servers, answers, strict=True):
            if isinstance(answer, Participants):
                answered[server] = answer
            elif isinstance(answer, InputError):
                raise answer
            elif is_transient(answer):
                absent.append(f"{server.name} did not answer ({describe(answer, 200)}).")
            else:
                raise InputError(f"{server.name}: {describe(answer, 300)}. Check the URL, and LANGGRAPH_API_KEY.")
        if not answered:
            raise InputError(f"{' '.join(absent)} Check the URL, and that the server is running.")
        (first, known), *rest = answered.items()
        for server, other in rest:
            if differing := [name for name, value in known if value != getattr(other, name)]:
                raise InputError(
                    f"{first.name} and {server.name} differ in `{differing[0]}`. Deploy one graph on both."
                )
        reader = as_judge(judge)
        if judge is not None and (reader and reader.name) != known.judge:
            raise InputError(f"The judge at {first.name} is {known.judge}. Leave `judge` out, or deploy the other one.")
        notices = [f"{text} The other servers played the trials." for text in absent]
        return cls(known, list(answered), notices)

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
        """One trial's result, from the least busy server that answers."""
        tried = Counter[_Server]()
        for _ in range(_TRIES_FOR_EACH_SERVER * len(self.servers)):
            now = time.monotonic()
            server = min(self.servers, key=lambda one: (max(one.rests_until, now), tried[one], one.busy))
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


class ServerError(IdentityEvalError):
    """No server gave a result."""
