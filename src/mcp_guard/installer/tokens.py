"""Moving the plain tokens of servers' entries into the vault."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mcp_guard.config.vault import NAME, Vault
from mcp_guard.core.model import GuardError, Json, as_object
from mcp_guard.guards.secrets import is_secret_name, mask
from mcp_guard.installer.names import numbered

_REFERENCE = re.compile(rf"(?<!\$)\$\{{secret:({NAME})\}}")
_VALUE = re.compile(r"((?:Bearer|Basic|Token) )?(?![/~.]|[A-Za-z]:\\)(.{8,1200})", re.DOTALL)
"""Not a path, and short enough for Windows' keychain."""


class Tokens:
    """The vault as a plan would leave it."""

    def __init__(self, vault: Vault) -> None:
        self._vault, self._planned = vault, dict[str, str]()

    def filled(self, value: Any) -> Any:
        """An entry with the values of its secrets, as far as they can be read."""
        if isinstance(value, dict):
            return {key: self.filled(item) for key, item in value.items()}
        return _REFERENCE.sub(lambda each: self._get(each[1]) or each[0], value) if isinstance(value, str) else value

    def take_from(self, entries: Json) -> dict[str, str]:
        """Put a `${secret:NAME}` in the place of each token. Returns what has to be stored."""
        taken = {}
        for stem, holder, key, found in _plain_tokens(entries):
            scheme, value = found.groups("")
            known = self._vault.places().keys() | self._planned.keys()
            name = next(name for name in numbered(stem) if name not in known or self._get(name) == value)
            holder[key] = f"{scheme}${{secret:{name}}}"
            if name not in known:
                taken[name] = self._planned[name] = value
        return taken

    def _get(self, name: str) -> str | None:
        with suppress(GuardError):
            return self._planned.get(name) or self._vault.get(name)
        return None


def plain_tokens(entries: Json) -> list[str]:
    """Their names as secrets."""
    return [stem for stem, *_ in _plain_tokens(entries)]


def _plain_tokens(entries: Json) -> Iterator[tuple[str, Json, str, re.Match[str]]]:
    for server, entry in entries.items():
        for holder in (as_object(entry.get(key)) for key in ("env", "headers")):
            for key, text in holder.items():
                found = _VALUE.fullmatch(text) if isinstance(text, str) and "${" not in text else None
                if found and (is_secret_name(key) or mask(text) != text):
                    yield re.sub(r"[^A-Za-z0-9_.-]|^[.-]", "_", f"{server}.{key}"), holder, key, found
