"""Token counts without a tokenizer: an estimate of o200k_base, and a ceiling to hold against budgets.

A common word is one token. The rest costs what its characters cost alone, less what each pair of neighbours tends to
save by sharing a token. So "ing" is cheap and "xqz" is dear, in any script. scripts/fit_tokens.py makes the tables.
"""

import math
import re
import struct
import sys
import zlib
from bisect import bisect_right
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

MOST_CHARS_PER_TOKEN = 4
"""No longer text fits a budget, however cheap it looks."""
TABLES = Path(__file__).with_name("tokens.bin")
UNITS = 0x10000
"""Characters are looked up as UTF-16 code units."""
SCALE = 100
"""Savings are stored in hundredths of a token."""
WORD = re.compile("([A-ZÀ-ÞА-Я]?[a-zß-ÿа-я]{3,})")
STAND_INS = "\ufdd0\ufdd1"
"""What a common word is counted as: one that is a single token anywhere, and one that is so only after a space."""
BREAK = re.compile(r"[0-9]{3}(?=[0-9])|  (?=\S)")
"""Ends of tokens that no pair can tell: after three digits, and before the last of several spaces."""

_UTF_16 = "utf-16-le" if sys.byteorder == "little" else "utf-16-be"
_SAMPLES, _SAMPLE_CHARS = 192, 256
# Much of the error that the margin covers comes from what is counted as a risk, so the two are not added in full.
_MARGIN, _MARGIN_BESIDE_RISK = 1.13, 1.09
# Likely pairs in an unlikely order cost more than the pairs say: a made-up word, a gene sequence, "&&&&&&".
_STRANGE_WORD = re.compile("[A-Za-z]{4,}")
_STRANGE_LETTER_TOKENS = 0.15
_JUMBLE = re.compile(r"([^ =*#_.-].??)\1{3}|[\[\]{}()<>\"':;,]{8}")
_JUMBLE_TOKENS = 3
# The tokenizer first splits a text about like this, and no token spans two pieces.
_PIECE = re.compile(r"[^\w\r\n]?[^\W\d]+|\d{1,3}| ?[^\s\w]+[\r\n/]*|\s+(?!\S)|\s")
_PIECES_CHARS = 20_000


class _Tables(NamedTuple):
    alone: bytes
    savings: dict[int, int]
    common_words: dict[str, str]


def estimate(text: str, samples: int = _SAMPLES) -> int:
    """About how many tokens the text is. A long text is sampled at even steps, so any size takes milliseconds."""
    if len(text) <= samples * _SAMPLE_CHARS:
        return math.ceil(_count(_folded(text)))
    starts = (n * len(text) // samples for n in range(samples))
    sample = "".join(text[at : at + _SAMPLE_CHARS] for at in starts)
    return math.ceil(_count(_folded(sample)) * len(text) / len(sample))


def ceiling(text: str) -> int:
    """The estimate plus a margin for its error, and never more than the text's bytes, which no count can exceed."""
    folded = _folded(text)
    count = _count(folded)
    strange_letters = sum(map(len, _STRANGE_WORD.findall(folded)))
    risk = strange_letters * _STRANGE_LETTER_TOKENS + len(_JUMBLE.findall(text)) * _JUMBLE_TOKENS
    bound = max(count * _MARGIN, count * _MARGIN_BESIDE_RISK + risk) + 2 * math.sqrt(count)
    return min(math.ceil(max(bound, len(text) / MOST_CHARS_PER_TOKEN)), len(text.encode(errors="surrogatepass")))


def floor(text: str) -> int:
    """The least that the text is likely to cost. The estimate can be far too high where a text repeats itself."""
    return max(len(_PIECE.findall(text, 0, _PIECES_CHARS)), estimate(text) // 2)


def fits(text: str, tokens: int) -> bool:
    """Whether the ceiling is within a budget. The time taken depends on the budget, not on the text."""
    if len(text) > tokens * MOST_CHARS_PER_TOKEN:
        return False
    return len(text.encode(errors="surrogatepass")) <= tokens or ceiling(text) <= tokens


def clip(text: str, tokens: int) -> str:
    """The longest prefix that fits, give or take a hundredth."""
    if fits(text, tokens):
        return text
    ends = range(0, min(len(text), tokens * MOST_CHARS_PER_TOKEN) + 1, max(tokens // 100, 1))
    fitting = bisect_right(ends, False, key=lambda end: not fits(text[:end], tokens))
    return text[: ends[fitting - 1]] if fitting else ""


def _folded(text: str) -> str:
    parts = WORD.split(text.replace(STAND_INS[0], "\ufdd2").replace(STAND_INS[1], "\ufdd2"))
    parts[1::2] = map(_tables().common_words.get, parts[1::2], parts[1::2])
    return "".join(parts)


def _count(text: str) -> float:
    alone, savings, _ = _tables()
    units = memoryview(text.encode(_UTF_16, "surrogatepass")).cast("H")
    total = sum(map(alone.__getitem__, units))
    saved = 0
    for start in (0, 1):  # each 32-bit word is a pair: those at even places, then those at odd places
        pairs = units[start : len(units) - (len(units) - start) % 2]
        if pairs:
            saved += sum(map(savings.get, pairs.cast("B").cast("I"), repeat(0)))
    return total - saved / SCALE + len(BREAK.findall(text))


@cache
def _tables() -> _Tables:
    """The file has a line of words for each stand-in, each unit's cost, the pairs in UTF-16, then their savings."""
    *lines, data = zlib.decompress(TABLES.read_bytes()).split(b"\n", len(STAND_INS))
    words = {word: mark for mark, line in zip(STAND_INS, lines, strict=True) for word in line.decode().split()}
    count = (len(data) - UNITS) // 5
    pairs = memoryview(struct.pack(f"={count * 2}H", *struct.unpack_from(f"<{count * 2}H", data, UNITS))).cast("I")
    savings = dict(zip(pairs, data[-count:], strict=True))
    return _Tables(data[:UNITS], savings, words)
