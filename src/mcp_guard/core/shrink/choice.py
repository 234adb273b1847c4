"""Which fields become a table's columns: those that tell the most for their tokens, without repeating each other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from mcp_guard.core.shapes.records import spaced
from mcp_guard.core.shrink.fields import Field
from mcp_guard.core.shrink.roles import Role
from mcp_guard.core.shrink.values import text_of

# What each further field of a role is worth, beside the one before.
_DECAY = {Role.ID: 0.35, Role.URL: 0.3, Role.OPAQUE: 0.3, Role.TIME: 0.7, Role.PERSON: 0.5, Role.LABEL: 0.7}
_USUAL_DECAY = 0.88
_MAX_CANDIDATES = 80
_PROBES = 24
_MIN_MERIT = 0.12


def ranked(fields: Sequence[Field]) -> list[Field]:
    """The fields from the most telling down. One that only repeats a better one is left out."""
    if not fields:
        return []
    probes = spaced(range(fields[0].total), _PROBES)
    candidates = sorted(fields, key=lambda field: -field.worth * field.presence**0.5)[:_MAX_CANDIDATES]
    merits = {field: field.worth * field.presence**0.7 / (field.cost + 1) ** 0.4 for field in candidates}
    cells = {field: _probed(field, probes) for field in candidates}
    groupings = {field: _grouping(cells[field]) for field in candidates}
    chosen: list[Field] = []
    while merits:
        best = max(merits, key=merits.__getitem__)
        if merits.pop(best) < _MIN_MERIT:
            break
        chosen.append(best)
        for field in [field for field in merits if not field.kept]:
            if _repeats(cells[field], cells[best]):
                del merits[field]
                continue
            if field.role is best.role:
                merits[field] *= _DECAY.get(field.role, _USUAL_DECAY) ** best.presence
            if groupings[best] and groupings[field] == groupings[best]:
                merits[field] *= 0.5
    return chosen


def fitting(fields: Sequence[Field], width: float, rows: int) -> list[Field]:
    """The first of the ranked fields that fit a row of `width` tokens. A name is paid for once in so many rows."""
    chosen: list[Field] = []
    misses = 0
    for field in fields:
        cost = field.cost + len(field.name) / 4 / rows
        if cost <= width or not chosen or field.kept:
            chosen.append(field)
            width -= cost
        elif (misses := misses + 1) > 3:
            break
    return chosen


def _probed(field: Field, probes: Sequence[int]) -> list[str]:
    return ["" if (value := field.column.get(row)) is None else text_of(value)[:200] for row in probes]


def _repeats(cells: Sequence[str], others: Sequence[str]) -> bool:
    filled = [(cell, other) for cell, other in zip(cells, others, strict=True) if cell]
    repeated = sum(cell == other or (len(cell) > 5 and cell in other) for cell, other in filled)
    return len(filled) > 1 and repeated >= 0.85 * len(filled)


def _grouping(cells: Sequence[str]) -> tuple[int, ...]:
    """Which rows share a value. Two fields that group the rows alike say the same, as a user's name and id do."""
    counts = Counter(cells)
    return tuple(map(cells.index, cells)) if 1 < len(counts) < 0.7 * len(cells) else ()
