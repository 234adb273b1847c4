"""`mcp-guard start`: the gateway for one host, on stdio."""

from __future__ import annotations

import gc

from mcp_guard.config.model import Config
from mcp_guard.core.model import Json
from mcp_guard.gateway.hub import Hub
from mcp_guard.pipeline.invoke import Calls
from mcp_guard.protocol.stdio import HostPipe
from mcp_guard.server.greeting import REPLAYED, Greeting


async def serve_stdio(config: Config) -> None:
    greeting = Greeting()
    pipe = HostPipe(greeting.arrivals.put_nowait)

    async def write(message: Json) -> None:
        if message.get("id") != REPLAYED:
            await pipe.write(message)

    async with Calls.open(config) as calls:
        hub = Hub(calls)
        if hub.lists_upstream_tools:  # the three tools can be listed without the catalog
            await hub.load()
        await greeting.run(pipe, hub)
        await hub.load()
        from mcp.server.runner import serve_loop

        from mcp_guard.protocol.channel import Channel
        from mcp_guard.server.gateway import build_server

        channel = Channel(write)
        for message in greeting.backlog():
            channel.deliver(message)
        pipe.on_arrival = channel.deliver
        hub.follow_changes()
        server = build_server(hub, over_http=False)
        gc.freeze()  # or each full collection walks the SDK's models again
        if greeting.shook_hands:  # `run` would pass every message through one more task, to find out the era
            await serve_loop(server, channel, channel, lifespan_state=None)
        else:
            await server.run(channel, channel, server.create_initialization_options())
