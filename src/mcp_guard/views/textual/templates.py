"""Groups log lines by template: a line's plain words, without its times, ids, paths and numbers."""

from __future__ import annotations

import re
import string
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain, filterfalse

Words = tuple[bytes, ...]

_WIDTH, _MOST_WORDS = 240, 16
_FEWEST_VARIANTS, _FEWEST_SHORT_VARIANTS, _MOST_MERGED = 4, 12, 4000
_DIGITS = b"0123456789"
# Working on bytes lets `translate` and `split` do the work of a regular expression many times faster.
_SEPARATORS = b"\"'`()[]{}<>,;:=|!?*#"
_LETTERS = string.ascii_lowercase.encode()
_PLAIN = bytes.maketrans(
    _SEPARATORS + _DIGITS + bytes(range(0x80, 0x100)),
    b" " * len(_SEPARATORS) + b"0" * len(_DIGITS) + (_LETTERS * 5)[:0x80],  # other scripts count as letters
)
_CALENDAR = frozenset(b"jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun".split())
_UNSPACED_NUMBER = re.compile(r"[0-9](?:(?<=[^\x00-\x7f][0-9])|(?=[^\x00-\x7f]))")
# Numbers and signs that decide whether a line is bad news are spelled as words before they are masked.
# So is a level that is one letter before the date, as in E0131.
# So is a sign in the margin that tells an addition from a change or a removal.
# Source that a compiler quotes behind a gutter says nothing of its own, and a CONSTANT_NAME is plain words.
_SPELLED = [
    (re.compile(pattern), word)
    for pattern, word in [
        (r"\n(?: {0,8}\d{1,6})? {1,8}\|.*", "\n"),
        (r"\n {0,16}+\+ ", "\nplus "),
        (r"\n {0,16}+~ ", "\ntilde "),
        (r"\n[EF]\d{4} (?=\d\d:)", "\nerror "),
        (r"\nW\d{4} (?=\d\d:)", "\nwarning "),
        (r"\nI\d{4} (?=\d\d:)", "\ninfo "),
        (r"_(?<=[A-Z]_)(?=[A-Z])", " "),
        (r'" [45]\d\d ', " failed "),
        (r"""status(?:_?[cC]ode)?["=: ]{1,3}[45]\d\d\b""", " failed "),
        (r"exit(?:ed with)? (?:code|status):? [1-9]", " failed "),
        (r" (?:0|[nN]o) (?:[eE]rror|[fF]ail|[wW]arning)", " none"),
        (r"""rrors?["=: ]{1,4}(?:0|null|nil|None|false)\b""", "none"),
        (r"ail(?:ed|ures?)[=:] {0,8}0\b", "none"),
    ]
]
_FOREIGN_FAILURE = re.compile("错误|失败|异常|錯誤|失敗|エラー|오류|실패|[Оо]шибка|[✗✖✘❌]")
_QUIET = re.compile(rb"\b(?:info|debug|trace|verb|verbose|sill|silly|note|passed|ok)\b")
_ERROR = re.compile(
    rb"(?:error|exception)\b|^e\b|\bnot ok\b"
    rb"|\b(?:err|erro|errors|fatal|panic|panicked|fail|failed|failures?|traceback|crit|critical|severe|emerg)\b"
)
_WARNING = re.compile(rb"warn|deprecat|^w\b")
_SUSPECT = re.compile(
    rb"\b(?:denied|refused|killed|abort|segfault|segmentation|timeout|timed out|cannot|unable|could not|not found"
    rb"|no such|out of memory|invalid|unhealthy|vulnerab|conflict|corrupt)"
)


class Severity(IntEnum):
    NONE = 0
    SUSPECT = 1
    WARNING = 2
    ERROR = 3


@dataclass(frozen=True)
class Template:
    words: Words
    severity: Severity
    indexes: list[int]
    varying: str = ""
    """The word of the first line in whose place the others have other words."""


def templates(lines: Sequence[str]) -> list[Template]:
    """The lines' templates, in the order of their first lines."""
    text = "\n".join(["", *[line[:_WIDTH] for line in lines]])
    for pattern, word in _SPELLED:
        text = pattern.sub(word, text)
    if not text.isascii():
        text = _UNSPACED_NUMBER.sub(" 0 ", _FOREIGN_FAILURE.sub(" failed ", text))
    forms: dict[bytes, list[int]] = defaultdict(list)
    for index, form in enumerate(_masked(text).split(b"\n")[1:]):
        forms[form].append(index)
    groups: dict[Words, list[int]] = defaultdict(list)
    for form, indexes in forms.items():
        groups[_words(form)[:_MOST_WORDS]] += indexes
    found = [Template(words, _severity(words), sorted(indexes)) for words, indexes in groups.items()]
    return _merged(found, lines) if len(found) <= _MOST_MERGED else found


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


def _severity(words: Words) -> Severity:
    """A level that stands first decides: "INFO retried after an error" is no error, though worth a look."""
    line = b" ".join(words)
    error, warning = _ERROR.search(line), _WARNING.search(line)
    if warning and not (error and error.start() < warning.start()):
        return Severity.WARNING
    if error and not _QUIET.search(line, 0, error.start()):
        return Severity.ERROR
    return Severity.SUSPECT if error or _SUSPECT.search(line) else Severity.NONE


def _merged(found: list[Template], lines: Sequence[str]) -> list[Template]:
    """Templates that differ in one word only are one, if that word is a name: it has many values, and none usual."""
    variants: dict[tuple[Severity, Words, Words], list[int]] = defaultdict(list)
    for number, template in enumerate(found):
        words = template.words
        for at in range(1, len(words)):
            variants[template.severity, words[:at], words[at + 1 :]].append(number)
    left = dict(enumerate(found))
    merged = []
    for (severity, before, after), numbers in sorted(variants.items(), key=lambda item: -len(item[1])):
        members = [number for number in numbers if number in left]
        sizes = [len(left[number].indexes) for number in members]
        fewest = _FEWEST_VARIANTS if len(before + after) > 3 else _FEWEST_SHORT_VARIANTS
        if len(members) >= fewest and (len(members) >= _FEWEST_SHORT_VARIANTS or max(sizes) <= 4 * min(sizes)):
            first = left[min(members)]
            word = re.search(rf"\b{first.words[len(before)].decode()}\b", lines[first.indexes[0]], re.IGNORECASE)
            indexes = sorted(chain.from_iterable(left.pop(number).indexes for number in members))
            merged.append(Template(before + after, severity, indexes, word[0] if word else "one"))
    return sorted([*merged, *left.values()], key=lambda template: template.indexes[0])
