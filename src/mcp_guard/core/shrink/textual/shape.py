"""What every shape of text has: passages that know their lines, and a way to choose among them."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress

from mcp_guard.core.relevance import rank
from mcp_guard.core.shrink.textual.excerpt import Excerpt, Passages

_SAMPLE_RUNS, _RUN_LINES, _SAMPLE_WIDTH = 8, 40, 300


class Source:
    """A text with its lines, each worked out once for all the shapes that look at it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = text.removesuffix("\n").split("\n")

    @cached_property
    def filled(self) -> Passages:
        """The lines that are not blank, one passage each."""
        numbers = list(compress(range(1, len(self.lines) + 1), map(str.strip, self.lines)))
        return Passages(list(filter(str.strip, self.lines)), numbers, numbers)

    @cached_property
    def sample(self) -> list[str]:
        """A few runs of lines from all over the text: enough to tell its shape, in a time that does not grow."""
        lines = self.filled.texts
        step = max(len(lines) // _SAMPLE_RUNS, _RUN_LINES)
        return [line[:_SAMPLE_WIDTH] for at in range(0, len(lines), step) for line in lines[at : at + _RUN_LINES]]


class Shape(ABC):
    name: str
    passages: Passages

    @abstractmethod
    def describe(self) -> str:
        """What the whole is, in a few words."""

    @abstractmethod
    def fill(self, excerpt: Excerpt) -> None:
        """Choose what a reader with no particular question should see, the most telling first."""

    def find(self, words: str) -> list[int]:
        """The passages that match, best first."""
        return rank(self.passages.texts, words)

    def context(self, index: int) -> Iterable[int]:
        """The passages without which a match cannot be understood, such as its heading."""
        return ()

    def nearby(self, index: int) -> Iterable[int]:
        """What else to show beside one of the best matches, as room allows."""
        return index + 1, index - 1


def share_of(pattern: re.Pattern[str], lines: Sequence[str]) -> float:
    """The share of the lines that begin with the pattern."""
    return sum(map(bool, map(pattern.match, lines))) / max(len(lines), 1)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
