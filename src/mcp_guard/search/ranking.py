"""Weighs what the words and the meaning say into one order. Scores are log-odds: a gap of 1 is e times as likely."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcp_guard.core.model import Tool
from mcp_guard.search.lexical import WordIndex
from mcp_guard.search.profile import Profile

if TYPE_CHECKING:
    from mcp_guard.search.meaning import MeaningIndex


@dataclass(frozen=True)
class _Weights:
    meaning: float
    coverage: float
    name: float
    close: float
    """The evidence below which no tool is said to fit a query of one word."""
    length: float
    """How that falls as a query grows: a long one has details that no tool's text has."""
    foreign: float
    """How it rises for a query that turns on a word which no tool has, and so is probably about another product."""


# Fitted by logistic regression on model-labelled queries, and checked on servers that were left out of the fit.
_BY_NUMBER_OF_MODELS = (
    _Weights(meaning=0, coverage=21, name=12, close=3.5, length=0, foreign=0),
    _Weights(meaning=25, coverage=10.5, name=3.5, close=11.8, length=4.6, foreign=20),
    _Weights(meaning=28, coverage=9.3, name=2, close=16.2, length=4.6, foreign=15),
)
_BREADTH = 0.75
_OUT_OF_THE_RUNNING = 8.5
"""A tool this far behind the first is five thousand times less likely."""
_MOST_WORDS_EMBEDDED = 12


@dataclass(frozen=True)
class Ranking:
    tools: list[Tool]
    contenders: int
    """How many of them, from the first on, may well be the one meant."""
    close: bool


class Ranker:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self.tools = tools
        self.profiles = [Profile.of(tool) for tool in tools]
        self._words = WordIndex(self.profiles)
        siblings = Counter(tool.server for tool in tools)
        self._priors = [
            _BREADTH * _breadth(profile, siblings[tool.server])
            for tool, profile in zip(tools, self.profiles, strict=True)
        ]

    def rank(self, query: str, meanings: Sequence[MeaningIndex], *, server: str | None, most: int) -> Ranking:
        """The best tools, of one server or of all. There has to be at least one.

        `meanings` are from no model, from one, or from an English one and then a multilingual one.
        """
        evidence, needed = self._evidence(query, meanings)
        scores = {
            number: evidence[number] + self._priors[number]
            for number, tool in enumerate(self.tools)
            if server in (None, tool.server)
        }
        best = heapq.nlargest(most, scores, key=scores.__getitem__)
        return Ranking(
            tools=[self.tools[number] for number in best],
            contenders=sum(scores[best[0]] - scores[number] < _OUT_OF_THE_RUNNING for number in best),
            close=max(evidence[number] for number in best) >= needed,
        )

    def _evidence(self, query: str, meanings: Sequence[MeaningIndex]) -> tuple[list[float], float]:
        """How strongly the query speaks for each tool, and how strongly it has to for a close match."""
        weights, terms = _BY_NUMBER_OF_MODELS[len(meanings)], self._words.vocabulary.terms(query)
        known = sum(term.is_known for term in terms) / max(len(terms), 1)
        if meanings:
            first, embedded = meanings[0], [term for term in terms if term.word.isalpha()][:_MOST_WORDS_EMBEDDED]
            similarities = _similarities(query, meanings, known)
            synonyms = {term.word: first.synonyms(term.word) for term in embedded}
            foreign = max((first.weight_in(query, term.word) for term in embedded if not term.is_known), default=0)
        else:
            similarities, synonyms, foreign = [0.0] * len(self.tools), {}, 0
        # Half of a long query's words say more than half of a short one's.
        coverage_weight = weights.coverage * len(terms) ** 0.25
        signals = zip(
            similarities, self._words.coverage(terms, synonyms), self._words.name_likeness(terms), strict=True
        )
        evidence = [
            weights.meaning * alike + coverage_weight * has + weights.name * name for alike, has, name in signals
        ]
        # An unknown word says little when the others are unknown too, or when a small catalog lacks most words.
        foreign *= known * len(self.tools) / (len(self.tools) + 100)
        length = math.log(min(len(terms), _MOST_WORDS_EMBEDDED) or 1)
        return evidence, weights.close + weights.foreign * foreign - weights.length * length


def _similarities(query: str, meanings: Sequence[MeaningIndex], known: float) -> list[float]:
    """The English model has half the say when the catalog has all the query's words, and none when it has none."""
    english, *others = (meaning.similarity(query) for meaning in meanings)
    if not others:
        return english
    return [known / 2 * one + (1 - known / 2) * other for one, other in zip(english, others[0], strict=True)]


def _breadth(profile: Profile, siblings: int) -> float:
    """A tool with a short name, many parameters and few siblings does more jobs. A long text matches more by chance."""
    narrowness = (siblings + 2) * max(len(profile.name), 1) * (len(profile.description.split()) + 5)
    return math.log((profile.parameter_count + 1) / narrowness)
