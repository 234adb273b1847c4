"""`serve`: the ASGI application. It finds out who is calling, and leads each request to its route."""

from __future__ import annotations

import asyncio
import logging
from dataclasses import replace

from mcp_guard import telemetry
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, User, first_cause
from mcp_guard.core.version import VERSION
from mcp_guard.gateway.hub import Hub
from mcp_guard.gateway.tools import Tools
from mcp_guard.identity.keys import Keys
from mcp_guard.identity.users import UnknownUserError, Users
from mcp_guard.protocol.http_server import HttpError, HttpExchange, Receive, Scope, Send
from mcp_guard.protocol.http_sessions import RETRY_SOON, HttpSessions, Owner
from mcp_guard.protocol.jsonrpc import Transport
from mcp_guard.server.access import AccessPolicy, host_name
from mcp_guard.server.gateway import GatewaySession
from mcp_guard.server.logins import LoginPages
from mcp_guard.server.routes import Routes
from mcp_guard.storage.keys import KeyStore
from mcp_guard.upstreams.user_logins import UserLogins

log = logging.getLogger(__name__)

_METADATA = "/.well-known/oauth-protected-resource"
_UPKEEP_SECONDS = 1.0


class App:
    def __init__(self, hub: Hub, access: AccessPolicy, origin: str) -> None:
        hub.pipeline.share()
        hub.pool.logins = logins = UserLogins(hub.home, hub.config, origin)
        self.sessions = HttpSessions(hub.config.limits)
        self._hub, self._given_access, self._tools = hub, access, Tools(hub)
        self._users = Users(access.token, Keys(KeyStore(hub.home, hub.config.store.url)))
        self._routes, self._logins = Routes(hub.pipeline, self.sessions), LoginPages(hub, logins)
        self._open: dict[str, tuple[User, set[HttpExchange]]] = {}
        """The requests in flight, by the credential that they came with."""
        self._store_answers = True
        gauges = {
            "sessions": lambda: len(self.sessions),
            "calls": self.sessions.calls.total,
            "processes": lambda: hub.pool.processes.total,
        }
        self.telemetry = telemetry.start(gauges)
        self._take_on_config()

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

    async def keep_up(self) -> None:
        """Follow the configuration and the keys, and end what is idle, revoked or expired."""
        while True:
            try:
                await self._users.keys.refresh()
                self._store_answers = True
            except GuardError as error:
                if self._store_answers:
                    log.warning("The keys cannot be read: %s", error)
                self._store_answers = False
            self._take_on_config()
            self.sessions.close_idle()
            await self._end_withdrawn()
            await asyncio.sleep(_UPKEEP_SECONDS)

    async def _route(self, exchange: HttpExchange) -> None:
        path = exchange.path
        if self._access.is_foreign(exchange.headers):
            raise HttpError(403, "Foreign Host or Origin. `serve --allow-host NAME` admits another name.")
        if not path.startswith("/mcp") and await self._serve_public(exchange):
            return
        if self._access.is_open:
            await self._serve_user(exchange, User())
            return
        credential = exchange.headers.pop("authorization", "")  # it was meant for the gateway alone
        user = await self._user_of(credential)
        # A token lists all of a person's groups, but a key's were given for their restrictions.
        lost = [group for group in user.groups if group not in self._hub.config.groups]
        if lost and self._users.is_key(credential):
            raise HttpError(403, f"This key's group {lost[0]} is no longer configured. Ask for a new key.")
        exchanges = self._open.setdefault(credential, (user, set()))[1]
        exchanges.add(exchange)
        try:
            await self._serve_user(exchange, user)
        finally:
            exchanges.discard(exchange)

    async def _serve_public(self, exchange: HttpExchange) -> bool:
        """Serve what needs no key, and say whether this was such a request."""
        jwt, path = self._hub.config.auth.jwt, exchange.path
        if path == "/health":
            await exchange.respond(200, jsontext.encode({"status": "ok", "version": VERSION}))
        elif path == "/ready":
            is_ready = not self.sessions.is_draining and (self._store_answers or not self._hub.config.store.url)
            status = "ready" if is_ready else "draining" if self.sessions.is_draining else "no database"
            await exchange.respond(200 if is_ready else 503, jsontext.encode({"status": status}))
        elif jwt and path.startswith(_METADATA):
            resource = jwt.audience if "://" in jwt.audience else f"{self._hub.config.auth.origin}/mcp"
            metadata = {
                "resource": resource,
                "authorization_servers": [jwt.issuer],
                "bearer_methods_supported": ["header"],
            }
            scopes = {"scopes_supported": list(jwt.scopes)} if jwt.scopes else {}
            await exchange.respond(200, jsontext.encode(metadata | scopes))
        else:
            return await self._logins.serve(exchange)
        return True

    async def _serve_user(self, exchange: HttpExchange, user: User) -> None:
        if exchange.path == "/mcp":
            exchange.headers.pop("authorization", None)

            def open_session(host: Transport, is_shared: bool) -> GatewaySession:
                return GatewaySession(host, self._tools, user, is_shared=is_shared)

            await self.sessions.serve(exchange, Owner(user), open_session)
        elif exchange.path == "/metrics":
            if self._hub.guards(user) is not self._hub.guards(User()):
                raise HttpError(403, "Metrics name every tool, so they need a key that no group restricts.")
            if self.telemetry is None:
                raise HttpError(501, "Metrics need the extra `team`.")
            await exchange.respond(200, await asyncio.to_thread(self.telemetry.exposition), "text/plain; version=0.0.4")
        else:
            upstream = self._hub.servers(user).get(exchange.path.removeprefix("/mcp/"))
            if not (exchange.path.startswith("/mcp/") and upstream and upstream.spec.entry.url):
                raise HttpError(404, "No such route. The gateway is at /mcp, and each remote server at /mcp/NAME.")
            await self._routes.serve(exchange, upstream, user)

    async def _user_of(self, credential: str) -> User:
        try:
            return await self._users.user_of(credential)
        except UnknownUserError as error:
            auth = self._hub.config.auth
            metadata = f' resource_metadata="{auth.origin}{_METADATA}/mcp"' if auth.jwt and auth.origin else ""
            raise HttpError(401, str(error), {"www-authenticate": f"Bearer{metadata}"}) from None
        except GuardError as error:
            log.warning("A key or a token could not be checked: %s", error)
            raise HttpError(503, "The gateway cannot check keys or tokens just now.", RETRY_SOON) from None

    async def _end_withdrawn(self) -> None:
        """A revoked key ends its user's sessions. An expired token ends only its streams, as its host will renew it."""
        for credential, (user, exchanges) in list(self._open.items()):
            is_key = self._users.is_key(credential)
            if not (exchanges or is_key):
                del self._open[credential]
            elif self._store_answers and await self._users.is_withdrawn(credential):
                for exchange in exchanges:
                    if is_key or exchange.is_standing:
                        exchange.hang_up()
                if is_key:
                    del self._open[credential]
                    self.sessions.close_of(user)

    def _take_on_config(self) -> None:
        config, given = self._hub.config, self._given_access
        public = {host_name(config.auth.origin)} if config.auth.origin else set()
        self._access = replace(given, names=given.names | public)
        self.sessions.limits = self._hub.pool.processes.limits = config.limits
        self._users.accept_tokens(config.auth.jwt)
