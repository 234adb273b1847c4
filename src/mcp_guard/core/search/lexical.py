"""Matches a query's words against the tools' own."""

import sqlite3
from collections.abc import Sequence

from mcp_guard.core.model import Tool
from mcp_guard.core.words import words


class WordIndex:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self._names = [" ".join(words(tool.ref)) for tool in tools]
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.execute("create virtual table tools using fts5(name, description, tokenize='porter ascii')")
        rows = [(n, self._names[n], " ".join(words(tool.description))) for n, tool in enumerate(tools)]
        self._database.executemany("insert into tools(rowid, name, description) values (?, ?, ?)", rows)

    def scores(self, query: str) -> list[float]:
        from rapidfuzz.fuzz import token_sort_ratio

        terms = words(query)[:64]
        scores = [token_sort_ratio(" ".join(terms), name) / 200 for name in self._names]
        if terms:
            sql = "select rowid, -bm25(tools, 4, 1) from tools where tools match ?"
            found = dict(self._database.execute(sql, [" OR ".join(f'"{term}"' for term in terms)]))
            best = max(found.values(), default=1)
            for number, score in found.items():
                scores[number] += score / best
        return scores
