"""Carrying out a plan. The order of the writes leaves a working host wherever they are interrupted."""

from __future__ import annotations

from pathlib import Path

from mcp_guard.config.parse import parse_config
from mcp_guard.config.state import private_folder
from mcp_guard.config.trust import distrust, is_trusted, trust_config
from mcp_guard.config.vault import Vault
from mcp_guard.guards.approvals import Approvals
from mcp_guard.installer import receipts
from mcp_guard.installer.files import write
from mcp_guard.installer.model import Change, Edit, Machine, Place


def install(machine: Machine, place: Place, edit: Edit) -> Path:
    """The backup, then the configuration, and then the file that points the host at it. Returns the backup.

    The user has agreed to all that the step holds unapproved.
    """
    for name, value in edit.secrets.items():
        Vault(machine.state).set(name, value)
    receipt = receipts.record(machine.state, place, edit)
    if edit.config.after is not None:
        make_folder(machine, edit.config.path)
        if machine.keeps_private(edit.config.path) and edit.config.before not in (None, edit.config.after):
            edit.config.path.chmod(0o600)
        write(edit.config, mode=place.path.stat().st_mode & 0o666 if place.shared else 0o600)
        record_trust(machine, edit.config.path, edit.config.after)
    if edit.merged and edit.part:
        merged = parse_config(edit.config.after or b"", edit.config.path).for_host(edit.part)
        Approvals(machine.state).carry_over(edit.merged.path, merged)
    write(edit.file)
    if edit.merged:
        write(edit.merged)
    return receipt.backup


def rewrite_config(change: Change) -> None:
    """An edit that the user asked for. A file that was trusted stays so, and no other becomes so."""
    was_trusted = change.before is not None and is_trusted(parse_config(change.before, change.path))
    write(change)
    if was_trusted and change.after is None:
        distrust(change.path)
    elif was_trusted:
        trust_config(parse_config(change.after or b"", change.path))


def make_folder(machine: Machine, config: Path) -> None:
    if not machine.keeps_private(config):
        config.parent.mkdir(parents=True, exist_ok=True)
        return
    for folder in reversed(config.resolve().parents):
        if machine.keeps_private(folder):
            private_folder(folder)


def record_trust(machine: Machine, config: Path, content: bytes) -> None:
    """Trust what was written, whatever the file holds by now. One in the state folder is trusted anyway."""
    if not machine.keeps_private(config.parent):
        trust_config(parse_config(content, config))
