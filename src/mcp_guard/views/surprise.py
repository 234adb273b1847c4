"""How surprising each of a field's values is.

One rule serves throughout. A value is surprising if few values are as rare as it is: one stranger among a thousand
equals is, one of a thousand different names is not. Where whole values are all different, the rule is applied to
something less, such as their form or their last word.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, chain, compress, count
from typing import Any, NamedTuple

from mcp_guard.parsers.sampling import spaced
from mcp_guard.views.roles import NUMBERS

MAX_EXAMPLES = 20
MIN_SURPRISE = 1.2

_MIN_VALUES = 6
_MAX_KINDS = 40
_SAMPLE, _CACHED = 64, 1024
_MAX_UNIQUE_SHARE = 0.5
_USUAL_SHARE = 0.85
_MAX_LENGTH = 200
_FEW_VALUES = 6
_PART_WEIGHT = 0.8
_WORD = re.compile(r"[^\W_]+")
_PLAIN = re.compile(r"[A-Za-z0-9 .,'_-]+")
_DIGITS = b"0123456789"


class Rarity(NamedTuple):
    places: Sequence[int]
    """Where the first few values of a rare kind stand."""
    surprise: float


def surprises(counts: Mapping[Any, int], total: int) -> dict[Any, float]:
    """The surprising ones of some kinds, each with the logarithm of the odds against meeting one so rare."""
    if total < _MIN_VALUES or not counts:
        return {}
    sizes = sorted(Counter(counts.values()).items())
    as_rare = accumulate(size * kinds for size, kinds in sizes)
    # The more alike the others are, the more one that differs stands out.
    usual = math.sqrt(total * max(sizes[-1][0], total - sum(counts.values())))
    by_size = {size: math.log(usual / rare) for (size, _), rare in zip(sizes, as_rare, strict=True)}
    return {kind: by_size[size] for kind, size in counts.items() if by_size[size] >= MIN_SURPRISE}


def rare_values(spellings: Sequence[Hashable], counts: Mapping[Any, int] | None = None) -> Iterator[Rarity]:
    if counts or _recur(spaced(spellings, _SAMPLE)):
        yield from _rare(spellings, counts or Counter(spellings))


def rare_types(values: Sequence[Any]) -> Iterator[Rarity]:
    return rare_values([int if kind in NUMBERS else kind for kind in map(type, values)])


def rare_parts(texts: Sequence[str]) -> Iterator[Rarity]:
    """Texts that lack the words that the others share, or that start, end or are written unlike them."""
    sample = spaced(texts, _SAMPLE)
    if _recur(_forms(sample)):
        forms = _forms(texts)
        counts = Counter(forms)
        yield from _rare(forms, counts, _PART_WEIGHT)
        if len(counts) <= _FEW_VALUES and not sample[0][:1].isdigit():
            return  # the forms have told all that the words could
    for part in _parts(sample):
        if _recur(list(map(part, sample))):
            numbers: dict[Hashable, int] = defaultdict(count().__next__)
            kinds = list(map(numbers.__getitem__, map(lru_cache(_CACHED)(part), texts)))
            yield from _rare(kinds, Counter(kinds), _PART_WEIGHT)


def _parts(sample: Sequence[str]) -> Iterator[Callable[[str], Hashable]]:
    held = Counter(chain.from_iterable(set(_WORD.findall(text, 0, _MAX_LENGTH)) for text in sample))
    usual = frozenset(word for word, holders in held.items() if holders >= _USUAL_SHARE * len(sample))

    def own_word(words: Sequence[str]) -> str:
        return next((word for word in words if word not in usual), "")

    if usual:
        yield lambda text: usual.difference(_WORD.findall(text, 0, 2 * _MAX_LENGTH))
    yield lambda text: own_word(_WORD.findall(text, 0, _MAX_LENGTH))
    yield lambda text: own_word(_WORD.findall(text[-_MAX_LENGTH:])[::-1])
    yield lambda text: frozenset(_PLAIN.sub("", text[:_MAX_LENGTH]))


def _forms(texts: Sequence[str]) -> Sequence[Hashable]:
    """Each text without its digits. Where all are then alike, as ids and times are, two stand for all."""
    joined = "\0".join(texts).encode(errors="replace").translate(None, _DIGITS) + b"\0"
    first = joined[: joined.index(b"\0") + 1]
    if len(joined) == len(first) * len(texts) and joined == first * len(texts):
        return [first, first]
    forms = joined.split(b"\0")[:-1]
    return forms if len(forms) == len(texts) else texts


def _recur(sample: Sequence[Hashable]) -> bool:
    """Whether most of a sample is of kinds that occur in it again. If not, counting them all would find nothing."""
    return list(Counter(sample).values()).count(1) <= _MAX_UNIQUE_SHARE * len(sample)


def _rare(kinds: Sequence[Hashable], counts: Mapping[Any, int], weight: float = 1.0) -> Iterator[Rarity]:
    found = surprises(counts, len(kinds))
    places: dict[Hashable, list[int]] = {kind: [] for kind in sorted(found, key=counts.__getitem__)[:_MAX_KINDS]}
    for at in compress(count(), map(places.__contains__, kinds)) if places else ():
        places[kinds[at]].append(at)
    return (Rarity(each[:MAX_EXAMPLES], weight * found[kind]) for kind, each in places.items())
