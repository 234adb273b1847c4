"""Runs the models in a child process. Only the end of a process gives all their memory back to the system.

The child reads its standard input, which the gateway holds open, and so ends with the gateway however that ends.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from mcp_guard.search.meaning import MeaningIndex
    from mcp_guard.search.model import ModelFiles
    from mcp_guard.search.profile import Passage, Profile


class Answer(NamedTuple):
    similarities: list[list[list[float]]]
    """By model, query and tool. It ends before the first model that is damaged or still indexing."""
    is_indexing: bool


class Worker:
    """It starts loading the models at once. One thread may use it at a time, and any may close it."""

    def __init__(self, models: Sequence[ModelFiles], home: Path) -> None:
        """Raises OSError."""
        # The working folder is left out: a `numpy.py` there must not be run.
        folders = [entry for entry in sys.path if Path(entry).is_absolute() and Path(entry) != Path.cwd()]
        import_path = os.pathsep.join([*folders, str(Path(__file__).parents[2])])
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": import_path, "OPENBLAS_NUM_THREADS": "1"},
        )
        self._sent: set[int] = set()
        self._send([tuple(files) for files in models], home)

    def ask(
        self, queries: Sequence[Sequence[Passage]], catalogs: Mapping[int, Sequence[Profile]], patience: float
    ) -> Answer:
        """Compare with the last of the catalogs, and forget any that is not among them. Raises EOFError.

        For `patience` seconds after a catalog is first asked about, the answers wait for its index.
        """
        assert self._process.stdout
        key = list(catalogs)[-1]
        passages = None if key in self._sent else [profile.passages() for profile in catalogs[key]]
        self._sent = self._sent & catalogs.keys() | {key}
        self._send(queries, key, passages, self._sent, patience)
        try:
            return Answer(*pickle.load(self._process.stdout))
        except (OSError, ValueError, pickle.UnpicklingError) as error:
            raise EOFError from error

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:  # which closes the pipes and waits
            pass

    def _send(self, *message: object) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):  # the child has ended, which the next read shows
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()


class _Indexing(threading.Thread):
    """Completes one catalog's indexes in the background, unless it is dropped first."""

    def __init__(self, indexes: list[MeaningIndex], patience: float) -> None:
        super().__init__()
        self.indexes, self.deadline, self.is_dropped = indexes, time.monotonic() + patience, False

    def run(self) -> None:
        with suppress(InterruptedError):
            for index in self.indexes:
                index.complete(self._stop_if_dropped)

    def _stop_if_dropped(self, *_: int) -> None:
        if self.is_dropped:
            raise InterruptedError


def _serve() -> None:
    from mcp_guard.search.encoder import Encoder
    from mcp_guard.search.meaning import MeaningIndex
    from mcp_guard.storage.sqlite.vectors import VectorStore

    models, home = pickle.load(sys.stdin.buffer)
    store, encoders = VectorStore(home), []
    catalogs: dict[int, _Indexing] = {}
    with suppress(Exception):  # `doctor` names the cause
        for files in models:
            encoders.append(Encoder(*files))
    while True:
        queries, key, passages, kept, patience = pickle.load(sys.stdin.buffer)
        for dropped in catalogs.keys() - kept:
            catalogs.pop(dropped).is_dropped = True
        if passages is not None:
            by_model = zip(zip(*passages, strict=True), encoders, strict=False)
            catalogs[key] = _Indexing([MeaningIndex(texts, encoder, store) for texts, encoder in by_model], patience)
            catalogs[key].start()
        indexing = catalogs[key]
        indexing.join(indexing.deadline - time.monotonic())
        is_indexing = indexing.is_alive()
        ready = enumerate(takewhile(attrgetter("is_complete"), indexing.indexes))
        answer = [[index.similarities(query[model]) for query in queries] for model, index in ready], is_indexing
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        _serve()
    finally:
        os._exit(0)  # at once: onnxruntime aborts if Python ends in the middle of a run
