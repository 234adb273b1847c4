"""`serve`: the ASGI application, and running it on a socket."""

from __future__ import annotations

import asyncio
import gc
import logging
import socket
from contextlib import AbstractContextManager, nullcontext

import anyio
import uvicorn

from mcp_guard.config.model import Config
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, first_cause
from mcp_guard.core.version import VERSION
from mcp_guard.gateway.hub import Hub
from mcp_guard.gateway.tools import Tools
from mcp_guard.protocol.http_server import HttpError, HttpExchange, HttpSessions, Receive, Scope, Send
from mcp_guard.protocol.jsonrpc import Transport
from mcp_guard.server.access import AccessPolicy
from mcp_guard.server.gateway import GatewaySession
from mcp_guard.server.routes import Routes

log = logging.getLogger(__name__)

_KEEP_ALIVE_SECONDS = 75
"""Longer than clients keep an idle connection, so that no request meets the moment when it is closed."""
_IDLE_SESSION_SECONDS = 1800


class App:
    def __init__(self, hub: Hub, access: AccessPolicy) -> None:
        self.sessions = HttpSessions()
        self._hub, self._access, self._tools = hub, access, Tools(hub)
        self._routes = Routes(hub.pipeline, self.sessions)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = HttpExchange(scope, receive, send)
        try:
            await self._route(exchange)
        except HttpError as error:
            await exchange.refuse(error)
        except Exception as error:
            # The type only: the message may quote a header.
            log.error("A request failed with %s", type(first_cause(error)).__name__)
            raise

    async def close_idle_sessions(self) -> None:
        while True:
            await anyio.sleep(60)
            self.sessions.close_where(lambda _, session: session.idle_seconds > _IDLE_SESSION_SECONDS)

    async def _route(self, exchange: HttpExchange) -> None:
        if self._access.is_foreign(exchange.headers):
            raise HttpError(403, "Foreign Host or Origin. `serve --allow-host NAME` admits another name.")
        if exchange.path == "/health":
            return await exchange.respond(200, jsontext.encode({"status": "ok", "version": VERSION}))
        if not self._access.is_authorized(exchange.headers):
            raise HttpError(401, "This gateway needs its key, as a bearer token.", {"www-authenticate": "Bearer"})
        if self._access.token:
            del exchange.headers["authorization"]  # it was meant for the gateway
        if exchange.path == "/mcp":
            exchange.headers.pop("authorization", None)
            return await self.sessions.serve(exchange, None, self._open_session)
        upstream = self._hub.pool.upstreams.get(exchange.path.removeprefix("/mcp/"))
        if not (exchange.path.startswith("/mcp/") and upstream and upstream.spec.entry.url):
            raise HttpError(404, "No such route. The gateway is at /mcp, and each remote server at /mcp/NAME.")
        return await self._routes.serve(exchange, upstream.spec)

    def _open_session(self, host: Transport, is_shared: bool) -> GatewaySession:
        return GatewaySession(host, self._tools, is_shared=is_shared)


class _Server(uvicorn.Server):
    def __init__(self, app: App) -> None:
        options = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=1,
        )
        super().__init__(options)

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # the command handles them, for the servers' sake too


async def serve_http(config: Config, access: AccessPolicy, port: int) -> None:
    """Until it is cancelled."""
    with _listen(access.address, port) as listener:
        async with Hub.open(config) as hub:
            await hub.load()
            hub.begin(None)
            hub.follow_changes()
            server = _Server(app := App(hub, access))
            hub.tasks.spawn(app.close_idle_sessions())
            serving = asyncio.create_task(server.serve([listener]))
            gc.freeze()  # or each full collection walks every module again
            host = f"[{access.address}]" if ":" in access.address else access.address
            log.info("Serving http://%s:%d/mcp", host, listener.getsockname()[1])
            try:
                await asyncio.shield(serving)
            finally:
                server.should_exit = True
                app.sessions.close_where(lambda *_: True)
                with anyio.CancelScope(shield=True):
                    await serving


def _listen(address: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        raise GuardError(
            f"Cannot listen on {address}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None
    # Connections inherit this. Without it, each reply waits some 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
