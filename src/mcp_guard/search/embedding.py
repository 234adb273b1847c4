"""Gets a catalog's vectors: from the store where it has them, else from the encoder."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from mcp_guard.search import passages
from mcp_guard.search.encoder import Encoder
from mcp_guard.search.meaning import MeaningIndex, Vector
from mcp_guard.search.passages import Passage
from mcp_guard.search.profile import Profile
from mcp_guard.search.vectors import VectorStore, as_stored

log = logging.getLogger(__name__)

_SAVED_TOGETHER = 200


class Embedding:
    """One catalog on its way to one encoder's MeaningIndex. With `synonyms`, its key words are embedded too."""

    def __init__(
        self, profiles: Sequence[Profile], encoder: Encoder, file: Path, previous: Embedding | None, *, synonyms: bool
    ) -> None:
        self.index: MeaningIndex | None = None
        self._profiles = profiles
        self._words = passages.key_words(profiles) if synonyms else []
        self._encoder = encoder
        self._store = VectorStore(file, encoder.identity, encoder.dimensions)
        self._stopped = threading.Event()
        self._ended = threading.Event()
        self._began = time.monotonic()
        wanted = dict.fromkeys(passages.of_catalog(profiles, self._words))
        at_hand = previous._vectors.copy() if previous else {}
        self._vectors: dict[Passage, Vector] = {passage: at_hand[passage] for passage in wanted if passage in at_hand}
        self._vectors |= self._store.load(passage for passage in wanted if passage not in at_hand)
        self._missing = [passage for passage in wanted if passage not in self._vectors]

    @property
    def is_running(self) -> bool:
        return not self._ended.is_set()

    def run(self, progress: Callable[[int, int], None] = lambda *_: None) -> None:
        """Embed what is missing. What was done before a stop is kept for the next start."""
        fresh: dict[Passage, Vector] = {}
        try:
            for done, passage in enumerate(self._until_stopped(), 1):
                self._vectors[passage] = fresh[passage] = as_stored(self._encoder.embed(passage))
                if len(fresh) == _SAVED_TOGETHER:
                    self._store.save(fresh)
                    fresh = {}
                progress(done, len(self._missing))
        finally:
            if fresh:
                self._store.save(fresh)
        if not self._stopped.is_set():
            self.index = MeaningIndex(self._profiles, self._words, self._vectors, self._encoder.embed)

    def start(self) -> None:
        # Not a daemon: onnxruntime aborts the process if Python ends in the middle of a run.
        threading.Thread(target=self._run_in_background, name="mcp-guard embedding", daemon=False).start()

    def wait(self, seconds: float) -> None:
        """Until it ends, or until it has had that long in all."""
        self._ended.wait(self._began + seconds - time.monotonic())

    def stop(self) -> None:
        self._stopped.set()

    def _run_in_background(self) -> None:
        try:
            self.run()
        except Exception as error:
            log.warning("Search goes without a model, as embedding failed with %s", type(error).__name__)
        finally:
            self._ended.set()

    def _until_stopped(self) -> Iterator[Passage]:
        for passage in self._missing:
            if not threading.main_thread().is_alive():
                self.stop()
            if self._stopped.is_set():
                return
            yield passage
