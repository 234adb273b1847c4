"""Shrinking in one call, and data to shrink."""

import json
from functools import cache

from mcp_guard.config.shaping import Shaping
from mcp_guard.core.model import Tool, text_result, texts_of
from mcp_guard.parsers.columns import columns
from mcp_guard.views.result import shrink
from mcp_guard.views.view import Origin

REF = "r4815162342481516234248151"
FILE_READ = Origin(Tool("files", {"name": "read_file"}), {"path": "notes.txt"})
CITIES = ("Accra", "Bern", "Quito", "Sapporo", "Tartu")
WORDS = "amber birch cedar dune ember fjord grove heath inlet juniper kelp larch marsh".split()  # noqa: SIM905


def orders(count):
    return [
        {
            "id": n,
            "state": "open" if n % 3 else "shipped",
            "buyer": {"name": f"buyer-{n * 6151 % 99991}", "city": CITIES[n % 5]},
            "total": n * 53 % 9001,
            "currency": "EUR",
        }
        for n in range(count)
    ]


def title(n):
    return " ".join(WORDS[n // 13**place % 13] for place in range(3))


def shrunk(given, *, focus="", origin=None, keep_structured=False, **settings):
    """`given` is a result, a text, or a value to send as JSON."""
    if not (isinstance(given, dict) and "content" in given):
        given = text_result(given if isinstance(given, str) else json.dumps(given))
    shaping = Shaping(**settings)
    return shrink(given, shaping, ref=REF, origin=origin or Origin(), focus=focus, keep_structured=keep_structured)


def view(given, **options):
    return texts_of(shrunk(given, **options).result)[0]


def text_of(result):
    return "\n".join(texts_of(result))


def true_tokens(text):
    return len(_encoding().encode(text.encode(errors="replace").decode(), disallowed_special=()))


@cache
def _encoding():
    import bpe_openai

    return bpe_openai.get_encoding("o200k_base")


def flat_rows(records, pairs=True):
    """Each record as one flat object, under the names that `columns` gives."""
    flat = [{} for _ in records]
    for column in columns(records, pairs=pairs):
        for row, value in zip(column.rows, column.values, strict=True):
            flat[row][column.name] = value
    return flat
