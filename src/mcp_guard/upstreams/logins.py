"""OAuth logins, kept in the state folder. The SDK refreshes a token under a lease that all processes share."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client.oauth import (
    BrowserAuth,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
)

from mcp_guard.config.servers import OAuth
from mcp_guard.config.state import private_folder
from mcp_guard.core.model import GuardError
from mcp_guard.protocol.http_client import client_options
from mcp_guard.upstreams.spec import Launch

FOLDER = "logins-v1"
"""The SDK owns the file inside and gives it no version, so the folder's name carries ours."""

_CLIENT_NAME = "mcp-guard"
_BROWSER_AUTH_USER = "local"


def has_own_credentials(launch: Launch) -> bool:
    server = launch.server
    return "authorization" in map(str.lower, server.headers) or urlsplit(server.url or "").password is not None


def stored_login(launch: Launch, home: Path) -> httpx2.Auth | None:
    """Signs requests with the stored tokens. It never opens a browser: a gateway has no user in front of it."""
    if has_own_credentials(launch) or not (home / FOLDER).is_dir():
        return None
    return OAuthApp(_CLIENT_NAME, **_options(launch, home)).auth(str(launch.server.url), user_id=_BROWSER_AUTH_USER)


async def log_in(launch: Launch, home: Path, open_url: Callable[[str], Awaitable[object]]) -> None:
    if not launch.server.url:
        raise GuardError(f"{launch.name} runs on this machine. Only a server with a `url` has a login.")
    if has_own_credentials(launch):
        raise GuardError(f"{launch.name} has credentials in its configuration, which a login would not replace.")
    private_folder(private_folder(home) / FOLDER)
    try:
        auth = BrowserAuth(_CLIENT_NAME, open_url=open_url, **_options(launch, home))
        await auth.for_server(launch.server.url).authorize()
    except PreRegistrationRequiredError as error:
        raise GuardError(
            f"{error.issuer} does not register clients by itself. Register one there, "
            f"and give its issuer, client_id and redirect_port under servers.{launch.name}.oauth."
        ) from None
    except (OAuthError, ValueError) as error:
        cause = f" ({error.__cause__})" if isinstance(error.__cause__, httpx2.ConnectError) else ""
        raise GuardError(launch.scrubbed(f"The login to {launch.name} failed: {error}{cause}")) from None


def _options(launch: Launch, home: Path) -> dict[str, Any]:
    return {
        "store": FileOAuthStore(home / FOLDER, encryption_key=None),
        "server_settings": {str(launch.server.url): _settings(launch.server.oauth)},
        "http_client_factory": lambda: httpx2.AsyncClient(verify=client_options(launch)["verify"]),
    }


def _settings(oauth: OAuth) -> ServerSettings:
    client = None
    if oauth.client_id and oauth.issuer:
        client = RegisteredClient(issuer=oauth.issuer, client_id=oauth.client_id, client_secret=oauth.client_secret)
    # A fixed address is safe only where one known issuer can redirect to it.
    path = "callback" if oauth.issuer else "{issuer_hash}/callback"
    return ServerSettings(
        client=client,
        issuer=oauth.issuer,
        scopes=oauth.scopes or None,
        redirect_uri=f"http://127.0.0.1:{oauth.redirect_port}/{path}" if oauth.redirect_port else None,
        allow_fixed_redirect_uri=bool(oauth.issuer),
    )
