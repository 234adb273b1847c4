"""The hosts that are connected, and the ways back to each, over the SDK's server.

The SDK's public session methods rebuild every message from its own models and drop what they do not know, so this
module, and no other, reaches for the raw channels underneath.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from mcp.server.connection import Connection
from mcp.server.context import ServerRequestContext
from mcp.server.subscriptions import InMemorySubscriptionBus
from mcp.shared.dispatcher import Outbound
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import event_from_wire

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.gateway.hub import Hub
from mcp_guard.protocol import messages as protocol
from mcp_guard.protocol.callers import Caller, Client
from mcp_guard.protocol.channel import for_http
from mcp_guard.protocol.client_session import LOG_MESSAGE, PROGRESS
from mcp_guard.protocol.messages import ProtocolError

Context = ServerRequestContext[Any, Any]

_MOST_MODERN_CLIENTS = 16


class Hosts:
    def __init__(self, hub: Hub, *, over_http: bool) -> None:
        self.bus = InMemorySubscriptionBus()
        """Feeds modern hosts' `subscriptions/listen`."""
        self._hub, self._over_http = hub, over_http
        self._sessions: dict[Connection, Client] = {}
        self._modern: dict[str, Client] = {}
        hub.listeners.add(self._announce)

    def sendable(self, value: Json) -> Json:
        try:
            return for_http(value) if self._over_http else value
        except ValueError as error:
            raise ProtocolError(protocol.INTERNAL_ERROR, f"The request ran, but {error}") from None

    def open_session(self, context: Context, params: Json) -> None:
        connection = context.session._connection
        if connection in self._sessions:
            return
        client = Client(
            protocol.relayable(params.get("capabilities")), protocol.negotiated(params.get("protocolVersion"))
        )
        client.ask = partial(self._ask, connection.outbound)
        client.notify = partial(self._notify, connection.outbound, None, lambda: client.log_level or "debug")
        self._sessions[connection] = client
        connection.exit_stack.callback(lambda: self._hub.pool.release(self._sessions.pop(connection)))

    def client(self, context: Context, params: Json) -> Client:
        if protocol.is_modern(params):
            return self._modern_client(protocol.relayable(protocol.meta_of(params).get(protocol.CAPABILITIES_KEY)))
        if client := self._sessions.get(context.session._connection):
            return client
        raise ProtocolError(protocol.INVALID_REQUEST, "Send initialize first")

    def caller(self, context: Context, params: Json) -> Caller:
        client, meta = self.client(context, params), protocol.meta_of(params)
        channel = context.session._request_outbound
        if protocol.is_modern(params):
            ask, level = None, meta.get(protocol.LOG_LEVEL_KEY)
        else:
            ask, level = partial(self._ask, channel), client.log_level or "debug"
        level = level if level in protocol.LOG_LEVELS else None
        notify = partial(self._notify, channel, meta.get("progressToken"), lambda: level)
        return Caller(client, protocol.forwarded_meta(params), ask, notify, level)

    def _modern_client(self, capabilities: Json) -> Client:
        """Without sessions, requests that declare the same capabilities share their connections."""
        key = jsontext.dumps(capabilities, sort_keys=True)
        client = self._modern.pop(key, None) or Client(capabilities, notify=self._publish, is_crowd=self._over_http)
        self._modern[key] = client
        if len(self._modern) > _MOST_MODERN_CLIENTS:
            self._hub.pool.release(self._modern.pop(next(iter(self._modern))))
        return client

    async def _ask(self, channel: Outbound, method: str, params: Json) -> Json:
        try:
            return await channel.send_raw_request(method, self.sendable(self._hub.calls.screen.aside(params)))
        except MCPError as error:
            raise ProtocolError(error.code, error.message, error.data) from None

    async def _notify(
        self, channel: Outbound, progress_token: object, log_level: Callable[[], str | None], method: str, params: Json
    ) -> None:
        params = self._hub.calls.screen.aside(params)
        if method == PROGRESS:
            if progress_token is None:
                return
            params = {**params, "progressToken": progress_token}
        elif method == LOG_MESSAGE and not (
            (level := log_level()) and protocol.is_loud_enough(params.get("level"), level)
        ):
            return
        with suppress(ProtocolError):
            await channel.notify(method, self.sendable(params) or None)

    async def _publish(self, method: str, params: Json) -> None:
        if event := event_from_wire(method, params):
            await self.bus.publish(event)

    def _announce(self, method: str) -> None:
        self._hub.tasks.spawn(self._publish(method, {}))
        for connection in self._sessions:
            if connection.initialized.is_set():
                self._hub.tasks.spawn(connection.outbound.notify(method, None))
