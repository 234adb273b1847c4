"""One configured server: what it is known to offer, why it is down, and each client's link to it."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import anyio

from mcp_guard.concurrency import Tasks
from mcp_guard.core.model import GuardError, Tool
from mcp_guard.protocol.callers import Client
from mcp_guard.protocol.errors import LoginRequiredError, NotRunError
from mcp_guard.protocol.listing import TOOLS, Kind, Listing
from mcp_guard.upstreams.link import Link
from mcp_guard.upstreams.spec import Launch
from mcp_guard.upstreams.stored import StoredListings


class Observer(Protocol):
    async def review(self, tools: list[Tool]) -> None:
        """Sees tools before anybody else does. If it raises, they are not used."""

    def changed(self, kind: Kind | None) -> None:
        """A list changed or, with None, only a server's state."""


class Upstream:
    def __init__(
        self, launch: Launch, home: Path, stored: StoredListings | None, observer: Observer, tasks: Tasks
    ) -> None:
        self.launch, self.home = launch, home
        self.listing: Listing | None = None
        self.tools: list[Tool] = []
        self.failure: NotRunError | None = None
        self.failed_at = 0.0
        self.is_starting = False
        """Whether it is being started to learn its tools."""
        self.links: dict[Client, Link] = {}
        self._stored = stored
        self._observer = observer
        self._tasks = tasks
        self._saving = asyncio.Lock()

    @property
    def name(self) -> str:
        return self.launch.name

    def link(self, client: Client) -> Link:
        if client not in self.links:
            self.links[client] = Link(self, client, self._tasks)
        return self.links[client]

    def release(self, client: Client) -> None:
        if link := self.links.pop(client, None):
            link.close()

    async def adopt(self, listing: Listing) -> None:
        """Take on a stored listing."""
        tools = [Tool(self.name, item) for item in listing[TOOLS]]
        await self._observer.review(tools)
        self.listing, self.tools = listing, tools

    async def publish(self, session: Listing, kind: Kind, *, is_first: bool) -> None:
        """Take on one list that a session has just read. Prompts and resources that it gains later are its own."""
        if not (is_first or kind is TOOLS):
            self._observer.changed(kind)
            return
        items = session[kind]
        if kind is TOOLS:
            tools = [Tool(self.name, item) for item in items]
            await self._observer.review(tools)
            self.tools, self.failure, self.is_starting = tools, None, False
        before = self.listing or Listing()
        self.listing = replace(session, lists=before.lists).having(kind, items)
        changed = before[kind] != items
        self._observer.changed(kind if changed else None)
        if self._stored and (changed or kind is TOOLS):
            with anyio.CancelScope(shield=True):
                async with self._saving:
                    await anyio.to_thread.run_sync(self._stored.save, self.launch.key, self.listing)

    def failed(self, cause: GuardError) -> NotRunError:
        """Note why the server could not be started."""
        program = (self.launch.entry.command or "").partition(" -")[0]
        message = f"`{program}` did not start: {cause}" if program else str(cause)
        with suppress(GuardError):  # an entry that cannot be filled in has sent its credentials nowhere
            message = self.launch.scrubbed(message)
        self.failure = (LoginRequiredError if isinstance(cause, LoginRequiredError) else NotRunError)(message)
        self.failed_at, self.is_starting = time.monotonic(), False
        self._observer.changed(None)
        return self.failure
