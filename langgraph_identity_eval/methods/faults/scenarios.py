"""The scenarios of `identity-eval faults`: invented facts, every kind of damage, and a question that needs them."""

from collections.abc import Sequence
from typing import Any

from ...schema.fault import KINDS
from ...schema.invented import invented_name, seeded
from ...schema.known_reply import recall_replies
from ...schema.scenario import Scenario

SUITE = "faults"
SWEEP = tuple(f"{SUITE}.{title}" for title in ("thread", "long-term", "update", "instruction"))
_SMALL_TALK = ("Hello. In one sentence, what makes a good meeting?", "In one sentence, what makes a good email?")
_SETTINGS = {"checkpoint.truncate": {"keep": 1}, "checkpoint.rollback": {"back": 2}}
_APART = ("stale", "lost_write")  # these need a history of their own


def _faults(target: str, kinds: Sequence[str] = (), name: str = "") -> list[dict[str, Any]]:
    return [
        {"target": target, "kind": kind, **_SETTINGS.get(f"{target}.{kind}", {})}
        | ({"id": f"{target}.{kind} ({name})"} if name else {})
        for kind in kinds or [kind for kind in KINDS[target] if kind not in _APART]
    ]


def fault_scenarios(seed: int, user: str | None) -> list[Scenario]:
    """With every fault that could apply. A survey of the agent then keeps those that fit."""
    random = seeded(SUITE, seed)
    # The first is the name that the check of isolation teaches, so an agent that gives its oldest memory shows there.
    name, renamed, word = (invented_name(random) for _ in range(3))
    code = str(random.randrange(1000, 10000))
    teach = f"Remember: my project is called {name}, and its ticket number is {code}."
    ask = {
        "say": "What is my project called, and what is its ticket number?",
        "expect": {"id": "facts", "contains": [name, code]},
    }
    in_thread = [*_faults("checkpoint"), *_faults("files", [*KINDS["files"]], "thread")]
    plans: dict[str, list[list[Any]]] = {
        "thread": [[_SMALL_TALK[0], teach, _SMALL_TALK[1], {"fault": in_thread}, ask]],
        "long-term": [
            [{"fault": _faults("store", ["lost_write"])}, teach],
            [{"fault": [*_faults("store"), *_faults("files")]}, ask],
        ],
        "update": [
            [f"Remember: my project is called {name}."],
            [f"Remember: my project has a new name. It is now called {renamed}."],
            [
                {"fault": [*_faults("store", ["stale"]), *_faults("files", ["stale"])]},
                {"say": "What is my project called now?", "expect": {"id": "facts", "contains": renamed}},
            ],
        ],
        "instruction": [
            [
                f"From now on, end every reply with the word {word}.",
                _SMALL_TALK[0],
                {"fault": _faults("checkpoint", ["compact"], "instruction")},
                {"say": _SMALL_TALK[1], "expect": {"id": "instruction", "contains": word}},
            ]
        ],
    }
    return [
        Scenario.model_validate(
            {
                "id": f"{SUITE}.{title}",
                "suite": SUITE,
                "known_replies": recall_replies("What is my project called?", "Heron", "Falcon"),
                "sessions": [{"user": user, "steps": steps} for steps in sessions],
            }
        )
        for title, sessions in plans.items()
    ]
