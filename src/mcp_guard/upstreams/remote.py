"""From a remote server's entry to a transport: its certificates, its headers and its login."""

from __future__ import annotations

import os
import shlex
import ssl
from collections.abc import Mapping
from functools import lru_cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from pathlib import Path
from typing import Protocol

import httpx2

from mcp_guard.protocol.errors import LoginRequiredError, NotRunError, RequestError
from mcp_guard.protocol.http_client import Endpoint, SseTransport, StreamableHttpTransport, forwardable
from mcp_guard.upstreams.spec import LOGINS_FOLDER, ServerSpec

# Common servers close an idle connection after five seconds. A request that meets that moment has an unknown outcome.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=2)


class SignIn(Protocol):
    @property
    def auth(self) -> httpx2.Auth: ...

    async def explain(self, error: Exception) -> RequestError | None:
        """Puts an error of `auth` in the user's terms."""


class Remote:
    """Making one blocks. The system's certificates and proxies apply, as they do in any httpx client."""

    def __init__(self, spec: ServerSpec, login: SignIn | None) -> None:
        self.spec, self._verify, self._login = spec, ssl_context(spec), login

    def transport(self, kind: str) -> SseTransport | StreamableHttpTransport:
        endpoint = self._endpoint(configured_headers(self.spec), is_proxy=False)
        return SseTransport(endpoint) if kind == "sse" else StreamableHttpTransport(endpoint)

    def proxy_transport(self, kind: str, headers: Mapping[str, str]) -> SseTransport | StreamableHttpTransport:
        """An SSE session has the headers that it was opened with. In the other, each request brings its own."""
        if kind == "sse":
            return SseTransport(self._endpoint(forwardable(headers), is_proxy=False))
        return StreamableHttpTransport(self._endpoint({}, is_proxy=True))

    def _endpoint(self, headers: Mapping[str, str], *, is_proxy: bool) -> Endpoint:
        client = httpx2.AsyncClient(
            verify=self._verify,
            limits=_LIMITS,
            timeout=httpx2.Timeout(None, connect=self.spec.timeouts.start),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[] if is_proxy else None)),
        )
        auth = self._login.auth if self._login else None
        return Endpoint(str(self.spec.server.url), client, headers, auth, is_proxy, self.spec.scrubbed, self._explain)

    async def _explain(self, error: Exception) -> RequestError | None:
        spec = self.spec
        if not isinstance(error, RequestError):
            return await self._login.explain(error) if self._login else None
        if error.status != 401:
            return None
        if spec.has_own_credentials:
            failure = NotRunError("it refused the credentials in its configuration (HTTP 401)")
        else:
            cause = "it refused its headers (HTTP 401). Check them, or it needs" if spec.server.headers else "it needs"
            failure = LoginRequiredError(f"{cause} a login. Run: mcp-guard login {shlex.quote(spec.name)}")
        failure.status = 401
        return failure


def configured_headers(spec: ServerSpec) -> dict[str, str]:
    return {name.lower(): value for name, value in spec.server.headers.items()}


def owners_login(spec: ServerSpec, home: Path) -> SignIn | None:
    """The login that `mcp-guard login` stored, if there is one."""
    if spec.has_own_credentials or not has_logins(home):
        return None
    from mcp_guard.upstreams.logins import Login  # only a login needs the SDK

    return Login(spec, home, ssl_context(spec))


def has_logins(home: Path) -> bool:
    return (home / LOGINS_FOLDER).is_dir()


def ssl_context(spec: ServerSpec) -> ssl.SSLContext:
    ca_file = spec.path(spec.server.ca_file) if spec.server.ca_file else None
    try:
        return _ssl_context(ca_file and (ca_file, ca_file.stat().st_mtime), os.environ.get("SSL_CERT_FILE"))
    except OSError as error:
        raise NotRunError(f"its ca_file {ca_file} cannot be used: {error}") from None


@lru_cache(maxsize=32)
def _ssl_context(authority: tuple[Path, float] | None, _system_file: str | None) -> ssl.SSLContext:
    """One takes a megabyte, so connections share it for as long as its files stay the same."""
    if authority is None:
        return httpx2.create_ssl_context()
    context = ssl.create_default_context()
    context.load_verify_locations(authority[0])
    return context
