"""What a result says, as one text and as one value, with a structured copy of its text counted once."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.model import text_block
from mcp_guard.library.bounded.reduce import Parts
from mcp_guard.library.bounded.values import json_text
from mcp_guard.parsers.data import Data
from mcp_guard.parsers.evidence import Evidence
from mcp_guard.parsers.json_data import parse_json

_SCALAR_CHARS = 64


@dataclass(frozen=True)
class Source:
    text: str
    value: Any
    """JSON where the text holds JSON. No other syntax is read, as none could be written back without loss."""
    adds_structure: bool


def read(texts: list[str], structured: Any) -> Source:
    evidence = Evidence({"content": [text_block(text) for text in texts], "structuredContent": structured}, _parse)
    data = evidence.written_data
    if len(texts) == 1 or (data and data.syntax == "JSON Lines"):  # the SDK writes a list as a block for each item
        parts = _parts(texts[0], data)
    else:
        parts = [part for text in texts for part in _parts(text, _parse(text))]
    adds_structure = structured is not None and not (texts and _repeats(evidence))
    if adds_structure:
        texts = [*texts, json_text(structured)]
        parts += _parts(texts[-1], _parse(texts[-1]))
    return Source("\n".join(texts), parts[0] if len(parts) == 1 else Parts(parts), adds_structure)


def _repeats(evidence: Evidence) -> bool:
    with suppress(TypeError, ValueError):  # what is not JSON is no copy of a text, and is refused when it is written
        return not evidence.adds_structure
    return False


def _parse(text: str) -> Data | None:
    text = text.removeprefix("\ufeff")
    if len(text) <= _SCALAR_CHARS or text.startswith('"'):
        with suppress(ValueError):
            return Data(jsontext.loads_exact(text), "JSON")
    return parse_json(text) if "{" in text or "[" in text else None


def _parts(text: str, data: Data | None) -> list[Any]:
    return [*filter(None, [data.lead]), data.value, *filter(None, [data.trail])] if data else [text]
