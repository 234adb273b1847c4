"""A table that stands in a document. The document is shown as text, but its largest table can be queried."""

from __future__ import annotations

import re

from mcp_guard.parsers.data import Data
from mcp_guard.parsers.delimited import parse_delimited
from mcp_guard.parsers.html_table import largest_html_table

_MARKDOWN_TABLE = re.compile(
    r"^(?=[^\n|]*+\|)[^\n]*+\n(?=[^\n]*\|)[ :|]*+-[ :|\r-]*+(?:\n(?=[^\n|]*+\|)[^\n]*+)++", re.M
)


def embedded_table(text: str) -> Data | None:
    markdown = max(_MARKDOWN_TABLE.findall(text), key=len, default="")
    return largest_html_table(text) or parse_delimited(markdown)
