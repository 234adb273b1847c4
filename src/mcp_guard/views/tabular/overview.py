"""What is usual in a list of records: the constant fields, the counts of the few-valued ones, and the ranges."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from mcp_guard.core.model import Json
from mcp_guard.core.tokens import estimate
from mcp_guard.views.roles import Role
from mcp_guard.views.tabular.fields import Field
from mcp_guard.views.values import Several, name_of, shorten, shown

_MAX_COUNTED = 12
_MAX_LISTED = 8
_MAX_TALLIED = 12
_MAX_COUNTED_COST = 14
_VALUE_LENGTH = 60
_MIN_WORTH = 1.2


@dataclass(frozen=True)
class Overview:
    same: Json
    counts: dict[str, dict[str, int]]
    ranges: dict[str, list[Any]]

    @property
    def lines(self) -> list[str]:
        parts: tuple[tuple[str, Json, Callable[[tuple[str, Any]], str]], ...] = (
            ("Same in all", self.same, _same),
            ("Counts", self.counts, _counts),
            ("Ranges", self.ranges, _range),
        )
        return [f"{title}: " + "; ".join(map(write, part.items())) for title, part, write in parts if part]

    @property
    def value(self) -> Json:
        return {name: part for name, part in vars(self).items() if part}


def overview(constant: Sequence[Field], varying: Sequence[Field], tokens: int, *, tallies: bool) -> Overview:
    """`varying` comes most telling first. Without `tallies` every row is shown, and speaks for itself."""
    telling = sorted((field for field in constant if field.worth >= _MIN_WORTH or len(constant) < 6), key=_by_worth)
    values = ((field.name, field.short(field.column.values[0], field.length)) for field in telling)
    same = _within(values, _same, tokens // 4)
    if not tallies:
        return Overview(same, {}, {})
    counted = [field for field in varying[:_MAX_TALLIED] if _is_counted(field)]
    measured = [field for field in varying[:_MAX_TALLIED] if field not in counted and _has_range(field)]
    counts = _within(((field.name, _tally(field)) for field in counted), _counts, tokens * 2 // 5)
    return Overview(same, counts, _within(((field.name, _ends(field)) for field in measured), _range, tokens // 3))


def _by_worth(field: Field) -> float:
    return float(-field.worth / (field.cost + len(field.name) / 4) ** 0.4)


def _within(entries: Iterable[tuple[str, Any]], write: Callable[[tuple[str, Any]], str], tokens: int) -> Json:
    kept = {}
    misses = 0
    for entry in entries:
        if (cost := estimate(write(entry)) + 1) <= tokens:
            kept[entry[0]] = entry[1]
            tokens -= cost
        elif (misses := misses + 1) > 2:
            break
    return kept


def _is_counted(field: Field) -> bool:
    if (
        field.role in (Role.LINK, Role.URL, Role.OPAQUE, Role.ID, Role.TIME)
        or field.cost > _MAX_COUNTED_COST * field.presence + 1
    ):
        return False
    most = (
        _MAX_LISTED if field.role is Role.MEASURE else 2 * _MAX_COUNTED if field.role is Role.STATUS else _MAX_COUNTED
    )
    return (field.role is not Role.STATUS) < len(field.counts) <= most


def _has_range(field: Field) -> bool:
    is_text = str in field.column.types and field.role not in (Role.MEASURE, Role.TIME)
    return not is_text and len(field.counts) != 1 and bool(field.ends)


def _tally(field: Field) -> dict[str, int]:
    commonest = field.counts.most_common(_MAX_COUNTED if len(field.counts) <= _MAX_COUNTED else _MAX_LISTED)
    has_lists = Several in field.column.types and any(len(value) > 1 for value in field.column.values)
    tally: dict[str, int] = {}
    for spelling, count in commonest:
        value = field.value_spelled(spelling)
        short = field.short(value, _VALUE_LENGTH)
        # Beside the count of [bug, ui], that of a bare bug would read as all records that have it.
        label = shown([short] if has_lists and isinstance(value, Several) and len(value) == 1 else short)
        tally[label] = tally.get(label, 0) + count
    if others := len(field.counts) - len(commonest):
        tally[f"({others} others)"] = len(field.column.values) - sum(tally.values())
    if missing := field.total - len(field.column.values):
        tally["(none)"] = missing
    return tally


def _ends(field: Field) -> list[Any]:
    return [shorten(field.column.values[at], _VALUE_LENGTH) for at in field.ends]


def _same(entry: tuple[str, Any]) -> str:
    return f"{name_of(entry[0])}={shown(entry[1])}"


def _counts(entry: tuple[str, dict[str, int]]) -> str:
    return f"{name_of(entry[0])}: " + ", ".join(f"{value} ×{count}" for value, count in entry[1].items())


def _range(entry: tuple[str, list[Any]]) -> str:
    return f"{name_of(entry[0])} {shown(entry[1][0])} to {shown(entry[1][1])}"
