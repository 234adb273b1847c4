"""Matches a query against the tools by the vectors of a sentence encoder."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from mcp_guard.search import passages
from mcp_guard.search.passages import Passage
from mcp_guard.search.profile import Profile

Vector = NDArray[np.float32]

_INTENT = 1.4
"""How much more it counts that query and tool agree on reading or writing."""
_SYNONYMS = 12
_LEAST_SYNONYMY = 0.3


class MeaningIndex:
    def __init__(
        self,
        profiles: Sequence[Profile],
        words: Sequence[str],
        vectors: Mapping[Passage, Vector],
        embed: Callable[[Passage], Vector],
    ) -> None:
        """Synonyms are found among `words`. `vectors` has those of `passages.of_catalog`. All have length 1."""
        self._embed = embed
        self._tools = np.stack([vectors[passages.of_tool(profile)] for profile in profiles])
        self._rows = {word: row for row, word in enumerate(words)}
        self._words = words
        self._word_vectors = np.array([vectors[word,] for word in self._words], dtype=np.float32)
        self._intent = unit(vectors[passages.READING] - vectors[passages.WRITING])
        unrelated = np.stack([vectors[passage] for passage in passages.UNRELATED])
        self._chance = float((unrelated @ unrelated.T)[np.triu_indices(len(unrelated), 1)].mean())

    def similarity(self, query: str) -> list[float]:
        """For each tool: about 0 if it has nothing to do with the query, and 1 if it says the same."""
        asked = self._embed(passages.of_query(query))
        asked = asked + np.float32(_INTENT * (asked @ self._intent)) * self._intent
        similarities: list[float] = self._compare(self._tools, asked).tolist()
        return similarities

    def synonyms(self, word: str) -> dict[str, float]:
        """The catalog's words that mean much the same, and how much, from 0 to 1."""
        if not self._words:
            return {}
        vector = self._word_vectors[self._rows[word]] if word in self._rows else self._embed((word,))
        likeness = (self._compare(self._word_vectors, vector) - _LEAST_SYNONYMY) / (1 - _LEAST_SYNONYMY)
        alike = np.flatnonzero(likeness > 0)
        nearest = alike[np.argsort(-likeness[alike])[:_SYNONYMS]]
        return {self._words[row]: min(float(likeness[row]), 1) for row in nearest}

    def weight_in(self, query: str, word: str) -> float:
        """How much of the query's meaning lies in one of its words, from 0 to 1."""
        return float(self._compare(self._embed((word,))[np.newaxis], self._embed(passages.of_query(query)))[0])

    def _compare(self, rows: Vector, vector: Vector) -> Vector:
        """Cosines, on one scale for every model. einsum stays on this thread, where BLAS would wake a pool."""
        cosines: Vector = np.einsum("ij,j->i", rows, vector)
        return (cosines - self._chance) / max(1 - self._chance, 1e-6)


def unit(vector: Vector) -> Vector:
    return vector / (float(np.linalg.norm(vector)) or 1)
