"""Keeps a running gateway in step with its configuration file, and with the user's own."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio

from mcp_guard.config.load import own_file, reload_config, with_own_restrictions
from mcp_guard.config.model import Config
from mcp_guard.config.state import state_folder
from mcp_guard.config.trust import record_of
from mcp_guard.config.vault import Vault
from mcp_guard.core.model import GuardError

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


async def follow_config(config: Config, apply: Callable[[Config], Awaitable[None]]) -> None:
    """An edit counts once the files have stood still for a moment, as editors empty a file before they write it."""
    loaded = {layer.path: layer.origin.source for layer in config.layers}
    applied = {path: loaded.get(path) for path in (config.path, own_file()) if path}
    if config.path and config.origin.needs_trust:
        applied[record_of(config.path)] = _content(record_of(config.path))
    secrets = Vault(state_folder()).path  # a server restarts when one of its secrets is set
    applied[secrets] = _content(secrets)
    seen = None
    while True:
        await anyio.sleep(_POLL_SECONDS)
        current = {path: _content(path) for path in applied}
        if current == seen and current != applied and (not config.path or current[config.path]):
            applied = dict(current)
            try:
                await apply(reload_config(config) if config.path else with_own_restrictions(Config()))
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
