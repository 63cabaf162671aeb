"""The commands that we print for the user to run next."""

import json
import shlex
from collections.abc import Sequence
from typing import Any

from .._util.redaction import redact
from .options import AgentFlags, BudgetFlags

_JSON_FLAGS = ("config", "context", "input")


def next_command(verb: str, arguments: Sequence[str], setup: AgentFlags, flags: BudgetFlags) -> str:
    """Return a command that builds the same agent as the present one, and calls its models at the same pace."""
    return shlex.join(["identity-eval", verb, *arguments, *agent_flags(setup), *pace_flags(flags)])


def pace_flags(flags: BudgetFlags) -> list[str]:
    """Return the flags that a slow or rate-limited model needs in every command. A limit on spending is not one."""
    words = []
    if flags.model_timeout is not None:
        words += ["--model-timeout", f"{flags.model_timeout:g}"]
    if flags.requests_per_minute is not None:
        words += ["--requests-per-minute", f"{flags.requests_per_minute:g}"]
    return words


def agent_flags(setup: AgentFlags) -> list[str]:
    """Return the words that build the same agent again, with `[redacted]` in the place of each secret.

    A command that still holds that mark is refused, with the advice to put the value back.
    """
    words = []
    for name, given in vars(setup).items():
        flag = f"--{name.replace('_', '-')}"
        if given is True:
            words.append(flag)
        elif given is not None and given is not False:
            for value in given if isinstance(given, list) else [given]:
                words += [flag, _safe_to_print(name, value)]
    return words


def _safe_to_print(name: str, value: Any) -> str:
    from ..readers.checkpointers import without_password  # here, so that --help need not import LangGraph
    from ..sandbox.setting_secrets import without_secrets

    if name == "checkpointer":
        return without_password(value)
    if isinstance(value, float):
        return f"{value:g}"
    if name not in _JSON_FLAGS:
        return redact(str(value))
    settings = json.loads(value)
    safe = without_secrets(settings)
    return str(value) if safe == settings else json.dumps(safe, ensure_ascii=False)
