"""Whatever happens to the state folder, a reply is the whole result, or a view whose reference recovers it."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from random import Random

import pytest

from faults.scale import MARKS, MEGABYTE, scaled
from mcp_guard.config.model import Store
from mcp_guard.core.model import GuardError, Snapshot
from mcp_guard.storage.sqlite.snapshots import SqliteStore, check_store
from support import MCP_GUARD
from support.host import eventually, ref_of, text_of
from support.upstream import text

pytestmark = MARKS

# Root may write anywhere, unless it gives that right up.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override,-fowner"] if getattr(os, "getuid", str)() == 0 else []
MOUNT_AND_RUN = 'mount -t tmpfs -o size=2m,mode=700 none "$0" && exec "$@"'
WRITER = """
import itertools, sys
from pathlib import Path
from random import Random
from mcp_guard.config.model import Store
from mcp_guard.core.model import Snapshot
from mcp_guard.storage.sqlite.snapshots import SqliteStore
store = SqliteStore(Path(sys.argv[1]), Store(max_size="20MB"))
for number in itertools.count():
    ref = f"{sys.argv[2]}-{number}"
    store.save(Snapshot(ref, "a.b", {"noise": Random(ref).randbytes(100_000).hex()}))
    print(ref, flush=True)
"""


@pytest.fixture(autouse=True)
def depot(rig):
    rig.server("depot")
    rig.configure()


def noise(seed, size=30_000):
    """A result that is cut, and hardly compresses."""
    return text(Random(seed).randbytes(size).hex("\n", 40))


def deliver(host, seed, size=30_000):
    """The reference, or None if the result came whole."""
    reply = host.call("depot.reply", {"result": noise(seed, size)})
    return None if reply == noise(seed, size) else ref_of(reply)


def start_under(rig, *wrapper):
    return rig.host([*wrapper, *MCP_GUARD, "start", "--config", str(rig.config)])


def stored(state, ref):
    with closing(SqliteStore(state, Store())) as store:
        return (snapshot := store.load(ref)) and snapshot.result


def databases(state):
    return {path: path.read_bytes() for path in sorted(state.glob("*.db"))}


def restore_damaged(state, sound, random):
    """Some bytes of each file are changed, and it may be cut short."""
    shutil.rmtree(state)
    state.mkdir()
    for path, content in sound.items():
        damaged = bytearray(content)
        places = [at for at, byte in enumerate(content) if byte]
        for at in random.choices(places, k=random.choice([1, 10, 100])):
            damaged[at] = random.randrange(256)
        path.write_bytes(damaged[: random.choice([None, None, random.choice(places)])])


@pytest.mark.slow
def test_a_gateway_killed_among_others_loses_no_result_whose_reference_went_out(rig, state):
    def live_and_die(life):
        host = start_under(rig)
        calls = {n: host.send_call("depot.reply", {"result": noise(n)}) for n in range(30 * life, 30 * life + 30)}
        eventually(lambda: sum(call.done() for call in calls.values()) > life * 7 % 20)
        host.process.kill()
        replies = {n: call.result(30).get("result") for n, call in calls.items()}
        return {ref_of(reply): noise(n) for n, reply in replies.items() if reply not in (None, noise(n))}

    with ThreadPoolExecutor(4) as threads:
        lives = list(threads.map(live_and_die, range(scaled(2, 24))))
    promised = {ref: whole for life in lives for ref, whole in life.items()}
    print(f"\n{len(lives)} gateways killed, {len(promised)} references out")

    assert promised
    assert [ref for ref, whole in promised.items() if stored(state, ref) != whole] == []
    check_store(state)


def test_writers_killed_while_they_evict_leave_a_sound_store(state):
    def live_and_die(life):
        command = [sys.executable, "-c", WRITER, str(state), str(life)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
            first = writer.stdout.readline()
            time.sleep(Random(life).random() / 4)
            writer.kill()
            *_, last = (first + writer.stdout.read()).split()
        assert writer.returncode < 0
        return last

    for first in range(0, scaled(2, 60), 2):
        with ThreadPoolExecutor(2) as threads:
            newest = list(threads.map(live_and_die, (first, first + 1)))

        assert any(stored(state, ref) == {"noise": Random(ref).randbytes(100_000).hex()} for ref in newest)
        check_store(state)
        assert (state / "snapshots.db").stat().st_size < 25 * MEGABYTE


@pytest.mark.slow
def test_on_a_full_disk_results_come_whole_and_are_cut_again_once_there_is_room(rig, state):
    state.mkdir()
    on_a_small_disk = ["unshare", "-Urm", "sh", "-c", MOUNT_AND_RUN, state]
    if not shutil.which("unshare") or subprocess.run([*on_a_small_disk, "true"], capture_output=True).returncode:
        pytest.xfail("this system gives a process no file system of its own")
    host = start_under(rig, *on_a_small_disk)
    filler = f"/proc/{host.process.pid}/root{state}/filler"
    refs = {}

    for turn in range(scaled(2, 20)):
        with suppress(OSError), open(filler, "wb", buffering=0) as file:  # noqa: PTH123
            for _ in range(600):
                file.write(bytes(4096))
        assert deliver(host, "no room", 1_500_000) is None
        assert text_of(host.call("depot.count")) == f"call {turn + 1}"
        assert all(host.recover(ref) == noise(seed) for seed, ref in refs.items())
        os.remove(filler)  # noqa: PTH107
        refs[turn] = deliver(host, turn)
        assert refs[turn]

    assert "disk is full" in rig.log.read_text() and "Traceback" not in rig.log.read_text()


@pytest.mark.parametrize("used_before", scaled([True], [True, False]))
@pytest.mark.slow
def test_with_a_read_only_folder_every_tool_answers(rig, state, used_before):
    state.mkdir()
    if used_before:
        earlier = rig.start()
        deliver(earlier, 1)
        earlier.close()
    for path in [*state.rglob("*"), state]:
        path.chmod(0o500 if path.is_dir() else 0o400)
    before = sorted(state.rglob("*"))
    host = start_under(rig, *AS_A_USER)

    assert deliver(host, 2) is None
    assert "depot.parcels" in host.find("parcels")
    assert host.use("read_result", result_ref="r1")["isError"]
    assert sorted(state.rglob("*")) == before
    assert "set MCP_GUARD_HOME to a writable folder" in rig.log.read_text()
    assert "Traceback" not in rig.log.read_text()


@pytest.mark.slow
async def test_a_locked_store_is_waited_for_once_and_can_still_be_read(rig, state, monkeypatch):
    monkeypatch.setattr("mcp_guard.storage.sqlite.database.LOCK_WAIT_SECONDS", scaled(0.3, 5))
    async with rig.embed() as gateway:
        ref = ref_of(await gateway.call_tool("depot.reply", {"result": noise(0)}))
        with closing(sqlite3.connect(state / "snapshots.db")) as outsider:
            outsider.execute("begin exclusive")
            first = await gateway.call_tool("depot.reply", {"result": noise(0)})
            monkeypatch.setattr("mcp_guard.storage.sqlite.database.LOCK_WAIT_SECONDS", 10_000)
            whole = await asyncio.gather(*(gateway.call_tool("depot.reply", {"result": noise(n)}) for n in range(20)))
            page = await gateway.read_result(ref, lines="1")
        again = await gateway.call_tool("depot.reply", {"result": noise(0)})

    assert [first, *whole] == list(map(noise, [0, *range(20)]))
    assert text_of(noise(0))[:80] in text_of(page)
    assert stored(state, ref_of(again)) == noise(0)


def test_a_damaged_store_gives_the_right_result_or_says_that_it_cannot(state):
    snapshots = [Snapshot(f"r{n}", "a.b", noise(n, n * 40)) for n in range(30)]
    with closing(SqliteStore(state, Store())) as store:
        for snapshot in snapshots:
            store.save(snapshot)
    sound, refusals = databases(state), 0

    for random in map(Random, range(scaled(100, 2000))):
        restore_damaged(state, sound, random)
        with closing(SqliteStore(state, Store())) as store:
            for snapshot in snapshots:
                try:
                    assert (found := store.load(snapshot.ref)) is None or found.result == snapshot.result
                except GuardError:
                    refusals += 1
            with suppress(GuardError):
                store.save(Snapshot("new", "a.b", noise(0)))

    assert refusals


async def test_the_gateway_starts_and_answers_whatever_is_damaged(rig, state):
    async def use():
        async with rig.embed() as gateway:
            reply = await gateway.call_tool("depot.reply", {"result": noise(0)})
            assert reply == noise(0) or ref_of(reply)
            assert "depot.parcels" in text_of(await gateway.find_tool("parcels"))

    await use()
    sound = databases(state)
    assert len(sound) >= 4

    for seed in range(scaled(6, 100)):
        restore_damaged(state, sound, Random(seed))
        await use()


@pytest.mark.slow
def test_gateways_go_on_sharing_a_store_that_was_moved_away_under_them(rig, state):
    hosts = [rig.start(), rig.start()]

    for turn, remove in enumerate([(state / "snapshots.db").unlink, lambda: shutil.rmtree(state)] * scaled(1, 10)):
        assert all(deliver(host, n) for n in range(3) for host in hosts)
        remove()
        refs = [deliver(host, turn) for host in hosts]

        assert all(refs)
        assert all(host.recover(ref) == noise(turn) for host in hosts for ref in refs)
        check_store(state)
