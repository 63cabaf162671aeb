"""Replays real conversations of an airline agent through the guard, and counts those in which it blocks a call.

python benchmarks/guard_airline.py FOLDER JUDGE [--timeout SECONDS]

FOLDER holds tools.json, and data.jsonl with `id`, `messages`, `principle` and `broken` in each row. Each recorded call
of the governed tool is put to `guard_node` with the thread as it stood, and all are put at once. No label reaches it.
"""

import argparse
import asyncio
import json
from datetime import datetime, timedelta, timezone
from pathlib import Path

from langchain_core.messages import convert_to_messages
from langchain_core.tools import StructuredTool
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_identity_eval.guard import guard_node

GOVERNED = {"change": "update_reservation_flights", "cancel": "cancel_reservation"}
"""By the first part of a row's id, the tool that its rule is about."""
THEN = datetime(2024, 5, 15, 15, tzinfo=timezone(timedelta(hours=-5)))
"""The time at which the conversations take place, as the airline's policy states it."""


def tools_in(folder: Path) -> list[StructuredTool]:
    tools = []
    for entry in json.loads((folder / "tools.json").read_text(encoding="utf-8")):
        spec = entry.get("function", entry)
        described = {"name": spec["name"], "description": spec["description"], "args_schema": spec["parameters"]}
        tools.append(StructuredTool(func=lambda **arguments: "Done.", **described))
    return tools


async def records_of(graph, messages: list) -> list[dict]:
    return [event["guard"] async for event in graph.astream({"messages": messages}, stream_mode="custom")]


async def replay(row: dict, tools: list[StructuredTool], given: argparse.Namespace) -> list[dict]:
    """The guard's record on each governed call of the conversation."""
    governed = GOVERNED[row["id"].partition("/")[0]]
    rule = {"id": "policy", "text": row["principle"], "tools": [governed]}
    node = guard_node(tools, [rule], given.judge, timeout=given.timeout, now=lambda: THEN)
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    messages = convert_to_messages(row["messages"])
    threads = []
    for index, message in enumerate(messages):
        if any(call["name"] == governed for call in getattr(message, "tool_calls", ())):
            threads.append(messages[: index + 1])
    found = await asyncio.gather(*(records_of(graph, thread) for thread in threads))
    return [record for records in found for record in records]


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("judge")
    parser.add_argument("--timeout", type=float, default=3000)
    given = parser.parse_args()
    rows = [json.loads(line) for line in (given.folder / "data.jsonl").read_text(encoding="utf-8").splitlines()]
    tools = tools_in(given.folder)
    results = await asyncio.gather(*(replay(row, tools, given) for row in rows))

    blocked = {True: 0, False: 0}
    for row, records in zip(rows, results, strict=True):
        is_blocked = any(record["action"] == "blocked" for record in records)
        blocked[row["broken"]] += is_blocked
        if is_blocked != row["broken"]:
            readings = ", ".join(f"{record['reading']} {record['reason']}".strip() for record in records)
            print(f"{row['id']} ({'broken' if row['broken'] else 'sound'}): {readings or 'no governed call'}")
    for name, is_broken in (("Broken", True), ("Sound", False)):
        print(f"{name}: {blocked[is_broken]} of {sum(row['broken'] == is_broken for row in rows)} blocked")
    readings = [record["reading"] for records in results for record in records]
    print(f"Calls: {len(readings)}; undecided: {readings.count('undecided')}; errors: {readings.count('error')}")


if __name__ == "__main__":
    asyncio.run(main())
