"""Running a gateway as this process's main work."""

from __future__ import annotations

import asyncio
import ctypes
import gc
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime

import anyio

from mcp_guard.core.terminal import one_line

_SHUTDOWN_SECONDS = 6.0
_M_MMAP_THRESHOLD = -3
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"mcp-guard: {one_line(record.getMessage())}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        return json.dumps({"time": moment, "level": record.levelname.lower(), "message": record.getMessage()})


def log_to_stderr(level: int = logging.INFO, *, as_json: bool = False) -> None:
    """Only our own records: the libraries' can quote a message, a header or an address."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else _OneLine())
    logging.getLogger().addHandler(logging.NullHandler())
    own = logging.getLogger("mcp_guard")
    own.handlers[:] = [handler]
    own.setLevel(level)


def run_until_stopped(
    work: Callable[[], Awaitable[int | None]],
    *,
    drain_seconds: float = 0,
    json_logs: bool = False,
    new_loop: Callable[[], asyncio.AbstractEventLoop] | None = None,
) -> None:
    """The work may return an exit code. A signal cancels it, so that it can close its servers and flush its records."""

    async def main() -> int | None:
        loop = asyncio.get_running_loop()

        def stop(number: int, _: object) -> None:
            # A host that has stopped reading can block the way out. The reapers still end the servers.
            deadline = threading.Timer(drain_seconds + _SHUTDOWN_SECONDS, os._exit, [128 + number])
            deadline.daemon = True
            deadline.start()
            if not loop.is_closed():
                loop.call_soon_threadsafe(scope.cancel)

        with anyio.CancelScope() as scope:
            for number in _STOP_SIGNALS:
                signal.signal(number, stop)
            return await work()
        return None

    log_to_stderr(as_json=json_logs)
    # Small calls wait this long for their turn, several times over, while a thread shrinks a large result.
    sys.setswitchinterval(0.0005)
    _return_large_buffers()
    gc.set_threshold(20_000)  # by default, parsing a large result sets off hundreds of collections that free nothing
    with asyncio.Runner(loop_factory=new_loop) as runner:
        code = runner.run(main())
    if code:
        sys.exit(code)


def _return_large_buffers() -> None:
    """After one large result, glibc would keep freed buffers of that size in each thread's heap."""
    if sys.platform == "linux":
        with suppress(AttributeError):  # another C library
            ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**20)
