"""What the gateway adds to a call, in time and memory, measured from a host's side. Memory is read on Linux only."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.rig import Rig

SIZES = {"80 KB": (1_200, 21), "0.8 MB": (12_000, 7), "8 MB": (120_000, 3)}
SERVERS = 32


def milliseconds(action, runs):
    times = []
    for _ in range(runs + 1):
        began = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - began))
    return median(times[1:])


def megabytes(host, field):
    status = Path(f"/proc/{host.process.pid}/status")
    return int(status.read_text().split(f"{field}:")[1].split()[0]) // 1024 if status.exists() else None


def calls(rig):
    depot = rig.server("depot")
    rig.server("beside")
    direct, guarded = rig.host(depot.command), rig.start()

    def compare(label, tool, arguments, runs):
        alone = milliseconds(lambda: direct.use(tool, **arguments), runs)
        through = milliseconds(lambda: guarded.call(f"depot.{tool}", arguments), runs)
        print(f"{label:16} direct {alone:8.2f} ms   through the gateway {through:8.2f} ms")

    compare("small call", "count", {}, 500)
    print(f"memory           {megabytes(guarded, 'VmRSS')} MB")
    for label, (count, runs) in SIZES.items():
        compare(f"{label} of JSON", "parcels", {"count": count}, runs)
    print(f"peak memory      {megabytes(guarded, 'VmHWM')} MB")

    guarded.call("beside.count")
    large, waits = guarded.send_call("depot.parcels", {"count": SIZES["8 MB"][0]}), []
    while not large.done():
        began = time.perf_counter()
        guarded.call("beside.count")
        waits.append(1000 * (time.perf_counter() - began))
        time.sleep(0.005)
    print(f"small calls beside an 8 MB one: median {median(waits):.1f} ms, slowest {max(waits):.0f} ms")


def starts(rig):
    for number in range(SERVERS):
        rig.server(f"depot{number}")
    rig.configure(search={"semantic": False})
    assert len(json.loads(rig.run("index", "--json").stdout)["servers"]) == SERVERS
    times = []
    for _ in range(5):
        began = time.perf_counter()
        host = rig.start()
        host.tools()
        times.append(1000 * (time.perf_counter() - began))
        host.close()
    print(f"start to tool list, {SERVERS} servers: {median(times):.0f} ms")


for measure in (calls, starts):
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        os.environ.update(HOME=folder, MCP_GUARD_HOME=f"{folder}/state")
        measure(rig)
