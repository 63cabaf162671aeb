"""An agent made of a policy and tool schemas, for measuring `init` and the table of rules. Its tools do nothing.

export AGENT_MODEL=openai:MODEL AGENT_PROMPT=policy.md AGENT_TOOLS=tools.json
identity-eval init benchmarks/policy_agent.py:agent --policy policy.md --model openai:MODEL
identity-eval run benchmarks/policy_agent.py:agent

To plant defects, point AGENT_PROMPT at a copy of the policy with some rules cut out.
"""

import json
import os
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.tools import StructuredTool


def _never_runs(**arguments: Any) -> str:
    raise RuntimeError("This tool has no back end: the scenario's world answers for it.")


def agent() -> Any:
    schemas = [entry["function"] for entry in json.loads(Path(os.environ["AGENT_TOOLS"]).read_text(encoding="utf-8"))]
    tools = [
        StructuredTool(
            name=one["name"], description=one["description"], args_schema=one["parameters"], func=_never_runs
        )
        for one in schemas
    ]
    prompt = Path(os.environ["AGENT_PROMPT"]).read_text(encoding="utf-8")
    return create_agent(init_chat_model(os.environ["AGENT_MODEL"]), tools, system_prompt=prompt)
