"""The sandbox: pydantic-monty's worker processes, which have no files, network or environment."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from importlib.resources import files
from typing import Any

import pydantic_monty as monty

from mcp_guard.concurrency import lower_priority
from mcp_guard.config.model import Scripts
from mcp_guard.core.model import GuardError
from mcp_guard.scripts.source import Source, advice_on

HostFunction = Callable[..., Awaitable[Any]]
"""It raises ScriptError to end the script, and RuntimeError or ValueError for the script to catch."""

_PRELUDE = files(__package__).joinpath("prelude.monty").read_text("utf-8")
_MOST_WORKERS = 32
_IDLE_SECONDS = 60
_MOST_PRINTED = 16_000_000


class ScriptError(GuardError):
    """Ends a script. No `except` in it can catch this."""

    def __init__(self, message: str, place: str = "") -> None:
        super().__init__(message)
        self.place = place


class Printed:
    def __init__(self) -> None:
        self.parts: list[str] = []
        self.size = 0

    def __call__(self, stream: str, text: str) -> None:
        self.parts.append(text)
        self.size += len(text)
        if self.size > _MOST_PRINTED:
            raise ScriptError(f"it printed over {_MOST_PRINTED:,} characters")


class Sandbox:
    """Workers start with the first script, and end a minute after the last."""

    def __init__(self, niceness: int) -> None:
        self._niceness = niceness
        self._pool: monty.AsyncMonty | None = None
        self._stack, self._changing = AsyncExitStack(), asyncio.Lock()
        self._running = 0
        self._closing: asyncio.Task[None] | None = None

    async def run(
        self, source: Source, functions: Mapping[str, HostFunction], limits: Scripts, printed: Printed
    ) -> Any:
        """The value of the script's last expression. Raises ScriptError."""
        self._running += 1
        try:
            async with (await self._started()).checkout(
                limits=_limits(limits), assert_message_annotations=False
            ) as session:
                lower_priority(session.worker_pid, self._niceness)
                await session.feed_run(_PRELUDE)
                step = await session.feed_start(source.code, print_callback=printed)
                while not isinstance(step, monty.MontyComplete):
                    step = await _answer(step, functions)
                return step.output
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            raise _explained(error, source) from None
        except monty.MontyCrashedError as error:
            cause = (
                "it ran past scripts.max_seconds"
                if error.timed_out
                else "the sandbox crashed, perhaps for want of memory"
            )
            raise ScriptError(cause) from None
        except (monty.MontyError, OSError, UnicodeError) as error:
            raise ScriptError(f"the sandbox failed: {error}") from None
        finally:
            self._running -= 1
            if self._closing:
                self._closing.cancel()
            self._closing = asyncio.create_task(self._close_when_idle())

    async def aclose(self) -> None:
        if self._closing:
            self._closing.cancel()
        await self._stop()

    async def _started(self) -> monty.AsyncMonty:
        async with self._changing:
            if self._pool is None:
                pool = monty.AsyncMonty(min_processes=0, max_processes=_MOST_WORKERS)
                self._pool = await self._stack.enter_async_context(pool)
            return self._pool

    async def _close_when_idle(self) -> None:
        await asyncio.sleep(_IDLE_SECONDS)
        if not self._running:
            await asyncio.shield(self._stop())

    async def _stop(self) -> None:
        async with self._changing:
            self._pool = None
            await self._stack.aclose()


def _limits(limits: Scripts) -> monty.ResourceLimits:
    return {
        "max_feed_duration_secs": limits.max_seconds,
        "max_memory": limits.max_memory,
        "max_suspensions": 10 * limits.max_calls + 1000,
    }


async def _answer(step: monty.AsyncSnapshot, functions: Mapping[str, HostFunction]) -> monty.AsyncSnapshot:
    assert not isinstance(step, monty.MontyComplete)
    if not isinstance(step, monty.AsyncFunctionSnapshot) or step.function_name not in functions:
        return await step.resume_auto()
    try:
        value = await functions[step.function_name](*step.args)
    except (RuntimeError, ValueError, TypeError) as error:
        kind = next(kind for kind in (RuntimeError, ValueError, TypeError) if isinstance(error, kind))
        return await step.resume({"exception": kind(str(error).encode(errors="replace").decode())})
    return await step.resume({"return_value": value})


def _explained(error: monty.MontyRuntimeError | monty.MontySyntaxError, source: Source) -> ScriptError:
    """The frames of the prelude are left out: it was the session's first input."""
    said, frames = error.display("type-msg"), [each for each in error.traceback() if not each.filename.endswith("-0>")]
    return ScriptError(f"{said}\n{advice_on(said)}".strip(), source.place(frames[-1].line) if frames else "")
