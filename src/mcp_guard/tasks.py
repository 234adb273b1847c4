"""Work that outlives the request that began it."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

import anyio

log = logging.getLogger(__name__)


class Tasks:
    """Unlike a task group, one task's failure harms no other, and any task may close it."""

    def __init__(self) -> None:
        self._running: dict[asyncio.Task[None], anyio.CancelScope] = {}
        self._closed = False
        self._clean_ups: list[Callable[[], None]] = []

    def spawn(self, work: Coroutine[Any, Any, object]) -> anyio.CancelScope:
        """Start the work. Cancelling the returned scope stops it, and lets its shielded clean-up finish."""
        scope = anyio.CancelScope()
        task = asyncio.create_task(self._run(work, scope))
        self._running[task] = scope
        task.add_done_callback(self._running.pop)
        if self._closed:
            scope.cancel()
        return scope

    def at_close(self, clean_up: Callable[[], None]) -> None:
        """For work that runs outside the loop."""
        self._clean_ups.append(clean_up)

    async def aclose(self) -> None:
        self._closed = True
        while self._clean_ups:
            self._clean_ups.pop()()
        for scope in self._running.values():
            scope.cancel()
        with anyio.CancelScope(shield=True):
            while self._running:
                await asyncio.wait(list(self._running))

    @staticmethod
    async def _run(work: Coroutine[Any, Any, object], scope: anyio.CancelScope) -> None:
        try:
            with scope:
                await work
        except Exception as error:
            # The type only: the message may quote a result or a credential.
            log.warning("%s failed with %s", getattr(work, "__qualname__", "A task"), type(error).__name__)
