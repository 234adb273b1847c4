"""The question that is put to the user before a call."""

from __future__ import annotations

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, as_object
from mcp_guard.guards.names import revealed

_SHOWN_CHARACTERS = 2000


def question(tool_ref: str, arguments: Json) -> Json:
    """Elicitation params. Each argument has its own line and allowance, so that a long one cannot crowd out another."""
    lines = [f"Run {jsontext.dumps(tool_ref)} with {'these' if arguments else 'no'} arguments?"]
    lines += [_clipped(jsontext.dumps({name: value})[1:-1]) for name, value in arguments.items()]
    return {"message": "\n".join(map(revealed, lines)), "requestedSchema": {"type": "object", "properties": {}}}


def first_question(tool_ref: str, arguments: Json) -> Json:
    """The same, with the choice of how long the answer holds."""
    choice = {
        "type": "string",
        "title": "Allow this tool",
        "description": "once: this call. session: until the host closes. always: from now on.",
        "enum": ["once", "session", "always"],
        "default": "session",
    }
    return question(tool_ref, arguments) | {"requestedSchema": {"type": "object", "properties": {"allow": choice}}}


def chosen_span(answer: Json) -> str:
    """A host that leaves the field out means its default. Any value that was not offered counts for least."""
    span = as_object(answer.get("content")).get("allow") or "session"
    return span if span in ("session", "always") else "once"


def _clipped(line: str) -> str:
    hidden, half = len(line) - _SHOWN_CHARACTERS, _SHOWN_CHARACTERS // 2
    return line if hidden <= 0 else f"{line[:half]} [{hidden:,} CHARACTERS NOT SHOWN] {line[-half:]}"
