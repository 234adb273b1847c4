"""Servers' own instructions to the model. Each client gets a server's once."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from mcp_guard.gateway.hub import Hub
from mcp_guard.protocol.callers import Client

_OPENING_CHARACTERS = 2000
"""Claude Code cuts a server's instructions off after 2 KB, and to a host the gateway is one server."""


class Instructions:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._given: WeakKeyDictionary[Client, set[str]] = WeakKeyDictionary()
        self._cut: WeakKeyDictionary[Client, set[str]] = WeakKeyDictionary()

    async def with_search(self, server: str, client: Client) -> str:
        """With a server's first top match. Behind a shared client the next host may be new, so it always gets them."""
        given = self._given.setdefault(client, set())
        if server in given or not (advice := await self._advice(server, client)):
            return ""
        if not client.is_shared:
            given.add(server)
        return advice

    async def at_opening(self, client: Client) -> str:
        """For the native surface. The servers share the room, the shortest first."""
        sections = {
            each.name: f"# {each.name}\n{text}\n\n"
            for each in self._hub.pool
            if (text := await self._of(each.name, client))
        }
        room, cut = _OPENING_CHARACTERS, self._cut.setdefault(client, set())
        for done, server in enumerate(sorted(sections, key=lambda name: len(sections[name]))):
            if len(sections[server]) > (share := room // (len(sections) - done)):
                sections[server] = f"{sections[server][: max(share - 4, 0)].rpartition(' ')[0]} …\n\n"
                cut.add(server)
            room -= len(sections[server])
        return "".join(sections.values()).strip()

    async def rest(self, server: str, client: Client) -> str:
        """Instructions that were cut at the opening come whole with their server's first result."""
        if server not in self._cut.get(client, ()):
            return ""
        self._cut[client].discard(server)
        return await self._advice(server, client)

    async def _advice(self, server: str, client: Client) -> str:
        lines = [f"  {line}" for line in (await self._of(server, client)).splitlines() if line.strip()]
        return "\n".join([f"Server {server} advises:", *lines]) if lines else ""

    async def _of(self, server: str, client: Client) -> str:
        upstream = self._hub.servers(client.user).get(server)
        if not (upstream and upstream.listing and upstream.listing.instructions):
            return ""
        return (await self._hub.pipeline.screen(client.user).instructions(upstream.listing.instructions)).strip()
