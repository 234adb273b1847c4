"""Tables for a terminal or a pipe. No cell is ever cut or wrapped, so that a line can be searched and copied."""

from collections.abc import Collection, Sequence

import click
from rich.cells import cell_len

from mcp_guard.core.terminal import one_line


def say_columns(rows: Sequence[Sequence[str]], *, left: Collection[int] = (0,), heading: bool = True) -> None:
    """Columns are aligned to the right, except those in `left`."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        padded = (
            cell + gap if at in left else gap + cell for at, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        )
        click.secho("  ".join(padded).rstrip(), bold=(heading and number == 0) or None)
