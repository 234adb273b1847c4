"""One HTTP request from a host and its response, as plain ASGI."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, MutableMapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

from pydantic_core import to_json

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, as_object, only_text
from mcp_guard.protocol import errors
from mcp_guard.protocol import headers as names
from mcp_guard.protocol.errors import INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR
from mcp_guard.protocol.jsonrpc import is_message
from mcp_guard.protocol.messages import LOG_MESSAGE, MAX_MESSAGE_BYTES, PROGRESS, TOO_LARGE, is_modern

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Scope]]
Send = Callable[[Scope], Awaitable[None]]

_KEEP_ALIVE_SECONDS = 15
_WATCH_AFTER_SECONDS = 0.05
"""Most replies are quicker than this, and are spared the task that watches for a hang-up."""
_MOST_QUEUED = 1000
_MODERN_STATUSES = {
    errors.METHOD_NOT_FOUND: 404,
    errors.HEADER_MISMATCH: 400,
    errors.MISSING_CAPABILITY: 400,
    errors.UNSUPPORTED_VERSION: 400,
}


class HttpError(GuardError):
    """Refuses a request. The message goes out as a JSON-RPC error, which a client will show."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None, code: int = 0) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers or {}
        self.code = code or (INTERNAL_ERROR if status >= 500 else INVALID_REQUEST)


class HttpExchange:
    """One request and its response. It is plain JSON if the answer comes first, and an event stream otherwise."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.method: str = scope["method"]
        self.path: str = scope["path"].rstrip("/")
        self.headers = _joined(scope["headers"])
        self.status = 200
        self.response_headers: list[tuple[bytes, bytes]] = []
        self.is_streaming = self.has_ended = self.is_modern = False
        self.is_standing = self.method == "GET"
        """Whether it only waits for news, and so is no call in flight."""
        self.first_event = b""
        self.request_id: object = None
        self._scope, self._receive, self._send = scope, receive, send
        self._queued: deque[bytes] = deque()
        self._news: asyncio.Future[None] | None = None
        self.has_hung_up = False

    @property
    def query(self) -> dict[str, str]:
        return {name: values[0] for name, values in parse_qs(self._scope["query_string"].decode("latin-1")).items()}

    @property
    def target(self) -> str:
        """The path and the query, as they were sent."""
        return str(b"%b?%b" % (self._scope["raw_path"], self._scope["query_string"]), "latin-1")

    def add_header(self, name: str, value: str) -> None:
        self.response_headers.append((name.encode(), value.encode()))

    def adopt(self, headers: Iterable[tuple[bytes, bytes]]) -> None:
        latest = [
            (name.lower(), value) for name, value in headers if name.decode("latin-1").lower() not in names.ONE_HOP
        ]
        self.response_headers = [each for each in self.response_headers if each[0] not in dict(latest)] + latest

    async def read(self) -> bytes:
        """The request's body. Raises HttpError."""
        if int(self.headers.get("content-length") or 0) > MAX_MESSAGE_BYTES:
            raise HttpError(413, f"This is {TOO_LARGE}.")
        chunks, size, has_more = [], 0, True
        while has_more:
            event = await self._receive()
            if event["type"] == "http.disconnect":
                raise HttpError(400, "The body broke off.")
            chunks.append(event.get("body", b""))
            size, has_more = size + len(chunks[-1]), event.get("more_body", False)
            if size > MAX_MESSAGE_BYTES:
                raise HttpError(413, f"This is {TOO_LARGE}.")
        return b"".join(chunks)

    async def message(self) -> Json:
        """The guards could not judge a batch, so a body is one message. Raises HttpError."""
        try:
            message = jsontext.loads(await self.read())
        except ValueError:
            raise HttpError(400, "The body is not JSON.", code=PARSE_ERROR) from None
        if not (isinstance(message, dict) and is_message(message)):
            raise HttpError(400, "The body must be one JSON-RPC message.")
        self.is_modern = is_modern(message.get("params") or {})
        self.is_standing = message.get("method") == "subscriptions/listen"
        self.request_id = message.get("id")
        return message

    async def respond(self, status: int, body: bytes = b"", content_type: str = "application/json") -> None:
        own = [(b"content-length", b"%d" % len(body)), (b"content-type", content_type.encode())]
        await self._send({"type": "http.response.start", "status": status, "headers": own + self.response_headers})
        await self._send({"type": "http.response.body", "body": body})

    async def refuse(self, error: HttpError) -> None:
        for name, value in error.headers.items():
            self.add_header(name, value)
        refusal = {"jsonrpc": "2.0", "id": self.request_id, "error": {"code": error.code, "message": str(error)}}
        await self.respond(error.status, jsontext.encode(refusal))

    def put(self, message: Json) -> None:
        """Queue a message. A reply ends the response."""
        is_reply = "method" not in message
        if not is_reply:
            self.start_stream()
        elif self.is_modern and self.status == 200 and "error" in message:
            self.status = _MODERN_STATUSES.get(message["error"]["code"], 200)
        if len(self._queued) < _MOST_QUEUED or message.get("method") not in (PROGRESS, LOG_MESSAGE):
            data = _encoded(message)
            self._queued.append(b"event: message\ndata: %b\n\n" % data if self.is_streaming else data)
            self._wake()
        if is_reply and self.method == "POST":
            self.end()

    def start_stream(self) -> None:
        self.is_streaming = True
        self._wake()

    def end(self) -> None:
        self.has_ended = True
        self._wake()

    def hang_up(self) -> None:
        """End the response as if its client had left."""
        self.has_hung_up = True
        self._wake()

    async def write(self) -> bool:
        """Write what is queued, until the response ends. Returns False if the client hung up first."""
        loop, watchers, has_started = asyncio.get_running_loop(), [], False
        timer = loop.call_later(_WATCH_AFTER_SECONDS, lambda: watchers.append(loop.create_task(self._watch())))
        try:
            while not self.has_hung_up:
                if self.has_ended and self._queued and not self.is_streaming:
                    await self.respond(self.status, self._queued.pop())
                    return True
                if (self.is_streaming or self.has_ended) and not has_started:
                    has_started = True
                    await self._start_response()
                elif self._queued and has_started:
                    await self._send({"type": "http.response.body", "body": self._queued.popleft(), "more_body": True})
                elif self.has_ended:
                    await self._send({"type": "http.response.body", "body": b""})
                    return True
                else:
                    self._news = loop.create_future()
                    await self._news
            if not has_started:
                await self._start_response()
            await self._send({"type": "http.response.body", "body": b""})
            return False
        finally:
            self.has_ended = True
            timer.cancel()
            for watcher in watchers:
                watcher.cancel()

    async def _start_response(self) -> None:
        own = {b"content-type": b"text/event-stream", b"cache-control": b"no-cache", b"x-accel-buffering": b"no"}
        headers = [*own.items(), *(each for each in self.response_headers if each[0] not in own)]
        await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": self.first_event, "more_body": True})

    async def _watch(self) -> None:
        while not self.has_hung_up:
            try:
                async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                    self.has_hung_up = (await self._receive())["type"] == "http.disconnect"
            except TimeoutError:
                if not self.has_ended:  # clients and proxies give up on a silent response
                    self.is_streaming = True
                    self._queued.append(b": ping\n\n")
            self._wake()

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)


def _joined(headers: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    """A repeated header becomes one list, so that a second copy cannot hide behind the first."""
    joined: dict[str, str] = {}
    for raw_name, raw_value in headers:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
        joined[name] = f"{joined[name]}{'; ' if name == 'cookie' else ', '}{value}" if name in joined else value
    return joined


def _encoded(message: Json) -> bytes:
    """Other clients wait meanwhile, and pydantic writes a long text twice as fast."""
    if len(only_text(as_object(message.get("result"))) or "") > jsontext.LONG:
        with suppress(ValueError):  # a lone surrogate
            return to_json(message)
    return jsontext.encode(message)
