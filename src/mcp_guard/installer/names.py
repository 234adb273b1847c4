"""Names: a free one where the first choice is taken, and the right one where it was mistyped."""

from collections.abc import Iterable, Iterator
from itertools import count


def numbered(stem: str, separator: str = "-") -> Iterator[str]:
    """`stem`, `stem-2`, `stem-3`, without end."""
    yield stem
    yield from (f"{stem}{separator}{number}" for number in count(2))


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not among those known."""
    from rapidfuzz import fuzz, process

    names = list(dict.fromkeys(known))
    near = process.extractOne(name, names, scorer=fuzz.WRatio, processor=str.casefold, score_cutoff=65)
    hint = f"Did you mean {near[0]}?" if near else f"There are: {', '.join(names)}." if names else "There are none."
    return f"There is no {kind} {name}. {hint}"
