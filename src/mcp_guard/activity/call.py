"""What the gateway tells the recorder about a call, a search or a read."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from mcp_guard.core.model import Json
from mcp_guard.views.view import Origin

SCRIPT = "(script)"
"""What stands for the tool in the record of a script. Its text is the record's argument."""


@dataclass(slots=True)
class Call:
    tool_ref: str
    decision: str = "allow"
    """Or the rule that refused."""
    outcome: str = "ok"
    """Or error, unknown, cancelled or refused."""
    seconds: float = 0
    mode: str = "active"
    original: Json | None = None
    delivered: Json | None = None
    """Empty if the result went to a script, and not to the model."""
    cut: bool = False
    secrets: Mapping[str, int] = field(default_factory=dict)
    findings: Sequence[str] = ()
    projected: Callable[[], Json] | None = None
    """Shadow mode's shrinking. It is run in the background."""
    origin: Origin = field(default_factory=Origin)
    """With `focus`, what a capture needs so that it can be replayed."""
    focus: str = ""
    user: str = ""
    host: str = ""
    """The name that the host gave itself."""


@dataclass(slots=True)
class Lookup:
    """A use of `find_tool` or `read_result`."""

    reply: Json
    seconds: float
    user: str
    host: str
    arguments: Json | None
