"""HTML tables. A few regular expressions read them many times faster than a tree would be built."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from html import unescape
from itertools import chain, islice

from mcp_guard.parsers.data import Data
from mcp_guard.parsers.grid import MAX_TITLE_LINES, MIN_ROWS, grid_of, is_header, pieces
from mcp_guard.parsers.markup import html_lines

_ATTRIBUTES = r"""(?:[^<>"']++|"[^"]*+"|'[^']*+')*+"""
_TABLE_EDGE = re.compile(r"<(/?)table\b[^<>]*+>", re.IGNORECASE)
_UNSEEN = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style)\b.*?(?:</\1\s*+>|\Z)", re.IGNORECASE | re.DOTALL)
_FOOTNOTE_MARK = re.compile(r"<sup\b[^<>]{0,200}\breference\b[^<>]{0,200}+>.{0,600}?</sup>", re.IGNORECASE | re.DOTALL)
_ROW = re.compile(rf"<tr\b{_ATTRIBUTES}>", re.IGNORECASE)
_CELL = re.compile(rf"<t[dh]\b{_ATTRIBUTES}>", re.IGNORECASE)
_CELL_END = re.compile(r"</t[dhr]>", re.IGNORECASE)
_SPAN = re.compile(r"""\b(col|row)span\s*+=\s*+["']?([0-9]{1,3})""", re.IGNORECASE)
_BREAK = re.compile(r"<(?:br|/p|/li|/div)\b[^<>]*+>", re.IGNORECASE)
_TAG = re.compile(rf"</?[a-zA-Z]{_ATTRIBUTES}>")
_BEFORE_ROW = re.compile(r"(?=<tr[\s>])", re.IGNORECASE)
_AS_SPACE = str.maketrans("\t\r\n", "   ")
_SPACES = re.compile("  +")
_NEW_ROW, _NEW_CELL = "\x1e", "\x1f"
_COMMON_TAGS = (("</td>", ""), ("</tr>", ""), ("<td>", _NEW_CELL), ("<tr>", _NEW_ROW))
"""A replacement does these several times faster than a pattern."""
_MAX_PROSE = 1000
_MAX_MARKUP = 200_000
_MAX_TRIES = 5

Row = list[str]


def parse_html_table(text: str) -> Data | None:
    """Only a page that is its table and little else. Any other is a document."""
    if not text[:100].lstrip().startswith("<"):
        return None
    for start, end in _tables(text)[:1]:
        outside = text[:start], text[end:]
        if sum(map(len, outside)) <= min(_MAX_MARKUP, end - start):
            lead, trail = ("\n".join(filter(None, html_lines(part))) for part in outside)
            if len(lead) + len(trail) <= _MAX_PROSE:
                return _read(text[start:end], lead, trail)
    return None


def largest_html_table(text: str) -> Data | None:
    return next(filter(None, (_read(text[start:end]) for start, end in _tables(text)[:_MAX_TRIES])), None)


def _tables(text: str) -> list[tuple[int, int]]:
    """Where the tables are that hold no other, the longest first."""
    spans, start = [], None
    for edge in _TABLE_EDGE.finditer(text):
        if edge[1] and start is not None:
            spans.append((start, edge.start()))
        start = None if edge[1] else edge.end()
    return sorted(spans, key=lambda span: span[0] - span[1])


def _read(table: str, lead: str = "", trail: str = "") -> Data | None:
    if _NEW_ROW in table or _NEW_CELL in table:
        return None
    table = _FOOTNOTE_MARK.sub("", _UNSEEN.sub("", table))
    first = _ROW.search(table)
    caption = _words(table[: first.start()]) if first else ""
    rows = _rows(table)
    if any(word in table for word in ("span", "Span", "SPAN")) and _SPAN.search(table):
        rows = iter(_spread(list(rows), _ROW.split(table)[1:], len(table) // len("<td>")))
    rows = (row for row in rows if "".join(row).strip())
    head = list(islice(rows, MAX_TITLE_LINES + MIN_ROWS + 1))
    start = next((at for at, row in enumerate(head[:MAX_TITLE_LINES]) if len(set(row) - {""}) > 1), None)
    if start is None or not (body := list(filter(head[start].__ne__, head[start + 1 :]))):
        return None
    if not is_header(header := _header(head[start], body)):
        return None
    try:
        # A table that was joined page by page repeats its header.
        grid = grid_of(header, _padded(chain(body, filter(head[start].__ne__, rows)), len(header), len(table)))
    except ValueError:
        return None
    titles = [lead, caption, *(" ".join(row) for row in head[:start])]
    lead = "\n".join(filter(None, map(str.strip, titles)))
    return Data(grid, "HTML table", lead, trail, omits="links and markup") if grid else None


def _rows(table: str) -> Iterator[Row]:
    for piece in pieces(table, _BEFORE_ROW):
        yield from (line.split(_NEW_CELL)[1:] for line in _words(piece).split(_NEW_ROW)[1:])


def _padded(rows: Iterable[Row], width: int, most: int) -> Iterator[Row]:
    """Raises ValueError for a row that is wider than the header, or if short rows make more than `most` cells."""
    for row in rows:
        if len(row) > width or (most := most - width) < 0:
            raise ValueError("not a table")
        yield row if len(row) == width else row + [""] * (width - len(row))


def _words(markup: str) -> str:
    """The text, with a mark where each row and cell starts."""
    for tags, mark in _COMMON_TAGS:
        markup = markup.replace(tags, mark)
    marked = _CELL.sub(_NEW_CELL, _ROW.sub(_NEW_ROW, _CELL_END.sub("", markup)))
    words = _TAG.sub("", _BREAK.sub(" ", marked)).translate(_AS_SPACE)
    return unescape(_SPACES.sub(" ", words) if "  " in words else words)


def _header(first: Row, body: list[Row]) -> Row:
    """The names. Where one spans several columns, the row below has their second parts, and is taken from the body."""
    names = [name.strip() for name in first]
    if len(set(names)) < len(names) == len(body[0]):
        pairs = zip(names, map(str.strip, body.pop(0)), strict=True)
        names = [upper if upper == lower else f"{upper} {lower}".strip() for upper, lower in pairs]
    return names


def _spread(rows: list[Row], markup: list[str], most: int) -> list[Row]:
    """A cell that spans rows stands in each. One that spans columns stands in the first, or in all if it is a name.

    No rows if that makes more than `most` cells.
    """
    grid: list[dict[int, str]] = [{} for _ in rows]
    has_names = True
    for at, (texts, source) in enumerate(zip(rows, markup, strict=False)):
        has_names = has_names and "<td" not in source.lower()
        place = 0
        for text, tag in zip(texts, _CELL.findall(source), strict=False):
            while place in grid[at]:
                place += 1
            spans = {"col": 1, "row": 1} | {kind.lower(): int(count) or 1 for kind, count in _SPAN.findall(tag)}
            if (most := most - spans["col"] * spans["row"]) < 0:
                return []
            for cells in grid[at : at + spans["row"]]:
                cells |= {place + part: text if has_names or not part else "" for part in range(spans["col"])}
    return [[cells.get(place, "") for place in range(max(cells, default=-1) + 1)] for cells in grid]
