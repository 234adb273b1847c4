"""A server that is reached over Streamable HTTP or legacy SSE, through the SDK's transports."""

from __future__ import annotations

import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from mcp_guard.core.model import GuardError
from mcp_guard.protocol.errors import LoginRequiredError, NotRunError, OutcomeUnknownError, SessionExpiredError
from mcp_guard.protocol.framing import MAX_MESSAGE_BYTES
from mcp_guard.protocol.http_client import HttpError, McpHttpClient, origin_of
from mcp_guard.protocol.wire import Wire
from mcp_guard.upstreams.logins import has_own_credentials, stored_login
from mcp_guard.upstreams.spec import Launch


def transports_to_try(launch: Launch) -> list[str]:
    if launch.server.type:
        return [launch.server.type]
    looks_legacy = urlsplit(launch.server.url or "").path.rstrip("/").endswith("/sse")
    return ["sse", "http"] if looks_legacy else ["http", "sse"]


@asynccontextmanager
async def open_remote(
    launch: Launch, home: Path, transport: str, forwarded: Mapping[str, str] | None = None
) -> AsyncIterator[Wire]:
    url = str(launch.server.url)
    headers = httpx2.Headers(launch.server.headers)
    headers.update(forwarded)
    auth = None if "authorization" in headers else stored_login(launch, home)
    client = McpHttpClient(launch, is_sse=transport == "sse", headers=headers, auth=auth)
    if transport == "sse":
        async with sse_client(
            url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=MAX_MESSAGE_BYTES
        ) as (read, write):
            yield Wire(read, write, is_http=True)
    else:
        streams = streamable_http_client(
            url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
        )
        async with client, streams as (read, write):
            yield Wire(read, write, is_http=True, has_session=lambda: client.has_session)


def status_of(error: BaseException) -> int | None:
    if isinstance(error, httpx2.HTTPStatusError):
        return error.response.status_code
    if isinstance(error, HttpError):
        return error.status
    return status_of(error.__cause__) if error.__cause__ else None


def is_wrong_transport(error: BaseException) -> bool:
    """How a server answers the first request of a transport or an era that it does not speak."""
    return status_of(error) in (400, 404, 405)


def explained(launch: Launch, error: BaseException) -> GuardError | None:
    """What an error of the HTTP layer proves about its request. None for any other error."""
    if status_of(error) == 401 and has_own_credentials(launch):
        return NotRunError(f"{origin_of(launch)} refused the credentials in its configuration (HTTP 401)")
    if status_of(error) == 401 or isinstance(error, AuthorizationRequiredError):
        cause = "it refused its headers (HTTP 401). Check them, or it needs" if launch.server.headers else "it needs"
        return LoginRequiredError(f"{cause} a login. Run: mcp-guard login {shlex.quote(launch.name)}")
    if isinstance(error, OAuthError):
        return NotRunError(f"its login could not be used: {launch.scrubbed(str(error))}")
    if isinstance(error, httpx2.HTTPStatusError):
        return NotRunError(f"{origin_of(launch)} answered HTTP {error.response.status_code}")
    if isinstance(error, HttpError) and error.status == 404 and not error.may_have_run:
        return SessionExpiredError(str(error))
    if isinstance(error, HttpError):
        return (OutcomeUnknownError if error.may_have_run else NotRunError)(str(error))
    return None
