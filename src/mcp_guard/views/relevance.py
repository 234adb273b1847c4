"""Which texts some words are about. It serves `focus` and `search` alike.

A query becomes terms: its words, its compounds as typed (`go.mod`, `1.2.0`, `C++`) and its neighbouring pairs.
A term counts for more the fewer texts hold it, and the more exactly a text does.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress, count, pairwise

from mcp_guard.core.words import UNSPACED, words

Scores = dict[int, float]
"""What one term is worth in each text that holds it, by the text's index."""

_MOST_CHUNKS, _REMEMBERED = 24, 10_000
_QUOTES = "\"'`“”‘’«»()[]{}<>,;:!?.*。，、？！"
_LETTER = rf"[^\W_{UNSPACED}]"
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ations?|ings?|ions?|ures?|ies|ied|es|ed|ly|e|y|(?<!s)s)$")
_FILLER = re.compile(
    r"a|an|and|any|are|as|at|be|by|did|do|does|for|from|has|have|how|in|is|it|its|me|of|on|or|that|the|there|this|to"
    r"|was|were|what|when|where|which|who|why|with"
)

# How exactly a text holds a term, say `cache`.
_ALONE = 1.0  # the cache is
_IN_COMPOUND = 0.85  # cache-0, readCache
_INFLECTED = 0.65  # cached, caching
_IN_WORD = 0.25  # memcached
_WHOLE_TEXT_BONUS = 0.3


@dataclass(frozen=True)
class _Term:
    typed: str
    parts: tuple[str, ...]
    weight: float

    @cached_property
    def stem(self) -> str:
        """What any text that holds the term has in it."""
        return _ENDING.sub("", self.parts[-1]) if self.parts else self.typed

    @cached_property
    def _phrase(self) -> str:
        return f" {' '.join(self.parts)} "

    @cached_property
    def _opening(self) -> str:
        """The phrase with its end left open. A number or a short word has no longer forms."""
        if len(self.stem) < 3 or self.stem.isdigit():
            return self._phrase
        return " ".join(("", *self.parts[:-1], self.stem))

    @cached_property
    def _alone(self) -> re.Pattern[str]:
        typed = re.escape(self.typed)
        return re.compile(rf"{typed}(?<!\w{typed})(?<!\w[-.]{typed})(?![-.]?\w)")

    @cached_property
    def whole(self) -> re.Pattern[str]:
        """The term as typed, and not as a part of a longer word or number."""
        typed = re.escape(self.typed)
        before = rf"(?<!{_LETTER}{typed})(?<!\d\.(?=\d){typed})" * bool(re.match(_LETTER, self.typed))
        after = rf"(?!{_LETTER}|(?<=\d)\.\d)" * bool(re.match(_LETTER, self.typed[-1]))
        return re.compile(typed + before + after)

    def strength(self, text: str, folded: str) -> float:
        if self.stem not in folded and text.isascii():
            return 0.0
        if self._alone.search(folded):
            grade = _ALONE
        elif self.parts and self._phrase in _spaced(text):
            grade = _IN_COMPOUND
        elif self.parts and self._opening in _spaced(text):
            grade = _INFLECTED
        elif self.typed in folded and (len(self.typed) > 3 or not (self.typed.isascii() and self.parts)):
            grade = _IN_WORD
        else:
            return 0.0
        return grade * (1 + _WHOLE_TEXT_BONUS * min(1.0, len(self.typed) / len(folded)))


class Query:
    """Some words, ready to be held against many texts."""

    def __init__(self, text: str) -> None:
        self._terms = _terms(text)
        self.size = len(self._terms)
        self.words = [term.typed for term in self._terms if term.weight == 1]

    def scores(self, texts: Sequence[str]) -> list[Scores]:
        """For each term, its worth in the texts that hold it."""
        holders: list[Scores] = [{} for _ in self._terms]
        strengths_of = lru_cache(_REMEMBERED)(self.strengths)
        # Most texts hold no term, which one search tells. Accents may hide a term from that search.
        stems = re.compile("|".join([*(re.escape(term.stem) for term in self._terms), "[^\0-\x7f…]"]))
        for index in compress(count(), map(stems.search, map(str.lower, texts))):
            for holder, strength in zip(holders, strengths_of(texts[index]), strict=False):
                if strength:
                    holder[index] = strength
        return self.weigh(holders, len(texts))

    def strengths(self, text: str) -> Sequence[float]:
        """How exactly the text holds each term. Empty if it holds none."""
        folded = text.casefold()
        strengths = [term.strength(text, folded) for term in self._terms]
        return strengths if any(strengths) else ()

    def count(self, texts: Iterable[str]) -> int:
        """How many of the texts have every word as it was typed, in any letter case. Ranking is looser than this."""
        matching: Iterable[str] = map(str.casefold, texts)
        for term in self._terms:
            if term.weight == 1:
                matching = filter(term.whole.search, matching)
        return sum(1 for _ in matching) if self.words else 0

    def absent(self, text: str) -> list[str]:
        """The words that the text does not have as they were typed."""
        folded = text.casefold()
        return [term.typed for term in self._terms if term.weight == 1 and not term.whole.search(folded)]

    def missing(self, scores: Sequence[Scores]) -> list[str]:
        """The words that no text holds."""
        return [term.typed for term, held in zip(self._terms, scores, strict=True) if term.weight == 1 and not held]

    def weigh(self, holders: Sequence[Scores], among: int) -> list[Scores]:
        """Each term's strengths, scaled by how rare the term is among so many texts."""
        weighed = []
        for term, holder in zip(self._terms, holders, strict=False):
            frequency = sum(strength * strength for strength in holder.values())
            worth = term.weight * math.log(1 + among / max(frequency, 1))
            weighed.append({index: worth * strength for index, strength in holder.items()})
        return weighed


def rank(texts: Sequence[str], words: str) -> list[int]:
    """The indexes of the texts that match, best first."""
    return best_first(total(Query(words).scores(texts)))


def best_first(scores: Scores) -> list[int]:
    """The indexes by score. Those that are all but equal keep their order."""
    return sorted(scores, key=lambda index: (-round(scores[index], 1), index))


def total(scores: Sequence[Scores]) -> Scores:
    totals: Scores = defaultdict(float)
    for holder in scores:
        for index, worth in holder.items():
            totals[index] += worth
    return dict(totals)


@lru_cache(1)
def _spaced(text: str) -> str:
    return f" {' '.join(words(text))} "


def _terms(text: str) -> list[_Term]:
    chunks = [chunk.strip(_QUOTES) or chunk for chunk in text.split()[:_MOST_CHUNKS]]
    telling = [chunk for chunk in chunks if not _FILLER.fullmatch(chunk.lower())] or chunks
    weights = {f"{first} {second}": 0.5 for first, second in pairwise(chunks) if first in telling or second in telling}
    for chunk in telling:
        if len(parts := words(chunk)[:_MOST_CHUNKS]) > 1:
            # A sentence in a script without spaces is one chunk, so its parts have to carry it.
            weights = dict.fromkeys(parts, 0.6 / math.sqrt(len(parts))) | weights
        weights[chunk] = 1.0
    return [_Term(typed.casefold(), tuple(words(typed)), weight) for typed, weight in weights.items()]
