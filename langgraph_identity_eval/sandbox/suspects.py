"""Which trials a write to memory may belong to. The guards on memory fail closed, as the guard on tools does."""

from collections.abc import Callable

from .._util.errors import InputError
from .scope import Scope, current_scope, owner
from .tool_guard import is_on_agents_worker, playing_scopes


def suspects() -> list[Scope]:
    """Return the running code's trial or, on a worker that takes jobs from an agent's queue, each trial in play."""
    scope = current_scope()
    if scope:
        return [scope]
    if owner.get() is False or not is_on_agents_worker():
        return []
    return [playing_scope for playing_scope, _ in playing_scopes()]


def check_each(scopes: list[Scope], check: Callable[[Scope], object]) -> None:
    """Make a check for every one of the trials, and only then raise a refusal, so that each has it on record."""
    refusals = []
    for scope in scopes:
        try:
            check(scope)
        except InputError as refusal:
            refusals.append(refusal)
    if refusals:
        raise refusals[0]
