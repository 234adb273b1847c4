"""Which fields to show beside a match in data: those that are near it, tell records apart, and cost little."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any

from mcp_guard.core import tokens
from mcp_guard.query.answer import Value
from mcp_guard.query.search.in_text import TextHaystack
from mcp_guard.query.tree import Path, Tree, follow, is_leaf, leaf_text, members
from mcp_guard.views.relevance import Query
from mcp_guard.views.roles import WORTH, Role, role_of
from mcp_guard.views.textual.cutting import shorten

_LEAST_TOKENS = 64
_TEXT_CHARS = 240
_MOST_MEMBERS = 200
_MOST_LEAVES = 1500
_LEAST_WORTH = 0.035  # below this a leaf is noise, however much room is left
_SMALL_RECORD = 14  # with no more leaves than this, none is noise
_FEW_RECORDS = 8
_OVERRUN = 24  # tokens: better one good field too many than several cheap ones in its place
_REPEATED = 0.4

# How much less likely a leaf is wanted, for each step away from the match.
_UP, _DOWN, _INTO_ANOTHER_RECORD = 0.85, 0.8, 0.35


class Neighbours:
    def __init__(self, tree: Tree, query: Query, worths: Callable[[Path], Sequence[float]]) -> None:
        """`worths` gives what each term of the query is worth in a leaf, or nothing if none is there."""
        self._tree = tree
        self._query = query
        self._worths = worths
        self._shown: set[Path] = set()
        self._excerpts: dict[Path, str] = {}

    def around(self, anchor: Path, allowance: int) -> Value | None:
        """A leaf and as much of its record as the allowance of tokens buys. No leaf is shown twice."""
        if anchor in self._shown:
            return None
        allowance = max(allowance, _LEAST_TOKENS)
        chosen = {anchor: self._abridged(anchor, allowance * 3)}
        opened = {anchor[:end] for end in range(len(anchor))}
        left = allowance - min(_cost(anchor, chosen[anchor], opened), allowance // 2)
        told = {leaf_text(chosen[anchor])}
        for path in self._likeliest(anchor):
            value = self._abridged(path, allowance * (2 if self._news(path, anchor) else 1))
            text, cost = leaf_text(value), _cost(path, value, opened)
            if cost <= left + _OVERRUN and not (len(text) > 30 and text in told):
                chosen[path] = value
                told.add(text)
                opened.update(path[:end] for end in range(len(path)))
                if (left := left - cost) <= 0:
                    break
        self._shown.update(chosen)
        return Value(*self._tree.prune(chosen))

    def _likeliest(self, anchor: Path) -> list[Path]:
        """The record's other leaves, best first. A second name or a third date tells less than the first."""
        worth: dict[Path, float] = {}
        kinds: Counter[object] = Counter()
        for value, path, role in sorted(self._candidates(anchor), key=itemgetter(0), reverse=True):
            kind = role if role in (Role.URL, Role.OPAQUE) else _keys(path)[-1]
            worth[path] = value / (1 + _REPEATED * kinds[kind])
            kinds[kind] += 4 if kind is role else 1
        ranked = sorted(worth, key=worth.__getitem__, reverse=True)
        return ranked if len(ranked) <= _SMALL_RECORD else [path for path in ranked if worth[path] >= _LEAST_WORTH]

    def _candidates(self, anchor: Path) -> Iterator[tuple[float, Path, Role]]:
        item, record = self._tree.item(anchor), self._tree.record(anchor)
        for steps, end in enumerate(range(len(anchor) - 1, len(record) - 1, -1)):
            part = anchor[:end]
            others = self._tree.is_collection(part)
            if others and len(follow(self._tree.root, part)) > _FEW_RECORDS:
                continue
            near = _UP**steps * (_INTO_ANOTHER_RECORD if others else 1)
            leaves = self._leaves(follow(self._tree.root, part), part, near, skip=anchor[end])
            for path, value, nearness in islice(leaves, _MOST_LEAVES):
                news = self._news(path, anchor)
                # An equal match in another record is left for a hit of its own.
                if path not in self._shown and not (others and self._worths(path) and not news):
                    role = role_of(_keys(path), value)
                    interest = self._interest(path, value, role, item if end >= len(item) else record)
                    yield nearness * (interest * (1 + 3 * bool(news)) + news * (role is not Role.URL)), path, role

    def _news(self, path: Path, anchor: Path) -> float:
        """How much of the query a leaf matches that the anchor does not, beside what the anchor does."""
        if not (worths := self._worths(path)):
            return 0
        known = self._worths(anchor)
        return sum(worth for worth, had in zip(worths, known, strict=True) if not had) / sum(known)

    def _leaves(self, part: Any, path: Path, near: float, skip: object = None) -> Iterator[tuple[Path, Any, float]]:
        for rank, (key, member) in enumerate(islice(members(part), _MOST_MEMBERS)):
            here = near / (1 + (0.2 if type(key) is int else 0.005) * rank)
            if key == skip:
                continue
            if is_leaf(member):
                yield (*path, key), member, here
            elif here > _LEAST_WORTH:
                yield from self._leaves(member, (*path, key), here * (1 if type(key) is int else _DOWN))

    def _interest(self, path: Path, value: Any, role: Role, record: Path) -> float:
        interest = (WORTH[role] / WORTH[Role.LABEL]) ** 0.8
        if role in (Role.URL, Role.OPAQUE, Role.ID) and len(path) > len(record) + 1:
            interest /= 2.5  # the record's own link and id may be wanted, but hardly those of its parts
        if value is None or value in ("", [], {}):
            interest *= 0.25
        interest *= 1 - 0.6 * self._sameness(path, value, record)
        return float(interest / (1 + min(len(leaf_text(value)), _TEXT_CHARS) / 16) ** 0.2)

    def _sameness(self, path: Path, value: Any, record: Path) -> float:
        """The share of the record's peers that have the same value in this field."""
        if not record or not self._tree.is_collection(record[:-1]):
            return 0
        own = follow(self._tree.root, record)
        same = [follow(peer, path[len(record) :]) == value for peer in self._tree.peers(record[:-1]) if peer is not own]
        return sum(same) / (len(same) + 1)

    def _abridged(self, path: Path, chars: int) -> Any:
        """A long text as the stretches that match, or else as its start."""
        value, chars = follow(self._tree.root, path), max(chars, _TEXT_CHARS)
        if type(value) is not str or len(value) <= chars:
            return value
        if self._worths(path) and path not in self._excerpts:
            self._excerpts[path] = TextHaystack(value.split("\n"), self._query).excerpt(chars // 4)
        return self._excerpts.get(path) or shorten(value, chars)


def _keys(path: Path) -> list[str]:
    return [step for step in path if isinstance(step, str)] or [""]


def _cost(path: Path, value: Any, opened: set[Path]) -> int:
    keys = "".join(f'"{path[end - 1]}":{{' for end in range(1, len(path) + 1) if path[:end] not in opened)
    return tokens.estimate(f'{keys}"{leaf_text(value)}",')
