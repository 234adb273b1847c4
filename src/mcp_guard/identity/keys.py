"""Named keys: making one, and knowing whose one is."""

from __future__ import annotations

import asyncio
import math
import re
import secrets
import time
from hashlib import sha256

from mcp_guard.core.model import GuardError, User
from mcp_guard.storage.keys import KeyStore

PREFIX = "mcpg_"

_NAME = re.compile(r"[\w.@+|:-]{1,200}")
_TRUSTED_SECONDS = 60.0
"""While the store is down, the keys that were last read from it work for this long."""


def new_key(store: KeyStore, user: User) -> str:
    if not _NAME.fullmatch(user.name):
        raise GuardError("A key's name may hold letters, digits and . @ + | : _ - only.")
    key = PREFIX + secrets.token_urlsafe(32)
    if not store.add(user, _digest(key)):
        raise GuardError(
            f"{user.name} has a key already. `mcp-guard keys revoke {user.name}` makes room for a new one."
        )
    return key


class Keys:
    """All keys, held in memory, so that a request needs no query."""

    def __init__(self, store: KeyStore) -> None:
        self._store = store
        self._users: dict[bytes, User] = {}
        self._revision: object = None
        self._read_at = -math.inf
        self._reading = asyncio.Lock()

    def __bool__(self) -> bool:
        return bool(self._users)

    def known(self, key: str) -> User | None:
        return self._users.get(_digest(key)) if time.monotonic() < self._read_at + _TRUSTED_SECONDS else None

    async def user_of(self, key: str) -> User | None:
        """A key that is not known may have been added just now. Raises GuardError if the store cannot tell."""
        if user := self.known(key):
            return user
        await self.refresh()
        return self.known(key)

    async def refresh(self) -> None:
        """Callers who wait together share one reading. Raises GuardError."""
        asked = time.monotonic()
        async with self._reading:
            if self._read_at < asked:
                began = time.monotonic()
                await asyncio.to_thread(self._read)
                self._read_at = began

    def _read(self) -> None:
        if (revision := self._store.revision()) != self._revision:
            self._users = {digest: record.user for digest, record in self._store.all().items()}
            self._revision = revision


def _digest(key: str) -> bytes:
    return sha256(key.encode()).digest()
