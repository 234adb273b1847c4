"""Views of text that is not data: picks the shape, and puts what the caller looks for first."""

from __future__ import annotations

import re
from collections.abc import Callable

from mcp_guard.core.amounts import counted
from mcp_guard.core.model import Json
from mcp_guard.core.tokens import estimate
from mcp_guard.parsers.markup import html_lines, is_html
from mcp_guard.views.relevance import Query
from mcp_guard.views.textual import (
    code,
    diff,
    entries,
    files,
    focus,
    html,
    log,
    margins,
    markdown,
    paths,
    plain,
    sections,
    snapshot,
)
from mcp_guard.views.textual.continuation import Continuation, continuations
from mcp_guard.views.textual.excerpt import Excerpt
from mcp_guard.views.textual.file_reads import reads_a_file
from mcp_guard.views.textual.headings import file_titles
from mcp_guard.views.textual.log import Log
from mcp_guard.views.textual.shape import Shape, Source
from mcp_guard.views.view import Origin, View, ViewRequest

# The surest signs come first. What has none is command output.
_PARSERS: tuple[Callable[[Source], Shape | None], ...] = (
    files.parse,
    html.parse,
    diff.parse,
    snapshot.parse,
    plain.parse,
    log.parse,
    code.parse,
    paths.parse,
    markdown.parse,
    entries.parse,
    markdown.parse_prose,
    sections.parse,
)
_LEAVE_OUT_MARKUP = ("html", "snapshot")
_MATCHES_SHARE, _OVERVIEW_SHARE = 0.7, 0.3
_OVERVIEW = "\nOverview:\n"
_TIME_OF_DAY = re.compile(r"\d:\d\d")
_LABELS_TOKENS = 16
_READ_CHARS, _MOST_LINES = 8000, 300_000


def project(text: str, brief: ViewRequest) -> View:
    """A view of any text, within `brief.tokens` by estimate. Only a cursor or a next link may take it past that."""
    source = Source(text)
    if not source.filled or brief.tokens < 1:
        return View("", "text", f"none of {counted(len(source.lines), 'line')}")
    # A runner's times cost more than the lines behind them, and hide their indentation.
    is_trimmed = source.is_stamped and margins.is_from_a_runner(source.text) and not _TIME_OF_DAY.search(brief.focus)
    if is_trimmed:
        source = Source(margins.without_margins(source.text))
    shape = Log(source) if is_trimmed else _shape(source)
    hits = shape.find(brief.focus) if brief.focus.strip() else {}
    if brief.focus.strip() and not hits and shape.name in _LEAVE_OUT_MARKUP:
        as_written = plain.parse(source) or Log(source)
        if hits := as_written.find(brief.focus):
            shape = as_written
    onward = _onward(source, brief)
    tokens = max(brief.tokens - sum(estimate(line) + 1 for line in onward.values()), 0)
    found = shape.excerpt(max(int(tokens * _MATCHES_SHARE) - _LABELS_TOKENS, 0))
    focus.fill(found, shape, hits, brief.focus)
    matching = found.render()
    overview = shape.excerpt(int(tokens * (_OVERVIEW_SHARE if matching else 1)), found.quotes)
    shape.fill(overview)
    body = _OVERVIEW.join(filter(None, [matching, overview.render()]))
    unseen = [each for each in onward if each.text not in body]
    body = "\n".join(filter(None, [body, *map(onward.__getitem__, unseen)]))
    lines = found.lines | overview.lines | {each.line for each in unseen}
    remarks = [f"{len(lines):,} of {counted(len(source.lines), 'line')} of {shape.describe()}"]
    remarks += ["without the time before each"] * is_trimmed
    remarks += ["×n: similar lines in all"] * (" [×" in body)
    remarks += [_matches(source, shape, brief.focus, bool(hits))] if brief.focus.strip() else []
    return View(body, shape.name, "; ".join(remarks), _reads(source, overview))


def is_verbatim(text: str, origin: Origin) -> bool:
    """Whether an agent may edit against these exact characters: a file read, a diff or source code."""
    return reads_a_file(origin) or diff.is_diff(text) or (code.is_code(text) and not is_html(text))


def holds_files(text: str) -> bool:
    return bool(file_titles(text))


def _onward(source: Source, brief: ViewRequest) -> dict[Continuation, str]:
    """The lines for the text's cursors and next links, as far as a reply can hold them at all."""
    room, lines = max(brief.tokens, brief.settings.budget.tokens // 2), {}
    for each in reversed(continuations(source.text)):
        line = f"Also at line {each.line}: {each.text}"
        if (cost := estimate(line)) <= room:
            lines[each], room = line, room - cost
    return dict(reversed(lines.items()))


def _matches(source: Source, shape: Shape, words: str, has_hits: bool) -> str:
    if not has_hits:
        return "nothing matches the focus"
    count = Query(words).count(html_lines(source.text) if shape.name == "html" else source.lines)
    if not count:
        return "no line has the whole focus, the closest come first"
    return f"{counted(count, 'line matches', 'lines match')} the focus, the best first"


def _shape(source: Source) -> Shape:
    """Most shapes keep an object for each line. A log keeps none, so it serves where there are too many."""
    parsers = _PARSERS if len(source.filled) <= _MOST_LINES else ()
    return next(filter(None, (parse(source) for parse in parsers)), None) or Log(source)


def _reads(source: Source, overview: Excerpt) -> tuple[Json, ...]:
    """The start of the longest gap, in as many lines as make one reply."""
    count = min(_READ_CHARS * len(source.lines) // len(source.text), 100)
    if count < 2 or not (gap := overview.widest_gap()):
        return ()
    return ({"lines": f"{gap[0]}-{min(gap[1], gap[0] + count - 1)}"},)
