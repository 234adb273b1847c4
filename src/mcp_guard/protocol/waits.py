"""Hangs up on cancelled requests. An older server need never answer one, and the SDK would keep its connection open."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import anyio
import httpx2

_Value = TypeVar("_Value")


class Wait:
    """The wait for one request's answer, which another task may end."""

    def __init__(self) -> None:
        self._ended = False
        self._scope = anyio.CancelScope()

    def end(self) -> None:
        self._ended = True
        self._scope.cancel()

    async def on(self, step: Callable[[], Awaitable[_Value]]) -> _Value:
        if not self._ended:
            with anyio.CancelScope() as self._scope:
                return await step()
        raise httpx2.ReadError("the request was cancelled")


class Awaited(httpx2.AsyncByteStream):
    """A response's body, which breaks off when its wait ends."""

    def __init__(self, stream: Any, wait: Wait) -> None:
        self._stream, self._wait = stream, wait

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self._stream)
        while (chunk := await self._wait.on(lambda: anext(chunks, None))) is not None:
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
