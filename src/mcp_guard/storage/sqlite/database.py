"""The versioned SQLite files that several gateways share."""

from __future__ import annotations

import os
import re
import sqlite3
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from mcp_guard.config.state import private_folder
from mcp_guard.core.model import GuardError

LOCK_WAIT_SECONDS = 5.0

_NETWORK_KINDS = re.compile(r"\b(?:nfs\d?|cifs|smb\w*|afpfs|afs|9p|ceph|glusterfs|lustre|sshfs|davfs|webdav|remote)\b")


class NewerFormatError(GuardError):
    def __init__(self, path: Path, found: int, known: int) -> None:
        super().__init__(
            f"{path} has format {found}, and this mcp-guard knows only up to {known}. "
            "The file was left alone. Upgrade mcp-guard to use it."
        )


def open_database(path: Path, migrations: Sequence[Sequence[str]], *, patient: bool = True) -> sqlite3.Connection:
    """Open a database in autocommit, at mode 0600, and bring it up to date.

    Each migration is a list of statements, and the file's format version is the number that it has had. The
    connection may move between threads, but only one may use it at a time. If not `patient`, it waits for no lock.

    Raises OSError, sqlite3.Error or NewerFormatError.
    """
    private_folder(path.parent)
    if not path.exists():  # closing any handle on a file drops the locks that this process holds on it
        _create(path)
    wait = LOCK_WAIT_SECONDS if patient else 0
    connection = sqlite3.connect(path, timeout=wait, isolation_level=None, check_same_thread=False)
    try:
        is_local = not is_on_a_network(path.parent)
        if format_version(connection, path, len(migrations)) < len(migrations):
            connection.execute("pragma auto_vacuum = incremental")
            if is_local:
                _switch_to_wal(connection)
            _migrate(connection, path, migrations)
        if is_local:
            # In WAL mode this survives the death of the process, and spares each commit a wait for the disk.
            connection.execute("pragma synchronous = normal")
        else:
            with suppress(sqlite3.OperationalError):  # a file in WAL mode stays so while another process has it open
                connection.execute("pragma journal_mode = delete")
    except UnicodeDecodeError:  # SQLite's message quotes the damage
        connection.close()
        damage = sqlite3.DatabaseError("malformed database schema")
        damage.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
        raise damage from None
    except BaseException:
        connection.close()
        raise
    return connection


@lru_cache
def is_on_a_network(folder: Path) -> bool:
    """WAL mode needs memory that all processes share, which those on other machines cannot."""
    folder = folder.resolve()
    try:
        mounts = [(Path(place), kind) for place, kind in _mounts() if folder.is_relative_to(place)]
    except OSError:
        return False
    innermost = max(reversed(mounts), key=lambda mount: len(mount[0].parts), default=None)
    return folder.drive.startswith("\\\\") or bool(innermost and _NETWORK_KINDS.search(innermost[1]))


def _mounts() -> list[tuple[str, str]]:
    """Each mount point, with its kind of file system."""
    if sys.platform == "linux":  # where a gateway is spared the library's memory
        lines = map(str.split, Path("/proc/self/mounts").read_text(errors="replace").splitlines())
        return [(place.replace("\\040", " "), kind) for _, place, kind, *_ in lines]
    import psutil

    return [(each.mountpoint, f"{each.fstype},{each.opts}") for each in psutil.disk_partitions(all=True)]


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """Takes the write lock first: a reader that turns writer fails at once instead of waiting its turn."""
    connection.execute("begin immediate")
    with connection:
        yield


def format_version(connection: sqlite3.Connection, path: Path, known: int) -> int:
    found: int = connection.execute("pragma user_version").fetchone()[0]
    if found > known:
        raise NewerFormatError(path, found, known)
    return found


def _create(path: Path) -> None:
    """A file that was removed leaves its log behind. While another gateway holds that, a new file would take it on."""
    with ExitStack() as stack:
        if sys.platform != "win32":  # where a file in use cannot be removed
            import fcntl

            folder = os.open(path.parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            with suppress(OSError):  # not every file system can lock a folder
                fcntl.flock(folder, fcntl.LOCK_EX)
                for suffix in () if path.exists() else ("-wal", "-shm", "-journal"):
                    path.with_name(path.name + suffix).unlink(missing_ok=True)
        if not path.exists():
            path.touch(mode=0o600)


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for the lock here, and two gateways that start together both try."""
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("pragma journal_mode = wal")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _migrate(connection: sqlite3.Connection, path: Path, migrations: Sequence[Sequence[str]]) -> None:
    with transaction(connection):
        for migration in migrations[format_version(connection, path, len(migrations)) :]:
            for statement in migration:
                connection.execute(statement)
        connection.execute(f"pragma user_version = {len(migrations)}")
