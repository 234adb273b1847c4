"""Telling data from text. What is malformed or ambiguous is text: it is never guessed at."""

from __future__ import annotations

from mcp_guard.core.shapes.data import Data
from mcp_guard.core.shapes.json_data import parse_json

__all__ = ["Data", "parse_data"]

_PARSERS = (parse_json,)


def parse_data(text: str) -> Data | None:
    text = text.removeprefix("\ufeff")
    return next(filter(None, (parse(text) for parse in _PARSERS)), None)
