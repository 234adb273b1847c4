"""The ways to read one column, judged by its own cells. Most columns have one; `03/04/2025` throughout has two."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Enum
from functools import cached_property, partial
from itertools import compress
from operator import not_
from typing import Any

from mcp_guard.core.jsontext import Number
from mcp_guard.core.model import Json
from mcp_guard.core.words import words
from mcp_guard.parsers.columns import Column
from mcp_guard.parsers.sampling import spaced
from mcp_guard.parsers.typed.numbers import COMMA, POINT, Pattern, pattern_of, patterns_of, read_number
from mcp_guard.parsers.typed.times import DAY_FIRST, MIDNIGHT, MONTH_FIRST, from_uniform, read_time, uniform_times

DECIMAL_POINT, DECIMAL_COMMA = "decimal_point", "decimal_comma"
AS_VERSION, AS_DECIMAL = "as_version", "as_decimal"
CHOICES = (DAY_FIRST, MONTH_FIRST, DECIMAL_POINT, DECIMAL_COMMA, AS_VERSION, AS_DECIMAL)

_SAMPLE = 12
_ORDERS, _MONTHS = (DAY_FIRST, MONTH_FIRST), 12
_NUMBERS = frozenset((int, float, Number))
_SCALARS = _NUMBERS | {str, bool}
_MARKS = {POINT: DECIMAL_POINT, COMMA: DECIMAL_COMMA}
_FLAGS = {"true": True, "false": False}
_MISSING = re.compile(
    r"\s*+(?:[-–—−.?*]*+|\\N|#[A-Z/0 ]++[!?]?|<(?:na|nil|null|none|unknown)>|\((?:null|none|blank)\)"
    r"|n/?a|n\.\s?[ad]\.?|n/d|k\.\s?a\.|nan|nat|nil|null|none|missing|undefined|0000-00-00(?: 00:00:00)?)\s*+",
    re.IGNORECASE,
)
_PYTHON_DECIMAL = re.compile(r"Decimal\('(.*)'\)")
_VALUE = re.compile(r"\d|∞|\binf(?:inity)?\b", re.IGNORECASE)
# These are searched for in all of a column's texts at once, one text a line.
_CODE = re.compile(r"^(?:0[0-9]++|0[0-9 ]* [0-9]++|\+[0-9 ]{9,}+|-?[0-9]{19,}+)$", re.MULTILINE)
_NO_GROUP = re.compile(r"^[^0-9\n]*+0[0-9]*+([.,])", re.MULTILINE)
_SMALL_WHOLE = re.compile(r"^[^0-9\n]*+[1-9][0-9]{0,2}+[^0-9\n]*+$", re.MULTILINE)
_ROUND_GROUP = re.compile(r"([.,])[0-9]{2}0[^0-9\n]*+$", re.MULTILINE)
_YEAR_LAST = re.compile(r"^[ *]*+([0-9]{1,2})[-/] ?([0-9]{1,2})[-/]", re.MULTILINE)
_ISO_START = re.compile(r"[0-9]{4}(?:-[0-9]{2}(?:-[0-9]{2}[T ][0-9]{2})?)?")
_LIST = re.compile(r"[0-9]++(?:, ?[0-9]++)++")
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
_SHORT_DECIMAL = re.compile(r"-?[0-9]{1,3}(?:\.[0-9]{1,3})?")
_MINOR_VERSION = re.compile(r"[0-9]{1,2}(?:\.(?:0|[1-9][0-9]?))?")
_VERSION = re.compile(r"[vV]?[0-9]{1,20}(?:\.[0-9]{1,20})++(?:[-+~_.a-zA-Z][\w.+~-]{0,60})?")
_THREE_PARTS = re.compile(r"[vV]|[0-9]++\.[0-9]++\.")
_ADDRESS = re.compile(r"(?:(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])(?:\.|\Z)){4}")
_VERSION_PART = re.compile(r"([0-9]{1,100})|([-+~]|[^\W\d]+)")

# What a name says of its column, by its last word.
_VERSION_NAME = re.compile(r"versions?|ver|release|revision|firmware|section|chapter|clause")
_IDENTIFIER_NAME = re.compile(r"ids?|key|code|zip|zipcode|postcode|phone|tel|mobile|fax|sku|isbn|ean|iban|ts|sha|hash")
_MEASURE_NAME = re.compile(
    r"(?:price|amount|cost|total|sum|fee|tax|value|balance|rate|ratio|score|rating|weight|height|width|length|size|hour"
    r"|qty|quantity|percent|pct|avg|mean|temp|temperature|duration|distance|preis|betrag|prix|precio|usd|eur|kg)s?"
)


@dataclass(frozen=True)
class Notation:
    """What the syntax of a table says about its cells."""

    has_types: bool = True
    """Whether a number is one by its author's word, as in JSON, and not by a parser's guess."""
    separator: str = ""


class Kind(Enum):
    NUMBER = "numbers"
    TIME = "times"
    FLAG = "true or false"
    CODE = "codes"
    """Text that looks like a number, as a version or a postal code does."""
    TEXT = "text"


@dataclass(frozen=True, eq=False)
class Reading:
    kind: Kind
    convert: Callable[[], Sequence[Any]]
    read: Callable[[str], Any] = lambda _: None
    """What a text from outside, as in a query, means beside these values. None if it is not of their kind."""
    strays: frozenset[str] = frozenset()
    """The cells that are neither of the column's kind nor missing, such as `pending` or `<5`. They stay text."""
    order: Callable[[str], Any] | None = None
    """The sort key of codes that do not sort as text."""
    choice: str = ""
    """Which of `CHOICES` this reading makes, if the cells leave anything to choose."""
    unit: str = ""
    is_zoned: bool = False
    is_sorted_as_spelled: bool = False

    @cached_property
    def values(self) -> Sequence[Any]:
        """One for each of the column's values. A missing one is None."""
        return self.convert()

    @property
    def unreadable(self) -> list[str]:
        return sorted(filter(may_be_a_value, self.strays))


def readings_of(column: Column, notation: Notation) -> tuple[Reading, ...]:
    types = column.types - {type(None)}
    if not types or not types <= _SCALARS or types == {bool}:
        return (_as_it_is(Kind.FLAG if types == {bool} else Kind.TEXT, column),)
    if types <= _NUMBERS and (notation.has_types or types == {int} or not _may_be_misread(column)):
        return (_plain_numbers(column, notation),)
    return _Cells(column, notation).readings() or (_text(column, notation),)


def is_missing(text: str) -> bool:
    """Among numbers or dates. Among words, NA is Namibia."""
    return bool(_MISSING.fullmatch(text))


def may_be_a_value(text: str) -> bool:
    """A word is no amount, but no sum is true that leaves out `<5`."""
    return bool(_VALUE.search(text))


def is_identifier(column: Column) -> bool:
    return _is_named(column, _IDENTIFIER_NAME) or _is_named(column, _VERSION_NAME)


def version_key(text: str) -> tuple[list[tuple[int, Any]], str]:
    """3.9 comes before 3.10, and 1.0-rc1 before 1.0."""
    parts = _VERSION_PART.findall(text.lstrip("vV"))
    return [*((2, int(digits)) if digits else (1 if word == "+" else -1, word) for digits, word in parts), (0, 0)], text


def decimal_key(text: str) -> tuple[int, Any, str]:
    return (0, Decimal(text), text) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text) else (1, 0, text)


def _is_named(column: Column, name: re.Pattern[str]) -> bool:
    return any(map(name.fullmatch, words(column.name[-100:])[-1:]))


def _as_it_is(kind: Kind, column: Column) -> Reading:
    return Reading(kind, lambda: column.values, _read_flag if kind is Kind.FLAG else lambda _: None)


def _text(column: Column, notation: Notation) -> Reading:
    """In a table that was typed or laid out, a no-break space is a space."""
    if notation.has_types or not column.types <= {str, type(None)}:
        return _as_it_is(Kind.TEXT, column)

    def convert() -> Sequence[Any]:
        values = column.values
        return [each and _spaced(each) for each in values] if "\xa0" in "".join(filter(None, values)) else values

    return Reading(Kind.TEXT, convert, _spaced)


def _spaced(text: str) -> str:
    return text.replace("\xa0", " ")


def _read_flag(text: str) -> bool | None:
    return _FLAGS.get(text.strip().lower())


def _may_be_misread(column: Column) -> bool:
    """Whether what a parser took for decimals may be versions, or thousands with a point."""
    sample = (str(value) for value in spaced(column.values, _SAMPLE) if value is not None)
    return all(map(_SHORT_DECIMAL.fullmatch, sample)) or _is_named(column, _VERSION_NAME)


def _plain_numbers(column: Column, notation: Notation) -> Reading:
    def convert() -> Sequence[Any]:
        values = column.values
        return [float(each) if type(each) is Number else each for each in values] if Number in column.types else values

    choice = "" if notation.has_types or column.types <= {int, type(None)} else DECIMAL_POINT
    return Reading(Kind.NUMBER, convert, read_number, choice=choice)


def _unwrapped(text: str) -> str:
    return decimal[1] if (decimal := _PYTHON_DECIMAL.fullmatch(text)) else text


def _with_fewest_strays(readings: Sequence[Reading]) -> tuple[Reading, ...]:
    fewest = min(len(reading.strays) for reading in readings)
    return tuple(reading for reading in readings if len(reading.strays) == fewest)


def _time_beside(text: str, *, order: str, zone: int | str | None, with_clock: bool, is_dated: bool) -> str | None:
    """A time from a query, in the form of a column's values. Without a zone it is in the column's, if that has one."""
    text += {4: "-01-01", 7: "-01", 13: ":00"}[len(text)] if _ISO_START.fullmatch(text) else ""
    time = read_time(text, order)
    if time is None or bool(time.day) != is_dated or (type(time.zone) is str and time.zone != zone):
        return None
    if not with_clock:
        return time._replace(zone=None).in_utc(with_clock=False).removesuffix(f" {MIDNIGHT}")
    zone = zone if time.zone is None else time.zone
    return time._replace(clock=time.clock or MIDNIGHT, zone=zone).in_utc(with_clock=True)


class _Cells:
    """A column with text in it. A sample says what to try, so a column of words costs next to nothing."""

    def __init__(self, column: Column, notation: Notation) -> None:
        self._column = column
        self._has_types = notation.has_types
        self._separator = notation.separator

    def readings(self) -> tuple[Reading, ...]:
        if not self._sample:
            return self._numbers() if self._column.types & _NUMBERS else ()
        if all(_read_flag(text) is not None for text in self._sample):
            return self._flags()
        if _is_named(self._column, _VERSION_NAME) and self._mostly(_VERSION.fullmatch):
            return (self._codes(version_key),)
        if self._mostly(lambda text: read_time(text, DAY_FIRST) or read_time(text, MONTH_FIRST)):
            # Among times, even a true number is a stray.
            return (_Cells(self._column, Notation(has_types=False)) if self._column.types & _NUMBERS else self)._times()
        if not self._mostly(_ADDRESS.fullmatch) and (
            self._mostly(lambda text: pattern_of(_unwrapped(text))) or self._has_own_numbers
        ):
            return self._numbers()
        if self._mostly(_VERSION.fullmatch) and any(map(_THREE_PARTS.match, self._sample)):
            return (self._codes(version_key),)
        return ()

    @cached_property
    def _spelled(self) -> Sequence[Any]:
        """The values with all that is open to reading as text."""
        open_types = {bool} if self._has_types else {bool, *_NUMBERS}
        if open_types.isdisjoint(self._column.types):
            return self._column.values
        return [str(value) if type(value) in open_types else value for value in self._column.values]

    @cached_property
    def _texts(self) -> list[str]:
        """Each distinct text, the marks of a missing value included."""
        return [text for text in dict.fromkeys(self._spelled) if type(text) is str]

    @cached_property
    def _sample(self) -> Sequence[str]:
        sample = [text for text in spaced(self._spelled, _SAMPLE) if type(text) is str and not is_missing(text)]
        if 2 * len(sample) > _SAMPLE or len(self._spelled) <= _SAMPLE:
            return sample
        return [text for text in spaced(self._texts, 2 * _SAMPLE) if not is_missing(text)]

    @property
    def _has_own_numbers(self) -> bool:
        sample = spaced(self._spelled, _SAMPLE)
        return 2 * sum(type(value) in _NUMBERS for value in sample) >= len(sample)

    def _mostly(self, test: Callable[[str], object]) -> bool:
        return 2 * sum(bool(test(text)) for text in self._sample) >= len(self._sample) > 0

    def _reading(self, kind: Kind, unread: Sequence[str], known: Callable[[], Json], **more: Any) -> Reading:
        """`known` gives the value of each text that is not among the `unread`."""
        missing = dict.fromkeys(filter(is_missing, unread))

        def convert() -> list[Any]:
            values = list(map((known() | missing).get, self._spelled, self._spelled))
            if self._has_types and Number in self._column.types:
                return [float(value) if type(value) is Number else value for value in values]
            return values

        return Reading(kind, convert, strays=frozenset(unread).difference(missing), **more)

    def _flags(self) -> tuple[Reading, ...]:
        flags = {text: flag for text in self._texts if (flag := _read_flag(text)) is not None}
        unread = [text for text in self._texts if text not in flags]
        return (
            (self._reading(Kind.FLAG, unread, lambda: flags, read=_read_flag),) if all(map(is_missing, unread)) else ()
        )

    def _codes(self, order: Callable[[str], Any] | None, choice: str = "") -> Reading:
        def convert() -> list[str | None]:
            missing = {None, *filter(is_missing, self._texts)}
            return [None if value in missing else str(value) for value in self._spelled]

        return Reading(Kind.CODE, convert, order=order, choice=choice)

    def _times(self) -> tuple[Reading, ...]:
        spelled = self._spelled
        if self._column.types == {str} and uniform_times(spelled):
            zone = 0 if spelled[0].endswith(("Z", "+00:00", "+0000")) else None
            read = partial(_time_beside, order="", zone=zone, with_clock=":" in spelled[0], is_dated=True)
            convert = partial(from_uniform, spelled)
            return (Reading(Kind.TIME, convert, read, is_zoned=zone == 0, is_sorted_as_spelled=True),)
        starts = [(int(first), int(second)) for first, second in set(_YEAR_LAST.findall("\n".join(self._texts)))]
        proven = [order for at, order in enumerate(_ORDERS) if any(start[at] > _MONTHS for start in starts)]
        return _with_fewest_strays(list(map(self._times_in, (proven or _ORDERS) if starts else [""])))

    def _times_in(self, order: str) -> Reading:
        times = {text: time for text in self._texts if (time := read_time(text, order))}
        zones = {time.zone for time in times.values() if time.clock}
        is_dated = any(time.day for time in times.values())
        with_clock = bool(zones)
        # An unknown zone, or any zone without a day, compares only with itself.
        comparable = {text: time for text, time in times.items() if bool(time.day) == is_dated}
        if len(zones) > 1:
            comparable = {text: time for text, time in comparable.items() if is_dated and type(time.zone) is not str}
        zone = next(iter(zones)) if len(zones) == 1 else None
        return self._reading(
            Kind.TIME,
            [text for text in self._texts if text not in comparable],
            lambda: {text: time.in_utc(with_clock=with_clock) for text, time in comparable.items()},
            choice=order,
            is_zoned=is_dated and any(type(each) is int for each in zones),
            read=partial(_time_beside, order=order, zone=zone, with_clock=with_clock, is_dated=is_dated),
        )

    def _numbers(self) -> tuple[Reading, ...]:
        texts = self._texts
        bare = list(map(_unwrapped, texts)) if any(map(_PYTHON_DECIMAL.match, self._sample)) else texts
        patterns = patterns_of(bare)
        numbers = list(compress(bare, patterns))
        lines = "\n".join(numbers)
        if any(_LIST.fullmatch(text) for text, pattern in zip(texts, patterns, strict=True) if not pattern):
            return ()  # beside 1,2,3 the cell 1,2 is a list too
        if _CODE.search(lines) or (is_identifier(self._column) and not all(map(_WHOLE.fullmatch, numbers))):
            return (self._codes(None if len(set(map(len, texts))) == 1 else decimal_key),)
        if self._may_be_versions(numbers, lines):
            return self._codes(version_key, AS_VERSION), self._codes(decimal_key, AS_DECIMAL)
        kinds = set(filter(None, patterns))
        if not any(pattern.is_marked for pattern in kinds):
            return (replace(self._numbers_with(POINT, bare, patterns, kinds), choice=""),)
        readings = _with_fewest_strays([self._numbers_with(mark, bare, patterns, kinds) for mark in _MARKS])
        proven = self._decimal_mark(lines) if len(readings) > 1 else None
        return tuple(reading for reading in readings if proven is None or reading.choice == _MARKS[proven])

    def _may_be_versions(self, numbers: Sequence[str], lines: str) -> bool:
        """No program writes decimals as 3.9 and 3.10. A person may, but then mostly under a name such as price."""
        if not all(map(_MINOR_VERSION.fullmatch, numbers)) or _is_named(self._column, _MEASURE_NAME):
            return False
        return all(re.search(ending, lines, re.MULTILINE) for ending in (r"\.[1-9]$", r"\.[1-9]0$"))

    def _decimal_mark(self, lines: str) -> str | None:
        """Where each point or comma has three digits after it, the digits may still tell what it is."""
        if leading_zero := _NO_GROUP.search(lines):
            return leading_zero[1]
        # Whoever writes 950 without decimals would not write 1.200 for 1.2.
        if self._separator == ";" and _SMALL_WHOLE.search(lines) and (group := _ROUND_GROUP.search(lines)):
            return COMMA if group[1] == POINT else POINT
        return None

    def _numbers_with(
        self, mark: str, bare: Sequence[str], patterns: Sequence[Pattern | None], kinds: set[Pattern]
    ) -> Reading:
        """Amounts in several units do not compare, and neither do 12% and 0.12."""
        units = {pattern.unit for pattern in kinds} - {""}
        unit = units.pop() if len(units) == 1 else ""
        fitting = {each for each in kinds if mark in each.marks and each.has_clear_unit and each.unit in (unit, "")}
        if unit == "%":
            fitting = {each for each in fitting if each.unit or each.digits.stop - each.digits.start == 1}
        fits = list(map(fitting.__contains__, patterns))

        def known() -> Json:
            cells = compress(zip(self._texts, bare, patterns, strict=True), fits)
            return {text: pattern.value(digits, mark) for text, digits, pattern in cells if pattern}

        unread = list(compress(self._texts, map(not_, fits)))
        read = partial(read_number, mark=mark)
        return self._reading(Kind.NUMBER, unread, known, read=read, choice=_MARKS[mark], unit=unit)
