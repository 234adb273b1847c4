"""The schemas that were seen in tools' results. It is only a cache, so a failure loses nothing."""

from __future__ import annotations

import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, Tool
from mcp_guard.storage.database import Schema, database_for

_SCHEMA = Schema(
    "outputs", [["create table outputs (digest blob primary key, seen real not null, body blob not null)"]]
)
_KEPT_SECONDS = 90 * 86400


class OutputSchemas:
    """One for each user and definition of a tool. The methods block."""

    def __init__(self, home: Path, url: str | None) -> None:
        self._database = database_for(_SCHEMA, home, url)

    def get(self, user: str, tool: Tool) -> Json:
        with suppress(GuardError, ValueError):
            query = "select body from outputs where digest = :digest"
            for (body,) in self._database.execute(query, _key(user, tool)) if self._database.exists else ():
                return dict(jsontext.loads(body))
        return {}

    def put(self, user: str, tool: Tool, schema: Json) -> None:
        row = _key(user, tool) | {"now": time.time(), "body": jsontext.encode(schema)}
        with suppress(GuardError), self._database.connection(lock=user) as execute:
            execute(f"delete from outputs where digest = :digest or seen < :now - {_KEPT_SECONDS}", row)
            execute("insert into outputs values (:digest, :now, :body)", row)


def _key(user: str, tool: Tool) -> Json:
    return {"digest": sha256(jsontext.encode([user, tool.server, tool.definition])).digest()}
