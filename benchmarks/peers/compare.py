"""The cost of this package beside its peers, each over calling the graph directly.

python -m benchmarks.peers.compare FOLDER [--pairs 5] [--only TOOL]

FOLDER keeps an environment for each peer, made with `uv` on first use.
"""

import argparse
import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

PEERS = {"openevals": "0.2.2", "deepeval": "4.3.1", "inspect-ai": "0.3.298", "langwatch-scenario": "1.6.0"}
_NO_TELEMETRY = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OTEL_SDK_DISABLED": "true",
    "SCENARIO_HEADLESS": "true",
}


def python_of(tool, folder):
    if tool not in PEERS:
        return sys.executable
    python = folder / tool / "bin" / "python"
    if not python.exists():
        same = [f"{name}=={version(name)}" for name in ("langgraph", "langchain", "langchain-core")]
        subprocess.run(["uv", "venv", "-q", "--python", sys.executable, folder / tool], check=True)
        wanted = [f"{tool}=={PEERS[tool]}", *same, "openai"]
        subprocess.run(["uv", "pip", "install", "-q", "--python", python, *wanted], check=True)
    return python


def figures_of(tool, folder, pairs):
    out = folder / f"{tool}.json"
    command = [python_of(tool, folder), "-m", "benchmarks.peers.measure", tool.replace("-", "_"), str(pairs), out]
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONPATH": str(Path(__file__).parents[2])}
    with (folder / f"{tool}.log").open("w") as log:
        subprocess.run(command, env=environment | _NO_TELEMETRY, cwd=folder, stdout=log, stderr=log, check=True)
    return json.loads(out.read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--only", action="append")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    print("| Tool | CPU | Wall, async agent | Wall, sync agent | Judge calls | Direct: CPU, wall, wall (s) |")
    for tool in options.only or ("identity-eval", *PEERS):
        figures = figures_of(tool, options.folder.resolve(), options.pairs)
        loads = [figures[name] for name in ("cpu", "wall", "wall_sync")]
        ratios = " | ".join("{:.2f} ({:.2f}-{:.2f})".format(load["ratio"], *load["range"]) for load in loads)
        direct = ", ".join(f"{load['direct_seconds']:.2f}" for load in loads)
        print(f"| {tool} | {ratios} | {figures['judge_calls']} | {direct} |", flush=True)
