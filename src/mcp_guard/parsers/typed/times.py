"""Dates and times in any common spelling, brought to SQLite's: `2025-03-04 09:05:00`, in UTC.

As text, that form sorts by the clock, and it keeps a fraction of any length.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from mcp_guard.core.words import words

DAY_FIRST, MONTH_FIRST = "dmy", "mdy"
MIDNIGHT = "00:00:00"

_MAX_LENGTH = 90
_CENTURY_PIVOT = 69  # as in POSIX
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_UNIFORM = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?P<fraction>\.\d+)?(?P<utc>Z|\+00:?00)?)?", re.ASCII)
_CLOCK = re.compile(r"(?<![0-9])([0-9]{1,2})(?::([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]+))?)?|(?= ?[aApP]\.?[mM]\b))")
_AFTER_CLOCK = re.compile(
    r"\s*(?:(?P<half>[aApP])\.?[mM]\.?|Uhr)?\s*(?P<year>\d{4})?\s*(?P<zone>[A-Z]{1,5}|z)?\s*"
    r"(?:(?P<sign>[-+−])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?\s*(?:[A-Z]{2,5}|\(.*\)|\[.*\])?\s*(?P<last>\d{4})?",
    re.ASCII,
)
_DIGITS_ONLY = re.compile(r"(\d{1,4})([-/.年]) ?(\d{1,2})(?:\2|月) ?(\d{1,4})[.日]?", re.ASCII)
_MONTH_ONLY = re.compile(r"(\d\d?)[-/.]((?:19|20)\d\d)", re.ASCII)
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", re.ASCII)
_PYTHON = re.compile(r"datetime\.date(?:time)?\((\d{1,6}(?:, \d{1,6}){2,6})(, tzinfo=[\w.]*(?:utc|UTC))?\)", re.ASCII)
_PARTS = re.compile(r"([0-9]+)(?:st|nd|rd|th|er)?|([a-z]+)")
_NOT_A_PART = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)(?:day|s|sday|nesday|rs|rsday|urday)?|at|of|de|um")
# English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
_MONTH_NAMES = (
    "january januar janner janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, len(name))
    if name[:length] != "jui"
}
# CST, IST and BST each stand for several zones, and are not here.
_ZONE_HOURS = {
    "Z": 0,
    "z": 0,
    "UT": 0,
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "EDT": -4,
    "EST": -5,
    "CDT": -5,
    "MDT": -6,
    "MST": -7,
    "PDT": -7,
    "PST": -8,
    "JST": 9,
    "AEST": 10,
    "AEDT": 11,
}


class Time(NamedTuple):
    day: str
    """Empty for a time of day."""
    clock: str
    """Empty for a date."""
    zone: int | str | None
    """Minutes ahead of UTC, or the name of a zone that is not known."""

    def in_utc(self, *, with_clock: bool) -> str:
        if not (self.clock and self.day):
            return f"{self.day} {MIDNIGHT}" if self.day and with_clock else self.day or self.clock
        text = f"{self.day} {self.clock}"
        if self.zone and type(self.zone) is int:
            return _shifted(text[:16], self.zone) + text[16:]
        return text


def read_time(text: str, order: str = "") -> Time | None:
    """None if it is no time, or if it is a date such as 03/04/2025 and no `order` says how to read it."""
    if len(text) > _MAX_LENGTH:
        return None
    if not (clock := _CLOCK.search(text)):
        if (respelled := _respelled(text)) != text:
            return read_time(respelled, order)
        return Time(day, "", None) if (day := _day(text, order)) else None
    if not (after := _after_clock(text[clock.end() :])):
        return None
    half, year, zone = after
    hours, minutes, seconds, fraction = clock.groups("00")
    hour = int(hours) % 12 + 12 * (half == "p") if half and int(hours) <= 12 else int(hours)
    before = text[: clock.start()]
    day = _day(before.removesuffix("T") + year, order) if before.strip() else ""
    if day is None or hour > 23 or minutes > "59" or seconds > "60":
        return None
    return Time(day, f"{hour:02}:{minutes}:{seconds}.{fraction}".rstrip("0").removesuffix("."), zone)


def uniform_times(texts: Sequence[str]) -> bool:
    """Whether all are ISO times of one length and in UTC, as a program writes them. Those sort as they are."""
    if not (first := _UNIFORM.fullmatch(texts[0])) or min(texts) < "0001":
        return False
    joined, one = "".join(texts).encode(errors="replace"), texts[0].encode()
    if first["utc"] not in (None, "Z") and joined.count(first["utc"].encode()) < len(texts):
        return False
    return joined.translate(_ZEROS) == one.translate(_ZEROS) * len(texts)


def from_uniform(texts: Sequence[str]) -> Sequence[str]:
    """What `read_time` makes of such times, many times faster."""
    first = _UNIFORM.fullmatch(texts[0])
    if first is None or len(texts[0]) == len("2025-03-04"):
        return texts
    end = len(texts[0]) - len(first["utc"] or "")
    if first["fraction"]:
        return [text[:end].replace("T", " ").rstrip("0").removesuffix(".") for text in texts]
    return [text[:end].replace("T", " ") for text in texts]


@lru_cache(maxsize=4096)
def _shifted(minute: str, offset: int) -> str:
    try:
        return (datetime.fromisoformat(minute) - timedelta(minutes=offset)).isoformat(" ", "minutes")
    except OverflowError:
        return minute


def _respelled(text: str) -> str:
    """The spellings that have no colon in their time of day."""
    if python := _PYTHON.fullmatch(text):
        year, month, day, *clock = map(int, python[1].split(", "))
        time = " {}:{:02}:{:02}.{:06}".format(*clock, 0, 0, 0) if clock else ""
        return f"{year}-{month}-{day}{time}{'Z' if python[2] else ''}"
    return _COMPACT.sub(r"\1-\2-\3 \4:\5:\6", text, count=1)


@lru_cache(maxsize=256)
def _after_clock(text: str) -> tuple[str, str, int | str | None] | None:
    """`a` or `p`, a year that stands after the clock, and the zone."""
    if not (parts := _AFTER_CLOCK.fullmatch(text)):
        return None
    zone: int | str | None = parts["zone"]
    if parts["sign"]:
        zone = (60 * int(parts["hours"]) + int(parts["minutes"] or 0)) * (1 if parts["sign"] == "+" else -1)
    elif parts["zone"] in _ZONE_HOURS:
        zone = 60 * _ZONE_HOURS[parts["zone"]]
    year = parts["year"] or parts["last"]
    return (parts["half"] or "").lower(), f" {year}" if year else "", zone


@lru_cache(maxsize=8192)
def _day(text: str, order: str) -> str | None:
    text = text.strip(" ,:_*\xa0")
    if month_only := _MONTH_ONLY.fullmatch(text):
        return _iso(month_only[2], month_only[1], "1")
    if not (parts := _DIGITS_ONLY.fullmatch(text)):
        return _named_day(text)
    first, separator, second, third = parts.groups()
    if len(first) == 4:
        return _iso(first, second, third)
    if separator == ".":
        # With points the day comes first everywhere. 1.10.12 is a version.
        return _iso(third, second, first) if len(third) == 4 or len(text) == len("01.10.12") else None
    days = {DAY_FIRST: _iso(third, second, first), MONTH_FIRST: _iso(third, first, second)}
    if order:
        return days[order]
    possible = set(days.values()) - {None}
    return possible.pop() if len(possible) == 1 else None


def _named_day(text: str) -> str | None:
    """A date whose month is a word. A month alone stands for its first day."""
    parts = _PARTS.findall(" ".join(words(text)))
    names = [name for _, name in parts if name and not _NOT_A_PART.fullmatch(name)]
    if len(names) != 1 or names[0] not in _MONTHS:
        return None
    month = str(_MONTHS[names[0]])
    match [number for number, _ in parts if number]:
        case [year] if len(year) == 4:
            return _iso(year, month, "1")
        case [year, day] if len(year) == 4:
            return _iso(year, month, day)
        case [day, year]:
            return _iso(year, month, day)
    return None


def _iso(year: str, month: str, day: str) -> str | None:
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < _CENTURY_PIVOT else 1900
    try:
        return date(century + int(year), int(month), int(day)).isoformat()
    except ValueError:
        return None
