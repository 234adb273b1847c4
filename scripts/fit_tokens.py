"""Fits the tables of core/tokens.py to o200k_base: python scripts/fit_tokens.py FOLDER

FOLDER holds one UTF-8 file for each kind of text: prose in many languages, code, logs, tables, JSON, HTML. Random text
is added here. The tables hold averages for pairs of characters, and no part of the files.
"""

import base64
import random
import string
import sys
import uuid
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path

import bpe_openai
import numpy as np

from mcp_guard.core.tokens import BREAK, SCALE, STAND_INS, TABLES, UNITS, WORD

ENCODING = bpe_openai.get_encoding("o200k_base")
CHUNK_CHARS = 800
COMMON_RANKS = 70_000
PRIOR_SAVING, PRIOR_WEIGHT = 0.8, 2
ROUNDS, STEP = 150, 0.3
SURROGATES = range(0xD800, 0xE000)
SURROGATE_COST = 2
EMOJI = range(0x1F000, 0x1FB00)
ALPHABETS = [
    *(string.ascii_lowercase, string.ascii_uppercase, string.ascii_letters, string.punctuation, string.printable),
    *(string.ascii_lowercase + " " * 5, string.ascii_lowercase + string.digits + "-", "0123456789abcdef", " \t\r\n"),
    *(
        "".join(letter for letter in map(chr, range(first, last)) if letter.isalpha()) + " "
        for first, last in [
            *((0x3B1, 0x3CA), (0x410, 0x430), (0x430, 0x450), (0x561, 0x587), (0x5D0, 0x5EB), (0x627, 0x64B)),
            *((0x905, 0x93A), (0xE01, 0xE2F), (0x10D0, 0x10F1), (0x3041, 0x3094), (0x30A1, 0x30F4)),
        ]
    ),
]


def cost(text: str) -> int:
    return len(ENCODING.encode_ordinary(text))


def random_chunks() -> Iterator[str]:
    """Text with no language in it, so that pairs which language never uses come out dear."""
    rng = random.Random(0)
    for _ in range(30):
        yield from ("".join(rng.choices(alphabet, k=CHUNK_CHARS)) for alphabet in ALPHABETS)
        yield from (encode(rng.randbytes(500)).decode() for encode in (base64.b64encode, base64.b32encode))
        yield "\n".join(str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(20))


def file_chunks(folder: Path) -> Iterator[str]:
    for path in sorted(folder.iterdir()):
        text = "".join(char for char in path.read_bytes().decode() if ord(char) < UNITS)
        yield from (text[at : at + CHUNK_CHARS] for at in range(0, len(text) - CHUNK_CHARS, CHUNK_CHARS))


def vocabulary_pairs() -> set[str]:
    """Only characters that stand together in some token can save anything."""
    tokens = (token.decode(errors="ignore") for token in ENCODING.token_byte_values())
    return {a + b for token in tokens for a, b in pairwise(token) if max(ord(a), ord(b)) < UNITS}


def common_words() -> dict[str, str]:
    """Words that are one token after a space, each with its stand-in. The vocabulary lists the commonest first."""
    tokens = (ENCODING.decode([rank]) for rank in range(COMMON_RANKS))
    return {
        token[1:]: STAND_INS[cost(token[1:]) > 1]
        for token in tokens
        if token.startswith(" ") and WORD.fullmatch(token[1:])
    }


def folded(chunk: str, words: dict[str, str]) -> tuple[str, list[int]]:
    """The chunk with its common words folded, and how many tokens begin in each character of that."""
    owner = [at for at, char in enumerate(chunk) for _ in char.encode()]
    sizes = [len(token) for token in ENCODING.decode_tokens_bytes(ENCODING.encode_ordinary(chunk))]
    begun = Counter(owner[byte] for byte in accumulate(sizes[:-1], initial=0))
    chars, starts = list(chunk), [begun[at] for at in range(len(chunk))]
    for word in reversed(list(WORD.finditer(chunk))):
        if word[0] in words:
            place = slice(*word.span())
            chars[place], starts[place] = [words[word[0]]], [sum(starts[place])]
    return "".join(chars), starts


def observed_savings(chunks: list[tuple[str, list[int]]], alone: list[int]) -> dict[str, float]:
    """For each pair, how much less its second character cost there than alone, on average."""
    saved: dict[str, float] = defaultdict(float)
    seen: Counter[str] = Counter()
    for chunk, starts in chunks:
        for at in range(1, len(chunk)):
            pair = chunk[at - 1 : at + 1]
            saved[pair] += alone[ord(chunk[at])] - starts[at]
            seen[pair] += 1
    savings = {
        pair: (saved[pair] + PRIOR_SAVING * PRIOR_WEIGHT) / (seen[pair] + PRIOR_WEIGHT) for pair in vocabulary_pairs()
    }
    return {pair: saved[pair] / seen[pair] for pair in seen if saved[pair] > PRIOR_WEIGHT} | savings


def refined(savings: dict[str, float], chunks: list[tuple[str, list[int]]], alone: list[int]) -> dict[str, float]:
    """Move the savings until whole chunks come out right, since a pair alone cannot see the rest of its word."""
    fixed = {a + b: 1.0 for a in string.digits for b in string.digits} | {"  ": 0.99}  # BREAK counts for these
    savings = savings | fixed
    column = {pair: n for n, pair in enumerate(sorted(savings))}
    rows, columns, counts = np.array(
        [
            (row, column[pair], count)
            for row, (chunk, _) in enumerate(chunks)
            for pair, count in Counter(map("".join, pairwise(chunk))).items()
            if pair in column
        ]
    ).T
    truth = np.array([sum(starts) for _, starts in chunks])
    unsaved = np.array([sum(alone[ord(c)] for c in chunk) + len(BREAK.findall(chunk)) for chunk, _ in chunks])
    weights = np.array([savings[pair] for pair in column])
    most = np.array([fixed.get(pair, alone[ord(pair[1])] - 0.02) for pair in column])
    least = np.array([fixed.get(pair, 0) for pair in column])
    uses = np.bincount(columns, counts, len(column)) + 50
    for _ in range(ROUNDS):
        error = (unsaved - np.bincount(rows, counts * weights[columns], len(chunks)) - truth) / truth
        error = np.clip(np.where(error < 0, 1.5 * error, error), -0.4, 0.3)  # too low is the worse mistake
        weights = np.clip(weights + STEP * np.bincount(columns, counts * error[rows], len(column)) / uses, least, most)
    return dict(zip(column, weights, strict=True))


def main(folder: Path) -> None:
    alone = [SURROGATE_COST if unit in SURROGATES else cost(chr(unit)) for unit in range(UNITS)]
    alone[ord(STAND_INS[0])], alone[ord(STAND_INS[1])] = 1, 2
    words = common_words()
    chunks = [folded(chunk, words) for chunk in (*file_chunks(folder), *random_chunks())]
    savings = refined(observed_savings(chunks, alone), chunks, alone)
    savings |= {emoji: 2 * SURROGATE_COST - cost(emoji) for emoji in map(chr, EMOJI)}
    stored = {pair: min(round(saving * SCALE), 255) for pair, saving in sorted(savings.items()) if saving > 0.03}
    lines = "".join(" ".join(sorted(word for word in words if words[word] == mark)) + "\n" for mark in STAND_INS)
    parts = lines.encode(), alone, "".join(stored).encode("utf-16-le"), stored.values()
    TABLES.write_bytes(zlib.compress(b"".join(map(bytes, parts)), 9))
    print(f"{len(stored):,} pairs from {len(chunks):,} chunks, in {TABLES.stat().st_size:,} bytes")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
