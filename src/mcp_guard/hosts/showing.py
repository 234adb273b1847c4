"""Entries and changes as they may be printed: with their secrets masked."""

from __future__ import annotations

import shlex
from difflib import unified_diff
from pathlib import Path
from typing import Any

from mcp_guard.config import parse_config
from mcp_guard.core.model import Json
from mcp_guard.hosts.formats.document import Document
from mcp_guard.hosts.masking import hide, secrets_in
from mcp_guard.hosts.model import Change, Entry
from mcp_guard.hosts.variables import ANY, Spelled, Syntax


def masked_server(entry: Entry, syntax: Syntax) -> Json:
    secrets = set(secrets_in(entry.raw, syntax))

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: masked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [masked(item) for item in value]
        return hide(value, secrets, syntax) if isinstance(value, str) and not isinstance(value, Spelled) else value

    return dict(masked(entry.server))


def masked_message(message: str, entry: Entry, syntax: Syntax) -> str:
    """A server that fails may repeat what it was given."""
    return hide(message, secrets_in(entry.raw, syntax), syntax)


def address(server: Json) -> str:
    return str(server.get("url") or (shlex.join([server["command"], *server.get("args", ())]) if server else ""))


def file_diff(change: Change, syntax: Syntax) -> str:
    values = (Document(change.path, content or b"").value for content in (change.before, change.after))
    return _diff(change, {secret for value in values for secret in secrets_in(value, syntax)}, syntax)


def config_diff(change: Change) -> str:
    config = parse_config(change.after or b"", change.path)
    return _diff(change, set(secrets_in(config.model_dump(mode="json", exclude_unset=True), ANY)), ANY)


def _diff(change: Change, secrets: set[str], syntax: Syntax) -> str:
    old_name = "/dev/null" if change.before is None else str(change.path)
    lines = list(unified_diff(_lines(change.path, change.before), _lines(change.path, change.after), old_name, str(change.path), n=2, lineterm=""))
    return "\n".join([*lines[:2], hide("\n".join(lines[2:]), secrets, syntax)]) if lines else ""


def _lines(path: Path, content: bytes | None) -> list[str]:
    text = Document(path, content or b"").text
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
