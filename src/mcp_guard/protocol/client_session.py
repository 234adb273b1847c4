"""The gateway's side of a session with a server: it sends hosts' requests, and routes back what the server says."""

from __future__ import annotations

import asyncio
import math
import time
from dataclasses import dataclass

from mcp_guard.core.model import Json, as_object
from mcp_guard.protocol import messages
from mcp_guard.protocol.callers import Caller, Client
from mcp_guard.protocol.errors import INTERNAL_ERROR, NotRunError, OutcomeUnknownError, ProtocolError, RequestError
from mcp_guard.protocol.jsonrpc import Dispatcher, Request, Transport

_MOST_ROUNDS = 50
_IDLE_ROUND_SECONDS = 0.2
_LINGER_SECONDS = 10.0
"""How long a server may still speak for a call that it was told to stop."""


@dataclass(eq=False, slots=True)
class Exchange:
    """A host's request in flight. Progress restarts its clock, and a question to the user stops it."""

    caller: Caller
    token: object = None
    seconds: float | None = None
    schema: Json | None = None
    """The input schema, if a tool is called."""
    deadline: float = math.inf
    questions: int = 0


class ClientSession:
    """By itself it passes every message on as it is, as a proxy needs. What belongs to no request goes to `client`."""

    def __init__(self, transport: Transport, client: Client, exchanges: list[Exchange] | None = None) -> None:
        self.dispatcher = Dispatcher(transport, self._answer, self.hear)
        self.client = client
        self.asks_without_call_id = False
        """Whether the server has put a question that did not name its call."""
        self._exchanges = [] if exchanges is None else exchanges
        self._lingers_until = -math.inf
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf

    async def request(self, method: str, params: Json, exchange: Exchange) -> Json:
        """Send a host's request once, and answer the server's questions about it. Raises RequestError."""
        self._exchanges.append(exchange)
        self._restart_clock(exchange)
        try:
            result = await self.send(method, params, exchange)
            return await self._continued(method, params, result, exchange) if "resultType" in result else result
        except (asyncio.CancelledError, OutcomeUnknownError):
            self._lingers_until = time.monotonic() + _LINGER_SECONDS
            raise
        finally:
            self._exchanges.remove(exchange)

    async def send(self, method: str, params: Json, exchange: Exchange | None = None) -> Json:
        """One round trip."""
        return await self.dispatcher.request(method, params, exchange)

    async def _continued(self, method: str, params: Json, result: Json, exchange: Exchange) -> Json:
        """A modern server asks by suspending a request. Answering continues that request: it is not a second run."""
        for _ in range(_MOST_ROUNDS):
            if result.get("resultType") != "input_required" or method not in messages.SUSPENDABLE:
                return result
            continuation = await self._continuation(result, exchange)
            try:
                result = await self.send(method, params | continuation, exchange)
            except NotRunError as error:
                raise OutcomeUnknownError(f"the call had begun, and could not be continued: {error}") from None
        raise OutcomeUnknownError(f"it still wanted input after {_MOST_ROUNDS} rounds")

    async def quiet(self) -> None:
        """Wait until nothing that the server says can belong to an earlier call."""
        while self._exchanges or time.monotonic() < self._lingers_until:
            await asyncio.sleep(0.02)

    async def ask(self, method: str, params: Json, exchange: Exchange | None) -> Json:
        """Put a server's question to the host. If it does not name its call, the clocks of all calls stop."""
        waiting = [exchange] if exchange else list(self._exchanges)
        owner = exchange or self._likely_owner()
        if (ask := owner.caller.ask if owner else self.client.ask) is None:
            raise ProtocolError(INTERNAL_ERROR, "mcp-guard cannot tell whom to ask. Repeat the call.")
        self._count_question(waiting, 1)
        try:
            return await ask(method, params)
        finally:
            self._count_question(waiting, -1)

    def hear(self, method: str, params: Json, exchange: Exchange | None) -> None:
        if method == messages.PROGRESS:
            exchange = exchange or self.exchange_of(params.get("progressToken"))
            if exchange:
                self._restart_clock(exchange)
        elif not exchange and messages.SUBSCRIPTION_KEY in (meta := messages.meta_of(params)):
            exchange = self.dispatcher.via_of(meta[messages.SUBSCRIPTION_KEY])
        else:
            exchange = exchange or self._likely_owner()
        (exchange.caller if exchange else self.client).notify(method, params)

    def exchange_of(self, token: object) -> Exchange | None:
        return next((each for each in self._exchanges if each.token is not None and each.token == token), None)

    async def _answer(self, request: Request) -> Json:
        self.asks_without_call_id |= not request.via and request.method not in ("ping", "roots/list")
        return await self.ask(request.method, request.params, request.via)

    async def _continuation(self, result: Json, exchange: Exchange) -> Json:
        continuation = {key: value for key, value in result.items() if key == "requestState"}
        if questions := as_object(result.get("inputRequests")):
            answers = {}
            for key, question in questions.items():
                method, params = as_object(question).get("method"), as_object(question).get("params")
                try:
                    answers[key] = await self.ask(str(method), as_object(params), exchange)
                except RequestError as error:
                    cause = f"it suspended the call for a question that got no answer: {error}"
                    raise OutcomeUnknownError(cause) from None
            return continuation | {"inputResponses": answers}
        if not continuation:
            raise OutcomeUnknownError("it suspended the call, and gave nothing to continue it with")
        await asyncio.sleep(_IDLE_ROUND_SECONDS)
        return continuation

    def _likely_owner(self) -> Exchange | None:
        """Any request of one host leads to that host. On a shared connection, a guess could lead to another."""
        is_doubtful = len(self._exchanges) > 1 or time.monotonic() < self._lingers_until
        if self.client.spans_users or (self.client.is_shared and is_doubtful):
            return None
        return self._exchanges[-1] if self._exchanges else None

    def _count_question(self, exchanges: list[Exchange], change: int) -> None:
        for exchange in exchanges:
            exchange.questions += change
            self._restart_clock(exchange)

    def _restart_clock(self, exchange: Exchange) -> None:
        """All requests share one timer, since most end long before it is due."""
        exchange.deadline = (
            time.monotonic() + exchange.seconds if exchange.seconds and not exchange.questions else math.inf
        )
        if exchange.deadline < self._timer_due:
            self._set_timer(exchange.deadline)

    def _set_timer(self, due: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_due = None, due
        if due < math.inf:
            self._timer = asyncio.get_running_loop().call_later(max(due - time.monotonic(), 0.01), self._give_up_late)

    def _give_up_late(self) -> None:
        for exchange in self._exchanges:
            if exchange.deadline <= time.monotonic():
                cause = f"it gave no answer in {exchange.seconds:g} s (timeouts.call), and was told to stop"
                self.dispatcher.abandon(exchange, OutcomeUnknownError(cause))
        self._set_timer(min((exchange.deadline for exchange in self._exchanges), default=math.inf))
