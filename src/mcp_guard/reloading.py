"""Keeps a running gateway in step with its configuration file."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio

from mcp_guard.config import Config, parse_config
from mcp_guard.core.model import GuardError

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


async def follow_config(config: Config, apply: Callable[[Config], Awaitable[None]]) -> None:
    """An edit counts once the file has stood still for a moment, as editors empty a file before they write it."""
    applied, seen = config.source, None
    while config.path:
        await anyio.sleep(_POLL_SECONDS)
        current = _content(config.path)
        if current and current == seen and current != applied:
            applied = current
            try:
                await apply(parse_config(current, config.path))
                log.info("Applied the changed configuration")
            except Exception as error:
                cause = error if isinstance(error, GuardError) else type(error).__name__
                log.error("Keeping the last good configuration: %s", cause)
        seen = current


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError:
        return None
