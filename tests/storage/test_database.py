import sqlite3
from contextlib import closing

import pytest

from mcp_guard.storage.sqlite import database
from support.hosts import run

MIGRATIONS = [["create table notes (text)"]]


@pytest.mark.parametrize(("kind", "mode"), [("nfs4", "delete"), ("NTFS,rw,remote", "delete"), ("ext4", "wal")])
def test_a_database_on_a_network_leaves_wal_mode_and_doctor_says_so(kind, mode, state, tmp_path, monkeypatch):
    with closing(database.open_database(state / "old.db", MIGRATIONS)) as old:
        old.execute("insert into notes values ('kept')")
    database.is_on_a_network.cache_clear()
    mounts = [(tmp_path.anchor, "cifs"), (str(tmp_path), kind), (str(state / "below"), "cifs")]
    monkeypatch.setattr(database, "_mounts", lambda: mounts)

    for name, rows in (("old.db", [("kept",)]), ("new.db", [])):
        database.open_database(state / name, MIGRATIONS).close()
        with closing(sqlite3.connect(state / name)) as opened:
            assert opened.execute("pragma journal_mode").fetchone() == (mode,)
            assert opened.execute("select * from notes").fetchall() == rows
    assert ("MCP_GUARD_HOME" in run("doctor").stdout) == (mode == "delete")
