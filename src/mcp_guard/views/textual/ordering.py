"""Orders whose every prefix is a fair sample, since a view ends wherever its budget does."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def spread(items: Sequence[T]) -> Iterator[T]:
    """The first, the last, the middle, then the quarters, and so on."""
    yield from items[:1]
    yield from items[1:][-1:]
    spans = deque([(0, len(items) - 1)])
    while spans:
        low, high = spans.popleft()
        if high - low > 1:
            middle = (low + high) // 2
            yield items[middle]
            spans += (low, middle), (middle, high)


def in_turns(groups: Iterable[Iterable[T]]) -> Iterator[T]:
    """The first of each group, then the second of each, and so on."""
    waiting = map(iter, groups)
    while True:
        unfinished = []
        for group in waiting:
            for item in group:
                yield item
                unfinished.append(group)
                break
        if not unfinished:
            return
        waiting = map(iter, unfinished)
