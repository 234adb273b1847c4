"""The HTTP client for one remote server, and what its failures prove about a request."""

from __future__ import annotations

import json
import ssl
from collections.abc import AsyncIterator
from functools import partial
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

import httpx2
from mcp.shared._per_request_error import PerRequestError

from mcp_guard.core.model import Json, as_object
from mcp_guard.protocol.errors import NotRunError
from mcp_guard.protocol.framing import MAX_MESSAGE_BYTES, TOO_LARGE
from mcp_guard.protocol.messages import MODERN_VERSION
from mcp_guard.protocol.waits import Awaited, Wait
from mcp_guard.upstreams.spec import Launch

_NEVER_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.UnsupportedProtocol)
_BEFORE_DISPATCH = {400, 401, 403, 405, 406, 407, 411, 413, 414, 415, 421, 429, 431}
_ERROR_BYTES_SHOWN = 300
# Common servers close an idle connection after five seconds. A request that meets that moment has an unknown outcome.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=2)


class HttpError(PerRequestError):
    """The SDK's transports fail one request on this kind of error, and close on any other."""

    def __init__(self, message: str, *, status: int | None = None, may_have_run: bool) -> None:
        super().__init__(message)
        self.status, self.may_have_run = status, may_have_run


def client_options(launch: Launch) -> dict[str, Any]:
    """The system's certificates and proxies apply, as they do in any httpx client."""
    verify: ssl.SSLContext | bool = True
    if ca_file := launch.server.ca_file:
        verify = ssl.create_default_context()
        try:
            verify.load_verify_locations(launch.path(ca_file))
        except OSError as error:
            raise NotRunError(f"its ca_file {launch.path(ca_file)} cannot be used: {error}") from None
    return {"verify": verify, "limits": _LIMITS, "timeout": httpx2.Timeout(None, connect=launch.timeouts.start)}


def origin_of(launch: Launch) -> str:
    """The part of the address that is safe to show: paths and queries often hold a key."""
    address = urlsplit(launch.server.url or "")
    return f"{address.scheme}://{address.netloc.rpartition('@')[2]}"


def network_failure(launch: Launch, error: httpx2.RequestError) -> HttpError:
    if not isinstance(error, _NEVER_CONNECTED):
        # The type only: these messages can quote a header.
        return HttpError(f"the connection to {origin_of(launch)} broke ({type(error).__name__})", may_have_run=True)
    cause = launch.scrubbed(str(error)) or type(error).__name__
    hint = ". For a private CA, set this server's ca_file" if "CERTIFICATE" in cause.upper() else ""
    return HttpError(f"{origin_of(launch)} could not be reached: {cause}{hint}", may_have_run=False)


class McpHttpClient(httpx2.AsyncClient):
    """Raises HttpError where the SDK would hide the status: it makes a bare 500 look like the server's own error."""

    def __init__(self, launch: Launch, *, is_sse: bool, **options: Any) -> None:
        super().__init__(**client_options(launch), **options)
        self._launch, self._is_sse = launch, is_sse
        self.has_session = False
        self._waits: WeakValueDictionary[str, Wait] = WeakValueDictionary()

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            response = await self._send_until_cancelled(request, options)
        except httpx2.RequestError as error:
            raise network_failure(self._launch, error) from None
        if response.has_redirect_location and _leaves_origin(response):
            await response.aclose()
            raise HttpError(
                "it redirected to another origin, which is not followed. Correct its url", may_have_run=False
            )
        self.has_session = self.has_session or "mcp-session-id" in response.headers
        if request.method == "POST" and response.is_error and not _is_protocol_error(response):
            raise await self._status_failure(response)
        if "event-stream" not in response.headers.get("content-type", "") and not response.is_closed:
            response.stream = Bounded(response.stream)
        return response

    async def _send_until_cancelled(self, request: httpx2.Request, options: Json) -> httpx2.Response:
        send = partial(super().send, request, **options)
        is_message = request.method == "POST" and not self._is_sse and "json" in request.headers.get("content-type", "")
        message = as_object(json.loads(await request.aread())) if is_message else {}
        if "method" in message and "id" in message:
            wait = self._waits[repr(message["id"])] = Wait()
            response = await wait.on(send)
            response.stream = Awaited(response.stream, wait)
            return response
        try:
            return await send()
        finally:
            named = repr(as_object(message.get("params")).get("requestId"))
            if message.get("method") == "notifications/cancelled" and (cancelled := self._waits.get(named)):
                cancelled.end()

    async def _status_failure(self, response: httpx2.Response) -> HttpError:
        status, body = response.status_code, b""
        try:
            if "html" not in response.headers.get("content-type", ""):  # such pages quote the path
                body = await anext(response.aiter_bytes(), b"")
        except httpx2.RequestError:
            pass
        finally:
            await response.aclose()
        said = self._launch.scrubbed(body[: 10 * _ERROR_BYTES_SHOWN].decode(errors="replace"))[:_ERROR_BYTES_SHOWN]
        message = f"{origin_of(self._launch)} answered HTTP {status} {said}".strip()
        # A 404 is a refusal only where there is a session to forget. Elsewhere it may be the tool's own "not found".
        in_session = self._is_sse or "mcp-session-id" in response.request.headers
        may_have_run = status not in _BEFORE_DISPATCH and not (status == 404 and in_session)
        return HttpError(message, status=status, may_have_run=may_have_run)


def _leaves_origin(response: httpx2.Response) -> bool:
    asked = response.request.url
    return asked.join(response.headers["location"]).netloc != asked.netloc


def _is_protocol_error(response: httpx2.Response) -> bool:
    """The modern era sends some JSON-RPC errors under these statuses."""
    return (
        response.status_code in (400, 404)
        and response.request.headers.get("mcp-protocol-version") == MODERN_VERSION
        and "json" in response.headers.get("content-type", "")
    )


class Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        received = 0
        async for chunk in self._stream:
            received += len(chunk)
            if received > MAX_MESSAGE_BYTES:
                raise HttpError(f"it sent {TOO_LARGE}", may_have_run=True)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
