"""`find_tool`: the search, with what the agent should know about the servers behind it."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from mcp_guard.config.load import untrusted
from mcp_guard.config.search import Search as SearchSettings
from mcp_guard.core.model import GuardError, Json, User, error_result, text_result
from mcp_guard.gateway.hub import Hub
from mcp_guard.gateway.instructions import Instructions
from mcp_guard.gateway.outputs import Outputs
from mcp_guard.gateway.surface import Search, split_tool_ref
from mcp_guard.protocol.callers import Client
from mcp_guard.protocol.listing import TOOLS

if TYPE_CHECKING:
    from mcp_guard.search.finder import Finder

_CAUSE_CHARACTERS = 300
_EXPIRED_LIST_SECONDS = 3.0
_RECOUNT_SECONDS = 60.0
_COUNT_WAIT_SECONDS = 1.0


class FindToolHandler:
    def __init__(self, hub: Hub, instructions: Instructions) -> None:
        self._hub, self._instructions, self._outputs = hub, instructions, Outputs(hub)
        self._current: tuple[SearchSettings, Finder] | None = None
        self._calls: dict[str, tuple[float, dict[str, int]]] = {}
        """By user: when to count again, and the counts."""
        hub.tasks.at_close(self._close)

    async def find(self, search: Search, client: Client) -> Json:
        began, hub, user = time.perf_counter(), self._hub, client.user
        hub.pool.list_unknown_servers()
        await hub.settled(client)
        with anyio.move_on_after(_EXPIRED_LIST_SECONDS):
            await asyncio.gather(*(link.current(TOOLS) for link in hub.pool.links(client)))
        calls = await self._call_counts(user)
        servers = hub.servers(user)
        find = partial(
            self._finder().find,
            hub.catalog(user).searchable,
            search.query,
            server=search.server,
            limit=search.limit,
            instructions={name: each.listing.instructions or "" for name, each in servers.items() if each.listing},
            calls=calls,
            seen_output=partial(self._outputs.schemas.get, user.name),
        )
        try:
            found = await anyio.to_thread.run_sync(find)
        except GuardError as error:
            reply = error_result("\n".join([*self._outages(user), str(error)]))
        else:
            instructions = await self._instructions.with_search(found.top.server, client) if found.top else ""
            reply = text_result("\n".join(filter(None, [found.text, instructions, *self._outages(user)])))
        typed = {"query": search.query, "server": search.server, "limit": search.limit}
        arguments = {name: value for name, value in typed.items() if value}
        seconds = time.perf_counter() - began
        hub.pipeline.recorder.find(reply, seconds, user=user.name, host=client.name, arguments=arguments)
        return reply

    async def advice_on(self, tool_ref: str, client: Client) -> str:
        """What to do about a reference that names no tool."""
        from mcp_guard.search.suggest import near_refs

        hub, servers = self._hub, self._hub.config.servers
        if off := [server for server, _ in split_tool_ref(tool_ref, servers) if servers[server].disabled]:
            return f"The server {off[0]} is disabled in the configuration."
        await hub.settled(client)
        if near := await anyio.to_thread.run_sync(near_refs, tool_ref, hub.catalog(client.user).searchable):
            return f"Did you mean {', '.join(near)}?"
        return f"Use find_tool. The servers are: {', '.join(hub.servers(client.user)) or 'none'}."

    def _finder(self) -> Finder:
        from mcp_guard.search.finder import Finder

        settings = self._hub.config.search
        if self._current is None or self._current[0] != settings:
            self._close()
            self._current = settings, Finder(settings, self._hub.home)
        return self._current[1]

    async def _call_counts(self, user: User) -> dict[str, int]:
        """A slow log leaves the counts as they were."""
        due, counts = self._calls.get(user.name, (0, {}))
        if time.monotonic() >= due:
            count = partial(call_counts, self._hub.home, self._hub.config.store.url, user.name)
            with anyio.move_on_after(_COUNT_WAIT_SECONDS):
                counts = await anyio.to_thread.run_sync(count, abandon_on_cancel=True)
            self._calls[user.name] = time.monotonic() + _RECOUNT_SECONDS, counts
        return counts

    def _close(self) -> None:
        if self._current:
            self._current[1].close()

    def _outages(self, user: User) -> list[str]:
        pool = self._hub.servers(user).values()
        lines = [
            f"Server {each.name} is down: {_brief(self._hub.guards(user).redact(str(each.failure)))}"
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


def _brief(cause: str) -> str:
    """Both ends: the command stands first, and the end of its stderr last."""
    line, half = " ".join(cause.split()), _CAUSE_CHARACTERS // 2
    return line if len(line) <= _CAUSE_CHARACTERS else f"{line[:half]} … {line[-half:]}"


def call_counts(home: Path, store_url: str | None, user: str) -> dict[str, int]:
    """A user's calls that succeeded, by tool reference. Empty if the audit log cannot be read."""
    from mcp_guard.storage.journal import Journal, Scope

    counts: Counter[str] = Counter()
    with suppress(GuardError, OSError):
        journal = Journal(home, store_url)
        for part in journal.sums(Scope(user=user)) if journal.exists else ():
            if part["kind"] == "call":
                counts[part["tool"]] += part["count"] - part["failed"] - part["refused"]
    return counts
