"""What a focus asks of a list of records: some of the records, some of their fields, or the list as a whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.views.relevance import Query, best_first, rank, total
from mcp_guard.views.roles import Role
from mcp_guard.views.tabular.fields import Field
from mcp_guard.views.values import text_of

_COMMON, _CLOSE = 0.7, 0.7


@dataclass(frozen=True)
class Asked:
    matches: Sequence[int] = ()
    """The records that match, best first."""
    close: int = 0
    """How many of them match about as well as the best."""
    field: Field | None = None
    """The field that the focus names, if it says no more than that and most records have it."""
    is_selective: bool = False
    """Whether the matches are what the caller is after, and the other records may go unseen."""


def asked_by(focus: str, fields: Sequence[Field]) -> Asked:
    if not focus.strip() or not fields:
        return Asked()
    query = Query(focus)
    by_term = query.scores(_searchable(fields))
    scores = total(by_term)
    matches = best_first(scores)

    def has_every_word(row: int) -> bool:
        return not query.missing([{row: 1.0} if row in holders else {} for holders in by_term])

    # Beside node-d60c, a record that only has the word node is no match.
    if matches and has_every_word(matches[0]):
        matches = list(filter(has_every_word, matches))
    least = _CLOSE * max(scores.values(), default=0)
    close = sum(scores[row] >= least for row in matches)
    common = [field for field in fields if field.presence >= _COMMON]
    ranked = (common[at] for at in rank([field.name for field in common], focus))
    named = next((field for field in ranked if not query.missing(query.scores([field.name]))), None)
    return Asked(matches, close, named, is_selective=named is None and 0 < close <= fields[0].total / 2)


def is_nowhere(focus: str, records: Sequence[Json]) -> bool:
    """Whether no record has any of the words, not even in a field that is constant or was dropped."""
    return not Query(focus).strengths(jsontext.dumps(list(records)))


def _searchable(fields: Sequence[Field]) -> list[str]:
    """Each record's values. The name of a field that few records have is something to find them by, too."""
    texts: list[list[str]] = [[] for _ in range(fields[0].total)]
    for field in fields:
        if field.role is not Role.URL or field.variety > 0.5:
            label = f"{field.name} " if field.presence < _COMMON else ""
            for row, value in zip(field.column.rows, field.column.values, strict=True):
                texts[row].append(label + (value if type(value) is str else text_of(value)))
    return list(map(" | ".join, texts))
