"""Which fields to show beside a match in data: those that are near it, tell records apart, and cost little."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import islice
from operator import getitem
from typing import Any

from mcp_guard.core import tokens
from mcp_guard.core.query.answer import Path, Value, is_leaf, leaf_text, members
from mcp_guard.core.query.search.in_text import TextHaystack
from mcp_guard.core.relevance import Query
from mcp_guard.core.shapes.records import spaced
from mcp_guard.core.words import words

_TELLING = re.compile(
    r"name|title|summary|subject|message|msg|text|status|state|reason|error|result|conclusion|key|number|login|version"
    r"|date|time|timestamp|at|description|value|id"
)
_OPAQUE = re.compile(r"[a-z+]{2,10}://\S*+|/\S{50,}+|(?=[^\d]*+\d)[\w+/=-]{28,}+")
_LEAST_TOKENS = 70
_TEXT_CHARS = 240
_MOST_MEMBERS = 200
_MOST_LEAVES = 1500
_PEERS = 8


class Fields:
    def __init__(self, root: Any, query: Query, matched: Mapping[Path, float]) -> None:
        self._root = root
        self._query = query
        self._matched = matched
        self._best = max(matched.values(), default=1)
        self._shown: set[Path] = set()
        self._collections: dict[Path, bool] = {}
        self._positions: dict[int, dict[str, int]] = {}

    def is_collection(self, path: Path) -> bool:
        """Whether the part holds records: a list of them, or an object that is a list in all but name."""
        if (known := self._collections.get(path)) is None:
            part = self._at(path)
            sample = [member for _, member in islice(members(part), _PEERS)]
            if isinstance(part, list):
                known = not path or not all(map(is_leaf, sample))
            else:
                known = len(sample) == _PEERS and all(type(member) is dict for member in sample)
                known = known and bool(set(sample[-1]).intersection(*sample[1:]))
            self._collections[path] = known
        return known

    def record(self, leaf: Path) -> Path:
        """The outermost record that holds a leaf, or else its surroundings."""
        return next((leaf[: end + 1] for end in range(len(leaf)) if self.is_collection(leaf[:end])), leaf[:-2])

    def item(self, leaf: Path) -> Path:
        """The innermost record that holds a leaf, or else the leaf itself."""
        return next((leaf[: end + 1] for end in reversed(range(len(leaf))) if self.is_collection(leaf[:end])), leaf)

    def around(self, anchor: Path, allowance: int) -> Value | None:
        if anchor in self._shown:
            return None
        left = allowance = max(allowance, _LEAST_TOKENS)
        chosen: dict[Path, Any] = {}
        told: set[str] = set()
        leaves = {path: (value, worth) for path, value, worth in self._candidates(anchor)}
        for path in sorted(leaves, key=lambda path: (path != anchor, -leaves[path][1])):
            value = self._abridged(leaves[path][0], path, allowance)
            text = leaf_text(value)
            cost = tokens.estimate(f'"{path[-1]}":"{text}",')
            if path == anchor or (cost <= left and not (len(text) > 12 and text in told)):
                chosen[path] = value
                told.add(text)
                left -= cost if path != anchor else min(cost, left // 2)
            if left < 4:
                break
        self._shown.update(chosen)
        return self._tree({path: chosen[path] for path in sorted(chosen, key=self._order)})

    def _candidates(self, anchor: Path) -> Iterator[tuple[Path, Any, float]]:
        """The leaves of the anchor's record, each with how likely it is wanted for what it costs."""
        yield anchor, self._at(anchor), 1.0
        item = self.item(anchor)
        record, nearness = self.record(anchor), 1.0
        for end in range(len(anchor) - 1, len(record) - 1, -1):
            part = anchor[:end]
            leaves = self._leaves(self._at(part), part, nearness, skip=anchor[end])
            for path, value, near in islice(leaves, _MOST_LEAVES):
                if path not in self._shown:
                    yield path, value, near * self._interest(path, value, item if end >= len(item) else record)
            nearness *= 0.85

    def _leaves(self, part: Any, path: Path, near: float, skip: object = None) -> Iterator[tuple[Path, Any, float]]:
        """A step down makes a leaf less likely to be meant, and a step into another record much less so."""
        others = skip is not None and self.is_collection(path)
        for rank, (key, member) in enumerate(islice(members(part), _MOST_MEMBERS)):
            if key != skip:
                here = near * (0.3 if others else 1) / (1 + (0.3 if type(key) is int else 0.005) * rank)
                if is_leaf(member):
                    yield (*path, key), member, here
                elif here > 0.02:
                    yield from self._leaves(member, (*path, key), here * (0.9 if type(key) is int else 0.75))

    def _interest(self, path: Path, value: Any, record: Path) -> float:
        text = leaf_text(value)
        opaque = bool(_OPAQUE.fullmatch(text))
        interest = 0.15 if value in (None, "", [], {}) else 0.3 if opaque else 1.0
        if type(value) is bool:
            interest *= 0.6
        name = words(str(path[-1]))
        if name and _TELLING.fullmatch(name[-1]):
            interest *= 1.6
        interest *= 1 - 0.65 * self._sameness(path, value, record)
        if path in self._matched:
            interest *= 1.5 if opaque else 2 + 3 * self._matched[path] / self._best
        return float(interest / (12 + min(len(text), _TEXT_CHARS)) ** 0.2)

    def _sameness(self, path: Path, value: Any, record: Path) -> float:
        """The share of the record's peers that have the same value in this field."""
        if not record or not self.is_collection(record[:-1]):
            return 0
        collection = self._at(record[:-1])
        peers = spaced(collection, _PEERS) if isinstance(collection, list) else islice(collection.values(), _PEERS)
        own = collection[record[-1]]
        same = [_get(peer, path[len(record) :]) == value for peer in peers if peer is not own]
        return sum(same) / (len(same) + 1)

    def _abridged(self, value: Any, path: Path, allowance: int) -> Any:
        """A long text as the stretches that match, or else as its start."""
        if type(value) is not str or len(value) <= _TEXT_CHARS:
            return value
        inside = TextHaystack(value.split("\n"), self._query) if path in self._matched else None
        if not inside or not inside.matches:
            length = max(_TEXT_CHARS, allowance * (3 if inside else 1))
            return value[:length] + "…" * (len(value) > length)
        best = [
            match for match in inside.matches[: 1 + allowance // 140] if match.score > 0.7 * inside.matches[0].score
        ]
        found = filter(None, [inside.show(match.anchor, allowance * 2 // (3 * len(best))) for match in best])
        stretches = [passage.text.strip("…") for passage in sorted(found, key=lambda passage: passage.first)]
        whole = value.strip()
        return (
            "…" * (not whole.startswith(stretches[0][:40].strip()))
            + "…".join(stretches)
            + "…" * (not whole.endswith(stretches[-1][-40:].strip()))
        )

    def _tree(self, chosen: dict[Path, Any]) -> Value:
        """The leaves under the path that they share."""
        first, *_, last = *chosen, next(reversed(chosen))
        shared = next(
            (at for at, steps in enumerate(zip(first, last, strict=False)) if len(set(steps)) > 1), len(first)
        )
        return Value(first[:shared], self._nested(chosen, first[:shared]))

    def _nested(self, chosen: dict[Path, Any], at: Path) -> Any:
        if at in chosen:
            return chosen[at]
        groups: dict[str | int, dict[Path, Any]] = {}
        for path, value in chosen.items():
            groups.setdefault(path[len(at)], {})[path] = value
        inner = {key: self._nested(group, (*at, key)) for key, group in groups.items()}
        part = self._at(at)
        if isinstance(part, dict):
            return inner
        return list(inner.values()) if len(inner) == len(part) else {f"[{key}]": each for key, each in inner.items()}

    def _order(self, path: Path) -> list[int]:
        """A leaf's place in the original."""
        order, part = [], self._root
        for step in path:
            if isinstance(step, str) and id(part) not in self._positions:
                self._positions[id(part)] = {key: position for position, key in enumerate(part)}
            order.append(step if isinstance(step, int) else self._positions[id(part)][step])
            part = part[step]
        return order

    def _at(self, path: Path) -> Any:
        return reduce(getitem, path, self._root)


def _get(value: Any, path: Path) -> Any:
    try:
        return reduce(getitem, path, value)
    except (LookupError, TypeError):
        return None
