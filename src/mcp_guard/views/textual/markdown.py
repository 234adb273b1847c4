"""Markdown and other prose, read into paragraphs and headings."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from mcp_guard.views.textual.cutting import marked_pieces
from mcp_guard.views.textual.document import Document
from mcp_guard.views.textual.excerpt import Passages
from mcp_guard.views.textual.shape import Source, share_of
from mcp_guard.views.textual.templates import without_digits

_HEADING = re.compile(r"(#{1,6}) +\S")
_SPACED_HEADING = re.compile(r"\n\n(#{1,6}) +\S")
_UNDERLINED = re.compile(r"\n([^\W\d].{2,100}+)\n(={3,}+|-{3,}+)\n(?=\n)")
_UNDERLINE = re.compile(r"([=~^-])\1{2,}\s*$")
_BARE_HEADING = re.compile(r"(\d{1,2}(?:\.\d{1,2}){0,3})\.? {1,3}[A-Z][^.]{2,70}$|[A-Z][A-Z ]{3,50}$")
_STARTS_BLOCK = re.compile(r"\s{0,12}(?:[-*+] |\d{1,3}[.)] |\||#{1,6} |```|~~~(?!~))")
_MARKUP = re.compile(r"#{1,6} |\s{0,12}(?:[-*+] |\d{1,3}\. |```|\|)|.*(?:\]\(|\*\*|`)")
_SENTENCE_END = re.compile(r"[^\W\d][.!?](?:\s|$)|[。！？।]")
_PASSAGE_WIDTH, _PASSAGE_LINES = 1200, 10
_OPENING = 200_000


def parse(source: Source) -> Document | None:
    """Comments look like headings, so it takes deeper or underlined headings, or other markup too."""
    opening = "\n\n" + source.text[:_OPENING]
    marks = _SPACED_HEADING.findall(opening)
    deeper = sum(len(mark) > 1 for mark in marks)
    underlined = sum(len(title) == len(rule) for title, rule in _UNDERLINED.findall(opening))
    marked_up = bool(marks) and share_of(_MARKUP, source.sample) > 0.4
    return _document(source) if (deeper > 1 and deeper * 4 > len(marks)) or underlined > 2 or marked_up else None


def parse_prose(source: Source) -> Document | None:
    return _document(source) if _is_prose(source.sample) else None


def _document(source: Source) -> Document | None:
    """A program's output stays that, also under a few headings."""
    if source.is_stamped or (share_of(_HEADING, source.sample) < 0.05 and source.is_repetitive):
        return None
    return Document(*read(source.lines, range(1, len(source.lines) + 1)))


def read(lines: Sequence[str], numbers: Sequence[int]) -> tuple[Passages, dict[int, int]]:
    """The passages, and the level of each that is a heading. `numbers` are the lines' places in the original."""
    rows: list[tuple[str, int, int]] = []
    marked: dict[int, int] = {}
    bare: dict[int, int] = {}
    for start, end, fenced in _blocks(lines):
        text = "\n".join(lines[start:end])
        if not fenced:
            if heading := _HEADING.match(text):
                marked[len(rows)] = len(heading[1])
            elif _is_underlined(lines[start:end]):
                marked[len(rows)] = "=-~^".index(lines[end - 1][0]) + 1
                text, start = lines[end - 2], end - 2
            elif end - start == 1 and (heading := _BARE_HEADING.match(text)):
                bare[len(rows)] = (heading[1] or "").count(".") + 1
        if len(text) <= _PASSAGE_WIDTH:
            rows.append((text, numbers[start], numbers[end - 1]))
            continue
        for piece in marked_pieces(text, _PASSAGE_WIDTH):
            rows.append((piece, numbers[start], numbers[start + piece.rstrip("\n").count("\n")]))
            start += piece.count("\n")
    return Passages.of(rows), marked or bare


def _is_underlined(block: Sequence[str]) -> bool:
    """A title over a rule, or between two."""
    return len(block) in (2, 3) and [bool(_UNDERLINE.match(line)) for line in block] in (
        [False, True],
        [True, False, True],
    )


def _blocks(lines: Sequence[str]) -> Iterator[tuple[int, int, bool]]:
    """The spans of paragraphs, list items, table rows and headings, and whether each begins inside a code fence."""
    start, fenced, quoted, closed = 0, False, False, False
    for at, line in enumerate(lines):
        blank = not line or line.isspace()
        mark = None if blank else _STARTS_BLOCK.match(line)
        fence = mark is not None and mark[0].endswith(("```", "~~~")) and line.count("```") < 2
        if blank or closed or at - start == _PASSAGE_LINES or (mark and not fenced):
            if at > start:
                yield start, at, quoted
            start, quoted = at + blank, fenced
        fenced ^= fence
        closed = not fenced and mark is not None and (fence or line.startswith("#"))
    if start < len(lines):
        yield start, len(lines), quoted


def _is_prose(sample: list[str]) -> bool:
    """Sentences, in lines that neither repeat nor open alike."""
    text = "\n".join(sample)
    openings = Counter(line.split(maxsplit=1)[0] for line in sample if not line.isspace())
    return (
        len(_SENTENCE_END.findall(text)) * 350 > len(text)
        and sum(map(str.isdigit, text)) < len(text) * 0.04
        and len(set(map(without_digits, sample))) > len(sample) * 0.7
        and max((count for word, count in openings.items() if word not in "-*"), default=0) <= len(sample) * 0.25 + 1
    )
