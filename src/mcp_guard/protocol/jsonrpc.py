"""The SDK's dispatcher on a wire, with plain JSON going in and errors that say whether a request may have run.

The SDK's `Client` is not used: it sends some calls again, and drops the members that it does not know.
"""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Mapping
from decimal import Decimal
from typing import Any

from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json
from mcp_guard.protocol.callers import Notify
from mcp_guard.protocol.channel import for_http
from mcp_guard.protocol.errors import ConnectionLostError, NotRunError, OutcomeUnknownError
from mcp_guard.protocol.messages import INTERNAL_ERROR, PARSE_ERROR, ProtocolError
from mcp_guard.protocol.wire import Wire

RequestId = int | str
OnRequest = Callable[[str, Json, RequestId], Awaitable[Json]]

# The SDK's HTTP transport makes these up in the shape of a server's own errors.
_SDK_FAILURES = ("SSE stream failed", "Unexpected content type", "server answered a request with 202")
_SDK_CLOSED = "Connection closed"
_SDK_PARSE_FAILURE = "Failed to parse"


class Peer:
    def __init__(self, wire: Wire, explain: Callable[[BaseException], GuardError | None] = lambda error: None) -> None:
        self.wire = wire
        self._explain = explain
        self._dispatcher: JSONRPCDispatcher[Any] = JSONRPCDispatcher(wire.read, wire.write)

    async def run(self, on_request: OnRequest, on_notification: Notify, **options: Any) -> None:
        """Serve until the wire closes."""

        async def answer(context: Any, method: str, params: Mapping[str, Any] | None) -> Json:
            try:
                return self._sendable(await on_request(method, dict(params or {}), context.request_id))
            except ProtocolError as error:
                raise MCPError(error.code, error.message, error.data) from None
            except GuardError as error:
                raise MCPError(INTERNAL_ERROR, f"mcp-guard got no answer from the other side: {error}") from None

        async def hear(_: object, method: str, params: Mapping[str, Any] | None) -> None:
            await on_notification(method, dict(params or {}))

        await self._dispatcher.run(answer, hear, **options)

    async def request(self, method: str, params: Json, options: CallOptions | None = None) -> Json:
        """Send a request once. If it is cancelled, the dispatcher tells the other side."""
        exact, params = jsontext.dumps(params) if self.wire.is_http else "", self._sendable(params)
        if exact and json.loads(exact, parse_float=Decimal) != json.loads(json.dumps(params), parse_float=Decimal):
            raise NotRunError("HTTP would change the value of a number in the arguments")
        try:
            return await self._dispatcher.send_raw_request(method, params, options)
        except ConnectionClosedError as error:
            failure = ConnectionLostError if error.message == _SDK_CLOSED else OutcomeUnknownError
            raise failure(f"it {self.wire.obituary()}") from None
        except MCPError as error:
            if error.code == PARSE_ERROR or error.message.startswith(_SDK_FAILURES):
                # The SDK's own parse errors quote what it could not parse.
                unreadable = error.message.startswith(_SDK_PARSE_FAILURE)
                raise OutcomeUnknownError("its reply was unreadable" if unreadable else error.message) from None
            raise ProtocolError(error.code, error.message, error.data) from None
        except Exception as error:
            raise self._explain(error) or error from error

    async def notify(self, method: str, params: Json, options: CallOptions | None = None) -> None:
        await self._dispatcher.notify(method, self._sendable(params) or None, options)

    def _sendable(self, value: Json) -> Json:
        """What the SDK's HTTP transports cannot write would end the whole connection."""
        if not self.wire.is_http:
            return value
        try:
            return for_http(value)
        except ValueError as error:
            raise NotRunError(str(error)) from None
