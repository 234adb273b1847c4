"""A wrapper between two duplex wires: `mcp-guard wrap`, and the HTTP route of a legacy SSE server."""

from __future__ import annotations

from functools import partial

import anyio

from mcp_guard.core.model import Json
from mcp_guard.protocol.jsonrpc import Peer, RequestId
from mcp_guard.server.proxy import Interceptor

_LAST_REPLIES_SECONDS = 2.0
_CANCELLED = "notifications/cancelled"
"""The dispatchers pass this on themselves, under the right id."""


async def relay(host: Peer, server: Peer, interceptor: Interceptor) -> bool:
    """Until either side ends. Returns whether that was the server."""
    server_ended, in_flight = False, 0

    async def from_host(method: str, params: Json, request_id: RequestId) -> Json:
        nonlocal in_flight
        # This stream's notifications name it by its id, so the id has to stay.
        keeps_id = method == "subscriptions/listen"
        forward = partial(server.request, options={"request_id": request_id}) if keeps_id else server.request
        in_flight += 1
        try:
            return await interceptor.handle(method, params, forward, host.request)
        finally:
            in_flight -= 1

    async def from_server(method: str, params: Json, request_id: RequestId) -> Json:
        return await host.request(**interceptor.outgoing({"method": method, "params": params}))

    async def host_says(method: str, params: Json) -> None:
        if method != _CANCELLED and interceptor.lets_through(method):
            await server.notify(method, params)

    async def server_says(method: str, params: Json) -> None:
        if method != _CANCELLED:
            await host.notify(**interceptor.outgoing({"method": method, "params": params}))

    async def serve_server(**options: object) -> None:
        nonlocal server_ended
        await server.run(from_server, server_says, **options)
        server_ended = True
        with anyio.move_on_after(_LAST_REPLIES_SECONDS):
            while in_flight:
                await anyio.sleep(0.01)
            await anyio.sleep(0.05)
        tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        await tasks.start(serve_server)
        await host.run(from_host, host_says)
        tasks.cancel_scope.cancel()
    return server_ended
