"""How long `stats` and `log` take on a log of a million calls, and what recording costs a call.

python benchmarks/stats.py [URL of an empty PostgreSQL database]
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random

from mcp_guard.activity.call import Call
from mcp_guard.activity.recorder import Recorder
from mcp_guard.config.model import Config
from mcp_guard.core.model import text_result
from mcp_guard.storage.journal import Event, Journal
from mcp_guard.views.view import Origin

ROWS = 1_000_000
DAYS = 90
IN_SQLITE = [0.0]
COMMANDS = (
    "--version",
    "stats",
    "stats --since 7d",
    "stats --user user_7",
    "stats --last",
    "stats --html stats.html",
    "log",
    "log --tool server_3.*",
)


def events():
    """Fifty users and a hundred tools, all in use around the clock, in runs of a thousand calls."""
    random = Random(1)
    step = DAYS * 86400 / ROWS
    start = time.time() - DAYS * 86400
    for number in range(ROWS):
        tokens = int(random.lognormvariate(6.5, 1.5))
        sent = min(tokens, 1500)
        yield Event(
            time=start + number * step,
            run=int((start + number // 1000 * 1000 * step) * 10**6),
            kind="call",
            tool=f"server_{random.randrange(10)}.list_things_{random.randrange(10)}",
            mode="active",
            seconds=random.expovariate(5),
            bytes_in=4 * tokens,
            bytes_out=4 * sent,
            tokens_in=tokens,
            tokens_out=sent,
            tokens_projected=sent,
            cut=int(sent < tokens),
            user_name=f"user_{random.randrange(50)}",
            host="claude-code",
            typed=30,
            typed_direct=23,
            secrets='{"aws":1}' if random.random() < 0.01 else None,
        )


def time_commands(home, url):
    journal, remaining = Journal(home, url), events()
    while batch := list(islice(remaining, 20_000)):
        journal.append(batch, 10**9)
    home.mkdir(exist_ok=True)
    (home / "mcp-guard.yml").write_text(json.dumps({"store": {"url": url}}))
    print(f"{len(journal.ids()):,} rows, {sum(path.stat().st_size for path in home.iterdir()) / 10**6:.0f} MB on disk")
    environment = os.environ | {"MCP_GUARD_HOME": str(home)}
    for command in COMMANDS:
        before = os.times()
        arguments = [sys.executable, "-m", "mcp_guard", *command.split()]
        subprocess.run(arguments, env=environment, cwd=home, check=True, capture_output=True)
        _, _, user, system, wall = (after - earlier for after, earlier in zip(os.times(), before, strict=True))
        print(f"{command:25} {wall:.2f} s, {user + system:.2f} s of CPU")


class TimedConnection(sqlite3.Connection):
    def execute(self, *arguments):
        began = time.thread_time()
        cursor = super().execute(*arguments)
        IN_SQLITE[0] += time.thread_time() - began
        return cursor


def time_recording(home, url, seconds=5, calls_a_second=1000):
    sqlite3.connect = partial(sqlite3.connect, factory=TimedConnection)
    result = text_result("Build 4182 on main: failed after 4 min 52 s. " * 5)
    origin = Origin(arguments={"build": 4182, "branch": "main"})
    call = Call("ci.build_status", original=result, delivered=result, origin=origin, user="user_7", host="claude-code")
    config = Config.model_validate({"store": {"url": url}, "audit": {"max_size": "1GB"}})
    with closing(Recorder(config, home)) as recorder:
        recorder.call(call)
        time.sleep(2)  # for its imports and its first connection
        thread, process, IN_SQLITE[0] = time.thread_time(), time.process_time(), 0
        for _ in range(seconds * 10):
            for _ in range(calls_a_second // 10):
                recorder.call(call)
            time.sleep(0.1)
        inside = time.thread_time() - thread
        time.sleep(0.6)
        behind, calls = time.process_time() - process - inside, seconds * calls_a_second
    print(f"a small call: {inside / calls * 1e6:.1f} µs of CPU in the call, {behind / calls * 1e6:.0f} µs behind it")
    print(f"of those, {IN_SQLITE[0] / calls * 1e6:.0f} µs are inside SQLite, without the GIL")


if __name__ == "__main__":
    store_url = sys.argv[1] if sys.argv[1:] else None
    with tempfile.TemporaryDirectory() as folder:
        time_commands(Path(folder, "commands"), store_url)
        time_recording(Path(folder, "recording"), store_url)
