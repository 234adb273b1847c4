"""The one JSON-RPC dispatcher. It matches replies to requests, runs a task for each request, and carries cancels."""

from __future__ import annotations

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json
from mcp_guard.protocol.errors import (
    INTERNAL_ERROR,
    PARSE_ERROR,
    ConnectionLostError,
    NotRunError,
    OutcomeUnknownError,
    ProtocolError,
)
from mcp_guard.protocol.messages import CANCELLED

log = logging.getLogger(__name__)

_ERROR_CHARACTERS = 4096

Via = Any
"""The HTTP exchange that a message belongs to, or None. The dispatcher only hands it on."""


class Transport(Protocol):
    dispatcher: Dispatcher
    """Where the transport delivers what arrives. The dispatcher sets it."""

    def send(self, message: Json, via: Via) -> None:
        """Never waits, so messages keep their order. Raises ValueError for a message that cannot be written."""


class Request(NamedTuple):
    id: int | str
    method: str
    params: Json
    via: Via


@dataclass(frozen=True)
class Unreadable:
    """A message that cannot be used. Its id is None in an error from a peer that could not read a request."""

    id: int | str | None
    is_request: bool
    reason: str


class Dispatcher:
    """`is_shared`: several clients send requests with the same ids, so each can cancel only by hanging up."""

    def __init__(
        self,
        transport: Transport,
        on_request: Callable[[Request], Awaitable[Json]],
        on_notification: Callable[[str, Json, Via], None],
        *,
        is_shared: bool = False,
    ) -> None:
        transport.dispatcher = self
        self.closed = asyncio.Event()
        self.answering: dict[asyncio.Task[None], int | str] = {}
        """The other side's requests in flight, with their ids."""
        self._send, self._on_request, self._on_notification = transport.send, on_request, on_notification
        self._is_shared = is_shared
        self._ids = itertools.count(1)
        self._pending: dict[str, tuple[asyncio.Future[Json], Via]] = {}
        self._close_reason = ""
        self._loop = asyncio.get_running_loop()

    async def request(self, method: str, params: Json, via: Via = None) -> Json:
        """Send a request once. If the wait is cancelled, the other side is told. Raises RequestError."""
        if self._close_reason:
            raise NotRunError(self._close_reason)
        number, reply = next(self._ids), self._loop.create_future()
        try:
            self._send({"jsonrpc": "2.0", "id": number, "method": method} | ({"params": params} if params else {}), via)
        except ValueError as error:
            raise NotRunError(f"the request is {error}") from None
        self._pending[str(number)] = reply, via
        try:
            result: Json = await reply
            return result
        except asyncio.CancelledError:
            if reply.cancelled() and method != "initialize":
                self.notify(CANCELLED, {"requestId": number}, via)
            raise
        finally:
            del self._pending[str(number)]

    def notify(self, method: str, params: Json, via: Via = None) -> None:
        if not self._close_reason:
            with suppress(ValueError):
                self._send({"jsonrpc": "2.0", "method": method} | ({"params": params} if params else {}), via)

    def via_of(self, request_id: object) -> Via:
        """What one of our own requests in flight was sent with."""
        return self._pending.get(str(request_id), (None, None))[1]

    def receive(self, message: Json | Unreadable, via: Via = None) -> asyncio.Task[None] | None:
        """Act on a message that `checked` has passed. For a request, returns the task that answers it."""
        if isinstance(message, Unreadable):
            self._refuse(message, via)
        elif "method" not in message:
            self._settle(
                message["id"], message["result"] if "result" in message else ProtocolError.of(message["error"])
            )
        elif "id" in message:
            request = Request(message["id"], message["method"], message.get("params") or {}, via)
            task = self._loop.create_task(self._answer(request))
            self.answering[task] = request.id
            task.add_done_callback(self.answering.pop)
            return task
        elif message["method"] == CANCELLED:
            self._cancel((message.get("params") or {}).get("requestId"))
        else:
            try:
                self._on_notification(message["method"], message.get("params") or {}, via)
            except Exception as error:
                log.warning("Dropped a notification after %s", type(error).__name__)
        return None

    def fail(self, request_id: object, error: GuardError) -> None:
        """The transport could not carry one request, or its reply."""
        self._settle(request_id, error)

    def abandon(self, via: Via, error: GuardError) -> None:
        """Stop waiting for the requests that were sent with `via`, and tell the other side."""
        for request_id, (reply, own) in list(self._pending.items()):
            if own is via and not reply.done():
                self.notify(CANCELLED, {"requestId": int(request_id)}, via)
                reply.set_exception(error)

    def close(self, reason: str) -> None:
        """The other side is gone. The reason is a clause about it, such as "it exited with code 1"."""
        if not self._close_reason:
            self._close_reason = reason
            for request_id in self._pending:
                self._settle(request_id, ConnectionLostError(reason))
            for task in self.answering:
                task.cancel()
            self.closed.set()

    async def drain(self, seconds: float) -> None:
        """Wait a while for the other side's requests to be answered."""
        if self.answering:
            await asyncio.wait(list(self.answering), timeout=seconds)

    async def _answer(self, request: Request) -> None:
        reply: Json = {"jsonrpc": "2.0", "id": request.id}
        try:
            self._send(reply | {"result": await self._on_request(request)}, request.via)
            return
        except ProtocolError as error:
            failure = error
        except GuardError as error:
            failure = ProtocolError(INTERNAL_ERROR, str(error))
        except Exception as error:
            # The type only: the message may quote a result or a credential.
            log.error("A request failed with %s", type(error).__name__)
            failure = ProtocolError(INTERNAL_ERROR, f"mcp-guard met {type(error).__name__}. The request may have run.")
        self._send(reply | {"error": failure.as_json()}, request.via)

    def _settle(self, request_id: object, outcome: Json | GuardError) -> None:
        reply, _ = self._pending.get(str(request_id), (None, None))
        if reply is None or reply.done():
            return
        if isinstance(outcome, GuardError):
            reply.set_exception(outcome)
        else:
            reply.set_result(outcome)

    def _cancel(self, request_id: object) -> None:
        for task, own in () if self._is_shared else self.answering.items():
            if own == request_id:
                task.cancel()

    def _refuse(self, message: Unreadable, via: Via) -> None:
        said = f"mcp-guard received {message.reason}"
        if message.is_request:
            self._send({"jsonrpc": "2.0", "id": message.id, "error": {"code": PARSE_ERROR, "message": said}}, via)
        elif message.id is not None:
            self._settle(message.id, OutcomeUnknownError(said))
        elif len(self._pending) == 1:  # an error that names no request can only be about the one in flight
            self._settle(next(iter(self._pending)), OutcomeUnknownError(said))


def checked(parsed: object) -> Iterator[Json | Unreadable]:
    """The messages in a parsed line or body. Other JSON, such as a server's log line, gives none."""
    for message in parsed if isinstance(parsed, list) else [parsed]:
        if not isinstance(message, dict):
            continue
        if is_message(message):
            yield message
        elif "jsonrpc" in message:
            number = message["id"] if _is_id(message.get("id")) else None
            if "error" in message and "method" not in message:
                yield Unreadable(number, False, f"the error {jsontext.dumps(message['error'])[:_ERROR_CHARACTERS]}")
            elif number is not None:
                yield Unreadable(number, "method" in message, "a message that is not valid JSON-RPC")


def is_message(message: Json) -> bool:
    if "method" in message:
        params = message.get("params")
        is_call = isinstance(message["method"], str) and (params is None or isinstance(params, dict))
        return is_call and _is_id(message.get("id", 0))
    if isinstance(message.get("result"), dict):
        return _is_id(message.get("id"))
    match message:
        case {"id": number, "error": {"code": int(), "message": str()}}:
            message.pop("result", None)  # some servers send a null one beside the error
            return _is_id(number)
    return False


def _is_id(value: object) -> bool:
    return type(value) in (int, str)
