"""One configured server: what it is known to offer, why it is down, and each client's link to it."""

from __future__ import annotations

import asyncio
import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import anyio

from mcp_guard.concurrency import Spawned, Tasks
from mcp_guard.core.model import GuardError, Json, Tool, as_object, first_cause
from mcp_guard.protocol.callers import Caller, Client
from mcp_guard.protocol.client_session import Exchange
from mcp_guard.protocol.errors import (
    HEADER_MISMATCH,
    LoginRequiredError,
    NotRunError,
    OutcomeUnknownError,
    ProtocolError,
    RequestError,
    SessionExpiredError,
)
from mcp_guard.protocol.listing import KINDS, TOOLS, Kind, Listing
from mcp_guard.protocol.messages import MODERN_VERSION, RELATED_TASK_KEY, without_meta
from mcp_guard.storage.sqlite.catalog import StoredListings
from mcp_guard.storage.sqlite.server_log import ServerLog, State
from mcp_guard.upstreams.connection import Connection, ServerTransport, connect, offers_changes
from mcp_guard.upstreams.lists import Lists
from mcp_guard.upstreams.log import LogWriter
from mcp_guard.upstreams.process import ProcessTransport
from mcp_guard.upstreams.process_limits import Processes
from mcp_guard.upstreams.spec import ServerSpec

if TYPE_CHECKING:
    from mcp_guard.upstreams.remote import Remote

_LISTS_KNOWN = 4
_RETRY_SECONDS = 15
_CLOSED = "its entry in the configuration changed meanwhile, or the session ended. Call it again"
_IDLE_CHECK_SECONDS = 60
"""The limit may change while a server runs."""


class Observer(Protocol):
    async def review(self, tools: list[Tool]) -> None:
        """Sees tools before anybody else does. If it raises, they are not used."""

    def changed(self, kind: Kind | None, user: str | None = None) -> None:
        """A list changed or, with None, only a server's state. With `user`, it changed for nobody else."""


class Upstream:
    def __init__(
        self,
        spec: ServerSpec,
        home: Path,
        stored: StoredListings | None,
        observer: Observer,
        tasks: Tasks,
        processes: Processes | None = None,
    ) -> None:
        self.observer, self.processes = observer, processes or Processes()
        self.user: str | None = None
        """The one user who sees it like this, if others see it differently."""
        self.shared_client: Client | None = None
        """Stands for every client, if they all share one connection."""
        self.known_lists: deque[tuple[list[Json], list[Tool]]] = deque(maxlen=_LISTS_KNOWN)
        """Its latest tool lists, so that a thousand connections that read the same one hold it once."""
        self.spec, self.name, self.home, self.tasks = spec, spec.name, home, tasks
        self.listing: Listing | None = None
        self.tools: list[Tool] = []
        self.failure: NotRunError | None = None
        self.tried_at = self.resting_until = -math.inf
        """When it was last started or failed to, and until when it has asked to be left alone."""
        self.is_starting = False
        """Whether it is being started to learn its tools."""
        self.links: dict[Client, Link] = {}
        self._stored = stored
        self.log = LogWriter(ServerLog(home) if stored else None, tasks)
        self._saving = asyncio.Lock()

    @property
    def needs_listing(self) -> bool:
        """Whether it should be started to learn its tools. A user may have logged in a moment ago."""
        pause = 0 if self.user and isinstance(self.failure, LoginRequiredError) else _RETRY_SECONDS
        is_unknown = self.listing is None or self.listing.lacks_its_tools
        return is_unknown and not self.is_starting and time.monotonic() > max(self.tried_at + pause, self.resting_until)

    def link(self, client: Client) -> Link:
        client = self.shared_client or client
        if client not in self.links:
            self.links[client] = Link(self, client)
        return self.links[client]

    def link_of(self, client: Client) -> Link | None:
        return self.links.get(self.shared_client or client)

    def connecting(self) -> None:
        """A link is about to open a connection."""

    def remote(self, spec: ServerSpec) -> Remote:
        """It blocks, since the HTTP client, the certificates and a login all take a while to load."""
        from mcp_guard.upstreams.remote import Remote, owners_login

        return Remote(spec, owners_login(spec, self.home))

    def interned(self, items: list[Json]) -> tuple[list[Json], list[Tool]]:
        """A tool list that was just read, and its tools."""
        if not (known := next((each for each in self.known_lists if each[0] == items), None)):
            self.known_lists.append(known := (items, [Tool(self.name, item) for item in items]))
        return known

    def release(self, client: Client) -> None:
        if link := self.links.pop(client, None):
            link.close()

    async def adopt(self, listing: Listing) -> None:
        """Take on a stored listing."""
        _, tools = self.interned(listing[TOOLS])
        await self.observer.review(tools)
        self.listing, self.tools = listing, tools

    async def publish(self, listing: Listing, kind: Kind, *, is_first: bool) -> None:
        """Take on one list that a connection has just read. Prompts and resources that it gains later are its own."""
        if not (is_first or kind is TOOLS):
            self.observer.changed(kind, self.user)
            return
        items, before = listing[kind], self.listing or Listing()
        changed = before[kind] != items
        if kind is TOOLS:
            if changed:
                _, tools = self.interned(items)
                await self.observer.review(tools)
                self.tools, before = tools, self.listing or before
            self.failure, self.is_starting, self.tried_at = None, False, time.monotonic()
        self.listing = replace(listing, lists=before.lists).having(kind, items)
        self.observer.changed(kind if changed else None, self.user)
        if self._stored and (changed or kind is TOOLS) and not self.listing.lacks_its_tools:
            with anyio.CancelScope(shield=True):
                async with self._saving:
                    await anyio.to_thread.run_sync(self._stored.save, self.spec.key, vars(self.listing))

    def failed(self, cause: GuardError) -> NotRunError:
        """Note why the server could not be started."""
        program = (self.spec.entry.command or "").partition(" -")[0]
        message = f"`{program}` did not start: {cause}" if program else str(cause)
        with suppress(GuardError):  # an entry that cannot be filled in has sent its credentials nowhere
            message = self.spec.scrubbed(message)
        self.failure = (LoginRequiredError if isinstance(cause, LoginRequiredError) else NotRunError)(message)
        self.tried_at, self.is_starting = time.monotonic(), False
        self.log.became(self.spec, "needs login" if isinstance(cause, LoginRequiredError) else "failed", message)
        self.honour_retry_after(cause)
        self.observer.changed(None)
        return self.failure

    def honour_retry_after(self, cause: GuardError) -> None:
        """Open no new connection for as long as the server has asked."""
        if isinstance(cause, RequestError) and cause.retry_after:
            self.resting_until = time.monotonic() + cause.retry_after


class Link:
    """One client's connection to one server: opened when it is first needed, and again after it ends.

    As a context manager, it is in use from a call's arrival to its result, with any wait for the server or the user.
    """

    def __init__(self, upstream: Upstream, client: Client) -> None:
        self.restarted = False
        """Whether the server has lost this client's state since the client was last told so."""
        self._upstream, self._client, self._tasks = upstream, client, upstream.tasks
        self._connection: Connection | None = None
        self._lists: Lists | None = None
        self._exchanges: list[Exchange] = []
        self._subscriptions: dict[str, str] = {}
        self._tokens = itertools.count(1)
        self._opening: asyncio.Future[Connection] | None = None
        self._starting: Spawned | None = None
        self._listening: Spawned | None = None
        self._refusal: LoginRequiredError | None = None
        self._users = 0
        self._used_at = 0.0
        self._is_closed = self._was_used = self._has_tasks = False

    def __enter__(self) -> Link:
        self._users += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._users, self._used_at = self._users - 1, time.monotonic()
        if self._is_closed:
            self.close()

    @property
    def live(self) -> Connection | None:
        return self._connection if self._connection and self._connection.is_open else None

    @property
    def lists(self) -> Lists | None:
        return self._lists if self.live else None

    @property
    def tools(self) -> Iterable[Tool]:
        return self._lists.tools.values() if self._lists else ()

    async def ready(self, caller: Caller | None = None) -> Connection:
        """The connection, with its tool list up to date. Raises NotRunError."""
        connection = self.live
        if not connection or connection.awaits_roots:
            waiting = [Exchange(caller)] if caller else []  # so that a starting server's questions reach the caller
            self._exchanges += waiting
            try:
                connection = connection or await asyncio.shield(self._open())
                await connection.settle_roots(can_ask=bool(caller))
            finally:
                for exchange in waiting:
                    self._exchanges.remove(exchange)
        if self._lists and time.monotonic() > self._lists.tools_expire:
            await self.current(TOOLS)
        return connection

    async def current(self, kind: Kind, *, ask_again: bool = False) -> None:
        """If the server is running, wait until one of its lists is up to date."""
        if lists := self.lists:
            await lists.current(kind, ask_again=ask_again)

    async def listed(self) -> None:
        """Start the server, and wait for all of its lists."""
        was_live = bool(self.live)
        await self.ready()
        for kind in KINDS:
            await self.current(kind, ask_again=was_live)

    async def tool(self, name: str, caller: Caller) -> Tool | None:
        was_live = self.live
        await self.ready(caller)
        if was_live and not self._tool(name):
            await self.current(TOOLS, ask_again=True)  # not every server announces a new tool
        return self._tool(name)

    async def call(self, tool: Tool, arguments: Json, caller: Caller, task: Json | None = None) -> Json:
        """With `task`, the host wants a task and fetches its result later."""
        params = {"name": tool.name, "arguments": arguments}
        if task is None and as_object(tool.definition.get("execution")).get("taskSupport") == "required":
            return await self._call_as_task(params, caller, tool)
        return await self.request("tools/call", params if task is None else params | {"task": task}, caller, tool)

    async def request(
        self, method: str, params: Json, caller: Caller, tool: Tool | None = None, exchange: Exchange | None = None
    ) -> Json:
        """It is sent a second time only if the server had forgotten the session, and so refused it unread."""
        exchange = exchange or self._exchange(caller, tool)
        try:
            return await self._send(method, params, tool, exchange)
        except SessionExpiredError:
            return await self._send(method, params, tool, exchange)

    async def subscribe(self, uri: str, shown_uri: str | None, caller: Caller) -> Json:
        """Follow a resource under the URI that the host knows it by or, with None, stop following it."""
        if self._client.spans_users:
            raise NotRunError("all users share its connection, so its resources cannot be followed")
        connection, result = await self.ready(caller), {}
        if not connection.is_modern:
            method = "resources/subscribe" if shown_uri else "resources/unsubscribe"
            result = await self.request(method, {"uri": uri}, caller)
        if shown_uri:
            self._subscriptions[uri] = shown_uri
        else:
            self._subscriptions.pop(uri, None)
        self._listen(connection)
        return result

    async def unsubscribe(self, shown_uri: str) -> None:
        for uri in [uri for uri, shown in self._subscriptions.items() if shown == shown_uri]:
            del self._subscriptions[uri]
            if connection := self.live:
                self._listen(connection)
                if not connection.is_modern:
                    await connection.send("resources/unsubscribe", {"uri": uri})

    async def set_log_level(self) -> None:
        connection, level = self.live, self._client.log_level
        if connection and level and not connection.is_modern and "logging" in connection.listing.capabilities:
            with suppress(GuardError), anyio.move_on_after(self._upstream.spec.timeouts.start):
                await connection.send("logging/setLevel", {"level": level})

    def close(self) -> None:
        """Calls in flight finish first."""
        self._is_closed = True
        if self._users:
            return
        if self._starting:
            self._starting.cancel()
        if self._connection:
            self._connection.retire()

    def _tool(self, name: str) -> Tool | None:
        return self._lists.tools.get(name) if self._lists else None

    def _exchange(self, caller: Caller, tool: Tool | None) -> Exchange:
        return Exchange(caller, next(self._tokens), self._upstream.spec.timeouts.call, tool.schema if tool else None)

    async def _send(self, method: str, params: Json, tool: Tool | None, exchange: Exchange) -> Json:
        connection = self.live or await self.ready(exchange.caller)
        if tool and (listed := self._tool(tool.name)) is not tool and listed != tool:
            raise NotRunError("it changed this tool's definition just now. Call it again")
        self._was_used = True
        try:
            result = await connection.request(method, params, exchange)
        except RequestError as error:
            self._upstream.honour_retry_after(error)
            if isinstance(error, LoginRequiredError):
                self._refusal = error
            if isinstance(error, ProtocolError) and error.code == HEADER_MISMATCH and error.status:
                self._announced(TOOLS.changed)
                raise NotRunError("its definition of this tool has changed. The call can be repeated") from None
            raise
        finally:
            self._used_at = time.monotonic()
        if "task" in result or "taskId" in result:
            self._has_tasks = True
        return result

    async def _call_as_task(self, params: Json, caller: Caller, tool: Tool) -> Json:
        """Such a tool answers with a task. The gateway waits for its result, so that it looks like any call."""
        exchange = self._exchange(caller, tool)
        created = await self.request("tools/call", params | {"task": {}}, caller, tool, exchange)
        if (task_id := as_object(created.get("task")).get("taskId")) is None:
            return created
        try:
            result = await self._send("tasks/result", {"taskId": task_id}, None, exchange)
        except (asyncio.CancelledError, OutcomeUnknownError):
            if connection := self.live:
                self._tasks.spawn(connection.send("tasks/cancel", {"taskId": task_id}))
            raise
        except NotRunError as error:
            raise OutcomeUnknownError(f"its task had begun, and its result could not be fetched: {error}") from None
        return without_meta(result, RELATED_TASK_KEY)

    def _open(self) -> asyncio.Future[Connection]:
        if self._is_closed and not self._users:
            raise NotRunError(_CLOSED)
        if self._opening is None:
            if (wait := self._upstream.resting_until - time.monotonic()) > 0:
                raise NotRunError(f"it has asked for a pause. Retry in {math.ceil(wait)} s")
            if self._upstream.spec.entry.command:
                self._upstream.processes.take(self._client.user.name)
            self._opening = asyncio.get_running_loop().create_future()
            self._opening.add_done_callback(lambda opening: opening.exception())  # its waiters may all have left
            self._starting = self._tasks.spawn(self._run_connection(self._opening))
        return self._opening

    async def _run_connection(self, opening: asyncio.Future[Connection]) -> None:
        """The whole life of one connection."""
        spec = self._upstream.spec = replace(self._upstream.spec)  # a copy reads the env_file again
        self._upstream.connecting()
        failure, transports = None, []
        ending: tuple[State, str] = "stopped", "stopped"

        def make(new_transport: Callable[[], ServerTransport]) -> Connection:
            transports.append(transport := new_transport())
            return Connection(transport, self._client, self._exchanges, self._subscriptions, self._announced)

        try:
            with anyio.fail_after(spec.timeouts.start) as limit:
                if spec.secret_versions:  # the keychain may wait for the user
                    await anyio.to_thread.run_sync(spec.read_secrets, abandon_on_cancel=True)
                ways = await _ways_to_reach(spec, self._upstream)
                async with connect([(partial(make, new), modern) for new, modern in ways]) as connection:
                    self._lists = Lists(connection, self._upstream, self._tasks)
                    await self._lists.read_first()
                    limit.deadline = math.inf
                    self._opened(connection, opening)
                    ending = await self._ending(connection)
        except TimeoutError:
            said = transports[-1].output_tail() if transports else ""
            failure = GuardError(f"it gave no answer in {spec.timeouts.start:g} s (timeouts.start){said}")
        except Exception as error:
            cause = first_cause(error)
            failure = cause if isinstance(cause, GuardError) else GuardError(f"it met {type(cause).__name__}")
        finally:
            if spec.entry.command:
                self._upstream.processes.give_back(self._client.user.name)
            if not opening.done():
                self._opening = self._starting = None
                opening.set_exception(self._upstream.failed(failure) if failure else NotRunError(_CLOSED))
            else:
                if self._connection is opening.result():
                    self._listen(None)
                others_run = any(link.live for link in self._upstream.links.values())
                self._upstream.log.became(spec, "running" if others_run else ending[0], ending[1])

    async def _ending(self, connection: Connection) -> tuple[State, str]:
        """Wait for a connection's end, and bring it about when it has been idle. Returns what to record."""
        closed, self._used_at = connection.dispatcher.closed, time.monotonic()
        while not closed.is_set():
            spec = self._upstream.spec
            limit = spec.timeouts.idle_seconds(is_personal=not (spec.entry.url or self._client.user.name))
            # A subscription or a task would end with the session.
            is_needed = self._users or connection.is_busy or self._subscriptions or self._has_tasks
            left = limit if is_needed else self._used_at + limit - time.monotonic()
            if left <= 0:
                connection.retire()
                return "stopped", f"stopped after {limit:g} s without a call (timeouts.idle)"
            with anyio.move_on_after(min(left, _IDLE_CHECK_SECONDS)):
                await closed.wait()
        if self._refusal:
            return "needs login", str(self._refusal)
        if not connection.is_retired and isinstance(connection.transport, ProcessTransport):
            return "failed", connection.transport.close_reason
        return "stopped", "stopped"

    def _opened(self, connection: Connection, opening: asyncio.Future[Connection]) -> None:
        self.restarted |= self._was_used and connection.transport.has_session
        self._connection, self._opening, self._starting, self._was_used = connection, None, None, False
        self._has_tasks, self._refusal = False, None
        self._upstream.log.became(self._upstream.spec, "running", "started")
        opening.set_result(connection)
        self._listen(connection)
        self._tasks.spawn(self._restore(connection))

    async def _restore(self, connection: Connection) -> None:
        """Tell a new session what the client had told the one before."""
        await self.set_log_level()
        for uri in [] if connection.is_modern else list(self._subscriptions):
            await connection.send("resources/subscribe", {"uri": uri})

    def _announced(self, method: str) -> None:
        if self._lists:
            self._lists.announced(method)

    def _listen(self, connection: Connection | None) -> None:
        if self._listening:
            self._listening.cancel()
        if connection and connection.is_modern and offers_changes(connection.listing.capabilities):
            self._listening = self._tasks.spawn(connection.listen())


async def _ways_to_reach(spec: ServerSpec, upstream: Upstream) -> list[tuple[Callable[[], ServerTransport], bool]]:
    """Each transport to try, and whether to open it in the modern era."""
    is_modern = spec.server.protocol == MODERN_VERSION
    if not spec.server.url:
        on_stderr = partial(upstream.log.printed, spec)
        # The first request can fix a process's era, even if it is refused.
        return [
            (partial(ProcessTransport, spec, on_stderr), modern) for modern in ([True] if is_modern else [False, True])
        ]
    remote = await anyio.to_thread.run_sync(upstream.remote, spec)
    return [(partial(remote.transport, kind), is_modern) for kind in spec.transports]
