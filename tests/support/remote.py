"""The scripted server over Streamable HTTP or legacy SSE on loopback."""

import json
import secrets
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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

    def open_stream(self, headers=None):
        self.send_response(200)
        for name, value in {"content-type": "text/event-stream", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()

    def event(self, message):
        self.wfile.write(f"data: {json.dumps({'jsonrpc': '2.0', **message})}\n\n".encode())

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
        self.sessions, self.requests, self.ran, self.hung_up = {}, [], [], []
        self.gate = lambda request, message: False
        self.entry = rig.servers[name] = {"url": self.url}

    def handle(self, request):
        message = json.loads(request.body) if request.body.startswith(b"{") else {}
        self.requests.append(({name.lower(): value for name, value in request.headers.items()}, message))
        if not self.gate(request, message):
            self.respond(request, message)

    def respond(self, request, message):
        if request.command != "POST":
            return request.reply(405)
        if not request.body:  # the client hung up after the headers
            return None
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
        request.open_stream(headers)
        answered = []

        def send(said):
            answered.append("method" not in said)
            request.event(said)

        self.sessions[session].receive(message, send)
        if not any(answered):
            request.rfile.read(1)  # until the client hangs up
            self.hung_up.append(message)
        return None

    def received(self, method):
        return [message for _, message in self.requests if message.get("method") == method]


class SseRemote(Remote):
    """The scripted server over legacy SSE. `sessions` holds those that are open."""

    def __init__(self, rig, name, **script):
        super().__init__(rig, name, **script)
        self.entry["url"] = self.url = f"{self.origin}/sse"
        self.streams = []

    def respond(self, request, message):
        if request.command == "POST":
            request.reply(202)
            if message.get("method") == "tools/call":
                self.ran.append(message["params"]["name"])
            threading.Thread(target=self.sessions[request.path].receive, args=[message], daemon=True).start()
            return
        endpoint = f"/messages/{secrets.token_hex(4)}"
        self.sessions[endpoint] = Upstream(self.script, request.event)
        self.streams.append(request.connection)
        request.open_stream()
        request.wfile.write(f"event: endpoint\ndata: {endpoint}\n\n".encode())
        request.rfile.read(1)  # until either side hangs up
        del self.sessions[endpoint]
