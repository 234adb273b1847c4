"""`/mcp/NAME`: one remote server as it is, behind the proxy. A client's headers go on to the server."""

from __future__ import annotations

import anyio

from mcp_guard.core.model import GuardError, User
from mcp_guard.pipeline.invoke import Pipeline
from mcp_guard.protocol.callers import Caller
from mcp_guard.protocol.client_session import Exchange
from mcp_guard.protocol.errors import RequestError
from mcp_guard.protocol.http_client import SseTransport, StreamableHttpTransport
from mcp_guard.protocol.http_server import HttpError, HttpExchange
from mcp_guard.protocol.http_sessions import HttpSessions, Owner
from mcp_guard.protocol.jsonrpc import Transport
from mcp_guard.server.proxy import ProxySession
from mcp_guard.upstreams.remote import Remote, configured_headers, has_logins
from mcp_guard.upstreams.upstream import Upstream


class RouteSession(ProxySession):
    """Its connection to the server ends with it."""

    def __init__(
        self,
        host: Transport,
        pipeline: Pipeline,
        name: str,
        server: SseTransport | StreamableHttpTransport,
        user: User,
        *,
        is_shared: bool,
    ) -> None:
        super().__init__(host, pipeline, user, name, server, is_shared=is_shared)
        self._transport = server
        self._has_ended = anyio.Event()
        pipeline.tasks.spawn(self._own())

    async def stream(self, caller: Caller) -> None:
        assert caller.http
        try:
            if isinstance(self._transport, SseTransport):
                await self._transport.start()
                caller.http.start_stream()
                await super().stream(caller)
            else:
                await self._transport.listen(Exchange(caller), caller.http.start_stream)
        except RequestError as error:
            raise self._as_reply(error, caller) from None

    async def wait_closed(self) -> None:
        await self._has_ended.wait()

    async def _own(self) -> None:
        try:
            await super().stream(Caller(self.client))
        finally:
            self.close()
            await self._transport.aclose()
            self._has_ended.set()


class Routes:
    def __init__(self, pipeline: Pipeline, sessions: HttpSessions) -> None:
        self._pipeline, self._sessions = pipeline, sessions
        self._remotes: dict[Owner, Remote] = {}

    async def serve(self, exchange: HttpExchange, upstream: Upstream, user: User) -> None:
        """Raises HttpError."""
        pipeline, spec = self._pipeline, upstream.spec
        try:
            # A session outlasts a change of the headers, but not one of the address or the login.
            login = spec.entry.shared, bool(upstream.user) or has_logins(pipeline.home)
            owner = Owner(user, (spec.name, spec.server.url, spec.server.ca_file, login))
            if owner not in self._remotes:
                self._remotes[owner] = await anyio.to_thread.run_sync(upstream.remote, spec)
        except GuardError as error:
            raise HttpError(502, pipeline.guards.of(user).redact(f"Server {spec.name}: {error}")) from None
        remote, kind = self._remotes[owner], spec.transports[0]
        configured = configured_headers(spec)
        # A team's user must not swap a header, such as a tenant's name, and keep the credential that goes with it.
        remote.spec, exchange.headers = spec, configured | exchange.headers | (configured if user.name else {})

        def open_session(host: Transport, is_shared: bool) -> RouteSession:
            server = remote.proxy_transport(kind, exchange.headers)
            return RouteSession(host, pipeline, spec.name, server, user, is_shared=is_shared)

        await (self._sessions.serve_sse if kind == "sse" else self._sessions.serve)(exchange, owner, open_session)
