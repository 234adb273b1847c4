"""A scripted model on loopback that speaks the four APIs of the hosts.

A script takes the tool results so far, as the host showed them to the model, and returns the next call or None.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LAST_WORDS = "The script has ended."


class Anthropic:
    def results(self, request):
        blocks = [
            block for each in request["messages"] if isinstance(each["content"], list) for block in each["content"]
        ]
        return [block["content"] for block in blocks if block["type"] == "tool_result"]

    def events(self, call, number):
        if call:
            block = {
                "type": "tool_use",
                "id": f"toolu_{number}",
                "name": f"mcp__{call.entry}__{call.tool}",
                "input": {},
            }
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "m", "content": []}
        return [
            {"type": "message_start", "message": message | {"usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]


class Responses:
    def results(self, request):
        return [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]

    def events(self, call, number):
        if call:
            item = {"type": "function_call", "call_id": f"call_{number}", "arguments": json.dumps(call.arguments)}
            item |= {"namespace": f"mcp__{call.entry.replace('-', '_')}", "name": call.tool}
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": LAST_WORDS}]}
        return [
            {"type": "response.created", "response": {"id": f"resp_{number}"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"resp_{number}"}},
        ]


class Gemini:
    def results(self, request):
        parts = [part for content in request["contents"] for part in content["parts"]]
        return [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]

    def events(self, call, number):
        part = {"text": LAST_WORDS}
        if call:
            part = {"functionCall": {"name": f"mcp_{call.entry}_{call.tool}", "args": call.arguments}}
        return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


class ChatCompletions:
    def results(self, request):
        return [message["content"] for message in request["messages"] if message["role"] == "tool"]

    def events(self, call, number):
        delta = {"role": "assistant", "content": LAST_WORDS}
        if call:
            function = {"name": f"{call.entry}_{call.tool}", "arguments": json.dumps(call.arguments)}
            tool_call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
            delta = {"role": "assistant", "tool_calls": [tool_call]}
        choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if call else "stop"}
        return [{"id": f"chat_{number}", "choices": [choice]}]


APIS = {
    "/v1/messages": Anthropic(),
    "/v1/responses": Responses(),
    ":streamGenerateContent": Gemini(),
    "/v1/chat/completions": ChatCompletions(),
}


def text_of(value):
    """The strings in a tool result, however the API nests them."""
    if isinstance(value, dict | list):
        return "\n".join(map(text_of, value.values() if isinstance(value, dict) else value))
    return str(value)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api = next((api for path, api in APIS.items() if self.path.split("?")[0].endswith(path)), None)
        if api is None:
            self.send_error(404)
            return
        call = None
        if request.get("tools"):  # hosts also ask for titles and the like
            self.server.results = [text_of(result) for result in api.results(request)]
            call = self.server.script(self.server.results)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in api.events(call, len(self.server.results)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


@contextmanager
def model_api():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url, server.results = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
