"""A Streamable HTTP server's own route. Sessions and logins are between the client and that server."""

from __future__ import annotations

import asyncio
import hashlib
import secrets
from contextlib import suppress
from dataclasses import dataclass, field

import anyio
from starlette.requests import Request
from starlette.responses import Response

from mcp_guard.calls import Calls
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, as_object
from mcp_guard.core.protocol import INTERNAL_ERROR, ProtocolError
from mcp_guard.http.remote import SESSION_HEADER, Remote, TurnedAwayError, end_to_end, messages_in, shared_client
from mcp_guard.http.reply import EventStream, json_response, refusal
from mcp_guard.pauses import Pauses
from mcp_guard.upstreams.errors import OutcomeUnknownError
from mcp_guard.upstreams.launch import Launch
from mcp_guard.wrap.interceptor import Interceptor

_SESSIONS_REMEMBERED = 1000


@dataclass
class _Session:
    interceptor: Interceptor
    requests: dict[str, anyio.CancelScope] = field(default_factory=dict)
    questions: dict[str, asyncio.Future[Json]] = field(default_factory=dict)
    """The wrapper's own, such as a confirmation."""


class Route:
    def __init__(self, launch: Launch, calls: Calls) -> None:
        self.launch = launch
        self.client = shared_client(launch)
        self._calls = calls
        self._pauses = Pauses(calls.tasks)
        self._sessions: dict[bytes, _Session] = {}

    async def serve(
        self, request: Request, body: bytes, headers: dict[str, str], stream: EventStream
    ) -> Response | None:
        """The response, or None if all was said on the stream."""
        remote = Remote(self.launch, self._calls.home, self.client, headers)
        stream.headers = remote.response_headers
        session, message = self._session(headers), None
        if request.method == "POST":
            with suppress(ValueError):
                message = jsontext.loads(body)
            if not isinstance(message, dict) or not isinstance(message.get("params"), dict | None):
                return refusal(400, "The body must be one JSON-RPC message")
            if "method" in message and "id" in message:
                response = await self._answer(message, remote, session, stream)
                self._session(headers | remote.response_headers, session)
                return response
            if self._is_for_the_wrapper(message, session):
                return Response(status_code=202)
        try:
            async with remote.exchange(request.method, message) as passed:
                if request.method != "GET":
                    return Response(status_code=passed.status_code, headers=remote.response_headers)
                await stream.open()
                async for said in messages_in(passed):
                    await stream.event(session.interceptor.outgoing(said))
                return None
        except GuardError as error:
            return None if stream.is_open else self._failure(error, None)

    async def _answer(self, message: Json, remote: Remote, session: _Session, stream: EventStream) -> Response | None:
        method, request_id = str(message["method"]), message["id"]
        unused_id, failure, answer = [request_id], None, None

        async def forward(sent_method: str, params: Json) -> Json:
            nonlocal failure
            # The client cancels by its own id, so its own request keeps that.
            sent_id = unused_id.pop() if sent_method == method and unused_id else None
            try:
                return await remote.request(
                    sent_method, params, sent_id, lambda said: stream.event(session.interceptor.outgoing(said))
                )
            except GuardError as error:
                failure = None if isinstance(error, ProtocolError) else error
                raise

        async def ask(question: str, params: Json) -> Json:
            key = f"mcp-guard-{secrets.token_hex(16)}"
            session.questions[key] = asyncio.get_running_loop().create_future()
            try:
                await stream.event({"id": key, "method": question, "params": params})
                return as_object((await session.questions[key]).get("result"))
            finally:
                del session.questions[key]

        with anyio.CancelScope() as session.requests[repr(request_id)]:
            try:
                answer = {
                    "result": await session.interceptor.handle(method, as_object(message.get("params")), forward, ask)
                }
            except GuardError as error:
                relayed = error if isinstance(error, ProtocolError) else ProtocolError(INTERNAL_ERROR, str(error))
                answer = {"error": relayed.as_json()}
            finally:
                session.requests.pop(repr(request_id), None)
        if answer is None:
            await stream.open()
        elif stream.is_open:
            await stream.event({"id": request_id, **answer})
        elif failure:
            return self._failure(failure, request_id)
        else:
            return json_response({"jsonrpc": "2.0", "id": request_id, **answer}, headers=remote.response_headers)
        return None

    def _is_for_the_wrapper(self, message: Json, session: _Session) -> bool:
        """Act on a notification or an answer, and say whether it ends here."""
        if (waiting := session.questions.get(str(message.get("id")))) and not waiting.done():
            waiting.set_result(message)
            return True
        request = session.requests.get(repr(as_object(message.get("params")).get("requestId")))
        if request and message.get("method") == "notifications/cancelled":
            request.cancel()
        return "method" in message and not session.interceptor.lets_through(str(message["method"]))

    def _session(self, headers: dict[str, str], known: _Session | None = None) -> _Session:
        """Without a session id, requests with the same credentials share what the wrapper has learnt."""
        key = hashlib.sha256(ascii((headers.get(SESSION_HEADER), headers.get("authorization"))).encode()).digest()
        session = self._sessions.pop(key, None)
        if known and SESSION_HEADER in headers and session is None:
            session = _Session(known.interceptor.copy())
        self._sessions[key] = session = session or _Session(Interceptor(self.launch.name, self._calls, self._pauses))
        if len(self._sessions) > _SESSIONS_REMEMBERED:
            del self._sessions[next(iter(self._sessions))]
        return session

    def _failure(self, error: GuardError, request_id: object) -> Response:
        redact = self._calls.guards.redact
        if isinstance(error, TurnedAwayError):
            turned = error.response
            return Response(redact(self.launch.scrubbed(turned.text)), turned.status_code, end_to_end(turned.headers))
        outcome = "The outcome is unknown. " if isinstance(error, OutcomeUnknownError) else ""
        return refusal(502, redact(f"{outcome}Server {self.launch.name}: {error}"), request_id)
