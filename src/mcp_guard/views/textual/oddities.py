"""The lines that break a text's pattern: they hold a word or a number where nearly always another one stands.

Each token is judged by its neighbours. If `root` follows `-rw-r--r-- 1` 600 times and `nobody` once, that line is
odd. If a new file name follows each date, no name is. Numbers are also judged by their length alone, and each
line by how it and its neighbours open.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, compress, count, pairwise, repeat

from mcp_guard.views.textual.lines import batches
from mcp_guard.views.textual.ordering import in_turns

_TOKEN = re.compile(r"\d++(?:,\d{3}\b)++|[\w-]++|\n|[^\w\s]++")
_WORD = re.compile(r"[^\W\d]++")
_NUMBER = re.compile("[1-9]")
_ZEROS = str.maketrans("123456789", "0" * 9)
_HEX_ZEROS = bytes.maketrans(b"123456789abcdef", b"0" * 15)
_RARE, _LEAST_ODDS = 3, 30
"""A token is odd if it stands at most so often in its place, where such tokens come less than once in so many."""
_WIDTH, _MOST_CHARS, _RUNS, _MOST_FORMS = 300, 300_000, 20, 1500

_Place = tuple[object, ...]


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
    """Where a token is odd beside its two neighbours on one side, with the odds against it, and that place."""
    pairs: list[tuple[str, ...]] = list(pairwise(tokens))
    triples: list[tuple[str, ...]] = list(zip(tokens, tokens[1:], tokens[2:], strict=False))
    usual: Counter[tuple[str, ...]] = Counter(zip(tokens))
    usual.update(pairs)
    judged: set[tuple[int, bool]] = set()
    for grams, counts in (triples, Counter(triples)), (pairs, usual):
        seldom = list(compress(count(), map(_RARE.__ge__, map(counts.__getitem__, grams))))
        for follows in True, False:
            places = [grams[at][:-1] if follows else grams[at][1:] for at in seldom]
            rare = Counter(places)
            for at, place in zip(seldom, places, strict=True):
                # The nearer neighbour alone decides only where the two are seldom seen together.
                if usual[place] >= _LEAST_ODDS and (own := (at + len(place) * follows, follows)) not in judged:
                    judged.add(own)
                    if (odds := usual[place] / rare[place]) >= _LEAST_ODDS and not _NUMBER.search("".join(place)):
                        yield own[0], (odds, (follows, *place))


def _examined(lines: Sequence[str]) -> Sequence[int]:
    """All lines or, of a long text, runs from all over it and the lines whose form is new."""
    probe = lines[:: len(lines) // 200 + 1]
    most = _MOST_CHARS * len(probe) // sum(min(len(line), _WIDTH) + 8 for line in probe)
    if len(lines) <= most:
        return range(len(lines))
    forms: dict[bytes, int] = {}
    numbers = count()
    for batch in batches(lines):
        masked = "\n".join(batch).encode(errors="replace").translate(_HEX_ZEROS).split(b"\n")
        forms.update(zip(masked, numbers, strict=False))
        if len(forms) > _MOST_FORMS:
            break
    starts = range(0, len(lines), len(lines) // _RUNS + 1)
    runs = (range(start, len(lines))[: most // _RUNS // 2 + 1] for start in starts)
    return sorted({*chain.from_iterable(runs), *list(forms.values())[:_MOST_FORMS]})
