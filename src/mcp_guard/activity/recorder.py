"""Records a run without holding up its calls: they only queue a note, and a thread measures and writes."""

from __future__ import annotations

import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from mcp_guard.activity.call import Call
from mcp_guard.activity.captures import Captures
from mcp_guard.activity.meter import Meter
from mcp_guard.config.model import Config
from mcp_guard.core.model import Json
from mcp_guard.storage.sqlite.database import NewerFormatError
from mcp_guard.storage.sqlite.journal import Event, append, open_journal

log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.1
_CLOSE_SECONDS = 10.0
_MAX_BACKLOG = 50_000
_MAX_LAG_SECONDS = 10.0
"""Further behind than this, shadow mode's shrinking is skipped, so that results do not pile up in memory."""


class Recorder:
    """No method blocks or raises, except that `close` waits for the last write. `config` may be replaced."""

    def __init__(self, config: Config, home: Path) -> None:
        self.config = config
        self._home = home
        self._meter = Meter(run=time.time_ns() // 1000)
        self._notes: deque[Callable[[], Event]] = deque(maxlen=_MAX_BACKLOG)
        self._unwritten: deque[Event] = deque(maxlen=_MAX_BACKLOG)
        self._journal: sqlite3.Connection | None = None
        self._captures = Captures.of(home)
        self._capturing = False
        self._warned: set[str] = set()
        self._noted = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="mcp-guard recorder", daemon=True)
        self._thread.start()

    def call(self, call: Call) -> None:
        self._note(partial(self._measure_call, time.time(), call))

    def find(
        self, reply: Json, seconds: float, *, user: str = "", host: str = "", arguments: Json | None = None
    ) -> None:
        self._note(partial(self._meter.find, time.time(), reply, seconds))

    def read(
        self,
        tool_ref: str | None,
        ref: str,
        reply: Json,
        seconds: float,
        *,
        user: str = "",
        host: str = "",
        arguments: Json | None = None,
    ) -> None:
        self._note(partial(self._meter.read, time.time(), tool_ref, ref, reply, seconds))

    def listed(self, upstream: Sequence[Json], shown: Sequence[Json]) -> None:
        """The definitions that the servers offer, and those that the host was given instead."""
        self._note(partial(self._meter.listed, time.time(), upstream, shown))

    def close(self) -> None:
        self._closing.set()
        self._noted.set()
        self._thread.join(_CLOSE_SECONDS)

    def _note(self, measure: Callable[[], Event]) -> None:
        self._notes.append(measure)
        if not self._noted.is_set():
            self._noted.set()

    def _work(self) -> None:
        closing = False
        while not closing:
            self._noted.wait()
            self._closing.wait(_BATCH_SECONDS)
            self._noted.clear()
            closing = self._closing.is_set()
            self._capturing = self._captures.on
            for _ in range(len(self._notes)):
                with self._failing_open("record an event"):
                    self._unwritten.append(self._notes.popleft()())
            with self._failing_open("write the audit log"):
                self._write()
        if self._journal:
            self._journal.close()

    def _measure_call(self, when: float, call: Call) -> Event:
        projected = None
        if call.projected and time.time() - when < _MAX_LAG_SECONDS:
            with self._failing_open("shrink a result in shadow mode"):
                projected = call.projected()
        if self._capturing and call.original and call.delivered and call.outcome != "refused":
            with self._failing_open("capture a result"):
                from mcp_guard.activity.masking import masked_capture

                capture = masked_capture(when, call, call.original, projected or call.delivered, self.config)
                self._captures.add(capture, self.config.capture.max_size)
        with self._failing_open("measure a result"):
            return self._meter.call(when, call, projected)
        return self._meter.call(when, replace(call, original=None, delivered=None), None)

    def _write(self) -> None:
        """Events that cannot be written now go with the next batch."""
        if self._unwritten and self.config.audit.enabled:
            self._journal = self._journal or open_journal(self._home)
            append(self._journal, self._unwritten, self.config.audit.max_size)
        self._unwritten.clear()

    @contextmanager
    def _failing_open(self, job: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if job not in self._warned:
                self._warned.add(job)
                # Any other message may quote a result.
                cause = error if isinstance(error, OSError | sqlite3.Error | NewerFormatError) else type(error).__name__
                log.warning("Could not %s (%s). Calls are not affected.", job, cause)
