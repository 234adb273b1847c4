"""The ASGI application: the door first, then the routes."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import RequestBodyLimitMiddleware
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from mcp_guard.core.model import GuardError, first_cause
from mcp_guard.core.version import VERSION
from mcp_guard.gateway.hub import Hub
from mcp_guard.protocol.framing import MAX_MESSAGE_BYTES
from mcp_guard.protocol.http_server import failure, json_response, refusal
from mcp_guard.protocol.remote import end_to_end
from mcp_guard.server.access import Door
from mcp_guard.server.gateway import build_server
from mcp_guard.server.routes import StreamableRoutes
from mcp_guard.server.sse import SseRoutes
from mcp_guard.upstreams.remote import transports_to_try

log = logging.getLogger(__name__)


class App:
    def __init__(self, hub: Hub, door: Door) -> None:
        self._hub, self._door = hub, door
        server = build_server(hub, over_http=True)
        self._gateway = StreamableHTTPSessionManager(server, max_request_body_size=MAX_MESSAGE_BYTES)
        self._streamable, self._sse = StreamableRoutes(hub.calls), SseRoutes(hub.calls)
        self._wrapped = RequestBodyLimitMiddleware(self._serve_wrapped, MAX_MESSAGE_BYTES)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with self._gateway.run():
                yield
        finally:
            with anyio.CancelScope(shield=True):
                await self._streamable.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._destination(_path(scope), Headers(scope=scope))(scope, receive, send)
        except Exception as error:
            # The type only: the message may quote a header.
            log.error("A request failed with %s", type(first_cause(error)).__name__)
            raise

    def _destination(self, path: str, headers: Headers) -> ASGIApp:
        if self._door.is_foreign(headers):
            return refusal(403, "Foreign Host or Origin. `serve --allow-host NAME` admits another name.")
        if path == "/health":
            return json_response({"status": "ok", "version": VERSION})
        if not self._door.is_authorized(headers):
            response = refusal(401, "This gateway needs its bearer token.")
            response.headers["www-authenticate"] = "Bearer"
            return response
        if path == "/mcp":
            return self._gateway.handle_request
        return self._wrapped if path.startswith("/mcp/") else _NO_ROUTE

    async def _serve_wrapped(self, scope: Scope, receive: Receive, send: Send) -> None:
        upstream = self._hub.pool.upstreams.get(_path(scope).removeprefix("/mcp/"))
        if not (upstream and upstream.launch.entry.url):
            await _NO_ROUTE(scope, receive, send)
            return
        launch, request = upstream.launch, Request(scope, receive)
        headers = end_to_end(request.headers.items())
        if self._door.token:
            del headers["authorization"]  # it was meant for the gateway
        try:
            routes = self._sse if transports_to_try(launch)[0] == "sse" else self._streamable
            await routes.serve(launch, request, headers, send)
        except GuardError as error:
            await failure(launch.name, error, self._hub.guards)(scope, receive, send)


_NO_ROUTE = refusal(404, "No such route. The gateway is at /mcp, and each remote server at /mcp/NAME.")


def _path(scope: Scope) -> str:
    return str(scope["path"]).rstrip("/")
