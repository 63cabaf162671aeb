"""A scripted server on 127.0.0.1 that refuses the histories which Anthropic and OpenAI's Responses API refuse."""

import hashlib
import itertools
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_PREFIXES = {"message": "msg_", "reasoning": "rs_", "function_call": "fc_", "web_search_call": "ws_"}


def _signature(body, upto, thought):
    bound = [body.get("system"), body.get("tools"), body["messages"][:upto], thought]
    return hashlib.sha256(json.dumps(bound, sort_keys=True).encode()).hexdigest()


def _blocks(message, kind):
    return [] if isinstance(message["content"], str) else [b for b in message["content"] if b["type"] == kind]


def anthropic_problems(body):
    messages, seen = body["messages"], set()
    if messages[0]["role"] != "user":
        yield "The first message must use the user role."
    for at, message in enumerate(messages):
        if not message["content"]:
            yield f"messages.{at}: all messages must have non-empty content."
        for block in _blocks(message, "thinking"):
            if block["signature"] != _signature(body, at, block["thinking"]):
                yield f"messages.{at}: Invalid `signature` in `thinking` block."
        calls = [block["id"] for block in _blocks(message, "tool_use")]
        if seen.intersection(calls) or not all(re.fullmatch(r"[\w-]+", call) for call in calls):
            yield f"messages.{at}: `tool_use` ids must be unique and well formed."
        seen.update(calls)
        results = [
            block["tool_use_id"] for later in messages[at + 1 : at + 2] for block in _blocks(later, "tool_result")
        ]
        if sorted(calls) != sorted(results):
            yield f"messages.{at}: each `tool_use` needs a `tool_result` immediately after it."


def responses_problems(items, issued):
    """`issued` has each id that the server gave, with the id of the reasoning item that came before it."""
    # The oldest client gives a message no type, and null for an id that it lacks.
    items = [{"type": "message"} | {key: value for key, value in item.items() if value is not None} for item in items]
    ids = [item["id"] for item in items if "id" in item]
    if len(ids) != len(set(ids)):
        yield "Duplicate item found."
    calls = [item["call_id"] for item in items if item["type"] == "function_call"]
    outputs = [item["call_id"] for item in items if item["type"] == "function_call_output"]
    if sorted(calls) != sorted(outputs) or len(calls) != len(set(calls)):
        yield "No tool output found for function call."
    for at, item in enumerate(items):
        if item["type"] == "web_search_call" and "id" not in item:
            yield f"Missing required parameter: 'input[{at}].id'."
        if "id" not in item:
            continue
        if not item["id"].startswith(_PREFIXES[item["type"]]) or item["id"] not in issued:
            yield f"Invalid 'input[{at}].id': {item['id']}."
        elif item["type"] == "reasoning":
            if not any(issued.get(later.get("id")) == item["id"] for later in items[at + 1 : at + 2]):
                yield f"Item {item['id']} of type 'reasoning' was provided without its required following item."
        elif issued[item["id"]] not in ids:
            yield f"Item {item['id']} was provided without its required 'reasoning' item."


def _words(shown, last):
    """A scripted model: it notes a name that it is told, and gives the last one that it can see. None is a call."""
    if "Remember" in last:
        return None
    if "?" not in last:
        return "Noted."
    names = re.findall(r"release is called (\w+)", shown)
    return f"It is called {names[-1]}." if names else "I do not know."


class StrictServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.refusals, self.refuses = [], lambda body: False
        self._numbers, self._issued, self._histories = itertools.count(), {}, {}

    def anthropic(self, body):
        number, last = next(self._numbers), body["messages"][-1]["content"]
        last = last if isinstance(last, str) else last[-1].get("text", "")
        thought = "The user has said that the release is called Heron."
        content = [{"type": "thinking", "thinking": thought, "signature": _signature(body, None, thought)}]
        words = _words(json.dumps([body.get("system"), body["messages"]]).replace(thought, ""), last)
        call = {"type": "tool_use", "id": f"toolu_{number}", "name": "note", "input": {"text": last}}
        content.append({"type": "text", "text": words} if words else call)
        usage = {"input_tokens": 5, "output_tokens": 5}
        reply = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"], "usage": usage}
        return list(anthropic_problems(body)), reply | {"stop_reason": "end_turn", "content": content}

    def responses(self, body):
        number = next(self._numbers)
        items = [*self._histories.get(body.get("previous_response_id"), []), *body["input"]]
        last = items[-1]["content"] if items[-1].get("role") == "user" else ""
        words = _words(json.dumps(items), last)
        text = [{"type": "output_text", "text": words, "annotations": []}]
        said = [
            {"type": "web_search_call", "id": f"ws_{number}", "status": "completed", "action": {"type": "search"}},
            {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": text},
        ]
        call = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": "note"}
        output = said if words else [call | {"arguments": json.dumps({"text": last})}]
        self._issued |= {item["id"]: f"rs_{number}" for item in output} | {f"rs_{number}": None}
        output = [{"type": "reasoning", "id": f"rs_{number}", "summary": []}, *output]
        self._histories[f"resp_{number}"] = [*items, *output]
        reply = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": body["model"], "tools": []}
        reply |= {"status": "completed", "tool_choice": "auto", "parallel_tool_calls": True, "output": output}
        return list(responses_problems(items, self._issued)), reply


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        problems, reply = (self.server.responses if self.path.endswith("/responses") else self.server.anthropic)(body)
        if self.server.refuses(body):
            problems.append("A rule that is not documented.")
        if problems:
            self.server.refusals += problems
            reply = {"type": "error", "error": {"type": "invalid_request_error", "message": problems[0]}}
        self.send_response(400 if problems else 200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


@contextmanager
def strict_server():
    with StrictServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
