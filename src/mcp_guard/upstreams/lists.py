"""Keeps one connection's lists up to date."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from contextlib import suppress
from typing import Protocol

import anyio

from mcp_guard.concurrency import Tasks
from mcp_guard.core.model import GuardError, Json, Tool, as_object
from mcp_guard.protocol.errors import ProtocolError
from mcp_guard.protocol.headers import invalid_header_parameter
from mcp_guard.protocol.listing import KINDS, OTHER_KINDS, TOOLS, Kind, Listing, read_list
from mcp_guard.upstreams.connection import Connection
from mcp_guard.upstreams.spec import ServerSpec

log = logging.getLogger(__name__)

_OTHER_LIST_SECONDS = 10.0
_CALM_SECONDS = 5.0
"""The pause after a change was announced for nothing. Some servers announce one with each listing."""
_SHORTEST_TTL_SECONDS = 2.0
_SHORTEST_TTL_IF_ANNOUNCED = 60.0
_WARM_UP_PAUSES = (0.5, 1, 2, 4, 8, 15, 30)


class Publisher(Protocol):
    spec: ServerSpec

    async def publish(self, listing: Listing, kind: Kind, *, is_first: bool) -> None: ...

    def interned(self, items: list[Json]) -> tuple[list[Json], list[Tool]]: ...


class Lists:
    def __init__(self, connection: Connection, publisher: Publisher, tasks: Tasks) -> None:
        self.listing = connection.listing
        self.tools: dict[str, Tool] = {}
        self.tools_expire = -math.inf
        """Until then `tools` is up to date, by the monotonic clock. It is in the past while they are being read."""
        self._connection, self._publisher, self._tasks = connection, publisher, tasks
        self._server = publisher.spec.name
        self._stale = set(KINDS)
        self._followed: set[Kind] = set()
        self._reading = {kind: asyncio.Lock() for kind in KINDS}

    async def read_first(self) -> None:
        """The tools, or GuardError. The other lists follow in the background."""
        async with self._reading[TOOLS]:
            await self._read(TOOLS)
        for kind in OTHER_KINDS:
            self._tasks.spawn(self._refresh(kind))
        if self.listing.lacks_its_tools:
            self._tasks.spawn(self._await_tools())

    def announced(self, method: str) -> None:
        for kind in KINDS:
            if kind.changed == method:
                self._outdate(kind)
                if kind not in self._followed:
                    self._followed.add(kind)
                    self._tasks.spawn(self._follow(kind))

    async def current(self, kind: Kind, *, ask_again: bool = False) -> None:
        """Wait until a list is up to date. The reading goes on if the waiter leaves."""
        has_expired = kind is TOOLS and time.monotonic() > self.tools_expire
        if (ask_again or has_expired) and not self._reading[kind].locked():
            self._outdate(kind)
        if kind in self._stale:
            self._tasks.spawn(self._refresh(kind))
            await asyncio.sleep(0)  # it takes its place in the queue
        async with self._reading[kind]:
            pass

    def _outdate(self, kind: Kind) -> None:
        self._stale.add(kind)
        if kind is TOOLS:
            self.tools_expire = -math.inf

    async def _follow(self, kind: Kind) -> None:
        try:
            while kind in self._stale and self._connection.is_open:
                before = self.listing[kind]
                await self._refresh(kind)
                if before == self.listing[kind]:
                    await self._pause(_CALM_SECONDS)
        finally:
            self._followed.discard(kind)

    async def _await_tools(self) -> None:
        """A server that is still warming up may list no tools, and not announce them when they come."""
        for seconds in _WARM_UP_PAUSES:
            await self._pause(seconds)
            if self.tools or not self._connection.is_open:
                return
            await self.current(TOOLS, ask_again=True)

    async def _pause(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            await self._connection.dispatcher.closed.wait()

    async def _refresh(self, kind: Kind) -> None:
        """A list that cannot be read again stays as it was."""
        async with self._reading[kind]:
            if kind in self._stale:
                seconds = self._publisher.spec.timeouts.start if kind is TOOLS else _OTHER_LIST_SECONDS
                with suppress(GuardError), anyio.move_on_after(seconds):
                    await self._read(kind)

    async def _read(self, kind: Kind) -> None:
        self._stale.discard(kind)
        lifetimes = [_SHORTEST_TTL_IF_ANNOUNCED]  # also the pause after a failure
        try:
            items, lifetimes = await self._items(kind)
            items, tools = self._publisher.interned(items) if kind is TOOLS else (items, [])
            listing, is_first = self.listing.having(kind, items), kind.member not in self.listing.lists
            if is_first or items != self.listing[kind]:
                await self._publisher.publish(listing, kind, is_first=is_first)
                if kind is TOOLS:
                    self.tools = {tool.name: tool for tool in tools}
                self.listing = self.listing.having(kind, items)
        finally:
            if kind is TOOLS and kind not in self._stale:
                announces = as_object(self.listing.capabilities.get("tools")).get("listChanged")
                shortest = _SHORTEST_TTL_IF_ANNOUNCED if announces else _SHORTEST_TTL_SECONDS
                self.tools_expire = time.monotonic() + max(min(lifetimes, default=math.inf), shortest)

    async def _items(self, kind: Kind) -> tuple[list[Json], list[float]]:
        """With the seconds that each page may be kept, where it says so."""
        lifetimes = []

        async def page(method: str, params: Json) -> Json:
            result = await self._connection.send(method, params)
            if isinstance(result.get("ttlMs"), int | float):
                lifetimes.append(result["ttlMs"] / 1000)
            return result

        items = []
        if kind.capability in self.listing.capabilities:
            items = await read_list(self._server, kind, page)
        elif kind is TOOLS:
            with suppress(ProtocolError):  # some servers have tools without declaring them
                items = await read_list(self._server, kind, page)
        if kind is TOOLS and self._connection.is_modern and self._publisher.spec.entry.url:
            items = await anyio.to_thread.run_sync(self._callable_over_http, items)
        return items, lifetimes

    def _callable_over_http(self, tools: list[Json]) -> list[Json]:
        faults = {tool["name"]: invalid_header_parameter(tool.get("inputSchema")) for tool in tools}
        for name in filter(faults.get, faults):
            log.warning("%s: skipped the tool %s: %s", self._server, name, faults[name])
        return [tool for tool in tools if not faults[tool["name"]]]
