"""Matches a query's words against the tools' own: by BM25F, and by how nearly they spell a name."""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from rapidfuzz import fuzz, process

from mcp_guard.core.words import words
from mcp_guard.search.profile import Profile
from mcp_guard.search.vocabulary import PARTIAL, Term, Vocabulary, joined

_LENGTH_DISCOUNT = 0.75
_FIELD_WEIGHTS = (4.0, 1.0, 1.0, 1.0, 1.0, 0.5, 0.25)
"""Server, name, summary, description, parameters, notes, and the server's instructions."""
_FIELDS = len(_FIELD_WEIGHTS)
_INSTRUCTION_WORDS = 100


class WordIndex:
    """A *place* is one field of one tool, numbered in order. A word counts once in each place."""

    def __init__(self, profiles: Sequence[Profile], instructions: Sequence[str]) -> None:
        self._size = len(profiles)
        places, lengths = _places(profiles, instructions)
        usual = [sum(lengths[field::_FIELDS]) / self._size or 1 for field in range(_FIELDS)]
        self._worth = array("f", (_worth(length, place % _FIELDS, usual) for place, length in enumerate(lengths)))
        in_names = {word for profile in profiles for word in f"{profile.server} {profile.name}".split()}
        # Each distinct run of characters is split and stemmed once, which keeps the start quick on a large catalog.
        words_of = {run: joined(words(run), in_names) for run in places}
        self.vocabulary = Vocabulary(sorted(in_names.union(*words_of.values())), in_names)
        self._postings: dict[str, array[int]] = defaultdict(partial(array, "I"))
        for run, its_words in words_of.items():
            for word in set(its_words):
                self._postings[self.vocabulary.stem_of[word]].extend(places[run])
        self._spellings = [
            [_in_order(joined(profile.name.split(), in_names)) for profile in profiles],
            [_in_order(joined(f"{profile.server} {profile.name}".split(), in_names)) for profile in profiles],
        ]
        self._initials = ["".join([word[0] for word in profile.name.split()]) for profile in profiles]

    def coverage(self, terms: Sequence[Term]) -> dict[int, float]:
        """For each tool that has any of the query, how much, from 0 to 1. Rare words count for more."""
        own = [self._strengths(term.stem) for term in terms]
        whole = sum(map(self._rarity, own))
        coverage: dict[int, float] = defaultdict(float)
        for term, strengths in zip(terms, own, strict=True):
            rarity = self._rarity(strengths)
            best = {number: strength * rarity for number, strength in strengths.items()}
            for near in self._near_matches(term):
                worth = PARTIAL * min(rarity, self._rarity(near))  # no stand-in is worth more than the word itself
                for number, strength in near.items():
                    if strength * worth > best.get(number, 0):
                        best[number] = strength * worth
            for number, match in best.items():
                coverage[number] += match / whole
        return coverage

    def name_likeness(self, terms: Sequence[Term]) -> dict[int, float]:
        """For each tool, how nearly the query spells its name, in any order: near 0 unless it is close."""
        likeness: dict[int, float] = {}
        query = _in_order(term.word for term in terms)
        for names in self._spellings if query else []:
            for _, ratio, number in process.extract_iter(query, names, scorer=fuzz.ratio, score_cutoff=50):
                likeness[number] = max(likeness.get(number, 0), (ratio / 100) ** 4)
        return likeness

    def _near_matches(self, term: Term) -> list[dict[int, float]]:
        matches = [self._strengths(stem) for stem in term.near_stems - {term.stem}]
        if term.is_initials:
            matches.append({number: 1 for number, initials in enumerate(self._initials) if term.word in initials})
        return matches

    def _strengths(self, stem: str) -> dict[int, float]:
        """The tools that have the stem, and how strongly, from 0 to 1."""
        frequencies: dict[int, float] = defaultdict(float)
        for place in self._postings.get(stem, ()):
            frequencies[place // _FIELDS] += self._worth[place]
        return {number: frequency / (frequency + 1) for number, frequency in frequencies.items()}

    def _rarity(self, having: Mapping[int, float]) -> float:
        return math.log(1 + (self._size - len(having) + 0.5) / (len(having) + 0.5))


def _places(profiles: Sequence[Profile], instructions: Sequence[str]) -> tuple[dict[str, list[int]], list[int]]:
    """Where each run of characters between spaces stands, and how many runs each place has."""
    places: dict[str, list[int]] = defaultdict(list)
    lengths: list[int] = []
    openings = {text: " ".join(text.split()[:_INSTRUCTION_WORDS]) for text in set(instructions)}
    for each, advice in zip(profiles, instructions, strict=True):
        for text in (
            each.server,
            each.name,
            each.summary,
            each.description,
            each.parameters,
            each.notes,
            openings[advice],
        ):
            runs, place = text.split(), len(lengths)
            lengths.append(len(runs))
            for run in set(runs):
                places[run].append(place)
    return places, lengths


def _worth(length: int, field: int, usual_lengths: Sequence[float]) -> float:
    return _FIELD_WEIGHTS[field] / (1 - _LENGTH_DISCOUNT + _LENGTH_DISCOUNT * length / usual_lengths[field])


def _in_order(name: Iterable[str]) -> str:
    return " ".join(sorted(set(name)))
