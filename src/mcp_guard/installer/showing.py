"""Entries and changes as they may be printed: with their secrets masked."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcp_guard.config.parse import parse_config
from mcp_guard.config.servers import Server
from mcp_guard.core.model import GuardError, Json
from mcp_guard.installer.formats.document import Document
from mcp_guard.installer.formats.hunks import hunks
from mcp_guard.installer.masking import hide, secrets_in, secrets_quoted
from mcp_guard.installer.model import Change
from mcp_guard.installer.variables import ANY, PLAIN, Spelled, Syntax


def masked_server(server: Json, syntax: Syntax, raw: Json | None = None) -> Json:
    """`raw` is the entry as its host has it."""
    secrets = set(secrets_in(raw or server, syntax))

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: masked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [masked(item) for item in value]
        return hide(value, secrets, syntax) if isinstance(value, str) and not isinstance(value, Spelled) else value

    return dict(masked(server))


def masked_message(message: str, server: Server, environment: Mapping[str, str]) -> str:
    """A server that fails may repeat what it was given, through a variable too."""
    with suppress(GuardError):
        server = server.expanded(environment)
    return hide(message, secrets_in(server.model_dump(mode="json", exclude_unset=True), PLAIN), PLAIN)


def address(server: Json) -> str:
    return str(server.get("url") or (shlex.join([server["command"], *server.get("args", ())]) if server else ""))


def file_diff(change: Change, syntax: Syntax) -> str:
    body = _body(change)
    secrets = secrets_quoted(Document(change.path, change.before or b"").value, syntax, body)
    return _headed(change, hide(body, secrets, syntax))


def config_diff(change: Change) -> str:
    configs = (parse_config(each or b"", change.path) for each in (change.before, change.after))
    values = [config.model_dump(mode="json", exclude_unset=True) for config in configs]
    return _headed(change, hide(_body(change), secrets_in(values, ANY), ANY))


def _body(change: Change) -> str:
    old, new = (_lines(change.path, content) for content in (change.before, change.after))
    return "\n".join(map(str, hunks(old, new, context=2)))


def _headed(change: Change, body: str) -> str:
    return body and f"--- {'/dev/null' if change.before is None else change.path}\n+++ {change.path}\n{body}"


def _lines(path: Path, content: bytes | None) -> list[str]:
    text = Document(path, content or b"").text
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
