"""What prompts and resources share: gathering the servers' lists, and passing a request on."""

from __future__ import annotations

import asyncio

import anyio

from mcp_guard.core.model import GuardError, Json
from mcp_guard.gateway.hub import Hub
from mcp_guard.protocol.callers import Caller, Client
from mcp_guard.protocol.errors import INTERNAL_ERROR, ProtocolError
from mcp_guard.protocol.listing import Kind

_LIST_SECONDS = 3.0


def offered(hub: Hub, kind: Kind, client: Client) -> list[tuple[str, Json]]:
    """Each item with its server's name. A server may offer a session things of its own, so that session's list wins."""
    items = []
    for upstream in hub.servers(client.user).values():
        session = link.lists if (link := upstream.link_of(client)) else None
        listing = session.listing if session and kind.member in session.listing.lists else upstream.listing
        items += [(upstream.name, item) for item in (listing[kind] if listing else [])]
    return items


async def freshly_offered(hub: Hub, kind: Kind, client: Client) -> list[tuple[str, Json]]:
    """Servers that are running are asked again. None is started for this."""
    await hub.settled(client)
    with anyio.move_on_after(_LIST_SECONDS):
        await asyncio.gather(*(link.current(kind, ask_again=True) for link in hub.pool.links(client)))
        # A server that was started only to be listed may not have come to this list yet.
        links = (
            link for each in hub.pool for own, link in each.links.items() if own.user.name in ("", client.user.name)
        )
        await asyncio.gather(*(link.current(kind) for link in links))
    return offered(hub, kind, client)


async def forward(hub: Hub, server: str, method: str, params: Json, caller: Caller) -> Json:
    try:
        with hub.servers(caller.client.user)[server].link(caller.client) as link:
            result = await link.request(method, params, caller)
    except GuardError as error:
        raise as_protocol_error(server, error) from None
    return await hub.pipeline.screen(caller.client.user).content(result)


def as_protocol_error(server: str, error: GuardError) -> ProtocolError:
    return error if isinstance(error, ProtocolError) else ProtocolError(INTERNAL_ERROR, f"Server {server}: {error}")
