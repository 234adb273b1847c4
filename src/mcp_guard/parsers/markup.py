"""Telling HTML from other text, and finding its words."""

from __future__ import annotations

import html
import re

from mcp_guard.parsers.screen import split_lines

_PAGE = re.compile(r"^\s{0,80}<(?:!doctype html|html[\s>])", re.IGNORECASE | re.MULTILINE)
_BLOCK_END = re.compile(r"</(?:p|div|li|td|h[1-6]|a|span)>")
_MARKUP = re.compile(
    r"<!--.*?(?:-->|\Z)|<(?P<hidden>script|style|svg)\b.*?(?:</(?P=hidden)\s*+>|\Z)|<[/!]?(?P<tag>[a-z][\w:-]*+)[^<>]*+>",
    re.IGNORECASE | re.DOTALL,
)
_INLINE_TAG = re.compile(r"a|abbr|b|cite|code|em|i|kbd|mark|q|s|samp|small|span|strong|sub|sup|time|tt|u|var|wbr")
_DESCRIBING = re.compile(r"""\s(?:alt|name|property|content)=(?:"([^"]*+)"|'([^']*+)')""")
_SPACES = re.compile(r"[ \t\r]++")


def is_html(text: str) -> bool:
    opening = text[:20_000].lstrip()
    if (page := _PAGE.search(opening, 0, 1000)) and "```" not in opening[: page.start()]:
        return opening.count("\n", 0, page.start()) < 4 or opening.startswith("<")
    return opening.startswith("<") and "\n## " not in opening and len(_BLOCK_END.findall(opening)) > len(opening) / 500


def html_lines(page: str) -> list[str]:
    """The page's words on their own lines, for searching: unlike a view, it keeps menus, footers and alt texts."""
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
