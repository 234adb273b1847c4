"""Compares queries with tools by one model's vectors, which come from the store where it has them."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from mcp_guard.search.encoder import Encoder
from mcp_guard.storage.sqlite.vectors import VectorStore

_UNRELATED = ("Bake a loaf of bread", "Measure the orbit of a planet", "Renew an insurance policy", "Tune the violin")
"""They show how alike a model finds things that have nothing in common."""
_STORED_TYPE = np.dtype("<f2")
_SAVED_TOGETHER = 50


class MeaningIndex:
    """It answers once `complete` has run, which takes no time if the store has every vector."""

    def __init__(self, passages: Sequence[tuple[str, ...]], encoder: Encoder, store: VectorStore) -> None:
        self.is_complete = False
        self._encoder, self._store = encoder, store
        every = [*((text,) for text in _UNRELATED), *passages]
        model = hashlib.sha256(encoder.fingerprint.tobytes()).digest()
        self._keys = [hashlib.sha256(model + ascii(passage).encode()).digest()[:16] for passage in every]
        self._vectors = self._stored(self._keys)
        self._missing = {key: each for key, each in zip(self._keys, every, strict=True) if key not in self._vectors}

    def complete(self, progress: Callable[[int, int], None] = lambda *_: None) -> None:
        """Embed and store what is missing. Processes that do so together take turns, and repeat no work."""
        missing = list(self._missing)
        for start in range(0, len(missing), _SAVED_TOGETHER):
            batch = missing[start : start + _SAVED_TOGETHER]
            with self._store.exclusive():
                self._vectors |= self._stored(batch)
                if fresh := {key: self._embedded(key) for key in batch if key not in self._vectors}:
                    self._store.save(fresh)
                    self._vectors |= fresh
            progress(start + len(batch), len(missing))
        rows = np.frombuffer(b"".join(map(self._vectors.__getitem__, self._keys)), _STORED_TYPE)
        unrelated, self._tools = np.split(rows.astype(np.float32).reshape(len(self._keys), -1), [len(_UNRELATED)])
        self._chance = float((unrelated @ unrelated.T)[np.triu_indices(len(unrelated), 1)].mean())
        # A tool that is like all the others is near to every query.
        typical = self._tools @ self._tools.mean(axis=0)
        self._discount = (typical - typical.mean()) / 2
        self._vectors, self._missing, self.is_complete = {}, {}, True

    def similarities(self, query: tuple[str, ...]) -> list[float]:
        """For each tool: about 0 if it has nothing to do with the query, and 1 if it says the same."""
        cosines = self._tools @ self._encoder.embed(*query)
        scaled: list[float] = ((cosines - self._discount - self._chance) / max(1 - self._chance, 1e-6)).tolist()
        return scaled

    def _stored(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        size = len(self._encoder.fingerprint) * _STORED_TYPE.itemsize
        return {key: vector for key, vector in self._store.load(keys).items() if len(vector) == size}

    def _embedded(self, key: bytes) -> bytes:
        return self._encoder.embed(*self._missing[key]).astype(_STORED_TYPE).tobytes()
