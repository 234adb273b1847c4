"""Immutable snapshots of whole results, each encrypted with a key that only its reference and its owner give."""

from __future__ import annotations

import secrets
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

from mcp_guard.config.model import Store
from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, Snapshot
from mcp_guard.storage.database import StoreError, require_postgres

TINY = 100
"""A full store drops rows of fewer bytes last. They free nothing, and may mark a script's write as done."""
_NONCE_BYTES = 12


class Key:
    """Derived from a random reference of at least 80 bits. `digest` names the row, and gives no key back."""

    def __init__(self, ref: str, owner: str = "") -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        from cryptography.hazmat.primitives.hashes import SHA256
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF

        purpose = b"mcp-guard snapshot of " + owner.encode(errors="backslashreplace")
        derived = HKDF(SHA256(), 64, salt=None, info=purpose).derive(ref.encode(errors="replace"))
        self.digest, self._cipher = derived[:32], AESGCM(derived[32:])

    def encrypt(self, plain: bytes) -> bytes:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, None)

    def decrypt(self, body: bytes) -> bytes:
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(body[:_NONCE_BYTES], body[_NONCE_BYTES:], None)
        except (InvalidTag, TypeError, ValueError):
            raise StoreError("it is damaged") from None


def pack(result: Json) -> bytes:
    return zlib.compress(jsontext.encode(result), level=1)


def body_of(key: Key, tool: bytes, packed: bytes) -> bytes:
    """`tool` is the tool's reference as JSON."""
    return key.encrypt(b"%b\n%b" % (tool, packed))


class SnapshotStore(ABC):
    """Its methods block, may be called from any thread, and raise GuardError. A subclass keeps the encrypted rows."""

    def __init__(self, limits: Store, clock: Callable[[], float] = time.time) -> None:
        self.limits, self._clock = limits, clock
        self._last_read: Snapshot | None = None

    def save(self, snapshot: Snapshot, ttl: float | None = None, packed: bytes | None = None) -> None:
        """Returns only once it would survive the death of this process. `packed` is its result, if `pack` has run."""
        key, tool = Key(snapshot.ref, snapshot.owner), jsontext.dumps(snapshot.tool_ref, ascii_only=True).encode()
        body = body_of(key, tool, packed or pack(snapshot.result))
        if len(body) > self.share_of(snapshot.owner):
            raise StoreError("the result is larger than store.max_size, or than a user's share of it")
        self._insert(key.digest, snapshot.owner, self._clock() + (ttl or self.limits.ttl), body)

    def load(self, ref: str, owner: str = "") -> Snapshot | None:
        """None if the reference is unknown, has expired, or is somebody else's."""
        key, last = Key(ref, owner), self._last_read
        # Pages are read one after another, and each would otherwise unpack the whole result again.
        if last and (last.ref, last.owner) == (ref, owner):
            return last if self._exists(key.digest) else None
        snapshot = _unpacked(ref, owner, key, self._select(key.digest))
        self._last_read = snapshot or last
        return snapshot

    def take(self, ref: str, owner: str = "") -> Snapshot | None:
        """Load and delete it at once, so that of two who try only one gets it."""
        key = Key(ref, owner)
        return _unpacked(ref, owner, key, self._delete(key.digest))

    def share_of(self, owner: str) -> int:
        """The most bytes that one user's snapshots may take."""
        return min(self.limits.max_size, self.limits.max_user_size) if owner else self.limits.max_size

    @abstractmethod
    def delete_expired(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _insert(self, digest: bytes, owner: str, expires: float, body: bytes) -> None:
        """Also make room for it, by deleting those that would expire first."""

    @abstractmethod
    def _select(self, digest: bytes) -> bytes | None:
        """The body, unless it has expired."""

    @abstractmethod
    def _exists(self, digest: bytes) -> bool: ...

    @abstractmethod
    def _delete(self, digest: bytes) -> bytes | None:
        """The body that was deleted, unless it had expired."""


def open_snapshots(home: Path, limits: Store, clock: Callable[[], float] = time.time) -> SnapshotStore:
    if limits.url:
        require_postgres()
        from mcp_guard.storage.postgres.snapshots import PostgresStore

        return PostgresStore(limits.url, limits, clock)
    from mcp_guard.storage.sqlite.snapshots import SqliteStore

    return SqliteStore(home, limits, clock)


def _unpacked(ref: str, owner: str, key: Key, body: bytes | None) -> Snapshot | None:
    if body is None:
        return None
    tool, _, packed = key.decrypt(body).partition(b"\n")
    try:
        return Snapshot(ref, jsontext.loads(tool), jsontext.loads(zlib.decompress(packed)), owner)
    except (ValueError, zlib.error):  # it was damaged before it was encrypted
        raise StoreError("it is damaged") from None
