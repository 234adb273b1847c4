"""Runs queries in a process of their own, which can be killed and whose memory is capped.

The child watches its standard input, which the gateway holds open, and so ends with the gateway however that ends.
It also keeps its own clock.
"""

from __future__ import annotations

import faulthandler
import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from mcp_guard.core.model import GuardError

QUERY_SECONDS = 5.0
SMALL_JOB = 1_000_000
"""Up to this many characters. A worker that is made for such jobs can answer one after another."""

_PIECE = 60_000
_PARSE_SECONDS = 120.0
_BASE_MEMORY = 768 * 2**20
_MEMORY_PER_CHAR = 48
_OUT_OF_TIME = 1  # faulthandler's exit status, but also that of a Python that fails to start
_FAILED = 3


class OverLimitError(GuardError):
    """The job took too much time or memory."""


class Work(Protocol):
    @property
    def size(self) -> int:
        """In characters."""

    def run(self, on_query: Callable[[], None]) -> Any:
        """`on_query` is called when the parsing is done, and starts the clock."""


class _Pickler(pickle.Pickler):
    """Writes a long text in pieces. Copying it whole would hold up the gateway's other threads."""

    def persistent_id(self, value: object) -> list[str] | None:
        if type(value) is str and len(value) > SMALL_JOB:
            return [value[start : start + _PIECE] for start in range(0, len(value), _PIECE)]
        return None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, pieces: list[str]) -> str:
        return "".join(pieces)


class Worker:
    """One child, for jobs of up to `size` characters. `ask` blocks, and `kill` may be called from another thread."""

    def __init__(self, size: int = SMALL_JOB) -> None:
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(_BASE_MEMORY + _MEMORY_PER_CHAR * size)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": _import_path()},
            )
        except OSError as error:
            raise GuardError(f"The query could not be started ({error.strerror}). Use `lines` or pages.") from None

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, job: Work, seconds: float = QUERY_SECONDS) -> Any:
        process, started = self._process, time.monotonic()
        assert process.stdin
        assert process.stdout
        try:
            (_Pickler if job.size > SMALL_JOB else pickle.Pickler)(process.stdin).dump((job, seconds))
            process.stdin.flush()
            outcome = pickle.load(process.stdout)
        except RecursionError:
            self.close()  # it has half a job
            raise
        except (OSError, EOFError, pickle.UnpicklingError):  # the child has ended
            self.close()
            if process.returncode == _OUT_OF_TIME and time.monotonic() - started >= seconds:
                raise OverLimitError(
                    f"The query was stopped after {seconds:g} seconds. Make it simpler or narrower."
                ) from None
            raise (OverLimitError if process.returncode < 0 else GuardError)(
                "The query's process ended without an answer. Narrow it, or use `lines` or pages."
            ) from None
        if isinstance(outcome, MemoryError):
            raise OverLimitError("The query needs too much memory. Narrow it.")
        if isinstance(outcome, GuardError):
            raise outcome
        return outcome

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        """End the child, which does so at the end of its input, and wait for it."""
        with suppress(OSError), self._process:
            pass
        self._process.wait()


def _import_path() -> str:
    """Where this process finds its modules, less the working folder: a `json.py` there must not be run."""
    ours = Path(__file__).resolve().parents[2]
    here = Path()
    folders = [Path(entry) for entry in sys.path if Path(entry).is_absolute() and Path(entry).exists()]
    return os.pathsep.join(map(str, [*(folder for folder in folders if not folder.samefile(here)), ours]))


def _serve(memory: int) -> None:
    jobs: queue.SimpleQueue[tuple[Work, float]] = queue.SimpleQueue()
    _read_jobs(jobs)
    _limit(memory)
    gc.disable()  # parsed data has no cycles, and looking for them takes a fifth of the time
    while True:
        _answer(*jobs.get())
        gc.collect(0)


def _answer(job: Work, seconds: float) -> None:
    _end_in(_PARSE_SECONDS)
    try:
        outcome: object = job.run(on_query=lambda: _end_in(seconds))
    except GuardError as error:
        outcome = GuardError(str(error))
    except MemoryError:
        outcome = MemoryError()
    faulthandler.cancel_dump_traceback_later()
    pickle.dump(outcome, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _end_in(seconds: float) -> None:
    """faulthandler's timer is a C thread, so it fires even while a regular expression holds the interpreter."""
    faulthandler.dump_traceback_later(seconds, exit=True)


def _read_jobs(jobs: queue.SimpleQueue[Any]) -> None:
    def read() -> None:
        try:
            while True:
                jobs.put(_Unpickler(sys.stdin.buffer).load())
        finally:
            os._exit(_FAILED)  # at once: tearing down a parsed snapshot takes as long as building it

    threading.Thread(target=read, daemon=True).start()
    if sys.platform != "win32":
        # A running regular expression lets another thread in only when there is a signal to handle.
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)


def _limit(memory: int) -> None:
    import sqlite3

    sqlite3.connect(":memory:").execute(f"pragma hard_heap_limit = {memory // 2}")  # for the whole process
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):  # macOS may refuse, and a lower limit may be in force
            resource.setrlimit(resource.RLIMIT_AS, (memory, memory))


if __name__ == "__main__":
    try:
        _serve(int(sys.argv[1]))
    finally:
        os._exit(_FAILED)
