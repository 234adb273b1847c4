"""The passages that match some words, with what is needed to understand them."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from mcp_guard.core.relevance import rank
from mcp_guard.core.shrink.textual.excerpt import Excerpt, Quote, pieces, shorten
from mcp_guard.core.shrink.textual.shape import Shape
from mcp_guard.core.shrink.textual.templates import without_digits

_BEST, _BEST_WIDTH, _OTHER_WIDTH, _CONTEXT_WIDTH = 3, 900, 360, 200
_MOST_ALIKE = 3
_MOST_HITS, _MOST_CONSIDERED = 40, 2000


def fill(excerpt: Excerpt, shape: Shape, hits: list[int], words: str) -> None:
    """The best few matches come at length and with their surroundings, the others briefly."""
    texts = shape.passages.texts

    def show(index: int, width: int, share: float) -> bool:
        excerpt.take([index], share, quote=lambda at: Quote(at, _window(texts[at], words, width)))
        if index in excerpt.quotes:
            excerpt.take(shape.context(index), 0.25, _CONTEXT_WIDTH)
        return index in excerpt.quotes

    chosen = list(islice(_varied(hits[:_MOST_CONSIDERED], shape), _MOST_HITS))
    best, others = chosen[:_BEST], chosen[_BEST:]
    shown = [index for index in best if show(index, min(_BEST_WIDTH, excerpt.tokens * 2), 1.0)]
    for place, index in enumerate(shown):
        excerpt.take((at for at in shape.nearby(index) if at not in best), 0.25 / (place + 1))
    for index in others:
        show(index, _OTHER_WIDTH, 0.3)


def _varied(hits: list[int], shape: Shape) -> Iterator[int]:
    """Best first, but matches that differ only in their numbers wait until the others have had a turn."""
    seen: Counter[bytes] = Counter()
    waiting = []
    for index in hits:
        form = without_digits(shape.passages.texts[index][:_OTHER_WIDTH])
        seen[form] += 1
        if seen[form] <= _MOST_ALIKE:
            yield index
        else:
            waiting.append(index)
    yield from waiting[: _MOST_ALIKE * 3]


def _window(text: str, words: str, width: int) -> str:
    """The stretch of a long passage around its best match."""
    if len(text) <= width:
        return text.rstrip()
    parts = pieces(text, max(width // 3, 8))
    start = max(next(iter(rank(parts, words)), 0) - 1, 0)
    return ("…" if start else "") + shorten("".join(parts[start : start + 8]), width)
