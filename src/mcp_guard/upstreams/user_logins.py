"""A team's OAuth logins. Each user logs in to a server as themselves, through a link that the gateway gives."""

from __future__ import annotations

import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

import anyio
import httpx2

from mcp_guard.config.model import Config
from mcp_guard.config.team import login_secret, secure_url
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError
from mcp_guard.protocol.errors import LoginRequiredError, NotRunError, RequestError
from mcp_guard.storage.logins import LoginStore
from mcp_guard.upstreams.remote import ssl_context
from mcp_guard.upstreams.spec import ServerSpec

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth

TICKET_SECONDS = 600


class Ticket(NamedTuple):
    """What a login link stands for."""

    user: str
    server: str
    scopes: list[str]


class UserLogins:
    """`origin` is where the gateway listens. The configuration may give another, by which users reach it."""

    def __init__(self, home: Path, config: Config, origin: str) -> None:
        self.config, self._home, self._origin = config, home, origin
        self.urls_with_logins: set[str | None] = set()
        """The addresses that have asked for a login. The others do not need the SDK."""

    @property
    def origin(self) -> str:
        return self.config.auth.origin or self._origin

    def of(self, user: str, spec: ServerSpec) -> UserLogin:
        return UserLogin(self, user, spec)

    async def link(self, ticket: Ticket) -> str:
        """Raises GuardError."""
        name = secrets.token_hex(16)
        await self.store.compare_and_set(f"ticket {name}", None, jsontext.dumps(list(ticket)), TICKET_SECONDS)
        return f"{self.origin}/login/{name}"

    async def ticket(self, name: str) -> Ticket | None:
        stored = await self.store.get(f"ticket {name}")
        return Ticket(*jsontext.loads(stored)) if stored else None

    async def spend(self, name: str, ticket: Ticket) -> None:
        await self.store.compare_and_set(f"ticket {name}", jsontext.dumps(list(ticket)), None, None)

    async def recall(self, url: str | None) -> None:
        """Find out whether the server asked for a login before a restart, or on another replica."""
        with suppress(GuardError):
            if await self.store.get(f"asked {url}"):
                self.urls_with_logins.add(url)

    async def remember(self, url: str | None) -> None:
        self.urls_with_logins.add(url)
        with suppress(GuardError):
            await self.store.compare_and_set(f"asked {url}", None, "yes", None)

    @cached_property
    def store(self) -> LoginStore:
        """Raises GuardError."""
        url = self.config.store.url
        return LoginStore(self._home, url, login_secret(None if url else self._home))


class UserLogin(httpx2.Auth):
    """One user's login to one server."""

    def __init__(self, logins: UserLogins, user: str, spec: ServerSpec) -> None:
        self._logins, self._user, self._spec = logins, user, spec
        self._signer: UserAuth | None = None
        self._has_recalled = False

    @property
    def auth(self) -> httpx2.Auth:
        return self

    async def signer(self) -> UserAuth:
        """Raises GuardError."""
        self._signer = self._signer or await anyio.to_thread.run_sync(self._new_signer)
        return self._signer

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        logins, url = self._logins, self._spec.server.url
        if not self._has_recalled and url not in logins.urls_with_logins:
            await logins.recall(url)
            self._has_recalled = True
        if url not in logins.urls_with_logins:
            if (yield request).status_code != 401:
                return
            await logins.remember(url)
        async with aclosing((await self.signer()).async_auth_flow(request)) as flow:
            with suppress(StopAsyncIteration):
                request = await anext(flow)
                while True:
                    request = await flow.asend((yield request))

    async def explain(self, error: Exception) -> RequestError | None:
        from mcp.client.oauth import AuthorizationRequiredError, OAuthError

        try:
            if isinstance(error, AuthorizationRequiredError):
                scopes = list(error.challenge.scopes) if error.challenge else []
                link = await self._logins.link(Ticket(self._user, self._spec.name, scopes))
                failure = LoginRequiredError(f"it needs a login. Ask the user to open {link} and then call it again")
                failure.status = 401
                return failure
        except GuardError as unstored:
            error = unstored
        if not isinstance(error, OAuthError | GuardError):
            return None
        cause = error.__cause__ if isinstance(error.__cause__, GuardError) else error
        return NotRunError(f"its login could not be used: {self._spec.scrubbed(str(cause))}")

    def _new_signer(self) -> UserAuth:
        from mcp_guard.upstreams.logins import oauth_app

        try:
            origin = secure_url(self._logins.origin)
        except ValueError:
            raise GuardError("logins need the gateway's https:// address. Set auth.public_url") from None
        # Each authorization server gets an address of its own, so that none can have another's code sent to it.
        own = quote(self._spec.name, safe="") if self._spec.server.oauth.issuer else "{issuer_hash}"
        app = oauth_app(self._spec, self._logins.store, ssl_context(self._spec), f"{origin}/oauth/{own}/callback")
        return app.auth(str(self._spec.server.url), user_id=self._user)
