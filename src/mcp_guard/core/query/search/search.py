"""Choosing what to search, and writing the hits as an answer."""

from __future__ import annotations

from itertools import islice

from mcp_guard.core.amounts import counted
from mcp_guard.core.query.answer import Answer, describe
from mcp_guard.core.query.search.hits import best_hits
from mcp_guard.core.query.search.in_data import DataHaystack
from mcp_guard.core.query.search.in_text import TextHaystack
from mcp_guard.core.relevance import Query
from mcp_guard.core.shapes.detect import Data, parse_data
from mcp_guard.core.shapes.markup import html_lines, is_html
from mcp_guard.core.shapes.screen import split_lines, visible

_MOST_HITS = 100
_MOST_PROSE = 2000


def search(text: str, words: str, as_json: bool) -> Answer:
    data = parse_data(text)
    if data and (data.syntax == "JSON log" or len(data.lead) + len(data.trail) > _MOST_PROSE):
        data = None  # the lines around a record tell as much as its fields
    haystack = _haystack(text, data, Query(words))
    if not haystack.matches:
        whole = f"$ is {describe(data.value)}" if data else f"It has {counted(len(split_lines(text)), 'line')}"
        return Answer(f"The result has none of these words. Try others, or `grep` for part of one. {whole}.")
    hits = list(islice(best_hits(haystack), _MOST_HITS))
    entries = [hit.found.write(as_json) for hit in hits]
    body = "\n".join(entries)
    best = sum(len(entry) + 1 for entry, hit in zip(entries, hits, strict=True) if hit.first_page)
    likely = sum(hit.likely for hit in hits)
    count = f"{likely} or more good matches" if likely == _MOST_HITS else counted(likely, "good match", "good matches")
    how = "cut to the likeliest fields (`path` has all)" if type(haystack) is DataHaystack else "with line numbers"
    return Answer(f"{count}, {'best first, ' * (len(hits) > 1)}{how}", body, best=min(best, len(body)))


def _haystack(text: str, data: Data | None, query: Query) -> DataHaystack | TextHaystack:
    """The content, unless the words are rather in what surrounds it: comments, attributes, prose beside data."""
    if data or is_html(text):
        content = DataHaystack(data.value, query) if data else TextHaystack(html_lines(text), query)
        missing = query.missing(content.scores)
        folded = text.casefold() if missing else ""
        elsewhere = sum(word in folded for word in missing)
        # A page's scripts hold all sorts of words by chance, so there it takes more than half.
        if 2 * elsewhere < len(query.words) + (not data):
            return content
    return TextHaystack(split_lines(visible(text)), query)
