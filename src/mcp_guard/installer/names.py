"""Names for entries, files and variables, where the first choice may be taken."""

from collections.abc import Iterator
from itertools import count


def numbered(stem: str, separator: str = "-") -> Iterator[str]:
    """`stem`, `stem-2`, `stem-3`, without end."""
    yield stem
    yield from (f"{stem}{separator}{number}" for number in count(2))
