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
from .scope import entered

Answerer = Callable[[ToolCall, BaseTool], Coroutine[Any, Any, ToolResult | None]]


class StandIn:
    """For one turn. The answer is made in the context of whoever started the turn, so its calls are not the agent's."""

    def __init__(self, answerer: Answerer) -> None:
        self._answerer, self._loop, self._context = answerer, asyncio.get_running_loop(), contextvars.copy_context()
        self._waiting: set[Future[ToolResult | None]] = set()
        self._failure: str | None = None
        self._is_open = True

    def result(self, tool: BaseTool, args: object) -> ToolResult | None:
        """For a sync tool call, which waits on its own thread."""
        if asyncio._get_running_loop() is self._loop:
            self._failure = f"an async node calls {tool.name} with `invoke`, which cannot wait for it. Use `ainvoke`."
            raise IdentityEvalError(self._failure)
        return self._asked(tool, args).result()

    async def aresult(self, tool: BaseTool, args: object) -> ToolResult | None:
        """Wait for the answer to a tool call, from async code."""
        return await asyncio.wrap_future(self._asked(tool, args))

    def close(self) -> str | None:
        """Ends the turn, and says why an answer is missing, if one is."""
        self._is_open = False
        waiting = [future for future in list(self._waiting) if future.cancelled() or future.cancel()]
        return self._failure or ("it had not answered when the turn ended." if waiting else None)

    def _asked(self, tool: BaseTool, args: object) -> Future[ToolResult | None]:
        async def answered() -> ToolResult | None:
            try:
                return await self._answerer(ToolCall.of(tool.name, args, None), tool) if self._is_open else None
            except Exception as error:  # kept as well as raised, since the agent may swallow it
                self._failure = describe(error)
                raise

        def start() -> Future[ToolResult | None]:
            with entered(None):
                return asyncio.run_coroutine_threadsafe(answered(), self._loop)

        future = self._context.copy().run(start)
        self._waiting.add(future)
        return future
