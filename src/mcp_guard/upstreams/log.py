"""Passes a server's stderr and its changes of state to the log, without its credentials and off the event loop."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from contextlib import suppress
from itertools import groupby
from operator import attrgetter

import anyio

from mcp_guard.concurrency import Tasks
from mcp_guard.core.model import GuardError
from mcp_guard.storage.sqlite.server_log import BYTES_KEPT, Line, ServerLog, State
from mcp_guard.upstreams.process import OUTPUT_TAIL
from mcp_guard.upstreams.spec import ServerSpec

_BATCH_SECONDS = 0.25
_LINE_CHARACTERS = 2000
_MOST_LINES = 5000


class LogWriter:
    """With no store, it keeps nothing. A store that fails never fails the server."""

    def __init__(self, store: ServerLog | None, tasks: Tasks) -> None:
        self._store, self._tasks = store, tasks
        self._waiting: deque[Line] = deque()
        self._characters = 0
        self._spec: ServerSpec | None = None
        self._state: State | None = None
        self._error: Line | None = None
        self._is_writing = False

    def printed(self, spec: ServerSpec, lines: bytes) -> None:
        self._add(spec, Line(time.time(), "server", lines.decode(errors="replace")))

    def became(self, spec: ServerSpec, state: State, why: str) -> None:
        """The lines have the server's stderr already, so they leave out its repetition in `why`."""
        self._state = state
        if state in ("failed", "needs login"):
            self._error = Line(time.time(), "gateway", why)
        self._add(spec, Line(time.time(), "gateway", why.partition(f"{OUTPUT_TAIL}stderr")[0]))

    def _add(self, spec: ServerSpec, line: Line) -> None:
        if self._store is None:
            return
        self._spec, self._characters = spec, self._characters + len(line.text)
        self._waiting.append(line)
        while self._characters > BYTES_KEPT and len(self._waiting) > 1:
            self._characters -= len(self._waiting.popleft().text)
        if not self._is_writing:
            self._is_writing = True
            self._tasks.spawn(self._write_soon())

    async def _write_soon(self) -> None:
        try:
            await asyncio.sleep(_BATCH_SECONDS)
        finally:  # also when the gateway ends
            batch = self._spec, list(self._waiting), self._state, self._error
            self._waiting, self._characters, self._state, self._error = deque(), 0, None, None
            try:
                with anyio.CancelScope(shield=True):
                    await anyio.to_thread.run_sync(self._write, *batch)
            finally:
                self._is_writing = bool(self._waiting)
                if self._is_writing:
                    self._tasks.spawn(self._write_soon())

    def _write(self, spec: ServerSpec | None, batch: list[Line], state: State | None, error: Line | None) -> None:
        assert self._store and spec
        lines = [
            each._replace(text=text.rstrip()[:_LINE_CHARACTERS])
            for each in _joined(batch)
            for text in spec.for_the_log(each.text).splitlines()
            if text.strip()
        ]
        error = error and error._replace(text=spec.for_the_log(error.text))
        with suppress(GuardError):  # `status` and `logs` report it
            self._store.write(spec.name, spec.fingerprint, lines[-_MOST_LINES:], state, error)


def _joined(batch: list[Line]) -> list[Line]:
    """A secret such as a private key spans lines, which may have arrived apart."""
    groups = (list(group) for _, group in groupby(batch, key=attrgetter("source")))
    return [group[0]._replace(text="\n".join(each.text.removesuffix("\n") for each in group)) for group in groups]
