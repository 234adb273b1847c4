"""What all of a running gateway's clients share: the configuration in force, the servers and their catalog."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager

import anyio

from mcp_guard.config.model import Config
from mcp_guard.config.reloading import follow_config
from mcp_guard.core.model import Json, Tool, User
from mcp_guard.gateway import surface
from mcp_guard.gateway.catalog import Catalog
from mcp_guard.guards.guards import Guards
from mcp_guard.pipeline.invoke import Pipeline
from mcp_guard.protocol.callers import Client
from mcp_guard.protocol.listing import PROMPTS, RESOURCES, TOOLS, Kind
from mcp_guard.upstreams.pool import Pool
from mcp_guard.upstreams.upstream import Upstream

_STRAGGLER_SECONDS = 3.0
"""How long to wait for the next server to come up, once one has."""
_FIRST_SERVER_SECONDS = 15.0
_APPROVAL_POLL_SECONDS = 1.0
_MOST_CATALOGS = 64
_OWN_LISTS_SECONDS = 10.0


class Hub:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.home, self.tasks = pipeline, pipeline.home, pipeline.tasks
        self._catalogs: dict[Hashable, Catalog] = {}
        self._take_on(pipeline.config)
        self.pool = Pool(self.home, self, self.tasks)
        self.listeners: dict[Callable[[Kind], None], str] = {}
        """Each is told when one of its user's lists may have changed."""
        self.is_loaded = self.has_begun = False
        self._loading: asyncio.Task[None] | None = None
        self._news = asyncio.Event()
        self._news_at = asyncio.get_running_loop().time()

    @classmethod
    @asynccontextmanager
    async def open(cls, config: Config) -> AsyncIterator[Hub]:
        async with Pipeline.open(config) as pipeline:
            yield cls(pipeline)

    def guards(self, user: User) -> Guards:
        return self.pipeline.guards.of(user)

    def server_names(self, user: User) -> list[str]:
        return list(filter(self.guards(user).allows_server, self.config.enabled_servers))

    def servers(self, user: User) -> dict[str, Upstream]:
        """Those that the user may use, as the user sees them."""
        allows = self.guards(user).allows_server
        return {upstream.name: self.pool.seen_by(upstream, user) for upstream in self.pool if allows(upstream.name)}

    def catalog(self, user: User) -> Catalog:
        """Users with the same groups, whose servers list the same tools to them, get the same one."""
        guards, lists = self.guards(user), [upstream.tools for upstream in self.servers(user).values()]
        key = guards, *(id(tools) for tools in lists if tools)
        if key not in self._catalogs or self._catalogs[key].is_outdated:
            if len(self._catalogs) >= _MOST_CATALOGS:
                del self._catalogs[next(iter(self._catalogs))]
            self._catalogs[key] = Catalog(lists, self.config, guards)
        return self._catalogs[key]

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

    def begin(self, sole_client: Client | None) -> None:
        """List the servers that never were. Those stay connected for the sole client, if there is one."""
        self.has_begun = True
        self.pool.sole_client = sole_client
        if self.is_loaded:
            self.pool.list_unknown_servers()
        else:
            self.tasks.spawn(self.load())

    def definitions(self, client: Client) -> list[Json]:
        """The tool list for a host."""
        user = client.user
        direct = self.catalog(user).definitions(client) if self.lists_upstream_tools else []
        scripts = self.config.scripts.enabled
        if self.config.surface == "native":
            shown = [*direct, surface.read_result_tool(), *[surface.run_script_tool()] * scripts]
        else:
            shown = [*surface.generic_tools(self.server_names(user), scripts=scripts), *direct]
        if self.is_loaded and all(upstream.listing or upstream.failure for upstream in self.pool):
            self.pipeline.recorder.listed([tool.definition for tool in self.catalog(user).allowed], shown)
        return shown

    async def started(self) -> None:
        """Wait until every server has given its tools or has failed."""
        await self.load()
        while self.is_starting:
            await self._news.wait()

    async def settled(self, client: Client) -> None:
        """Wait for the servers that are starting, but only while some keep coming up."""
        while self.is_starting:
            patience = _STRAGGLER_SECONDS if any(each.listing for each in self.pool) else _FIRST_SERVER_SECONDS
            with anyio.CancelScope(deadline=self._news_at + patience) as wait:
                await self._news.wait()
            if wait.cancelled_caught:
                break
        # These list their tools only to a user who has logged in.
        if own := [each for each in self.servers(client.user).values() if each.user and each.needs_listing]:
            with anyio.move_on_after(_OWN_LISTS_SECONDS):
                await asyncio.gather(*(each.link(client).ready() for each in own), return_exceptions=True)

    def follow_changes(self) -> None:
        """From now on, act on edits of the configuration and on `mcp-guard approve`."""
        self.tasks.spawn(follow_config(self.config, self._reconfigure))
        self.tasks.spawn(self._follow_approvals())

    async def review(self, tools: list[Tool]) -> None:
        await self.pipeline.review(tools)

    def changed(self, kind: Kind | None, user: str | None = None) -> None:
        self._news.set()
        self._news, self._news_at = asyncio.Event(), asyncio.get_running_loop().time()
        if kind is TOOLS and not user:
            self._catalogs.clear()
        if kind:
            for listener in [each for each, own in self.listeners.items() if user in (None, own)]:
                listener(kind)

    def _take_on(self, config: Config) -> None:
        self.config = config
        self._catalogs.clear()
        script_tool = surface.RUN_SCRIPT if config.surface == "native" else "a script"
        self.pipeline.script_tool = script_tool if config.scripts.enabled else ""

    async def _configure_pool(self) -> None:
        await self.pool.configure(self.config, self.server_names(User()))
        self.is_loaded = True
        if self.has_begun:
            self.pool.list_unknown_servers()
        self.changed(TOOLS)

    async def _reconfigure(self, config: Config) -> None:
        """Calls in flight finish on the servers that they began on."""
        await self.load()
        await self.pipeline.reconfigure(config, [tool for upstream in self.pool for tool in upstream.tools])
        self._take_on(config)
        if self.pool.logins:
            self.pool.logins.config = config
        servers = dict(self.pool.upstreams)
        await self._configure_pool()
        for kind in (PROMPTS, RESOURCES) if servers != self.pool.upstreams else ():
            self.changed(kind)

    async def _follow_approvals(self) -> None:
        while True:
            await anyio.sleep(_APPROVAL_POLL_SECONDS)
            if any(catalog.is_outdated for catalog in self._catalogs.values()):
                self.changed(TOOLS)
