"""The lines in which two texts differ."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile


@dataclass(frozen=True)
class Hunk:
    old_start: int
    new_start: int
    lines: list[str]
    """Each starts with a space, `-` or `+`, as in a diff."""

    def side(self, sign: str) -> list[str]:
        return [line[1:] for line in self.lines if line[0] in (" ", sign)]

    def __str__(self) -> str:
        old, new = (len(self.side(sign)) for sign in "-+")
        return "\n".join(
            [f"@@ -{self.old_start + bool(old)},{old} +{self.new_start + bool(new)},{new} @@", *self.lines]
        )


def hunks(old: list[str], new: list[str], context: int) -> Iterator[Hunk]:
    """The ends that are alike are skipped first, as difflib is slow on a long file of lines that repeat."""
    head = _alike(old, new)
    tail = _alike(reversed(old[head:]), reversed(new[head:]))
    head, tail = max(head - context, 0), max(tail - context, 0)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(context):
        lines: list[str] = []
        for tag, old_start, old_end, new_start, new_end in group:
            lines += (f"{' ' if tag == 'equal' else '-'}{line}" for line in old[old_start:old_end])
            lines += (f"+{line}" for line in new[new_start:new_end] if tag != "equal")
        yield Hunk(head + group[0][1], head + group[0][3], lines)


def _alike(old: Iterable[str], new: Iterable[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, old, new)))
