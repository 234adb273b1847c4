"""The lines that break a text's pattern: they hold a word or a number where nearly always another one stands.

Each token is judged by its neighbours. If `root` follows `-rw-r--r-- 1` 600 times and `nobody` once, that line is
odd. If a new file name follows each date, no name is. Numbers are also judged by their length alone, and each
line by how it and its neighbours open.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, compress, count, filterfalse, pairwise, repeat
from operator import add, ge

from mcp_guard.views.textual.lines import batches
from mcp_guard.views.textual.ordering import in_turns
from mcp_guard.views.textual.templates import HEX_AS_ZEROS

_TOKEN = re.compile(r"\d++(?:,\d{3}\b)++|[\w-]++|\n|[^\w\s]++")
_WORD = re.compile(r"[^\W\d]++")
_NUMBER = re.compile("[1-9]")
_ZEROS = str.maketrans("123456789", "0" * 9)
_RARE, _LEAST_ODDS = 3, 30
"""A token is odd if its place has it at most 3 times, and under 1 in 30 of that place's tokens are as rare."""
_WIDTH, _MOST_CHARS, _RUNS, _MOST_FORMS = 300, 400_000, 20, 600

_Place = tuple[bool, str]


def oddities(lines: Sequence[str]) -> Iterator[int]:
    """The oddest first. Lines that are odd in the same place take turns with the others."""
    indexes = _examined(lines)
    texts = [lines[index][:_WIDTH] + "\n" for index in indexes]
    rows = list(map(_TOKEN.findall, texts))
    owners = list(chain.from_iterable(map(repeat, indexes, map(len, rows))))
    exact = list(chain.from_iterable(rows))
    masked = " ".join(exact).translate(_ZEROS).split(" ")
    odds: dict[int, tuple[float, _Place]] = {}
    openings = [found[0] if (found := _WORD.search(text)) else "" for text in texts]
    for tokens, lines_of in (exact, owners), (masked, owners), (openings, indexes):
        for at, odd in _surprises(tokens):
            if odd[0] > odds.get(lines_of[at], (0,))[0]:
                odds[lines_of[at]] = odd
    by_place: dict[_Place, list[int]] = {}
    for index in sorted(odds, key=lambda index: (-odds[index][0], index)):
        by_place.setdefault(odds[index][1], []).append(index)
    return in_turns(by_place.values())


def _surprises(tokens: list[str]) -> Iterator[tuple[int, tuple[float, _Place]]]:
    """Where a token is odd after or before its neighbours, with the odds against it, and that place."""
    # Pairs and triples are strings, which are quicker to count than tuples.
    pairs = list(map(" ".join, pairwise(tokens)))
    usual = Counter(chain(tokens, pairs))
    triples = list(map(add, pairs, tokens[2:]))
    for size, grams, counts, beside in (1, pairs, usual, tokens), (2, triples, Counter(triples), pairs):
        is_seldom = list(map(_RARE.__ge__, map(counts.__getitem__, grams)))
        seldom = list(compress(count(), is_seldom))
        for follows in True, False:
            places = list(compress(beside if follows else beside[1:], is_seldom))
            rare = Counter(places)
            is_firm = map(ge, map(usual.__getitem__, rare), map(_LEAST_ODDS.__mul__, rare.values()))
            firm = set(filterfalse(_NUMBER.search, compress(rare, is_firm)))
            for at, place in compress(zip(seldom, places, strict=True), map(firm.__contains__, places)):
                # One neighbour decides only where it is seldom seen with the next.
                wider = at - 1 if follows else at + 1
                if size == 2 or not 0 <= wider < len(pairs) or usual[pairs[wider]] < _LEAST_ODDS:
                    yield at + size * follows, (usual[place] / rare[place], (follows, place))


def _examined(lines: Sequence[str]) -> Sequence[int]:
    """All lines or, of a long text, runs from all over it and the lines whose form is new."""
    probe = lines[:: len(lines) // 200 + 1]
    most = _MOST_CHARS * len(probe) // sum(min(len(line), _WIDTH) + 10 for line in probe)
    if len(lines) <= most:
        return range(len(lines))
    forms: dict[bytes, int] = {}
    numbers = count()
    for batch in batches(lines):
        masked = "\n".join(batch).encode(errors="replace").translate(HEX_AS_ZEROS).split(b"\n")
        forms.update(zip(masked, numbers, strict=False))
        if len(forms) > _MOST_FORMS:
            break
    starts = range(0, len(lines), len(lines) // _RUNS + 1)
    runs = (range(start, len(lines))[: most // _RUNS // 8 + 1] for start in starts)
    return sorted({*chain.from_iterable(runs), *list(forms.values())[:_MOST_FORMS]})
