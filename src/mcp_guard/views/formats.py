"""The forms in which a value can be written whole, and the choice among them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.core.tokens import estimate, fits
from mcp_guard.parsers.data import Data
from mcp_guard.parsers.records import without
from mcp_guard.views.table import table

JSON_FORMATS = ("json", "json-pretty")

_MAX_TOON_GAIN = 2
_NOTE_TOKENS = 50


@dataclass(frozen=True)
class Rewrite:
    text: str
    format: str


def rewrite(data: Data, format: str, *, within: int, is_page: bool = False) -> Rewrite:
    """All of the data, in the format asked for if that can hold it, else in the cheapest.

    Slow formats are not tried where they have no chance of fitting `within` so many tokens.
    The pages of a list are all tables, with a column for each field if that fits, whatever would be cheapest for one.
    """
    if format in JSON_FORMATS:
        return Rewrite(as_json(with_prose(data) if data.lead or data.trail else data.value, format), format)
    if is_page and format in ("auto", "markdown-table"):
        for hoist in (False, True):
            rows = _tabular(data, markdown=format != "auto", hoist=hoist)
            if rows and fits(text := _amid_prose(data, rows), within - _NOTE_TOKENS):
                return Rewrite(text, "table" if format == "auto" else format)
    forms = {"json": _minified(data.value)}
    if format == "markdown-table":
        forms[format] = _tabular(data, markdown=True)
    forms["table"] = _tabular(data, markdown=False)
    costs = {name: estimate(text) for name, text in forms.items() if text}
    hopeless = min(costs.values()) > _MAX_TOON_GAIN * within
    if format in ("toon", "auto") and not hopeless and (text := toon(data.value)):
        forms["toon"], costs["toon"] = text, estimate(text)
    name = format if format in costs else min(costs, key=costs.__getitem__)
    return Rewrite(_amid_prose(data, forms[name]), name)


def with_prose(data: Data) -> Json:
    return named_prose(data.lead, data.trail) | {"data": data.value}


def named_prose(lead: str, trail: str) -> Json:
    return {name: text for name, text in (("lead", lead), ("trail", trail)) if text}


def as_json(value: Any, format: str) -> str:
    return jsontext.dumps(value, indent=2 if format == "json-pretty" else None)


def toon(value: Any) -> str:
    """The value as TOON, or nothing unless it reads back the same, down to the spelling of its numbers."""
    import toon_format

    try:
        text: str = toon_format.encode(value)
        return text if jsontext.dumps(toon_format.decode(text)) == jsontext.dumps(value) else ""
    except (TypeError, ValueError, RecursionError):
        return ""


def _amid_prose(data: Data, text: str) -> str:
    return "\n".join(filter(None, (data.lead, text, data.trail)))


def _minified(value: Any) -> str:
    text = jsontext.dumps(value)
    # Gemini CLI rejects a text that is a bare JSON list.
    return f"{len(value)} items:\n{text}" if type(value) is list else text


def _tabular(data: Data, *, markdown: bool, hoist: bool = True) -> str:
    records = data.records
    if (
        records is None
        or not records.is_plain_list
        or not (rows := table(records.items, markdown=markdown, hoist=hoist))
    ):
        return ""
    rest = without(data.value, records.steps)
    title = f"{len(records.items)} records" + (f" at {records.path}" if len(records.steps) > 1 else "") + ":"
    return "\n".join(filter(None, (rest and jsontext.dumps(rest), title + "\n" * markdown, rows)))
