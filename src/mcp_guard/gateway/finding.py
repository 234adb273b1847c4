"""`find_tool`: the search, with what the agent should know about the servers behind it."""

from __future__ import annotations

import time
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import anyio

from mcp_guard.config.load import untrusted
from mcp_guard.config.search import Search as SearchSettings
from mcp_guard.core.model import GuardError, Json, error_result, text_result
from mcp_guard.gateway.hub import Hub
from mcp_guard.gateway.requests import Search
from mcp_guard.protocol.callers import Client

if TYPE_CHECKING:
    from mcp_guard.search.finder import Finder

_CAUSE_CHARACTERS = 300


class Finding:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._current: tuple[SearchSettings, Finder] | None = None
        hub.tasks.at_close(self._close)
        self._instructed: WeakKeyDictionary[Client, set[str]] = WeakKeyDictionary()

    async def find(self, search: Search, client: Client) -> Json:
        began = time.perf_counter()
        self._hub.pool.survey()
        await self._hub.settled()
        tools = self._hub.catalog.searchable
        find = partial(self._finder().find, tools, search.query, server=search.server, limit=search.limit)
        try:
            found = await anyio.to_thread.run_sync(find)
        except GuardError as error:
            reply = error_result("\n".join([*self._outages(), str(error)]))
        else:
            instructions = await self._instructions(found.top.server, client) if found.top else []
            reply = text_result("\n".join([found.text, *instructions, *self._outages()]))
        self._hub.calls.recorder.find(reply, time.perf_counter() - began)
        return reply

    def _finder(self) -> Finder:
        from mcp_guard.search.finder import Finder

        settings = self._hub.config.search
        if self._current is None or self._current[0] != settings:
            self._close()
            self._current = settings, Finder(settings, self._hub.home)
        return self._current[1]

    def _close(self) -> None:
        if self._current:
            self._current[1].close()

    async def _instructions(self, server: str, client: Client) -> list[str]:
        """Once for each client. In a crowd the next search may be a newcomer's."""
        instructed = self._instructed.setdefault(client, set())
        upstream = self._hub.pool.upstreams.get(server)
        if server in instructed or not upstream or not (text := await self._hub.instructions(upstream)):
            return []
        if not client.is_crowd:
            instructed.add(server)
        return [f"Server {server} advises:", *(f"  {line}" for line in text.splitlines() if line.strip())]

    def _outages(self) -> list[str]:
        pool = self._hub.pool
        lines = [
            f"Server {each.name} is down: {self._brief(str(each.failure))}"
            for each in pool
            if each.failure and not each.is_starting
        ]
        if starting := [each.name for each in pool if each.is_starting]:
            lines.append(f"Still starting, so not searched: {', '.join(starting)}")
        if ignored := self._hub.config.origin.ignored:
            lines.append(f"Tell the user: {untrusted(ignored)}")
        elif not self._hub.config.servers:
            lines.append("No servers are configured. Run `mcp-guard init`, then restart the host.")
        return lines

    def _brief(self, cause: str) -> str:
        """Both ends: the command stands first, and the last words of its stderr last."""
        line, half = " ".join(self._hub.guards.redact(cause).split()), _CAUSE_CHARACTERS // 2
        return line if len(line) <= _CAUSE_CHARACTERS else f"{line[:half]} … {line[-half:]}"
