"""The passages that match some words, with what is needed to understand them."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from mcp_guard.views.relevance import rank
from mcp_guard.views.textual.cutting import pieces, shorten, stretch
from mcp_guard.views.textual.excerpt import Excerpt, Quote
from mcp_guard.views.textual.ordering import in_turns
from mcp_guard.views.textual.shape import Shape
from mcp_guard.views.textual.templates import without_digits

_BEST, _BEST_WIDTH, _OTHER_WIDTH, _CONTEXT_WIDTH = 3, 900, 360, 200
_MOST_ALIKE, _CAVEAT_WIDTH = 3, 500
# After the first few, a match that scores far below the best is mostly a common word on its own.
_SURE, _WEAKEST = 5, 0.5
_MOST_HITS, _MOST_CONSIDERED = 40, 2000


def fill(excerpt: Excerpt, shape: Shape, hits: dict[int, float], words: str) -> None:
    """The best few matches come at length and with their surroundings, the others briefly."""
    texts = shape.passages.texts

    def show(index: int, width: int, share: float) -> bool:
        excerpt.take([index], share, quote=lambda at: _window(at, texts[at], words, width))
        if index in excerpt.quotes:
            excerpt.take(shape.context(index), 0.25, _CONTEXT_WIDTH)
        return index in excerpt.quotes

    least = max(hits.values(), default=0) * _WEAKEST
    strong = [at for place, at in enumerate(islice(hits, _MOST_CONSIDERED)) if place < _SURE or hits[at] >= least]
    chosen = list(islice(_varied(strong, shape), _MOST_HITS))
    best, others = chosen[:_BEST], chosen[_BEST:]
    shown = [index for index in best if show(index, min(_BEST_WIDTH, excerpt.tokens * 2), 1.0)]
    excerpt.take(in_turns(map(shape.caveats, shown)), 0.25, _CAVEAT_WIDTH)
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


def _window(index: int, text: str, words: str, width: int) -> Quote:
    """The stretch of a long passage around its best match. One of several lines is shown from the start of a line."""
    if len(text) <= width:
        return Quote(index, text.rstrip())
    parts = pieces(text, max(width // 3, 8))
    start = sum(map(len, parts[: max(next(iter(rank(parts, words)), 0) - 1, 0)]))
    line_start = text.rfind("\n", max(start - width // 3, 0), start) + 1
    if line_start or start <= width // 3:
        return Quote(index, shorten(text[line_start:], width), below=text.count("\n", 0, line_start))
    return Quote(index, shorten(stretch(text, start, len(text)), width), below=text.count("\n", 0, start))
