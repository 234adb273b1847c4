"""The OAuth tokens of a team's users, encrypted under the gateway's secret. It is a store for the SDK."""

from __future__ import annotations

import asyncio
import math
import time
from pathlib import Path

from mcp_guard.storage.database import Execute, Schema, database_for
from mcp_guard.storage.snapshots import Key

_SCHEMA = Schema(
    "logins", [["create table logins (digest blob primary key, expires real not null, body blob not null)"]]
)


class LoginStore:
    def __init__(self, home: Path, url: str | None, secret: str) -> None:
        self._database, self._secret = database_for(_SCHEMA, home, url), secret

    async def get(self, name: object, /) -> str | None:
        return await asyncio.to_thread(self._get, self._database.execute, self._key(name))

    async def compare_and_set(self, name: object, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        return await asyncio.to_thread(self._compare_and_set, self._key(name), expected, value, ttl)

    def _key(self, name: object) -> Key:
        return Key(self._secret, f"login {name}")

    def _get(self, execute: Execute, key: Key) -> str | None:
        rows = execute(
            "select body from logins where digest = :digest and expires > :now",
            {"digest": key.digest, "now": time.time()},
        )
        return next((key.decrypt(body).decode() for (body,) in rows), None)

    def _compare_and_set(self, key: Key, expected: str | None, value: str | None, ttl: int | None) -> bool:
        with self._database.connection(lock=key.digest.hex()) as execute:
            if self._get(execute, key) != expected:
                return False
            row = {"digest": key.digest, "now": time.time(), "expires": time.time() + ttl if ttl else math.inf}
            execute("delete from logins where digest = :digest or expires <= :now", row)
            if value is not None:
                execute(
                    "insert into logins values (:digest, :expires, :body)", row | {"body": key.encrypt(value.encode())}
                )
            return True
