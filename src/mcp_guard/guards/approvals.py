"""The tool definitions that have been seen, and which of them the user has accepted.

Each configuration file has its own record, since two of them may give one name to different servers.
"""

from __future__ import annotations

import sqlite3
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Literal

from mcp_guard.config.model import Config
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, Tool
from mcp_guard.guards.injection import signs_in_definition
from mcp_guard.storage.sqlite.database import open_database, transaction

FILE_NAME = "approvals.db"

Standing = Literal["first", "changed", "approved"]

_MIGRATIONS = [
    [
        """create table definitions (
            tool blob not null,
            config_file blob not null,
            digest text not null,
            server_entry text,
            standing text not null,
            definition blob not null,
            since real not null,
            primary key (tool, config_file, digest)
        )"""
    ],
    ["create table allowed_tools (tool blob not null, server_entry text not null, primary key (tool, server_entry))"],
]
_OF_THIS_TOOL = "tool = :tool and config_file = :config_file"
_WITHDRAWN = "standing = 'changed' and digest != :digest"


@dataclass(frozen=True)
class Version:
    """One definition of one tool, under one configuration."""

    tool: Tool
    config_file: str
    server_entry: str | None
    """A hash of the server's entry there. A wrapped server has none."""

    @classmethod
    def of_each(cls, tools: Sequence[Tool], config: Config) -> list[Version]:
        named = {tool.server for tool in tools} & config.servers.keys()
        entries = {name: _digest(config.servers[name].model_dump(exclude_unset=True)) for name in named}
        files = {name: _record_name(config, name) for name in {tool.server for tool in tools}}
        return [cls(tool, files[tool.server], entries.get(tool.server)) for tool in tools]

    @cached_property
    def signs(self) -> list[str]:
        """Of injection."""
        return sorted(signs_in_definition(jsontext.encode(self.tool.definition)))

    @cached_property
    def columns(self) -> Json:
        """Names are stored as JSON, since they may hold lone surrogates."""
        return {
            "tool": jsontext.encode([self.tool.server, self.tool.name]),
            "config_file": jsontext.encode(self.config_file),
            "digest": _digest(self.tool.definition),
            "server_entry": self.server_entry,
        }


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
            return _standing(self._reader, version)

    def waiting(self) -> list[Waiting]:
        """The changes, and the first definitions with signs of injection that no approved one has replaced."""
        if not self._path.exists():
            return []
        with self._database() as database:
            rows = database.execute(
                """select tool, definition, config_file, server_entry, standing from definitions
                order by config_file, tool, standing = 'changed', since"""
            ).fetchall()
        waiting = []
        for _, tool_rows in groupby(rows, key=itemgetter(0, 2)):
            *earlier, (*stored, server_entry, standing) = tool_rows
            (server, _), definition, config_file = map(jsontext.loads, stored)
            version = Version(Tool(server, definition), config_file, server_entry)
            if standing == "changed":
                waiting.append(Waiting(version, jsontext.loads(earlier[-1][1])))
            elif standing == "first" and version.signs:
                waiting.append(Waiting(version, None))
        return waiting

    def approve(self, version: Version) -> None:
        """Exactly this definition: one that the server has put in its place meanwhile still waits."""
        with self._database() as database:
            _write(database, version, "approved")

    def allow(self, version: Version) -> None:
        """Let a destructive tool run unasked, under any configuration with the same entry for its server."""
        with self._database() as database:
            database.execute("replace into allowed_tools values (:tool, coalesce(:server_entry, ''))", version.columns)

    def is_allowed(self, version: Version) -> bool:
        query = "select 1 from allowed_tools where tool = :tool and server_entry = coalesce(:server_entry, '')"
        with self._errors_explained():
            return bool(self._reader.execute(query, version.columns).fetchall())

    def allowed(self) -> list[tuple[str, str]]:
        """The server and name of each tool that may always run."""
        if not self._path.exists():
            return []
        with self._database() as database:
            rows = database.execute("select distinct tool from allowed_tools order by tool").fetchall()
        return [(server, name) for server, name in (jsontext.loads(tool) for (tool,) in rows)]

    def revoke(self, server: str, name: str) -> None:
        with self._database() as database:
            database.execute("delete from allowed_tools where tool = ?", [jsontext.encode([server, name])])

    def carry_over(self, file: Path, merged: Config) -> None:
        """When a file becomes one host's part of another, what waited for approval there goes on waiting."""
        if not self._path.exists():
            return
        with self._database() as database, transaction(database):
            old = jsontext.encode(str(file.resolve()))
            for (tool,) in database.execute(
                "select distinct tool from definitions where config_file = ?", [old]
            ).fetchall():
                database.execute(
                    f"""insert into definitions
                    select tool, :config_file, digest, server_entry, standing, definition, since from definitions
                    where tool = :tool and config_file = :old
                    and not exists (select 1 from definitions where {_OF_THIS_TOOL})""",
                    {
                        "tool": tool,
                        "old": old,
                        "config_file": jsontext.encode(_record_name(merged, jsontext.loads(tool)[0])),
                    },
                )
            database.execute("delete from definitions where config_file = ?", [old])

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


def config_file_of(config: Config) -> str:
    """All configurations that have no file share one record."""
    return str(config.path.resolve()) if config.path else ""


def _record_name(config: Config, server: str) -> str:
    """A server that stands in one host's part may have the name of another."""
    host = config.origin.host
    return config_file_of(config) + (f"#{host}" if host and server in config.hosts[host].servers else "")


def _digest(value: Json) -> str:
    return sha256(jsontext.dumps(value, sort_keys=True, ascii_only=True).encode()).hexdigest()


def _standing(database: sqlite3.Connection, version: Version) -> Standing | None:
    query = f"select standing from definitions where {_OF_THIS_TOOL} and digest = :digest"
    return next((standing for (standing,) in database.execute(query, version.columns)), None)


def _has_rows(database: sqlite3.Connection, version: Version, condition: str = "true") -> bool:
    query = f"select 1 from definitions where {_OF_THIS_TOOL} and ({condition})"
    return bool(database.execute(query, version.columns).fetchall())


def _settled_standing(database: sqlite3.Connection, version: Version) -> Standing | None:
    """None if there is something to write."""
    is_stale = _has_rows(database, version, f"{_WITHDRAWN} or server_entry is not :server_entry")
    return None if is_stale else _standing(database, version)


def _record(database: sqlite3.Connection, version: Version) -> Standing:
    """Only the latest change waits. One that the server has withdrawn must not be approved along with it."""
    if not _has_rows(database, version):
        _inherit(database, version)
    database.execute(f"delete from definitions where {_OF_THIS_TOOL} and {_WITHDRAWN}", version.columns)
    database.execute(f"update definitions set server_entry = :server_entry where {_OF_THIS_TOOL}", version.columns)
    if known := _standing(database, version):
        return known
    standing: Standing = "changed" if _has_rows(database, version) else "first"
    _write(database, version, standing)
    return standing


def _inherit(database: sqlite3.Connection, version: Version) -> None:
    """Takes over what other files accepted of the same server, so that to move or copy a file trusts nothing anew."""
    database.execute(
        """insert or replace into definitions
        select tool, :config_file, digest, server_entry, standing, definition, since from definitions
        where tool = :tool and server_entry = :server_entry and standing != 'changed' order by since""",
        version.columns,
    )


def _write(database: sqlite3.Connection, version: Version, standing: Standing) -> None:
    database.execute(
        "replace into definitions values (:tool, :config_file, :digest, :server_entry, :standing, :text, :now)",
        version.columns | {"standing": standing, "text": jsontext.encode(version.tool.definition), "now": time.time()},
    )
