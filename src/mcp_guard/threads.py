"""Keeps work on a large result from holding up the calls beside it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from mcp_guard.core.model import Json

_Value = TypeVar("_Value")
_LIGHT_CHARACTERS = 2000
# More threads would not be quicker, and each holds a parsed result.
_THREADS = ThreadPoolExecutor(max_workers=3)


async def off_the_loop(result: Json, work: Callable[[], _Value]) -> _Value:
    return work() if _is_light(result) else await asyncio.get_running_loop().run_in_executor(_THREADS, work)


def _is_light(result: Json) -> bool:
    """Whether the work on it takes less time than the way to a thread and back."""
    allowance = _LIGHT_CHARACTERS
    waiting: list[object] = [result]
    while waiting:
        value = waiting.pop()
        allowance -= len(value) if isinstance(value, str | list | dict) else 1
        if allowance < 0:
            return False
        if isinstance(value, dict | list):
            waiting.extend(value.values() if isinstance(value, dict) else value)
    return True
