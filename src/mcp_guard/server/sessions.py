"""What a Streamable HTTP route remembers between one client's requests. It holds no header."""

from __future__ import annotations

import asyncio
import hashlib
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import anyio

from mcp_guard.core.model import Json, as_object
from mcp_guard.pipeline.invoke import Calls
from mcp_guard.protocol.http_server import Reply
from mcp_guard.protocol.messages import INTERNAL_ERROR, ProtocolError
from mcp_guard.protocol.suspended import Pauses
from mcp_guard.server.proxy import Interceptor
from mcp_guard.upstreams.spec import Launch

SESSION_HEADER = "mcp-session-id"
_OWN_PREFIX = "mcp-guard-"
_SESSIONS_REMEMBERED = 1000


def new_id() -> str:
    """For a session, a question or a request of the gateway's own."""
    return _OWN_PREFIX + secrets.token_hex(16)


def is_own(identifier: object) -> bool:
    return str(identifier).startswith(_OWN_PREFIX)


class Session:
    def __init__(self, interceptor: Interceptor, *, is_shared: bool = False) -> None:
        self.interceptor = interceptor
        self._is_shared = is_shared
        self._requests: dict[str, anyio.CancelScope] = {}
        self._questions: dict[str, asyncio.Future[Json]] = {}

    @contextmanager
    def cancellable(self, request_id: object) -> Iterator[None]:
        with anyio.CancelScope() as self._requests[repr(request_id)]:
            try:
                yield
            finally:
                self._requests.pop(repr(request_id), None)

    async def ask(self, reply: Reply, method: str, params: Json) -> Json:
        """Put a question of the gateway's own, such as a confirmation."""
        key = new_id()
        self._questions[key] = asyncio.get_running_loop().create_future()
        try:
            await reply.event({"id": key, "method": method, "params": params})
            answer = await self._questions[key]
        finally:
            self._questions.pop(key, None)
        if "result" not in answer:
            raise ProtocolError(INTERNAL_ERROR, "The host did not answer")
        return as_object(answer["result"])

    def absorbs(self, message: Json) -> bool:
        """Act on a client's notification or answer, and say whether it ends here."""
        if "method" not in message:
            waiting = self._questions.pop(str(message.get("id")), None)
            if waiting and not waiting.done():
                waiting.set_result(message)
            return waiting is not None
        # Clients that share a session use the same ids, so each can only cancel by hanging up.
        if message["method"] == "notifications/cancelled" and not self._is_shared:
            request_id = as_object(message.get("params")).get("requestId")
            if request := self._requests.get(repr(request_id)):
                request.cancel()
        return not self.interceptor.lets_through(message["method"])


class Sessions:
    """The most recently used. One that was forgotten goes on, but its client can no longer be asked to confirm."""

    def __init__(self, calls: Calls) -> None:
        self._calls, self._pauses = calls, Pauses(calls.tasks)
        self._sessions: dict[bytes, Session] = {}

    def new(self, launch: Launch, *, is_shared: bool = False) -> Session:
        return Session(Interceptor(launch.name, self._calls, self._pauses), is_shared=is_shared)

    def find(self, launch: Launch, headers: Mapping[str, str]) -> Session:
        """Modern requests have no session. Those with the same credentials share one, for its tool list."""
        session = self._sessions.pop(_key(launch, headers), None)
        session = session or self.new(launch, is_shared=SESSION_HEADER not in headers)
        self.keep(launch, headers, session)
        return session

    def keep(self, launch: Launch, headers: Mapping[str, str], session: Session) -> None:
        self._sessions[_key(launch, headers)] = session
        if len(self._sessions) > _SESSIONS_REMEMBERED:
            del self._sessions[next(iter(self._sessions))]

    def forget(self, launch: Launch, headers: Mapping[str, str]) -> None:
        self._sessions.pop(_key(launch, headers), None)


def _key(launch: Launch, headers: Mapping[str, str]) -> bytes:
    """A session outlives the token that it began with."""
    session_id = headers.get(SESSION_HEADER)
    parts = launch.name, launch.server.url, session_id, None if session_id else headers.get("authorization")
    return hashlib.sha256(ascii(parts).encode()).digest()
