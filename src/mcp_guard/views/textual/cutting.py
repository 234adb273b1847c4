"""Where a text may be cut. An id, a path or an address is never split: a part of one would be used as if whole."""

from __future__ import annotations

import re

from mcp_guard.core.words import UNSPACED

# An id has few kinds of marks. A path or an address may have any, and letters of any script.
_ID = re.compile(rf"(?:[^\W{UNSPACED}]++|[./\\:=+%&?#@~$-]++)*+")
_PATH = re.compile(r"""[^\s"'`<>…\u3000-\u303f\uff00-\uffef]*+""")
# A name with spaces is a part of a path if a slash stands before it, and a slash or a file's type ends it.
_SPACED_PATH = re.compile(
    r"""(?<!\S)(?=\S*[/\\])\S++(?:(?: [^\s/\\:"'<>|,;]++){0,3} [^\s/\\:"'<>|,;]+(?:[/\\]\S*+|\.[a-zA-Z]\w{0,4}\b))++"""
)
_LONGEST_NAME = 4000
"""What is longer is data, such as base64, and may be cut anywhere."""
_LONGEST_SHOWN, _LONGEST_SPACED = 1000, 260


def name_around(text: str, at: int) -> tuple[int, int]:
    """The start and end of the name that a cut at this place would split. Both are the place if there is none."""
    start, end = _run(_PATH, text, at, _LONGEST_NAME)
    run = text[start:end]
    if not (("/" in run or "\\" in run) and len(run) <= _LONGEST_NAME):
        start, end = _run(_ID, text, at, _LONGEST_NAME)
        # An ellipsis that touches a run shows that it is a part of something longer.
        if end - start > _LONGEST_NAME or "…" in text[max(start - 1, 0) : end + 1]:
            return at, at
    if spaced := _spaced_path(text, at):
        start, end = min(start, spaced[0]), max(end, spaced[1])
    return (start, end) if start < at < end else (at, at)


def _spaced_path(text: str, at: int) -> tuple[int, int] | None:
    first, last = max(at - _LONGEST_SPACED, 0), at + _LONGEST_SPACED
    if text.find("/", first, last) < 0 and text.find("\\", first, last) < 0:
        return None
    spans = (path.span() for path in _SPACED_PATH.finditer(text, first, last))
    return next(((start, end) for start, end in spans if start < at < end and end - start < _LONGEST_SPACED), None)


def shorten(text: str, width: int) -> str:
    """The text, or about so much of its start and an ellipsis. A very long id is left out, though it be all."""
    if len(text) <= width:
        return text.rstrip()
    start, end = name_around(text, width)
    may_go = text[:start].strip() or (end - start > _LONGEST_SHOWN and "://" not in text[start:end])
    return stretch(text, 0, start if end - width > width // 8 and may_go else end)


def stretch(text: str, start: int, end: int) -> str:
    """A part of a text with an ellipsis at each cut. That touches a word only where the word itself is cut."""
    before = ("…" if _splits(text, start) else "… ") * bool(start and text[:start].strip())
    after = ("…" if _splits(text, end) else " …") * bool(text[end : end + 200].strip() or text[end:].strip())
    return before + (text[start:end].lstrip() if before else text[start:end]).rstrip() + after


def pieces(text: str, width: int) -> list[str]:
    """Parts of about `width` characters that join to the text, ending with a sentence or a word where they can."""
    parts, at, data_end = [], 0, 0
    while len(text) - at > width:
        ends = (text.rfind(mark, at + width // 2, at + width) + len(mark) for mark in (". ", "。", "\n", " ", ","))
        end = next((end for end in ends if end > at + width // 2), at + width)
        if end >= data_end and (not text[end - 1].isspace() or _spaced_path(text, end)):
            start, stop = name_around(text, end)
            if start == stop and (run := _ID.match(text, end - 1)):
                data_end = run.end()
            end = start if start > at else stop
        parts.append(text[at:end])
        at = end
    return [*parts, text[at:]] if at < len(text) or not parts else parts


def marked_pieces(text: str, width: int) -> list[str]:
    """The same, with an ellipsis on both sides of each cut inside a word."""
    parts = pieces(text, width)
    for at in range(1, len(parts)):
        if _splits(parts[at - 1][-1] + parts[at][0], 1):
            parts[at - 1 : at + 1] = parts[at - 1] + "…", "…" + parts[at]
    return parts


def _run(pattern: re.Pattern[str], text: str, at: int, reach: int) -> tuple[int, int]:
    sides = text[max(at - reach - 1, 0) : at][::-1], text[at : at + reach + 1]
    before, after = (found.end() if (found := pattern.match(side)) else 0 for side in sides)
    return at - before, at + after


def _splits(text: str, at: int) -> bool:
    return 0 < at < len(text) and bool(_ID.fullmatch(text, at - 1, at + 1))
