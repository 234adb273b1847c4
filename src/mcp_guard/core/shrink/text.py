"""Views of text that is not data: picks the shape, and puts what the caller looks for first."""

from __future__ import annotations

from collections.abc import Callable

from mcp_guard.core.amounts import counted
from mcp_guard.core.model import Json
from mcp_guard.core.shapes.markup import is_html
from mcp_guard.core.shrink.textual import code, diff, entries, focus, html, markdown, paths, plain, sections, snapshot
from mcp_guard.core.shrink.textual.excerpt import Excerpt
from mcp_guard.core.shrink.textual.file_reads import reads_a_file
from mcp_guard.core.shrink.textual.log import Log
from mcp_guard.core.shrink.textual.shape import Shape, Source
from mcp_guard.core.shrink.view import Brief, Origin, View

# The surest signs come first. What has none is command output.
_PARSERS: tuple[Callable[[Source], Shape | None], ...] = (
    html.parse,
    diff.parse,
    snapshot.parse,
    plain.parse,
    code.parse,
    paths.parse,
    markdown.parse,
    entries.parse,
    markdown.parse_prose,
    sections.parse,
)
_MATCHES_SHARE, _OVERVIEW_SHARE = 0.7, 0.3
_OVERVIEW = "\nOverview:\n"
_LABELS_TOKENS = 16
_READ_CHARS = 8000


def project(text: str, brief: Brief) -> View:
    """A view of any text, within `brief.tokens` by estimate."""
    source = Source(text)
    if not source.filled or brief.tokens < 1:
        return View("", "text", f"none of {counted(len(source.lines), 'line')}")
    shape = _shape(source)
    hits = shape.find(brief.focus) if brief.focus.strip() else {}
    found = Excerpt(shape.passages, max(int(brief.tokens * _MATCHES_SHARE) - _LABELS_TOKENS, 0))
    focus.fill(found, shape, hits, brief.focus)
    matching = found.render()
    overview = Excerpt(shape.passages, int(brief.tokens * (_OVERVIEW_SHARE if matching else 1)), found.quotes)
    shape.fill(overview)
    body = _OVERVIEW.join(filter(None, [matching, overview.render()]))
    summary = f"{found.lines + overview.lines:,} of {counted(len(source.lines), 'line')} of {shape.describe()}"
    if brief.focus.strip():
        shown = sum(map(found.has, hits))
        summary += f"; {shown} of {len(hits):,} focus matches come first" if hits else "; nothing matches the focus"
    return View(body, shape.name, summary, _reads(source, overview))


def is_verbatim(text: str, origin: Origin) -> bool:
    """Whether an agent may edit against these exact characters: a file read, a diff or source code."""
    return reads_a_file(origin) or diff.is_diff(text) or (code.is_code(text) and not is_html(text))


def holds_files(text: str) -> bool:
    return False


def _shape(source: Source) -> Shape:
    return next(filter(None, (parse(source) for parse in _PARSERS)), None) or Log(source)


def _reads(source: Source, overview: Excerpt) -> tuple[Json, ...]:
    """The start of the longest gap, in as many lines as make one reply."""
    count = min(_READ_CHARS * len(source.lines) // len(source.text), 100)
    if count < 2 or not (gap := overview.widest_gap()):
        return ()
    return ({"lines": f"{gap[0]}-{min(gap[1], gap[0] + count - 1)}"},)
