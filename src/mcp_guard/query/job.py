"""One query over one text, in a form that another process can run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError
from mcp_guard.parsers.detect import Data, parse_data
from mcp_guard.query.answer import Answer
from mcp_guard.query.request import Selector


@dataclass(frozen=True)
class Job:
    text: str
    selector: Selector
    query: str
    as_json: bool

    def run(self, on_query: Callable[[], None] = lambda: None) -> Answer:
        """`on_query` is called when the text has been parsed, and work begins that only the query bounds."""
        return jsontext.with_deep_stack(lambda: self._run(on_query))

    def _run(self, on_query: Callable[[], None]) -> Answer:
        # A worker runs one job, so it imports one selector.
        match self.selector:
            case "sql":
                from mcp_guard.query.sql import select

                return select(self.query, {"rows": self.text}, self.as_json, on_query)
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
