"""A scripted server on 127.0.0.1 that speaks as OpenAI, Anthropic, Gemini and Ollama do, for their real clients."""

import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .judges import answers_to


@dataclass
class Reply:
    """`finish` is stop, length, content_filter, refusal or nothing (no choices)."""

    text: str = ""
    status: int = 200
    finish: str = "stop"
    seconds: float = 0
    prompt_tokens: int = 100
    error: dict | None = None
    """The body's `error`, whatever the status."""


def _last_text(body):
    content = (body.get("messages") or body.get("input") or body["contents"])[-1]
    content = content.get("content") or content.get("parts")
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _chat(body, reply):
    refused = reply.finish == "refusal"
    message = {
        "role": "assistant",
        "content": None if refused else reply.text,
        "refusal": reply.text if refused else None,
    }
    choice = {"index": 0, "message": message, "finish_reason": "stop" if refused else reply.finish}
    usage = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": 10, "total_tokens": 110}
    choices = [] if reply.finish == "nothing" else [choice]
    return {
        "id": "c",
        "object": "chat.completion",
        "created": 1,
        "model": body["model"],
        "choices": choices,
        "usage": usage,
    }


def _responses(body, reply):
    part = {"type": "output_text", "text": reply.text, "annotations": []}
    part = {"type": "refusal", "refusal": reply.text} if reply.finish == "refusal" else part
    output = [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part]}]
    reason = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(reply.finish)
    return {
        "id": "r",
        "object": "response",
        "created_at": 1,
        "model": body["model"],
        "tools": [],
        "tool_choice": "auto",
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": [] if reply.finish == "nothing" else output,
        "parallel_tool_calls": True,
        "usage": {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110},
    }


def _gemini(body, reply):
    finish = {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "RECITATION", "refusal": "SAFETY"}
    candidate = {
        "content": {"role": "model", "parts": [{"text": reply.text}]},
        "finishReason": finish.get(reply.finish),
    }
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
    return {"candidates": [] if reply.finish == "nothing" else [candidate], "usageMetadata": usage}


def _anthropic(body, reply):
    return {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "stop_reason": "end_turn",
        "content": [{"type": "text", "text": reply.text}],
        "usage": {"input_tokens": 100, "output_tokens": 10},
    }


def _ollama(body, reply):
    message = {"role": "assistant", "content": reply.text}
    counts = {"prompt_eval_count": 100, "eval_count": 10}
    return {"model": body["model"], "message": message, "done": True, "done_reason": "stop", **counts}


_SHAPES = {"generateContent": _gemini, "/responses": _responses, "/messages": _anthropic, "/api/chat": _ollama}
OLLAMA_CONTEXT = 32_768


class ProviderServer(ThreadingHTTPServer):
    """Set `respond` to a function from the last message's text to text or a Reply. It starts as a sound judge."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests = []
        self.respond = answers_to
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def environment(self):
        url = f"http://127.0.0.1:{self.server_port}"
        return {
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_API_KEY": "test-openai-key-123",
            "GOOGLE_GEMINI_BASE_URL": url,
            "GOOGLE_API_KEY": "test-google-key-123",
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "test-anthropic-key-123",
            "AZURE_OPENAI_ENDPOINT": url,
            "AZURE_OPENAI_API_KEY": "test-azure-key-123",
            "OPENAI_API_VERSION": "2025-04-01-preview",
            "OLLAMA_HOST": url,
        }

    def handle_error(self, request, client_address):
        """A client that has timed out is expected."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # keep-alive shows up clients that are reused across event loops
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/api/show":
            return self._send(200, {"model_info": {"general.architecture": "a", "a.context_length": OLLAMA_CONTEXT}})
        self.server.requests.append((self.path, body))
        reply = self.server.respond(_last_text(body))
        reply = Reply(reply) if isinstance(reply, str) else reply
        time.sleep(reply.seconds)
        if reply.status != 200 or reply.error:
            error = reply.error or {"code": reply.status, "message": reply.text or "scripted failure"}
            return self._send(reply.status, {"error": error})
        return self._send(
            200, next((shape for part, shape in _SHAPES.items() if part in self.path), _chat)(body, reply)
        )

    def _send(self, status, body):
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass
