import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from mcp_guard.config.model import Store
from mcp_guard.core.jsontext import Number
from mcp_guard.core.model import GuardError, Snapshot, text_result
from mcp_guard.storage.sqlite.snapshots import SqliteStore, check_store

KILLED_IN_THE_MIDDLE = """
import itertools, os, pathlib, sys
from mcp_guard.storage.sqlite import snapshots as store
keys, Key, store._MOVED_AT_ONCE = itertools.count(), store.Key, 20_000
store.Key = lambda ref: os.kill(os.getpid(), 9) if next(keys) == 23 else Key(ref)
store.SqliteStore(pathlib.Path(sys.argv[1]), store.Store()).delete_expired()
"""


def noise(ref, size=100_000):
    return Snapshot(ref, "a.b", text_result(os.urandom(size).hex()))


def database(state):
    return closing(sqlite3.connect(state / "snapshots.db"))


def test_a_snapshot_comes_back_exactly_and_is_compressed(state):
    snapshot = Snapshot("r1", "a.\ud83d", {"z": Number("1.10"), "a": ["\udc00\0" + "é" * 500_000, 2**70]})

    with closing(SqliteStore(state, Store())) as store:
        store.save(snapshot)

    assert SqliteStore(state, Store()).load("r1") == snapshot
    assert (state / "snapshots.db").stat().st_size < 100_000
    assert (state / "snapshots.db").stat().st_mode & 0o777 == 0o600
    assert SqliteStore(state, Store()).load("r2") is None


def write_format_1(state, count):
    """As the first release wrote it."""
    state.mkdir()
    with database(state) as old, old:
        old.executescript("""pragma auto_vacuum = incremental; pragma journal_mode = wal; pragma user_version = 1;
            create table snapshots (ref text not null unique, tool text, created real, size integer, body blob);
            create index snapshots_by_age on snapshots (created, size);
            create trigger no_update before update on snapshots begin select raise(abort, 'no'); end""")
        snapshots = [noise(f"r{number:025}", 3000) for number in range(count)]
        rows = [
            (each.ref, '"a.b"', time.time(), 9, zlib.compress(json.dumps(each.result).encode())) for each in snapshots
        ]
        old.executemany("insert into snapshots values (?, ?, ?, ?, ?)", rows)
    return snapshots, [row[-1][100:130] for row in rows]


def on_disk(state):
    return b"".join(path.read_bytes() for path in state.iterdir())


@pytest.mark.parametrize("killed", [False, True])
def test_format_1_is_encrypted_and_its_references_still_work(state, killed):
    snapshots, clear = write_format_1(state, 40)
    if killed:
        assert subprocess.run([sys.executable, "-c", KILLED_IN_THE_MIDDLE, state]).returncode == -signal.SIGKILL
    store = SqliteStore(state, Store())

    assert [store.load(each.ref) for each in snapshots] == snapshots
    stored = on_disk(state)
    assert not any(trace in stored for trace in [*clear, *(each.ref.encode() for each in snapshots)])


def test_the_file_holds_no_reference_name_or_text(state):
    store, snapshot = SqliteStore(state, Store()), Snapshot("r4711" * 5, "clinic.patients", text_result("allergy"))
    store.save(snapshot)

    traces = [snapshot.ref.encode(), b"clinic", zlib.compress(b'{"content":[{"type":"text","text":"allergy"}]}', 1)]
    assert not any(trace in on_disk(state) for trace in traces)


def test_an_expired_snapshot_leaves_the_disk_though_nothing_is_stored_and_no_other_goes(state):
    now = [0.0]
    brief, lasting = (SqliteStore(state, Store(ttl=ttl), lambda: now[0]) for ttl in ("1h", "7d"))
    lasting.save(noise("kept", 10))
    brief.save(noise("old", 2_000_000))
    now[0] = 3601

    brief.delete_expired()

    assert len(on_disk(state)) < 100_000 and brief.load("kept")


@pytest.mark.parametrize(
    "change", ["update snapshots set body = x'00'", "insert or replace into snapshots select * from snapshots"]
)
def test_the_database_itself_refuses_to_change_a_snapshot(state, change):
    SqliteStore(state, Store()).save(noise("r1"))

    with database(state) as outsider, pytest.raises(sqlite3.IntegrityError, match="cannot be changed"):
        assert outsider.execute("pragma journal_mode").fetchone() == ("wal",)
        outsider.execute(change)


def test_a_newer_format_is_left_alone(state):
    state.mkdir()
    with database(state) as newer:
        newer.execute("pragma user_version = 9")
    before = (state / "snapshots.db").read_bytes()

    with pytest.raises(GuardError, match=r"has format 9.*Upgrade mcp-guard"):
        SqliteStore(state, Store()).save(noise("r1"))

    assert (state / "snapshots.db").read_bytes() == before


def test_snapshots_expire_by_age_and_their_space_is_given_back(state):
    now = [0.0]
    store = SqliteStore(state, Store(ttl="1h"), lambda: now[0])
    store.save(noise("old", 2_000_000))
    assert store.load("old")
    now[0] = 3601

    assert store.load("old") is None
    store.save(noise("new", 10))
    assert (state / "snapshots.db").stat().st_size < 100_000


def test_the_oldest_go_first_when_the_store_is_full(state):
    store = SqliteStore(state, Store(max_size="400KB"))
    for number in range(6):
        store.save(noise(f"r{number}"))

    assert [bool(store.load(f"r{number}")) for number in range(6)] == [False] * 3 + [True] * 3
    with pytest.raises(GuardError, match=r"larger than store\.max_size"):
        store.save(noise("huge", 500_000))
    assert store.load("r5")


def test_several_writers_start_one_store_together(state):
    snapshots = [noise(f"r{number}", 1000) for number in range(40)]

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda snapshot: SqliteStore(state, Store()).save(snapshot), snapshots))

    assert [SqliteStore(state, Store()).load(each.ref) for each in snapshots] == snapshots


def test_a_store_whose_folder_was_wiped_starts_again_where_others_can_read_it(state):
    store, snapshot = SqliteStore(state, Store()), noise("r2")
    store.save(noise("r1"))
    shutil.rmtree(state)

    store.save(snapshot)

    assert SqliteStore(state, Store()).load("r2") == snapshot


def test_a_damaged_column_name_is_reported_as_damage(state):
    with closing(SqliteStore(state, Store())) as store:
        store.save(noise("r1", 10))
    file = state / "snapshots.db"
    file.write_bytes(file.read_bytes().replace(b"body blob", b"bony blob"))

    with closing(SqliteStore(state, Store())) as store, pytest.raises(GuardError, match="is damaged"):
        store.load("r1")


def test_a_damaged_store_is_reported_with_its_fix(state):
    check_store(state)
    (state / "snapshots.db").write_bytes(b"torn" * 3000)

    with pytest.raises(GuardError, match=r"is damaged.*Move it away"):
        check_store(state)
