"""What a projector is asked for, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass, field

from mcp_guard.config.shaping import Shaping
from mcp_guard.core.model import Json, Tool


@dataclass(frozen=True)
class Origin:
    """The call that a result answers, as far as it is known."""

    tool: Tool | None = None
    arguments: Json = field(default_factory=dict)
    parameters: frozenset[str] = frozenset()
    """The names that the same server's tools require. They say which identifier the next call takes."""


@dataclass(frozen=True)
class ViewRequest:
    tokens: int
    """The most that the view's text may cost, by estimate. A view with nothing more to tell spends less."""
    focus: str = ""
    settings: Shaping = field(default_factory=Shaping)
    origin: Origin = field(default_factory=Origin)


@dataclass(frozen=True)
class View:
    text: str
    shape: str
    """One word for the kind of view, such as `log`. It is reported as a step."""
    summary: str
    """What the whole is and what was left out, for the note: `41 of 3,000 log lines`."""
    reads: tuple[Json, ...] = ()
    """One or two read_result selectors that suit the shape, such as `{"lines": "120-180"}`. The note adds `search`."""
    value: Json | None = None
    """The same view as data, where it has such a form. The JSON formats send it in place of the text."""
