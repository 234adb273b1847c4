"""The answer to one HTTP request."""

from __future__ import annotations

from collections.abc import Mapping

from starlette.responses import Response
from starlette.types import Send

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.core.protocol import INTERNAL_ERROR, INVALID_REQUEST


def json_response(message: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(jsontext.encode(message), status, headers, media_type="application/json")


def refusal(status: int, cause: str, request_id: object = None, headers: Mapping[str, str] | None = None) -> Response:
    """As a JSON-RPC error, whose message a client will show."""
    error = {"code": INTERNAL_ERROR if status >= 500 else INVALID_REQUEST, "message": cause}
    return json_response({"jsonrpc": "2.0", "id": request_id, "error": error}, status, headers)


class EventStream:
    """Opens with its first event. Until then the request can still be answered with any status."""

    def __init__(self, send: Send) -> None:
        self.headers: dict[str, str] = {}
        self.is_open = False
        self._send = send
        self._ended = False

    async def open(self) -> None:
        if not self.is_open and not self._ended:
            self.is_open = True
            headers = self.headers | {"content-type": "text/event-stream", "cache-control": "no-cache"}
            encoded = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers.items()]
            await self._send({"type": "http.response.start", "status": 200, "headers": encoded})

    async def event(self, message: Json) -> None:
        await self._write(b"event: message\ndata: %b\n\n" % jsontext.encode({"jsonrpc": "2.0", **message}))

    async def keep_alive(self) -> None:
        await self._write(b": ping\n\n")

    async def end(self) -> None:
        ended, self._ended = self._ended, True
        if self.is_open and not ended:
            await self._send({"type": "http.response.body", "body": b""})

    async def _write(self, data: bytes) -> None:
        await self.open()
        if not self._ended:
            await self._send({"type": "http.response.body", "body": data, "more_body": True})
