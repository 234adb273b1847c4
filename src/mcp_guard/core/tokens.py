"""Token counts without a tokenizer: an estimate of o200k_base, and a ceiling to hold against budgets.

A text costs what its characters cost alone, less what each pair of neighbours tends to save by sharing a token. So
"the" is cheap and "xqz" is dear, in any script. scripts/fit_tokens.py makes the tables.
"""

import math
import re
import struct
import sys
import zlib
from bisect import bisect_right
from functools import cache
from itertools import filterfalse, repeat
from pathlib import Path
from typing import NamedTuple

TABLES = Path(__file__).with_name("tokens.bin")
UNITS = 0x10000
"""Characters are looked up as UTF-16 code units."""
SCALE = 100
"""Savings are stored in hundredths of a token."""
DIGIT_BREAK = re.compile("[0-9]{3}(?=[0-9])")
"""A token holds three digits at most, which no pair can tell."""

_UTF_16 = "utf-16-le" if sys.byteorder == "little" else "utf-16-be"
_SAMPLES, _SAMPLE_CHARS = 192, 256
_MARGIN = 1.15
_MOST_CHARS_PER_TOKEN = 4
# Likely pairs in an unlikely order cost more than the pairs say: a made-up word, a gene sequence, "&&&&&&".
_WORD = re.compile("[A-Z]?[a-z]{3,}|[A-Z]{4,}")
_STRANGE_LETTER_TOKENS = 0.16
_JUMBLE = re.compile(r"([^ =*#_.-].??)\1{3}|[\[\]{}()<>\"':;,]{8}")
_JUMBLE_TOKENS = 2


class _Tables(NamedTuple):
    alone: bytes
    savings: dict[int, int]
    common_words: frozenset[str]


def estimate(text: str) -> int:
    """About how many tokens the text is. A long text is sampled at even steps, so any size takes milliseconds."""
    if len(text) <= _SAMPLES * _SAMPLE_CHARS:
        return math.ceil(_count(text))
    starts = (n * len(text) // _SAMPLES for n in range(_SAMPLES))
    sample = "".join(text[at : at + _SAMPLE_CHARS] for at in starts)
    return math.ceil(_count(sample) * len(text) / len(sample))


def ceiling(text: str) -> int:
    """The estimate plus a margin for its error, and never more than the text's bytes, which no count can exceed."""
    count = _count(text)
    strange = filterfalse(_tables().common_words.__contains__, map(str.lower, _WORD.findall(text)))
    risk = sum(map(len, strange)) * _STRANGE_LETTER_TOKENS + len(_JUMBLE.findall(text)) * _JUMBLE_TOKENS
    bound = count * _MARGIN + 2 * math.sqrt(count) + risk
    return min(math.ceil(max(bound, len(text) / _MOST_CHARS_PER_TOKEN)), len(text.encode(errors="surrogatepass")))


def fits(text: str, tokens: int) -> bool:
    """Whether the ceiling is within a budget. The time taken depends on the budget, not on the text."""
    if len(text) > tokens * _MOST_CHARS_PER_TOKEN:
        return False
    return len(text.encode(errors="surrogatepass")) <= tokens or ceiling(text) <= tokens


def clip(text: str, tokens: int) -> str:
    """The longest prefix that fits, give or take a hundredth."""
    if fits(text, tokens):
        return text
    ends = range(0, min(len(text), tokens * _MOST_CHARS_PER_TOKEN) + 1, max(tokens // 100, 1))
    fitting = bisect_right(ends, False, key=lambda end: not fits(text[:end], tokens))
    return text[: ends[fitting - 1]] if fitting else ""


def _count(text: str) -> float:
    alone, savings, _ = _tables()
    units = memoryview(text.encode(_UTF_16, "surrogatepass")).cast("H")
    total = len(text) if text.isascii() else sum(map(alone.__getitem__, units))
    saved = 0
    for start in (0, 1):  # each 32-bit word is a pair: those at even places, then those at odd places
        pairs = units[start : len(units) - (len(units) - start) % 2]
        if pairs:
            saved += sum(map(savings.get, pairs.cast("B").cast("I"), repeat(0)))
    return total - saved / SCALE + len(DIGIT_BREAK.findall(text))


@cache
def _tables() -> _Tables:
    """The file holds a line of common words, each unit's cost, the pairs in UTF-16, then a saving for each pair."""
    words, _, data = zlib.decompress(TABLES.read_bytes()).partition(b"\n")
    count = (len(data) - UNITS) // 5
    pairs = memoryview(struct.pack(f"={count * 2}H", *struct.unpack_from(f"<{count * 2}H", data, UNITS))).cast("I")
    return _Tables(data[:UNITS], dict(zip(pairs, data[-count:], strict=True)), frozenset(words.decode().split()))
