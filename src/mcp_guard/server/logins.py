"""The two pages of a user's login to a server: the link that the gateway gives, and the way back from the login."""

from __future__ import annotations

import re
import secrets
from hashlib import sha256
from html import escape
from typing import TYPE_CHECKING

from mcp_guard.core.model import GuardError
from mcp_guard.gateway.hub import Hub
from mcp_guard.protocol.http_server import HttpExchange
from mcp_guard.upstreams.user_logins import TICKET_SECONDS, Ticket, UserLogins

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth

_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "default-src 'none'; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
}
_EXPIRED = "This link has expired, or has been used. Ask your agent to try again, and it gets a new one."


class LoginPages:
    def __init__(self, hub: Hub, logins: UserLogins) -> None:
        self._hub, self._logins = hub, logins

    async def serve(self, exchange: HttpExchange) -> bool:
        """Says whether the request was for one of the pages."""
        route = re.fullmatch(r"/login/(\w+)|/oauth/.+/callback", exchange.path)
        if not route or exchange.method != "GET":
            return False
        try:
            status, body = 200, await (self._start(exchange, route[1]) if route[1] else self._finish(exchange))
        except GuardError as error:
            status, body = 400, f"<p>{escape(str(error))}</p>"
        for name, value in _HEADERS.items():
            exchange.add_header(name, value)
        page = f'<!doctype html><html lang="en"><title>mcp-guard login</title>{body}</html>'
        await exchange.respond(status, page.encode(errors="replace"), "text/html; charset=utf-8")
        return True

    async def _start(self, exchange: HttpExchange, name: str) -> str:
        """It does not spend the link, since a chat's preview opens it too. A cookie ties the login to this browser."""
        ticket, signer = await self._holder_of(name)
        from mcp.client.oauth import OAuthError, PreRegistrationRequiredError

        session = f"{name}.{secrets.token_hex(16)}"
        try:
            request = await signer.start_authorization(session_id=session, additional_scopes=ticket.scopes)
        except PreRegistrationRequiredError as error:
            raise GuardError(
                f"{error.issuer} does not register clients by itself. Whoever runs the gateway has to register one "
                f"there, and give its issuer and client_id under servers.{ticket.server}.oauth."
            ) from None
        except (OAuthError, ValueError) as error:
            raise self._failure(ticket, error) from None
        flags = f"Path=/oauth; Max-Age={TICKET_SECONDS}; HttpOnly; SameSite=Lax"
        flags += "; Secure" * self._logins.origin.startswith("https:")
        exchange.add_header("set-cookie", f"{_cookie_name(request.state)}={session}; {flags}")
        user, server = escape(ticket.user), escape(ticket.server)
        return (
            f"<h1>Log in to {server}</h1><p>This lets <b>{user}</b> use your {server} account through the gateway. "
            f"If you are not {user}, or somebody sent you this link, close this page.</p>"
            f'<p><a href="{escape(request.url)}">I am {user}. Log in</a></p>'
        )

    async def _finish(self, exchange: HttpExchange) -> str:
        cookie = rf"\b{_cookie_name(exchange.query.get('state', ''))}=((\w+)\.\w+)"
        if not (session := re.search(cookie, exchange.headers.get("cookie", ""))):
            raise GuardError("This login began in another browser, or too long ago. Open the link again.")
        ticket, signer = await self._holder_of(session[2])
        from mcp.client.oauth import OAuthError

        try:
            await signer.finish_authorization(self._logins.origin + exchange.target, session_id=session[1])
        except (OAuthError, ValueError) as error:
            raise self._failure(ticket, error) from None
        await self._logins.spend(session[2], ticket)
        return f"<p>{escape(ticket.user)} is logged in to {escape(ticket.server)}. Ask your agent to try again.</p>"

    async def _holder_of(self, name: str) -> tuple[Ticket, UserAuth]:
        ticket = await self._logins.ticket(name)
        if not (ticket and (upstream := self._hub.pool.upstreams.get(ticket.server)) and upstream.spec.entry.url):
            raise GuardError(_EXPIRED)
        return ticket, await self._logins.of(ticket.user, upstream.spec).signer()

    def _failure(self, ticket: Ticket, error: Exception) -> GuardError:
        spec = self._hub.pool.upstreams[ticket.server].spec
        return GuardError(spec.scrubbed(f"The login to {ticket.server} failed: {error}"))


def _cookie_name(state: str) -> str:
    """One for each login, so that two may be under way at once."""
    return f"login_{sha256(state.encode(errors='replace')).hexdigest()[:16]}"
