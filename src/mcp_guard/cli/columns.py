"""Text in columns, for a terminal or a pipe."""

import shutil
from collections.abc import Collection, Sequence
from itertools import zip_longest

import click
from rich.cells import cell_len, chop_cells

from mcp_guard.core.terminal import one_line, printable

_FEW_LINES = 8
_MANY_LINES = 200


def say_columns(rows: Sequence[Sequence[str]], *, left: Collection[int] = (0,), heading: bool = True) -> None:
    """Aligned to the right, except the columns in `left`. No cell is cut or wrapped, so each can be searched for."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        padded = (
            cell + gap if at in left else gap + cell for at, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        )
        click.secho("  ".join(padded).rstrip(), bold=(heading and number == 0) or None)


def say_beside(title: str, original: str, delivered: str) -> None:
    """Two texts side by side. Of a long original, only about as much as there is of the other."""
    width = max((shutil.get_terminal_size((140, 0)).columns - 5) // 2, 20)
    after = _wrapped(delivered, width, _FEW_LINES if delivered == original else _MANY_LINES)
    before = _wrapped(original, width, max(len(after) - 1, _FEW_LINES))
    click.secho(one_line(title), bold=True)
    rows = [(left, "|", right) for left, right in zip_longest(before, after, fillvalue="")]
    say_columns([("Original".ljust(width), "|", "Delivered"), *rows], left=range(3), heading=False)
    click.echo()


def _wrapped(text: str, width: int, most: int) -> list[str]:
    start = text[: 2 * most * width]
    lines = [part for line in printable(start).expandtabs(4).split("\n") for part in chop_cells(line, width) or [""]]
    return lines if len(lines) <= most and start == text else [*lines[:most], "..."]
