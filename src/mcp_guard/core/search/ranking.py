"""Weighs what the words and the meaning say into one order. Scores are log-odds: a gap of 1 is e times as likely."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcp_guard.core.model import Tool
from mcp_guard.core.search.lexical import WordIndex
from mcp_guard.core.search.profile import Profile

if TYPE_CHECKING:
    from mcp_guard.core.search.meaning import MeaningIndex


@dataclass(frozen=True)
class _Weights:
    meaning: float
    coverage: float
    name: float
    close: float
    """The evidence below which no tool is said to fit."""


# Fitted by logistic regression on model-labelled queries, and checked on servers that were left out of the fit.
_BY_MEANING = _Weights(meaning=25, coverage=10.5, name=3.5, close=6.8)
_BY_WORDS = _Weights(meaning=0, coverage=21, name=12, close=3.5)
_BREADTH = 0.75
_UNKNOWN_WORD = 5.5
_OUT_OF_THE_RUNNING = 7.0
"""A tool this far behind the first is a thousand times less likely."""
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

    def rank(self, query: str, meaning: MeaningIndex | None, *, server: str | None, most: int) -> Ranking:
        """The best tools, of one server or of all. There has to be at least one."""
        evidence, needed = self._evidence(query, meaning)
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

    def _evidence(self, query: str, meaning: MeaningIndex | None) -> tuple[list[float], float]:
        """How strongly the query speaks for each tool, and how strongly it has to for a close match."""
        terms = self._words.vocabulary.terms(query)
        if meaning:
            embedded = [term for term in terms if term.word.isalpha()][:_MOST_WORDS_EMBEDDED]
            weights, similarities = _BY_MEANING, meaning.similarity(query)
            synonyms = {term.word: meaning.synonyms(term.word) for term in embedded}
            # A query that turns on a word which no tool has is probably about some other product.
            foreign = max((meaning.weight_in(query, term.word) for term in embedded if not term.is_known), default=0)
        else:
            weights, similarities, synonyms, foreign = _BY_WORDS, [0.0] * len(self.tools), {}, 0
        # Half of a long query's words say more than half of a short one's.
        coverage_weight = weights.coverage * len(terms) ** 0.25
        signals = zip(
            similarities, self._words.coverage(terms, synonyms), self._words.name_likeness(terms), strict=True
        )
        evidence = [
            weights.meaning * alike + coverage_weight * has + weights.name * name for alike, has, name in signals
        ]
        # A small catalog lacks most words, so that lacking one says little.
        return evidence, weights.close + _UNKNOWN_WORD * foreign * len(self.tools) / (len(self.tools) + 100)


def _breadth(profile: Profile, siblings: int) -> float:
    """A tool with a short name, many parameters and few siblings does more jobs. A long text matches more by chance."""
    narrowness = (siblings + 2) * max(len(profile.name), 1) * (len(profile.description.split()) + 5)
    return math.log((profile.parameter_count + 1) / narrowness)
