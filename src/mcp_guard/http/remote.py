"""One client's HTTP requests to a remote server, on its way through a wrapped route."""

from __future__ import annotations

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from http.cookiejar import CookieJar, DefaultCookiePolicy
from pathlib import Path

import anyio
import httpx2
from mcp.shared._httpx_utils import stream_within_origin
from mcp.shared.inbound import encode_header_value

from mcp_guard.core import jsontext
from mcp_guard.core.framing import MAX_MESSAGE_BYTES
from mcp_guard.core.model import GuardError, Json, as_object
from mcp_guard.core.protocol import INTERNAL_ERROR, ProtocolError
from mcp_guard.upstreams.errors import NotRunError, OutcomeUnknownError
from mcp_guard.upstreams.launch import Launch
from mcp_guard.upstreams.logins import stored_login
from mcp_guard.upstreams.remote import explained
from mcp_guard.upstreams.web import Bounded, client_options, network_failure, origin_of

Hear = Callable[[Json], Awaitable[None]]

SESSION_HEADER = "mcp-session-id"
_ONE_HOP = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer", "transfer-encoding"),
    *("upgrade", "expect", "host", "origin", "content-length", "content-encoding", "accept-encoding", "date", "server"),
}
_RESUMES = 3


class TurnedAwayError(NotRunError):
    """The server answered 4xx. The client has to see that as it is, to log in or to open a new session."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"it answered HTTP {response.status_code}")
        self.response = response


def end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if name.lower() not in _ONE_HOP}


def shared_client(launch: Launch) -> httpx2.AsyncClient:
    """It keeps no cookies, which would pass from one client to the next."""
    return httpx2.AsyncClient(**client_options(launch), cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])))


class Remote:
    def __init__(self, launch: Launch, home: Path, client: httpx2.AsyncClient, forwarded: Mapping[str, str]) -> None:
        self.response_headers: dict[str, str] = {}
        self._launch, self._client = launch, client
        self._headers = end_to_end(launch.server.headers) | dict(forwarded)
        self._auth = None if "authorization" in self._headers else stored_login(launch, home)

    @asynccontextmanager
    async def exchange(
        self, method: str, message: Json | None = None, headers: Mapping[str, str] | None = None
    ) -> AsyncIterator[httpx2.Response]:
        """A successful response. Raises GuardError for any other."""
        body = None if message is None else jsontext.encode(message)
        url, sent = str(self._launch.server.url), self._headers if headers is None else headers
        encoded = [(name.encode("latin-1"), value.encode("latin-1", "replace")) for name, value in sent.items()]
        try:
            async with stream_within_origin(
                self._client, method, url, content=body, headers=encoded, auth=self._auth
            ) as response:
                if not _is_stream(response):
                    response.stream = Bounded(response.stream)
                    await response.aread()
                if response.is_client_error:
                    raise TurnedAwayError(response)
                if not response.is_success:
                    failure = OutcomeUnknownError if response.is_server_error else NotRunError
                    raise failure(f"{origin_of(self._launch)} answered HTTP {response.status_code}")
                self.response_headers |= end_to_end(response.headers)
                self.response_headers.pop("content-type", None)
                yield response
        except Exception as error:
            cause = network_failure(self._launch, error) if isinstance(error, httpx2.RequestError) else error
            raise explained(self._launch, cause) or error from None

    async def request(self, method: str, params: Json, request_id: object, hear: Hear) -> Json:
        """POST a request once. What the server says before its result goes to `hear`."""
        request_id = f"mcp-guard-{secrets.token_hex(8)}" if request_id is None else request_id
        message = {"jsonrpc": "2.0", "id": request_id, "method": method} | ({"params": params} if params else {})
        exchange, failures = self.exchange("POST", message, self._headers_for(method, params)), 0
        last_event, pause = "", 1.0
        while failures < _RESUMES:
            failures += 1
            try:
                async with exchange as response:
                    if not _is_stream(response):
                        return _outcome(_parsed(response.text))
                    with suppress(httpx2.TransportError):
                        async for event in httpx2.EventSource(response, max_event_size=MAX_MESSAGE_BYTES):
                            failures, last_event = 0, event.id or last_event
                            pause = pause if event.retry is None else event.retry / 1000
                            said = _parsed(event.data)
                            if "method" in said:
                                await hear(said)
                            elif said:
                                return _outcome(said)
            except GuardError as error:
                if not last_event or isinstance(error, ProtocolError):
                    raise
            if not last_event:
                break
            # A server may close the stream and let the client fetch the rest. That is no second run.
            await anyio.sleep(pause)
            exchange = self.exchange("GET", headers=self._headers | {"last-event-id": last_event})
        raise OutcomeUnknownError("its stream ended without a result")

    def _headers_for(self, method: str, params: Json) -> dict[str, str]:
        """Modern headers repeat the method and the name, and the wrapper may have changed either."""
        headers = self._headers
        if headers.get("mcp-method", method) != method:
            unrouted = {
                name: value for name, value in headers.items() if not name.startswith(("mcp-name", "mcp-param-"))
            }
            return unrouted | {"mcp-method": method}
        if method == "tools/call" and "mcp-name" in headers:
            return headers | {"mcp-name": encode_header_value(params["name"])}
        return headers


async def messages_in(response: httpx2.Response) -> AsyncIterator[Json]:
    """A standing stream's notifications and questions."""
    if _is_stream(response):
        async for event in httpx2.EventSource(response, max_event_size=MAX_MESSAGE_BYTES):
            if "method" in (message := _parsed(event.data)):
                yield message


def _is_stream(response: httpx2.Response) -> bool:
    return response.is_success and response.headers.get("content-type", "").lower().startswith("text/event-stream")


def _parsed(text: str) -> Json:
    try:
        return as_object(jsontext.loads(text))
    except ValueError:
        return {}


def _outcome(message: Json) -> Json:
    match message:
        case {"result": dict(result)}:
            return result
        case {"error": dict(error)}:
            raise ProtocolError(error.get("code", INTERNAL_ERROR), str(error.get("message")), error.get("data"))
    raise OutcomeUnknownError("its reply was unreadable")
