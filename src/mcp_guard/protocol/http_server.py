"""The answer to one HTTP request."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable

import anyio
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Send

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json
from mcp_guard.guards.guards import Guards
from mcp_guard.protocol.errors import OutcomeUnknownError
from mcp_guard.protocol.messages import INTERNAL_ERROR, INVALID_REQUEST
from mcp_guard.protocol.remote import ONE_HOP_HEADERS

_KEEP_ALIVE_SECONDS = 15
_NOT_ADOPTED = {name.encode() for name in (*ONE_HOP_HEADERS, "content-type")}


def json_response(message: Json, status: int = 200) -> Response:
    return Response(jsontext.encode(message), status, media_type="application/json")


def refusal(status: int, cause: str, request_id: object = None) -> Response:
    """As a JSON-RPC error, whose message a client will show."""
    error = {"code": INTERNAL_ERROR if status >= 500 else INVALID_REQUEST, "message": cause}
    return json_response({"jsonrpc": "2.0", "id": request_id, "error": error}, status)


def failure(server: str, error: GuardError, guards: Guards, request_id: object = None) -> Response:
    outcome = "The outcome is unknown. " if isinstance(error, OutcomeUnknownError) else ""
    return refusal(502, guards.redact(f"{outcome}Server {server}: {error}"), request_id)


class Reply:
    """It becomes an event stream with its first event. Until then it can still be any response."""

    def __init__(self, request: Request, send: Send) -> None:
        self.headers = MutableHeaders()
        self.is_open = False
        self._request, self._send = request, send
        self._server_has_answered = self._ended = False

    def adopt(self, headers: Iterable[tuple[bytes, bytes]]) -> None:
        """Take on the headers of the server's latest response."""
        latest = [(name.lower(), value) for name, value in headers if name.lower() not in _NOT_ADOPTED]
        self.headers = MutableHeaders(raw=[each for each in self.headers.raw if each[0] not in dict(latest)] + latest)
        self._server_has_answered = True

    async def serve(self, work: Callable[[], Awaitable[Response | None]]) -> None:
        """Send the work's response, or end the stream that it wrote. A client that hangs up cancels the work."""
        response = None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._watch, tasks.cancel_scope)
            response = await work()
            tasks.cancel_scope.cancel()
        self._ended = True
        if self.is_open:
            await self._send({"type": "http.response.body", "body": b""})
        elif response:
            response.raw_headers += self.headers.raw
            await response(self._request.scope, self._request.receive, self._send)

    async def open(self) -> None:
        if not self.is_open:
            self.is_open = True
            self.headers.update({"content-type": "text/event-stream", "cache-control": "no-cache"})
            await self._send({"type": "http.response.start", "status": 200, "headers": self.headers.raw})

    async def event(self, message: Json) -> None:
        await self._write(b"event: message\ndata: %b\n\n" % jsontext.encode({"jsonrpc": "2.0", **message}))

    async def _write(self, data: bytes) -> None:
        if not self._ended:  # a paused call outlives its request
            await self.open()
            await self._send({"type": "http.response.body", "body": data, "more_body": True})

    async def _watch(self, serving: anyio.CancelScope) -> None:
        while True:
            with anyio.move_on_after(_KEEP_ALIVE_SECONDS):
                if (await self._request.receive())["type"] == "http.disconnect":
                    serving.cancel()
                    return
            if self.is_open or self._server_has_answered:  # clients and proxies give up on a silent response
                await self._write(b": ping\n\n")
