"""Whose fault it is when a turn breaks."""

from langchain_core.exceptions import ModelAuthenticationError, ModelPermissionDeniedError
from langgraph.errors import GraphRecursionError

from ..schema.errors import InputError, describe, is_transient
from ..schema.transcript import Problem
from .arm import Arm


def problem_of(error: BaseException, arm: Arm) -> Problem:
    if isinstance(error, GraphRecursionError):
        return Problem(kind="step_limit", message=f"The turn did not end within {arm.step_limit} steps (step_limit).")
    if isinstance(error, InputError):
        return Problem(kind="harness", message=describe(error))
    return Problem(kind="provider" if is_providers(error) else "crash", message=describe(error))


def is_providers(error: BaseException) -> bool:
    """An outage, a rate limit or a bad key says nothing about the agent. A request that it built wrongly does."""
    return is_transient(error) or isinstance(error, ModelAuthenticationError | ModelPermissionDeniedError)
