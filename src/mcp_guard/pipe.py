"""The host's end of stdio."""

from __future__ import annotations

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

import anyio

from mcp_guard.core import jsontext
from mcp_guard.core.framing import Framer, Unreadable
from mcp_guard.core.model import Json

Arrival = Json | Unreadable | None
"""None is the end of input."""

_CHUNK_BYTES = 2**18
_FITS_A_PIPE = 2**14


class HostPipe:
    """Takes over stdin and stdout, so that nothing else in the process, and no child, can touch the protocol."""

    def __init__(self, on_arrival: Callable[[Arrival], None]) -> None:
        self.on_arrival = on_arrival
        sys.stdout.flush()
        self._input, self._output = os.dup(0), os.dup(1)
        os.dup2(2, 1)
        with open(os.devnull) as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
        for descriptor in (self._input, self._output) if os.name == "posix" else ():
            os.set_blocking(descriptor, True)
        self._writing = asyncio.Lock()
        # A thread can wait on any kind of stdin on any system, which the event loop cannot.
        threading.Thread(target=self._read, args=[asyncio.get_running_loop()], daemon=True).start()

    async def write(self, message: Json) -> None:
        line = jsontext.encode(message) + b"\n"
        async with self._writing:
            if len(line) <= _FITS_A_PIPE:
                self._write(line)
            else:
                await anyio.to_thread.run_sync(self._write, line)

    def _write(self, line: bytes) -> None:
        rest = memoryview(line)
        with suppress(OSError):  # the host has gone, which the reader is about to find
            while rest:
                rest = rest[os.write(self._output, rest) :]

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        framer = Framer()
        with suppress(RuntimeError):  # the loop has closed
            with suppress(OSError):
                while chunk := os.read(self._input, _CHUNK_BYTES):
                    for message in framer.feed(chunk):
                        loop.call_soon_threadsafe(self._arrive, message)
            loop.call_soon_threadsafe(self._arrive, None)

    def _arrive(self, message: Arrival) -> None:
        self.on_arrival(message)
