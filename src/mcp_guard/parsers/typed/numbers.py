"""Numbers as people and spreadsheets write them: `$1,234.50`, `1.234,50 €`, `(12.00)`, `12%`.

A column's thousands of numbers have only a few dozen patterns, such as `$9,999.99`. So patterns are parsed, not cells.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

POINT, COMMA = ".", ","
MAX_LENGTH = 100

_NINES = str.maketrans("0123456789０１２３４５６７８９．，－％", "9" * 20 + ".,-%")
_GROUPING = " '’_\xa0\u2009\u202f"
_CURRENCY = (
    r"(?:[A-Z]{1,2})?[$¢-¥\u20a0-\u20c0]|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|RMB|HKD|SGD|INR|KRW|BRL|MXN|ZAR|SEK|NOK"
    r"|DKK|PLN|CZK|HUF|RUB|TRY|(?:kr|Fr|Rs)\.?|zł|Kč|円|元"
)
_MEASURE = (
    r"[%‰]|°[CF]?|[KMGTP]i|(?i:[kmgtp]i?b|bytes?|[nµum]?s|secs?|mins?|hrs?|(?:second|minute|hour|day|week|month|year)s?"
    r"|[mk]?g|lbs?|oz|[mck]m|ft|ml|[km]?wh?|[kmg]?hz|px)|[hdylL]"
)
# 5m may be metres, minutes or millions, and 5k is not 5.
_UNCLEAR = r"[kKmMBGT]|bn|(?:\s?(?:[dhms]|min)\s?9{1,3})+[dhms]"
_PATTERN = re.compile(
    rf"""\s*+\**+ (?P<open>\(\s*+)?
    (?P<minus>[-+−–]\s?)? (?:(?P<before>{_CURRENCY})\s*+)? (?P<minus_inside>[-−–(])?
    (?P<digits>(?:9|[.,](?=9))(?:9|[.,{_GROUPING}](?=9))*+(?:[eE][+-]?9{{1,3}})?)
    (?P<minus_after>[-−)])? \s*+ (?:(?P<after>{_CURRENCY}|{_MEASURE})|(?P<unclear>{_UNCLEAR}))?
    (?P<close>\s*+\))? \**+\s*+""",
    re.VERBOSE,
)
# Groups of three, or of two before the last three as in India.
_DIGITS = {
    mark: re.compile(rf"(?:9*|9{{1,3}}([{other}{_GROUPING}])(?:9{{2,3}}\1)*999)(?:[{mark}]9+)?(?:[eE].*)?")
    for mark, other in ((POINT, COMMA), (COMMA, POINT))
}
_PLAIN = {
    POINT: str.maketrans("．", POINT, ",，" + _GROUPING),
    COMMA: str.maketrans(",，", 2 * POINT, ".．" + _GROUPING),
}


@dataclass(frozen=True, slots=True, eq=False)
class Pattern:
    digits: slice
    sign: int
    unit: str
    has_clear_unit: bool
    marks: tuple[str, ...]
    """The decimal marks under which it is a number. `9,999` has both."""
    is_marked: bool
    """Whether it has a point or a comma, so that its value depends on the decimal mark."""

    def value(self, text: str, mark: str) -> int | float:
        plain = text[self.digits].translate(_PLAIN[mark])
        return self.sign * (int(plain) if plain.isdigit() else float(plain))


def patterns_of(texts: Collection[str]) -> list[Pattern | None]:
    """The pattern of each text, or None if it is no number."""
    outlines = "\0".join(texts).translate(_NINES).split("\0")
    if len(outlines) != len(texts):
        return list(map(pattern_of, texts))
    known = {outline: _parsed(outline) if len(outline) <= MAX_LENGTH else None for outline in set(outlines)}
    return list(map(known.__getitem__, outlines))


def pattern_of(text: str) -> Pattern | None:
    return _parsed(text.translate(_NINES)) if len(text) <= MAX_LENGTH else None


def read_number(text: str, mark: str = POINT) -> int | float | None:
    """One number, whatever its unit. `mark` is the decimal mark, unless only the other one makes a number of it."""
    pattern = pattern_of(text)
    return None if pattern is None else pattern.value(text, mark if mark in pattern.marks else pattern.marks[0])


@lru_cache(maxsize=4096)
def _parsed(outline: str) -> Pattern | None:
    if not (parts := _PATTERN.fullmatch(outline)):
        return None
    digits = parts["digits"]
    signs = "".join(filter(None, parts.group("open", "minus", "minus_inside", "minus_after", "close"))).replace(" ", "")
    marks = tuple(mark for mark, form in _DIGITS.items() if form.fullmatch(digits))
    if not marks or (signs != "()" and (len(signs) > 1 or signs in ("(", ")"))):
        return None
    return Pattern(
        digits=slice(*parts.span("digits")),
        sign=1 if signs in ("", "+") else -1,
        unit="".join(filter(None, parts.group("before", "after", "unclear"))),
        has_clear_unit=not parts["unclear"],
        marks=marks,
        is_marked=POINT in digits or COMMA in digits,
    )
