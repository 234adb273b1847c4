"""Byte-level BPE over a vocabulary that stays on disk.

The `tokenizers` library gives the same tokens, but takes a second and 130 MB to load 180,000 of them.
"""

import json
import sqlite3
from contextlib import closing
from functools import lru_cache
from itertools import pairwise
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import re2  # type: ignore[import-untyped]

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_SYMBOLS = {byte: 256 + at for at, byte in enumerate(byte for byte in range(256) if byte not in _PRINTABLE)}
"""A vocabulary writes each byte as a printable character."""
_LAST_SPACE_RULE = r"|\s+(?!\S)"
"""It applies only to runs of white space, which `encode` does not pass on, and RE2 cannot look ahead."""


def write_vocabulary(tokenizer_file: Path, target: Path) -> None:
    """From a `tokenizer.json` whose merges rank as their tokens do. The file appears whole or not at all."""
    tokenizer = json.loads(tokenizer_file.read_bytes())
    pattern = tokenizer["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"].replace(_LAST_SPACE_RULE, "")
    template = tokenizer["post_processor"]
    first, last = (template["special_tokens"][template["single"][at]["SpecialToken"]["id"]]["ids"][0] for at in (0, -1))
    with TemporaryDirectory(dir=target.parent) as scratch:
        with closing(sqlite3.connect(draft := Path(scratch, target.name))) as database, database:
            database.execute("create table settings as select ? pattern, ? first, ? last", (pattern, first, last))
            database.execute("create table tokens (token text primary key, id integer) without rowid")
            database.executemany("insert into tokens values (?, ?)", sorted(tokenizer["model"]["vocab"].items()))
        draft.replace(target)


class Bpe:
    def __init__(self, vocabulary: Path) -> None:
        address = f"{vocabulary.absolute().as_uri()}?immutable=1"
        self._database = sqlite3.connect(address, uri=True, check_same_thread=False)
        pattern, self._first, self._last = self._database.execute("select * from settings").fetchone()
        self._pieces = re2.compile(pattern)
        self._id = lru_cache(4096)(self._look_up)

    def encode(self, text: str, most: int) -> list[int]:
        """At most that many ids, the special ones at both ends included."""
        ids = [self._first]
        for piece in self._pieces.findall(" ".join(text.split())):
            ids += [int(self._id(token)) for token in self._merged(piece)]
            if len(ids) >= most:
                break
        return [*ids[: most - 1], self._last]

    def _merged(self, piece: str) -> list[str]:
        symbols = piece.encode().decode("latin-1").translate(_BYTE_SYMBOLS)
        parts = [symbols] if self._id(symbols) < inf else list(symbols)
        while len(parts) > 1:
            rank, at = min((self._id(left + right), at) for at, (left, right) in enumerate(pairwise(parts)))
            if rank == inf:
                break
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        return [part for part in parts if self._id(part) < inf]

    def _look_up(self, token: str) -> float:
        """Infinite for one that the vocabulary lacks, so that it is never merged."""
        rows = self._database.execute("select id from tokens where token = ?", [token]).fetchall()
        return rows[0][0] if rows else inf
