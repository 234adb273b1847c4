"""The route of a legacy SSE server, which a client reaches over SSE as it would reach the server itself."""

from __future__ import annotations

from mcp.server.sse import SseServerTransport
from starlette.requests import Request
from starlette.types import Send

from mcp_guard.calls import Calls
from mcp_guard.core.framing import MAX_MESSAGE_BYTES
from mcp_guard.core.model import GuardError
from mcp_guard.http.reply import refusal
from mcp_guard.pauses import Pauses
from mcp_guard.tasks import first_cause
from mcp_guard.upstreams.launch import Launch
from mcp_guard.upstreams.peer import Peer
from mcp_guard.upstreams.remote import explained, open_remote
from mcp_guard.upstreams.wire import Wire
from mcp_guard.wrap.duplex import relay
from mcp_guard.wrap.interceptor import Interceptor


class LegacyRoute:
    def __init__(self, launch: Launch, calls: Calls) -> None:
        self.launch, self._calls = launch, calls
        self._transport = SseServerTransport(f"/mcp/{launch.name}", max_request_body_size=MAX_MESSAGE_BYTES)

    async def serve(self, request: Request, headers: dict[str, str], send: Send) -> None:
        scope, receive, calls = request.scope, request.receive, self._calls
        if request.method != "GET":
            await self._transport.handle_post_message(scope, receive, send)
            return
        connected = False
        try:
            async with open_remote(self.launch, calls.home, "sse", headers) as wire:
                connected = True
                async with self._transport.connect_sse(scope, receive, send) as (read, write):
                    server = Peer(wire, lambda error: explained(self.launch, error))
                    interceptor = Interceptor(self.launch.name, calls, Pauses(calls.tasks))
                    await relay(Peer(Wire(read, write, is_http=True)), server, interceptor)
        except Exception as error:
            if not connected:
                cause = first_cause(error)
                told = cause if isinstance(cause, GuardError) else explained(self.launch, cause) or type(cause).__name__
                await refusal(502, f"Server {self.launch.name}: {told}")(scope, receive, send)
