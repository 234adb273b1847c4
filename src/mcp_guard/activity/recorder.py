"""Records a run without holding up its calls: they only queue a note, and a thread measures and writes."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from mcp_guard.activity.call import Call, Lookup
from mcp_guard.activity.captures import Captures
from mcp_guard.activity.meter import Meter
from mcp_guard.config.model import Config
from mcp_guard.core.model import GuardError, Json
from mcp_guard.storage.journal import Event, Journal
from mcp_guard.views.view import Origin

log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.1
_POSTGRES_BATCH_SECONDS = 0.4
"""Each write there takes several round trips, and a lock that all replicas share."""
_CLOSE_SECONDS = 10.0
_RETRY_SECONDS = 1.0
_MAX_BACKLOG = 100_000
_WRITTEN_AT_ONCE = 2000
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
        self._journal: Journal | None = None
        self._failed_at: float | None = None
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
        self._note(partial(self._meter.find, time.time(), Lookup(reply, seconds, user, host, arguments)))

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
        self._note(partial(self._meter.read, time.time(), tool_ref, ref, Lookup(reply, seconds, user, host, arguments)))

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
            self._noted.wait(_RETRY_SECONDS if self._unwritten else None)
            self._closing.wait(_POSTGRES_BATCH_SECONDS if self.config.store.url else _BATCH_SECONDS)
            self._noted.clear()
            closing = self._closing.is_set()
            self._capturing = self._captures.on
            if len(self._notes) + len(self._unwritten) > _MAX_BACKLOG:
                self._warn("keep every event", GuardError(f"over {_MAX_BACKLOG:,} are waiting, so the oldest go"))
            for _ in range(len(self._notes)):
                try:
                    self._unwritten.append(self._notes.popleft()())
                except Exception as error:
                    self._warn("record an event", error)
            if closing or self._failed_at is None or time.monotonic() > self._failed_at + _RETRY_SECONDS:
                self._write()

    def _measure_call(self, when: float, call: Call) -> Event:
        projected, is_generic = None, self.config.surface == "generic"
        if call.projected and time.time() - when < _MAX_LAG_SECONDS:
            try:
                projected = call.projected()
            except Exception as error:
                self._warn("shrink a result in shadow mode", error)
        if self._capturing and call.original and call.delivered and call.outcome != "refused":
            try:
                from mcp_guard.activity.masking import masked_capture

                capture = masked_capture(when, call, call.original, projected or call.delivered, self.config)
                self._captures.add(capture, self.config.capture.max_size)
            except Exception as error:
                self._warn("capture a result", error)
        try:
            return self._meter.call(when, call, projected, is_generic=is_generic)
        except Exception as error:
            self._warn("measure a result", error)
        bare = replace(call, original=None, delivered=None, origin=Origin())
        return self._meter.call(when, bare, None, is_generic=is_generic)

    def _write(self) -> None:
        """Events that cannot be written now wait for the next try."""
        audit = self.config.audit
        try:
            while self._unwritten and audit.enabled:
                self._journal = self._journal or Journal(self._home, self.config.store.url)
                events = list(islice(self._unwritten, _WRITTEN_AT_ONCE))
                self._journal.append(events, audit.max_size, again=self._failed_at is not None)
                self._failed_at = None
                self._warned.discard("write the audit log")
                for _ in events:
                    self._unwritten.popleft()
            self._unwritten.clear()
        except Exception as error:
            self._failed_at = time.monotonic()
            self._warn("write the audit log", error)

    def _warn(self, job: str, error: Exception) -> None:
        if job not in self._warned:
            self._warned.add(job)
            # Any other message may quote a result.
            cause = str(error).rstrip(".") if isinstance(error, OSError | GuardError) else type(error).__name__
            log.warning("Could not %s (%s). Calls are not affected.", job, cause)
