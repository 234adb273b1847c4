"""The question that is put to the user before a call."""

from __future__ import annotations

from mcp_guard.core import jsontext
from mcp_guard.core.guard.names import revealed
from mcp_guard.core.model import Json

_SHOWN_CHARACTERS = 2000


def question(tool_ref: str, arguments: Json) -> Json:
    """Elicitation params. Each argument has its own line and allowance, so that a long one cannot crowd out another."""
    lines = [f"Run {jsontext.dumps(tool_ref)} with {'these' if arguments else 'no'} arguments?"]
    lines += [_clipped(jsontext.dumps({name: value})[1:-1]) for name, value in arguments.items()]
    return {"message": "\n".join(map(revealed, lines)), "requestedSchema": {"type": "object", "properties": {}}}


def _clipped(line: str) -> str:
    hidden, half = len(line) - _SHOWN_CHARACTERS, _SHOWN_CHARACTERS // 2
    return line if hidden <= 0 else f"{line[:half]} [{hidden:,} CHARACTERS NOT SHOWN] {line[-half:]}"
