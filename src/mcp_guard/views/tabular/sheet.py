"""The rows of a view, gathered until the tokens run out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from mcp_guard.core.model import Json
from mcp_guard.core.tokens import estimate
from mcp_guard.views.table import header
from mcp_guard.views.tabular.fields import Field
from mcp_guard.views.tabular.rows import Row, RowWriter

_TITLES_TOKENS = 10


class Sheet:
    """The rows chosen so far, under their titles, and the tokens left for more."""

    def __init__(self, writer: RowWriter, room: int, most: int) -> None:
        self.writer = writer
        self._names = [field.name for field in writer.columns if not field.is_sparse]
        self.room = room - estimate("|".join(self._names)) - _TITLES_TOKENS
        self._most = most
        self.rows: dict[int, tuple[str, Row]] = {}

    def add(self, title: str, rows: Iterable[Row], *, leave: float = 0) -> None:
        """Take rows until one would leave less than `leave` tokens."""
        for row in rows:
            cost = estimate(row.text(self._names)) + 1
            if self.room - cost < leave or len(self.rows) >= self._most:
                return
            self.rows[row.index] = title, row
            self.room -= cost

    def plain(self, indexes: Iterable[int]) -> Iterator[Row]:
        return (self.writer.plain(index) for index in indexes if index not in self.rows)

    def shown_fields(self) -> set[str]:
        return {name for _, row in self.rows.values() for name in row.value}

    def is_lacking(self, field: Field) -> bool:
        """Whether some row is without the value that its record has."""
        rows = (row for _, row in self.rows.values() if field.name not in row.cells and field.name not in row.extras)
        return any(field.column.get(row.index) is not None for row in rows)

    def _shown_names(self) -> list[str]:
        return [name for name in self._names if any(name in row.cells for _, row in self.rows.values())]

    def lines(self, *, markdown: bool) -> list[str]:
        shown = self._shown_names()
        names = ["#", *shown]
        groups = self._groups()
        lines = [] if markdown or not groups else [header(names)]
        for title, rows in groups.items():
            lines += [f"{title}:"] if len(groups) > 1 else []
            lines += ["", header([*names, "more"], markdown=True)] if markdown else []
            lines += [row.text(shown, markdown=markdown) for row in rows] + [""] * markdown
        return lines

    def value(self) -> Json:
        return {title.lower(): [row.value for row in rows] for title, rows in self._groups().items()}

    def _groups(self) -> dict[str, list[Row]]:
        groups: dict[str, list[Row]] = {"Matches": [], "Notable": [], "Rows": []}
        for title, row in self.rows.values():
            groups[title].append(row)
        groups["Rows"].sort(key=lambda row: row.index)
        return {title: rows for title, rows in groups.items() if rows}
