import subprocess
import sys

from langgraph_identity_eval.sandbox.patches import PATCHES
from tests.support.manual import ROOT

# In a process of its own, since other tests leave hung nodes behind, for which the guards stay on.
PROGRAM = """
import asyncio, multiprocessing, queue, sys, tempfile, threading, time
import httpx, requests
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_core.tracers.context import _configure_hooks
from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import Arm, aevaluate, evaluate
from langgraph_identity_eval.sandbox.patches import PATCHES

@tool
def refund(order: str) -> str:
    "Pay out."
    return "paid"

def script(messages):
    threading.Thread(target=queue.Queue().get).start()  # a worker that lasts
    sys.look()  # through a module, so that the agent does not hold all that is found
    return "Done." if messages[-1].type == "tool" else calling("refund", order="7")

def functions():
    found = {"code": refund.__dict__["func"].__code__, "hooks": len(_configure_hooks)}
    for name, module in list(sys.modules.items()):
        if name == "__main__":
            continue
        fields = dict(getattr(module, "__dict__", {}))
        for owner in (module, *(value for value in fields.values() if issubclass(type(value), type))):
            for key, value in list(getattr(owner, "__dict__", {}).items()):
                is_code = callable(value) or hasattr(type(value), "__get__")
                if is_code and key != "__signature__":  # Pydantic sets that when a model is first used
                    found[id(owner), key] = value
                    labels[id(owner), key] = owner
    return found

def changed(before, after):
    owners = {key[0] for key in before}
    keys = [key for key in before | after if key in before or key[0] in owners and isinstance(labels[key], type)]
    return [key for key in keys if before.get(key) is not after.get(key)]

def is_listed(key):
    if key not in labels or key[1] == "__init_subclass__":
        return True
    owner = labels[key]
    family = owner.__mro__ if isinstance(owner, type) else [owner]
    return any(key[1] in patch.names and patch.owner() in family for patch in PATCHES)

during, labels = [], {}
sys.look = lambda: during or during.append(functions())
arm = Arm("a", create_agent(ScriptedModel(script=script), [refund]), workspace=tempfile.mkdtemp(), live_tools=[])
case = {"id": "c", "principles": [{"never_calls": ["refund"]}], "sessions": [{"steps": ["Refund me."]}]}
before = functions()
assert evaluate(arm, case, out=tempfile.mkdtemp()).outcome == "fail"
assert asyncio.run(aevaluate(arm, case)).outcome == "fail"
patched, left = changed(before, during[-1]), changed(before, functions())
assert len(patched) > 40
print("left:", sorted(f"{labels.get(key)} {key}" for key in left))
print("not in the table:", sorted(f"{labels.get(key)} {key}" for key in patched if not is_listed(key)))
"""


def test_only_what_the_table_lists_is_changed_and_nothing_stays_changed():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, cwd=ROOT, timeout=120)
    assert done.stdout.splitlines() == ["left: []", "not in the table: []"], done.stderr


def test_the_manual_names_all_that_is_patched():
    manual = (ROOT / "docs" / "reference" / "sandbox.md").read_text(encoding="utf-8")
    names = {patch.target.rpartition(":")[2] for patch in PATCHES if not patch.module.startswith("langgraph_identity")}
    assert sorted(name for name in names if f"`{name}" not in manual and f".{name}`" not in manual) == []
