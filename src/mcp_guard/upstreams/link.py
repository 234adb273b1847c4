"""One client's connection to one server: opened when it is first needed, and again after it ends."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

import anyio

from mcp_guard.concurrency import Tasks
from mcp_guard.core.model import GuardError, Json, Tool, as_object, first_cause
from mcp_guard.protocol.callers import Caller, Client
from mcp_guard.protocol.client_session import Relay
from mcp_guard.protocol.errors import NotRunError, SessionExpiredError
from mcp_guard.protocol.listing import KINDS, TOOLS, Kind
from mcp_guard.protocol.wire import Wire
from mcp_guard.upstreams.lists import Lists

if TYPE_CHECKING:
    from mcp_guard.upstreams.connection import Connection
    from mcp_guard.upstreams.upstream import Upstream

_CLOSED = "its entry in the configuration changed meanwhile, or the session ended. Call it again"


class Link:
    def __init__(self, upstream: Upstream, client: Client, tasks: Tasks) -> None:
        self.connection: Connection | None = None
        self.restarted = False
        """Whether the server has lost this client's state since the client was last told so."""
        self._upstream = upstream
        self._tasks = tasks
        self._relay = Relay(client, lambda method: self._lists.announced(method) if self._lists else None)
        self._opening: asyncio.Future[Connection] | None = None
        self._starting: anyio.CancelScope | None = None
        self._listening: anyio.CancelScope | None = None
        self._lists: Lists | None = None
        self._users = 0
        self._closed = False
        self._turn = asyncio.Lock()
        self._used = False

    @property
    def live(self) -> Connection | None:
        return self.connection if self.connection and self.connection.is_open else None

    @property
    def lists(self) -> Lists | None:
        return self._lists if self.live else None

    async def ready(self, caller: Caller | None = None) -> Connection:
        """The connection, with its tool list up to date. Raises NotRunError."""
        connection = self.live
        if not connection or self._relay.awaits_roots:
            with self._relay.exchange(caller) if caller else nullcontext():
                connection = connection or await asyncio.shield(self._open())
                if caller and self._relay.missed_roots:
                    self._relay.expect_roots()
                    await connection.notify("notifications/roots/list_changed")
                await self._relay.roots_settled()
        await self.current(TOOLS)
        return connection

    async def current(self, kind: Kind, *, ask_again: bool = False) -> None:
        """If the server is running, wait until one of its lists is up to date."""
        if lists := self.lists:
            await lists.current(kind, ask_again=ask_again)

    async def listed(self) -> None:
        """Start the server, and wait for all of its lists."""
        await self.ready()
        for kind in KINDS:
            await self.current(kind)

    async def tool(self, name: str, caller: Caller) -> Tool | None:
        was_live = self.live
        await self.ready(caller)
        if was_live and not self._tool(name):
            await self.current(TOOLS, ask_again=True)  # not every server announces a new tool
        return self._tool(name)

    async def call(self, tool: Tool, arguments: Json, caller: Caller) -> Json:
        return await self.request("tools/call", {"name": tool.name, "arguments": arguments}, caller, tool)

    async def request(self, method: str, params: Json, caller: Caller, tool: Tool | None = None) -> Json:
        # A crowd takes turns at a server that asks, since an older server's question does not name its call.
        must_wait = self._relay.client.is_crowd and self._relay.has_asked and not (self.live and self.live.is_modern)
        async with self._turn if must_wait else nullcontext():
            if must_wait:
                await self._relay.quiet()
            try:
                return await self._send(method, params, caller, tool)
            except SessionExpiredError:
                return await self._send(method, params, caller, tool)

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
        if connection and level and not connection.is_modern and "logging" in connection.welcome.capabilities:
            with suppress(GuardError), anyio.move_on_after(self._upstream.launch.timeouts.start):
                await connection.send("logging/setLevel", {"level": level})

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """From a call's arrival to its result, with any wait for the server or the user."""
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if self._closed:
                self.close()

    def close(self) -> None:
        """Calls in flight finish first."""
        self._closed = True
        if self._users:
            return
        if self._starting:
            self._starting.cancel()
        if self.connection:
            self.connection.retire()

    def _tool(self, name: str) -> Tool | None:
        return self._lists.tools.get(name) if self._lists else None

    async def _send(self, method: str, params: Json, caller: Caller, tool: Tool | None) -> Json:
        connection = self.live or await self.ready(caller)
        if tool and self._tool(tool.name) != tool:
            raise NotRunError("it changed this tool's definition just now. Call it again")
        self._used = True
        return await connection.request(
            method, params, caller, self._upstream.launch.timeouts.call, tool.schema if tool else None
        )

    def _open(self) -> asyncio.Future[Connection]:
        if self._closed and not self._users:
            raise NotRunError(_CLOSED)
        if self._opening is None:
            self._opening = asyncio.get_running_loop().create_future()
            self._opening.add_done_callback(lambda opening: opening.exception())  # its waiters may all have left
            self._starting = self._tasks.spawn(self._own(self._opening))
        return self._opening

    async def _own(self, opening: asyncio.Future[Connection]) -> None:
        """The whole life of one connection."""
        # A copy reads the env_file again.
        launch = self._upstream.launch = replace(self._upstream.launch)
        failure = None
        wires: list[Wire] = []
        try:
            await anyio.to_thread.run_sync(import_module, "mcp_guard.upstreams.opening")  # the SDK loads slowly
            from mcp_guard.upstreams.opening import connect

            with anyio.fail_after(launch.timeouts.start) as limit:
                async with connect(launch, self._upstream.home, self._relay, wires.append) as connection:
                    self._lists = Lists(connection, self._upstream, self._tasks)
                    await self._lists.read_first()
                    limit.deadline = math.inf
                    self._opened(connection, opening)
                    await connection.finished.wait()
        except TimeoutError:
            said = wires[-1].last_words() if wires else ""
            failure = GuardError(f"it gave no answer in {launch.timeouts.start:g} s (timeouts.start){said}")
        except Exception as error:
            cause = first_cause(error)
            failure = cause if isinstance(cause, GuardError) else GuardError(f"it met {type(cause).__name__}")
        finally:
            if not opening.done():
                self._opening = self._starting = None
                opening.set_exception(self._upstream.failed(failure) if failure else NotRunError(_CLOSED))
            elif self.connection is opening.result():
                self._listen(None)

    def _opened(self, connection: Connection, opening: asyncio.Future[Connection]) -> None:
        self.restarted = self.restarted or (self._used and not (connection.is_modern and connection.peer.wire.is_http))
        self.connection, self._opening, self._starting, self._used = connection, None, None, False
        opening.set_result(connection)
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
            offered = map(as_object, connection.welcome.capabilities.values())
            if any(each.get("listChanged") or each.get("subscribe") for each in offered):
                self._listening = self._tasks.spawn(connection.listen())
