"""Weighs meaning, words and what else is known of the tools into one order.

Scores are roughly log-odds: a gap of 1 is e times as likely. The weights are round values, and not fitted.
"""

from __future__ import annotations

import heapq
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from mcp_guard.core.model import Tool
from mcp_guard.core.words import words
from mcp_guard.search.lexical import WordIndex
from mcp_guard.search.profile import Profile
from mcp_guard.search.vocabulary import REMOVING, Term

_MEANING, _SERVER_MEANING, _COVERAGE, _NAME = 30, 10, 10, 2
_COVERAGE_ALONE, _NAME_ALONE = 20, 10
"""Without a model."""
_CLOSE, _CLOSE_ALONE, _FOREIGN, _LENGTH = 15, 4, 5, 4
"""A long query needs less evidence: it has details that no tool's text has."""
_UNASKED = 2
_READING = 3
"""A question shares its nouns with the tools that write, so those that read get a start."""
_SIBLINGS = 0.5
"""A large server is not asked for more often than a small one, so each of its tools is less likely."""
_HABIT, _MOST_CALLS = 0.5, 20
_OUT_OF_THE_RUNNING = 8
"""A tool this far behind the first is three thousand times less likely."""

_STEP_BREAK = re.compile(r"\s(?:and then|and|[Tt]hen|after that)\s(?=[a-z])|;\s")
_MOST_STEPS = 3
_DEPRECATED = re.compile(r"\bDEPRECATED\b|(?i:(?:^|[.\n])\W{0,9}(?:this \w+ is |(?:is )?now )?deprecated\b)")
_REMOVAL_VERBS = frozenset(REMOVING.split())
_READING_NAME = re.compile(r"(?:get|read|show|view|fetch|retrieve|list|browse|search|find|query|lookup|describe)\b")
_ASKS_TO_REMOVE = re.compile(
    r"\b(?:rm|del|rid|clear|clean|cancel|trash|discard|forget|revoke|kill|throw|tear)\b|\btake\b.{0,40}\boff\b",
    re.IGNORECASE,
)
_ASKS_TO_READ = re.compile(
    r"\W*(?:get|list|show|read|view|find|search|what|which|who|when|where|why|how (?:many|much)|is|are|did|does)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Ranking:
    tools: list[Tool]
    contenders: list[Tool]
    """Those of them that may well be meant."""
    close: bool


def readings(query: str) -> list[str]:
    """The query, and then each of its steps if it has several. A name such as `listOrders` is read as words."""
    if " " not in query and query.isascii():
        return [" ".join(words(query))]
    steps = _STEP_BREAK.split(query)
    # `search and replace` is one step.
    has_steps = 1 < len(steps) <= _MOST_STEPS and len(steps[0].split()) > 1
    return [query, *steps] if has_steps else [query]


class Ranker:
    def __init__(self, tools: Sequence[Tool], instructions: Mapping[str, str]) -> None:
        self.tools = tools
        self.profiles = [Profile.of(tool) for tool in tools]
        self._words = WordIndex(self.profiles, [instructions.get(tool.server, "") for tool in tools])
        self._servers = [tool.server for tool in tools]
        self._sizes = Counter(self._servers)
        self._reads = [
            tool.read_only or bool(_READING_NAME.match(profile.name))
            for tool, profile in zip(tools, self.profiles, strict=True)
        ]
        self._priors = [-_SIBLINGS * math.log(self._sizes[server] + 2) for server in self._servers]

    def rank(
        self,
        query: str,
        similarities: Sequence[Sequence[Sequence[float]]],
        calls: Mapping[str, int],
        *,
        server: str | None,
        most: int,
    ) -> Ranking:
        """The best tools, of one server or of all. There has to be at least one.

        `similarities` are by model, reading of the query and tool: of no model, of one, or of an English one and then
        a multilingual one. `calls` says how often each tool has been used.
        """
        priors = {
            number: self._priors[number] + _HABIT * math.log1p(min(calls.get(tool.ref, 0), _MOST_CALLS))
            for number, tool in enumerate(self.tools)
            if server in (None, tool.server)
        }
        orders, contenders, close = [], set(), False
        for at, text in enumerate(readings(query)):
            terms = self._words.vocabulary.terms(text)
            evidence = self._evidence(terms, [model[at] for model in similarities])
            if at == 0:
                whole = evidence
            else:  # a step is read in the light of the whole: "comment on it"
                evidence = [(2 * own + all_) / 3 for own, all_ in zip(evidence, whole, strict=True)]
            start = _READING if _ASKS_TO_READ.match(text) and not _ASKS_TO_REMOVE.search(text) else 0
            scores = {n: evidence[n] + prior + start * self._reads[n] for n, prior in priors.items()}
            order = self._order(scores, text if at else query, terms, most)
            orders.append(order)
            contenders |= {number for number in order if scores[order[0]] - scores[number] < _OUT_OF_THE_RUNNING}
            close |= max(evidence[number] for number in order) >= self._needed(terms, by_meaning=bool(similarities))
        # The whole query's best tool leads. Then the steps take turns.
        turns = chain.from_iterable(zip(*orders[1:] or orders, strict=True))
        order = list(dict.fromkeys([orders[0][0], *turns]))[:most]
        return Ranking([self.tools[n] for n in order], [self.tools[n] for n in order if n in contenders], close)

    def _order(self, scores: Mapping[int, float], query: str, terms: Sequence[Term], most: int) -> list[int]:
        best = heapq.nlargest(most + 10, scores, key=scores.__getitem__)
        unasked = {number for number in best if not self._may_lead(number, query, terms)}
        best.sort(key=lambda number: _UNASKED * (number in unasked) - scores[number])
        leader = next((number for number in best if number not in unasked), best[0])
        return [leader, *(number for number in best if number != leader)]

    def _needed(self, terms: Sequence[Term], *, by_meaning: bool) -> float:
        """The evidence below which no tool is said to fit."""
        if not by_meaning:
            return _CLOSE_ALONE
        # A word that no tool has, among words that they do have, often names a product that is not here.
        known = sum(term.is_known for term in terms) / max(len(terms), 1)
        foreign = 4 * known * (1 - known) * len(self.tools) / (len(self.tools) + 100)
        by_chance = math.log(len(self.tools) / 1000)  # the more tools there are, the better the best of them fits
        return _CLOSE + by_chance + _FOREIGN * foreign - _LENGTH * math.log(min(len(terms), 10) or 1)

    def _evidence(self, terms: Sequence[Term], similarities: Sequence[Sequence[float]]) -> list[float]:
        """How strongly a query speaks for each tool."""
        evidence = [0.0] * len(self.tools)
        if similarities:
            # The English model has half the say when the catalog has all the query's words, and none when it has none.
            english = sum(term.is_known for term in terms) / max(len(terms), 1) / 2
            pairs = zip(similarities[0], similarities[-1], strict=True)
            alike = [english * first + (1 - english) * last for first, last in pairs]
            by_server = dict.fromkeys(self._sizes, 0.0)
            for server, each in zip(self._servers, alike, strict=True):
                by_server[server] += each
            usual = sum(alike) / len(alike)
            lift = {name: _SERVER_MEANING * (total / self._sizes[name] - usual) for name, total in by_server.items()}
            evidence = [_MEANING * each + lift[server] for server, each in zip(self._servers, alike, strict=True)]
        coverage_weight, name_weight = (_COVERAGE, _NAME) if similarities else (_COVERAGE_ALONE, _NAME_ALONE)
        coverage_weight *= len(terms) ** 0.25  # half of a long query's words say more than half of a short one's
        for number, share in self._words.coverage(terms).items():
            evidence[number] += coverage_weight * share
        for number, likeness in self._words.name_likeness(terms).items():
            evidence[number] += name_weight * likeness
        return evidence

    def _may_lead(self, number: int, query: str, terms: Sequence[Term]) -> bool:
        """A tool that is deprecated or destructive comes first only if the query asks for that."""
        tool, name = self.tools[number], self.profiles[number].name.split()
        if len(name) > 1 and tool.name in query:
            return True
        if "deprecated" in name or _DEPRECATED.search(tool.description[:1000]):
            return "deprecated" in query.lower()
        asked = {stem for term in terms for stem in (term.stem, *term.near_stems)}
        stem_of = self._words.vocabulary.stem_of
        if verbs := _REMOVAL_VERBS.intersection(name):
            # The words of another language cannot be checked, so there the models decide.
            is_foreign = 2 * sum(term.is_known for term in terms) < len(terms)
            return is_foreign or any(stem_of[verb] in asked for verb in verbs) or bool(_ASKS_TO_REMOVE.search(query))
        # Many servers call every write destructive, and a request to write has too many forms to list.
        asks_to_read = bool(_ASKS_TO_READ.match(query)) or len(terms) == 1
        return not (tool.destructive and asks_to_read) or any(stem_of[verb] in asked for verb in name[:1])
