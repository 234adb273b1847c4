"""What is known about each field of a list of records: its role, its usual values, and its worth to a reader."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, groupby
from operator import itemgetter
from typing import Any

from mcp_guard.core.tokens import estimate
from mcp_guard.parsers.columns import Column, holds_objects, items_of
from mcp_guard.parsers.sampling import spaced
from mcp_guard.parsers.typed.readings import Kind, Reading
from mcp_guard.parsers.typed.table import TypedTable
from mcp_guard.views.prune import Pruning, is_empty
from mcp_guard.views.roles import WORDED, WORTH, Role, depth_of, role_of
from mcp_guard.views.table import is_constant
from mcp_guard.views.values import Several, capped, shorten, shown, text_of

MAX_FIELDS = 400

_SAMPLE = 48
_MAX_LIST_LEVELS = 3
_MAX_CATEGORIES = 40
_LENGTHS = {Role.LABEL: 110, Role.MESSAGE: 120, Role.BODY: 90, Role.LINK: 120, Role.URL: 120}
_USUAL_LENGTH = 70
_BY_NAME_ALONE = frozenset(Role) - {Role.OTHER, Role.MEASURE}
_ROLES = {Kind.NUMBER: Role.MEASURE, Kind.TIME: Role.TIME, Kind.CODE: Role.OTHER}
_DIGIT = re.compile(r"\d")


@dataclass(frozen=True, eq=False)
class Field:
    """A column without its empty values. A field inside a list has `[]` in its name, and `Several` as its values."""

    column: Column
    total: int
    """How many records there are, with the field or without."""
    kept: bool
    """Whether the settings or the focus ask for it."""
    table: TypedTable

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def presence(self) -> float:
        return len(self.column.values) / self.total

    @property
    def is_sparse(self) -> bool:
        """Such a field is named in each row that has it: a reader loses count in a run of empty cells."""
        return self.presence < 0.3

    @cached_property
    def sample(self) -> Sequence[Any]:
        return spaced(self.column.values, _SAMPLE)

    @cached_property
    def role(self) -> Role:
        typical = [value[0] if isinstance(value, list | Several) else value for value in spaced(self.sample, 3)]
        role = Counter(role_of(self.column.keys, value) for value in typical).most_common(1)[0][0]
        is_plain = self.column.types == {int} or (self.table.notation.has_types and str not in self.column.types)
        if role in _BY_NAME_ALONE or is_plain or not any(map(_DIGIT.search, map(str, typical))):
            return role
        return _ROLES.get(self.readings[0].kind, role)

    @cached_property
    def is_constant(self) -> bool:
        return is_constant(self.column, self.total)

    @cached_property
    def readings(self) -> tuple[Reading, ...]:
        return self.table.readings(self.column)

    @property
    def is_numeric(self) -> bool:
        return self.readings[0].kind is Kind.NUMBER

    @cached_property
    def magnitudes(self) -> Sequence[Any]:
        """What the values mean, in a form that can be compared. None for one that is missing, or a word."""
        return _magnitudes(self.column, self.readings[0])

    @cached_property
    def ends(self) -> tuple[int, ...]:
        """Where among the values the least and the greatest stand. Empty if they have no order, or a doubtful one."""
        first, *others = self.readings
        if first.kind not in (Kind.NUMBER, Kind.TIME) or any(reading.unreadable for reading in self.readings):
            return ()
        ends = _ends(self.magnitudes)
        return ends if all(_ends(_magnitudes(self.column, other)) == ends for other in others) else ()

    @cached_property
    def variety(self) -> float:
        """The share of the sample's values that are distinct."""
        return len(set(self._spelled(self.sample))) / len(self.sample)

    @cached_property
    def spellings(self) -> Sequence[Any]:
        """The values in a form that can be counted, where equal means spelled alike."""
        return self._spelled(self.column.values)

    @cached_property
    def counts(self) -> Counter[Any]:
        """How often each spelling occurs, if the field has few. Otherwise empty."""
        if self.variety > 0.5 or (self.role is Role.TIME and self.variety > 0.1):
            return Counter()
        counts = Counter(self.spellings)
        return counts if len(counts) <= _MAX_CATEGORIES else Counter()

    @property
    def length(self) -> int:
        """How many characters of a value a table shows."""
        return _LENGTHS.get(self.role, _USUAL_LENGTH)

    def short(self, value: Any, length: int, around: int | None = None) -> Any:
        return shorten(value, length, around=around, key=self.column.keys[-1])

    @cached_property
    def cost(self) -> float:
        """The tokens that it adds to a row, on average."""
        cells = [shown(self.short(value, self.length)) for value in spaced(self.sample, 6)]
        cell = estimate("|".join(cells) + "|") / len(cells)
        return self.presence * (cell + len(self.name) / 4 if self.is_sparse else cell)

    @cached_property
    def is_clipped(self) -> bool:
        return any(
            len(text_of(value)) > self.length and self.short(value, self.length) != value
            for value in spaced(self.sample, 6)
        )

    @cached_property
    def worth(self) -> float:
        """What it tells about a record that has it."""
        worth = WORTH[self.role] * 0.82 ** min(depth_of(self.column.keys), 5)
        if self.role in (*WORDED, Role.ID, Role.TIME):
            worth *= 0.35 + 0.65 * self.variety
        if self.role in (Role.ID, Role.LINK) and self.variety < 0.5:
            worth /= 2
        if self.role in (Role.MEASURE, Role.OTHER, Role.FLAG):
            worth *= 0.55 + 0.55 * self.variety**0.5
        if len(self.counts) == 1 and self.presence > 0.5 and not self.is_constant:
            worth /= 3
        return 100 if self.kept else worth

    def value_spelled(self, spelling: Any) -> Any:
        return self.column.values[self.spellings.index(spelling)]

    def _spelled(self, values: Sequence[Any]) -> Sequence[Any]:
        plain = len(self.column.types) == 1 and self.column.types <= {str, int, bool}
        return values if plain else list(map(repr, values))


def fields_of(table: TypedTable, above: tuple[str, ...], pruning: Pruning) -> tuple[list[Field], int]:
    """The fields that have values and are not pruned, and how many more there are than can be studied."""
    filled = [column for column in map(_filled, _expanded(table.columns, 0)) if column.values]
    common = set(sorted(filled, key=lambda column: -len(column.values))[:MAX_FIELDS])
    fields = []
    for column in filled:
        keys = (*above, *column.keys)
        some = (value[0] if isinstance(value, Several) else value for value in spaced(column.values, 3))
        if column in common and not pruning.drops(keys, *some):
            fields.append(Field(_capped_lists(column, pruning), len(table.rows), pruning.keeps(keys), table))
    return fields, len(filled) - len(common)


def _magnitudes(column: Column, reading: Reading) -> Sequence[Any]:
    values = column.values if reading.is_sorted_as_spelled else reading.values
    return [None if value in reading.strays else value for value in values] if reading.strays else values


def _ends(magnitudes: Sequence[Any]) -> tuple[int, ...]:
    try:
        ends = min(magnitudes), max(magnitudes)
    except TypeError:  # some are None, which is rare and takes long to look for
        known = [each for each in magnitudes if each is not None]
        ends = min(known, default=None), max(known, default=None)
    return () if ends[0] is None else tuple(map(magnitudes.index, ends))


def _expanded(found: Sequence[Column], level: int) -> Iterator[Column]:
    """The columns, each list of objects replaced by the columns of its items."""
    for column in found:
        if list not in column.types or level == _MAX_LIST_LEVELS:
            yield column
            continue
        yield _subset(column, [not holds_objects(value) for value in column.values])
        owners, inner = items_of(column)
        for each in _expanded(inner, level + 1):
            yield _gathered(_filled(each), owners)


def _gathered(inner: Column, owners: Sequence[int]) -> Column:
    """The values of a list's items, brought together under the record that holds the list."""
    rows, values = [], []
    owned = zip(map(owners.__getitem__, inner.rows), inner.values, strict=True)
    for row, group in groupby(owned, key=itemgetter(0)):
        items = [item for _, value in group for item in (value if _is_gathered(value) else (value,))]
        rows.append(row)
        values.append(Several(dict.fromkeys(items) if set(map(type, items)) == {str} else items))
    return Column(inner.name, inner.keys, rows, values, frozenset((Several,)))


def _is_gathered(value: Any) -> bool:
    return isinstance(value, Several) or (type(value) is list and set(map(type, value)) == {str})


def _filled(column: Column) -> Column:
    if all(column.values) or column.types <= {int, float, bool}:
        return column
    return _subset(column, [not is_empty(value) for value in column.values])


def _subset(column: Column, flags: Sequence[bool]) -> Column:
    values = list(compress(column.values, flags))
    return replace(column, rows=list(compress(column.rows, flags)), values=values, types=frozenset(map(type, values)))


def _capped_lists(column: Column, pruning: Pruning) -> Column:
    """A list shows no more items than the settings allow."""
    if pruning.max_items is None or column.types.isdisjoint((list, Several)):
        return column
    return replace(column, values=[capped(value, pruning.max_items) for value in column.values])
