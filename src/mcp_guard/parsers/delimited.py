"""CSV and its kin, as people save them: any common separator, a title above the header, empty rows."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress, islice, tee

from mcp_guard.parsers.data import Data
from mcp_guard.parsers.grid import MAX_TITLE_LINES, MIN_ROWS, is_header, records_of, without_header

_SYNTAXES = {"\t": "TSV", ",": "CSV", ";": "CSV", "|": "table"}
_SEPARATOR_HINT = re.compile(r'\A"?sep=."?\r?\n', re.IGNORECASE)
_RULE = re.compile(r"[\s:+|-]*+")
_GLANCE = 30
_GLANCE_LENGTH = 200_000
_MAX_TRAIL_LINES = 2

Row = list[str]


def parse_delimited(text: str) -> Data | None:
    text = _SEPARATOR_HINT.sub("", text, count=1)
    head = text[:_GLANCE_LENGTH]
    widths = {separator: width for separator in _SYNTAXES if separator in head and (width := _width(head, separator))}
    best: Data | None = None
    for separator in sorted(widths, key=widths.__getitem__, reverse=True):
        columns = len(best.value[0]) if best else 0
        if widths[separator] >= columns and (data := _read(text, separator, widths[separator])):
            if len(data.value[0]) == columns:
                return None
            best = data if len(data.value[0]) > columns else best
    return best


def _rows(text: str, separator: str) -> Iterator[Row]:
    """The rows that are not empty."""
    lines = io.StringIO(text, newline="")
    if separator == "|":
        return (_between_bars(line) for line in lines if not _RULE.fullmatch(line))
    rows, again = tee(csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True))
    return compress(rows, map(str.strip, map("".join, again)))


def _between_bars(line: str) -> Row:
    """A row of a Markdown table, or of one that a database shell drew."""
    line = line.strip()
    if line.startswith("|") and line.endswith("|"):
        line = line[1:-1]
    return [cell.replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)]


def _width(head: str, separator: str) -> int:
    """How many cells most of the first rows have, or 0 if they do not look like a table's."""
    lengths: list[int] = []
    with suppress(csv.Error):  # the head may end inside a quoted cell
        lengths.extend(map(len, islice(_rows(head, separator), _GLANCE)))
    wide = Counter(length for length in lengths if length > 1)
    width, count = wide.most_common(1)[0] if wide else (0, 0)
    return width if count > MIN_ROWS and len(lengths) - count <= MAX_TITLE_LINES + _MAX_TRAIL_LINES else 0


def _read(text: str, separator: str, width: int) -> Data | None:
    try:
        rows = list(_rows(text, separator))
    except csv.Error:
        return None
    start = next((at for at, row in enumerate(rows[: MAX_TITLE_LINES + 1]) if not _is_title(row, width)), None)
    if start is None:
        return None
    end = len(rows)
    while len(rows) - end < _MAX_TRAIL_LINES and len(rows[end - 1]) == 1:
        end -= 1
    header, body = [cell.strip() for cell in rows[start]], without_header(rows[start + 1 : end], rows[start])
    if len(body) < MIN_ROWS or set(map(len, body)) != {width}:
        return None
    while header and not header[-1] and not any(row[len(header) - 1].strip() for row in body):
        header.pop()  # a separator at the end of every line
    if not is_header(header) or _is_prose(rows[start], body, separator):
        return None
    if len(header) < width:
        body = [row[: len(header)] for row in body]
    lead, trail = ("\n".join(separator.join(filter(None, row)) for row in part) for part in (rows[:start], rows[end:]))
    return Data(records_of(header, body), _SYNTAXES[separator], lead, trail, separator=separator)


def _is_title(row: Row, width: int) -> bool:
    """A spreadsheet pads a title with empty cells to the table's width."""
    return len(row) != width or (bool(row[0]) and 2 * sum(map(bool, row)) <= width and not row[-1])


def _is_prose(header: Row, body: list[Row], separator: str) -> bool:
    """Lines that only happen to have a separator each: the first is like the others, so it is no header."""
    first = [re.sub(r"\d+", "0", cell.strip()) for cell in header]
    for row in body[:_GLANCE]:
        if any(
            name and name == re.sub(r"\d+", "0", cell.strip()) != "0" for name, cell in zip(first, row, strict=True)
        ):
            return True
    return separator != "\t" and len(header) < 4 and any(len(name.split()) > 5 for name in header)
