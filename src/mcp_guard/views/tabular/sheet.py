"""The rows of a view, gathered until the tokens run out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from mcp_guard.core.model import Json
from mcp_guard.core.tokens import estimate
from mcp_guard.views.table import header
from mcp_guard.views.tabular.fields import Field
from mcp_guard.views.tabular.rows import Row, RowWriter

ALSO = "Also notable, with fewer fields"

_TITLES_TOKENS = 10


class Sheet:
    """The rows chosen so far, under their titles, and the tokens left for more.

    The rows under `ALSO` are a second table. Its columns only say which record a row is.
    """

    def __init__(self, writer: RowWriter, narrow: RowWriter, room: int, most: int) -> None:
        self.writer, self.narrow = writer, narrow
        self.room = room - estimate("|".join(self._names("Rows"))) - _TITLES_TOKENS
        self._most = most
        self.rows: dict[int, tuple[str, Row]] = {}

    def add(self, title: str, rows: Iterable[Row], *, leave: float = 0) -> None:
        """Take rows until one would leave less than `leave` tokens. A row may take the place of its plainer self."""
        names = self._names(title)
        heading = estimate("|".join([ALSO, "#", *names])) + 2 if title == ALSO else 0
        for row in rows:
            old = self.rows.get(row.index)
            cost = heading + estimate(row.text(names)) + (-estimate(old[1].text(names)) if old else 1)
            if self.room - cost < leave or len(self.rows) - bool(old) >= self._most:
                return
            self.rows[row.index] = title, row
            self.room, heading = self.room - cost, 0

    def cost(self, rows: Iterable[Row]) -> int:
        return sum(estimate(row.text(self._names("Rows"))) + 1 for row in rows)

    def plain(self, indexes: Iterable[int]) -> Iterator[Row]:
        return (self.writer.plain(index) for index in indexes if index not in self.rows)

    def shows(self, field: Field) -> bool:
        """Whether the first table has the field, in every row whose record does."""
        rows = [row for title, row in self.rows.values() if title != ALSO and field.column.get(row.index) is not None]
        return bool(rows) and all(field.name in row.cells or field.name in row.extras for row in rows)

    def lines(self, *, markdown: bool) -> list[str]:
        groups = self._groups()
        lines: list[str] = []
        above = None
        for title, rows in groups.items():
            names = self._names(title)
            heading = [f"{title}:"] * (len(groups) > 1)
            if markdown:
                lines += [*heading, "", header(["#", *names, "more"], markdown=True)]
            elif above is None:
                lines += [header(["#", *names]), *heading]
            else:
                lines += heading + [header(["#", *names])] * (names != above)
            lines += [row.text(names, markdown=markdown) for row in rows] + [""] * markdown
            above = names
        return lines

    def value(self) -> Json:
        return {title.split()[0].lower(): [row.value for row in rows] for title, rows in self._groups().items()}

    def _names(self, title: str) -> list[str]:
        return [field.name for field in (self.narrow if title == ALSO else self.writer).header]

    def _groups(self) -> dict[str, list[Row]]:
        groups: dict[str, list[Row]] = {"Matches": [], "Notable": [], "Rows": [], ALSO: []}
        for title, row in self.rows.values():
            groups[title].append(row)
        groups["Rows"].sort(key=lambda row: row.index)
        return {title: rows for title, rows in groups.items() if rows}
