"""Choosing what to search, and writing the hits as an answer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from mcp_guard.core.amounts import counted
from mcp_guard.parsers.detect import Data, parse_data
from mcp_guard.parsers.markup import html_lines, is_html
from mcp_guard.parsers.screen import split_lines, visible
from mcp_guard.query.answer import Answer, describe, listed
from mcp_guard.query.search.hits import best_hits
from mcp_guard.query.search.in_data import DataHaystack
from mcp_guard.query.search.in_text import TextHaystack
from mcp_guard.query.tree import is_leaf, leaf_text, members
from mcp_guard.views.relevance import Query
from mcp_guard.views.textual.headings import file_titles

_MOST_HITS = 100
_MOST_PROSE = 2000


def search(text: str, words: str, as_json: bool) -> Answer:
    data = None if file_titles(text) else parse_data(text)
    if data and (data.syntax == "JSON log" or len(data.lead) + len(data.trail) > _MOST_PROSE):
        data = None  # the lines around a record tell as much as its fields
    query = Query(words)
    haystack = _haystack(text, data, query)
    if not haystack.matches:
        whole = f"$ is {describe(data.value)}" if data else f"It has {counted(len(split_lines(text)), 'line')}"
        return Answer(f"The result has none of these words. Try others, or `grep` for part of one. {whole}.")
    hits = list(islice(best_hits(haystack), _MOST_HITS))
    entries = [hit.found.write(as_json) for hit in hits]
    body = "\n".join(entries)
    best = sum(len(entry) + 1 for entry, hit in zip(entries, hits, strict=True) if hit.first_page)
    if isinstance(haystack, TextHaystack):
        count, what = query.count(haystack.lines), ("line matches", "lines match")
        content: Iterable[str] = haystack.lines
        how = "with line numbers"
    else:
        rows = data.records.rows if data and data.records else []
        count, what = query.count(" ".join(_words_in(row)) for row in rows), ("record matches", "records match")
        content, how = _words_in(data and data.value), "cut to the likeliest fields (`path` has all)"
    if count:
        found = counted(count, *what) + " (`grep` lists all)" * (count > len(hits) == _MOST_HITS)
    elif absent := query.absent("\n".join([text, *content])):
        found = f"Not found as typed: {listed(absent)}. Near matches"
    else:
        found = "Matches"
    return Answer(f"{found}, best first, {how}", body, best=min(best, len(body)))


def _words_in(value: Any) -> Iterator[str]:
    """The values, and the names of the fields that are set: `"error": null` is no match for "error"."""
    for key, member in members(value):
        if member and isinstance(key, str):
            yield key
        if is_leaf(member):
            yield leaf_text(member)
        else:
            yield from _words_in(member)


def _haystack(text: str, data: Data | None, query: Query) -> DataHaystack | TextHaystack:
    """The content, unless the words are rather in what surrounds it: comments, attributes, prose beside data."""
    if data or (is_html(text) and not file_titles(text)):
        content = DataHaystack(data.value, query) if data else TextHaystack(html_lines(text), query)
        missing = query.missing(content.scores)
        folded = text.casefold() if missing else ""
        elsewhere = sum(word in folded for word in missing)
        # A page's scripts hold all sorts of words by chance, so there it takes more than half.
        if 2 * elsewhere < len(query.words) + (not data):
            return content
    return TextHaystack(split_lines(visible(text)), query)
