"""Servers from the block of JSON that a README gives."""

from __future__ import annotations

import re

from mcp_guard.config.parse import config_from
from mcp_guard.core.model import GuardError, Json, as_object
from mcp_guard.installer.formats import jsonc
from mcp_guard.installer.formats.lines import value_at

_FENCE = re.compile(r"^\s*```\w*[ \t]*\r?$", re.MULTILINE)
_BLOCKS = (("mcpServers",), ("servers",), ("mcp", "servers"), ("context_servers",))


def pasted_servers(text: str, name: str | None) -> dict[str, Json]:
    """A host's whole file, its block of servers, or one entry, with or without the outer braces. Raises GuardError."""
    text = _FENCE.sub("", text.removeprefix("\ufeff"))
    try:
        value = as_object(jsonc.parse(f"{{{text}\n}}" if text.lstrip().startswith('"') else text))
    except (ValueError, RecursionError) as error:
        raise GuardError(f"The block is not JSON: {error}") from None
    servers = next((as_object(found) for keys in _BLOCKS if (found := value_at(value, keys)) is not None), value)
    if any(isinstance(servers.get(key), str) for key in ("command", "url", "serverUrl", "httpUrl")):
        if name is None:
            raise GuardError("This entry has no name. Give one before it: mcp-guard add NAME -")
        servers = {name: servers}
    if not servers or (name and len(servers) > 1 and name not in servers):
        raise GuardError(f"The block has {', '.join(servers) or 'no servers'}. Paste one with `mcpServers`.")
    return checked({name: servers.get(name) or next(iter(servers.values()))} if name else servers)


def checked(servers: Json) -> dict[str, Json]:
    """Under the gateway's own keys. Raises GuardError."""
    found = config_from({"servers": servers}).servers
    return {name: server.model_dump(mode="json", exclude_defaults=True) for name, server in found.items()}
