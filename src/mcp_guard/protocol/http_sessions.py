"""Hosts' sessions over Streamable HTTP and over the older HTTP with SSE, and the caps on them."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple
from urllib.parse import quote

from mcp_guard.config.team import Limits
from mcp_guard.core.model import Json, User, as_object
from mcp_guard.protocol.errors import NotRunError, ProtocolError
from mcp_guard.protocol.headers import SESSION
from mcp_guard.protocol.http_server import HttpError, HttpExchange
from mcp_guard.protocol.jsonrpc import Dispatcher, Request, Transport
from mcp_guard.protocol.server_session import ServerSession

OpenSession = Callable[[Transport, bool], ServerSession]
"""Makes a session on a transport. The flag says whether requests without a session share it."""

_VANISHED_SECONDS = 60.0
"""A client that has lost its standing stream, and is silent for this long, has gone."""
RETRY_SOON = {"retry-after": "2"}


class Owner(NamedTuple):
    """A session can be reached only by its own user, on its own route."""

    user: User
    route: Hashable = None


class HttpSession:
    """A session's transport: each message goes into its own request's response, or else on the standing stream."""

    dispatcher: Dispatcher

    def __init__(self, open_session: OpenSession, *, is_shared: bool) -> None:
        self.standing: HttpExchange | None = None
        self.has_lost_its_stream = False
        self.open_requests, self.last_used = 0, time.monotonic()
        self._held: deque[Json] = deque(maxlen=100)
        """Questions that wait for a standing stream."""
        self.session = open_session(self, is_shared)

    @property
    def idle_seconds(self) -> float:
        return 0 if self.open_requests or self.session.is_suspended else time.monotonic() - self.last_used

    def send(self, message: Json, via: HttpExchange | None) -> None:
        if via and not via.has_ended:
            via.put(message)
        elif via and "method" not in message:
            pass  # its client has hung up
        elif self.standing:
            self.standing.put(message)
        elif "id" in message:
            self._held.append(message)

    async def answer(self, task: asyncio.Task[None], exchange: HttpExchange) -> None:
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
        self.standing, self.has_lost_its_stream = exchange, False
        while self._held:
            exchange.put(self._held.popleft())
        task = asyncio.create_task(self._stream(exchange))
        task.add_done_callback(lambda _: exchange.end())
        try:
            await self._write(exchange)
        finally:
            task.cancel()
            if self.standing is exchange:
                self.standing, self.has_lost_its_stream = None, exchange.has_hung_up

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
    def __init__(self, limits: Limits) -> None:
        self.limits, self.is_draining = limits, False
        self.calls: Counter[str] = Counter()
        """Each user's requests in flight."""
        self._sessions: dict[tuple[Owner, str], HttpSession] = {}
        self._counts: Counter[str] = Counter()
        self._answering: set[asyncio.Task[None]] = set()
        self._replica = secrets.token_hex(4)

    def __len__(self) -> int:
        return len(self._sessions)

    async def serve(self, exchange: HttpExchange, owner: Owner, open_session: OpenSession) -> None:
        """One request of Streamable HTTP. Raises HttpError."""
        session_id = exchange.headers.get(SESSION, "")
        if exchange.method == "POST":
            message = await exchange.message()
            self._admit(owner.user.name, message)
            if message.get("method") == "initialize" and "id" in message:
                session_id = self._open(owner, open_session)
                exchange.add_header(SESSION, session_id)
            elif not session_id or exchange.is_modern:
                # What a server lists may depend on the credentials that a proxy passes on.
                session_id = f" {hash(exchange.headers.get('authorization'))}"
                if (owner, session_id) not in self._sessions:
                    self._open(owner, open_session, session_id)
            session = self._find(owner, session_id)
            if task := self._receive(session, owner, message, exchange):
                await session.answer(task, exchange)
            else:
                await exchange.respond(202)
        elif exchange.method == "GET" and session_id:
            await self._find(owner, session_id).listen(exchange)
        elif exchange.method == "DELETE" and session_id:
            ending = self._find(owner, session_id).session
            self._close(owner, session_id)
            await ending.wait_closed()
            await exchange.respond(200)
        else:
            raise HttpError(405, "Without a session, only POST is served.", {"allow": "POST"})

    async def serve_sse(self, exchange: HttpExchange, owner: Owner, open_session: OpenSession) -> None:
        """One request of HTTP with SSE. A GET is a whole session, which the POSTs feed. Raises HttpError."""
        if exchange.method != "GET":
            self._admit(owner.user.name, message := await exchange.message())
            self._receive(self._find(owner, exchange.query.get("session_id", "")), owner, message, None)
            await exchange.respond(202)
            return
        session_id = self._open(owner, open_session)
        exchange.first_event = f"event: endpoint\ndata: {quote(exchange.path)}?session_id={session_id}\n\n".encode()
        try:
            await self._sessions[owner, session_id].listen(exchange)
        finally:
            self._close(owner, session_id)

    def _close_where(self, condition: Callable[[Owner, HttpSession], bool]) -> None:
        for key in [key for key, session in self._sessions.items() if condition(key[0], session)]:
            self._close(*key)

    def close_of(self, user: User) -> None:
        self._close_where(lambda owner, _: owner.user == user)

    def close_idle(self) -> None:
        idle, vanished = self.limits.idle, min(self.limits.idle, _VANISHED_SECONDS)
        self._close_where(lambda _, each: each.idle_seconds > (vanished if each.has_lost_its_stream else idle))

    async def drain(self) -> None:
        """Refuse new calls, wait for those in flight, and then end every session."""
        self.is_draining, deadline = True, time.monotonic() + self.limits.drain
        while time.monotonic() < deadline and (
            self._answering or any(each.session.is_suspended for each in self._sessions.values())
        ):
            await asyncio.sleep(0.05)
        self._close_where(lambda *_: True)

    def _admit(self, user: str, message: Json) -> None:
        if "method" not in message or "id" not in message:
            return
        # What continues a call has room of its own. That is capped too, since any request can claim to.
        continues = bool(as_object(message.get("params")).get("requestState"))
        if self.is_draining and not continues:
            raise HttpError(503, "Nothing ran: this gateway is shutting down.", RETRY_SOON)
        if self.calls[user] >= self.limits.user_calls * (1 + continues):
            raise HttpError(429, "Nothing ran: you have too many calls in flight (limits.user_calls).", RETRY_SOON)
        if len(self._answering) >= self.limits.calls * (1 + continues):
            raise HttpError(503, "Nothing ran: the gateway has too many calls in flight (limits.calls).", RETRY_SOON)

    def _receive(
        self, session: HttpSession, owner: Owner, message: Json, exchange: HttpExchange | None
    ) -> asyncio.Task[None] | None:
        session.last_used = time.monotonic()
        if task := session.dispatcher.receive(message, exchange):
            self.calls[owner.user.name] += 1
            if not (exchange and exchange.is_standing):
                self._answering.add(task)
            task.add_done_callback(partial(self._answered, owner.user.name))
        return task

    def _answered(self, user: str, task: asyncio.Task[None]) -> None:
        self._answering.discard(task)
        _count_down(self.calls, user)

    def _open(self, owner: Owner, open_session: OpenSession, shared_id: str = "") -> str:
        """At their cap, a user's longest idle session makes room, since hosts seldom say that they have left."""
        user, wait = owner.user.name, {"retry-after": f"{_VANISHED_SECONDS:.0f}"}
        if self._counts[user] >= self.limits.user_sessions:
            idle = {key: each.idle_seconds for key, each in self._sessions.items() if key[0].user.name == user}
            if max(idle.values()) < _VANISHED_SECONDS:
                raise HttpError(429, "You have too many sessions (limits.user_sessions).", wait)
            self._close(*max(idle, key=idle.__getitem__))
        if len(self._sessions) >= self.limits.sessions:
            raise HttpError(503, "The gateway has too many sessions (limits.sessions).", wait)
        session_id = shared_id or f"{self._replica}.{secrets.token_urlsafe(24)}"
        self._sessions[owner, session_id] = HttpSession(open_session, is_shared=bool(shared_id))
        self._counts[user] += 1
        return session_id

    def _close(self, owner: Owner, session_id: str) -> None:
        if session := self._sessions.pop((owner, session_id), None):
            _count_down(self._counts, owner.user.name)
            session.close()

    def _find(self, owner: Owner, session_id: str) -> HttpSession:
        session = self._sessions.get((owner, session_id))
        if session and not session.dispatcher.closed.is_set():
            return session
        self._close(owner, session_id)
        if session_id.startswith(self._replica):
            raise HttpError(404, "This session has ended. Send initialize again.")
        raise HttpError(404, "This session began before a restart, or on another replica: it needs sticky routing.")


def _count_down(counts: Counter[str], user: str) -> None:
    counts[user] -= 1
    if not counts[user]:
        del counts[user]
