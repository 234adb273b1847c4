"""The routes of legacy SSE servers. A client reaches one over SSE, as it would reach the server itself."""

from __future__ import annotations

import logging
from functools import partial

from mcp.server.sse import SseServerTransport
from starlette.requests import Request
from starlette.types import Send

from mcp_guard.core.model import GuardError, first_cause
from mcp_guard.pipeline.invoke import Calls
from mcp_guard.protocol.errors import NotRunError
from mcp_guard.protocol.framing import MAX_MESSAGE_BYTES
from mcp_guard.protocol.jsonrpc import Peer
from mcp_guard.protocol.suspended import Pauses
from mcp_guard.protocol.wire import Wire
from mcp_guard.server.duplex import relay
from mcp_guard.server.proxy import Interceptor
from mcp_guard.upstreams.remote import explained, open_remote
from mcp_guard.upstreams.spec import Launch

log = logging.getLogger(__name__)


class SseRoutes:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._transports: dict[str, SseServerTransport] = {}

    async def serve(self, launch: Launch, request: Request, headers: dict[str, str], send: Send) -> None:
        """A GET is a whole session, which the POSTs feed. Raises GuardError, but only before it has sent anything."""
        scope, receive, calls, transport = request.scope, request.receive, self._calls, self._transport(launch.name)
        if request.method != "GET":
            await transport.handle_post_message(scope, receive, send)
            return
        connected = False
        try:
            async with open_remote(launch, calls.home, "sse", headers) as wire:
                connected = True
                async with transport.connect_sse(scope, receive, send) as (read, write):
                    host, server = Peer(Wire(read, write, is_http=True)), Peer(wire, partial(explained, launch))
                    await relay(host, server, Interceptor(launch.name, calls, Pauses(calls.tasks)))
        except Exception as error:
            cause = first_cause(error)
            if not connected:
                known = cause if isinstance(cause, GuardError) else explained(launch, cause)
                raise known or NotRunError(f"its transport failed ({type(cause).__name__})") from None
            log.warning("A session with %s ended with %s", launch.name, type(cause).__name__)

    def _transport(self, server: str) -> SseServerTransport:
        if server not in self._transports:
            self._transports[server] = SseServerTransport(f"/mcp/{server}", max_request_body_size=MAX_MESSAGE_BYTES)
        return self._transports[server]
