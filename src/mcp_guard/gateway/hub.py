"""What all of a running gateway's clients share: the configuration in force, the servers and their catalog."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio

from mcp_guard.config.model import Config
from mcp_guard.config.reloading import follow_config
from mcp_guard.core.model import Json, Tool
from mcp_guard.gateway import surface
from mcp_guard.gateway.catalog import Catalog
from mcp_guard.pipeline.invoke import Pipeline
from mcp_guard.protocol.callers import Client
from mcp_guard.protocol.listing import PROMPTS, RESOURCES, TOOLS, Kind
from mcp_guard.upstreams.pool import Pool

_STRAGGLER_SECONDS = 3.0
"""How long to wait for the next server to come up, once one has."""
_FIRST_SERVER_SECONDS = 15.0
_APPROVAL_POLL_SECONDS = 1.0


class Hub:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.home, self.tasks = pipeline, pipeline.home, pipeline.tasks
        self._catalog: Catalog | None = None
        self._take_on(pipeline.config)
        self.pool = Pool(self.home, self, self.tasks)
        self.listeners: set[Callable[[Kind], None]] = set()
        """Each is told when a list may have changed."""
        self.is_loaded = self.has_begun = False
        self._loading: asyncio.Task[None] | None = None
        self._news = asyncio.Event()
        self._news_at = anyio.current_time()

    @classmethod
    @asynccontextmanager
    async def open(cls, config: Config) -> AsyncIterator[Hub]:
        async with Pipeline.open(config) as pipeline:
            yield cls(pipeline)

    @property
    def catalog(self) -> Catalog:
        if self._catalog is None or self._catalog.is_outdated:
            self._catalog = Catalog((tool for each in self.pool for tool in each.tools), self.config, self.guards)
        return self._catalog

    @property
    def server_names(self) -> list[str]:
        return list(filter(self.guards.allows_server, self.config.enabled_servers))

    @property
    def lists_upstream_tools(self) -> bool:
        return self.config.surface == "native" or any(each.favourite for each in self.config.tools.values())

    @property
    def is_starting(self) -> bool:
        return any(upstream.is_starting for upstream in self.pool)

    async def load(self) -> None:
        """Take on the configured servers, with their stored listings. It starts none, and does its work once."""
        if not self.is_loaded:
            self._loading = self._loading or asyncio.create_task(self._configure_pool())
            await asyncio.shield(self._loading)

    def begin(self, resident: Client | None) -> None:
        """List the servers that never were. Those stay connected for the resident client, if there is one."""
        self.has_begun = True
        self.pool.resident = resident
        if self.is_loaded:
            self.pool.survey()
        else:
            self.tasks.spawn(self.load())

    def definitions(self, client: Client) -> list[Json]:
        """The tool list for a host."""
        direct = self.catalog.definitions(client) if self.lists_upstream_tools else []
        scripts = self.config.scripts.enabled
        if self.config.surface == "native":
            shown = [*direct, surface.read_result_tool(), *[surface.run_script_tool()] * scripts]
        else:
            shown = [*surface.generic_tools(self.server_names, scripts=scripts), *direct]
        if self.is_loaded and all(upstream.listing or upstream.failure for upstream in self.pool):
            self.pipeline.recorder.listed([tool.definition for tool in self.catalog.allowed], shown)
        return shown

    async def started(self) -> None:
        """Wait until every server has given its tools or has failed."""
        await self.load()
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

    async def review(self, tools: list[Tool]) -> None:
        await self.pipeline.review(tools)

    def changed(self, kind: Kind | None) -> None:
        self._news.set()
        self._news, self._news_at = asyncio.Event(), anyio.current_time()
        if kind is TOOLS:
            self._catalog = None
        if kind:
            for listener in list(self.listeners):
                listener(kind)

    def _take_on(self, config: Config) -> None:
        self.config, self.guards, self._catalog = config, self.pipeline.guards, None
        script_tool = surface.RUN_SCRIPT if config.surface == "native" else "a script"
        self.pipeline.script_tool = script_tool if config.scripts.enabled else ""

    async def _configure_pool(self) -> None:
        await self.pool.configure(self.config, self.server_names)
        self.is_loaded = True
        if self.has_begun:
            self.pool.survey()
        self.changed(TOOLS)

    async def _reconfigure(self, config: Config) -> None:
        """Calls in flight finish on the servers that they began on."""
        await self.load()
        await self.pipeline.reconfigure(config, [tool for upstream in self.pool for tool in upstream.tools])
        self._take_on(config)
        servers = dict(self.pool.upstreams)
        await self._configure_pool()
        for kind in (PROMPTS, RESOURCES) if servers != self.pool.upstreams else ():
            self.changed(kind)

    async def _follow_approvals(self) -> None:
        while True:
            await anyio.sleep(_APPROVAL_POLL_SECONDS)
            if self._catalog and self._catalog.is_outdated:
                self.changed(TOOLS)
