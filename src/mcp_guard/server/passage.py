"""One HTTP request on its way through a Streamable HTTP route."""

from __future__ import annotations

from collections.abc import MutableMapping
from dataclasses import dataclass
from functools import partial

from starlette.responses import Response

from mcp_guard.core.model import GuardError, Json, as_object
from mcp_guard.pipeline.invoke import Calls
from mcp_guard.protocol.http_server import Reply, failure, json_response
from mcp_guard.protocol.messages import INTERNAL_ERROR, ProtocolError
from mcp_guard.protocol.remote import Remote, TurnedAwayError, messages_in
from mcp_guard.server.sessions import Session, new_id


@dataclass
class Passage:
    """A method that returns no Response has said all on the stream."""

    server: str
    calls: Calls
    session: Session
    remote: Remote
    reply: Reply
    paused: MutableMapping[str, Passage]
    """Those whose call waits for a modern client's answer, by the token that continues it."""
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
        params = as_object(request.get("params"))
        # A paused call goes on in the passage that began it, but speaks to the request that continues it.
        runner = self.paused.pop(str(params.get("requestState")), self)
        runner.reply = self.reply
        try:
            answer["result"] = await self.session.interceptor.handle(request["method"], params, forward, ask)
        except ProtocolError as error:
            answer["error"] = error.as_json()
        except GuardError as error:
            answer["error"] = {"code": INTERNAL_ERROR, "message": self.calls.guards.redact(str(error))}
        if token := as_object(answer.get("result")).get("requestState"):
            self.paused[str(token)] = runner
        if self.reply.is_open:
            await self.reply.event(answer)
            return None
        return await self._failure(runner.http_error, request["id"]) if runner.http_error else json_response(answer)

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
            return failure(self.server, error, self.calls.guards, request_id)
        self.reply.adopt(error.response.headers.raw)
        screened = await self.calls.screen.error(error.reason)
        answer = {"jsonrpc": "2.0", "id": request_id, "error": screened.as_json()}
        return json_response(answer, error.response.status_code)
