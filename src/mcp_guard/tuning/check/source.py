"""An original as words, to tell whether a view quotes it truly. Escapes, colours and punctuation do not count."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from mcp_guard.tuning.check.values import bare

_WORD = re.compile(r"(?:(?<![\w-])-(?=\d))?[^\W_]++(?:(?<=\d)\.\d[^\W_]*+)*+")
_CODE_POINT = re.compile(r"(?<!\\)\\++(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|U(000[0-9a-fA-F]{5}))")
_ESCAPED_SPACE = re.compile(r"(?<!\\)\\++[bfnrt]")
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\(B|[\]_P^][^\x07\x1b\n]*+(?:\x07|\x1b\\))")
_BREAK = re.compile("…|\r")
_CHANGE = r" \((?:(?:new|deleted|binary|mode \d+|(?:renamed|copied) from .*?|\+\d+ -\d+)(?:, |\)\Z))+"
_OWN_WORDS = re.compile(
    r"\[×[\d,]+(?:, \S+ varies)?\]|…[\d,]+ (?:more|keys)|\((?:[\d,]+ others|none)\)"
    rf"|{_CHANGE}|\AAside: |\A(?:\W*\d+\. )+"
)
"""What a view adds to a quote: how many are like it or left out, a diff's sums, the numbers of a list's items."""
_ELEMENT = re.compile(r"\[ref=\w+\]")
_MARKUP = re.compile(r"<(?:html|body|div|p|table|article)\b|\[ref=", re.IGNORECASE)
_TAG = re.compile(r"<[^<>]*+>")
_LINES_IN_A_PASSAGE = 300


def words(text: str) -> list[str]:
    """A number keeps its sign and its decimals."""
    for _ in range(3):  # markup inside markup is escaped more than once
        text = html.unescape(text)
    text = _CODE_POINT.sub(lambda escape: chr(int(escape[escape.lastindex or 0], 16)), text)
    return _WORD.findall(_ESCAPED_SPACE.sub(" ", _TERMINAL_CODE.sub("", text)))


def phrases(quote: str) -> Iterator[list[str]]:
    """The unbroken runs of words in a quote. A word beside an ellipsis may be a part of one, and is left out."""
    parts = _BREAK.split(quote)
    for at, part in enumerate(parts):
        run = words(part)
        if run := run[at > 0 : len(run) - (at < len(parts) - 1)]:
            yield run


def is_excerpt(shown: str, actual: str) -> bool:
    """The same text, but for what ellipses stand for."""
    head, *others = shown.split("…")
    if not others:
        return shown.strip() == actual.strip()
    return actual.lstrip().startswith(head.lstrip()) and all(piece in actual for piece in others)


class Source:
    def __init__(self, text: str, *, is_markup: bool = False) -> None:
        """In a web page or a snapshot of one, tags come between the words, and may even split one."""
        self._text = text
        self._passages: dict[tuple[int, int], Source] = {}
        self._is_markup = is_markup or bool(_MARKUP.search(text))

    def says(self, quote: str) -> bool:
        return all(
            _spaced(phrase) in self._spaced or (self._is_markup and all(map(self._has_amid_tags, phrase)))
            for phrase in phrases(quote)
        )

    def lacks(self, values: Iterable[Any]) -> Iterator[str]:
        """The values, or the items in a list of them, that stand nowhere in the text."""
        for value in values:
            for item in _OWN_WORDS.sub(", ", bare(value)).split(", "):
                # Python and YAML spell these three in their own ways.
                if item.strip("[]") not in ("true", "false", "null") and not self.says(item):
                    yield item

    def says_at(self, line: int, quote: str) -> bool:
        """Whether the quote starts in this line, counted from 1."""
        quote = _OWN_WORDS.sub(" ", quote)
        if not 1 <= line <= len(self.lines):
            return False
        own = self._passage(line, 1)
        if (element := _ELEMENT.search(quote)) and _ELEMENT.search(own._text) and element[0] not in own._text:
            return False
        if own.says(quote):
            return True
        onward = self._passage(line, _LINES_IN_A_PASSAGE)
        start = onward._spaced.find(_spaced(next(phrases(quote))))
        return onward.says(quote) and (self._is_markup or start < len(own._spaced))

    def _passage(self, first: int, count: int) -> Source:
        """Kept, as a whole page may stand in one line, and be quoted many times."""
        if (first, count) not in self._passages:
            text = "\n".join(self.lines[first - 1 : first - 1 + count])
            self._passages[first, count] = Source(text, is_markup=self._is_markup)
        return self._passages[first, count]

    @cached_property
    def lines(self) -> list[str]:
        return self._text.removeprefix("\ufeff").split("\n")

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(self._spaced.split())

    @cached_property
    def _spaced(self) -> str:
        return _spaced(words(self._text))

    @cached_property
    def _untagged(self) -> str:
        return _spaced(words(_TAG.sub("", self._text)))

    def _has_amid_tags(self, word: str) -> bool:
        wanted = f" {word} " if word[-1].isdigit() and not word[0].isalpha() else word
        return wanted in self._spaced or wanted in self._untagged


def _spaced(run: list[str]) -> str:
    return f" {' '.join(run)} "
