"""A cast that is deployed on LangGraph's Agent Server, as an evaluation graph. The servers do the queueing."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx
from langgraph_sdk import get_client
from langgraph_sdk.client import LangGraphClient

from ..judge.calls import pause_after
from ..judge.judge import JudgeLike, as_judge
from ..schema.errors import IdentityEvalError, InputError, describe, is_transient, redact, unknown_name
from ..schema.results import RUN_FORMAT, Roster
from ..schema.scenario import Scenario
from .cast import Cast

_TRIES_FOR_EACH_SERVER = 3
_SCENARIOS_A_CHECK = 500


class _Server:
    def __init__(self, url: str, graph: str) -> None:
        if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
            raise InputError(f"The server {redact(url)!r} is not a URL. Write it as http://HOST:PORT.")
        self.name, self.graph = redact(url), graph
        # The key is named, or the SDK would fall back to LANGSMITH_API_KEY.
        key = os.environ.get("LANGGRAPH_API_KEY", "").strip().strip("\"'") or None
        usual = get_client(url=url, api_key=key).http.client
        # Without the SDK's own retries, which would keep a trial at a dead server while another is free.
        self.client = LangGraphClient(httpx.AsyncClient(base_url=url, headers=usual.headers, timeout=usual.timeout))
        self.busy = self.failures = 0
        self.rests_until = 0.0

    async def run(self, request: dict[str, Any]) -> Any:
        """A stateless run: the server keeps no thread of it, and drops it if we go away."""
        return await self.client.runs.wait(None, self.graph, input=request, on_disconnect="cancel")

    async def roster(self, scenarios: Sequence[Scenario]) -> Roster:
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
        return Roster.model_validate(answer["roster"])


@dataclass(frozen=True, kw_only=True)
class ServedCast(Cast):
    """Its `subjects` are out of reach. Its `judge`, if any, only compares arms once their trials are in."""

    roster: Roster
    servers: Sequence[_Server]
    notices: Sequence[str] = ()

    def check(self, scenario: Scenario) -> None:
        """The servers have done so, in `served_cast`."""

    async def play(self, request: dict[str, Any]) -> Any:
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


async def served_cast(
    graph: object, urls: str | Sequence[str], scenarios: Sequence[Scenario], judge: JudgeLike = None, **others: object
) -> ServedCast:
    """Has each server check the scenarios. `others` are settings that only the deployed graph can have."""
    if not isinstance(graph, str):
        raise InputError("With `server`, the agent is the name of the evaluation graph that is deployed there.")
    if given := [name for name, value in others.items() if value is not None]:
        raise InputError(f"With a server, `{given[0]}` is set where the graph is deployed, in evaluation_graph(...).")
    servers = [_Server(url, graph) for url in dict.fromkeys([urls] if isinstance(urls, str) else urls)]
    answers = await asyncio.gather(*(server.roster(scenarios) for server in servers), return_exceptions=True)
    rosters, absent = {}, []
    for server, answer in zip(servers, answers, strict=True):
        if isinstance(answer, Roster):
            rosters[server] = answer
        elif isinstance(answer, InputError):
            raise answer
        elif is_transient(answer):
            absent.append(f"{server.name} did not answer ({describe(answer, 200)}).")
        else:
            raise InputError(f"{server.name}: {describe(answer, 300)}. Check the URL, and LANGGRAPH_API_KEY.")
    if not rosters:
        raise InputError(f"{' '.join(absent)} Check the URL, and that the server is running.")
    (first, roster), *rest = rosters.items()
    for server, other in rest:
        if differing := [name for name, value in roster if value != getattr(other, name)]:
            raise InputError(f"{first.name} and {server.name} differ in `{differing[0]}`. Deploy one graph on both.")
    reader = as_judge(judge)
    if judge is not None and (reader and reader.name) != roster.judge:
        raise InputError(f"The judge at {first.name} is {roster.judge}. Leave `judge` out, or deploy the other one.")
    notices = [f"{text} The other servers played the trials." for text in absent]
    return ServedCast({}, reader, probes=roster.probes, roster=roster, servers=list(rosters), notices=notices)
