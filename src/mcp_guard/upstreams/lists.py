"""Keeps one session's lists up to date."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from mcp_guard.concurrency import Tasks
from mcp_guard.core.model import GuardError, Json, Tool
from mcp_guard.protocol.listing import KINDS, OTHER_KINDS, TOOLS, Kind, Listing, read_list
from mcp_guard.protocol.messages import ProtocolError

if TYPE_CHECKING:
    from mcp_guard.upstreams.connection import Connection
    from mcp_guard.upstreams.upstream import Upstream

_OTHER_LIST_SECONDS = 10.0
_CALM_SECONDS = 5.0
"""The pause after a change was announced for nothing. Some servers announce one with each listing."""


class Lists:
    def __init__(self, connection: Connection, upstream: Upstream, tasks: Tasks) -> None:
        self.listing: Listing = connection.welcome
        self.tools: dict[str, Tool] = {}
        self._connection, self._upstream, self._tasks = connection, upstream, tasks
        self._stale = set(KINDS)
        self._followed: set[Kind] = set()
        self._reading = {kind: asyncio.Lock() for kind in KINDS}

    async def read_first(self) -> None:
        """The tools, or GuardError. The other lists follow in the background."""
        async with self._reading[TOOLS]:
            await self._read(TOOLS)
        for kind in OTHER_KINDS:
            self._tasks.spawn(self._refresh(kind))

    def announced(self, method: str) -> None:
        for kind in KINDS:
            if kind.changed == method:
                self._stale.add(kind)
                if kind not in self._followed:
                    self._followed.add(kind)
                    self._tasks.spawn(self._follow(kind))

    async def current(self, kind: Kind, *, ask_again: bool = False) -> None:
        """Wait until a list is up to date. The reading goes on if the waiter leaves."""
        if ask_again and not self._reading[kind].locked():
            self._stale.add(kind)
        if kind in self._stale:
            self._tasks.spawn(self._refresh(kind))
            await asyncio.sleep(0)  # it takes its place in the queue
        async with self._reading[kind]:
            pass

    async def _follow(self, kind: Kind) -> None:
        try:
            while kind in self._stale and self._connection.is_open:
                before = self.listing[kind]
                await self._refresh(kind)
                if before == self.listing[kind]:
                    with anyio.move_on_after(_CALM_SECONDS):
                        await self._connection.finished.wait()
        finally:
            self._followed.discard(kind)

    async def _refresh(self, kind: Kind) -> None:
        """A list that cannot be read again stays as it was."""
        async with self._reading[kind]:
            if kind in self._stale:
                seconds = self._upstream.launch.timeouts.start if kind is TOOLS else _OTHER_LIST_SECONDS
                with suppress(GuardError), anyio.move_on_after(seconds):
                    await self._read(kind)

    async def _read(self, kind: Kind) -> None:
        self._stale.discard(kind)
        listing = self.listing.having(kind, await self._items(kind))
        is_first = kind.member not in self.listing.lists
        if is_first or listing[kind] != self.listing[kind]:
            await self._upstream.publish(listing, kind, is_first=is_first)
            if kind is TOOLS:
                self.tools = {item["name"]: Tool(self._upstream.name, item) for item in listing[kind]}
            self.listing = self.listing.having(kind, listing[kind])

    async def _items(self, kind: Kind) -> list[Json]:
        """Some servers have tools without declaring them."""
        if kind.capability in self.listing.capabilities:
            return await read_list(self._upstream.name, kind, self._connection.send)
        with suppress(ProtocolError):
            if kind is TOOLS:
                return await read_list(self._upstream.name, kind, self._connection.send)
        return []
