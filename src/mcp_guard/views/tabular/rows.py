"""One record as a row of a view: its cells, and the further fields that a notable record earns."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse
from typing import Any

from mcp_guard.core.model import Json
from mcp_guard.core.tokens import estimate
from mcp_guard.views.relevance import rank
from mcp_guard.views.roles import WORDED, Role
from mcp_guard.views.table import line
from mcp_guard.views.tabular.fields import Field
from mcp_guard.views.tabular.standouts import Oddity, Standout, template
from mcp_guard.views.trouble import sign_in
from mcp_guard.views.values import Several, name_of, place_of, shorten, shown, text_of

_FAILURE_LENGTH = 260
_MATCH_LENGTH = 320
_MAX_PARTICULAR = 6
_MAX_REASONS = 3
_MIN_EXTRA_WORTH = 1.1


@dataclass(frozen=True)
class Row:
    index: int
    cells: Json
    """By column name. A field that the record lacks is absent."""
    extras: Json
    lacks: Sequence[str] = ()
    """Fields that nearly all other records have."""

    def text(self, names: Sequence[str], *, markdown: bool = False) -> str:
        cells = [str(self.index), *(shown(self.cells[name]) if name in self.cells else "" for name in names)]
        named = {name: value for name, value in (self.cells | self.extras).items() if name not in names}
        more = [f"{name_of(name)}={shown(value)}" for name, value in named.items()]
        more += [f"no {name_of(name)}" for name in self.lacks]
        cells += ["; ".join(more)] if more else []
        return line(cells, markdown=markdown)

    @property
    def value(self) -> Json:
        return {"#": self.index} | self.cells | self.extras | ({"#lacks": list(self.lacks)} if self.lacks else {})


@dataclass(frozen=True)
class RowWriter:
    columns: Sequence[Field]
    header: Sequence[Field]
    """The columns that are named once, above the rows. The others are named in each row that has them."""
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
        """With what makes it notable, and nothing else: a field that one row alone shows is taken for its oddity."""
        index = standout.row
        reasons = _telling_reasons(standout)
        odd = {
            each.field: _odd(each.field, index, each.values[index], self.stretch, failing=each.failing)
            for each in reasons
            if each.values[index] is not None
        }
        if standout.failing:
            for field in self.columns:
                if field.role is Role.MESSAGE and (value := field.column.get(index)) is not None:
                    odd[field] = _failure(value, field, self.stretch)
        first = {field: value for field, value in odd.items() if field not in self.columns}
        if standout.failing:  # what is particular to a failure explains it better than its lesser oddities do
            first = {field: value for field, value in first.items() if field is reasons[0].field}
        then = [*self._particular, *odd] if standout.failing else []
        extras = self._extras(index, first, filterfalse(_is_slight, then), tokens)
        lacks = [each.field.name for each in reasons if each.values[index] is None]
        return replace(self._row(index, odd, extras), lacks=lacks)

    def matching(self, index: int, focus: str, tokens: int) -> Row:
        """With the fields that the focus is about, and as many others as `tokens` allows."""
        held = [(field, value) for field in self.varying if (value := field.column.get(index)) is not None]
        hits = rank([f"{field.name} {text_of(value)}" for field, value in held], focus)[:4]
        longer = {
            field: field.short(value, _MATCH_LENGTH, place_of(focus, value))
            for field, value in map(held.__getitem__, hits)
            if (field.role is not Role.URL or rank([field.name], focus)) and (len(field.counts) != 1 or field.is_sparse)
        }
        seen = {text_of(field.column.get(index)) for field in self.columns}
        first = {field: value for field, value in longer.items() if text_of(field.column.get(index)) not in seen}
        telling = (*self._particular[:_MAX_PARTICULAR], *self.telling, *self.varying)
        # A hash says little in a list, but may be what is asked of one record.
        then = sorted((field for field in telling if field.role is not Role.URL), key=_is_slight)
        return self._row(index, longer, self._extras(index, first, then, tokens, stretch=2))

    def _row(self, index: int, longer: dict[Field, Any], extras: Json) -> Row:
        cells = {}
        for field in self.columns:
            if (value := field.column.get(index)) is not None:
                cells[field.name] = longer.get(field) or field.short(value, int(field.length * self.stretch))
        return Row(index, cells, extras)

    def _extras(
        self, index: int, first: dict[Field, Any], then: Iterable[Field], tokens: int, *, stretch: float = 1.5
    ) -> Json:
        seen = {text_of(field.column.get(index)) for field in self.columns}
        extras: Json = {}
        for field in dict.fromkeys([*first, *then]):
            value = field.column.get(index)
            if value is None or field in self.columns:
                continue
            if field not in first and text_of(value) in seen:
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


def _is_slight(field: Field) -> bool:
    return field.worth < _MIN_EXTRA_WORTH


def _by_particular_worth(field: Field) -> float:
    """Words explain a failure better than anything else does."""
    return (
        -field.worth * (0.3 + field.variety) * (3 * (field.cost / field.presence) ** 0.2 if field.role in WORDED else 1)
    )


def _telling_reasons(standout: Standout) -> list[Oddity]:
    """One for each nested object, as a rare author brings a rare id and a dozen rare links. Weak ones are left out."""
    chosen: dict[tuple[str, ...], Oddity] = {}
    for each in standout.reasons:
        keys = each.field.column.keys
        is_strong = each.weight >= standout.reasons[0].weight / 2 or standout.failing
        if not chosen or (is_strong and each.field.role not in (Role.URL, Role.LINK, Role.OPAQUE)):
            chosen.setdefault(keys if each.failing else keys[:-1] or keys, each)
    return list(chosen.values())[:_MAX_REASONS]


def _odd(field: Field, index: int, odd: Any, stretch: float, *, failing: bool) -> Any:
    """A record's value, shortened so that its odd item is still there."""
    value = field.column.get(index)
    if failing:
        return _failure(value, field, stretch)
    length = int(field.length * stretch)
    short, item = field.short(value, length), field.short(odd, length)
    if isinstance(value, list | Several) and len(value) > 1 and odd is not value and item not in short:
        return [item, f"…{len(value) - 1} more"]
    return short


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
