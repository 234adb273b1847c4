"""Carries what a server says by itself (progress, logs, questions) to the host that it is meant for."""

from __future__ import annotations

import asyncio
import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anyio

from mcp_guard.core.model import Json
from mcp_guard.protocol.callers import Ask, Caller, Client
from mcp_guard.protocol.errors import OutcomeUnknownError
from mcp_guard.protocol.messages import (
    INTERNAL_ERROR,
    QUESTIONS,
    SUBSCRIPTION_KEY,
    ProtocolError,
    unsupported_question,
    without_meta,
)

PROGRESS = "notifications/progress"
LOG_MESSAGE = "notifications/message"
RESOURCE_UPDATED = "notifications/resources/updated"

_ROOTS = "roots/list"
_ROOTS_WAIT_SECONDS = 2.0
_ROOTS_SETTLE_SECONDS = 0.05
_LINGER_SECONDS = 10.0
"""How long a server may still speak for a call that it was told to stop."""


class Exchange:
    """A request in flight, and its clock."""

    def __init__(self, caller: Caller, token: int, seconds: float) -> None:
        self.caller, self.token, self.seconds = caller, token, seconds
        self.clock = anyio.CancelScope(deadline=anyio.current_time() + seconds)
        self.questions = 0
        self._in_order = asyncio.Lock()

    def wind(self) -> None:
        self.clock.deadline = math.inf if self.questions else anyio.current_time() + self.seconds

    async def notify(self, method: str, params: Json) -> None:
        async with self._in_order:
            await self.caller.notify(method, params)

    async def drain(self) -> None:
        """Wait for the notifications that arrived before the result."""
        async with self._in_order:
            pass


class Relay:
    """For one client's connection to one server."""

    def __init__(self, client: Client, on_list_changed: Callable[[str], None]) -> None:
        self.client = client
        self.subscriptions: dict[str, str] = {}
        """The URI that the host knows, by the server's own."""
        self.has_asked = False
        self.missed_roots = False
        self._on_list_changed = on_list_changed
        self._exchanges: dict[object, Exchange] = {}
        self._lingers_until = -math.inf
        self._tokens = itertools.count(1)
        self._roots_answered: anyio.Event | None = None

    @contextmanager
    def exchange(self, caller: Caller, seconds: float = math.inf) -> Iterator[Exchange]:
        exchange = Exchange(caller, next(self._tokens), seconds)
        self._exchanges[exchange.token] = exchange
        try:
            yield exchange
        except (anyio.get_cancelled_exc_class(), OutcomeUnknownError):
            self._lingers_until = anyio.current_time() + _LINGER_SECONDS
            raise
        finally:
            del self._exchanges[exchange.token]

    async def quiet(self) -> None:
        """Wait until nothing that the server says can belong to an earlier call."""
        while self._exchanges or anyio.current_time() < self._lingers_until:
            await anyio.sleep(0.02)

    async def question(self, method: str, params: Json, asker: Exchange | None = None) -> Json:
        """Before the modern era a question does not name its call, so the clocks of all stop until it is answered."""
        if method == "ping":
            return {}
        if QUESTIONS.get(method) not in self.client.capabilities:
            raise unsupported_question(method)
        waiting = [asker] if asker else list(self._exchanges.values())
        if method == _ROOTS and not asker:
            return await self._roots(waiting, params)
        self.has_asked = True
        return await self._ask(waiting, method, params, asker)

    async def notification(self, method: str, params: Json) -> None:
        params = without_meta(params, SUBSCRIPTION_KEY)
        if method == PROGRESS:
            token = params.get("progressToken")
            if isinstance(token, int) and (exchange := self._exchanges.get(token)):
                exchange.wind()
                await exchange.notify(method, params)
        elif method.endswith("/list_changed"):
            self._on_list_changed(method)
        elif method == RESOURCE_UPDATED:
            uri = str(params.get("uri"))
            await self.client.notify(method, {**params, "uri": self.subscriptions.get(uri, uri)})
        elif method not in ("notifications/cancelled", "notifications/subscriptions/acknowledged"):
            exchange = self._owner(list(self._exchanges.values()))
            await (exchange or self.client).notify(method, params)

    @property
    def awaits_roots(self) -> bool:
        return self.missed_roots or self._roots_answered is not None

    def expect_roots(self) -> None:
        self.missed_roots, self._roots_answered = False, anyio.Event()

    async def roots_settled(self) -> None:
        """A server that is started for a call would get the call before the roots that let it serve the call."""
        if answered := self._roots_answered:
            with anyio.move_on_after(_ROOTS_WAIT_SECONDS):
                await answered.wait()
            await anyio.sleep(_ROOTS_SETTLE_SECONDS)
            self._roots_answered = None

    async def _roots(self, waiting: list[Exchange], params: Json) -> Json:
        answered = self._roots_answered = self._roots_answered or anyio.Event()
        self.missed_roots = not (waiting or self.client.ask)
        try:
            return await self._ask(waiting, _ROOTS, params)
        finally:
            answered.set()

    async def _ask(self, waiting: list[Exchange], method: str, params: Json, asker: Exchange | None = None) -> Json:
        owner = asker or self._owner(waiting)
        ask: Ask | None = owner.caller.ask if owner else self.client.ask
        if ask is None:
            raise ProtocolError(INTERNAL_ERROR, "mcp-guard cannot tell whom to ask. Repeat the call.")
        _count_question(waiting, 1)
        try:
            return await ask(method, params)
        finally:
            _count_question(waiting, -1)

    def _owner(self, exchanges: list[Exchange]) -> Exchange | None:
        """Any request of one host leads to that host. In a crowd, a guess could lead to a stranger."""
        if self.client.is_crowd and (len(exchanges) > 1 or anyio.current_time() < self._lingers_until):
            return None
        return exchanges[-1] if exchanges else None


def _count_question(exchanges: list[Exchange], change: int) -> None:
    for exchange in exchanges:
        exchange.questions += change
        exchange.wind()
