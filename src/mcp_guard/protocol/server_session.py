"""The gateway's side of a session with a host, in either era and on any transport.

All that a host is sent beside a result passes through here, so this is where it is redacted.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable
from dataclasses import replace
from functools import partial

from mcp_guard import telemetry
from mcp_guard.concurrency import Tasks
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, User, as_object
from mcp_guard.protocol import messages
from mcp_guard.protocol.callers import Caller, Client
from mcp_guard.protocol.errors import INTERNAL_ERROR, ProtocolError
from mcp_guard.protocol.jsonrpc import Dispatcher, Request, Transport, Via
from mcp_guard.protocol.messages import LOG_LEVELS, LOG_MESSAGE, PROGRESS, SUBSCRIPTION_KEY, meta_of, with_meta
from mcp_guard.protocol.suspended import SuspendedRequests

_MOST_MODERN_CLIENTS = 16


class ServerSession(ABC):
    """`is_shared`: it serves HTTP requests that have no session, which may come from several clients."""

    def __init__(self, transport: Transport, tasks: Tasks, user: User, *, is_shared: bool = False) -> None:
        self.dispatcher = Dispatcher(transport, self._measured, self._hear, is_shared=is_shared)
        self.client = Client(ask=partial(self.ask, None), notify=self.announce, is_shared=is_shared, user=user)
        """The host, if it speaks the older era."""
        self.user, self.is_initialized = user, False
        self._modern_clients: dict[str, Client] = {}
        self._suspended = SuspendedRequests(tasks, self.redact)

    @abstractmethod
    async def handle(self, method: str, params: Json, caller: Caller) -> Json:
        """Answer a request. Raises GuardError."""

    @abstractmethod
    def notified(self, method: str, params: Json, caller: Caller) -> None: ...

    @abstractmethod
    def redact(self, params: Json) -> Json:
        """A notification or a question, as the host may see it."""

    @abstractmethod
    async def screen_error(self, error: ProtocolError) -> ProtocolError:
        """An error, as the host may see it."""

    @abstractmethod
    def release(self, client: Client) -> None:
        """End what is kept for a client."""

    @abstractmethod
    async def stream(self, caller: Caller) -> None:
        """An HTTP host's standing stream stays open for as long as this runs. Raises ProtocolError."""

    @property
    def is_suspended(self) -> bool:
        """Whether a modern host has a question to answer."""
        return bool(self._suspended)

    def relayable(self, capabilities: Json, *, is_modern: bool) -> Json:
        """Those of a host's capabilities that servers are told of."""
        names = messages.SERVER_REQUESTS.values()
        return {name: capabilities[name] for name in names if isinstance(capabilities.get(name), dict)}

    def announce(self, method: str, params: Json) -> None:
        """Send a notification that belongs to no request."""
        if method != LOG_MESSAGE or _is_loud_enough(params, self.client.log_level or "debug"):
            self.dispatcher.notify(method, self.redact(params))

    def close(self) -> None:
        self.dispatcher.close("the host has left")
        self._suspended.close()
        for client in (self.client, *self._modern_clients.values()):
            self.release(client)

    async def wait_closed(self) -> None:  # noqa: B027 - most sessions have nothing to wait for
        """After `close`, until a server has been told."""

    def caller_of(self, request: Request) -> Caller:
        meta = meta_of(request.params)
        passed_on = {key: value for key, value in meta.items() if key not in messages.ONE_HOP_META}
        if messages.VERSION_KEY in meta:
            client, ask = self._modern_client(as_object(meta.get(messages.CAPABILITIES_KEY))), None
            client.name = _name_in(meta.get(messages.CLIENT_KEY))
            level = meta[messages.LOG_LEVEL_KEY] if meta.get(messages.LOG_LEVEL_KEY) in LOG_LEVELS else None
        else:
            client, ask, level = self.client, partial(self.ask, request.via), self.client.log_level or "debug"
        return Caller(client, passed_on, ask, partial(self._notify, request, level), level, not ask, request.via)

    def _measured(self, request: Request) -> Awaitable[Json]:
        if telemetry.current is None:
            return self._answer(request)
        tool = request.params.get("name") if request.method == "tools/call" else None
        meta = {**(request.via.headers if request.via else {}), **meta_of(request.params)}
        work = partial(self._answer, request)
        return telemetry.current.measure("server", request.method, tool if isinstance(tool, str) else None, meta, work)

    async def _answer(self, request: Request) -> Json:
        method, params = request.method, request.params
        if method == "initialize" and not (self.is_initialized or self.client.is_shared):
            self.is_initialized = True
            self.client.capabilities = self.relayable(as_object(params.get("capabilities")), is_modern=False)
            self.client.name = _name_in(params.get("clientInfo"))
            self.client.version = messages.negotiated(params.get("protocolVersion"))
        caller = self.caller_of(request)
        try:
            if not caller.is_modern:
                return await self.handle(method, params, caller)
            result = await self._suspended.serve(method, params, caller, partial(self.handle, method, params))
            return messages.to_modern(method, _under_own_id(result, request))
        except ProtocolError as error:
            raise await self.screen_error(error) from None
        except GuardError as error:
            raise await self.screen_error(ProtocolError(INTERNAL_ERROR, str(error))) from None

    def _hear(self, method: str, params: Json, via: Via) -> None:
        self.notified(method, params, self.caller_of(Request("", method, params, via)))

    async def ask(self, via: Via, method: str, params: Json) -> Json:
        return await self.dispatcher.request(method, self.redact(params), via)

    def _notify(self, request: Request, log_level: str | None, method: str, params: Json) -> None:
        """A notification that belongs to a request, under the names that the host knows the request by."""
        params = _under_own_id(self.redact(params), request)
        if method == PROGRESS:
            if (token := meta_of(request.params).get("progressToken")) is None:
                return
            params = {**params, "progressToken": token}
        if method != LOG_MESSAGE or (log_level and _is_loud_enough(params, log_level)):
            self.dispatcher.notify(method, params, request.via)

    def _modern_client(self, declared: Json) -> Client:
        """Without sessions, requests that declare the same capabilities share their connections."""
        capabilities = self.relayable(declared, is_modern=True)
        key = jsontext.dumps(capabilities, sort_keys=True) if capabilities else ""
        client = self._modern_clients.pop(key, None) or replace(
            self.client, capabilities=capabilities, ask=None, log_level=None
        )
        self._modern_clients[key] = client
        if len(self._modern_clients) > _MOST_MODERN_CLIENTS:
            self.release(self._modern_clients.pop(next(iter(self._modern_clients))))
        return client


def _name_in(info: object) -> str:
    return str(as_object(info).get("name") or "")


def _under_own_id(message: Json, request: Request) -> Json:
    return with_meta(message, {SUBSCRIPTION_KEY: request.id}) if SUBSCRIPTION_KEY in meta_of(message) else message


def _is_loud_enough(params: Json, threshold: str) -> bool:
    return params.get("level") not in LOG_LEVELS[: LOG_LEVELS.index(threshold)]
