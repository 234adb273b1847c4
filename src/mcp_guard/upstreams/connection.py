"""One session with a server that the gateway has opened itself, in whichever era the server speaks."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Protocol

import anyio

from mcp_guard.core.model import GuardError, Json, as_list, as_object
from mcp_guard.protocol import errors, messages
from mcp_guard.protocol.callers import Client
from mcp_guard.protocol.client_session import ClientSession, Exchange
from mcp_guard.protocol.errors import NotRunError, ProtocolError, RequestError, SessionExpiredError
from mcp_guard.protocol.jsonrpc import Transport
from mcp_guard.protocol.listing import KINDS, Listing
from mcp_guard.protocol.messages import MODERN_VERSION

_ROOTS_WAIT_SECONDS = 2.0
_ROOTS_SETTLE_SECONDS = 0.05
_PING_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 30.0
_WRONG_TRANSPORT = (400, 404, 405)
"""How a server answers the first request of a transport or an era that it does not speak."""


class ServerTransport(Transport, Protocol):
    has_session: bool
    """Whether the server keeps state for this connection."""

    async def start(self) -> None:
        """Raises GuardError."""

    async def aclose(self) -> None: ...

    def output_tail(self) -> str:
        """What the server printed beside the protocol, to follow a sentence."""


class Connection(ClientSession):
    """`subscriptions` gives the URI that the host knows for each of the server's own."""

    def __init__(
        self,
        transport: ServerTransport,
        client: Client,
        exchanges: list[Exchange],
        subscriptions: dict[str, str],
        on_list_changed: Callable[[str], None],
    ) -> None:
        super().__init__(transport, client, exchanges)
        self.transport = transport
        self.listing = Listing()
        """Its capabilities and instructions."""
        self.is_modern = self.is_retired = False
        self._subscriptions, self._on_list_changed = subscriptions, on_list_changed
        self._in_flight = 0
        self._turn = asyncio.Lock()
        self._missed_roots = False
        self._roots_answered: asyncio.Event | None = None

    @property
    def is_open(self) -> bool:
        return not (self.is_retired or self.dispatcher.closed.is_set())

    @property
    def is_busy(self) -> bool:
        return bool(self._in_flight)

    @property
    def awaits_roots(self) -> bool:
        return self._missed_roots or self._roots_answered is not None

    def retire(self) -> None:
        """Take no more requests, and close once none is in flight."""
        self.is_retired = True
        if not self._in_flight:
            self.dispatcher.close("it was disconnected")

    async def initialize(self) -> None:
        """`initialize` comes first, as some older servers exit or fall silent on any other opening."""
        client = self.client
        hello = {
            "protocolVersion": client.version,
            "capabilities": client.capabilities,
            "clientInfo": messages.IDENTITY,
        }
        try:
            result = await self.send("initialize", hello)
        except RequestError as refusal:
            if isinstance(refusal, ProtocolError) or refusal.status in _WRONG_TRANSPORT:
                with suppress(RequestError):
                    return await self.discover()
            raise
        if client.capabilities and not self.transport.has_session:
            with suppress(RequestError, TimeoutError):  # without a session, only the modern era lets it ask the host
                async with asyncio.timeout(_PING_SECONDS):
                    return await self.discover()
        self.is_modern, self.listing = False, Listing.of(result)
        return self.notify(messages.INITIALIZED)

    async def discover(self) -> None:
        """Open in the modern era."""
        self.is_modern = True
        result = await self.send("server/discover", {})
        if MODERN_VERSION not in as_list(result.get("supportedVersions")):
            raise NotRunError(f"it does not speak protocol {MODERN_VERSION}")
        self.listing = Listing.of(result)

    async def request(self, method: str, params: Json, exchange: Exchange) -> Json:
        # The token goes out even if the host wants no progress, which also restarts the clock.
        params = {**params, "_meta": {**exchange.caller.meta, "progressToken": exchange.token}}
        # Clients that share a connection take turns at a server whose questions do not name their call.
        must_wait = self.client.is_shared and self.asks_without_call_id
        self._in_flight += 1
        try:
            async with self._turn if must_wait else nullcontext():
                if must_wait:
                    await self.quiet()
                return await super().request(method, params, exchange)
        except RequestError as error:
            raise await self._check_session(error) from None
        finally:
            self._in_flight -= 1
            if self.is_retired:
                self.retire()

    async def send(self, method: str, params: Json, exchange: Exchange | None = None) -> Json:
        if not self.is_modern:
            return await self.dispatcher.request(method, params, exchange)
        envelope = {
            messages.VERSION_KEY: MODERN_VERSION,
            messages.CAPABILITIES_KEY: self.client.capabilities,
            messages.CLIENT_KEY: messages.IDENTITY,
        } | ({messages.LOG_LEVEL_KEY: exchange.caller.log_level} if exchange and exchange.caller.log_level else {})
        return messages.from_modern(
            await self.dispatcher.request(method, messages.with_meta(params, envelope), exchange)
        )

    def notify(self, method: str) -> None:
        if not self.is_modern:
            self.dispatcher.notify(method, {})

    async def listen(self) -> None:
        """A modern server announces changes only while this request is open, and may end it at any time."""
        wanted: Json = {f"{name}ListChanged": True for name in ("tools", "prompts", "resources")}
        if self._subscriptions:
            wanted["resourceSubscriptions"] = list(self._subscriptions)
        pause = 0.25
        while self.is_open:
            began = time.monotonic()
            try:
                await self.send("subscriptions/listen", {"notifications": wanted})
            except RequestError as error:
                if isinstance(error, ProtocolError) and error.code == errors.METHOD_NOT_FOUND:
                    return
                await asyncio.sleep(error.retry_after or 0)
            is_steady = time.monotonic() - began > _LONGEST_PAUSE_SECONDS
            await asyncio.sleep(pause := 0.25 if is_steady else min(2 * pause, _LONGEST_PAUSE_SECONDS))
            for kind in KINDS:  # what changed during the gap was not announced
                self._on_list_changed(kind.changed)

    async def settle_roots(self, *, can_ask: bool) -> None:
        """A server that is started for a call would get the call before the roots that let it serve the call."""
        if can_ask and self._missed_roots:
            self._missed_roots, self._roots_answered = False, asyncio.Event()
            self.notify(messages.ROOTS_CHANGED)
        if answered := self._roots_answered:
            with anyio.move_on_after(_ROOTS_WAIT_SECONDS):
                await answered.wait()
            await asyncio.sleep(_ROOTS_SETTLE_SECONDS)
            self._roots_answered = None

    async def ask(self, method: str, params: Json, exchange: Exchange | None) -> Json:
        if method == "ping":
            return {}
        capability = messages.SERVER_REQUESTS.get(method)
        if not (capability in self.client.capabilities if capability else self.client.extensions):
            raise messages.unsupported_by_host(method)
        if method != "roots/list" or exchange:
            return await super().ask(method, params, exchange)
        answered = self._roots_answered = self._roots_answered or asyncio.Event()
        self._missed_roots = not (self._exchanges or self.client.ask)
        try:
            return await super().ask(method, params, None)
        finally:
            answered.set()

    def hear(self, method: str, params: Json, exchange: Exchange | None) -> None:
        params = messages.without_meta(params, messages.SUBSCRIPTION_KEY)
        if method.endswith("/list_changed"):
            self._on_list_changed(method)
        elif method == messages.RESOURCE_UPDATED:
            uri = str(params.get("uri"))
            self.client.notify(method, {**params, "uri": self._subscriptions.get(uri, uri)})
        elif method == messages.PROGRESS:
            if exchange := self.exchange_of(params.get("progressToken")):
                super().hear(method, params, exchange)
        elif method != messages.ACKNOWLEDGED:
            super().hear(method, params, exchange)

    async def _check_session(self, error: RequestError) -> RequestError:
        """Servers say in many ways that they have forgotten a session. A ping tells that from a bad request."""
        if isinstance(error, SessionExpiredError | errors.LoginRequiredError):
            self.retire()
        elif self.transport.has_session and not self.is_modern and _may_mean_no_session(error):
            try:
                async with asyncio.timeout(_PING_SECONDS):
                    await self.send("ping", {})
            except (RequestError, TimeoutError) as refusal:
                if isinstance(refusal, SessionExpiredError) or _is_the_same_refusal(error, refusal):
                    self.retire()
                    # An error that came as an answer may be the tool's own, from after its work.
                    if isinstance(error, NotRunError) or (isinstance(error, ProtocolError) and error.status):
                        return SessionExpiredError(str(error))
        return error


@asynccontextmanager
async def connect(attempts: list[tuple[Callable[[], Connection], bool]]) -> AsyncIterator[Connection]:
    """The first that opens. Each attempt makes a connection, and says whether to open it in the modern era."""
    refusals: list[GuardError] = []
    for make, modern in attempts:
        connection = make()
        try:
            try:
                await connection.transport.start()
                await (connection.discover() if modern else connection.initialize())
            except RequestError as error:
                is_other_era = isinstance(error, ProtocolError) and error.code == errors.UNSUPPORTED_VERSION
                if not (is_other_era or error.status in _WRONG_TRANSPORT):
                    raise
                refusals.append(error)
                continue
            yield connection
            return
        finally:
            await connection.transport.aclose()
    raise refusals[0]


def offers_changes(capabilities: Json) -> bool:
    return any(as_object(each).get("listChanged") or as_object(each).get("subscribe") for each in capabilities.values())


def _may_mean_no_session(error: RequestError) -> bool:
    if isinstance(error, ProtocolError):
        return "session" in error.message.lower()
    return error.status is not None and error.status != 429 and error.retry_after is None


def _is_the_same_refusal(error: RequestError, other: BaseException) -> bool:
    if isinstance(error, ProtocolError):
        return isinstance(other, ProtocolError) and (other.code, other.message) == (error.code, error.message)
    return isinstance(other, RequestError) and other.status == error.status
