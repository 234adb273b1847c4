"""Answers a host's first requests before the SDK is imported. The import takes longer than some hosts will wait."""

from __future__ import annotations

import asyncio

import anyio

from mcp_guard.core.model import Json, as_object
from mcp_guard.gateway.hub import Hub
from mcp_guard.protocol import messages as protocol
from mcp_guard.protocol.stdio import Arrival, HostPipe

_QUIET_SECONDS = 0.15
REPLAYED = "mcp-guard-replayed"
"""The id under which the SDK gets a request that has had its answer."""


class Greeting:
    """The SDK's server later gets the same requests, to learn the session from. Its answers to them are dropped."""

    def __init__(self) -> None:
        self.arrivals: asyncio.Queue[Arrival] = asyncio.Queue()
        self._heard: list[Arrival] = []

    async def run(self, pipe: HostPipe, hub: Hub) -> None:
        """Until the host has its tool list, or pauses."""
        while True:
            with anyio.move_on_after(_QUIET_SECONDS) as pause:
                message = await self.arrivals.get()
            if pause.cancelled_caught:
                return
            if not isinstance(message, dict):
                self._heard.append(message)
                return
            method, params = str(message.get("method")), as_object(message.get("params"))
            result = await opening_answer(hub, method, params) if "id" in message and _is_ready(hub, method) else None
            if result is not None:
                result = protocol.to_modern(method, result) if protocol.is_modern(params) else result
                await pipe.write({"jsonrpc": "2.0", "id": message["id"], "result": result})
            if result is None:
                self._heard.append(message)
            elif method != "server/discover":  # a host that only probes must stay free to open the older era
                self._heard.append({**message, "id": REPLAYED})
            if method in ("tools/list", "tools/call"):
                return

    @property
    def shook_hands(self) -> bool:
        """Whether the host opened the older era."""
        return bool(self._heard) and as_object(self._heard[0]).get("method") == "initialize"

    def backlog(self) -> list[Arrival]:
        return self._heard + [self.arrivals.get_nowait() for _ in range(self.arrivals.qsize())]


async def opening_answer(hub: Hub, method: str, params: Json) -> Json | None:
    """The answer to a request that opens a session, or None for any other."""
    version = protocol.meta_of(params).get(protocol.VERSION_KEY)
    if method == "initialize":
        return protocol.welcome(params) | await _instructions(hub)
    if method == "server/discover" and version == protocol.MODERN_VERSION:
        return protocol.discovery() | await _instructions(hub)
    if method == "tools/list" and version in (None, protocol.MODERN_VERSION):
        return {"tools": await hub.definitions()}
    return None


def _is_ready(hub: Hub, method: str) -> bool:
    """No server can start without the SDK."""
    return method != "tools/list" or not hub.lists_upstream_tools or hub.knows_every_server


async def _instructions(hub: Hub) -> Json:
    """The native surface has no find_tool to bring the servers' advice."""
    if hub.config.surface != "native":
        return {}
    advice = {upstream.name: text for upstream in hub.pool if (text := await hub.instructions(upstream))}
    return {"instructions": "\n\n".join(f"# {name}\n{text}" for name, text in advice.items())} if advice else {}
