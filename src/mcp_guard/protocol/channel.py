"""Plain JSON messages as the pair of streams that the SDK's dispatcher runs on.

The SDK's own stdio transports cannot carry a lone surrogate, and respell numbers.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Self

import anyio
import pydantic_core
from mcp.shared.message import SessionMessage
from mcp_types import ErrorData, JSONRPCError, JSONRPCMessage, JSONRPCNotification, JSONRPCRequest, JSONRPCResponse

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.protocol.framing import Unreadable
from mcp_guard.protocol.messages import PARSE_ERROR


class Channel:
    """Serves as both the read stream and the write stream. Closing it ends the reading only."""

    def __init__(self, write: Callable[[Json], Awaitable[None]]) -> None:
        self._write = write
        self._unanswered: set[object] = set()
        self._inbox: asyncio.Queue[Json | Unreadable | None] = asyncio.Queue()

    def deliver(self, message: Json | Unreadable | None) -> None:
        """Hand over a message that arrived, or None at the end of input."""
        self._inbox.put_nowait(message)

    async def receive(self) -> SessionMessage:
        while (message := await self._inbox.get()) is not None:
            if isinstance(message, Unreadable):
                failure = self._failure(message)
                if message.is_request:
                    await self._write(failure)
                    continue
                message = failure
            if "method" not in message:
                self._unanswered.discard(message["id"])
            return SessionMessage(_typed(message))
        self.deliver(None)
        raise anyio.EndOfStream

    async def send(self, item: SessionMessage, /) -> None:
        message = _plain(item.message)
        if "method" in message and "id" in message:
            self._unanswered.add(message["id"])
        elif message.get("method") == "notifications/cancelled":
            self._unanswered.discard(message["params"]["requestId"])
        await self._write(message)

    async def aclose(self) -> None:
        self.deliver(None)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _failure(self, unreadable: Unreadable) -> Json:
        """An error that names no request can only be about the one in flight, if there is just one."""
        is_anonymous = unreadable.id is None and len(self._unanswered) == 1
        error = {"code": PARSE_ERROR, "message": f"mcp-guard received {unreadable.reason}"}
        return {"jsonrpc": "2.0", "id": next(iter(self._unanswered)) if is_anonymous else unreadable.id, "error": error}


def for_http(value: Json) -> Json:
    """A copy that the SDK's HTTP transports can write. Raises ValueError for one that they would choke on."""
    plain = jsontext.plain(value)
    try:
        json.dumps(plain, allow_nan=False)
        pydantic_core.to_json([[[[plain]]]])  # the lists stand for the envelope
    except ValueError:
        raise ValueError("HTTP cannot carry a lone surrogate, a number this large, or over 250 levels") from None
    return plain


def _typed(message: Json) -> JSONRPCMessage:
    """The framer has checked the shape."""
    if isinstance(method := message.get("method"), str):
        if "id" in message:
            return JSONRPCRequest(jsonrpc="2.0", id=message["id"], method=method, params=message.get("params"))
        return JSONRPCNotification(jsonrpc="2.0", method=method, params=message.get("params"))
    if isinstance(message.get("result"), dict):
        return JSONRPCResponse(jsonrpc="2.0", id=message["id"], result=message["result"])
    code, text, data = map(message["error"].get, ("code", "message", "data"))
    return JSONRPCError(
        jsonrpc="2.0", id=message["id"], error=ErrorData.model_construct(code=code, message=text, data=data)
    )


def _plain(message: JSONRPCMessage) -> Json:
    members = {name: value for name, value in vars(message).items() if value is not None or name == "id"}
    if isinstance(message, JSONRPCError):
        members["error"] = {name: value for name, value in vars(message.error).items() if value is not None}
    return members
