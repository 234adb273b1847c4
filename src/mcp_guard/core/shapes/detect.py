"""Telling data from text. What is malformed or ambiguous is text: it is never guessed at."""

from __future__ import annotations

from dataclasses import replace

from mcp_guard.core.shapes.aligned import parse_aligned
from mcp_guard.core.shapes.data import Data
from mcp_guard.core.shapes.delimited import parse_delimited
from mcp_guard.core.shapes.json_data import parse_json
from mcp_guard.core.shapes.python_data import parse_python
from mcp_guard.core.shapes.xml_data import parse_xml
from mcp_guard.core.shapes.yaml_data import parse_yaml

__all__ = ["Data", "parse_data"]

_PARSERS = (parse_json, parse_python, parse_xml, parse_delimited, parse_aligned, parse_yaml)


def parse_data(text: str) -> Data | None:
    text = text.removeprefix("\ufeff")
    for parse in _PARSERS:
        if data := parse(text):
            return replace(data, length=len(text))
    return None
