"""The routes, as an ASGI application."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from mcp_guard.core.framing import MAX_MESSAGE_BYTES, TOO_LARGE
from mcp_guard.core.model import GuardError
from mcp_guard.core.version import VERSION
from mcp_guard.gateway.hub import Hub
from mcp_guard.http.door import Door
from mcp_guard.http.legacy import LegacyRoute
from mcp_guard.http.remote import end_to_end
from mcp_guard.http.reply import EventStream, json_response, refusal
from mcp_guard.http.route import Route
from mcp_guard.server.app import build_server
from mcp_guard.upstreams.launch import Launch
from mcp_guard.upstreams.remote import transports_to_try

_KEEP_ALIVE_SECONDS = 15


class App:
    def __init__(self, hub: Hub, door: Door) -> None:
        self._hub, self._door = hub, door
        server = build_server(hub, over_http=True)
        self._sessions = StreamableHTTPSessionManager(server, max_request_body_size=MAX_MESSAGE_BYTES)
        self._routes: list[Route | LegacyRoute] = []

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with self._sessions.run():
                yield
        finally:
            with anyio.CancelScope(shield=True):
                for route in self._routes:
                    if isinstance(route, Route):
                        await route.client.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        path = scope["path"].rstrip("/")
        upstream = self._hub.pool.upstreams.get(path.removeprefix("/mcp/")) if path.startswith("/mcp/") else None
        response: Response | None = None
        if self._door.is_foreign(request.headers):
            response = refusal(403, "Foreign Host or Origin. `serve --allow-host NAME` admits another name.")
        elif path == "/health":
            response = json_response({"status": "ok", "version": VERSION})
        elif not self._door.is_authorized(request.headers):
            response = refusal(401, "This gateway needs its bearer token", headers={"www-authenticate": "Bearer"})
        elif int(request.headers.get("content-length", 0)) > MAX_MESSAGE_BYTES:
            response = refusal(413, f"Refused {TOO_LARGE}")
        elif path == "/mcp":
            await self._sessions.handle_request(scope, receive, send)
        elif upstream and upstream.launch.entry.url:
            response = await self._proxy(upstream.launch, request, send)
        else:
            response = refusal(404, "No such route. The gateway is at /mcp, and each remote server at /mcp/NAME.")
        if response:
            await response(scope, receive, send)

    async def _proxy(self, launch: Launch, request: Request, send: Send) -> Response | None:
        headers = end_to_end(request.headers)
        if self._door.token:
            del headers["authorization"]  # it was meant for the gateway
        try:
            route = self._route(launch)
        except GuardError as error:
            return refusal(502, f"Server {launch.name}: {error}")
        if isinstance(route, LegacyRoute):
            await route.serve(request, headers, send)
            return None
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_MESSAGE_BYTES:
                    return refusal(413, f"Refused {TOO_LARGE}")
        except ClientDisconnect:
            return None
        stream, response = EventStream(send), None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_watch, request, stream, tasks.cancel_scope)
            response = await route.serve(request, bytes(body), headers, stream)
            tasks.cancel_scope.cancel()
        await stream.end()
        return response

    def _route(self, launch: Launch) -> Route | LegacyRoute:
        """One that a changed configuration has replaced stays, for its calls in flight."""
        if known := next((route for route in self._routes if route.launch == launch), None):
            return known
        kind = LegacyRoute if transports_to_try(launch)[0] == "sse" else Route
        self._routes.append(kind(launch, self._hub.calls))
        return self._routes[-1]


async def _watch(request: Request, stream: EventStream, serving: anyio.CancelScope) -> None:
    """Keep a quiet stream alive, and stop serving a client that has left."""
    while True:
        with anyio.move_on_after(_KEEP_ALIVE_SECONDS):
            if (await request.receive())["type"] == "http.disconnect":
                serving.cancel()
                return
        if stream.is_open:
            await stream.keep_alive()
