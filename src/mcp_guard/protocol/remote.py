"""One client's HTTP requests to a remote server, on their way through that server's route."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from http.cookiejar import CookieJar, DefaultCookiePolicy
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp.shared._httpx_utils import stream_within_origin
from mcp.shared.inbound import encode_header_value

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, as_object
from mcp_guard.protocol.errors import NotRunError, OutcomeUnknownError
from mcp_guard.protocol.framing import MAX_MESSAGE_BYTES
from mcp_guard.protocol.http_client import Bounded, HttpError, client_options, network_failure, origin_of
from mcp_guard.protocol.messages import INTERNAL_ERROR, INVALID_REQUEST, ProtocolError
from mcp_guard.upstreams.logins import stored_login
from mcp_guard.upstreams.remote import explained
from mcp_guard.upstreams.spec import Launch

Hear = Callable[[Json], Awaitable[None]]

ONE_HOP_HEADERS = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer", "transfer-encoding"),
    *("upgrade", "expect", "host", "origin", "content-length", "content-encoding", "accept-encoding", "date", "server"),
}
_RESUMES = 3
_AUTH = "mcp-guard.auth"


class TurnedAwayError(NotRunError):
    """The server answered 4xx. The client has to see that status, to renew its token or to open a new session."""

    def __init__(self, response: httpx2.Response, reason: ProtocolError) -> None:
        super().__init__(f"it answered HTTP {response.status_code}")
        self.response, self.reason = response, reason


@dataclass
class _Bookmark:
    """Where and when a stream can be taken up again."""

    event_id: str = ""
    pause_seconds: float = 1.0


def end_to_end(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers if name.lower() not in ONE_HOP_HEADERS}


class SharedClient(httpx2.AsyncClient):
    """For all of a route's clients, so it holds no credential and keeps no cookie. Each request brings its own."""

    def __init__(self, launch: Launch) -> None:
        super().__init__(**client_options(launch), cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])))

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        return await super().send(request, **{"auth": request.extensions.get(_AUTH), **options})


class Remote:
    """`accepted` sees each successful response before its body is used."""

    def __init__(
        self,
        launch: Launch,
        home: Path,
        client: SharedClient,
        forwarded: Mapping[str, str],
        accepted: Callable[[httpx2.Response], None],
    ) -> None:
        self._launch, self._client, self._accepted = launch, client, accepted
        self._headers = end_to_end(launch.server.headers.items()) | dict(forwarded)
        self._client_signs = "authorization" in forwarded
        self._auth = None if self._client_signs else stored_login(launch, home)

    @asynccontextmanager
    async def exchange(
        self, method: str, message: Json | None = None, headers: Mapping[str, str] | None = None
    ) -> AsyncIterator[httpx2.Response]:
        """A successful response. Raises GuardError for any other."""
        url, body = str(self._launch.server.url), None if message is None else jsontext.encode(message)
        sent = self._headers if headers is None else headers
        encoded = [(name.encode("latin-1"), value.encode("latin-1", "replace")) for name, value in sent.items()]
        try:
            async with stream_within_origin(
                self._client, method, url, content=body, headers=encoded, extensions={_AUTH: self._auth}
            ) as response:
                if not _is_stream(response):
                    response.stream = Bounded(response.stream)
                    await response.aread()
                if not response.is_success:
                    raise self._failure(response)
                self._accepted(response)
                yield response
        except Exception as error:
            cause = network_failure(self._launch, error) if isinstance(error, httpx2.RequestError) else error
            raise explained(self._launch, cause) or error from None

    async def request(self, method: str, params: Json, request_id: object, hear: Hear) -> Json:
        """POST a request once. What the server says before its result goes to `hear`."""
        message = {"jsonrpc": "2.0", "id": request_id, "method": method} | ({"params": params} if params else {})
        bookmark = _Bookmark()
        async with self.exchange("POST", message, self._headers_for(method, params)) as response:
            answer = await _follow(response, hear, bookmark) if _is_stream(response) else _parsed(response.text)
        match answer or await self._resume(hear, bookmark):
            case {"result": dict(result)}:
                return result
            case {"error": dict(error)}:
                raise _protocol_error(error)
        raise OutcomeUnknownError("its reply ended without a readable result")

    async def _resume(self, hear: Hear, bookmark: _Bookmark) -> Json:
        """A server may close the stream and let the client fetch the rest. That is no second run."""
        fruitless = 0
        while (event_id := bookmark.event_id) and fruitless < _RESUMES:
            await anyio.sleep(bookmark.pause_seconds)
            with suppress(GuardError):
                async with self.exchange("GET", headers=self._headers | {"last-event-id": event_id}) as response:
                    if answer := await _follow(response, hear, bookmark):
                        return answer
            fruitless = fruitless + 1 if bookmark.event_id == event_id else 0
        return {}

    def _headers_for(self, method: str, params: Json) -> dict[str, str]:
        """Modern headers repeat the method and the name, and the gateway may have changed either."""
        headers = self._headers
        if headers.get("mcp-method", method) != method:
            unrouted = [name for name in headers if not name.startswith(("mcp-name", "mcp-param-"))]
            return {name: headers[name] for name in unrouted} | {"mcp-method": method}
        if method == "tools/call" and "mcp-name" in headers:
            return headers | {"mcp-name": encode_header_value(params["name"])}
        return headers

    def _failure(self, response: httpx2.Response) -> Exception:
        launch, status = self._launch, response.status_code
        said = f"{origin_of(launch)} answered HTTP {status}"
        failure = HttpError(said, status=status, may_have_run=status >= 500 or status == 408)
        if failure.may_have_run or not response.is_client_error:
            return failure
        if status == 401 and not self._client_signs:
            said = str(explained(launch, failure))
        elif error := as_object(_parsed(launch.scrubbed(response.text)).get("error")):
            return TurnedAwayError(response, _protocol_error(error))
        return TurnedAwayError(response, ProtocolError(INVALID_REQUEST, f"Server {launch.name}: {said}"))


async def messages_in(response: httpx2.Response) -> AsyncIterator[Json]:
    """A standing stream's notifications and questions. A result that is replayed there would get past the guards."""
    async for event in httpx2.EventSource(response, max_event_size=MAX_MESSAGE_BYTES):
        if "method" in (message := _parsed(event.data)):
            yield message


async def _follow(response: httpx2.Response, hear: Hear, bookmark: _Bookmark) -> Json:
    """The answer that ends a request's stream, or nothing if the stream ends first."""
    with suppress(httpx2.TransportError):
        async for event in httpx2.EventSource(response, max_event_size=MAX_MESSAGE_BYTES):
            bookmark.event_id = event.id or bookmark.event_id
            bookmark.pause_seconds = bookmark.pause_seconds if event.retry is None else event.retry / 1000
            if "method" in (said := _parsed(event.data)):
                await hear(said)
            elif said:
                return said
    return {}


def _is_stream(response: httpx2.Response) -> bool:
    return response.is_success and response.headers.get("content-type", "").lower().startswith("text/event-stream")


def _parsed(text: str) -> Json:
    try:
        return as_object(jsontext.loads(text))
    except ValueError:
        return {}


def _protocol_error(error: Json) -> ProtocolError:
    return ProtocolError(error.get("code", INTERNAL_ERROR), str(error.get("message")), error.get("data"))
