"""A scripted OpenAI server on 127.0.0.1 that approves of everything, in whatever shape a tool asks for."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def _fitting(schema):
    if "enum" in schema:
        return schema["enum"][0]
    if "properties" in schema:
        return {name: _fitting(part) for name, part in schema["properties"].items()}
    return {"boolean": True, "number": 10, "integer": 10, "array": []}.get(str(schema.get("type")), "Kept.")


def _message(body):
    if tools := body.get("tools"):
        tool = tools[-1]["function"]
        call = {"name": tool["name"], "arguments": json.dumps(_fitting(tool["parameters"]))}
        return {"content": None, "tool_calls": [{"id": "c", "type": "function", "function": call}]}
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    if schema and "answers" in schema["properties"]:
        from tests.support.judges import answers_to  # it needs this package, which no peer's environment has

        return {"content": answers_to(body["messages"][-1]["content"])}
    return {"content": json.dumps(_fitting(schema) if schema else {"score": 10, "reason": "GRADE: C"})}


class AnyJudge(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.calls = 0
        url = f"http://127.0.0.1:{self.server_port}/v1"
        self.environment = {"OPENAI_BASE_URL": url, "OPENAI_API_BASE": url, "OPENAI_API_KEY": "scripted"}
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.calls += 1
        choice = {"index": 0, "message": {"role": "assistant", **_message(body)}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        reply = {"id": "c", "object": "chat.completion", "created": 1, "model": body["model"], "usage": usage}
        content = json.dumps({**reply, "choices": [choice]}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass
