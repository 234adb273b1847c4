"""The note on a cut result: what this is, and how to get the rest. Every cut pays for it, so each word counts."""

from __future__ import annotations

from collections.abc import Sequence

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.core.shrink.formats import JSON_FORMATS, as_json, toon
from mcp_guard.core.shrink.view import View

_NAMES_LENGTH = 90


def noted(view: View, ref: str, format: str) -> str:
    """A view and its note as one text. The note comes first, where no host's own cut can take it."""
    text = note(view, ref)
    if format in JSON_FORMATS:
        return as_json({"note": text, "result_ref": ref} | (view.value or {"text": view.text}), format)
    body = (format == "toon" and view.value and toon(view.value)) or view.text
    return f"[{text}]\n{body}" if body else f"[{text}]"


def note(view: View, ref: str) -> str:
    reads = ["search=words", *map(_selector, view.reads[:2])]
    summary = f"{view.summary}. " if view.summary else ""
    return f"{summary}Rest: read_result(result_ref={ref}) pages the exact text, or add {' | '.join(reads)}"


def listing(names: Sequence[str], *, length: int = _NAMES_LENGTH, more: int = 0) -> str:
    """As many of the names as fit in so many characters, and a count of the others."""
    shown = []
    for name in names:
        length -= len(name) + 2
        if length < 0:
            break
        shown.append(name if name.isprintable() else jsontext.dumps(name))
    more += len(names) - len(shown)
    return ", ".join(shown) + (f" +{more}" if more else "") if shown else f"{more} fields"


def _selector(read: Json) -> str:
    return ", ".join(
        f"{name}=`{value}`" if '"' in str(value) else f"{name}={jsontext.dumps(value)}" for name, value in read.items()
    )
