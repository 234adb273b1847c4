"""CSV and its kin, as people save them: any common separator, a title above the header, empty rows."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, compress, groupby, islice, tee

from mcp_guard.parsers.data import Data
from mcp_guard.parsers.grid import MAX_TITLE_LINES, MIN_ROWS, grid_of, is_header, pieces

_SYNTAXES = {"\t": "TSV", ",": "CSV", ";": "CSV", "|": "table"}
_SEPARATOR_HINT = re.compile(r'\A"?sep=."?\r?\n', re.IGNORECASE)
_RULE = re.compile(r"[\s:+|-]*+")
_LINE_END = re.compile(r"\r\n?|\n")
_BAR = re.compile(r"(?<!\\)\|")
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
        columns = len(best.parsed[0]) if best else 0
        if widths[separator] >= columns and (data := _read(text, separator, widths[separator])):
            if len(data.parsed[0]) == columns:
                return None
            best = data if len(data.parsed[0]) > columns else best
    return best


def _rows(text: str, separator: str) -> Iterator[Row]:
    """The rows that are not empty."""
    lines = chain.from_iterable(io.StringIO(piece, newline="") for piece in pieces(text, _LINE_END))
    if separator == "|":
        return (_between_bars(line) for line in lines if not _RULE.fullmatch(line))
    rows, again = tee(csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True))
    return compress(rows, map(str.strip, map("".join, again)))


def _between_bars(line: str) -> Row:
    """A row of a Markdown table, or of one that a database shell drew."""
    line = line.strip()
    if line.startswith("|") and line.endswith("|"):
        line = line[1:-1]
    return [cell.replace("\\|", "|") for cell in _BAR.split(line)] if "\\" in line else line.split("|")


def _width(head: str, separator: str) -> int:
    """How many cells most of the first rows have, or 0 if they do not look like a table's."""
    lengths: list[int] = []
    with suppress(csv.Error):  # the head may end inside a quoted cell
        lengths.extend(map(len, islice(_rows(head, separator), _GLANCE)))
    wide = Counter(length for length in lengths if length > 1)
    width, count = wide.most_common(1)[0] if wide else (0, 0)
    return width if count > MIN_ROWS and len(lengths) - count <= MAX_TITLE_LINES + _MAX_TRAIL_LINES else 0


def _read(text: str, separator: str, width: int) -> Data | None:
    with suppress(csv.Error):
        rows = _rows(text, separator)
        head = list(islice(rows, MAX_TITLE_LINES + 1 + _GLANCE))
        start = next((at for at, row in enumerate(head[: MAX_TITLE_LINES + 1]) if not _is_title(row, width)), None)
        if start is None:
            return None
        names = [cell.strip() for cell in head[start]]
        named = names[: max((at + 1 for at, name in enumerate(names) if name), default=0)]
        # A table that was printed or joined page by page repeats its header.
        first, rows = (filter(head[start].__ne__, each) for each in (head[start + 1 :], rows))
        body = list(first)
        if not is_header(named) or _is_prose(head[start], [row for row in body if len(row) == width], separator):
            return None
        runs = groupby(chain(body, rows), key=len)
        length, run = next(runs, (0, iter(())))
        grid = grid_of(names, run) if length == width else None
        footer = list(islice(chain.from_iterable(run for _, run in runs), _MAX_TRAIL_LINES + 1)) if grid else []
        if grid and len(footer) <= _MAX_TRAIL_LINES and all(len(row) == 1 for row in footer):
            parts = head[:start], footer
            lead, trail = ("\n".join(separator.join(filter(None, row)) for row in part) for part in parts)
            return Data(grid, _SYNTAXES[separator], lead, trail, separator=separator)
    return None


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
