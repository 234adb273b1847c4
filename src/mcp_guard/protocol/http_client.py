"""The transports to a remote server: Streamable HTTP, and the older HTTP with SSE."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any

import anyio
import httpx2

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, as_object
from mcp_guard.protocol import headers as names
from mcp_guard.protocol.client_session import Exchange
from mcp_guard.protocol.errors import (
    NotRunError,
    OutcomeUnknownError,
    ProtocolError,
    RequestError,
    http_failure,
)
from mcp_guard.protocol.jsonrpc import Dispatcher, Unreadable, checked
from mcp_guard.protocol.messages import CANCELLED, INITIALIZED, MAX_MESSAGE_BYTES, TOO_LARGE, is_modern, negotiated

_NEVER_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.UnsupportedProtocol)
_ACCEPT = {"accept": "application/json, text/event-stream"}
_MOST_REDIRECTS = 10
_ERROR_BYTES_READ = 2**16
_ERROR_CHARACTERS_SHOWN = 300
_FRUITLESS_RESUMES = 3
_NOTIFICATION_SECONDS = 30.0
_CLOSE_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 30.0


@dataclass(frozen=True)
class Endpoint:
    """A remote server, and how to sign in to it."""

    url: str
    client: httpx2.AsyncClient
    """It belongs to the transport, which closes it."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """With lower-case names."""
    auth: httpx2.Auth | None = None
    is_proxy: bool = False
    """Then a host's headers go on, the response's come back, and the host opens the standing stream."""
    scrub: Callable[[str], str] = str
    """Takes the server's credentials out of a text."""
    explain: Callable[[Exception], Awaitable[RequestError | None]] | None = None
    """Puts a 401, or an error of `auth`, in the user's terms."""

    @property
    def origin(self) -> str:
        """The part of the address that is safe to show: paths and queries often hold a key."""
        address = httpx2.URL(self.url)
        return f"{address.scheme}://{address.netloc.decode()}"


@dataclass
class _ResumePoint:
    event_id: str = ""
    pause_seconds: float = 1.0


class _HttpTransport:
    """What both transports share: one task for each POST, and what its failure proves."""

    dispatcher: Dispatcher

    def __init__(self, endpoint: Endpoint) -> None:
        self.has_session = False
        self._endpoint = endpoint
        self._headers: dict[str, str] = {}
        """Those that the session adds."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._initialized: asyncio.Task[None] | None = None

    async def aclose(self) -> None:
        self.dispatcher.close("it was disconnected")
        with anyio.CancelScope(shield=True):
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            with anyio.move_on_after(_CLOSE_SECONDS), suppress(RequestError):
                await self._end_session()
            await self._endpoint.client.aclose()

    def output_tail(self) -> str:
        return ""

    async def _end_session(self) -> None:
        pass

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: work.close())  # it may be cancelled before it begins
        return task

    def _post_soon(self, message: Json, post: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        """Nothing overtakes `notifications/initialized`, since some servers refuse what comes before it."""
        is_request, earlier = "method" in message and "id" in message, self._initialized

        async def run() -> None:
            try:
                if earlier and not earlier.done():
                    await asyncio.wait([earlier])
                async with asyncio.timeout(None if is_request else _NOTIFICATION_SECONDS):
                    await post()
            except Exception as error:
                if is_request:
                    unexpected = OutcomeUnknownError(f"its transport failed ({type(error).__name__})")
                    self.dispatcher.fail(message["id"], error if isinstance(error, RequestError) else unexpected)

        task = self._spawn(run())
        if message.get("method") == INITIALIZED:
            self._initialized = task
        return task

    @asynccontextmanager
    async def _fetch(
        self, method: str, url: str, exchange: Exchange | None, own: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[httpx2.Response]:
        """A successful response, with its body unread. Raises RequestError for any other."""
        host = exchange.caller.http if exchange and self._endpoint.is_proxy else None
        passed_on = forwardable(host.headers) if host else {}
        headers = {**self._endpoint.headers, **passed_on, **_ACCEPT, **self._headers, **own}
        if body is not None:
            headers["content-type"] = "application/json"
        try:
            response = await self._send_signed(method, url, headers, body)
        except httpx2.RequestError as error:
            raise self._network_failure(error) from None
        except Exception as error:
            raise await self._explained(error) or error from None
        try:
            if host:
                host.adopt(response.headers.raw)
            if not response.is_success:
                failure = await self._status_failure(response)
                raise ("authorization" not in passed_on and await self._explained(failure)) or failure
            yield response
        except httpx2.RequestError as error:
            raise self._network_failure(error) from None
        finally:
            await response.aclose()

    async def _send_signed(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> httpx2.Response:
        """`auth` may send a request again with a new token. It is run here, so that it never sees a redirect."""
        encoded = [(name.encode("latin-1"), value.encode("latin-1", "replace")) for name, value in headers.items()]
        request = self._endpoint.client.build_request(method, url, content=body, headers=encoded)
        if self._endpoint.auth is None or "authorization" in headers:
            return await self._follow_redirects(request)
        async with aclosing(self._endpoint.auth.async_auth_flow(request)) as flow:
            request = await anext(flow)
            while True:
                response = await self._follow_redirects(request)
                try:
                    request = await flow.asend(response)
                except StopAsyncIteration:
                    return response
                except BaseException:
                    await response.aclose()
                    raise
                await response.aclose()

    async def _follow_redirects(self, request: httpx2.Request) -> httpx2.Response:
        """Only within the origin, since the headers were meant for that."""
        for _ in range(_MOST_REDIRECTS):
            response = await self._endpoint.client.send(request, stream=True)
            onward = response.next_request
            if not (onward and onward.method == request.method and _stays_in_origin(request.url, onward.url)):
                break
            await response.aclose()
            request = onward
        return response

    async def _explained(self, error: Exception) -> RequestError | None:
        return await self._endpoint.explain(error) if self._endpoint.explain else None

    def _network_failure(self, error: httpx2.RequestError) -> RequestError:
        origin = self._endpoint.origin
        if not isinstance(error, _NEVER_CONNECTED):
            # The type only: these messages can quote a header.
            return OutcomeUnknownError(f"the connection to {origin} broke ({type(error).__name__})")
        cause = self._endpoint.scrub(str(error)) or type(error).__name__
        hint = ". For a private CA, set this server's ca_file" if "CERTIFICATE" in cause.upper() else ""
        return NotRunError(f"{origin} could not be reached: {cause}{hint}")

    async def _status_failure(self, response: httpx2.Response) -> RequestError:
        said, wait = "", _retry_after(response)
        if response.has_redirect_location:
            said = "with a redirect that is not followed. Correct its url"
        elif "html" not in response.headers.get("content-type", ""):  # such pages quote the path
            with suppress(httpx2.RequestError):
                said = self._endpoint.scrub((await _read(response, _ERROR_BYTES_READ)).decode(errors="replace"))
        message = f"{self._endpoint.origin} answered HTTP {response.status_code} {said[:_ERROR_CHARACTERS_SHOWN]}"
        message = message.strip() + ("" if wait is None else f". Retry in {math.ceil(wait)} s")
        failure = http_failure(response.status_code, message, in_session=self.has_session)
        failure.retry_after = wait
        if error := as_object(as_object(_parsed(said)).get("error")):
            failure.reason = ProtocolError.of(error)
            failure.reason.status = failure.status
        return failure


class StreamableHttpTransport(_HttpTransport):
    """Each message is a POST, whose response holds the answer and what the server says before it."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._requests: dict[object, tuple[asyncio.Task[None], bool]] = {}
        """The POSTs in flight, and whether each is of the modern era."""
        self._latest: Exchange | None = None

    async def start(self) -> None:
        pass

    def send(self, message: Json, via: Exchange | None) -> None:
        body, method, params = jsontext.encode(message), message.get("method"), as_object(message.get("params"))
        if self._endpoint.is_proxy:
            self._latest = via = via or self._latest
        if method == CANCELLED and (cancelled := self._requests.get(params.get("requestId"))):
            cancelled[0].cancel()  # a server need never answer it, and would hold the connection for ever
            if cancelled[1]:
                return  # in the modern era, hanging up is the cancellation
        task = self._post_soon(message, lambda: self._post(message, body, via))
        if method and "id" in message:
            self._requests[message["id"]] = task, is_modern(params)
            task.add_done_callback(lambda _: self._requests.pop(message["id"]))
        elif method == INITIALIZED and self.has_session and not self._endpoint.is_proxy:
            self._spawn(self._keep_listening(task))

    async def listen(
        self, exchange: Exchange | None, opened: Callable[[], None], point: _ResumePoint | None = None
    ) -> None:
        """Hold the standing stream open until the server ends it. Raises RequestError."""
        point = point or _ResumePoint()
        async with self._get(exchange, point) as response:
            opened()
            async for message in _messages(response, point):
                self.dispatcher.receive(message)

    async def _keep_listening(self, after: asyncio.Task[None]) -> None:
        await asyncio.wait([after])
        point, pause = _ResumePoint(), 0.0
        while True:
            began = time.monotonic()
            try:
                await self.listen(None, lambda: None, point)
            except RequestError as error:
                if error.status and error.status < 500 and error.status not in (409, 429):
                    return  # it has no such stream, or has forgotten the session
                pause = max(pause, error.retry_after or 0)
            await asyncio.sleep(max(pause, point.pause_seconds))
            is_steady = time.monotonic() - began > 2 * _LONGEST_PAUSE_SECONDS
            pause = 0 if is_steady else min(2 * pause + 1, _LONGEST_PAUSE_SECONDS)

    async def _post(self, message: Json, body: bytes, exchange: Exchange | None) -> None:
        method, params, point = message.get("method"), as_object(message.get("params")), _ResumePoint()
        modern = bool(method) and is_modern(params)
        own = names.routing_headers(str(method), params, exchange.schema if exchange else None) if modern else {}
        try:
            async with self._fetch("POST", self._endpoint.url, exchange, own, body) as response:
                if method == "initialize" and (session := response.headers.get(names.SESSION)):
                    self.has_session, self._headers[names.SESSION] = True, session
                if not (method and "id" in message) or await self._read_reply(message, response, exchange, point):
                    return
        except RequestError as error:
            # The modern era sends some JSON-RPC errors under these statuses.
            raise error.reason if modern and error.reason and error.status in (400, 404) else error from None
        await self._resume(message, exchange, point)

    async def _resume(self, request: Json, exchange: Exchange | None, point: _ResumePoint) -> None:
        """A server may close the stream and let the client fetch the rest. That is no second run."""
        fruitless = 0
        while (event_id := point.event_id) and fruitless < _FRUITLESS_RESUMES:
            await asyncio.sleep(point.pause_seconds)
            with suppress(RequestError):
                async with self._get(exchange, point) as response:
                    if await self._read_reply(request, response, exchange, point):
                        return
            fruitless = fruitless + 1 if point.event_id == event_id else 0
        raise OutcomeUnknownError("its reply ended without a readable result")

    async def _read_reply(
        self, request: Json, response: httpx2.Response, exchange: Exchange | None, point: _ResumePoint
    ) -> bool:
        """Deliver what the response holds, and say whether the request's answer was among it."""
        async for message in _messages(response, point):
            if isinstance(message, Unreadable) and not message.is_request:
                raise OutcomeUnknownError(f"mcp-guard received {message.reason}")
            is_answer = (
                isinstance(message, dict) and "method" not in message and str(message["id"]) == str(request["id"])
            )
            if is_answer and isinstance(message, dict) and request["method"] == "initialize" and "result" in message:
                self._headers[names.VERSION] = negotiated(message["result"].get("protocolVersion"))
            self.dispatcher.receive(message, exchange)
            if is_answer:
                return True
        return False

    def _get(self, exchange: Exchange | None, point: _ResumePoint) -> Any:
        return self._fetch(
            "GET", self._endpoint.url, exchange, {"last-event-id": point.event_id} if point.event_id else {}
        )

    async def _end_session(self) -> None:
        if self.has_session:
            async with self._fetch("DELETE", self._endpoint.url, self._latest, {}):
                pass


class SseTransport(_HttpTransport):
    """All that the server says comes on one stream, which first names the address to POST to."""

    async def start(self) -> None:
        """Raises RequestError."""
        self._address: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._spawn(self._read_stream())
        await self._address
        self.has_session = True

    def send(self, message: Json, via: Exchange | None) -> None:
        body = jsontext.encode(message)

        async def post() -> None:
            async with self._fetch("POST", self._address.result(), None, {}, body):
                pass

        self._post_soon(message, post)

    async def _read_stream(self) -> None:
        url, failure = httpx2.URL(self._endpoint.url), RequestError("it named no endpoint of its own on its stream")
        try:
            async with self._fetch("GET", self._endpoint.url, None, {"accept": "text/event-stream"}) as response:
                async for event in httpx2.EventSource(response, max_event_size=MAX_MESSAGE_BYTES):
                    if event.event != "endpoint":
                        for message in await _checked(event.data):
                            self.dispatcher.receive(message)
                    elif not _stays_in_origin(url, address := response.url.join(event.data)):
                        break
                    elif not self._address.done():
                        self._address.set_result(str(address))
        except Exception as error:
            failure = error if isinstance(error, RequestError) else failure
        finally:
            if not self._address.done():
                self._address.set_exception(failure)
            self.dispatcher.close("it closed the connection")


def forwardable(headers: Mapping[str, str]) -> dict[str, str]:
    """Those of a host's headers that a proxy passes on. The routing headers are made anew from each request."""
    routing = ("mcp-method", "mcp-name", "mcp-param-")
    return {name: value for name, value in headers.items() if not (name in names.ONE_HOP or name.startswith(routing))}


async def _messages(response: httpx2.Response, point: _ResumePoint) -> AsyncIterator[Json | Unreadable]:
    """A stream that breaks off just ends, since it may be resumed."""
    if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
        body = await _read(response, MAX_MESSAGE_BYTES)
        if len(body) > MAX_MESSAGE_BYTES:
            raise OutcomeUnknownError(f"it sent {TOO_LARGE}")
        for message in await _checked(body):
            yield message
        return
    try:
        async for event in httpx2.EventSource(response, max_event_size=MAX_MESSAGE_BYTES):
            point.event_id = event.id or point.event_id
            point.pause_seconds = point.pause_seconds if event.retry is None else event.retry / 1000
            for message in await _checked(event.data):
                yield message
    except httpx2.SSEError:
        raise OutcomeUnknownError(f"it sent {TOO_LARGE}") from None
    except httpx2.TransportError:
        return


async def _read(response: httpx2.Response, limit: int) -> bytes:
    """The body, or a little more than `limit` of it."""
    chunks, size = [], 0
    async for chunk in response.aiter_bytes():
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            break
    return b"".join(chunks)


async def _checked(text: str | bytes) -> Iterator[Json | Unreadable]:
    if len(text) <= jsontext.LONG:
        return checked(_parsed(text))
    return checked(await asyncio.to_thread(_parsed, text.encode() if isinstance(text, str) else text))


def _parsed(text: str | bytes) -> object:
    try:
        return jsontext.loads(text)
    except ValueError:
        return None


def _stays_in_origin(asked: httpx2.URL, following: httpx2.URL) -> bool:
    is_upgrade = (asked.scheme, asked.port, following.scheme, following.port) == ("http", None, "https", None)
    is_same = (asked.scheme, asked.port) == (following.scheme, following.port)
    return asked.host == following.host and (is_same or is_upgrade) and following.userinfo in (b"", asked.userinfo)


def _retry_after(response: httpx2.Response) -> float | None:
    written = response.headers.get("retry-after", "").strip()
    try:
        seconds = float(written) if written[:1].isdigit() else parsedate_to_datetime(written).timestamp() - time.time()
    except ValueError:
        return None
    return max(seconds, 0) if math.isfinite(seconds) else None
