"""Where OAuth tokens are kept: in the SDK's file, encrypted with a key from the system's keychain if there is one."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path

import anyio
from cryptography.fernet import Fernet, InvalidToken
from mcp.client.oauth import FileOAuthStore, OAuthStore, StoreKey

from mcp_guard.config.state import edit_lock
from mcp_guard.config.vault import KeychainError, Vault, has_keychain
from mcp_guard.upstreams.spec import LOGINS_FOLDER

_KEY = "key of the logins"
"""With its spaces, no `${secret:NAME}` can refer to it."""
_ENCRYPTED = "fernet:"


def oauth_store(home: Path) -> OAuthStore:
    return _Encrypting(FileOAuthStore(home / LOGINS_FOLDER, encryption_key=None), home)


def protect_logins(home: Path) -> None:
    """Make the key, unless it exists or there is no keychain to hold it."""
    with edit_lock(home):
        if has_keychain() and Vault(home).get(_KEY) is None:
            Vault(home).set(_KEY, Fernet.generate_key().decode())


class _Encrypting:
    """The SDK's own encryption would ignore the tokens from before there was a key. Here they open as they are, and
    are encrypted when they are next written."""

    def __init__(self, plain: OAuthStore, home: Path) -> None:
        self._plain, self._home = plain, home

    async def get(self, key: StoreKey, /) -> str | None:
        return await self._decrypted(await self._plain.get(key))

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        stored = await self._plain.get(key)
        if await self._decrypted(stored) != expected:
            return False
        if value is not None and (cipher := await self._cipher()):
            value = _ENCRYPTED + cipher.encrypt(value.encode()).decode()
        return await self._plain.compare_and_set(key, stored, value, ttl)

    async def _decrypted(self, stored: str | None) -> str | None:
        """A value whose key is gone counts as none, so that a new login replaces it."""
        if stored is None or not stored.startswith(_ENCRYPTED):
            return stored
        cipher = await self._cipher()
        try:
            return cipher.decrypt(stored.removeprefix(_ENCRYPTED)).decode() if cipher else None
        except InvalidToken:
            return None

    async def _cipher(self) -> Fernet | None:
        def read() -> Fernet | None:
            return _cipher(self._home, version) if (version := Vault(self._home).version(_KEY)) else None

        return await anyio.to_thread.run_sync(read, abandon_on_cancel=True)


@lru_cache(maxsize=4)
def _cipher(home: Path, _version: str) -> Fernet:
    if (key := Vault(home).get(_KEY)) is None:
        raise KeychainError(
            "the system's keychain no longer has the key of the logins. `mcp-guard login` makes another"
        )
    return Fernet(key)
