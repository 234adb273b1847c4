"""Starting each server once, to learn what it offers. No tool is called."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass

from mcp_guard.concurrency import Tasks
from mcp_guard.config.model import Config
from mcp_guard.config.state import state_folder
from mcp_guard.core.model import GuardError, Tool
from mcp_guard.guards.guards import Guards
from mcp_guard.protocol.callers import Client
from mcp_guard.protocol.errors import LoginRequiredError
from mcp_guard.protocol.listing import TOOLS, Kind, Listing
from mcp_guard.storage.sqlite.catalog import StoredListings
from mcp_guard.upstreams.spec import ServerSpec
from mcp_guard.upstreams.upstream import Upstream


@dataclass(frozen=True)
class Probe:
    name: str
    tools: tuple[Tool, ...] = ()
    error: str | None = None
    needs_login: bool = False


class _Unobserved:
    async def review(self, tools: list[Tool]) -> None:
        pass

    def changed(self, kind: Kind | None, user: str | None = None) -> None:
        pass


async def survey(
    config: Config, *, store: bool, on_done: Callable[[Probe], None] = lambda probe: None
) -> dict[str, Probe]:
    """The enabled servers, side by side. Without `store`, nothing is written."""
    home, tasks = state_folder(), Tasks()
    stored, guards = StoredListings(home) if store else None, Guards(config, home)

    async def probe(name: str) -> Probe:
        upstream = Upstream(ServerSpec.of(name, config, os.environ), home, stored, _Unobserved(), tasks)
        link = upstream.link(Client())
        try:
            await link.listed()
            outcome = Probe(name, tuple(upstream.tools))
        except GuardError as error:
            outcome = Probe(name, error=str(error), needs_login=isinstance(error, LoginRequiredError))
        link.close()
        on_done(outcome)
        return outcome

    try:
        probes = await asyncio.gather(*map(probe, filter(guards.allows_server, config.enabled_servers)))
    finally:
        await tasks.aclose()
    if store:
        guards.review([tool for each in probes for tool in each.tools])
    return {each.name: each for each in probes}


def stored_tools(config: Config) -> dict[str, list[Tool]]:
    """The tools of those enabled servers that have been listed before. Nothing is started."""
    names = {}
    for name in config.enabled_servers:
        try:
            names[ServerSpec.of(name, config, os.environ).key] = name
        except GuardError:
            continue
    found = StoredListings(state_folder()).load(names)
    return {
        names[key]: [Tool(names[key], item) for item in Listing(**each.listing)[TOOLS]] for key, each in found.items()
    }
