"""The snapshots in PostgreSQL."""

from __future__ import annotations

import time
from collections.abc import Callable

from mcp_guard.config.model import Store
from mcp_guard.storage.database import Schema
from mcp_guard.storage.postgres.database import PostgresDatabase
from mcp_guard.storage.snapshots import TINY, SnapshotStore

_SCHEMA = Schema(
    "snapshots",
    [
        [
            """create table snapshots (
                digest blob primary key, owner text not null, expires real not null, size integer not null,
                body blob not null)""",
            "alter table snapshots alter body set storage external",  # it is encrypted, and would not compress
            "create index on snapshots (expires) include (size)",
            "create index on snapshots (owner, expires) include (size)",
            """create function refuse_change() returns trigger language plpgsql
                as 'begin raise exception ''a snapshot cannot be changed''; end'""",
            "create trigger no_update before update on snapshots for each row execute function refuse_change()",
        ]
    ],
)
_ALIVE = "from snapshots where digest = :digest and expires > :now"
_TRIM = f"""delete from snapshots where digest in (
    select digest from (
        select digest, sum(size) over (order by size < {TINY} desc, expires desc) as total
        from snapshots where {{whose}}
    ) as running where total > :most)"""


class PostgresStore(SnapshotStore):
    """A user's share is kept at each write, and the total at each sweep, so that users do not wait for each other."""

    def __init__(self, url: str, limits: Store, clock: Callable[[], float] = time.time) -> None:
        super().__init__(limits, clock)
        self._database = PostgresDatabase(_SCHEMA, url)

    def delete_expired(self) -> None:
        with self._database.connection(lock="") as execute:
            execute("delete from snapshots where expires <= :now", {"now": self._clock()})
            execute(_TRIM.format(whose="true"), {"most": self.limits.max_size})

    def close(self) -> None:
        pass

    def _insert(self, digest: bytes, owner: str, expires: float, body: bytes) -> None:
        row = {"digest": digest, "owner": owner, "expires": expires, "size": len(body), "body": body}
        with self._database.connection(lock=f"of {owner}") as execute:
            execute(_TRIM.format(whose="owner = :owner"), {"owner": owner, "most": self.share_of(owner) - len(body)})
            execute("insert into snapshots values (:digest, :owner, :expires, :size, :body)", row)

    def _select(self, digest: bytes) -> bytes | None:
        return self._first(f"select body {_ALIVE}", digest)

    def _exists(self, digest: bytes) -> bool:
        return bool(self._first(f"select digest {_ALIVE}", digest))

    def _delete(self, digest: bytes) -> bytes | None:
        return self._first(
            "delete from snapshots where digest = :digest returning case when expires > :now then body end", digest
        )

    def _first(self, statement: str, digest: bytes) -> bytes | None:
        return next(
            (value for (value,) in self._database.execute(statement, {"digest": digest, "now": self._clock()})), None
        )
