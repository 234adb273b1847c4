"""What every transport gives the connection above it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

LAST_WORDS = ". The end of its "


@dataclass(frozen=True)
class Wire:
    read: Any
    write: Any
    """The SDK's pair of message streams."""
    is_http: bool
    obituary: Callable[[], str] = lambda: "closed the connection"
    """Why the other end is gone, to follow the server's name in a sentence."""
    last_words: Callable[[], str] = str
    """What it printed beside the protocol, to follow a sentence."""
    exit_code: Callable[[], int | None] = lambda: None
    has_session: Callable[[], bool] = lambda: True
