"""Records with their columns read. A column that can be read in two ways follows the other columns, if they tell."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from mcp_guard.core.jsontext import Number
from mcp_guard.core.model import Json
from mcp_guard.parsers.columns import Column, columns
from mcp_guard.parsers.sampling import spaced
from mcp_guard.parsers.typed.numbers import COMMA
from mcp_guard.parsers.typed.readings import (
    DECIMAL_COMMA,
    DECIMAL_POINT,
    Kind,
    Notation,
    Reading,
    is_identifier,
    readings_of,
)

_MAX_WITNESSES = 200
_SAMPLE = 100


class TypedTable:
    """Each column is read when it is first asked for."""

    def __init__(self, rows: Sequence[Json], notation: Notation, apart: Sequence[Json] = (), path: str = "") -> None:
        self.rows = rows
        self.notation = notation
        self.apart = apart
        """The rows that are no records: totals, units and footnotes."""
        self.path = path
        self._own: dict[Column, tuple[Reading, ...]] = {}

    @cached_property
    def columns(self) -> list[Column]:
        return columns(self.rows)

    def readings(self, column: Column) -> tuple[Reading, ...]:
        """One reading, or two if nothing tells which the author meant. The column may be one inside a list."""
        readings = self._readings_alone(column)
        if len(readings) == 1:
            return readings
        if readings[0].kind is Kind.NUMBER:
            choices = self._decimal_marks(column)
        else:
            choices = {reading.choice for reading in readings} & self._choices
        return tuple(reading for reading in readings if reading.choice in choices) or readings

    def typed_rows(self) -> list[Json]:
        """Copies of the records, nested as they were, with each cell as `plain_values` gives it."""
        rows = [dict(row) for row in self.rows]
        for column in self.columns:
            readings = self.readings(column)
            values = plain_values(column, readings[0] if len(readings) == 1 else None)
            if values is not column.values:
                for row, value in zip(column.rows, values, strict=True):
                    _put(rows[row], column.keys, value)
        return rows

    def _readings_alone(self, column: Column) -> tuple[Reading, ...]:
        if column not in self._own:
            self._own[column] = readings_of(column, self.notation)
        return self._own[column]

    @cached_property
    def _choices(self) -> set[str]:
        """Those that some column's own cells have settled."""
        settled = map(self._readings_alone, self.columns[:_MAX_WITNESSES])
        return {readings[0].choice for readings in settled if len(readings) == 1}

    def _decimal_marks(self, column: Column) -> set[str]:
        """With no sign of a decimal comma, 1.234 is a decimal and 1,234 is not. But semicolons are such a sign."""
        marks = self._choices & {DECIMAL_POINT, DECIMAL_COMMA}
        if marks == {DECIMAL_COMMA} and self.notation.separator == COMMA:
            has_commas = any(COMMA in str(value) for value in spaced(column.values, _SAMPLE))
            return marks if has_commas else set()
        return marks if marks or self.notation.separator == ";" else {DECIMAL_POINT}


def plain_values(column: Column, reading: Reading | None) -> Sequence[Any]:
    """A column for a program: numbers as numbers, times in ISO 8601, and None where one is missing.

    An id stays as it came, since it will be sent back. So does a column without a `reading`, for which there are two.
    """
    if reading is None:
        return [None if value is None else str(value) for value in column.values]
    if reading.is_sorted_as_spelled or (reading.kind is Kind.NUMBER and str in column.types and is_identifier(column)):
        return column.values
    if reading.kind is Kind.TEXT or column.types <= {int, type(None)}:
        return column.values
    if reading.kind is Kind.TIME:
        return _in_iso(reading)
    return reading.values


def plain(value: Any) -> Any:
    """A copy in Python's own types."""
    if type(value) is dict:
        return {key: plain(member) for key, member in value.items()}
    if type(value) is list:
        return list(map(plain, value))
    return float(value) if type(value) is Number else value


def _in_iso(reading: Reading) -> list[Any]:
    """Fractions of one length keep the texts in the clock's order."""
    times = {time: time for time in reading.values if type(time) is str and time not in reading.strays}
    digits = max((len(time.partition(".")[2]) for time in times), default=0)
    for time in times:
        seconds, _, fraction = time.replace(" ", "T").partition(".")
        times[time] = seconds + f".{fraction:0<{digits}}" * bool(digits) + "Z" * reading.is_zoned
    return list(map(times.get, reading.values, reading.values))


def _put(row: Json, keys: Sequence[str], value: Any) -> None:
    """Objects on the way are copied. A list of key and value pairs is left as it is."""
    for key in keys[:-1]:
        if type(row[key]) is not dict:
            return
        row[key] = dict(row[key])
        row = row[key]
    row[keys[-1]] = value
