"""Matches a query's words against the tools' own: by BM25F, and by how nearly they spell a name."""

from __future__ import annotations

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from rapidfuzz import fuzz, process

from mcp_guard.core.words import words
from mcp_guard.search.profile import Profile
from mcp_guard.search.vocabulary import PARTIAL, Term, Vocabulary, joined

_NEGLIGIBLE = 0.02
"""The stand-ins of common words are many, have long lists of tools, and hardly change the order."""
_SATURATION = 1.0
_LENGTH_DISCOUNT = 0.75
_FIELD_WEIGHTS = (4.0, 1.0, 1.0, 1.0, 1.0, 0.5)
"""Server, name, summary, description, parameters, notes. A word of the name tends to recur in the next two."""


class WordIndex:
    def __init__(self, profiles: Sequence[Profile]) -> None:
        self._size = len(profiles)
        in_names = {word for profile in profiles for word in profile.server + profile.name}
        texts = [[joined(field, in_names) for field in _fields(profile)] for profile in profiles]
        known = in_names.union(*(field for tool in texts for field in tool))
        self.vocabulary = Vocabulary(sorted(known), in_names)
        self._postings = _postings(texts, self.vocabulary.stem_of)
        self._spellings = [
            [_in_order(joined(profile.name, in_names)) for profile in profiles],
            [_in_order(joined(profile.server + profile.name, in_names)) for profile in profiles],
        ]
        self._by_initials: dict[str, set[int]] = defaultdict(set)
        for number, profile in enumerate(profiles):
            initials = "".join(word[0] for word in profile.name)
            for run in {initials[at : at + length] for at in range(len(initials)) for length in (2, 3)}:
                self._by_initials[run].add(number)

    def coverage(self, terms: Sequence[Term], synonyms: Mapping[str, Mapping[str, float]]) -> list[float]:
        """For each tool, how much of the query it has, from 0 to 1. Rare words count for more.

        `synonyms` gives, for a word, the words that may stand in for it, and how well.
        """
        whole = sum(self._rarity(term.stem) for term in terms)
        matches = [self._matches(term, synonyms.get(term.word, {}), whole) for term in terms]
        return list(map(sum, zip([0.0] * self._size, *matches, strict=True)))

    def name_likeness(self, terms: Sequence[Term]) -> list[float]:
        """For each tool, how nearly the query spells its name, in any order: near 0 unless it is close."""
        likeness = [0.0] * self._size
        query = _in_order(term.word for term in terms)
        for names in self._spellings if query else []:
            for _, ratio, number in process.extract_iter(query, names, scorer=fuzz.ratio, score_cutoff=40):
                likeness[number] = max(likeness[number], (ratio / 100) ** 4)
        return likeness

    def _matches(self, term: Term, synonyms: Mapping[str, float], whole: float) -> list[float]:
        """Each tool's best match for the term, as a share of the whole query. No stand-in is worth more than it."""
        rarity = self._rarity(term.stem)
        stand_ins = [(term.stem, 1.0), *((stem, PARTIAL) for stem in term.near_stems)]
        stand_ins += [(self.vocabulary.stem_of.get(word, word), likeness) for word, likeness in synonyms.items()]
        best = [0.0] * self._size
        for number in self._by_initials.get(term.word, ()) if term.is_initials else ():
            best[number] = PARTIAL * rarity / whole
        for stem, likeness in dict(sorted(stand_ins)).items():
            share = likeness * min(rarity, self._rarity(stem)) / whole
            if stem in self._postings and (stem == term.stem or share >= _NEGLIGIBLE):
                for number, strength in zip(*self._postings[stem], strict=True):
                    if share * strength > best[number]:
                        best[number] = share * strength
        return best

    def _rarity(self, stem: str) -> float:
        having = len(self._postings[stem][0]) if stem in self._postings else 0
        return math.log(1 + (self._size - having + 0.5) / (having + 0.5))


def _fields(profile: Profile) -> list[list[str]]:
    texts = (profile.summary, profile.description, f"{profile.parameters} {profile.choices}", profile.notes)
    return [profile.server, profile.name, *map(words, texts)]


def _postings(
    texts: Sequence[Sequence[list[str]]], stem_of: Mapping[str, str]
) -> dict[str, tuple[array[int], array[float]]]:
    """For each stem, the tools that have it and how strongly, from 0 to 1."""
    usual_lengths = [sum(map(len, column)) / len(texts) or 1 for column in zip(*texts, strict=True)]
    postings: dict[str, tuple[array[int], array[float]]] = defaultdict(lambda: (array("I"), array("f")))
    for number, tool in enumerate(texts):
        frequencies: dict[str, float] = defaultdict(float)
        for field, weight, usual_length in zip(tool, _FIELD_WEIGHTS, usual_lengths, strict=True):
            worth = weight / (1 - _LENGTH_DISCOUNT + _LENGTH_DISCOUNT * len(field) / usual_length)
            for word, count in Counter(field).items():
                frequencies[stem_of[word]] += count * worth
        for stem, frequency in frequencies.items():
            numbers, strengths = postings[stem]
            numbers.append(number)
            strengths.append(frequency / (frequency + _SATURATION))
    return dict(postings)


def _in_order(name: Iterable[str]) -> str:
    return " ".join(sorted(set(name)))
