"""The words of an HTML page, on the same lines as in the original. Unlike a view, it keeps menus and footers."""

from __future__ import annotations

import html
import re

from mcp_guard.core.query.lines import split_lines

_MARKUP = re.compile(
    r"<!--.*?(?:-->|\Z)|<(?P<hidden>script|style|svg)\b.*?(?:</(?P=hidden)\s*+>|\Z)|<[/!]?(?P<tag>[a-z][\w:-]*+)[^<>]*+>",
    re.IGNORECASE | re.DOTALL,
)
_INLINE_TAG = re.compile(r"a|abbr|b|cite|code|em|i|kbd|mark|q|s|samp|small|span|strong|sub|sup|time|tt|u|var|wbr")
_DESCRIBING = re.compile(r"""\s(?:alt|name|property|content)=(?:"([^"]*+)"|'([^']*+)')""")
_SPACES = re.compile(r"[ \t\r]++")


def html_lines(page: str) -> list[str]:
    """The page's words, without its tags and scripts. A heading is marked as in Markdown."""
    lines = split_lines(_MARKUP.sub(_stand_in, page))
    return [_SPACES.sub(" ", html.unescape(line).replace("\n", " ")).strip() for line in lines]


def _stand_in(markup: re.Match[str]) -> str:
    tag, closing = (markup["tag"] or "").lower(), markup[0].startswith("</")
    if tag in ("meta", "img"):
        words = " " + ": ".join(filter(None, map("".join, _DESCRIBING.findall(markup[0])))).replace("\n", " ") + " "
    elif tag in ("h1", "h2", "h3", "h4", "h5", "h6") and not closing:
        words = f" {'#' * int(tag[1])} "
    elif tag in ("td", "th") and closing:
        words = " | "
    else:
        words = "" if _INLINE_TAG.fullmatch(tag) else " "
    return words + "\n" * markup[0].count("\n")
