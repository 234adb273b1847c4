"""Choosing what to search, and writing the hits as an answer."""

from __future__ import annotations

from itertools import islice

from mcp_guard.core.query.answer import Answer, counted, describe
from mcp_guard.core.query.lines import split_lines
from mcp_guard.core.query.plain import html_lines, is_html, without_escapes
from mcp_guard.core.query.search.hits import Haystack, best_hits
from mcp_guard.core.query.search.in_data import DataHaystack
from mcp_guard.core.query.search.in_text import TextHaystack
from mcp_guard.core.relevance import Query
from mcp_guard.core.shapes.detect import Data, parse_data

_FIRST_PAGE_TOKENS = 900
_MOST_HITS = 200


def search(text: str, words: str, as_json: bool) -> Answer:
    data = parse_data(text)
    haystack = _haystack(text, data, Query(words))
    if not haystack.matches:
        whole = f"$ is {describe(data.value)}" if data else f"It has {counted(len(split_lines(text)), 'line')}"
        return Answer(f"The result has none of these words. Try others, or `grep` for part of one. {whole}.")
    hits = list(islice(best_hits(haystack, _FIRST_PAGE_TOKENS), _MOST_HITS))
    entries = [hit.write(as_json) for hit, _ in hits]
    body = "\n".join(entries)
    best = sum(len(entry) + 1 for entry, (_, first_page) in zip(entries, hits, strict=True) if first_page)
    return Answer(haystack.summary, body, best=min(best, len(body)))


def _haystack(text: str, data: Data | None, query: Query) -> Haystack:
    if data or is_html(text):
        content = DataHaystack(data.value, query) if data else TextHaystack(html_lines(text), query)
        # The original holds more than its content: comments, attributes, prose around the data.
        missing = query.missing(content.scores)
        folded = text.casefold() if missing else ""
        if 2 * sum(word in folded for word in missing) < len(query.words) + (not data):
            return content
    return TextHaystack(list(map(without_escapes, split_lines(text))), query)
