"""Source code: an exact head, then an outline of its definitions with line ranges."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property
from itertools import chain, pairwise

from mcp_guard.views.textual.document import Outlined
from mcp_guard.views.textual.excerpt import Excerpt, Quote
from mcp_guard.views.textual.shape import Source, share_of

_NUMBER = re.compile(r"^ {0,8}\d{1,6}(?:\t|→|[:|] ?)")
_STATEMENT = re.compile(
    r"\s*+(?:"
    r"(?:async )?def \w+[(\s]|class \w+(?:[(:<]| [{<e]|$)|import [\w.{(*\"']|from [\w.]+ import |package [\w.]+;?$"
    r"|(?:export|const|let|var|func|fn|pub|impl|function|local|typedef|struct|template|namespace) [\w({<*$].*[=({;>]"
    r"|#\s?(?:include|define|if|ifdef|ifndef|endif)\b|#!/|@[\w.]+(?:\(|$)|(?:end|fi|done|esac|else:?|try:|pass)$"
    r"|(?:if|elif|for|while|with|except) .*(?::|then|do)$|(?:return|raise|assert|yield)\b"
    r"|[A-Za-z_$][\w.\[\]\"'$]*+(?:: [\w\[\], |.]+)? (?:[-+*|:]?=|<-) \S|[\w.$:]++\((?:.*\))?$"
    r"|(?:echo|export|set|proc) [\w\"'$-]+(?:[ =]|$)|.*\} \{$"
    r"|(?:SELECT|INSERT INTO|CREATE|ALTER TABLE|FROM|WHERE) "
    r"|.*(?:[\w)\]}\"'];|[\w)>] ?\{)$)"
)
_ASIDE = re.compile(r"\s*+(?://|/?\*|#(?:\s|$|#)|--\s|[\])}{,;]*$)")
_DIAGNOSIS = re.compile(
    r"E   |Traceback \(|\s+File \".*\", line \d|\s+at \S.*:\d+"
    r"|\S+[:(]\d+[:,)\d]*:|={5,} .+ ={5,}$|\s*(?:error|warning)[:\[]"
)
_FENCE = re.compile(r"\n[ \t]{0,8}```")
_DOCSTRING = re.compile(r'"""[^"]*+(?:"(?!"")[^"]*+)*+(?:"""|$)')
_DEFINITION = re.compile(
    r"[ \t]{0,8}+(?:"
    r"(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|abstract|final|async|unsafe) )*+"
    r"(?:def|class|function\*?|func|fn|impl|interface|trait|struct|enum|module|namespace|type|sub|proc|CREATE)[ <][\w(]"
    r"|(?:export )?(?:const |let |var )?[\w.$]++ ?[=:] (?:async )?(?:function\b|\([^()]{0,120}\)[^=]{0,60}=>)"
    r"|(?!(?:if|for|while|switch|catch|return|else|do|new|await|throw|with|elif)\b)"
    r"(?:[\w:<>\[\],*&~]++ ){0,6}+[\w:*&~]++ ?\([^;=]{0,200}\{$)"
)
HEAD_SHARE = 0.3
_OPENING, _MOST_HEAD_LINES = 40_000, 5000
_GOES_ON = ("{", ")", "#", "//", "/*", "*", "public:", "private:", "protected:")
_LICENCE_LINES, _LONG_LICENCE = 3, 20
_CLOSES = ("}", "end")


class Listing(Outlined):
    """Text that is edited against its exact characters, so that its head is shown without line numbers."""

    def __init__(self, source: Source, levels: dict[int, int]) -> None:
        super().__init__(source.filled, levels)
        exact = source.text if "\x1b" in source.original else source.original
        self._head = exact.removesuffix("\n").split("\n", _MOST_HEAD_LINES)[:_MOST_HEAD_LINES]

    def fill(self, excerpt: Excerpt) -> None:
        self.open(excerpt, HEAD_SHARE if self.headings else 1.0)
        self.outline(excerpt, 1.0)

    def open(self, excerpt: Excerpt, share: float) -> None:
        excerpt.open_with(
            self._head[:_LICENCE_LINES] if self.headings and _is_licence(self._head) else self._head, share
        )


class Code(Listing):
    name = "code"

    def __init__(self, source: Source) -> None:
        self._source, self._is_numbered = source, share_of(_NUMBER, source.sample) > 0.9
        # Where a brace opens the next line, it is read as if it closed this one.
        pairs = pairwise(chain(self._bare(), [""]))
        joined = (line + " {" if "{" in after and after.lstrip()[0] == "{" else line for line, after in pairs)
        super().__init__(source, {at: _depth(line) for at, line in enumerate(joined) if is_definition(line)})

    def _bare(self) -> Iterable[str]:
        lines = self._source.filled.texts
        return (_NUMBER.sub("", line) for line in lines) if self._is_numbered else lines

    def describe(self) -> str:
        return "source code"

    def fill(self, excerpt: Excerpt) -> None:
        if not self._source.is_repetitive:
            return super().fill(excerpt)
        self.open(excerpt, HEAD_SHARE)
        excerpt.take(self._source.decisive.lines(), 0.3, quote=self._decisive)
        self.take_oddities(excerpt)
        return self.outline(excerpt, 1.0)

    def _decisive(self, index: int) -> Quote:
        return self.heading(index) if index in self.levels else self._source.decisive.quote(index)

    @cached_property
    def ends(self) -> dict[int, int]:
        """A definition ends where the text is indented no deeper than it was."""
        ends = dict.fromkeys(self.headings, len(self.passages) - 1)
        unclosed: list[int] = []
        for index, line in enumerate(self._bare()):
            depth = _depth(line)
            while unclosed and depth <= self.levels[unclosed[-1]] and not line.lstrip().startswith(_GOES_ON):
                ends[unclosed.pop()] = index if line.lstrip().startswith(_CLOSES) else index - 1
            if index in self.levels:
                unclosed.append(index)
        return ends

    def nearby(self, index: int) -> range:
        return (
            range(index + 1, index + 25)[: self.ends[index] - index]
            if index in self.levels
            else range(index - 2, index + 4)
        )


def is_definition(line: str) -> bool:
    return bool(_DEFINITION.match(line))


def is_code(text: str) -> bool:
    """Whether statements make up a fair share of the opening, comments aside. A compiler's report quotes code too."""
    opening = text[:_OPENING].strip()
    if len(parts := _FENCE.split(opening)) > 2:
        opening = "\n".join(parts[::2])
    lines = [_NUMBER.sub("", line[:200]).rstrip() for line in _DOCSTRING.sub("", opening).split("\n")]
    lines = [line for line in lines if not _ASIDE.match(line)]
    return len(lines) > 2 and share_of(_STATEMENT, lines) > 0.25 and share_of(_DIAGNOSIS, lines) < 0.03


def parse(source: Source) -> Code | None:
    return Code(source) if is_code(source.text) else None


def _is_licence(head: list[str]) -> bool:
    """Whether a long legal notice opens the file. It would take up the head, and say nothing of the code."""
    opening = head[:_LONG_LICENCE]
    in_comment = all(not line.strip() or line.lstrip().startswith(("#", "//", "/*", "*", "--")) for line in opening)
    return in_comment and any("copyright" in line.lower() for line in opening)


def _depth(line: str) -> int:
    spaces = len(line) - len(line.lstrip())
    return len(line[:spaces].expandtabs()) if "\t" in line else spaces
