"""Source code: an exact head, then an outline of its definitions with line ranges."""

from __future__ import annotations

import re

from mcp_guard.core.shrink.textual.document import Outlined
from mcp_guard.core.shrink.textual.excerpt import Excerpt
from mcp_guard.core.shrink.textual.shape import Source, counted, share_of

_NUMBERED = r"(?: {0,8}\d{1,6}(?:\t|→|[:|] ?))?"
_STATEMENT = re.compile(
    rf"{_NUMBERED}\s*+(?:"
    r"(?:async )?def \w+[(\s]|class \w+(?:[(:<]| [{<e]|$)|import [\w.{(*\"']|from [\w.]+ import |package [\w.]+;?$"
    r"|(?:export|const|let|var|func|fn|pub|impl|function|local|typedef|struct|template|namespace) [\w({<*$].*[=({;>]"
    r"|#\s?(?:include|define|if|ifdef|ifndef|endif)\b|#!/|@[\w.]+(?:\(|$)|(?:end|fi|done|esac|else:?|try:|pass)$"
    r"|(?:if|elif|for|while|with|except) .*(?::|then|do)$|(?:return|raise|assert|yield)\b"
    r"|[A-Za-z_$][\w.\[\]\"'$]*+(?:: [\w\[\], |.]+)? (?:[-+*|:]?=|<-) \S|[\w.$:]++\((?:.*\))?$"
    r"|(?:SELECT|INSERT INTO|CREATE|ALTER TABLE|FROM|WHERE) "
    r"|.*(?:[\w)\]}\"'];|[\w)>] ?\{)$)"
)
_ASIDE = re.compile(rf"{_NUMBERED}\s*+(?://|/?\*|#(?:\s|$|#)|--\s|[\])}}{{,;]*$)")
_DIAGNOSIS = re.compile(
    r"E   |Traceback \(|\s+File \".*\", line \d|\s+at \S.*:\d+"
    r"|\S+[:(]\d+[:,)\d]*:|={5,} .+ ={5,}$|\s*(?:error|warning)[:\[]"
)
_DOCSTRING = re.compile(r'"""[^"]*+(?:"(?!"")[^"]*+)*+(?:"""|$)')
_DEFINITION = re.compile(
    rf"{_NUMBERED}([ \t]{{0,8}})(?:"
    r"(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|abstract|final|async|unsafe) )*+"
    r"(?:def|class|function\*?|func|fn|impl|interface|trait|struct|enum|module|namespace|type|sub|CREATE)[ <][\w(]"
    r"|(?:export )?(?:const |let |var )?[\w.$]++ ?[=:] (?:async )?(?:function\b|\([^()]{0,120}\)[^=]{0,60}=>)"
    r"|(?!(?:if|for|while|switch|catch|return|else|do|new|await|throw|with|elif)\b)"
    r"(?:[\w:<>\[\],*&~]++ ){0,6}+[\w:*&~]++ ?\([^;=]{0,200}\{$"
    r"|(?<![ \t])(?:[\w:<>*&]++ ){0,6}+[\w:*&]++ ?\([^;=\"']{0,200}[\w*]\)$(?<!\(\)))"
)
_OPENING, _HEAD_SHARE = 40_000, 0.35


class Listing(Outlined):
    """Text that is edited against its exact characters, so that its head is shown without line numbers."""

    def __init__(self, source: Source, levels: dict[int, int]) -> None:
        super().__init__(source.filled, levels)
        self._lines = source.lines

    def fill(self, excerpt: Excerpt) -> None:
        excerpt.open_with(self._lines, _HEAD_SHARE if self.headings else 1.0)
        self.outline(excerpt, 1.0)


class Code(Listing):
    name = "code"

    def describe(self) -> str:
        return f"source code with {counted(len(self.headings), 'definition')}"

    def nearby(self, index: int) -> range:
        return (
            range(index + 1, index + 25)[: self.ends[index] - index]
            if index in self.levels
            else range(index - 2, index + 4)
        )


def is_code(text: str) -> bool:
    """Whether statements make up a fair share of the opening, comments aside. A compiler's report quotes code too."""
    opening = text[:_OPENING].strip()
    if opening.count("\n```") > 1:
        opening = "\n".join(opening.split("\n```")[::2])
    lines = [line[:200].rstrip() for line in _DOCSTRING.sub("", opening).split("\n")]
    lines = [line for line in lines if not _ASIDE.match(line)]
    return len(lines) > 2 and share_of(_STATEMENT, lines) > 0.25 and share_of(_DIAGNOSIS, lines) < 0.03


def parse(source: Source) -> Code | None:
    if not is_code(source.text):
        return None
    found = enumerate(map(_DEFINITION.match, source.filled.texts))
    return Code(source, {index: len(definition[1].expandtabs(4)) for index, definition in found if definition})
