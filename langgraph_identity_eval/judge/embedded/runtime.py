"""The embedded model as a LangChain chat model, over a worker process that is replaced when it has grown.

The runtime never empties its prefix cache (36 MB a request with SmolLM3), and turning that cache off is three times
slower. Ending the process is the only way to free it.
"""

import atexit
import contextlib
import json
import re
import subprocess
import threading
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from ..._util.errors import IdentityEvalError
from ...schema.messages import visible_text
from .prepare import DEFAULT_MODEL, WORKER, kill_tree, prepared_folder, process_tree

MAX_GROWTH_BYTES = 1_100_000_000
_SPECIAL_TOKEN = re.compile(r"<(?=\||/?(?:think|tool_call|tool_response)>)")

_runtimes: dict[str, "Runtime"] = {}
_runtimes_lock = threading.Lock()


class EmbeddedModelError(IdentityEvalError):
    """The embedded model refused a request, or its process died."""

    is_retryable = True


class Runtime:
    """One model, serving one request at a time. Use `runtime_for`, so that an agent and a judge share it."""

    def __init__(self, model: str) -> None:
        self.model = model
        self.restarts = 0
        self.lock = threading.RLock()
        """Hold it across requests that share a prefix, so that they follow one another."""
        self._folder: Path | None = None
        self._process: subprocess.Popen[str] | None = None
        self._size_at_start = 0
        self._switches = ""
        atexit.register(self.stop)

    def prepare(self) -> Path:
        """Download and quantise the model unless that is done, and return its folder."""
        with self.lock:
            if self._folder is None:
                self._folder = prepared_folder(self.model)
                template = (self._folder / "tokenizer_config.json").read_text(encoding="utf-8")
                # SmolLM3 would otherwise think aloud, under a long system header that holds today's date.
                self._switches = "".join(f" {word}" for word in ("/no_think", "/system_override") if word in template)
            return self._folder

    def ask(self, system: str, messages: list[dict[str, str]], **options: Any) -> dict[str, Any]:
        """Send one request to the worker, starting a new worker if needed."""
        with self.lock:
            self.prepare()
            turns = [{"role": "system", "content": system + self._switches}, *messages]
            # A chat-template token in the text must stay text.
            turns = [{**turn, "content": _SPECIAL_TOKEN.sub("< ", turn["content"])} for turn in turns]
            if self._process and (self._process.poll() is not None or self._growth() > MAX_GROWTH_BYTES):
                self.stop()
                self.restarts += 1
            try:
                process = self._process or self._start()
                print(json.dumps({"messages": turns, **options}), file=process.stdin, flush=True)
                answer = self._read(process)
            except BaseException:
                self.stop()  # an answer still on its way would be taken for the next request's
                raise
        if "error" in answer:
            raise EmbeddedModelError(f"{self.model} refused the request: {answer['error']}")
        return answer

    def stop(self) -> None:
        """End the worker."""
        process, self._process = self._process, None
        if process:
            kill_tree(process)
            with contextlib.suppress(OSError, ValueError):
                process.communicate()

    def _start(self) -> subprocess.Popen[str]:
        folder = self.prepare()
        with folder.with_name(f"{folder.name}.log").open("wb") as log:
            self._process = subprocess.Popen(
                [*WORKER, "serve", folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, encoding="utf-8"
            )
        self._read(self._process)
        self._size_at_start = 0
        self._size_at_start = self._growth()
        return self._process

    def _read(self, process: subprocess.Popen[str]) -> dict[str, Any]:
        line = process.stdout.readline() if process.stdout else ""
        if not line:
            raise EmbeddedModelError(
                f"The process of {self.model} ended, perhaps for want of memory. Its log is {self._folder}.log."
            )
        answer: dict[str, Any] = json.loads(line)
        return answer

    def _growth(self) -> int:
        size = 0
        for process in process_tree(self._process) if self._process else []:
            with contextlib.suppress(Exception):  # it has just ended
                size += process.memory_info().rss
        return size - self._size_at_start


def runtime_for(model: str) -> Runtime:
    """Return the one runtime that this process keeps for the model."""
    with _runtimes_lock:
        if model not in _runtimes:
            _runtimes[model] = Runtime(model)
        return _runtimes[model]


class EmbeddedChat(BaseChatModel):
    """Text in, text out. It calls no tools."""

    model: str = DEFAULT_MODEL
    max_tokens: int = 120
    temperature: float = 0.0

    @property
    def _llm_type(self) -> str:
        return "local"

    @property
    def runtime(self) -> Runtime:
        """The runtime that serves this model."""
        return runtime_for(self.model)

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        system = "\n\n".join(visible_text(message) for message in messages if message.type == "system")
        turns = [
            {"role": "assistant" if message.type == "ai" else "user", "content": visible_text(message)}
            for message in messages
            if message.type != "system"
        ]
        options = {"max_tokens": kwargs.get("max_tokens", self.max_tokens), "temperature": self.temperature}
        if stop:
            options["stop_seqs"] = stop
        if schema := kwargs.get("json_schema"):
            options |= {"grammar_type": "json_schema", "grammar": json.dumps(schema)}
        answer = self.runtime.ask(system or "You are a helpful assistant.", turns, **options)
        tokens = answer["input_tokens"], answer["output_tokens"]
        message = AIMessage(
            answer["text"],
            usage_metadata={"input_tokens": tokens[0], "output_tokens": tokens[1], "total_tokens": sum(tokens)},
            response_metadata={"model_name": f"local:{self.model}", "finish_reason": answer["finish_reason"]},
        )
        return ChatResult(generations=[ChatGeneration(message=message)])
