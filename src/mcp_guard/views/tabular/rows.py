"""One record as a row of a view: its cells, and the further fields that a notable record earns."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mcp_guard.core.model import Json
from mcp_guard.core.tokens import estimate
from mcp_guard.views.relevance import rank
from mcp_guard.views.roles import WORDED, Role
from mcp_guard.views.table import line
from mcp_guard.views.tabular.fields import Field
from mcp_guard.views.tabular.standouts import Standout, template
from mcp_guard.views.trouble import sign_in
from mcp_guard.views.values import name_of, place_of, shorten, shown, text_of

_FAILURE_LENGTH = 260
_MATCH_LENGTH = 320
_MAX_PARTICULAR = 6
_MIN_EXTRA_WORTH = 1.1


@dataclass(frozen=True)
class Row:
    index: int
    cells: Json
    """By column name. A field that the record lacks is absent."""
    extras: Json

    def text(self, names: Sequence[str], *, markdown: bool = False) -> str:
        cells = [str(self.index), *(shown(self.cells[name]) if name in self.cells else "" for name in names)]
        if named := {name: value for name, value in (self.cells | self.extras).items() if name not in names}:
            cells.append("; ".join(f"{name_of(name)}={shown(value)}" for name, value in named.items()))
        return line(cells, markdown=markdown)

    @property
    def value(self) -> Json:
        return {"#": self.index} | self.cells | self.extras


@dataclass(frozen=True)
class RowWriter:
    columns: Sequence[Field]
    telling: Sequence[Field]
    """The fields that a row may add, the most telling first."""
    varying: Sequence[Field]
    stretch: float = 1.0
    """How much longer than usual a cell may be."""

    @cached_property
    def cost(self) -> float:
        """The tokens of a plain row, on average."""
        return 3 + sum(field.cost for field in self.columns)

    def kind_of(self, index: int) -> Hashable:
        """What rows share when they differ only in their numbers. Rows without words are each their own kind."""
        return tuple(template(text_of(field.column.get(index))) for field in self._worded) or index

    @cached_property
    def _worded(self) -> list[Field]:
        main = [field for field in self.columns if field.role in (*WORDED, Role.STATUS)]
        return (
            main
            if any(field.role is not Role.STATUS for field in main)
            else [field for field in self.columns if field.role in (Role.STATUS, Role.KIND, Role.OTHER)]
        )

    @cached_property
    def _particular(self) -> list[Field]:
        return sorted((field for field in self.varying if field.is_sparse), key=_by_particular_worth)

    def plain(self, index: int) -> Row:
        return self._row(index, {}, {})

    def notable(self, standout: Standout, tokens: int) -> Row:
        """With the values that make it notable. A failure also brings what else is particular to its record."""
        index = standout.row
        longer = {}
        if standout.failing:
            for field in self.columns:
                value = field.column.get(index)
                if type(value) is str and (field in standout.fields or field.role is Role.MESSAGE):
                    longer[field] = _failure(value, field, self.stretch)
        reasons = [field for field in standout.fields[:2] if field not in self.columns]
        first = {field: _failure(field.column.get(index), field) for field in reasons}
        if not standout.failing:
            return self._row(index, longer, self._extras(index, first, (), tokens))
        further = [field for field in self.telling if field not in self.columns][:4]
        first = {field: value for field, value in first.items() if field is standout.fields[0]}
        return self._row(index, longer, self._extras(index, first, [*self._particular, *further], tokens))

    def detailed(self, index: int, tokens: int) -> Row:
        return self._row(index, {}, self._extras(index, {}, self.telling, tokens))

    def matching(self, index: int, focus: str, tokens: int) -> Row:
        """With the fields that the focus is about, and as many others as `tokens` allows."""
        held = [(field, value) for field in self.varying if (value := field.column.get(index)) is not None]
        hits = rank([f"{field.name} {text_of(value)}" for field, value in held], focus)[:4]
        longer = {
            field: field.short(value, _MATCH_LENGTH, place_of(focus, value))
            for field, value in map(held.__getitem__, hits)
            if (field.role is not Role.URL or rank([field.name], focus)) and (len(field.counts) != 1 or field.is_sparse)
        }
        first = {field: value for field, value in longer.items() if field not in self.columns}
        return self._row(
            index,
            longer,
            self._extras(
                index, first, (*self._particular[:_MAX_PARTICULAR], *self.telling, *self.varying), tokens, stretch=2
            ),
        )

    def _row(self, index: int, longer: dict[Field, Any], extras: Json) -> Row:
        cells = {}
        for field in self.columns:
            if (value := field.column.get(index)) is not None:
                cells[field.name] = longer.get(field) or field.short(value, int(field.length * self.stretch))
        return Row(index, cells, extras)

    def _extras(
        self, index: int, first: dict[Field, Any], then: Sequence[Field], tokens: int, *, stretch: float = 1.5
    ) -> Json:
        seen = {text_of(field.column.get(index)) for field in self.columns}
        extras: Json = {}
        for field in dict.fromkeys([*first, *then]):
            value = field.column.get(index)
            if value is None or text_of(value) in seen or (field not in first and field.worth < _MIN_EXTRA_WORTH):
                continue
            short = first[field] if field in first else field.short(value, int(field.length * stretch))
            cost = estimate(f"{field.name}={shown(short)};")
            if cost <= tokens or (not extras and (field in first or cost <= 2 * tokens)):
                extras[field.name] = short
                seen.add(text_of(value))
                tokens -= cost
            if tokens < 5:
                break
        return extras


def _by_particular_worth(field: Field) -> float:
    """Words explain a failure better than anything else does."""
    return (
        -field.worth * (0.3 + field.variety) * (3 * (field.cost / field.presence) ** 0.2 if field.role in WORDED else 1)
    )


def _failure(value: Any, field: Field, stretch: float = 1.0) -> Any:
    """An error's text ends in its cause, so a long one keeps its end. A longer text keeps the place that fails."""
    length = int(field.length * stretch)
    if type(value) is not str:
        return field.short(value, length)
    if field.role is Role.BODY:
        sign = sign_in(value)
        return shorten(value, 2 * length, around=sign.start() if sign else 0)
    if "\n" in value.strip():
        return shorten(value, max(length, _FAILURE_LENGTH // 2))
    return field.short(value, max(length, _FAILURE_LENGTH), len(value))
