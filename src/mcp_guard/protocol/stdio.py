"""The host's end of stdio."""

from __future__ import annotations

import asyncio
import os
import select
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import chain

import anyio

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.protocol.framing import Framer, Unreadable

Arrival = Json | Unreadable | None
"""None is the end of input."""

_CHUNK_BYTES = 2**16
_FITS_A_PIPE = 4096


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
        self._framer = Framer()
        self._loop = asyncio.get_running_loop()
        self._loop_reads = True
        try:
            self._loop.add_reader(self._input, lambda: self._take(self._read()))
        except (NotImplementedError, OSError):
            # The loop cannot wait on a file, or on a pipe in Windows. A thread can, a little more slowly.
            self._loop_reads = False
            threading.Thread(target=self._read_all, daemon=True).start()

    async def write(self, message: Json) -> None:
        line = jsontext.encode(message) + b"\n"
        async with self._writing:
            # The loop must not block here: it is also what lets a host that is still writing get on.
            if len(line) <= _FITS_A_PIPE and (not self._loop_reads or select.select([], [self._output], [], 0)[1]):
                self._write(line)
            else:
                await anyio.to_thread.run_sync(self._write, line)

    def _write(self, line: bytes) -> None:
        rest = memoryview(line)
        with suppress(OSError):  # the host has gone, which the reader is about to find
            while rest:
                rest = rest[os.write(self._output, rest) :]

    def _read(self) -> bytes:
        try:
            return os.read(self._input, _CHUNK_BYTES)
        except OSError:
            return b""

    def _read_all(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            for chunk in chain(iter(self._read, b""), [b""]):
                self._loop.call_soon_threadsafe(self._take, chunk)

    def _take(self, chunk: bytes) -> None:
        for message in self._framer.feed(chunk or b"\n"):
            self.on_arrival(message)
        if not chunk:
            if self._loop_reads:
                self._loop.remove_reader(self._input)
            self.on_arrival(None)
