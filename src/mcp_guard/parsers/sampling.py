"""Judging a long list by a few of its items."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


def spaced(items: Sequence[Any], count: int) -> Sequence[Any]:
    """At most `count` items, from all over the sequence. The stride is uneven, so as not to fall in with a cycle."""
    if len(items) <= count:
        return items
    stride = len(items) // count
    return [items[n * len(items) // count + n * n % stride] for n in range(count)]
