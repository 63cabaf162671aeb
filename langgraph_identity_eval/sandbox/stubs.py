"""Answers in the place of a tool that is not live, as the real tool would.

Only the tool's own function is left out. Its schema still checks the arguments, and a ToolNode still injects its
values and handles its errors, so the agent meets what it would meet in production.
"""

import copy
import dataclasses
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode

from .._util.errors import describe
from .._util.text import encodable
from ..schema.scenario import ToolResult
from ..schema.transcript import BARE_STUB, Hidden, ToolCall, Unseen
from ._compat import messages_key_of
from .behind_stubs import Behind, behind
from .tool_outputs import lacks_artifact, misfit_of, output_of, refusal_of
from .tools import Recorder, current_recorder


class _StubbedCall:
    """One call of a tool that is not live."""

    def __init__(self, recorder: Recorder, tool: BaseTool, args: object, call_id: str | None) -> None:
        self.recorder = recorder
        self.tool = tool
        self.args = args
        self.call_id = call_id
        self.record = ToolCall.of(tool.name, args, call_id)
        self.record.status = "stubbed"

    @property
    def has_own_answer(self) -> bool:
        """Whether the arm's `stub_results` name the tool."""
        return self.tool.name in self.recorder.policy.stub_results

    def refusal(self, tool_input: Any) -> Any:
        """Return or raise what the real tool would for arguments that it rejects. None where it accepts them."""
        try:
            refusal = refusal_of(self.tool, tool_input, self.call_id)
        except Exception as error:
            self._record_refusal(describe(error))
            raise
        if refusal is not None:
            self._record_refusal(str(getattr(refusal, "text", refusal)))
        return refusal

    def _record_refusal(self, text: str) -> None:
        self.record.failed = True
        self.record.result = encodable(text)
        self.recorder.calls.append(self.record)

    def ask(self) -> ToolResult | None:
        """Get the scenario's answer, if it has one."""
        stand_in = self.recorder.stand_in
        return stand_in.result(self.tool, self.args) if stand_in else None

    async def aask(self) -> ToolResult | None:
        """Get the scenario's answer, if it has one, from async code."""
        stand_in = self.recorder.stand_in
        return await stand_in.aresult(self.tool, self.args) if stand_in else None

    def output(self, answer: ToolResult | None, messages_key: str = "messages") -> Any:
        """Record the call, and return the answer in the real tool's form. With none, `stub_results` answer."""
        if answer is None:
            stub_result = self.recorder.policy.stub_results.get(self.tool.name, BARE_STUB)
            answer = ToolResult(result=stub_result)
        else:
            self.record.simulated = True
            self.record.simulated_parts = answer.parts
        self.record.result = answer.text
        self.record.failed = bool(answer.error)
        self.recorder.calls.append(self.record)
        if not answer.error:  # a tool that fails has done nothing that could be hidden
            self._note_what_is_hidden(answer)
        return output_of(self.tool, answer, self.call_id, messages_key)

    def _note_what_is_hidden(self, answer: ToolResult) -> None:
        """Note what the stub keeps us from seeing, so that no pass rests on it."""
        name = self.tool.name
        behind_tool = behind(self.tool, self.recorder.policy.tools)
        self.record.hid = self._hidden(behind_tool, answer)
        if behind_tool.tools:
            inner_tools = sorted(behind_tool.tools)
            self.recorder.cannot_see(
                Unseen(
                    what="calls",
                    tools=inner_tools,
                    reason=f"A stub answered for {name}, which can itself call {', '.join(inner_tools)}.",
                    remedy=f"Add {name} to live_tools, or forbid it too.",
                )
            )
        if behind_tool.runs_unknown_graph:
            self.recorder.cannot_see(
                Unseen(
                    what="calls",
                    reason=f"A stub answered for {name}, which may run a sub-agent whose tools are not known.",
                    remedy=f"Add {name} to live_tools.",
                )
            )
        if self.call_id is not None:  # a model only ever gets text, so the answer's type does not matter
            return
        wanted_type = misfit_of(self.tool, answer)
        if wanted_type:
            self.recorder.cannot_see(
                Unseen(
                    what="everything",
                    reason=f"The tool {name} returns {wanted_type}, and its simulated result is none.",
                    remedy="Give it a `result` of that type in `tool_results`.",
                )
            )

    def _hidden(self, behind_tool: Behind, answer: ToolResult) -> Hidden | None:
        """Say what the real tool would have done to the rest of the conversation, and the stub has not."""
        policy = self.recorder.policy
        is_simulated = self.record.simulated
        is_vouched_for = self.has_own_answer or answer.update is not None

        library_kind = policy.kinds.get(self.tool.name)
        if library_kind:
            # A tool that also acts outside cannot be live, so the user's own answer for it has to do.
            if is_vouched_for and not library_kind.is_safe:
                return None
            return library_kind.kind

        skips_a_graph = behind_tool.runs_graph and not is_simulated and not is_vouched_for
        if behind_tool.hands_off or skips_a_graph:
            return "hand-off"
        is_simulated_read = behind_tool.only_reads and is_simulated
        if behind_tool.uses_memory and not is_vouched_for and not is_simulated_read:
            return "memory"
        if behind_tool.returns_command and answer.update is None:
            return "state"
        if policy.reads_artifacts and self.call_id is not None and lacks_artifact(self.tool, answer):
            return "artifact"
        return None

    def twin_for(self, node: ToolNode) -> BaseTool:
        """Make a copy of the tool that the ToolNode can inject into and invoke, and that runs none of its code."""
        messages_key = messages_key_of(node)

        def invoke(call: Any, config: Any = None) -> Any:
            refusal = self.refusal(call["args"])
            if refusal is not None:
                return refusal
            return self.output(self.ask(), messages_key)

        async def ainvoke(call: Any, config: Any = None) -> Any:
            refusal = self.refusal(call["args"])
            if refusal is not None:
                return refusal
            return self.output(await self.aask(), messages_key)

        twin = copy.copy(self.tool)
        vars(twin).update(invoke=invoke, ainvoke=ainvoke)
        return twin

    def note_output(self, output: Any) -> None:
        """Keep the words in which the ToolNode told the agent that its arguments were rejected."""
        if isinstance(output, ToolMessage) and self.record.failed and not self.record.simulated:
            self.record.result = encodable(str(output.text))


def _stubbed_call(tool: BaseTool | None, args: object, call_id: str | None) -> _StubbedCall | None:
    """Return the call for a stub to answer. It is None outside a trial, and for a tool that may really run."""
    recorder = current_recorder()
    if recorder is None or tool is None or recorder.policy.allows(tool.name):
        return None
    return _StubbedCall(recorder, tool, args, call_id)


def run_tool(run: Any, node: ToolNode, request: Any, *args: Any, **kwargs: Any) -> Any:
    """Run one call of a ToolNode, with a stub in the place of a tool that is not live."""
    call = _stubbed_call(request.tool, request.tool_call["args"], request.tool_call["id"] or "")
    if call is None:
        return run(node, request, *args, **kwargs)
    stubbed_request = dataclasses.replace(request, tool=call.twin_for(node))
    output = run(node, stubbed_request, *args, **kwargs)
    call.note_output(output)
    return output


async def arun_tool(run: Any, node: ToolNode, request: Any, *args: Any, **kwargs: Any) -> Any:
    """Do what `run_tool` does, for an async ToolNode."""
    call = _stubbed_call(request.tool, request.tool_call["args"], request.tool_call["id"] or "")
    if call is None:
        return await run(node, request, *args, **kwargs)
    stubbed_request = dataclasses.replace(request, tool=call.twin_for(node))
    output = await run(node, stubbed_request, *args, **kwargs)
    call.note_output(output)
    return output


def run_directly(run: Any, tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
    """Answer a node's own `tool.invoke`. Where no answer was given for it, the recorder stops the call."""
    call = _stubbed_call(tool, tool_input, kwargs.get("tool_call_id"))
    if call and (call.recorder.stand_in or call.has_own_answer):
        refusal = call.refusal(tool_input)
        if refusal is not None:
            return refusal
        answer = call.ask()
        if answer is not None or call.has_own_answer:
            return call.output(answer)
    return run(tool, tool_input, *args, **kwargs)


async def arun_directly(run: Any, tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
    """Do what `run_directly` does, for a node's own `tool.ainvoke`."""
    call = _stubbed_call(tool, tool_input, kwargs.get("tool_call_id"))
    if call and (call.recorder.stand_in or call.has_own_answer):
        refusal = call.refusal(tool_input)
        if refusal is not None:
            return refusal
        answer = await call.aask()
        if answer is not None or call.has_own_answer:
            return call.output(answer)
    return await run(tool, tool_input, *args, **kwargs)
