"""One session with a server, in whichever era the server speaks."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

import anyio
from mcp.shared.dispatcher import CallOptions
from mcp.shared.inbound import NAME_BEARING_METHODS, encode_header_value, mcp_param_headers, x_mcp_header_map

from mcp_guard.core.model import GuardError, Json, as_list, as_object
from mcp_guard.protocol import messages as protocol
from mcp_guard.protocol.callers import Caller
from mcp_guard.protocol.client_session import Exchange, Relay
from mcp_guard.protocol.continuation import to_completion
from mcp_guard.protocol.errors import (
    ConnectionLostError,
    LoginRequiredError,
    NotRunError,
    OutcomeUnknownError,
    SessionExpiredError,
)
from mcp_guard.protocol.jsonrpc import Peer
from mcp_guard.protocol.listing import Listing
from mcp_guard.protocol.messages import MODERN_VERSION, ProtocolError
from mcp_guard.upstreams import remote
from mcp_guard.upstreams.spec import Launch

_RELISTEN_SECONDS = (1, 5, 30)


class Connection:
    def __init__(self, launch: Launch, peer: Peer, relay: Relay) -> None:
        self.peer = peer
        self.welcome = Listing()
        """Its capabilities and instructions."""
        self.is_open = True
        self.finished = anyio.Event()
        """Set once it takes no more requests and has none in flight."""
        self._launch = launch
        self._relay = relay
        self._version: str | None = None
        self._in_flight = 0

    @property
    def is_modern(self) -> bool:
        return self._version == MODERN_VERSION

    async def run(self, **options: object) -> None:
        relay = self._relay
        try:
            await self.peer.run(lambda method, params, _: relay.question(method, params), relay.notification, **options)
        finally:
            self.retire()

    def retire(self) -> None:
        self.is_open = False
        if not self._in_flight:
            self.finished.set()

    async def shake_hands(self) -> None:
        """`initialize` comes first, as some older servers exit or fall silent on any other opening."""
        client = self._relay.client
        hello = {
            "protocolVersion": client.version,
            "capabilities": client.capabilities,
            "clientInfo": protocol.IDENTITY,
        }
        try:
            welcome = await self.peer.request("initialize", hello, {"cancel_on_abandon": False})
        except GuardError as refusal:
            if isinstance(refusal, ProtocolError) or remote.is_wrong_transport(refusal):
                with suppress(GuardError):
                    return await self.discover()
            raise
        if client.capabilities and not self.peer.wire.has_session():
            with suppress(GuardError):  # without a session, only the modern era lets it ask the host anything
                return await self.discover()
        self._version = protocol.negotiated(welcome.get("protocolVersion"))
        self._take(welcome)
        return await self.notify("notifications/initialized")

    async def discover(self) -> None:
        """Open in the modern era."""
        self._version = MODERN_VERSION
        welcome = await self.send("server/discover", {})
        if MODERN_VERSION not in as_list(welcome.get("supportedVersions")):
            raise NotRunError(f"it does not speak protocol {MODERN_VERSION}")
        self._take(welcome)

    async def request(
        self, method: str, params: Json, caller: Caller, seconds: float, schema: Json | None = None
    ) -> Json:
        """A host's request, within a time limit. `schema` is that of the tool, if one is called."""
        self._in_flight += 1
        try:
            with self._relay.exchange(caller, seconds) as exchange:
                with exchange.clock:
                    result = await self._exchange(method, params, exchange, schema)
                if exchange.clock.cancelled_caught:
                    raise OutcomeUnknownError(
                        f"it gave no answer in {seconds:g} s (timeouts.call), and was told to stop"
                    )
                await exchange.drain()
                return result
        except (NotRunError, ConnectionLostError) as error:
            await self._retire_if_useless(error)
            raise
        finally:
            self._in_flight -= 1
            if not self.is_open:
                self.retire()

    async def send(self, method: str, params: Json, caller: Caller | None = None, schema: Json | None = None) -> Json:
        """One round trip, with no clock and no continuation."""
        if not self.is_modern:
            return await self.peer.request(method, params, self._options())
        envelope = {
            protocol.VERSION_KEY: MODERN_VERSION,
            protocol.CAPABILITIES_KEY: self._relay.client.capabilities,
            protocol.CLIENT_KEY: protocol.IDENTITY,
        } | ({protocol.LOG_LEVEL_KEY: caller.log_level} if caller and caller.log_level else {})
        options = self._options(_routing_headers(method, params, schema) if self.peer.wire.is_http else {})
        result = await self.peer.request(method, {**params, "_meta": protocol.meta_of(params) | envelope}, options)
        return protocol.from_modern(result)

    async def notify(self, method: str) -> None:
        if not self.is_modern:
            await self.peer.notify(method, {}, self._options())

    async def listen(self) -> None:
        """A modern server announces changes only while this request is open."""
        wanted: Json = {f"{name}ListChanged": True for name in ("tools", "prompts", "resources")}
        if self._relay.subscriptions:
            wanted["resourceSubscriptions"] = list(self._relay.subscriptions)
        with suppress(ProtocolError):
            for pause in _RELISTEN_SECONDS:
                with suppress(NotRunError, OutcomeUnknownError):
                    await self.send("subscriptions/listen", {"notifications": wanted})
                await anyio.sleep(pause)

    async def _exchange(self, method: str, params: Json, exchange: Exchange, schema: Json | None) -> Json:
        # The token goes out even if the host wants no progress, which also restarts the clock.
        params = {**params, "_meta": {**exchange.caller.meta, "progressToken": exchange.token}}
        send = partial(self.send, method, caller=exchange.caller, schema=schema)
        if not self.is_modern:
            return await send(params)
        return await to_completion(send, params, partial(self._relay.question, asker=exchange))

    def _take(self, welcome: Json) -> None:
        instructions = welcome.get("instructions")
        self.welcome = Listing(
            as_object(welcome.get("capabilities")), instructions if isinstance(instructions, str) else ""
        )

    async def _retire_if_useless(self, refusal: GuardError) -> None:
        """Some servers answer 400 for a forgotten session. A ping tells that from a request that was bad in itself."""
        if isinstance(refusal, ConnectionLostError | SessionExpiredError | LoginRequiredError):
            self.retire()
        elif remote.status_of(refusal) == 400 and not self.is_modern:
            try:
                with anyio.fail_after(self._launch.timeouts.start), suppress(ProtocolError):
                    await self.send("ping", {})
            except (GuardError, TimeoutError):
                self.retire()
                raise NotRunError(f"{refusal}. It had lost the session: the next call opens a new one") from None

    def _options(self, headers: dict[str, str] | None = None) -> CallOptions:
        if not (self.peer.wire.is_http and self._version):
            return {}
        return {"headers": {"mcp-protocol-version": self._version, **(headers or {})}}


def _routing_headers(method: str, params: Json, schema: Json | None) -> dict[str, str]:
    headers = {"mcp-method": method}
    if isinstance(name := params.get(NAME_BEARING_METHODS.get(method, "")), str):
        headers["mcp-name"] = encode_header_value(name)
    if schema:
        headers |= mcp_param_headers(x_mcp_header_map(schema), as_object(params.get("arguments")))
    return headers
