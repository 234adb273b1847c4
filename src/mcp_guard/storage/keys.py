"""The keys of a team's users. Only their hashes are stored."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import NamedTuple

from mcp_guard.core.model import User
from mcp_guard.storage.database import Schema, database_for

_SCHEMA = Schema(
    "keys",
    [
        [
            """create table keys (
                name text primary key, digest blob not null unique, member_of text not null, created real not null
            )"""
        ]
    ],
)


class KeyRecord(NamedTuple):
    user: User
    created: float


class KeyStore:
    """Its methods block, and raise GuardError."""

    def __init__(self, home: Path, url: str | None) -> None:
        self._database = database_for(_SCHEMA, home, url)

    def add(self, user: User, digest: bytes) -> bool:
        """False if the name has a key already."""
        row = {"name": user.name, "digest": digest, "groups": json.dumps(user.groups), "now": time.time()}
        insert = "insert into keys values (:name, :digest, :groups, :now) on conflict do nothing returning name"
        return bool(self._database.execute(insert, row))

    def remove(self, name: str) -> bool:
        return bool(self._database.execute("delete from keys where name = :name returning name", {"name": name}))

    def all(self) -> dict[bytes, KeyRecord]:
        query = "select digest, name, member_of, created from keys order by name"
        rows = self._database.execute(query) if self._database.exists else []
        return {
            digest: KeyRecord(User(name, tuple(json.loads(groups))), created) for digest, name, groups, created in rows
        }

    def revision(self) -> object:
        """Changes whenever a key is added or removed."""
        return self._database.exists and self._database.execute("select count(*), max(created), min(created) from keys")
