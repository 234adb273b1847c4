"""One client's connection to one server: opened when it is first needed, and again after it ends."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from importlib import import_module
from typing import TYPE_CHECKING

import anyio

from mcp_guard.core.model import GuardError, Json, Tool, as_object
from mcp_guard.tasks import Tasks, first_cause
from mcp_guard.upstreams.clients import Caller, Client
from mcp_guard.upstreams.errors import NotRunError, SessionExpiredError
from mcp_guard.upstreams.listing import KINDS, TOOLS, Kind, read_list
from mcp_guard.upstreams.relay import Relay

if TYPE_CHECKING:
    from mcp_guard.upstreams.connection import Connection
    from mcp_guard.upstreams.upstream import Upstream


class Link:
    def __init__(self, upstream: Upstream, client: Client, tasks: Tasks) -> None:
        self.connection: Connection | None = None
        self.restarted = False
        """Whether the server has lost this client's state since the client was last told so."""
        self._upstream = upstream
        self._tasks = tasks
        self._relay = Relay(client, self._on_list_changed)
        self._opening: asyncio.Future[Connection] | None = None
        self._starting: anyio.CancelScope | None = None
        self._listening: anyio.CancelScope | None = None
        self._tools: dict[str, Tool] = {}
        self._stale: set[Kind] = set()
        self._reading = {kind: asyncio.Lock() for kind in KINDS}
        self._turn = asyncio.Lock()
        self._used = False

    @property
    def live(self) -> Connection | None:
        return self.connection if self.connection and self.connection.is_open else None

    async def ready(self, caller: Caller | None = None) -> Connection:
        """The connection, with its tool list up to date. Raises NotRunError."""
        with self._relay.exchange(caller) if caller else nullcontext():
            connection = self.live or await asyncio.shield(self._open())
            if caller and self._relay.missed_roots:
                self._relay.expect_roots()
                await connection.notify("notifications/roots/list_changed")
            await self._relay.roots_settled()
        await self._refresh(connection, TOOLS)
        return connection

    async def tool(self, name: str, caller: Caller) -> Tool | None:
        was_live = self.live
        await self.ready(caller)
        if name not in self._tools and was_live:
            await self.relist(TOOLS)  # not every server announces a new tool
        return self._tools.get(name)

    async def call(self, tool: Tool, arguments: Json, caller: Caller) -> Json:
        async def send(connection: Connection) -> Json:
            if self._tools.get(tool.name) != tool:
                raise NotRunError("it changed this tool's definition just now. Call it again")
            return await connection.request(
                "tools/call", {"name": tool.name, "arguments": arguments}, caller, tool.schema
            )

        return await self._in_session(send, caller)

    async def request(self, method: str, params: Json, caller: Caller) -> Json:
        return await self._in_session(lambda connection: connection.request(method, params, caller), caller)

    async def relist(self, *kinds: Kind) -> None:
        if connection := self.live:
            self._stale.update(kinds)
            await asyncio.gather(*(self._refresh(connection, kind) for kind in kinds))

    async def listed(self) -> None:
        """Start the server, and wait for all of its lists."""
        connection = await self.ready()
        await asyncio.gather(*(self._refresh(connection, kind) for kind in KINDS))

    async def subscribe(self, uri: str, shown_uri: str | None, caller: Caller) -> Json:
        """Follow a resource under the URI that the host knows it by or, with None, stop following it."""
        connection, result = await self.ready(caller), {}
        if not connection.is_modern:
            result = await self.request(
                "resources/subscribe" if shown_uri else "resources/unsubscribe", {"uri": uri}, caller
            )
        if shown_uri:
            self._relay.subscriptions[uri] = shown_uri
        else:
            self._relay.subscriptions.pop(uri, None)
        self._listen(connection)
        return result

    async def set_log_level(self) -> None:
        connection, level = self.live, self._relay.client.log_level
        if connection and level and not connection.is_modern and "logging" in connection.listing.capabilities:
            with suppress(GuardError), anyio.move_on_after(self._upstream.launch.timeouts.start):
                await connection.send("logging/setLevel", {"level": level})

    def close(self) -> None:
        """Calls in flight finish first."""
        if self._starting:
            self._starting.cancel()
        if self.connection:
            self.connection.retire()

    async def _in_session(self, send: Callable[[Connection], Awaitable[Json]], caller: Caller) -> Json:
        # A crowd takes turns at a server that asks, since an older server's question does not name its call.
        must_wait = self._relay.client.is_crowd and self._relay.has_asked and not (self.live and self.live.is_modern)
        async with self._turn if must_wait else nullcontext():
            try:
                return await self._send(send, caller)
            except SessionExpiredError:
                return await self._send(send, caller)

    async def _send(self, send: Callable[[Connection], Awaitable[Json]], caller: Caller) -> Json:
        connection = self.live or await self.ready(caller)
        self._used = True
        return await send(connection)

    def _open(self) -> asyncio.Future[Connection]:
        if self._opening is None:
            self._opening = asyncio.get_running_loop().create_future()
            self._opening.add_done_callback(lambda opening: opening.exception())  # its waiters may all have left
            self._starting = self._tasks.spawn(self._own(self._opening))
        return self._opening

    async def _own(self, opening: asyncio.Future[Connection]) -> None:
        """The whole life of one connection."""
        launch, failure = self._upstream.launch, GuardError("it was stopped")
        try:
            await anyio.to_thread.run_sync(import_module, "mcp_guard.upstreams.connection")  # the SDK loads slowly
            from mcp_guard.upstreams.connection import connect

            with anyio.fail_after(launch.timeouts.start) as limit:
                async with connect(launch, self._upstream.home, self._relay) as connection:
                    await self._read(connection, TOOLS)
                    limit.deadline = math.inf
                    self._opened(connection, opening)
                    await connection.finished.wait()
        except Exception as error:
            failure = _start_failure(first_cause(error), self._upstream)
        finally:
            if not opening.done():
                self._opening = self._starting = None
                opening.set_exception(self._upstream.failed(failure))
            elif self.connection is opening.result():
                self._listen(None)

    def _opened(self, connection: Connection, opening: asyncio.Future[Connection]) -> None:
        self.restarted = self.restarted or (self._used and not (connection.is_modern and connection.peer.wire.is_http))
        self.connection, self._opening, self._starting, self._used = connection, None, None, False
        opening.set_result(connection)
        for kind in KINDS[1:]:
            self._mark_stale(kind)
        self._listen(connection)
        self._tasks.spawn(self._restore(connection))

    async def _restore(self, connection: Connection) -> None:
        """Tell a new session what the client had told the one before."""
        await self.set_log_level()
        for uri in [] if connection.is_modern else list(self._relay.subscriptions):
            await connection.send("resources/subscribe", {"uri": uri})

    def _listen(self, connection: Connection | None) -> None:
        if self._listening:
            self._listening.cancel()
        if connection and connection.is_modern:
            offered = map(as_object, connection.listing.capabilities.values())
            if any(each.get("listChanged") or each.get("subscribe") for each in offered):
                self._listening = self._tasks.spawn(connection.listen())

    def _on_list_changed(self, method: str) -> None:
        for kind in KINDS:
            if kind.changed == method:
                self._mark_stale(kind)

    def _mark_stale(self, kind: Kind) -> None:
        self._stale.add(kind)
        if connection := self.live:
            self._tasks.spawn(self._refresh(connection, kind))

    async def _refresh(self, connection: Connection, kind: Kind) -> None:
        """A list that cannot be read again stays as it was."""
        async with self._reading[kind]:
            if kind in self._stale:
                with suppress(GuardError), anyio.move_on_after(self._upstream.launch.timeouts.start):
                    await self._read(connection, kind)

    async def _read(self, connection: Connection, kind: Kind) -> None:
        self._stale.discard(kind)
        offered = kind is TOOLS or kind.capability in connection.listing.capabilities
        items = await read_list(self._upstream.name, kind, connection.send) if offered else []
        await self._upstream.publish(connection.listing.having(kind, items), kind)
        connection.listing = connection.listing.having(kind, items)
        if kind is TOOLS:
            self._tools = {item["name"]: Tool(self._upstream.name, item) for item in items}


def _start_failure(cause: BaseException, upstream: Upstream) -> GuardError:
    if isinstance(cause, TimeoutError):
        return GuardError(f"it did not start in {upstream.launch.timeouts.start:g} s (timeouts.start)")
    if isinstance(cause, GuardError):
        return cause
    return GuardError(f"it failed to start with {type(cause).__name__}")
