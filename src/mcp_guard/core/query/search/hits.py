"""Sharing a reply's tokens among the matches: a clear winner is shown at length, and many equals each in brief."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple, Protocol

from mcp_guard.core import tokens
from mcp_guard.core.query.answer import Passage, Value

_SHARPNESS = 4
"""A match's odds against the best one are its share of the best score, to this power."""
_LEAST_ODDS = 0.12
_CONTENDERS = 40
_MOST_TOKENS = 420
_LATER_TOKENS = 90
_MOST_TRIES = 5000


class Match(NamedTuple):
    score: float
    anchor: int
    place: Hashable
    """Matches in one place are likely to be shown by one hit."""


class Haystack(Protocol):
    matches: list[Match]
    """Best first."""
    summary: str

    def show(self, anchor: int, allowance: int) -> Passage | Value | None:
        """The match amid about so many tokens that were not shown before. None if it was."""


def best_hits(haystack: Haystack, budget: int) -> Iterator[tuple[Passage | Value, bool]]:
    """The hits in order, each with whether it belongs on the first page."""
    matches = haystack.matches[:_MOST_TRIES]
    odds = [(match.score / matches[0].score) ** _SHARPNESS for match in matches]
    places: dict[Hashable, float] = {}
    for match, chance in zip(matches, odds, strict=True):
        if chance >= _LEAST_ODDS and len(places) < _CONTENDERS:
            places.setdefault(match.place, chance)
    # Each is weighed down by its rank, so that the first of many equals still gets room.
    shares = {place: chance / rank**0.6 for rank, (place, chance) in enumerate(places.items(), 1)}
    whole, left = sum(shares.values()), budget
    for match, chance in zip(matches, odds, strict=True):
        first_page = left > 0 and chance >= _LEAST_ODDS
        share = budget * shares.get(match.place, 0) / whole
        allowance = min(round(share), round(_MOST_TOKENS * chance)) if first_page else _LATER_TOKENS
        if hit := haystack.show(match.anchor, allowance):
            shares.pop(match.place, None)
            left -= tokens.estimate(hit.write(as_json=False))
            yield hit, first_page
