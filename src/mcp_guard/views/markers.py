"""Recognises the gateway's own output in a call's arguments. Written back, a view would destroy its original.

This runs on every call, so each pattern begins with fixed text, which a search skips to quickly. Line starts are
checked by looking behind.
"""

from __future__ import annotations

import re

_REF = r"read_result\(result_ref=r\d{25}"
_LINE_END = r' *+(?:\n|</|<br|")'


def _line(start: str, rest: str) -> str:
    """A pattern for a line that may have been indented, quoted, or put in a tag or a string."""
    return rf"{re.escape(start)}(?<![^\s>\"]{re.escape(start)}){rest}"


_MARKS = [
    re.compile(pattern)
    for pattern in (
        # The notes on a view, a reformatted result, a table and a page.
        rf"Rest: {_REF}",
        rf"Exact text: {_REF}",
        rf"To query this table: {_REF}",
        r'For more: read_result\(result_ref, cursor=\\?"\d{7}',
        r"\[Lines \d++(?:-\d++)? of \d++[^\]\n]{0,200}, exact\]",
        r'"summary": ?"Lines \d[\d, …-]*+of \d',
        r'\n\{\s*+"next_cursor": ?"\d{7,14}"\s*+\}\n',
        r"best first(?:, with line numbers|, cut to the likeliest fields)",
        # Views of text.
        rf"…(?:(?<=\n…)|(?<=>…)|(?<=[\s>] …)|(?<=\t…)) \d++ lines?{_LINE_END}",
        r"\.\.\. \d++ lines?\n\s*+\d++(?:-\d++)?: ",
        r"…(?<=\n…)\n\d++(?:-\d++)?: (?:.*+\n){1,20}?…\n\d++(?:-\d++)?: ",
        r": #(?<=\d: #)#{0,5}+ .*+\n(?:…\n|\d++(?:-\d++)?: (?:.*+\n){1,20}?\d++-\d++: #)",
        r"Title: (?<=\nTitle: ).*+\n(?:…\n)?\d++(?:-\d++)?: (?:#|Aside: )",
        rf" \[×\d++(?:, \S++ varies)?\]{_LINE_END}",
        r"\[excerpt of lines \d++-\d++\] ",
        # Views of data.
        _line("#|", r".{0,2000}+\n(?:Matches|Notable|Rows):\n\d++\|"),
        _line("#|", r".{0,2000}+\n(?!1\|.*+\n2\|)\d++\|"),  # a person's table counts 1, 2, 3
        _line("Same in all: ", r"[^\s=]++="),
        _line("Counts: ", r".{1,200}? ×\d"),
        r'\$(?<![^\s>"]\$)(?:[.\[][^$\n]{1,200}?)? \(of \d++\): ',
        r"/ \(\d++\): (?:[^,:\n]++, )++…",
        r'…(?:(?<="…)|(?<=, …)|(?<=\n…))\d++ more(?:\\?"|\]| \(all within|\n)',
        r"\{…\d++ keys\}",
        r"\(same as \$[.\[]",
        # Reformatted data.
        r" records(?<=\d records)(?: at \$[^$\n]*+|:)\n\s*+(?:In every row: \{|[^\s|]++\|)",
        r' items:(?<=\d items:)\n\[[\[{"\d][^\n]{500}',
    )
]
_ESCAPES = {"\r\n": "\n", "\\r\\n": "\n", "\\n": "\n", "\\u2026": "…", "\\u00d7": "×", "&hellip;": "…", "&quot;": '"'}
_ESCAPE = re.compile("|".join(map(re.escape, _ESCAPES)))


def holds_view(value: object) -> bool:
    """Whether a JSON value holds a view, a reformatted result or a page, or a mark that only those have."""
    texts: list[str] = []
    waiting = [value]
    while waiting:
        match waiting.pop():
            case str(text):
                texts.append(text)
            case dict(members):
                waiting += members.values()
            case list(items):
                waiting += items
    # Joined, a view that was split into lines or paragraphs is whole again, and many short texts cost one search.
    text = _ESCAPE.sub(lambda escape: _ESCAPES[escape[0]], "\n".join(["", *reversed(texts), ""]))
    return any(mark.search(text) for mark in _MARKS)
