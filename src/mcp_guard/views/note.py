"""The notes on results: what this is, and how to get the original. Every result pays for one, so each word counts.

`markers.py` recognises them by their wording.
"""

from __future__ import annotations

from collections.abc import Sequence

from mcp_guard.core import jsontext
from mcp_guard.core.amounts import counted
from mcp_guard.core.model import Json, block_text
from mcp_guard.views.formats import JSON_FORMATS, as_json, toon
from mcp_guard.views.view import View

TEXT_INSIDE = "with a text at"
_NAMES_LENGTH = 90
_REST = "Rest: read_result(result_ref="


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
    return f"{summary}{_REST}{ref}) pages the exact text, or add {' | '.join(reads)}"


def with_script_hint(result: Json, script_tool: str) -> Json:
    """A model that wants to change a long text would otherwise read all of it, and type it again."""
    blocks = list(result["content"])
    for number, block in enumerate(blocks):
        if _REST in (text := block_text(block) or ""):
            member = "data" if TEXT_INSIDE in text.partition(_REST)[0] else "text"
            hint = f"To edit or pass on, use result(ref).{member} in {script_tool}. {_REST}"
            blocks[number] = block | {"text": text.replace(_REST, hint, 1)}
            break
    return result | {"content": blocks}


def whole_note(ref: str, change: str) -> str:
    return f"All here, {change}. Exact text: read_result(result_ref={ref})"


def table_note(ref: str) -> str:
    return f'To query this table: read_result(result_ref={ref}, sql="select count(*) from rows")'


def apart(note: str, ref: str, format: str) -> str:
    """A note as the text of a block of its own."""
    return as_json({"note": note, "result_ref": ref}, format) if format in JSON_FORMATS else f"[{note}]"


def listing(names: Sequence[str], *, length: int = _NAMES_LENGTH, more: int = 0, noun: str = "field") -> str:
    """As many of the names as fit in so many characters, and a count of the others."""
    shown = []
    for name in names:
        length -= len(name) + 2
        if length < 0:
            break
        shown.append(name if name.isprintable() else jsontext.dumps(name))
    more += len(names) - len(shown)
    return ", ".join(shown) + (f" +{more}" if more else "") if shown else counted(more, noun)


def _selector(read: Json) -> str:
    return ", ".join(
        f"{name}=`{value}`" if '"' in str(value) else f"{name}={jsontext.dumps(value)}" for name, value in read.items()
    )
