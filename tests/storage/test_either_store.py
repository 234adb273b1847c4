"""What holds of the stores in SQLite and in PostgreSQL alike."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_guard.config.model import Store
from mcp_guard.core.jsontext import Number
from mcp_guard.core.model import GuardError, Snapshot, text_result
from mcp_guard.storage.database import Schema, database_for
from mcp_guard.storage.snapshots import open_snapshots

COUNTER = Schema("counter", [["create table counter (n integer)"], ["insert into counter values (0)"]])


def noise(ref, owner="", size=100_000):
    return Snapshot(ref, "a.b", text_result(os.urandom(size).hex()), owner)


@pytest.fixture
def opened(state, store_url):
    return lambda clock=lambda: 0, **limits: open_snapshots(state, Store(url=store_url, **limits), clock)


def test_a_snapshot_comes_back_exactly_and_to_its_owner_alone(opened):
    snapshot = Snapshot("r1", "a.\ud83d", {"z": Number("1.10"), "a": ["\udc00\0", 2**70]}, "ann")
    opened().save(snapshot)
    store = opened()

    assert [store.load("r1", owner) for owner in ("ann", "bob", "", "ann")] == [snapshot, None, None, snapshot]


def test_a_snapshot_expires(opened):
    opened(ttl="1h").save(noise("r1"))
    later = opened(lambda: 3601)

    assert later.load("r1") is None and opened().load("r1")
    later.delete_expired()
    assert opened().load("r1") is None


def test_of_many_who_take_a_snapshot_one_gets_it(opened):
    opened().save(noise("r1"))

    with ThreadPoolExecutor(8) as threads:
        assert sum(map(bool, threads.map(lambda _: opened().take("r1"), range(8)))) == 1


def test_a_user_past_their_share_loses_their_own_oldest_and_nobody_elses(opened):
    opened(max_user_size="300KB").save(noise("first", "bob"))
    for number in range(4):
        opened(lambda number=number: number, max_user_size="300KB").save(noise(f"r{number}", "ann"))

    assert [bool(opened().load(f"r{number}", "ann")) for number in range(4)] == [False, False, True, True]
    assert opened().load("first", "bob")


def test_a_full_store_keeps_the_mark_of_a_scripts_write(opened):
    store = opened(max_size="300KB")
    store.save(Snapshot("write/1", "(script)", {}), ttl=600)
    for number in range(4):
        store.save(noise(f"r{number}"))
    store.delete_expired()

    assert store.load("write/1")
    assert sum(bool(store.load(f"r{number}")) for number in range(4)) == 2


def test_several_that_start_at_once_migrate_once_and_take_turns(state, store_url):
    def count(_):
        with database_for(COUNTER, state, store_url).connection(lock="") as execute:
            [(number,)] = execute("select n from counter", {})
            execute("update counter set n = :n", {"n": number + 1})

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(count, range(24)))

    assert database_for(COUNTER, state, store_url).execute("select n from counter") == [(24,)]
    with pytest.raises(GuardError, match="has format 2"):
        database_for(Schema("counter", COUNTER.migrations[:1]), state, store_url).execute("select 1")
