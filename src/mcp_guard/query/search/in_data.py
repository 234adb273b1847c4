"""Searching parsed data. Words add up as far as they stand in the same small part of the tree."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from heapq import nlargest
from typing import Any

from mcp_guard.query.answer import Value
from mcp_guard.query.search.hits import MOST_ANCHORS, Match
from mcp_guard.query.search.neighbours import Neighbours
from mcp_guard.query.tree import Path, Tree, is_leaf, leaf_text, members
from mcp_guard.views.relevance import Query, Scores, total
from mcp_guard.views.roles import NUMBERS

_IN_KEY, _IN_OUTER_KEY = 0.85, 0.7
_NAME_PARTS = 6
_SMALL_PART = 300
_SAME_RECORD = 0.85
_USUAL = 0.93


class DataHaystack:
    most_tokens = 600

    def __init__(self, root: Any, query: Query) -> None:
        self._tree = Tree(root)
        self._in_value = cache(query.strengths)
        self._in_name = cache(self._name_strengths)
        self._paths: list[Path] = []
        self._sizes: dict[Path, int] = {}
        self._holders: list[Scores] = [{} for _ in range(query.size)]
        self._named: dict[tuple[str, ...], dict[int, Any]] = defaultdict(dict)
        self._leaves = 0
        self._scan(self._tree.root, (), ())
        self._favour_the_unusual()
        self.scores = query.weigh(self._holders, self._leaves)
        self._indexes = {path: index for index, path in enumerate(self._paths)}
        self._neighbours = Neighbours(self._tree, query, self._worths)
        self.matches = self._matches(total(self.scores))

    def show(self, anchor: int, allowance: int) -> Value | None:
        return self._neighbours.around(self._paths[anchor], allowance)

    def _worths(self, leaf: Path) -> list[float]:
        index = self._indexes.get(leaf)
        return [] if index is None else [holder.get(index, 0) for holder in self.scores]

    def _scan(self, value: Any, path: Path, names: tuple[str, ...]) -> int:
        """Note the leaves that match, and the size of each part that holds one. Returns the value's size."""
        size, before = 0, len(self._paths)
        for key, member in members(value):
            name = (*names[1 - _NAME_PARTS :], key) if type(key) is str else names
            if not is_leaf(member):
                size += self._scan(member, (*path, key), name)
                continue
            text = leaf_text(member)
            size += min(len(text), _SMALL_PART) + 12
            self._leaves += 1
            in_value, in_name = self._in_value(text), self._in_name(name)
            if in_value or in_name:
                index = len(self._paths)
                self._paths.append((*path, key))
                for strengths in (in_value, in_name):
                    for holder, strength in zip(self._holders, strengths, strict=False):
                        if strength > holder.get(index, 0):
                            holder[index] = strength
                if not in_value:
                    self._named[name][index] = float(text) if type(member) in NUMBERS else text
        if len(self._paths) > before:
            self._sizes[path] = size
        return size

    def _name_strengths(self, name: tuple[str, ...]) -> Sequence[float]:
        whole = self._in_value(".".join(name))
        own = self._in_value(name[-1]) if whole else ()
        return [max(_IN_OUTER_KEY * each, _IN_KEY * own[term] if own else 0) for term, each in enumerate(whole)]

    def _favour_the_unusual(self) -> None:
        """Whoever names a field and no value is after its rare values, or its largest or smallest."""
        for values in self._named.values():
            counts = Counter(values.values())
            numbers = [value for value in counts if not isinstance(value, str)]
            extremes = (min(numbers), max(numbers)) if len(numbers) > 10 else ()
            for index, value in values.items():
                rarity = 1 if value in extremes else 0.5 if extremes else counts[value] ** -0.5
                for holder in self._holders:
                    if index in holder:
                        holder[index] *= _USUAL + (1 - _USUAL) * rarity

    def _matches(self, own: Scores) -> list[Match]:
        scores = dict.fromkeys(nlargest(MOST_ANCHORS, sorted(own), key=own.__getitem__), 0.0)
        around = {self._paths[index][:end] for index in scores for end in range(len(self._paths[index]))}
        closeness = {part: self._closeness(part) for part in sorted(around, key=len)}
        for holder in filter(None, self.scores):
            near = self._near(holder, closeness)
            for index in scores:
                scores[index] += max(holder.get(index, 0), near[self._paths[index][:-1]])
        # Of the matches in one record, the one that says most by itself leads, and the others step back.
        best: dict[Path, int] = {}
        for index in sorted(scores, key=lambda index: (-round(scores[index], 2), -own[index], index)):
            best.setdefault(self._tree.item(self._paths[index]), index)
        seen: Counter[Path] = Counter()
        matches = []
        for item, index in best.items():
            record = self._tree.record(self._paths[index])
            matches.append(Match(scores[index] * _SAME_RECORD ** min(seen[record], 2), index, item))
            seen[record] += 1
        return sorted(matches, key=lambda match: (-round(match.score, 2), match.anchor))

    def _closeness(self, part: Path) -> float:
        """How far two words in a part belong together. In two records of a list they do not."""
        return 0 if self._tree.is_collection(part) else 0.9 / (1 + 0.2 * math.log2(1 + self._sizes[part] / _SMALL_PART))

    def _near(self, holder: Scores, closeness: dict[Path, float]) -> dict[Path, float]:
        """What a term adds to the leaves of each part, from inside the part or from one around it."""
        inside: dict[Path, float] = {}
        for index, worth in holder.items():
            part = self._paths[index][:-1]
            while inside.get(part, 0) < worth:
                inside[part] = worth
                part = part[:-1]
        near: dict[Path, float] = {}
        for part, close in closeness.items():  # outermost first
            near[part] = max(near.get(part[:-1], 0), inside.get(part, 0) * close)
        return near
