"""The routes of Streamable HTTP servers. Each request goes on by itself, with the headers that it came with."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Send

from mcp_guard.calls import Calls
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, as_object
from mcp_guard.core.protocol import INTERNAL_ERROR, ProtocolError
from mcp_guard.http.remote import Remote, SharedClient, TurnedAwayError, messages_in
from mcp_guard.http.reply import Reply, failure, json_response, refusal
from mcp_guard.http.sessions import SESSION_HEADER, Session, Sessions, is_own, new_id
from mcp_guard.upstreams.launch import Launch


class StreamableRoutes:
    def __init__(self, calls: Calls) -> None:
        self._calls, self._sessions = calls, Sessions(calls)
        self._clients: dict[object, SharedClient] = {}

    async def serve(self, launch: Launch, request: Request, headers: dict[str, str], send: Send) -> None:
        """Raises GuardError, but only before it has sent anything."""
        try:
            message = _message_in(await request.body()) if request.method == "POST" else None
        except ClientDisconnect:
            return
        except ValueError:
            await refusal(400, "The body must be one JSON-RPC message.")(request.scope, request.receive, send)
            return
        reply = Reply(request, send)
        opens_session = message is not None and message.get("method") == "initialize"
        session = self._sessions.new(launch) if opens_session else self._sessions.find(launch, headers)
        forwarded = {name: value for name, value in headers.items() if name != SESSION_HEADER or not is_own(value)}

        def accepted(response: httpx2.Response) -> None:
            reply.adopt(response.headers.raw)
            if opens_session:
                # A server that keeps no sessions gets none. The gateway needs one, to tell the clients apart.
                reply.headers.setdefault(SESSION_HEADER, new_id())
                self._sessions.keep(launch, reply.headers, session)
            elif request.method == "DELETE":
                self._sessions.forget(launch, headers)

        remote = Remote(launch, self._calls.home, self._client(launch), forwarded, accepted)
        await reply.serve(partial(_Passage(launch, self._calls, session, remote, reply).run, request.method, message))

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    def _client(self, launch: Launch) -> SharedClient:
        """One that a changed configuration no longer uses stays open, for its calls in flight."""
        key = launch.name, launch.server.ca_file, launch.timeouts.start
        if key not in self._clients:
            self._clients[key] = SharedClient(launch)
        return self._clients[key]


@dataclass
class _Passage:
    """One HTTP request on its way through. A method that returns no Response has said all on the stream."""

    launch: Launch
    calls: Calls
    session: Session
    remote: Remote
    reply: Reply
    http_error: GuardError | None = None
    """Why the server's last answer was no JSON-RPC answer. The client then gets an HTTP status too."""

    async def run(self, http_method: str, message: Json | None) -> Response | None:
        if message and "method" in message and "id" in message:
            with self.session.cancellable(message["id"]):
                return await self._answer(message)
            await self.reply.open()  # a cancelled request gets a stream that ends without an answer
            return None
        if message and self.session.absorbs(message):
            return Response(status_code=202)
        try:
            return await self._pass_on(http_method, message)
        except GuardError as error:
            return None if self.reply.is_open else await self._failure(error, None)

    async def _pass_on(self, http_method: str, message: Json | None) -> Response | None:
        """A notification, an answer, the standing stream, or the end of a session."""
        async with self.remote.exchange(http_method, message) as response:
            if http_method != "GET":
                return Response(status_code=response.status_code)
            await self.reply.open()
            async for said in messages_in(response):
                await self._relay(said)
        return None

    async def _answer(self, request: Json) -> Response | None:
        answer = {"jsonrpc": "2.0", "id": request["id"]}
        forward, ask = partial(self._forward, request), partial(self.session.ask, self.reply)
        try:
            params = as_object(request.get("params"))
            answer["result"] = await self.session.interceptor.handle(request["method"], params, forward, ask)
        except ProtocolError as error:
            answer["error"] = error.as_json()
        except GuardError as error:
            answer["error"] = {"code": INTERNAL_ERROR, "message": self.calls.guards.redact(str(error))}
        if self.reply.is_open:
            await self.reply.event(answer)
            return None
        return await self._failure(self.http_error, request["id"]) if self.http_error else json_response(answer)

    async def _forward(self, request: Json, method: str, params: Json) -> Json:
        # The client cancels by its own id, so only the requests that the gateway adds get another.
        request_id, self.http_error = request["id"] if method == request["method"] else new_id(), None
        try:
            return await self.remote.request(method, params, request_id, self._relay)
        except GuardError as error:
            self.http_error = None if isinstance(error, ProtocolError) else error
            raise

    async def _relay(self, said: Json) -> None:
        await self.reply.event(self.session.interceptor.outgoing(said))

    async def _failure(self, error: GuardError, request_id: object) -> Response:
        if not isinstance(error, TurnedAwayError):
            return failure(self.launch.name, error, self.calls.guards, request_id)
        self.reply.adopt(error.response.headers.raw)
        screened = await self.calls.screen.error(error.reason)
        answer = {"jsonrpc": "2.0", "id": request_id, "error": screened.as_json()}
        return json_response(answer, error.response.status_code)


def _message_in(body: bytes) -> Json:
    """Raises ValueError. The guards could not judge a batch, or a method that is no string."""
    match jsontext.loads(body):
        case dict(message) if message and isinstance(message.get("method", ""), str):
            if isinstance(message.get("params"), dict | None):
                return message
    raise ValueError
