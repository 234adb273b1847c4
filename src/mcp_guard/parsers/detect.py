"""Telling data from text. What is malformed or ambiguous is text: it is never guessed at."""

from __future__ import annotations

import re
from dataclasses import replace

from mcp_guard.parsers.aligned import parse_aligned
from mcp_guard.parsers.data import Data
from mcp_guard.parsers.delimited import parse_delimited
from mcp_guard.parsers.html_table import parse_html_table
from mcp_guard.parsers.json_data import parse_json
from mcp_guard.parsers.python_data import parse_python
from mcp_guard.parsers.xml_data import parse_xml
from mcp_guard.parsers.yaml_data import parse_yaml

__all__ = ["Data", "parse_data"]

_PARSERS = (parse_json, parse_python, parse_html_table, parse_xml, parse_delimited, parse_aligned, parse_yaml)
_FENCE = re.compile(r"^```\w*\r?\n", re.MULTILINE)
_MAX_PROSE = 500


def parse_data(text: str) -> Data | None:
    text = text.removeprefix("\ufeff")
    data = _fenced(text) or _parse(text)
    return data and replace(data, length=len(text))


def _parse(text: str) -> Data | None:
    return next(filter(None, (parse(text) for parse in _PARSERS)), None)


def _fenced(text: str) -> Data | None:
    """Data in a Markdown code block, with no more than a few words around it."""
    opening = _FENCE.search(text, 0, _MAX_PROSE)
    end = text.find("\n```", opening.end()) if opening else -1
    if opening is None or end < max(len(text) - _MAX_PROSE, len(text) / 2):
        return None
    data = _parse(text[opening.end() : end])
    if data is None:
        return None
    lead, trail = f"{text[: opening.start()]}{data.lead}", f"{data.trail}{text[end + 4 :]}"
    return replace(data, lead=lead.strip(), trail=trail.strip())
