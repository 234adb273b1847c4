"""Tables aligned with spaces, as command-line tools print them."""

from __future__ import annotations

import re
from itertools import pairwise
from operator import itemgetter

from mcp_guard.parsers.data import Data
from mcp_guard.parsers.grid import MAX_TITLE_LINES, MIN_ROWS, is_header, records_of, without_header

_WORD = re.compile(r"\S+")
_RULE = re.compile(r"[\s=+─-]*+")
_MIN_COLUMNS = 3
_MAX_HEADER_LENGTH = 1000
_GLANCE = 20


def parse_aligned(text: str) -> Data | None:
    first = _lines(text[: _GLANCE * _MAX_HEADER_LENGTH])[:_GLANCE]
    for start, header in enumerate(first[: MAX_TITLE_LINES + 1]):
        if _looks_like_header(header) and _cells(header, first[start + 1 : -1] or first[start + 1 :]):
            body = without_header(_lines(text)[start + 1 :], header)
            cells = _cells(header, body) if len(body) >= MIN_ROWS else None
            return Data(records_of(cells[0], cells[1:]), "table", "\n".join(first[:start])) if cells else None
    return None


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.split("\n") if not _RULE.fullmatch(line)]


def _looks_like_header(line: str) -> bool:
    names = line.split()
    if len(line) > _MAX_HEADER_LENGTH or len(names) < _MIN_COLUMNS or "  " not in line.strip():
        return False
    return not any(name.endswith((":", ",")) or name[0].isdigit() for name in names) and "\t" not in line


def _cells(header: str, body: list[str]) -> list[list[str]] | None:
    """The header's cells and the rows', cut where every line has a space. None if a value crosses between columns."""
    words = list(_WORD.finditer(header))
    cuts = [0]
    for left, right in pairwise(words):
        gap = range(right.start() - 1, left.end() - 1, -1)
        cut = next((at for at in gap if not "".join(map(itemgetter(slice(at, at + 1)), body)).strip()), None)
        if cut is None and len(gap) > 1:
            return None
        # One space may also stand inside a name, such as NOMINATED NODE: then nothing is under its second word.
        if cut is not None and (len(gap) > 1 or _starts_cell(right, body)):
            cuts.append(cut)
    slices = [slice(start, end) for start, end in zip(cuts, [*cuts[1:], None], strict=True)]
    names = [header[each].strip() for each in slices]
    if len(names) < _MIN_COLUMNS or not is_header(names):
        return None
    rows = [[line[each].strip() for each in slices] for line in body]
    # Units and totals fill few cells.
    inner = rows[1:-1] if len(rows) > _MIN_COLUMNS + 1 else rows
    full = all(2 * row.count("") <= len(names) for row in inner)
    if not full or any(name == cell for row in rows[:_GLANCE] for name, cell in zip(names, row, strict=True)):
        return None
    return [names, *rows]


def _starts_cell(word: re.Match[str], body: list[str]) -> bool:
    return all(line[word.start() : word.end()].strip() for line in body)
