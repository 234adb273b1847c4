"""A bare host on a child's stdio. Unlike the SDK's client, it checks and repairs nothing."""

import itertools
import json
import subprocess
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

LEGACY, MODERN = "2025-11-25", "2026-07-28"


def eventually(condition, seconds=20):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def text_of(result):
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")


def ref_of(result):
    return result["_meta"]["mcp-guard"]["result_ref"]


def envelope(capabilities):
    return {
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    }


class Requests:
    """What a host can ask, given `request`."""

    def result(self, method, params=None):
        reply = self.request(method, params)
        assert "result" in reply, reply
        return reply["result"]

    def tools(self):
        return {tool["name"]: tool for tool in self.result("tools/list")["tools"]}

    def use(self, name, /, **arguments):
        return self.result("tools/call", {"name": name, "arguments": arguments})

    def call(self, tool_ref, arguments=None, **more):
        return self.use("call_tool", tool_ref=tool_ref, arguments={} if arguments is None else arguments, **more)

    def find(self, query, **more):
        return text_of(self.use("find_tool", query=query, **more))

    def read_all(self, ref, **selector):
        pages, cursor = [], {}
        while cursor is not None:
            page = self.use("read_result", result_ref=ref, **selector, **cursor)
            assert not page.get("isError"), page
            pages.append(page["content"][0]["text"])
            following = page.get("_meta", {}).get("mcp-guard", {}).get("next_cursor")
            cursor = following and {"cursor": following}
        return "".join(pages)

    def recover(self, ref):
        return json.loads(self.read_all(ref, raw=True, max_tokens=50_000))

    def heard(self, method):
        return [each.get("params", {}) for each in self.notifications if each["method"] == method]


class Host(Requests):
    """`answer` is given each request of the server, and returns its result, or None to leave it open."""

    def __init__(self, command, log, *, version=LEGACY, capabilities=None, answer=lambda request: {}, **options):
        self.version, self.capabilities, self.answer, self.log = version, capabilities or {}, answer, log
        self.notifications, self.questions, self.lines = [], [], []
        self.ids, self._replies, self._writing = itertools.count(1), {}, threading.Lock()
        with log.open("ab") as stderr:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, **options
            )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def greet(self):
        if self.version != MODERN:
            hello = {"protocolVersion": self.version, "capabilities": self.capabilities}
            self.welcome = self.result("initialize", hello | {"clientInfo": {"name": "tests", "version": "0"}})
            self.write({"method": "notifications/initialized"})
        return self

    def close(self):
        with suppress(OSError):
            self.process.stdin.close()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
        self._reader.join(5)
        self.process.stdout.close()

    def write(self, message):
        self.write_line(json.dumps({"jsonrpc": "2.0", **message}))

    def write_line(self, line):
        with self._writing:
            self.process.stdin.write(line.encode() + b"\n")
            self.process.stdin.flush()

    def expect(self):
        """A future reply, with the `id` to send its request under."""
        reply = Future()
        reply.id = next(self.ids)
        self._replies[reply.id] = reply
        return reply

    def send(self, method, params=None):
        params = dict(params or {})
        if self.version == MODERN:
            params["_meta"] = envelope(self.capabilities) | params.get("_meta", {})
        reply = self.expect()
        self.write({"id": reply.id, "method": method, "params": params})
        return reply

    def send_call(self, tool_ref, arguments=None, **params):
        arguments = {"tool_ref": tool_ref, "arguments": arguments or {}}
        return self.send("tools/call", {"name": "call_tool", "arguments": arguments, **params})

    def request(self, method, params=None):
        return self.send(method, params).result(60)

    def _read(self):
        for line in self.process.stdout:
            self.lines.append(line[:2000].decode(errors="replace"))
            message = json.loads(line)
            if "method" not in message:
                self._replies.pop(message["id"]).set_result(message)
            elif "id" in message:
                self.questions.append(message)
                if (result := self.answer(message)) is not None:
                    self.write({"id": message["id"], "result": result})
            else:
                self.notifications.append(message)
        for reply in list(self._replies.values()):
            reply.set_result({"error": {"message": f"the process ended: {self.log.read_text()[-2000:]}"}})
