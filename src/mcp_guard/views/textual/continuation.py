"""Finds the cursors and next links in a text. Without them, the caller cannot ask for the next page."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mcp_guard.views.textual.cutting import name_around, stretch

_ON_NEXT_LINE = r":\n *+(?=\S++(?:\n|\Z))"
_BETWEEN = rf"""(?:[ \t*`"'\\]{{0,4}}+(?:{_ON_NEXT_LINE}|[:=]|>(?!<)| is| of)[ \t*`"'\\<]{{0,6}}+|[ `"']{{1,2}}+)"""
_VALUE = rf"""{_BETWEEN}(?P<value>[^\s"'`<>\\]{{1,8000}}+)"""
_KIND = r"(?:cursor|token|link|url|uri|marker|offset|key|id)"
_NEXT = r"(?:next|older)\b[^\n<>\[\]\"]{0,20}+"
# Each begins with fixed text, which keeps a search of megabytes quick. They are matched against lower case.
_LABELLED = [
    re.compile(label + _VALUE)
    for label in (
        rf"next(?:[ _-]?(?:page|batch|records|continuation))?(?:[ _-]?{_KIND})?",
        "cursor",
        r"page[ _-]?(?:token|marker)",
        rf"continu(?:ation(?:[ _-]?{_KIND})?|e(?=[\"':=]))",
        r"s(?:croll[ _-]?id|tart(?:_?index|ing_after)|kiptoken)",
    )
]
_LINKS = [
    re.compile(pattern)
    for pattern in (
        r"""<[^\s<>]{1,8000}+>; ?rel="?next"?""",
        rf"\[{_NEXT}\]\(\S{{1,8000}}\)",
        rf'link "{_NEXT}".*+(?:\n\s*+- /url: \S++)?',
    )
]
_NEXT_TAG = re.compile(
    rf"""<(?:a|link)\s(?=[^<>]*?rel=["']?next\b|[^<>]*+>\s*+(?:<[^<>/]{{1,200}}>\s*+){{0,3}}+{_NEXT}<)"""
    r"""[^<>]*?href=["']?(?![^\s"'<>]*?#[\w.]*next)(?P<target>[^\s"'<>#][^\s"'<>]*+)"""
)
_OPAQUE = re.compile(r"(?=\D*+\d)[\w+/=.:,;|~%-]++\W{0,3}|[/?]\S+|\w+://\S+|[a-z+/=-]{12,}+\W{0,3}")
_WHOLE_LINE = 200
_MOST = 4


@dataclass(frozen=True)
class Continuation:
    line: int
    text: str
    """The line, or the part of it that matters."""


def continuations(text: str) -> list[Continuation]:
    """In order. Of many, the last few: a cursor that came earlier has been followed."""
    folded = text.encode("ascii", errors="replace").lower().decode()
    spans: list[tuple[int, int]] = []
    for start, end in sorted(_spans(folded)):
        if spans and start < spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    found = {text[start:end]: (start, end, "") for start, end in spans}
    for tag in _NEXT_TAG.finditer(folded) if "next" in folded or "older" in folded else ():
        target = text[tag.start("target") : tag.end()].replace("&amp;", "&")
        found[target] = tag.start(), tag.end(), target
    return list(dict.fromkeys(_around(text, *each) for each in sorted(found.values())[-_MOST:]))


def _around(text: str, start: int, end: int, link: str) -> Continuation:
    if link:
        return Continuation(text.count("\n", 0, start) + 1, f"[next]({link})")
    first, last = text.rfind("\n", 0, start) + 1, text.find("\n", end) % (len(text) + 1)
    lines = text[first:last]
    if len(lines) - (end - start) > _WHOLE_LINE:
        lines = stretch(lines, name_around(lines, start - first)[0], end - first)
    return Continuation(text.count("\n", 0, first) + 1, lines.strip())


def _spans(folded: str) -> Iterator[tuple[int, int]]:
    for pattern in _LABELLED:
        for match in pattern.finditer(folded):
            # As in "the next 3 days".
            is_prose = match[0].startswith(("next " + match["value"], "next is ", "next of "))
            if not is_prose and _OPAQUE.fullmatch(match["value"]):
                yield match.span()
    for pattern in _LINKS if "next" in folded or "older" in folded else ():
        yield from (match.span() for match in pattern.finditer(folded))
