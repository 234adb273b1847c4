"""HTML as Markdown. Each passage keeps the number of the line that it has in the HTML.

Words that the conversion leaves out, such as a menu's, are put back as asides: a view shows them last, but marks
their place and finds them. Where the converter is not installed, or a page is too large or too deep for it, the page
is read as plain words under its headings.
"""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterator, Sequence
from html import unescape
from itertools import chain
from typing import NamedTuple

from mcp_guard.parsers.markup import is_html
from mcp_guard.views.relevance import best_first
from mcp_guard.views.textual import markdown
from mcp_guard.views.textual.cutting import shorten
from mcp_guard.views.textual.document import Document
from mcp_guard.views.textual.excerpt import Excerpt
from mcp_guard.views.textual.shape import Source

_TITLE = re.compile(r"<title[^<>]{0,200}>([^<]{1,1000})<", re.IGNORECASE)
_CHROME = [
    *("nav", "svg", "select", "template", "noscript", "iframe", "[aria-hidden=true]"),
    *("[role=navigation]", "[role=banner]", "[role=search]", "#toc", ".toc", ".sidebar", ".headerlink"),
]
_UNWRAPPED = ["a", "button", "b", "i", "em", "strong"]
_MARKUP = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|svg|title)\b(?:[^<>]*/>|.*?(?:</\1\s*+>|\Z))"
    r"""|<[/!?]?[a-z](?:[^<>=]++|="[^"]{0,20000}+"|='[^']{0,20000}+'|=)*+>|\Z""",
    re.IGNORECASE | re.DOTALL,
)
_TAG = re.compile(r"<(?P<end>/?)(?P<name>[a-zA-Z][^\s/>]*+)")
_COLSPAN = re.compile(r"""colspan\s*+=[\s"'+0]*+(\d{1,9})""", re.IGNORECASE)
_INDENTING = frozenset(("blockquote", "ul", "ol", "dl", "menu", "table"))
_NEEDS_NO_END = re.compile("p|li|d[dt]|t(?:head|body|foot)|option|col|[bh]r|img|input|link|meta|source|wbr|area")
_MOST_CHARS, _MOST_TAGS, _MOST_GROWTH = 2_000_000, 50_000, 5_000_000
_MOST_READ_TAGS = 500_000
"""A page with more is shown as it is written."""
_UNSEEN = re.compile(r"(?is)<(?:!--.*?(?:-->|\Z)|(script|style|svg|title)\b(?:[^<>]*/>|.*?(?:</\1\s*+>|\Z)))")
_BREAK = r"(?:p|div|li|d[dt]|tr|br|pre|blockquote|section|article|header|footer|nav|main)\b"
_BLOCK = re.compile(
    rf"(?:<(?:h(?P<level>[1-6])\b|/h[1-6]\b|{_BREAK})[^<>]*+>?)?(?P<text>(?:[^<]++|<(?!/?h[1-6]\b|{_BREAK}))*+)", re.I
)
_CELL_END = re.compile(r"</(?:t[dh]|T[DH]|option|button|label)>")
_ANY_TAG = re.compile(r"<[/!?]?[a-zA-Z][^<>]*+>")
_INPUT = re.compile(r"<(?:input|textarea)\b(?![^<>]*type=.?hidden)[^<>]*+>", re.IGNORECASE)
_SHOWN_IN_INPUT = re.compile(r"""\s(?:placeholder|value)=(?:"([^"]++)"|'([^']++)')""", re.IGNORECASE)
_CONTROL_END = re.compile(r"</(?:label|button)>", re.IGNORECASE)
# A text's number rides through the conversion in front of it, between two code points that no text may use.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_MARK = re.compile(f"{_OPEN}([0-9]+){_CLOSE}")
_WORD = re.compile(r"[^\W_]")
_RULE = re.compile(r"[|\s:-]*$")
_ASIDE, _ASIDE_WIDTH, _ASIDE_WORTH = "Aside: ", 300, 0.6


class _Node(NamedTuple):
    """The text between two tags."""

    line: int
    text: str


class Page(Document):
    name = "html"
    title = ""

    def describe(self) -> str:
        return "HTML as Markdown, without scripts, images and link targets"

    def fill(self, excerpt: Excerpt) -> None:
        excerpt.say([f"Title: {self.title}"] if self.title else [], 0.15)
        super().fill(excerpt)

    def find(self, words: str) -> dict[int, float]:
        hits = super().find(words)
        if asides := {index: score * _ASIDE_WORTH for index, score in hits.items() if self.is_aside(index)}:
            hits |= asides
            return {index: hits[index] for index in best_first(hits)}
        return hits

    def is_aside(self, index: int) -> bool:
        return self.passages.texts[index].startswith(_ASIDE)


def parse(source: Source) -> Page | None:
    if not is_html(source.text) or source.text.count("<") > _MOST_READ_TAGS:
        return None
    page = Page(*markdown.read(*(_as_markdown(source.text) or _as_plain_text(source.text))))
    if title := _TITLE.search(source.text):
        page.title = shorten(" ".join(unescape(title[1]).split()), 200)
    return page if page.passages else None


def _as_markdown(html: str) -> tuple[list[str], Sequence[int]] | None:
    if not _is_safe_to_convert(html):
        return None
    marked, nodes = _marked(html)
    if not (converted := _converted(marked)).strip():
        return None
    lines, numbers = _unmarked(converted, nodes)
    last = html.count("\n") + 1  # a code fence that never ends would count on past it
    return lines, [min(number, last) for number in numbers]


def _is_safe_to_convert(html: str) -> bool:
    """The converter copies a line for each quote or list around it, and pads every row to the widest one.

    It is native code, and ends the process when memory runs out. An end tag counts only if it surely ends something.
    """
    if len(html) > _MOST_CHARS or (tags := html.count("<")) > _MOST_TAGS:
        return False
    unclosed: list[str] = []
    depth = deepest = rows = cells = widest = spanning = 0
    for markup in _MARKUP.finditer(html):
        if markup[1] or not (tag := _TAG.match(markup[0])):
            continue
        name = tag["name"].lower()
        if tag["end"]:
            if unclosed[-1:] == [name]:
                depth -= unclosed.pop() in _INDENTING
        elif name == "tr":
            rows, cells = rows + 1, 0
        elif name in ("td", "th"):
            span = int(found[1]) if (found := _COLSPAN.search(markup[0])) else 1
            cells, spanning = cells + span, spanning + span * ("rowspan" in markup[0].lower())
            widest = max(widest, cells)
        elif not _NEEDS_NO_END.fullmatch(name):
            unclosed.append(name)
            depth += name in _INDENTING
            deepest = max(deepest, depth)
    return deepest**2 * (tags + html.count("\n")) + (rows + 1) * (widest + spanning) <= _MOST_GROWTH


def _as_plain_text(html: str) -> tuple[list[str], Sequence[int]]:
    """The page's words, a paragraph for each block, and the line on which each paragraph begins."""
    lines: list[str] = []
    numbers, number = array("I"), 1
    for block in _BLOCK.finditer(_UNSEEN.sub(lambda unseen: "\n" * unseen[0].count("\n"), html)):
        if words := (text := _ANY_TAG.sub("", _CELL_END.sub(" | ", block["text"]))).split():
            first = number + block[0].count("\n", 0, block.start("text") - block.start())
            first += text.count("\n", 0, text.find(words[0]))
            lines += "#" * int(block["level"] or 0) + " " * bool(block["level"]) + unescape(" ".join(words)), ""
            numbers.extend((first, first))
        number += block[0].count("\n")
    return lines, numbers


def _marked(html: str) -> tuple[str, list[_Node]]:
    html = html.replace(_OPEN, "").replace(_CLOSE, "").encode(errors="replace").decode()
    html = _CONTROL_END.sub(r"\g<0> ", _INPUT.sub(_with_its_words, html))
    parts: list[str] = []
    nodes: list[_Node] = []
    done, counted_to, line, after_break = 0, 0, 1, False
    for tag in _MARKUP.finditer(html):
        text = html[done : tag.start()].lstrip()
        # A break starts a line of Markdown, but none of the HTML.
        if text or (after_break and done == tag.start()):
            start = tag.start() - len(text)
            line += html.count("\n", counted_to, start)
            parts += html[counted_to:start], f"{_OPEN}{len(nodes)}{_CLOSE}"
            nodes.append(_Node(line, text))
            counted_to = start
        done, after_break = tag.end(), tag[0].startswith("<br")
    return "".join([*parts, html[counted_to:]]), nodes


def _with_its_words(field: re.Match[str]) -> str:
    shown = ("".join(found).replace("\n", " ") for found in _SHOWN_IN_INPUT.findall(field[0]))
    return "".join(f"<span> [{words}] </span>" for words in shown) + field[0]


def _unmarked(converted: str, nodes: Sequence[_Node]) -> tuple[list[str], list[int]]:
    """The lines, and their numbers. One without a mark goes on from the last, which in a code block is a line up."""
    kept = set(map(int, _MARK.findall(converted)))
    lost = [at for at in reversed(range(len(nodes))) if at not in kept and _WORD.search(unescape(nodes[at].text))]
    lines: list[str] = []
    numbers: list[int] = []
    number, fenced = 1, False

    def lost_before(before: int) -> list[_Node]:
        found = []
        while lost and lost[-1] < before:
            found.append(nodes[lost.pop()])
        return found

    def add(asides: list[_Node], least: int) -> None:
        for aside in _joined(asides):
            lines.extend(("", aside.text, ""))
            numbers.extend([max(aside.line, least)] * 3)

    waiting: list[_Node] = []
    for marked in converted.split("\n"):
        parts = _MARK.split(marked)
        own = list(map(int, parts[1::2]))
        if own and not fenced:
            add(waiting + lost_before(own[0]), number)
            waiting = []
        # What was lost inside a line leaves a mark there, and follows the line.
        inside = [lost_before(node) for node in own]
        waiting += chain.from_iterable(inside)
        parts[1::2] = ["… " * bool(found) for found in inside]
        line = "".join(parts).removesuffix(" \\#").removesuffix("¶")
        fence = line.startswith("```")
        marks = [max(nodes[node].line, number) for node in own] or [number + (fenced and not fence)]
        if fenced and lines[-1].startswith("```"):
            numbers[-1] = marks[0]
        lines.append("" if _RULE.match(line) else line)
        numbers.append(marks[0])
        number, fenced = marks[-1], fenced ^ fence
    add(waiting + lost_before(len(nodes)), number)
    return lines, numbers


def _joined(nodes: Sequence[_Node]) -> Iterator[_Node]:
    first, words = 0, ""
    for at, node in enumerate(nodes):
        words += " | " * bool(words) + " ".join(unescape(node.text).split())
        if len(words) > _ASIDE_WIDTH or at == len(nodes) - 1:
            yield _Node(nodes[first].line, _ASIDE + words)
            first, words = at + 1, ""


def _converted(html: str) -> str:
    try:
        from html_to_markdown import ConversionError, ConversionOptions, PreprocessingOptions, convert
    except ImportError:  # it has no wheel for some platforms
        return ""

    options = ConversionOptions(
        skip_images=True,
        extract_metadata=False,
        compact_tables=True,
        strip_tags=_UNWRAPPED,
        exclude_selectors=_CHROME,
        preprocessing=PreprocessingOptions(remove_forms=False),  # some frameworks wrap the whole page in a form
    )
    try:
        return convert(html, options).content or ""
    except ConversionError:  # it looks binary
        return ""
