"""The stdio transport: messages as lines, and this process's own stdin and stdout."""

from __future__ import annotations

import asyncio
import os
import re
import select
import sys
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.protocol.jsonrpc import Dispatcher, Unreadable, Via, checked
from mcp_guard.protocol.messages import LOG_MESSAGE, MAX_MESSAGE_BYTES, PROGRESS, TOO_LARGE

_CHUNK_BYTES = 2**16
_FITS_A_PIPE = 4096
_MOST_QUEUED = 10_000
_EDGE_BYTES = 256
_JUNK_BYTES = 4096
_ID = rb'"id"\s*:\s*(-?\d{1,30}|"[^"\\]*")'
_PLAIN_MEMBER = rb'"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"'
_ID_FIRST = re.compile(rb"\s*\{\s*(?:%b\s*,\s*)*%b\s*[,}]" % (_PLAIN_MEMBER, _ID))
_ID_LAST = re.compile(rb"%b\s*(?:,\s*%b\s*)*\}\s*$" % (_ID, _PLAIN_MEMBER))
_ENVELOPE_START = re.compile(rb'\{\s*"(?:jsonrpc|id|method|result|error)"')


class Framer:
    """Messages out of a byte stream, one a line. Junk is skipped, and a broken message fails only its own request."""

    def __init__(self, limit: int = MAX_MESSAGE_BYTES) -> None:
        self.last_junk = b""
        """The end of what was skipped. A server that fails to start may have said why there."""
        self._limit = limit
        self._line = bytearray()
        self._refused_head: bytes | None = None

    @property
    def overflowing(self) -> bool:
        """Whether the current line has passed the limit. Only its end is kept from then on."""
        return self._refused_head is not None

    def ends_long_line(self, chunk: bytes) -> bool:
        return len(self._line) > jsontext.LONG and b"\n" in chunk

    def feed(self, chunk: bytes) -> Iterator[Json | Unreadable]:
        if not self._line and chunk.find(b"\n") == len(chunk) - 1 < self._limit and (messages := _messages(chunk)):
            yield from messages  # the usual chunk: one whole message
            return
        *endings, beginning = chunk.split(b"\n")
        for ending in endings:
            yield from self._extend(ending)
            line, head = self._line, self._refused_head
            self._line, self._refused_head = bytearray(), None
            if head is None:
                messages = _messages(line)
                if not messages:
                    self.last_junk = (self.last_junk + line[-_JUNK_BYTES:] + b"\n")[-_JUNK_BYTES:]
                yield from messages
            elif not _ID_FIRST.match(head):
                yield from _error_for_request(head, line, TOO_LARGE)
        if beginning:
            yield from self._extend(beginning)

    def _extend(self, piece: bytes) -> list[Unreadable]:
        self._line += piece
        refused = []
        if self._refused_head is None and len(self._line) > self._limit:
            self._refused_head = bytes(self._line[:_EDGE_BYTES])
            refused = _error_for_request(self._refused_head, b"", TOO_LARGE)
        if self._refused_head is not None:
            self._line = self._line[-_EDGE_BYTES:]
        return refused


class StdioTransport:
    """Takes over stdin and stdout, so that nothing else in the process, and no child, can touch the protocol."""

    dispatcher: Dispatcher

    def __init__(self) -> None:
        self.ended = asyncio.Event()
        """Set at the end of input."""
        sys.stdout.flush()
        self._input, self._output = os.dup(0), os.dup(1)
        os.dup2(2, 1)
        with open(os.devnull) as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
        for descriptor in (self._input, self._output) if os.name == "posix" else ():
            os.set_blocking(descriptor, True)
        self._framer = Framer()
        self._queued: deque[bytes] = deque()
        self._writer = ThreadPoolExecutor(max_workers=1)
        self._loop = asyncio.get_running_loop()
        self._loop_reads = True

    def start(self) -> None:
        try:
            self._loop.add_reader(self._input, lambda: self._take(self._read()))
        except (NotImplementedError, OSError):
            # The loop cannot wait on a file, or on a pipe in Windows. A thread can, a little more slowly.
            self._loop_reads = False
            threading.Thread(target=self._read_all, daemon=True).start()

    def send(self, message: Json, via: Via) -> None:
        line = jsontext.encode(message) + b"\n"
        # The loop must not block here: it is also what lets a host that is still writing get on.
        is_quick = not self._queued and len(line) <= _FITS_A_PIPE and os.name == "posix"
        if is_quick and select.select([], [self._output], [], 0)[1]:
            self._write(line)
        elif len(self._queued) < _MOST_QUEUED or message.get("method") not in (PROGRESS, LOG_MESSAGE):
            self._queued.append(line)
            self._writer.submit(self._write_next)

    def _write_next(self) -> None:
        self._write(self._queued[0])
        self._queued.popleft()

    def _write(self, line: bytes) -> None:
        rest = memoryview(line)
        try:
            while rest:
                rest = rest[os.write(self._output, rest) :]
        except OSError:
            pass  # the host has gone, which the reader is about to find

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
            self.dispatcher.receive(message)
        if not chunk:
            if self._loop_reads:
                self._loop.remove_reader(self._input)
            self.ended.set()


def _messages(line: bytes | bytearray) -> list[Json | Unreadable]:
    try:
        return list(checked(jsontext.loads(line)))
    except ValueError:
        # A banner or a progress bar with no line end runs into the message after it.
        start = _ENVELOPE_START.search(line)
        if start and start.start() and not line.lstrip().startswith(b"{"):
            return _messages(line[start.start() :])
        return [*_error_for_request(line, line, "a message that is not valid JSON, or is nested too deeply")]


def _error_for_request(head: bytes | bytearray, tail: bytes | bytearray, reason: str) -> list[Unreadable]:
    """SDKs write the id first or last, so it can be found without parsing what lies between."""
    head, tail = bytes(head[:_EDGE_BYTES]), bytes(tail[-_EDGE_BYTES:])
    if b'"jsonrpc"' not in head + tail or not (found := _ID_FIRST.match(head) or _ID_LAST.search(tail)):
        return []
    before_payload = re.split(rb'"(?:result|error)"', head)[0]
    is_request = b'"method"' in before_payload or b'"params"' in before_payload
    spelled = found[1].decode(errors="replace")
    return [Unreadable(spelled[1:-1] if spelled.startswith('"') else int(spelled), is_request, reason)]
