"""Where a gateway that users share works on their results, so that one user's large result delays nobody else."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from mcp_guard.concurrency import off_the_loop, size_of
from mcp_guard.core.model import Json
from mcp_guard.protocol.messages import MAX_MESSAGE_BYTES
from mcp_guard.query.reader import Reader
from mcp_guard.query.worker import SMALL_JOB, OverLimitError

log = logging.getLogger(__name__)

_Value = TypeVar("_Value")
_MOST_IN_A_THREAD = 100_000
"""On more characters, a single call of a parser or a regular expression holds the interpreter for too long."""


@dataclass(frozen=True)
class _Job:
    work: Callable[[], Any]
    size: int

    def run(self, on_query: Callable[[], None]) -> Any:
        return self.work()


class SharedCompute:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def __call__(self, user: str, result: Json, work: Callable[[], _Value]) -> _Value:
        """`work` has no side effects, and can be pickled."""
        if (size := size_of(result, SMALL_JOB)) > _MOST_IN_A_THREAD:
            try:
                value: _Value = await self._reader.run(
                    _Job(work, size if size <= SMALL_JOB else MAX_MESSAGE_BYTES), user
                )
                return value
            except OverLimitError:
                raise
            except Exception as error:  # it may be the worker's alone, such as a result too deep to pickle
                log.debug("A worker failed with %s, so a thread does its job", type(error).__name__)
        async with self._turns.setdefault(user, asyncio.Lock()):
            return await off_the_loop(result, work)
