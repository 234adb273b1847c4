"""The tool definitions that have been seen, and which of them the user has accepted.

Each configuration file has its own record, since two of them may give one name to different servers.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

from mcp_guard.config.model import Config
from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, Tool
from mcp_guard.guards.injection import signs_in_definition
from mcp_guard.storage.database import Execute, Schema, database_for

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
    [
        """create table allowed_tools (
            tool blob not null, server_entry text not null, owner text not null, primary key (tool, server_entry, owner)
        )"""
    ],
]
_SCHEMA = Schema("approvals", _MIGRATIONS)
_COPY = """insert into definitions
    select tool, :config_file, digest, server_entry, standing, definition, since from definitions"""
_SAME_ENTRY = "coalesce(server_entry, '') = coalesce(:server_entry, '')"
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
    """Shared by every process on a state folder, or on one database. Its methods block, and raise GuardError."""

    def __init__(self, home: Path, url: str | None = None) -> None:
        self._database = database_for(_SCHEMA, home, url)

    def observe(self, versions: Sequence[Version]) -> list[Standing]:
        """Remember the definitions. A tool's first is trusted, and any other is a change until it is approved."""
        with self._database.connection() as execute:
            known = [_settled_standing(execute, version) for version in versions]
        if all(known):
            return [standing for standing in known if standing]
        with self._database.connection(lock="") as execute:
            return [_record(execute, version) for version in versions]

    def standing(self, version: Version) -> Standing | None:
        """Quick enough to ask at every call: it never waits for a writer."""
        with self._database.connection() as execute:
            return _standing(execute, version)

    def waiting(self) -> list[Waiting]:
        """The changes, and the first definitions with signs of injection that no approved one has replaced."""
        rows = self._rows(
            """select tool, definition, config_file, server_entry, standing from definitions
            order by config_file, tool, standing = 'changed', since"""
        )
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
        with self._database.connection() as execute:
            _write(execute, version, "approved")

    def allow(self, version: Version, user: str = "") -> None:
        """Let a destructive tool run unasked, under any configuration with the same entry for its server."""
        insert = "insert into allowed_tools values (:tool, coalesce(:server_entry, ''), :user) on conflict do nothing"
        self._database.execute(insert, version.columns | {"user": user})

    def is_allowed(self, version: Version, user: str = "") -> bool:
        query = f"select 1 from allowed_tools where tool = :tool and owner = :user and {_SAME_ENTRY}"
        return bool(self._database.execute(query, version.columns | {"user": user}))

    def allowed(self) -> list[tuple[str, str]]:
        """The server and name of each tool that may always run, for any user."""
        rows = self._rows("select distinct tool from allowed_tools order by tool")
        return [(server, name) for server, name in (jsontext.loads(tool) for (tool,) in rows)]

    def revoke(self, server: str, name: str) -> None:
        self._database.execute(
            "delete from allowed_tools where tool = :tool", {"tool": jsontext.encode([server, name])}
        )

    def carry_over(self, file: Path, merged: Config) -> None:
        """When a file becomes one host's part of another, what waited for approval there goes on waiting."""
        if not self._database.exists:
            return
        old = {"old": jsontext.encode(str(file.resolve()))}
        with self._database.connection(lock="") as execute:
            for (tool,) in execute("select distinct tool from definitions where config_file = :old", old):
                execute(
                    f"""{_COPY} where tool = :tool and config_file = :old
                    and not exists (select 1 from definitions where {_OF_THIS_TOOL})""",
                    old | {"tool": tool, "config_file": jsontext.encode(_record_name(merged, jsontext.loads(tool)[0]))},
                )
            execute("delete from definitions where config_file = :old", old)

    def _rows(self, query: str) -> list[tuple[Any, ...]]:
        return self._database.execute(query) if self._database.exists else []


def config_file_of(config: Config) -> str:
    """All configurations that have no file share one record."""
    return str(config.path.resolve()) if config.path else ""


def _record_name(config: Config, server: str) -> str:
    """A server that stands in one host's part may have the name of another."""
    host = config.origin.host
    return config_file_of(config) + (f"#{host}" if host and server in config.hosts[host].servers else "")


def _digest(value: Json) -> str:
    return sha256(jsontext.dumps(value, sort_keys=True, ascii_only=True).encode()).hexdigest()


def _standing(execute: Execute, version: Version) -> Standing | None:
    query = f"select standing from definitions where {_OF_THIS_TOOL} and digest = :digest"
    return next((standing for (standing,) in execute(query, version.columns)), None)


def _has_rows(execute: Execute, version: Version, condition: str = "true") -> bool:
    query = f"select 1 from definitions where {_OF_THIS_TOOL} and ({condition})"
    return bool(execute(query, version.columns))


def _settled_standing(execute: Execute, version: Version) -> Standing | None:
    """None if there is something to write."""
    is_stale = _has_rows(execute, version, f"{_WITHDRAWN} or not ({_SAME_ENTRY})")
    return None if is_stale else _standing(execute, version)


def _record(execute: Execute, version: Version) -> Standing:
    """Only the latest change waits. One that the server has withdrawn must not be approved along with it."""
    if not _has_rows(execute, version):
        _inherit(execute, version)
    execute(f"delete from definitions where {_OF_THIS_TOOL} and {_WITHDRAWN}", version.columns)
    execute(f"update definitions set server_entry = :server_entry where {_OF_THIS_TOOL}", version.columns)
    if known := _standing(execute, version):
        return known
    standing: Standing = "changed" if _has_rows(execute, version) else "first"
    _write(execute, version, standing)
    return standing


def _inherit(execute: Execute, version: Version) -> None:
    """Takes over what other files accepted of the same server, so that to move or copy a file trusts nothing anew."""
    execute(
        f"""{_COPY} where tool = :tool and server_entry = :server_entry and standing != 'changed'
        order by since desc on conflict do nothing""",
        version.columns,
    )


def _write(execute: Execute, version: Version, standing: Standing) -> None:
    execute(
        """insert into definitions values (:tool, :config_file, :digest, :server_entry, :standing, :text, :now)
        on conflict (tool, config_file, digest) do update
        set server_entry = :server_entry, standing = :standing, since = :now""",
        version.columns | {"standing": standing, "text": jsontext.encode(version.tool.definition), "now": time.time()},
    )
