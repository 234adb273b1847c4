"""The transports to a host over HTTP: Streamable HTTP in both eras, and the older HTTP with SSE. Plain ASGI."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, MutableMapping
from typing import Any
from urllib.parse import parse_qs, quote

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json
from mcp_guard.protocol import errors
from mcp_guard.protocol import headers as names
from mcp_guard.protocol.errors import INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR, NotRunError, ProtocolError
from mcp_guard.protocol.jsonrpc import Dispatcher, Request, Transport, is_message
from mcp_guard.protocol.messages import LOG_MESSAGE, MAX_MESSAGE_BYTES, PROGRESS, TOO_LARGE, is_modern
from mcp_guard.protocol.server_session import ServerSession

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Scope]]
Send = Callable[[Scope], Awaitable[None]]
OpenSession = Callable[[Transport, bool], ServerSession]
"""Makes a session on a transport. The flag says whether requests without a session share it."""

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

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers or {}
        self.code = INTERNAL_ERROR if status >= 500 else INVALID_REQUEST


class HttpExchange:
    """One request and its response. It is plain JSON if the answer comes first, and an event stream otherwise."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.method: str = scope["method"]
        self.path: str = scope["path"].rstrip("/")
        self.headers = _joined(scope["headers"])
        self.status = 200
        self.response_headers: list[tuple[bytes, bytes]] = []
        self.is_streaming = self.has_ended = self.is_modern = False
        self.first_event = b""
        self._scope, self._receive, self._send = scope, receive, send
        self._queued: deque[bytes] = deque()
        self._news: asyncio.Future[None] | None = None
        self._hung_up = False

    @property
    def query(self) -> dict[str, str]:
        return {name: values[0] for name, values in parse_qs(self._scope["query_string"].decode("latin-1")).items()}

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

    async def respond(self, status: int, body: bytes = b"", content_type: str = "application/json") -> None:
        own = [(b"content-length", b"%d" % len(body)), (b"content-type", content_type.encode())]
        await self._send({"type": "http.response.start", "status": status, "headers": own + self.response_headers})
        await self._send({"type": "http.response.body", "body": body})

    async def refuse(self, error: HttpError, request_id: object = None) -> None:
        for name, value in error.headers.items():
            self.add_header(name, value)
        refusal = {"jsonrpc": "2.0", "id": request_id, "error": {"code": error.code, "message": str(error)}}
        await self.respond(error.status, jsontext.encode(refusal))

    def put(self, message: Json) -> None:
        """Queue a message. A reply ends the response."""
        is_reply = "method" not in message
        if not is_reply:
            self.start_stream()
        elif self.is_modern and self.status == 200 and "error" in message:
            self.status = _MODERN_STATUSES.get(message["error"]["code"], 200)
        if len(self._queued) < _MOST_QUEUED or message.get("method") not in (PROGRESS, LOG_MESSAGE):
            data = jsontext.encode(message)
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

    async def write(self) -> bool:
        """Write what is queued, until the response ends. Returns False if the client hung up first."""
        loop, watchers, has_started = asyncio.get_running_loop(), [], False
        timer = loop.call_later(_WATCH_AFTER_SECONDS, lambda: watchers.append(loop.create_task(self._watch())))
        try:
            while not self._hung_up:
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
        while not self._hung_up:
            try:
                async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                    self._hung_up = (await self._receive())["type"] == "http.disconnect"
            except TimeoutError:
                if not self.has_ended:  # clients and proxies give up on a silent response
                    self.is_streaming = True
                    self._queued.append(b": ping\n\n")
            self._wake()

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)


class HttpSession:
    """A session's transport: each message goes into its own request's response, or else on the standing stream."""

    dispatcher: Dispatcher

    def __init__(self, open_session: OpenSession, *, is_shared: bool) -> None:
        self.standing: HttpExchange | None = None
        self.open_requests, self.last_used = 0, time.monotonic()
        self._held: deque[Json] = deque(maxlen=100)
        """Questions that wait for a standing stream."""
        self.session = open_session(self, is_shared)

    @property
    def idle_seconds(self) -> float:
        return 0 if self.open_requests else time.monotonic() - self.last_used

    def send(self, message: Json, via: HttpExchange | None) -> None:
        if via and not via.has_ended:
            via.put(message)
        elif via and "method" not in message:
            pass  # its client has hung up
        elif self.standing:
            self.standing.put(message)
        elif "id" in message:
            self._held.append(message)

    async def answer(self, message: Json, exchange: HttpExchange) -> None:
        task = self.dispatcher.receive(message, exchange)
        if task is None:
            await exchange.respond(202)
            return
        task.add_done_callback(lambda _: exchange.end())  # a cancelled request gets a stream with no answer
        if await self._write(exchange):
            return
        if self.session.client.is_shared:
            task.cancel()
        else:  # in a session, hanging up is no cancellation
            self.dispatcher.abandon(exchange, NotRunError("the host hung up"))

    async def listen(self, exchange: HttpExchange) -> None:
        """Serve the standing stream. A newer one replaces it, since the client may have lost the older unnoticed."""
        if self.standing:
            self.standing.end()
        self.standing = exchange
        while self._held:
            exchange.put(self._held.popleft())
        task = asyncio.create_task(self._stream(exchange))
        task.add_done_callback(lambda _: exchange.end())
        try:
            await self._write(exchange)
        finally:
            task.cancel()
            if self.standing is exchange:
                self.standing = None

    def close(self) -> None:
        self.session.close()
        if self.standing:
            self.standing.end()

    async def _stream(self, exchange: HttpExchange) -> None:
        try:
            await self.session.stream(self.session.caller_of(Request("", "", {}, exchange)))
        except ProtocolError as error:
            if not exchange.is_streaming:
                exchange.put(
                    {"jsonrpc": "2.0", "id": None, "error": (await self.session.screen_error(error)).as_json()}
                )

    async def _write(self, exchange: HttpExchange) -> bool:
        self.open_requests += 1
        try:
            return await exchange.write()
        finally:
            self.open_requests, self.last_used = self.open_requests - 1, time.monotonic()


class HttpSessions:
    """Every session, under its owner and its id. The owner is the caller's key for one user on one route."""

    def __init__(self) -> None:
        self.sessions: dict[tuple[Hashable, str], HttpSession] = {}

    async def serve(self, exchange: HttpExchange, owner: Hashable, open_session: OpenSession) -> None:
        """One request of Streamable HTTP. Raises HttpError."""
        session_id = exchange.headers.get(names.SESSION, "")
        if exchange.method == "POST":
            message = await _message_in(exchange)
            if message.get("method") == "initialize" and "id" in message:
                exchange.add_header(names.SESSION, session_id := secrets.token_urlsafe(24))
                self.sessions[owner, session_id] = HttpSession(open_session, is_shared=False)
            elif not session_id or exchange.is_modern:
                # What a server lists may depend on the credentials that a proxy passes on.
                session_id = f" {hash(exchange.headers.get('authorization'))}"
                if (owner, session_id) not in self.sessions:
                    self.sessions[owner, session_id] = HttpSession(open_session, is_shared=True)
            await self._find(owner, session_id).answer(message, exchange)
        elif exchange.method == "GET" and session_id:
            await self._find(owner, session_id).listen(exchange)
        elif exchange.method == "DELETE" and session_id:
            session = self._find(owner, session_id).session
            self.close(owner, session_id)
            await session.wait_closed()
            await exchange.respond(200)
        else:
            raise HttpError(405, "Without a session, only POST is served.", {"allow": "POST"})

    async def serve_sse(self, exchange: HttpExchange, owner: Hashable, open_session: OpenSession) -> None:
        """One request of HTTP with SSE. A GET is a whole session, which the POSTs feed. Raises HttpError."""
        if exchange.method != "GET":
            message = await _message_in(exchange)
            self._find(owner, exchange.query.get("session_id", "")).dispatcher.receive(message)
            await exchange.respond(202)
            return
        session_id = secrets.token_urlsafe(24)
        session = self.sessions[owner, session_id] = HttpSession(open_session, is_shared=False)
        exchange.first_event = f"event: endpoint\ndata: {quote(exchange.path)}?session_id={session_id}\n\n".encode()
        try:
            await session.listen(exchange)
        finally:
            self.close(owner, session_id)

    def close(self, owner: Hashable, session_id: str) -> None:
        if session := self.sessions.pop((owner, session_id), None):
            session.close()

    def close_where(self, condition: Callable[[Hashable, HttpSession], bool]) -> None:
        for key in [key for key, session in self.sessions.items() if condition(key[0], session)]:
            self.close(*key)

    def _find(self, owner: Hashable, session_id: str) -> HttpSession:
        session = self.sessions.get((owner, session_id))
        if session is None or session.dispatcher.closed.is_set():
            self.close(owner, session_id)
            raise HttpError(404, "There is no such session here. Send initialize again.")
        return session


async def _message_in(exchange: HttpExchange) -> Json:
    """The guards could not judge a batch, so a body is one message."""
    try:
        message = jsontext.loads(await exchange.read())
    except ValueError:
        refusal = HttpError(400, "The body is not JSON.")
        refusal.code = PARSE_ERROR
        raise refusal from None
    if not (isinstance(message, dict) and is_message(message)):
        raise HttpError(400, "The body must be one JSON-RPC message.")
    exchange.is_modern = is_modern(message.get("params") or {})
    return message


def _joined(headers: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    """A repeated header becomes one list, so that a second copy cannot hide behind the first."""
    joined: dict[str, str] = {}
    for raw_name, raw_value in headers:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
        joined[name] = f"{joined[name]}{'; ' if name == 'cookie' else ', '}{value}" if name in joined else value
    return joined
