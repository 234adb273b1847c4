"""How long `stats` and `log` take on a log of a million calls, and what recording costs a call.

python benchmarks/stats.py
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import islice
from pathlib import Path
from random import Random

from mcp_guard.activity.call import Call
from mcp_guard.activity.recorder import Recorder
from mcp_guard.config.model import Config
from mcp_guard.core.model import text_result
from mcp_guard.storage.sqlite.journal import FILE_NAME, Event, append, open_journal

ROWS = 1_000_000
DAYS = 90
COMMANDS = (
    "--version",
    "stats",
    "stats --since 7d",
    "stats --last",
    "stats --html stats.html",
    "log",
)


def events():
    """A hundred tools, all in use around the clock, in runs of a thousand calls."""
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
            cut=sent < tokens,
            secrets='{"aws":1}' if random.random() < 0.01 else None,
        )


def time_commands(home):
    with closing(open_journal(home)) as journal:
        remaining = events()
        while batch := list(islice(remaining, 50_000)):
            append(journal, batch, Config().audit.max_size)
        [kept] = journal.execute("select count(*) from events").fetchone()
    print(f"{kept:,} rows in {(home / FILE_NAME).stat().st_size / 10**6:.0f} MB")
    environment = os.environ | {"MCP_GUARD_HOME": str(home)}
    for command in COMMANDS:
        before = os.times()
        arguments = [sys.executable, "-m", "mcp_guard", *command.split()]
        subprocess.run(arguments, env=environment, cwd=home, check=True, capture_output=True)
        _, _, user, system, wall = (after - earlier for after, earlier in zip(os.times(), before, strict=True))
        print(f"{command:25} {wall:.2f} s, {user + system:.2f} s of CPU")


def time_recording(home, calls=20_000):
    result = text_result("Build 4182 on main: failed after 4 min 52 s.")
    with closing(Recorder(Config(), home)) as recorder:
        thread, process = time.thread_time(), time.process_time()
        for _ in range(calls):
            recorder.call(Call("ci.build_status", original=result, delivered=result))
        inside = time.thread_time() - thread
    behind = time.process_time() - process - inside
    print(f"a small call: {inside / calls * 1e6:.1f} µs of CPU in the call, {behind / calls * 1e6:.0f} µs behind it")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        time_recording(Path(folder, "recording"))
        time_commands(Path(folder, "commands"))
