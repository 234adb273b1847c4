"""What the gateway adds to a call, in time and memory, measured from a host's side. Memory is read on Linux only.

python benchmarks/gateway.py [calls] [scripts] [starts] [windows]. The last takes minutes, and runs only if named.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import psutil

from mcp_guard.search.finder import IDLE_SECONDS
from support.host import ref_of, text_of
from support.rig import Rig
from support.toolbox import HF_HOME
from support.upstream import definition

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


def scripts(rig):
    tools = [definition(name, annotations={"readOnlyHint": True}) for name in ("count", "parcels", "sleep")]
    rig.server("depot", tools=tools)
    host = rig.start()

    def answered(name, **arguments):
        reply = host.use(name, **arguments)
        assert not reply.get("isError"), text_of(reply)

    alone = milliseconds(lambda: answered("call_tool", tool_ref="depot.count"), 200)
    scripted = milliseconds(lambda: answered("call_tool", script='call("depot.count").text'), 200)
    print(f"a script with one small call, beyond that call: {scripted - alone:.1f} ms")
    each = 'len(call_each("depot.sleep", [{"seconds": 0.1}] * 100))'
    print(f"100 read-only calls of 100 ms: {milliseconds(lambda: answered('call_tool', script=each), 3):.0f} ms")
    ref, queries = (
        ref_of(host.call("depot.parcels", {"count": 200})),
        (f"select max(id) + {n} from rows" for n in range(31)),
    )
    later = milliseconds(lambda: answered("read_result", result_ref=ref, sql=next(queries)), 30)
    print(f"a second sql on 200 records: {later:.1f} ms")


def windows(rig):
    os.environ.update(HF_HOME=str(HF_HOME), HF_HUB_OFFLINE="1")
    rig.server("depot")
    rig.run("index")
    hosts = [rig.start() for _ in range(10)]

    def total():
        gateways = [psutil.Process(host.process.pid) for host in hosts]
        return sum(each.memory_info().rss for own in gateways for each in [own, *own.children(recursive=True)]) >> 20

    for host in hosts:
        host.find("list the parcels")
    searched = total()
    time.sleep(IDLE_SECONDS + 10)
    print(f"ten gateways that have each searched: {searched} MB, and {total()} MB once idle")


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


for measure in [globals()[name] for name in sys.argv[1:]] or (calls, scripts, starts):
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        os.environ.update(HOME=folder, MCP_GUARD_HOME=f"{folder}/state")
        measure(rig)
