"""From the cells of a table to its records, a batch of rows at a time: a string for every cell at once is large."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, filterfalse, islice
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.parsers.columns import Grid
from mcp_guard.parsers.data import NUMBER, typed
from mcp_guard.parsers.sampling import spaced

MAX_TITLE_LINES = 5
MIN_ROWS = 2

# Words, and no timestamp, path or code: those start the lines of logs and programs.
_NAME = re.compile(r"(?!.*\d:\d\d)[^\x00-\x09\x0b-\x1f{}=;\"`]{1,80}")
_LETTER = re.compile(r"[^\W\d_]")
# A postal code with a zero in front, a short hash or a version: in such a column nothing is a number.
_CODE = re.compile(r"[a-f.]*+[0-9][0-9a-f.]*+", re.IGNORECASE)
_GAP = "\0"
_NUMBERS = re.compile(rf"(?:{NUMBER.pattern})?+(?:{_GAP}(?:{NUMBER.pattern})?+)*+")
_SAMPLE = 100
_BATCH_CELLS, _BATCH_ROWS = 8000, 16
_PIECE_LENGTH = 64_000


def is_header(cells: Sequence[str]) -> bool:
    """Whether the cells are names. The first may be empty, as above an index, and some may be numbers, as years are."""
    names = cells[1:] if cells and not cells[0] else cells
    if len(cells) < 2 or not all(map(_NAME.fullmatch, names)) or len(set(names)) < len(names):
        return False
    return bool(_LETTER.search(names[0])) or 2 * sum(bool(_LETTER.search(name)) for name in names) > len(names)


def pieces(text: str, boundary: re.Pattern[str]) -> Iterator[str]:
    """The text in parts that end where the boundary does. No one call on a part keeps other threads waiting."""
    start = 0
    while start < len(text):
        found = boundary.search(text, start + _PIECE_LENGTH)
        yield text[start : (start := found.end() if found else len(text))]


def grid_of(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Grid | None:
    """Each row has a cell for each name. None if the names are no header, or the rows are too few or are not text."""
    packed: list[list[str]] = [[] for _ in header]
    rows, count = iter(rows), 0
    while batch := list(islice(rows, max(_BATCH_CELLS // len(header), _BATCH_ROWS))):
        count += len(batch)
        for parts, cells in zip(packed, zip(*batch, strict=True), strict=True):
            parts.append(_GAP.join(map(str.strip, cells)))
            if parts[-1].count(_GAP) >= len(batch):
                return None
    names = list(header)
    while names and not names[-1] and not "".join(packed[len(names) - 1]).strip(_GAP):
        names.pop()  # a separator at the end of every line
    if count < MIN_ROWS or not is_header(names):
        return None
    return Grid({name or "#": _typed_column(parts) for name, parts in zip(names, packed, strict=False)})


def _typed_column(parts: Sequence[str]) -> list[Any]:
    """A table's column as JSON values that keep its spelling. An empty cell is null.

    Among mostly numbers, an `n/a` is text and the numbers stay numbers. What the cells mean is for `typed/` to say.
    """
    if all(map(_NUMBERS.fullmatch, parts)):
        return list(chain.from_iterable(map(_numbers, parts)))
    cells: list[Any] = []
    for part in parts:
        texts = part.split(_GAP)
        shared: dict[str, str | None] = {"": None}  # equal cells are one string
        cells += map(shared.setdefault, texts, texts)
    sample = list(filter(None, spaced(cells, _SAMPLE)))
    if 2 * sum(map(bool, map(NUMBER.fullmatch, sample))) > len(sample) or not sample:
        words = set(filterfalse(NUMBER.fullmatch, filter(None, cells)))
        if not any(map(_CODE.fullmatch, words)):
            return [cell and typed(cell) for cell in cells]
    return cells


def _numbers(part: str) -> Any:
    listed = f",{part},".replace(_GAP, ",").replace(",,", ",null,").replace(",,", ",null,")
    return jsontext.loads(f"[{listed[1:-1]}]")
