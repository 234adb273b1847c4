"""Searching parsed data. Words add up as far as they stand in the same small part of the tree."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from mcp_guard.core.query.answer import Path, Value, is_leaf, leaf_text, members
from mcp_guard.core.query.search.fields import Fields
from mcp_guard.core.query.search.hits import Match
from mcp_guard.core.relevance import Query, Scores

_IN_NAME = 0.8
_NAME_PARTS = 6
_SMALL_PART = 300
_SAME_RECORD = 0.85


class DataHaystack:
    summary = "Best matches first, cut to their likeliest fields (`path` gives all):"

    def __init__(self, root: Any, query: Query) -> None:
        self._query = query
        self._paths: list[Path] = []
        self._sizes: dict[Path, int] = {}
        self._strengths: dict[str, Sequence[float]] = {}
        self._holders: list[Scores] = [{} for _ in range(query.size)]
        self._leaves = 0
        self._scan(root, (), ())
        self.scores = query.weigh(self._holders, self._leaves)
        own: dict[Path, float] = defaultdict(float)
        for holder in self.scores:
            for index, worth in holder.items():
                own[self._paths[index]] += worth
        self._fields = Fields(root, query, own)
        self.matches = self._matches(own)

    def show(self, anchor: int, allowance: int) -> Value | None:
        return self._fields.around(self._paths[anchor], allowance)

    def _scan(self, value: Any, path: Path, names: tuple[str, ...]) -> int:
        """Note the leaves that match, and the size of each part that holds one. Returns the value's size."""
        size, before = 0, len(self._paths)
        for key, member in members(value):
            named = (*names[1 - _NAME_PARTS :], key) if type(key) is str else names
            if not is_leaf(member):
                size += self._scan(member, (*path, key), named)
                continue
            text = leaf_text(member)
            size += min(len(text), _SMALL_PART) + 12
            self._leaves += 1
            in_value, in_name = self._held(text), self._held(".".join(named))
            if in_value or in_name:
                for term, holder in enumerate(self._holders):
                    if strength := max(in_value[term] if in_value else 0, in_name[term] * _IN_NAME if in_name else 0):
                        holder[len(self._paths)] = strength
                self._paths.append((*path, key))
        if len(self._paths) > before:
            self._sizes[path] = size
        return size

    def _held(self, text: str) -> Sequence[float]:
        if (strengths := self._strengths.get(text)) is None:
            strengths = self._strengths[text] = self._query.strengths(text)
        return strengths

    def _matches(self, own: dict[Path, float]) -> list[Match]:
        scores = [0.0] * len(self._paths)
        closeness = {part: 0.9 / (1 + 0.2 * math.log2(1 + size / _SMALL_PART)) for part, size in self._sizes.items()}
        for holder in filter(None, self.scores):
            near = self._near(holder, closeness)
            for index, path in enumerate(self._paths):
                scores[index] += max(holder.get(index, 0), near[path[:-1]])
        # Of the matches in one record, the one that says most by itself leads, and the others step back.
        best: dict[Path, int] = {}
        for index in sorted(range(len(scores)), key=lambda i: (-round(scores[i], 1), -own[self._paths[i]], i)):
            best.setdefault(self._fields.item(self._paths[index]), index)
        seen: dict[Path, int] = defaultdict(int)
        matches = []
        for item, index in best.items():
            record = self._fields.record(self._paths[index])
            matches.append(Match(scores[index] * _SAME_RECORD ** min(seen[record], 2), index, item))
            seen[record] += 1
        return sorted(matches, key=lambda match: (-round(match.score, 1), match.anchor))

    def _near(self, holder: Scores, closeness: dict[Path, float]) -> dict[Path, float]:
        """What a term adds to the leaves of each part, from inside the part or from one around it."""
        inside: dict[Path, float] = defaultdict(float)
        for index, worth in holder.items():
            part = self._paths[index][:-1]
            while inside[part] < worth:
                inside[part] = worth
                part = part[:-1]
        near: dict[Path, float] = {}
        for part in reversed(self._sizes):  # outermost first
            around = near.get(part[:-1], 0) if part else 0
            near[part] = max(around, 0 if self._fields.is_collection(part) else inside[part] * closeness[part])
        return near
