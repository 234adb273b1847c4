"""`sql`: one SELECT over typed records, in a SQLite database in memory."""

from mcp_guard.query.sql.answers import select, select_rows
from mcp_guard.query.sql.sources import typed_rows, union

__all__ = ["select", "select_rows", "typed_rows", "union"]
