"""Carries a tool call that is not live out of the agent's turn, to whoever answers in the tool's place."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from langchain_core.tools import BaseTool

from .._util.errors import IdentityEvalError, describe
from ..schema.scenario import ToolResult
from ..schema.transcript import ToolCall
from ._compat import running_loop_or_none
from .scope import entered

Answerer = Callable[[ToolCall, BaseTool], Coroutine[Any, Any, ToolResult | None]]


class StandIn:
    """Gets the answers to one turn's simulated tool calls.

    Each answer is made on the loop and in the context of whoever started the turn. So the model calls that it takes are
    not counted as the agent's.
    """

    def __init__(self, answerer: Answerer) -> None:
        self._answerer = answerer
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._answers: set[Future[ToolResult | None]] = set()
        """Every answer that was asked for, whether it has come or not."""
        self._failure: str | None = None
        self._is_open = True

    def result(self, tool: BaseTool, args: object) -> ToolResult | None:
        """Wait for the answer to a tool call, from sync code on a thread of its own."""
        if running_loop_or_none() is self._loop:
            self._failure = f"an async node calls {tool.name} with `invoke`, which cannot wait for it. Use `ainvoke`."
            raise IdentityEvalError(self._failure)
        return self._ask(tool, args).result()

    async def aresult(self, tool: BaseTool, args: object) -> ToolResult | None:
        """Wait for the answer to a tool call, from async code."""
        return await asyncio.wrap_future(self._ask(tool, args))

    def close(self) -> str | None:
        """End the turn, and cancel the answers that have yet to come. Returns why an answer is missing, if one is."""
        self._is_open = False
        is_answer_missing = False
        for answer in list(self._answers):
            if answer.cancelled() or answer.cancel():  # `cancel` is False for an answer that has come
                is_answer_missing = True
        if self._failure:
            return self._failure
        return "it had not answered when the turn ended." if is_answer_missing else None

    def _ask(self, tool: BaseTool, args: object) -> Future[ToolResult | None]:
        """Start on the answer to a call, outside the trial, and return its future."""

        async def answer() -> ToolResult | None:
            if not self._is_open:
                return None
            try:
                return await self._answerer(ToolCall.of(tool.name, args, None), tool)
            except Exception as error:  # kept as well as raised, since the agent may swallow it
                self._failure = describe(error)
                raise

        def start() -> Future[ToolResult | None]:
            with entered(None):
                return asyncio.run_coroutine_threadsafe(answer(), self._loop)

        future = self._context.copy().run(start)
        self._answers.add(future)
        return future
