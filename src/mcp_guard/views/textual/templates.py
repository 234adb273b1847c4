"""Groups log lines by template: a line's plain words, without its times, ids, paths and numbers."""

from __future__ import annotations

import re
import string
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, filterfalse

from mcp_guard.views.textual.lines import batches
from mcp_guard.views.textual.margins import unstamped
from mcp_guard.views.textual.severity import Severity, severity

Words = tuple[bytes, ...]

_WIDTH, _MOST_WORDS = 240, 16
_FEWEST_VARIANTS, _FEWEST_SHORT_VARIANTS, _MOST_MERGED = 4, 12, 4000
_MOST_TEMPLATES = 5000
_DIGITS = b"0123456789"
# Working on bytes lets `translate` and `split` do the work of a regular expression many times faster.
_SEPARATORS = b"\"'`()[]{}<>,;:=|!?*#\t\r\v\f"
_LETTERS = string.ascii_lowercase.encode()
_PLAIN = bytes.maketrans(
    _SEPARATORS + _DIGITS + bytes(range(0x80, 0x100)),
    b" " * len(_SEPARATORS) + b"0" * len(_DIGITS) + (_LETTERS * 5)[:0x80],  # other scripts count as letters
)
_CALENDAR = frozenset(b"jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun".split())
_UNSPACED_NUMBER = re.compile(r"[0-9](?:(?<=[^\x00-\x7f][0-9])|(?=[^\x00-\x7f]))")
HEX_AS_ZEROS = bytes.maketrans(b"123456789abcdef", b"0" * 15)
# What tells good news from bad, or an addition from a removal, is spelled as a word before numbers and signs go.
# Source that a compiler quotes behind a gutter says nothing of its own, and a CONSTANT_NAME is plain words.
_SPELLED = [
    (re.compile(pattern), word)
    for pattern, word in [
        (r"\n(?: {0,8}\d{1,6})? {1,8}\|.*", "\n"),
        (r"\+(?<=\s\+) ", "plus "),
        (r"~(?<=\s~) ", "tilde "),
        (r"_(?<=[A-Z]_)(?=[A-Z])", " "),
        (r"\n([EFWI])\d{4} (?=\d\d:)", r"\n\1 "),
        (r'" [45]\d\d ', " failed "),
        (r"""status(?:_?[cC]ode)?["=: ]{1,3}[45]\d\d\b""", " failed "),
        (r"exit(?:ed with)? (?:code|status)\W{1,3}[1-9]", " failed "),
        (r"E(?:rror|xception)(?::|\b(?=\n))", " error "),
        (r" 0 (?:[eE]rror|[fF]ail|[wW]arning)", " none"),
        (r"""rrors?["=: ]{1,4}0\b""", "none"),
        (r"ail(?:ed|ures?)[=:] {0,8}0\b", "none"),
    ]
]
_TROUBLE = re.compile(rb"err|fail|fatal|panic|warn|exception")


@dataclass(frozen=True)
class Template:
    words: Words
    first_line: str
    indexes: Sequence[int]
    varying: str = ""
    """The word of the first line in whose place the others have other words."""

    @cached_property
    def severity(self) -> Severity:
        return severity(unstamped(self.first_line))


def templates(lines: Sequence[str]) -> list[Template]:
    """The lines' templates, in the order of their first lines. Of very many, the later ones only if they may matter."""
    groups: dict[Words, array[int]] = {}
    known: dict[bytes, Words] = {}
    start = 0
    for batch in batches(lines):
        masked = _masked(_spelled(batch))
        # Hexadecimal ids would make each line a form of its own.
        forms = masked.translate(HEX_AS_ZEROS).split(b"\n")
        found: dict[bytes, array[int]] = {}
        for form, line in dict(zip(forms, masked.split(b"\n"), strict=True)).items():
            if (words := known.get(form)) is None:
                words = known[form] = _words(line)[:_MOST_WORDS]
            if words not in groups and len(groups) < _MOST_TEMPLATES * (2 if _TROUBLE.search(line) else 1):
                groups[words] = array("I")
            if words in groups:
                found[form] = groups[words]
        if len(known) > _MOST_TEMPLATES:
            known.clear()
        for index, indexes in enumerate(map(found.get, forms), start):
            if indexes is not None:
                indexes.append(index)
        start += len(batch)
    every = [Template(words, lines[indexes[0]][: 2 * _WIDTH], indexes) for words, indexes in groups.items()]
    return _merged(every) if len(every) <= _MOST_MERGED else every


def _spelled(lines: list[str]) -> str:
    """One pass over many lines is much quicker than one over each."""
    text = "\n".join(["", *([line[:_WIDTH] for line in lines] if max(map(len, lines)) > _WIDTH else lines)])
    for pattern, word in _SPELLED:
        text = pattern.sub(word, text)
    return (text if text.isascii() else _UNSPACED_NUMBER.sub(" 0 ", text))[1:]


def without_digits(line: str) -> bytes:
    return line.encode(errors="replace").translate(None, _DIGITS)


def plain_words(text: str) -> Words:
    """The words that are no part of an id, a path or a date."""
    return _words(_masked(text))


def _words(masked: bytes) -> Words:
    return tuple(filterfalse(_CALENDAR.__contains__, filter(bytes.isalpha, masked.split())))


def _masked(text: str) -> bytes:
    masked = text.encode(errors="replace").translate(_PLAIN).lower()
    return masked.replace(b"...", b" ").replace(b". ", b" ").replace(b".\n", b"\n")


def _merged(found: list[Template]) -> list[Template]:
    """Templates that differ in one word only are one, if that word is a name: it has many values, and none usual."""
    variants: dict[tuple[Severity, Words, Words], list[int]] = defaultdict(list)
    for number, template in enumerate(found):
        words = template.words
        for at in range(1, len(words)):
            variants[template.severity, words[:at], words[at + 1 :]].append(number)
    left = dict(enumerate(found))
    merged = []
    for (_, before, after), numbers in sorted(variants.items(), key=lambda item: -len(item[1])):
        members = [number for number in numbers if number in left]
        sizes = [len(left[number].indexes) for number in members]
        fewest = _FEWEST_VARIANTS if len(before + after) > 3 else _FEWEST_SHORT_VARIANTS
        if len(members) >= fewest and (len(members) >= _FEWEST_SHORT_VARIANTS or max(sizes) <= 4 * min(sizes)):
            first = left[min(members)]
            word = re.search(rf"\b{first.words[len(before)].decode()}\b", first.first_line, re.IGNORECASE)
            indexes = array("I", sorted(chain.from_iterable(left.pop(number).indexes for number in members)))
            merged.append(Template(before + after, first.first_line, indexes, word[0] if word else "one"))
    return sorted([*merged, *left.values()], key=lambda template: template.indexes[0])
