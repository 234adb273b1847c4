"""One query over one text, in a form that another process can run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json
from mcp_guard.parsers.detect import Data, parse_data
from mcp_guard.query.answer import Answer
from mcp_guard.query.request import Selector


@dataclass(frozen=True)
class Job:
    text: str
    selector: Selector
    query: str
    as_json: bool
    further_texts: tuple[str, ...] = ()
    """For `sql` over several results."""

    @property
    def size(self) -> int:
        return sum(map(len, (self.text, *self.further_texts)))

    def run(self, on_query: Callable[[], None] = lambda: None) -> Answer:
        """`on_query` is called when the text has been parsed, and work begins that only the query bounds."""
        return jsontext.with_deep_stack(lambda: self._run(on_query))

    def _run(self, on_query: Callable[[], None]) -> Answer:
        # A worker starts sooner if it imports only the selector that it needs.
        match self.selector:
            case "sql":
                from mcp_guard.query.sql import select

                return select(self.query, _tables(self.text, *self.further_texts), self.as_json, on_query)
            case "path":
                from mcp_guard.query.path import select_path

                root = self._data().value
                on_query()
                return select_path(root, self.query, self.as_json)
            case "grep":
                from mcp_guard.query.grep import grep, one_line_data

                one_line = one_line_data(self.text)
                on_query()
                return grep(self.text, one_line, self.query, self.as_json)
            case "search":
                from mcp_guard.query.search.search import search

                return search(self.text, self.query, self.as_json)
            case _:
                from mcp_guard.query.lines import read_lines

                return read_lines(self.text, self.query, self.as_json)

    def _data(self) -> Data:
        if (data := parse_data(self.text)) is None:
            raise GuardError(f"`{self.selector}` needs data, and this result is text. Use `search`, `grep` or `lines`.")
        return data


@dataclass(frozen=True)
class RowsJob:
    """A script's SELECT. Each table is a result's text, or a list of dicts."""

    query: str
    tables: dict[str, str | list[Json]]

    @property
    def size(self) -> int:
        return sum(len(table) * (1 if isinstance(table, str) else 200) for table in self.tables.values())

    def run(self, on_query: Callable[[], None]) -> list[Json]:
        from mcp_guard.query.sql import select_rows

        return jsontext.with_deep_stack(lambda: select_rows(self.query, self.tables, on_query))


@lru_cache(maxsize=1)
def _tables(*texts: str) -> dict[str, Any]:
    """The next query is likely to be about the same results."""
    from mcp_guard.query.sql import union

    return union(texts) if len(texts) > 1 else {"rows": union(texts)["rows"]}
