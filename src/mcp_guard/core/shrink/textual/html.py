"""HTML as Markdown without its chrome. Each passage keeps the number of the line that it has in the HTML."""

from __future__ import annotations

import re
from html import unescape

from mcp_guard.core.shapes.markup import is_html
from mcp_guard.core.shrink.textual import markdown
from mcp_guard.core.shrink.textual.document import Document
from mcp_guard.core.shrink.textual.excerpt import Excerpt, shorten
from mcp_guard.core.shrink.textual.shape import Source

_TITLE = re.compile(r"<title[^<>]{0,200}>([^<]{1,1000})<", re.IGNORECASE)
_CHROME = [
    *("nav", "svg", "select", "button", "template", "noscript", "iframe", "[aria-hidden=true]"),
    *("[role=navigation]", "[role=banner]", "[role=search]", "#toc", ".toc", ".sidebar", ".headerlink"),
]
_UNWRAPPED = ["a", "b", "i", "em", "strong"]
# A line number rides through the conversion in front of its text, between two code points that no text may use.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_MARK = re.compile(f"{_OPEN}([0-9]+){_CLOSE}")
_TEXT_START = re.compile(r">\s*+(?=[^<])")
_BREAK = re.compile(r"<br ?/?>(?!\s*$)")
_RULE = re.compile(r"[|\s:-]*$")


class Page(Document):
    name = "html"
    kind = "HTML as Markdown"
    title = ""

    def fill(self, excerpt: Excerpt) -> None:
        excerpt.say([f"Title: {self.title}"] if self.title else [], 0.15)
        super().fill(excerpt)


def parse(source: Source) -> Page | None:
    if not is_html(source.text):
        return None
    page = Page(*markdown.read(*_unmarked(_converted(_marked(source.text)))))
    if title := _TITLE.search(source.text):
        page.title = shorten(" ".join(unescape(title[1]).split()), 200)
    return page if page.passages else None


def _marked(html: str) -> str:
    html = html.replace(_OPEN, "").replace(_CLOSE, "").encode(errors="replace").decode()
    parts: list[str] = []
    done, number = 0, 1
    while (newline := html.find("\n", done)) >= 0:
        # Go back over white space, to the end of a tag whose text begins on the next line.
        start = max(done + len(html[done:newline].rstrip()) - 1, done)
        if not (found := _TEXT_START.search(html, start)):
            break
        number += html.count("\n", done, found.end())
        parts += html[done : found.end()], f"{_OPEN}{number}{_CLOSE}"
        done = found.end()
    lines = enumerate("".join([*parts, html[done:]]).split("\n"), 1)
    # A break starts a line of Markdown, but none of the HTML.
    return "\n".join(_BREAK.sub(rf"\g<0>{_OPEN}{at}{_CLOSE}", line) if "<br" in line else line for at, line in lines)


def _unmarked(converted: str) -> tuple[list[str], list[int]]:
    """The lines, and their numbers. One without a mark goes on from the last, which in a code block is a line up."""
    lines: list[str] = []
    numbers: list[int] = []
    number, fenced = 1, False
    for marked in converted.split("\n"):
        parts = _MARK.split(marked)
        line = "".join(parts[::2]).removesuffix(" \\#").removesuffix("¶")
        fence = line.startswith("```")
        marks = [max(int(mark), number) for mark in parts[1::2]] or [number + (fenced and not fence)]
        if fenced and lines[-1].startswith("```"):
            numbers[-1] = marks[0]
        lines.append("" if _RULE.match(line) else line)
        numbers.append(marks[0])
        number, fenced = marks[-1], fenced ^ fence
    return lines, numbers


def _converted(html: str) -> str:
    from html_to_markdown import ConversionError, ConversionOptions, PreprocessingOptions, convert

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
