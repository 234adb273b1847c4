"""Sharing a reply's tokens among the matches: a clear winner is shown at length, and many equals each in brief."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, Protocol

from mcp_guard.core import tokens
from mcp_guard.query.answer import Passage, Value

MOST_ANCHORS = 20_000
"""Of more matches than these, only those that are best by themselves are looked at with their surroundings."""

_FIRST_PAGE_TOKENS = 900
_LATER_HIT_TOKENS = 90
# A full list of the close matches answers a question, where most of it is only a sample. So a short one gets room.
_SHORT_LIST, _SHORT_LIST_TOKENS = 36, 2200
_SHARING = 40

# A match's odds against the best one are its share of the best score, to this power.
_SHARPNESS = 4
_CLOSE, _LIKELY, _UNLIKELY, _POSSIBLE = 0.45, 0.12, 0.02, 0.002


class Match(NamedTuple):
    score: float
    anchor: int
    place: Hashable
    """Matches in one place are likely to be shown by one hit."""


class Haystack(Protocol):
    matches: list[Match]
    """Best first."""
    most_tokens: int
    """What a clear winner may take."""

    def show(self, anchor: int, allowance: int) -> Passage | Value | None:
        """The match amid about so many tokens that were not shown before. None if it was."""


class Hit(NamedTuple):
    found: Passage | Value
    first_page: bool


def best_hits(haystack: Haystack) -> Iterator[Hit]:
    odds = _odds(haystack.matches)
    shares = _shares(odds)
    short_list = sum(chance >= _CLOSE for _, chance in odds) <= _SHORT_LIST
    spent, first_page = 0, True
    for match, chance in odds:
        first_page = first_page and spent < _room(chance, short_list)
        allowance = min(_FIRST_PAGE_TOKENS * shares.get(match.place, 0), haystack.most_tokens * chance)
        if found := haystack.show(match.anchor, round(allowance) if first_page else _LATER_HIT_TOKENS):
            shares.pop(match.place, None)
            spent += tokens.estimate(found.write(as_json=False))
            yield Hit(found, first_page)


def _room(chance: float, short_list: bool) -> int:
    """How full the first page may be for a match of these odds to be added."""
    if chance >= _CLOSE:
        return _SHORT_LIST_TOKENS if short_list else _FIRST_PAGE_TOKENS
    return round(_FIRST_PAGE_TOKENS * (chance / _CLOSE) ** 0.4) if chance >= _UNLIKELY else 0


def _odds(matches: Sequence[Match]) -> list[tuple[Match, float]]:
    every = ((match, (match.score / matches[0].score) ** _SHARPNESS) for match in matches)
    return [(match, chance) for match, chance in every if chance >= _POSSIBLE]


def _shares(odds: Sequence[tuple[Match, float]]) -> dict[Hashable, float]:
    """Each likely place's share of the first page. Rank counts too, so that the first of many equals has room."""
    weights: dict[Hashable, float] = {}
    for match, chance in odds:
        if chance < _LIKELY or len(weights) == _SHARING:
            break
        weights.setdefault(match.place, chance / (1 + len(weights)) ** 0.6)
    whole = sum(weights.values())
    return {place: weight / whole for place, weight in weights.items()}
