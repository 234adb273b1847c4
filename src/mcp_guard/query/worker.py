"""Runs a query in a process of its own, which can be killed and whose memory is capped.

The child answers one job and exits, so an idle gateway has none. It watches its standard input, which the gateway
holds open, and so ends with the gateway however that ends. It also keeps its own clock.
"""

from __future__ import annotations

import faulthandler
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from mcp_guard.core.model import GuardError
from mcp_guard.query.answer import Answer
from mcp_guard.query.job import Job

QUERY_SECONDS = 5.0
_PARSE_SECONDS = 120.0
_BASE_MEMORY = 768 * 2**20
_MEMORY_PER_CHAR = 48
_OUT_OF_TIME = 1  # faulthandler's exit status, but also that of a Python that fails to start
_FAILED = 3


class Worker:
    """One child. `ask` blocks, and `kill` may be called from another thread."""

    def __init__(self) -> None:
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": _import_path()},
            )
        except OSError as error:
            raise GuardError(f"The query could not be started ({error.strerror}). Use `lines` or pages.") from None

    def ask(self, job: Job, seconds: float = QUERY_SECONDS) -> Answer:
        process, written, started = self._process, b"", time.monotonic()
        assert process.stdin
        assert process.stdout
        with suppress(OSError), process:  # a broken pipe means that the child has ended
            pickle.dump((job, seconds), process.stdin)
            process.stdin.flush()
            written = process.stdout.read()
            process.wait()
        if process.wait() == _OUT_OF_TIME and time.monotonic() - started >= seconds:
            raise GuardError(f"The query was stopped after {seconds:g} seconds. Make it simpler or narrower.")
        if process.returncode:
            raise GuardError("The query's process ended without an answer. Narrow it, or use `lines` or pages.")
        outcome: Answer | GuardError = pickle.loads(written)
        if isinstance(outcome, GuardError):
            raise outcome
        return outcome

    def kill(self) -> None:
        self._process.kill()


def _import_path() -> str:
    """Where this process finds its modules, less the working folder: a `json.py` there must not be run."""
    ours = Path(__file__).resolve().parents[2]
    here = Path()
    folders = [Path(entry) for entry in sys.path if Path(entry).is_absolute() and Path(entry).exists()]
    return os.pathsep.join(map(str, [*(folder for folder in folders if not folder.samefile(here)), ours]))


def _serve() -> None:
    job, seconds = pickle.load(sys.stdin.buffer)
    gc.disable()  # parsed data has no cycles, and looking for them takes a fifth of the time
    _end_with_parent()
    _cap_memory(_BASE_MEMORY + _MEMORY_PER_CHAR * len(job.text), sqlite=job.selector == "sql")
    _end_in(_PARSE_SECONDS)
    outcome: Answer | GuardError
    try:
        outcome = job.run(on_query=lambda: _end_in(seconds))
    except GuardError as error:
        outcome = error
    except MemoryError:
        outcome = GuardError("The query needs too much memory. Narrow it.")
    _end_in(_PARSE_SECONDS)
    pickle.dump(outcome, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _end_in(seconds: float) -> None:
    """faulthandler's timer is a C thread, so it fires even while a regular expression holds the interpreter."""
    faulthandler.dump_traceback_later(seconds, exit=True)


def _end_with_parent() -> None:
    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(_FAILED)

    threading.Thread(target=watch, daemon=True).start()
    if sys.platform != "win32":
        # A running regular expression lets another thread in only when there is a signal to handle.
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)


def _cap_memory(size: int, *, sqlite: bool) -> None:
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):  # macOS may refuse, and a lower limit may be in force
            resource.setrlimit(resource.RLIMIT_AS, (size, size))
    if sqlite:
        import sqlite3

        sqlite3.connect(":memory:").execute(f"pragma hard_heap_limit = {size // 2}")  # for the whole process


if __name__ == "__main__":
    status = _FAILED
    try:
        _serve()
        status = 0
    finally:
        os._exit(status)  # at once: tearing down a parsed snapshot takes as long as building it
