"""Background tasks, and threads that keep work on a large result from holding up the calls beside it."""

from __future__ import annotations

import asyncio
import logging
import os
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import anyio

from mcp_guard.core.model import Json

log = logging.getLogger(__name__)

_Value = TypeVar("_Value")
_LIGHT_CHARACTERS = 2000
"""The work on this many takes less time than the way to a thread and back."""
_ITEM_CHARACTERS = 10
# More threads would not be quicker, and each holds a parsed result.
_THREADS = ThreadPoolExecutor(max_workers=3)


class Spawned:
    """Background work. Its cancel scope is made in its own task: with sniffio, anyio fails in a loop callback."""

    def __init__(self) -> None:
        self._scope: anyio.CancelScope | None = None
        self._is_cancelled = False

    def cancel(self) -> None:
        """Stop the work, and let its shielded clean-up finish."""
        self._is_cancelled = True
        if self._scope:
            self._scope.cancel()

    async def run(self, work: Coroutine[Any, Any, object]) -> None:
        try:
            with anyio.CancelScope() as self._scope:
                if self._is_cancelled:
                    self.cancel()
                await work
        except Exception as error:
            # The type only: the message may quote a result or a credential.
            log.warning("%s failed with %s", getattr(work, "__qualname__", "A task"), type(error).__name__)


class Tasks:
    """Unlike a task group, one task's failure harms no other, and any task may close it."""

    def __init__(self) -> None:
        self._running: dict[asyncio.Task[None], Spawned] = {}
        self._closed = False
        self._clean_ups: list[Callable[[], None]] = []

    def spawn(self, work: Coroutine[Any, Any, object]) -> Spawned:
        spawned = Spawned()
        task = asyncio.create_task(spawned.run(work))
        self._running[task] = spawned
        task.add_done_callback(self._running.pop)
        if self._closed:
            spawned.cancel()
        return spawned

    def at_close(self, clean_up: Callable[[], None]) -> None:
        """For work that runs outside the loop."""
        self._clean_ups.append(clean_up)

    async def aclose(self) -> None:
        self._closed = True
        while self._clean_ups:
            self._clean_ups.pop()()
        for spawned in self._running.values():
            spawned.cancel()
        with anyio.CancelScope(shield=True):
            while self._running:
                await asyncio.wait(list(self._running))


def lower_priority(pid: int | None, niceness: int) -> None:
    """So that a worker's computing does not delay the gateway's other callers."""
    if pid and sys.platform != "win32":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, pid, niceness)


async def off_the_loop(result: Json, work: Callable[[], _Value]) -> _Value:
    if size_of(result, _LIGHT_CHARACTERS) <= _LIGHT_CHARACTERS:
        return work()
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work)


def size_of(result: Json, most: int) -> int:
    """About how many characters it has as JSON. The count stops once it has passed `most`."""
    size = 0
    waiting: list[object] = [result]
    while waiting and size <= most:
        if isinstance(value := waiting.pop(), str):
            size += len(value)
        elif isinstance(value, dict | list) and (size := size + _ITEM_CHARACTERS * len(value)) <= most:
            waiting.extend(value.values() if isinstance(value, dict) else value)
    return size
