"""The tool definitions that have been seen, and which of them the user has accepted."""

from __future__ import annotations

import sqlite3
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Literal

from mcp_guard.core import jsontext
from mcp_guard.core.guard.injection import signs_in_definition
from mcp_guard.core.model import GuardError, Json, Tool
from mcp_guard.state import open_database, transaction

FILE_NAME = "approvals.db"

Standing = Literal["first", "changed", "approved"]

_MIGRATIONS = [
    [
        """create table definitions (
            tool_ref blob not null,
            digest text not null,
            standing text not null,
            definition blob not null,
            since real not null,
            primary key (tool_ref, digest)
        )"""
    ]
]


@dataclass(frozen=True)
class Version:
    """One definition of one tool."""

    tool_ref: str
    definition: Json

    @classmethod
    def of(cls, tool: Tool) -> Version:
        return cls(tool.ref, tool.definition)

    @cached_property
    def digest(self) -> str:
        return sha256(jsontext.dumps(self.definition, sort_keys=True, ascii_only=True).encode()).hexdigest()

    @cached_property
    def signs(self) -> list[str]:
        """Of injection."""
        return sorted(signs_in_definition(jsontext.encode(self.definition)))

    @property
    def stored_ref(self) -> bytes:
        """As JSON, since a name may hold a lone surrogate."""
        return jsontext.encode(self.tool_ref)


@dataclass(frozen=True)
class Waiting:
    """A definition that waits for the user. `before` is the accepted one that it replaces, if any."""

    version: Version
    before: Json | None


class Approvals:
    """Shared by every process on a state folder. Its methods block, and raise GuardError."""

    def __init__(self, home: Path) -> None:
        self._path = home / FILE_NAME

    def observe(self, versions: Sequence[Version]) -> list[Standing]:
        """Remember the definitions. A tool's first is trusted, and any other is a change until it is approved."""
        with self._database() as database:
            known = [_settled_standing(database, version) for version in versions]
            if all(known):
                return [standing for standing in known if standing]
            with transaction(database):
                return [_record(database, version) for version in versions]

    def standing(self, version: Version) -> Standing | None:
        """Quick enough to ask at every call: it keeps its connection, and never waits for a writer."""
        with self._errors_explained():
            return _standings(self._reader, version).get(version.digest)

    def waiting(self) -> list[Waiting]:
        """The changes, and the first definitions with signs of injection that no approved one has replaced."""
        if not self._path.exists():
            return []
        with self._database() as database:
            rows = database.execute("select tool_ref, definition, standing from definitions order by since").fetchall()
        versions = [(Version(jsontext.loads(ref), jsontext.loads(text)), standing) for ref, text, standing in rows]
        accepted = {version.tool_ref: version for version, standing in versions if standing != "changed"}
        return [
            Waiting(version, accepted[version.tool_ref].definition if standing == "changed" else None)
            for version, standing in sorted(versions, key=lambda each: each[0].tool_ref)
            if standing == "changed"
            or (standing == "first" and accepted[version.tool_ref] is version and version.signs)
        ]

    def approve(self, version: Version) -> None:
        """Exactly this definition: one that the server has put in its place meanwhile still waits."""
        with self._database() as database:
            _write(database, version, "approved")

    @cached_property
    def _reader(self) -> sqlite3.Connection:
        database = open_database(self._path, _MIGRATIONS)
        weakref.finalize(self, database.close)
        return database

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with self._errors_explained(), closing(open_database(self._path, _MIGRATIONS)) as database:
            yield database

    @contextmanager
    def _errors_explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise GuardError(f"{self._path} cannot be used: {error}.") from None


def _standings(database: sqlite3.Connection, version: Version) -> dict[str, Standing]:
    """Of all the tool's known definitions, by digest."""
    return dict(database.execute("select digest, standing from definitions where tool_ref = ?", [version.stored_ref]))


def _settled_standing(database: sqlite3.Connection, version: Version) -> Standing | None:
    """None if there is something to write."""
    known = _standings(database, version)
    standing = known.pop(version.digest, None)
    return None if "changed" in known.values() else standing


def _record(database: sqlite3.Connection, version: Version) -> Standing:
    """Only the latest change waits. One that the server has withdrawn must not be approved along with it."""
    known = _standings(database, version)
    database.execute(
        "delete from definitions where tool_ref = ? and digest != ? and standing = 'changed'",
        [version.stored_ref, version.digest],
    )
    if version.digest in known:
        return known[version.digest]
    standing: Standing = "changed" if known else "first"
    _write(database, version, standing)
    return standing


def _write(database: sqlite3.Connection, version: Version, standing: Standing) -> None:
    row = [version.stored_ref, version.digest, standing, jsontext.encode(version.definition), time.time()]
    database.execute("insert or replace into definitions values (?, ?, ?, ?, ?)", row)
