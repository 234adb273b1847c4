"""`mcp-guard serve` as a process, and bare hosts that reach it over HTTP."""

import itertools
import json
import os
import re
import secrets
import socket
import ssl
import subprocess
import threading
from collections import defaultdict
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from queue import Queue
from urllib.parse import urljoin

import httpx2
import pytest

from support import MCP_GUARD
from support.host import LEGACY, MODERN, Requests, envelope, eventually
from support.rig import Rig

ACCEPT = {"accept": "application/json, text/event-stream"}
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@contextmanager
def shared_rig(tmp_path_factory):
    """A rig with a home of its own, for a fixture that outlives one test."""
    with Rig(tmp_path_factory.mktemp("shared")) as rig, pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("MCP_GUARD_", "XDG_", "HF_")) or name.upper().endswith("_PROXY"):
                patch.delenv(name)
        patch.setenv("HOME", str(rig.folder))
        patch.setenv("MCP_GUARD_HOME", str(rig.folder / "state"))
        yield rig


def serve(rig, *options, own_key=False):
    """Start `mcp-guard serve`, and return its origin."""
    rig.serving_log = log = rig.folder / f"serve-{secrets.token_hex(2)}.log"
    command = [*MCP_GUARD, "serve", "--port", "0", "--config", str(rig.configure().config), *options]
    if not ("--token-file" in options or "MCP_GUARD_TOKEN" in os.environ or own_key):
        command.append("--no-auth")
    with log.open("wb") as stderr:
        rig.serving = process = subprocess.Popen(command, cwd=rig.folder, stdin=subprocess.DEVNULL, stderr=stderr)
    rig.callback(process.wait, 20)
    rig.callback(process.terminate)
    found = eventually(lambda: re.search(r"Serving (http://\S+)/mcp", log.read_text()) or process.poll())
    assert process.poll() is None, log.read_text()
    return found[1]


def in_background(work, *arguments, **options):
    outcome = Future()

    def run():
        try:
            outcome.set_result(work(*arguments, **options))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def plain_client(headers=None):
    """For http:// alone. Loading the certificates would take longer than most tests do."""
    return httpx2.Client(headers=ACCEPT | (headers or {}), timeout=60, trust_env=False, verify=NO_CERTIFICATES)


class HttpHost(Requests):
    """Over Streamable HTTP. `answer` is given each question, and returns its result."""

    def __init__(self, rig, url, *, version=LEGACY, capabilities=None, answer=lambda request: {}, headers=None):
        self.url, self.version, self.capabilities, self.answer = url, version, capabilities or {}, answer
        self.notifications, self.questions, self._ids = [], [], itertools.count(1)
        self.client = plain_client(headers)
        rig.callback(self.close)
        self._connect()
        if version != MODERN:
            hello = {"protocolVersion": version, "capabilities": self.capabilities}
            self.welcome = self.result("initialize", hello | {"clientInfo": {"name": "tests", "version": "0"}})
            self.post({"method": "notifications/initialized"})
        self.client.headers["mcp-protocol-version"] = version

    def close(self):
        if "mcp-session-id" in self.client.headers and not self.client.is_closed:
            with suppress(httpx2.TransportError):
                self.client.delete(self.url)
        self.client.close()

    def post(self, message):
        return self.client.post(self.url, json={"jsonrpc": "2.0", **message})

    def stream(self, method, params, request_id=None):
        """Send a request. Leaving the block hangs up."""
        params, headers = dict(params or {}), {}
        if self.version == MODERN:
            params["_meta"] = envelope(self.capabilities) | params.get("_meta", {})
            name = params.get("name") or params.get("uri")
            headers = {"mcp-method": method} | ({"mcp-name": name} if name else {})
        message = {"jsonrpc": "2.0", "id": request_id or next(self._ids), "method": method, "params": params}
        return self.client.stream("POST", self.url, json=message, headers=headers)

    def request(self, method, params=None, request_id=None):
        """The reply, or None if the stream ended without one. `response` is that of the latest request."""
        with self.stream(method, params, request_id) as response:
            self.response = response
            if "mcp-session-id" in response.headers:
                self.client.headers["mcp-session-id"] = response.headers["mcp-session-id"]
            is_stream = "event-stream" in response.headers.get("content-type", "")
            reply = next(self._replies(response), None) if is_stream else json.loads(response.read() or "null")
        if asked := (reply or {}).get("result", {}).get("inputRequests"):
            self.questions += asked.values()
            answers = {key: self.answer(question) for key, question in asked.items()}
            return self.request(
                method, params | {"inputResponses": answers, "requestState": reply["result"]["requestState"]}
            )
        return reply

    def listen(self):
        """Open the standing stream of a session, in the background."""
        self._standing = self.client.send(self.client.build_request("GET", self.url), stream=True)
        assert self._standing.is_success
        self.listening = in_background(self._hear_all)
        return self

    def _connect(self):
        pass

    def _hear_all(self):
        with closing(self._standing):
            for reply in self._replies(self._standing):
                self._arrived[reply["id"]].put(reply)

    def _replies(self, response):
        for event in httpx2.EventSource(response, max_event_size=None):
            said = (
                {"id": "endpoint", "path": event.data} if event.event == "endpoint" else json.loads(event.data or "{}")
            )
            if "method" not in said and said:
                yield said
            elif "id" in said:
                self.questions.append(said)
                self.post({"id": said["id"], "result": self.answer(said)})
            elif said:
                self.notifications.append(said)


class SseHost(HttpHost):
    """Over legacy SSE, where all that the server says comes on the standing stream."""

    def close(self):
        with suppress(OSError):
            self._standing.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)
        self.client.close()

    def request(self, method, params=None, request_id=None):
        request_id = request_id or next(self._ids)
        arrival = self._arrived[request_id]
        assert self.post({"id": request_id, "method": method, "params": params or {}}).status_code == 202
        return arrival.get(timeout=60)

    def _connect(self):
        self._arrived = defaultdict(Queue, endpoint=Queue())
        self.url = urljoin(self.url, self.listen()._arrived["endpoint"].get(timeout=60)["path"])
