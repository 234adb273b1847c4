"""A text's lines without a string for each: a million short ones would take ten times the text's memory."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, compress, count, islice
from operator import add
from typing import overload

_BLOCK = 1 << 16
_FEW, _BATCH = 20_000, 2048


class _Lines(Sequence[str]):
    def __init__(self, text: str, starts: array[int], *, skips_blank: bool) -> None:
        self._text, self._starts, self._skips_blank = text, starts, skips_blank

    def __len__(self) -> int:
        return len(self._starts)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return self._slice(range(len(self))[index])
        start = self._starts[index]
        return self._text[start : self._end(start)]

    def _slice(self, indexes: range) -> list[str]:
        if indexes.step != 1 or not indexes:
            return list(map(self.__getitem__, indexes))
        lines = self._text[self._starts[indexes[0]] : self._end(self._starts[indexes[-1]])].split("\n")
        return list(filter(str.strip, lines)) if self._skips_blank else lines

    def _end(self, start: int) -> int:
        return self._text.find("\n", start) % (len(self._text) + 1)

    def __iter__(self) -> Iterator[str]:
        lines = _split(self._text)
        return filter(str.strip, lines) if self._skips_blank else lines


def split(text: str) -> tuple[Sequence[str], Sequence[str], Sequence[int]]:
    """All lines, those that are not blank, and the numbers of these."""
    lines: Sequence[str]
    if text.count("\n") < _FEW:
        lines = list(_split(text))
        return lines, list(filter(str.strip, lines)), list(compress(count(1), map(str.strip, lines)))
    starts, is_filled = array("I"), bytearray()
    for block in _blocks(text):
        at = text.index("\n", starts[-1]) + 1 if starts else 0
        starts.extend(map(add, accumulate(map(len, block), initial=at), range(len(block))))
        has_blanks = not all(block) or any(map(str.isspace, block))
        is_filled.extend(map(bool, map(str.strip, block)) if has_blanks else b"\1" * len(block))
    lines = _Lines(text, starts, skips_blank=False)
    if 0 not in is_filled:
        return lines, lines, range(1, len(lines) + 1)
    filled = _Lines(text, array("I", compress(starts, is_filled)), skips_blank=True)
    return lines, filled, array("I", compress(count(1), is_filled))


def batches(lines: Sequence[str]) -> Iterator[list[str]]:
    remaining = iter(lines)
    while batch := list(islice(remaining, _BATCH)):
        yield batch


def _split(text: str) -> Iterator[str]:
    return chain.from_iterable(_blocks(text))


def _blocks(text: str) -> Iterator[list[str]]:
    start, stop = 0, len(text) - text.endswith("\n")
    while (end := text.find("\n", start + _BLOCK, stop)) >= 0:
        yield text[start:end].split("\n")
        start = end + 1
    yield text[start:stop].split("\n")
