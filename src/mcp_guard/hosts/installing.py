"""Carrying out a plan. The order of the writes leaves a working host wherever they are interrupted."""

from __future__ import annotations

from pathlib import Path

from mcp_guard.hosts import receipts
from mcp_guard.hosts.files import write
from mcp_guard.hosts.model import Place
from mcp_guard.hosts.planning import Edit


def install(state: Path, place: Place, edit: Edit) -> Path:
    """The backup, then the configuration, and last the file that points the host at it. Returns the backup."""
    receipt = receipts.record(state, place, edit.file, edit.config)
    edit.config.path.parent.mkdir(parents=True, exist_ok=True)
    write(edit.config, mode=place.path.stat().st_mode & 0o666 if place.shared else 0o600)
    write(edit.file)
    return receipt.backup
