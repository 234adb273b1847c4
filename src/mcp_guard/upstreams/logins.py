"""OAuth logins, kept in the state folder. The SDK refreshes a token under a lease that all processes share."""

from __future__ import annotations

import shlex
import ssl
from collections.abc import Awaitable, Callable
from functools import partial
from hashlib import sha256
from pathlib import Path

import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    OAuthApp,
    OAuthError,
    OAuthStore,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    authorize_in_browser,
)

from mcp_guard.config.state import private_folder
from mcp_guard.config.vault import KeychainError
from mcp_guard.core.model import GuardError
from mcp_guard.protocol.errors import LoginRequiredError, NotRunError, RequestError
from mcp_guard.upstreams.login_store import oauth_store, protect_logins
from mcp_guard.upstreams.spec import LOGINS_FOLDER, ServerSpec

_CLIENT_NAME = "mcp-guard"
_LOCAL_USER = "local"


class Login:
    """`auth` signs requests with the stored tokens. It never opens a browser: a gateway has no user in front of it."""

    def __init__(self, spec: ServerSpec, home: Path, verify: ssl.SSLContext) -> None:
        self._spec, url = spec, str(spec.server.url)
        self._wanted_scopes = home / LOGINS_FOLDER / f"{sha256(url.encode()).hexdigest()}.scopes"
        """Those that the server has demanded since the last login."""
        oauth = spec.server.oauth
        # A fixed address is safe only where one known issuer can redirect to it.
        path = "callback" if oauth.issuer else "{issuer_hash}/callback"
        app = oauth_app(
            spec,
            oauth_store(home),
            verify,
            f"http://127.0.0.1:{oauth.redirect_port}/{path}" if oauth.redirect_port else None,
        )
        self.auth = app.auth(url, user_id=_LOCAL_USER)

    async def explain(self, error: Exception) -> RequestError | None:
        if isinstance(cause := error.__cause__ or error, KeychainError):
            return NotRunError(f"its login could not be used: {cause}")
        if not isinstance(error, OAuthError):
            return None
        if not isinstance(error, AuthorizationRequiredError):
            return NotRunError(f"its login could not be used: {self._spec.scrubbed(str(error))}")
        command = f"Run: mcp-guard login {shlex.quote(self._spec.name)}"
        if error.challenge and error.challenge.insufficient_scope:
            scopes = " ".join(dict.fromkeys([*self._scopes(), *error.challenge.scopes]))
            self._wanted_scopes.touch(mode=0o600)
            self._wanted_scopes.write_text(scopes, "utf-8")
            failure = NotRunError(f"its login lacks the scopes {scopes or '(it does not say which)'}. {command}")
        else:
            failure = LoginRequiredError(f"it needs a login. {command}")
        failure.status = 401 if isinstance(failure, LoginRequiredError) else 403
        return failure

    async def in_browser(self, open_url: Callable[[str], Awaitable[object]]) -> None:
        """After a demand for more scopes, it asks for those and the earlier ones."""
        spec, demand = self._spec, {"error": "insufficient_scope", "scope": " ".join(self._scopes())}
        challenge = Challenge(server_url=self.auth.server_url, params=demand) if demand["scope"] else None
        try:
            await authorize_in_browser(self.auth, challenge, open_url=open_url)
        except PreRegistrationRequiredError as error:
            raise GuardError(
                f"{error.issuer} does not register clients by itself. Register one there, "
                f"and give its issuer, client_id and redirect_port under servers.{spec.name}.oauth."
            ) from None
        except (OAuthError, ValueError) as error:
            cause = f" ({error.__cause__})" if isinstance(error.__cause__, httpx2.ConnectError) else ""
            raise GuardError(spec.scrubbed(f"The login to {spec.name} failed: {error}{cause}")) from None
        finally:
            self._wanted_scopes.unlink(missing_ok=True)

    def _scopes(self) -> list[str]:
        return self._wanted_scopes.read_text("utf-8").split() if self._wanted_scopes.exists() else []


async def log_in(
    spec: ServerSpec, home: Path, verify: ssl.SSLContext, open_url: Callable[[str], Awaitable[object]]
) -> None:
    if not spec.server.url:
        raise GuardError(f"{spec.name} runs on this machine. Only a server with a `url` has a login.")
    if spec.has_own_credentials:
        raise GuardError(f"{spec.name} has credentials in its configuration, which a login would not replace.")
    private_folder(private_folder(home) / LOGINS_FOLDER)
    protect_logins(home)
    await Login(spec, home, verify).in_browser(open_url)


def oauth_app(spec: ServerSpec, store: OAuthStore, verify: ssl.SSLContext, redirect_uri: str | None) -> OAuthApp:
    oauth, client = spec.server.oauth, None
    try:
        if oauth.client_id and oauth.issuer:
            client = RegisteredClient(issuer=oauth.issuer, client_id=oauth.client_id, client_secret=oauth.client_secret)
        settings = ServerSettings(
            client=client,
            issuer=oauth.issuer,
            scopes=oauth.scopes or None,
            redirect_uri=redirect_uri,
            allow_fixed_redirect_uri=bool(oauth.issuer),
        )
        return OAuthApp(
            _CLIENT_NAME,
            store=store,
            client_metadata_url=oauth.client_metadata_url,
            server_settings={str(spec.server.url): settings},
            http_client_factory=partial(httpx2.AsyncClient, verify=verify),
        )
    except ValueError as error:
        raise NotRunError(f"its `oauth` settings cannot be used: {error}") from None
