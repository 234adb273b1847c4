"""The scripted server over Streamable HTTP on loopback, and a bare HTTP host."""

import itertools
import json
import re
import secrets
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

from support import MCP_GUARD
from support.host import LEGACY, MODERN, Requests, envelope, eventually
from support.upstream import Upstream


class Handler(BaseHTTPRequestHandler):
    """Hands each request to `self.server.owner.handle`."""

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with suppress(OSError):
            self.server.owner.handle(self)

    do_POST = do_DELETE = do_CONNECT = do_GET

    def reply(self, status, body=None, headers=None):
        data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Loopback:
    """An HTTP server in a thread. With `tls`, an SSLContext, it serves HTTPS."""

    def __init__(self, rig, tls=None):
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.http.owner, self.http.request_queue_size = self, 200
        self.http.server_bind()
        self.http.server_activate()
        if tls:
            self.http.socket = tls.wrap_socket(self.http.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.http.server_port}"
        threading.Thread(target=self.http.serve_forever, args=[0.02], daemon=True).start()
        rig.callback(self.stop)

    def stop(self):
        self.http.shutdown()
        self.http.server_close()


class Remote(Loopback):
    """`gate(request, message)` sees each request first, and returns true if it has answered it."""

    def __init__(self, rig, name, tls=None, **script):
        super().__init__(rig, tls)
        self.script, self.url = {"name": name, **script}, f"{self.origin}/mcp"
        self.sessions, self.requests, self.ran = {}, [], []
        self.gate = lambda request, message: False
        self.entry = rig.servers[name] = {"url": self.url}

    def handle(self, request):
        message = json.loads(request.body) if request.body.startswith(b"{") else {}
        self.requests.append(({name.lower(): value for name, value in request.headers.items()}, message))
        if self.gate(request, message):
            return None
        if request.command != "POST":
            return request.reply(405)
        session, headers = request.headers.get("mcp-session-id"), {}
        if self.script.get("modern"):
            if request.headers.get("mcp-method") != message.get("method"):
                return request.reply(
                    400, {"jsonrpc": "2.0", "id": None, "error": {"code": -32020, "message": "Mismatch"}}
                )
            self.sessions.setdefault(session, Upstream(self.script, None))
        elif message.get("method") == "initialize":
            session = headers["mcp-session-id"] = secrets.token_hex(4)
            self.sessions[session] = Upstream(self.script, None)
        if session not in self.sessions:
            return request.reply(404)
        if "method" not in message or "id" not in message:
            self.sessions[session].receive(message)
            return request.reply(202)
        if message["method"] == "tools/call":
            self.ran.append(message["params"]["name"])
        request.send_response(200)
        for name, value in {"content-type": "text/event-stream", **headers}.items():
            request.send_header(name, value)
        request.end_headers()
        answered = []

        def send(said):
            answered.append("method" not in said)
            request.wfile.write(f"data: {json.dumps({'jsonrpc': '2.0', **said})}\n\n".encode())

        self.sessions[session].receive(message, send)
        if not any(answered):
            request.rfile.read(1)  # until the client hangs up
        return None


def serve(rig, *options):
    """Start `mcp-guard serve`, and return its origin."""
    log = rig.folder / f"serve-{secrets.token_hex(2)}.log"
    command = [*MCP_GUARD, "serve", "--port", "0", "--config", str(rig.configure().config), *options]
    with log.open("wb") as stderr:
        rig.serving = process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=stderr)
    rig.callback(process.wait, 20)
    rig.callback(process.terminate)
    found = eventually(lambda: re.search(r"Serving (http://\S+)/mcp", log.read_text()) or process.poll())
    assert process.poll() is None, log.read_text()
    return found[1]


class HttpHost(Requests):
    def __init__(self, rig, url, *, version=LEGACY, capabilities=None, answer=lambda request: {}, headers=None):
        self.url, self.version, self.capabilities, self.answer = url, version, capabilities or {}, answer
        self.notifications, self.questions, self._ids = [], [], itertools.count(1)
        accept = {"accept": "application/json, text/event-stream"}
        self.client = httpx2.Client(headers=accept | (headers or {}), timeout=60, trust_env=False)
        rig.callback(self.client.close)
        if version != MODERN:
            hello = {"protocolVersion": version, "capabilities": self.capabilities}
            self.welcome = self.result("initialize", hello | {"clientInfo": {"name": "tests", "version": "0"}})
            self.post({"method": "notifications/initialized"})
        self.client.headers["mcp-protocol-version"] = version

    def post(self, message):
        return self.client.post(self.url, json={"jsonrpc": "2.0", **message})

    def request(self, method, params=None, request_id=None):
        """The reply, or None if the stream ended without one. `status` is that of the latest request."""
        params, headers = dict(params or {}), {}
        if self.version == MODERN:
            params["_meta"] = envelope(self.capabilities) | params.get("_meta", {})
            name = params.get("name") or params.get("uri")
            headers = {"mcp-method": method} | ({"mcp-name": name} if name else {})
        message = {"jsonrpc": "2.0", "id": request_id or next(self._ids), "method": method, "params": params}
        with self.client.stream("POST", self.url, json=message, headers=headers) as response:
            self.status = response.status_code
            if "mcp-session-id" in response.headers:
                self.client.headers["mcp-session-id"] = response.headers["mcp-session-id"]
            if "event-stream" not in response.headers.get("content-type", ""):
                return json.loads(response.read() or "null")
            return self._follow(response)

    def listen(self):
        """Open the standing stream of a session, in the background."""
        opened = threading.Event()

        def follow():
            with suppress(httpx2.HTTPError, RuntimeError), self.client.stream("GET", self.url) as response:
                opened.set()
                self._follow(response)

        threading.Thread(target=follow, daemon=True).start()
        opened.wait(20)
        return self

    def _follow(self, response):
        for event in httpx2.EventSource(response, max_event_size=None):
            said = json.loads(event.data or "{}")
            if "method" not in said and said:
                return said
            if "id" in said:
                self.questions.append(said)
                self.post({"id": said["id"], "result": self.answer(said)})
            elif said:
                self.notifications.append(said)
        return None
