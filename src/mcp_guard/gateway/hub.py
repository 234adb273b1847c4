"""What all of a running gateway's clients share: the configuration in force, the servers and their catalog."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio

from mcp_guard.config.model import Config
from mcp_guard.config.reloading import follow_config
from mcp_guard.core.model import Json, Tool
from mcp_guard.gateway.catalog import Catalog
from mcp_guard.guards.guards import Guards
from mcp_guard.pipeline.invoke import Calls
from mcp_guard.protocol.listing import PROMPTS, RESOURCES, TOOLS, Kind
from mcp_guard.upstreams.pool import Pool
from mcp_guard.upstreams.upstream import Upstream

_STRAGGLER_SECONDS = 3.0
"""How long to wait for the next server to come up, once one has."""
_FIRST_SERVER_SECONDS = 15.0
_APPROVAL_POLL_SECONDS = 1.0


class Hub:
    def __init__(self, calls: Calls) -> None:
        self.calls, self.home, self.tasks = calls, calls.home, calls.tasks
        self.pool = Pool(self.home, self, self.tasks)
        self.listeners: set[Callable[[str], None]] = set()
        """Each is given the method of a list-changed notification that its host should get."""
        self._catalog: Catalog | None = None
        self._shown: list[Json] | None = None
        self._news = asyncio.Event()
        self._news_at = anyio.current_time()

    @classmethod
    @asynccontextmanager
    async def open(cls, config: Config) -> AsyncIterator[Hub]:
        async with Calls.open(config) as calls:
            hub = cls(calls)
            await hub.load()
            yield hub

    @property
    def config(self) -> Config:
        return self.calls.config

    @property
    def guards(self) -> Guards:
        return self.calls.guards

    @property
    def catalog(self) -> Catalog:
        if self._catalog is None or self._catalog.is_outdated:
            tools = (tool for upstream in self.pool for tool in upstream.tools)
            self._catalog = Catalog(tools, self._server_names, self.config, self.guards)
        return self._catalog

    @property
    def lists_upstream_tools(self) -> bool:
        return self.config.surface == "native" or any(each.favourite for each in self.config.tools.values())

    @property
    def is_starting(self) -> bool:
        return any(upstream.is_starting for upstream in self.pool)

    @property
    def knows_every_server(self) -> bool:
        return sum(bool(upstream.listing or upstream.failure) for upstream in self.pool) == len(self._server_names)

    async def load(self) -> None:
        """Take on the configured servers, with their stored listings. None is started."""
        await self.pool.configure(self.config, self._server_names)
        self._catalog = None

    async def definitions(self) -> list[Json]:
        """The tool list for a host."""
        if self.lists_upstream_tools:
            await self.settled()
        self._shown = self.catalog.definitions
        self._record_listing()
        return self._shown

    async def instructions(self, upstream: Upstream) -> str:
        """A server's own advice to the model, unless a guard holds it."""
        if not (upstream.listing and upstream.listing.instructions):
            return ""
        return (await self.calls.screen.instructions(upstream.listing.instructions)).strip()

    async def started(self) -> None:
        """Wait until every server has given its tools or has failed."""
        while self.is_starting:
            await self._news.wait()

    async def settled(self) -> None:
        """Wait for the servers that are starting, but only while some keep coming up."""
        while self.is_starting:
            patience = _STRAGGLER_SECONDS if any(each.listing for each in self.pool) else _FIRST_SERVER_SECONDS
            with anyio.CancelScope(deadline=self._news_at + patience) as wait:
                await self._news.wait()
            if wait.cancelled_caught:
                return

    def follow_changes(self) -> None:
        """From now on, act on edits of the configuration and on `mcp-guard approve`."""
        self.tasks.spawn(follow_config(self.config, self._reconfigure))
        self.tasks.spawn(self._follow_approvals())

    async def _reconfigure(self, config: Config) -> None:
        """Calls in flight finish on the servers that they began on."""
        await self.calls.reconfigure(config, [tool for upstream in self.pool for tool in upstream.tools])
        self._catalog = None
        servers = dict(self.pool.upstreams)
        await self.load()
        for kind in [TOOLS, PROMPTS, RESOURCES] if servers != self.pool.upstreams else [TOOLS]:
            self.changed(kind)

    async def review(self, tools: list[Tool]) -> None:
        await self.calls.review(tools)

    def changed(self, kind: Kind | None) -> None:
        self._news.set()
        self._news, self._news_at = asyncio.Event(), anyio.current_time()
        if kind is TOOLS:
            self._catalog = None
            self._announce_tools()
        elif kind:
            self._announce(kind)

    async def _follow_approvals(self) -> None:
        while True:
            await anyio.sleep(_APPROVAL_POLL_SECONDS)
            if self._catalog and self._catalog.is_outdated:
                self.changed(TOOLS)

    def _announce_tools(self) -> None:
        """Tell the hosts if the tool list is no longer the one that they were given."""
        if self._shown is None:
            return
        if self._shown != self.catalog.definitions:
            self._shown = self.catalog.definitions
            self._announce(TOOLS)
        self._record_listing()

    def _announce(self, kind: Kind) -> None:
        for listener in list(self.listeners):
            listener(kind.changed)

    def _record_listing(self) -> None:
        if self.knows_every_server:
            self.calls.recorder.listed([tool.definition for tool in self.catalog.allowed], self.catalog.definitions)

    @property
    def _server_names(self) -> list[str]:
        return list(filter(self.guards.allows_server, self.config.enabled_servers))
