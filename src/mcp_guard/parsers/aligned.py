"""Tables aligned with spaces, as command-line tools print them."""

from __future__ import annotations

import re
from itertools import pairwise
from operator import eq, itemgetter

from mcp_guard.parsers.data import Data
from mcp_guard.parsers.grid import MAX_TITLE_LINES, MIN_ROWS, grid_of, is_header

_WORD = re.compile(r"\S+")
_RULE = re.compile(r"[\s=+─-]*+")
_MIN_COLUMNS = 3
_MAX_HEADER_LENGTH = 1000
_GLANCE = 20


def parse_aligned(text: str) -> Data | None:
    first = _lines(text[: _GLANCE * _MAX_HEADER_LENGTH])[:_GLANCE]
    for start, header in enumerate(first[: MAX_TITLE_LINES + 1]):
        if _looks_like_header(header) and _slices(header, first[start + 1 : -1] or first[start + 1 :]):
            # A table that was printed page by page repeats its header.
            body = list(filter(header.__ne__, _lines(text)[start + 1 :]))
            if len(body) < MIN_ROWS or not (slices := _slices(header, body)):
                return None
            grid = grid_of([header[each].strip() for each in slices], map(itemgetter(*slices), body))
            return Data(grid, "table", "\n".join(first[:start])) if grid else None
    return None


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.split("\n") if not _RULE.fullmatch(line)]


def _looks_like_header(line: str) -> bool:
    names = line.split()
    if len(line) > _MAX_HEADER_LENGTH or len(names) < _MIN_COLUMNS or "  " not in line.strip():
        return False
    return not any(name.endswith((":", ",")) or name[0].isdigit() for name in names) and "\t" not in line


def _slices(header: str, body: list[str]) -> list[slice] | None:
    """The columns, cut where every line has a space. None if a value crosses between columns."""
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
    cells = itemgetter(*slices)
    # Units and totals fill few cells.
    inner = body[1:-1] if len(body) > _MIN_COLUMNS + 1 else body
    full = all(2 * sum(map(bool, map(str.strip, cells(line)))) >= len(names) for line in inner)
    repeats = any(any(map(eq, names, map(str.strip, cells(line)))) for line in body[:_GLANCE])
    return slices if full and not repeats else None


def _starts_cell(word: re.Match[str], body: list[str]) -> bool:
    return all(line[word.start() : word.end()].strip() for line in body)
