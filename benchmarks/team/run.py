"""A team's gateway under load, on Linux: `run.py [throughput] [fairness] [memory] [replicas]`.

The gateway has one core, and the load and the server another. FastMCP's proxy runs beside it if it is installed.
"""

import asyncio
import json
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))

from host import Host  # noqa: E402

from support.host import eventually, ref_of, text_of  # noqa: E402
from support.postgres import Postgres  # noqa: E402
from support.real import free_port  # noqa: E402
from support.rig import Rig  # noqa: E402
from support.team import Team  # noqa: E402

LOCAL = {"command": sys.executable, "args": [str(HERE / "server.py")]}
GUARDS = {
    "policy": {"deny": ["bench.other_1*"], "rate_limit": "1000000/min", "injection": "block", "changed_tools": "block"},
    "redaction": {"mode": "redact"},
    "limits": {"drain": 0.1, "user_calls": 2000},
}
SECONDS = 10
LARGE = {"count": 600_000}  # 30 MB as it is sent
SLOW_QUERY = "with recursive n(x) as (select 1 union all select x + 1 from n) select count(*) from n"
CORES = sorted(os.sched_getaffinity(0))


def listening(rig, *command):
    """Start a program, with a free port as its first argument."""
    port = free_port()
    process = subprocess.Popen([sys.executable, command[0], str(port), *command[1:]], stderr=subprocess.DEVNULL)
    rig.callback(process.kill)

    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(answers, 60)
    return process, port


def remote(rig):
    return {"url": f"http://127.0.0.1:{listening(rig, HERE / 'server.py')[1]}/mcp"}


def gateway(rig, entry, users, **settings):
    rig.servers["bench"] = entry
    team = Team(rig, {f"user{n}": () for n in range(users)}, **GUARDS | settings)
    return team, int(team.serve().rpartition(":")[2])


def pin(process, core):
    for thread in Path(f"/proc/{process.pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), {core})


def processor_seconds(process):
    return sum(map(int, Path(f"/proc/{process.pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def megabytes(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmRSS:")[1].split()[0]) // 1024


async def calls_a_second(label, process, port, keys, call):
    hosts = [await Host(port, key).open() for key in keys]
    for host in hosts:
        await call(host)
    pin(process, CORES[0])
    done, began, used = Counter(), time.perf_counter(), processor_seconds(process)

    async def keep_calling(host):
        while time.perf_counter() < began + SECONDS:
            done[text_of(await call(host))] += 1

    await asyncio.gather(*map(keep_calling, hosts))
    count, used = done['{"word": "hello"}'], processor_seconds(process) - used
    assert count == done.total(), done
    rate = count / (time.perf_counter() - began)
    print(f"{label:42} {rate:6.0f} a second, {1000 * used / count:.2f} ms of processor each")


async def throughput(new_rig):
    os.sched_setaffinity(0, {CORES[-1]})
    for kind in ("local", "remote"):
        with new_rig() as rig:
            entry = LOCAL if kind == "local" else remote(rig)
            team, port = gateway(rig, entry | {"shared": kind == "local"}, 50)
            keys, word = team.keys.values(), {"word": "hello"}
            await calls_a_second(
                f"50 users, a {kind} server",
                rig.serving,
                port,
                keys,
                lambda host, word=word: host.call("bench.echo", word),
            )
            if find_spec("fastmcp"):
                process, port = listening(rig, HERE / "fastmcp_proxy.py", json.dumps(entry), *keys)
                await calls_a_second(
                    "  FastMCP's proxy", process, port, keys, lambda host, word=word: host.use("echo", word)
                )
    os.sched_setaffinity(0, CORES)


async def delays(host, work):
    """Of 3 KB calls that are due every 25 ms while the work lasts, counted from when each was due."""

    async def timed(due):
        assert not (await host.call("bench.echo", {"count": 60})).get("isError")
        return 1000 * (time.perf_counter() - due)

    working, calls, due = asyncio.ensure_future(work), [], time.perf_counter()
    while not working.done() or len(calls) < 300:
        await asyncio.sleep((due := due + 0.025) - time.perf_counter())
        calls.append(asyncio.create_task(timed(due)))
    await working
    return sorted(await asyncio.gather(*calls))


async def fairness(new_rig):
    with new_rig() as rig:
        team, port = gateway(rig, LOCAL, 2)
        mine, other = [await Host(port, key).open(elicitation={}) for key in team.keys.values()]
        await mine.call("bench.echo", {"count": 60})
        ref = ref_of(await other.call("bench.rows", {"count": 5000}))

        async def leave(tool, arguments, *, after, raw=False):
            connection = await other.begin(
                "call_tool", {"tool_ref": f"bench.{tool}", "arguments": arguments, "raw": raw}
            )
            await asyncio.sleep(after)
            connection.close()

        async def large_result():
            large = ref_of(await other.call("bench.rows", LARGE))
            await other.use("read_result", {"result_ref": large, "sql": "select sum(grams) from rows"})

        def eight(name, arguments):
            return asyncio.gather(*(other.use(name, arguments) for _ in range(8)))

        for label, work in {
            "nothing": partial(asyncio.sleep, 0),
            "leaves a question open": partial(leave, "ask", {}, after=3),
            "hangs up during a call": partial(leave, "sleep", {}, after=0.5),
            "runs eight slow queries": partial(eight, "read_result", {"result_ref": ref, "sql": SLOW_QUERY}),
            "runs eight busy scripts": partial(eight, "call_tool", {"script": "for n in range(10**7): pass"}),
            "gets and queries a 30 MB result": large_result,
            "reads an 8 MB reply slowly": partial(leave, "rows", {"count": 160_000}, after=5, raw=True),
        }.items():
            took = await delays(mine, work())
            shown = f"median {median(took):5.1f}, 99th percentile {took[len(took) * 99 // 100]:5.1f}"
            print(f"while another user {label:32} {shown}, slowest {took[-1]:4.0f} ms")


async def memory(new_rig):
    with new_rig() as rig:
        team, port = gateway(rig, remote(rig), 1000)
        before, hosts = megabytes(rig.serving), []
        for key in team.keys.values():
            hosts.append(host := await Host(port, key).open())
            await host.listen()
            assert not (await host.call("bench.echo", {})).get("isError")
        await asyncio.sleep(5)
        print(f"1,000 idle users with open streams: {megabytes(rig.serving)} MB ({before} MB with none)")


async def replicas(new_rig):
    """A user whose call fails opens a session on the other replica, and goes on with the next call."""
    with new_rig() as rig:
        rig.callback((database := Postgres()).close)
        team, first = gateway(rig, remote(rig), 20, store={"url": database.new_database()}, policy={})
        doomed, second = rig.serving, int(team.serve().rpartition(":")[2])
        outcomes, stored, keys = Counter(), {}, list(team.keys.values())

        async def work(number, key):
            host = await Host((first, second)[number % 2], key).open()
            for turn in range(500):
                arguments = {"mark": f"{number}/{turn}"} | ({"count": 400} if turn % 10 == 0 else {})
                try:
                    result = await host.call("bench.echo", arguments)
                except OSError:
                    outcomes["lost with the replica"] += 1
                    host = await Host(second, key).open()
                    continue
                outcomes["answered" if f'"{arguments["mark"]}"' in text_of(result) else "wrong or failed"] += 1
                if "_meta" in result:
                    stored[ref_of(result)] = number, arguments
                elif "count" in arguments:
                    outcomes["of them sent whole"] += 1

        async def trouble():
            for calls, act in ((2000, doomed.kill), (4000, database.stop), (6000, database.start)):
                while outcomes["answered"] < calls:
                    await asyncio.sleep(0.01)
                await asyncio.to_thread(act)

        await asyncio.gather(trouble(), *map(work, range(len(keys)), keys))
        await asyncio.sleep(5)
        hosts = [await Host(second, key).open() for key in keys]
        rows = text_of(await hosts[0].call("bench.rows", {"count": 400}, raw=True))
        for ref, (number, arguments) in stored.items():
            read = {"result_ref": ref, "max_tokens": 50_000}
            own, others = [await hosts[n].use("read_result", read) for n in (number, number - 1)]
            outcomes["references exact" if text_of(own) == json.dumps(arguments) + rows else "references wrong"] += 1
            outcomes["read by another user"] += not others.get("isError")
        print(dict(outcomes), "| calls by how often they ran:", text_of(await hosts[0].call("bench.runs", {})))


def main():
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with tempfile.TemporaryDirectory() as folder:

        def new_rig():
            home = tempfile.mkdtemp(dir=folder)
            os.environ.update(HOME=home, MCP_GUARD_HOME=f"{home}/state", FASTMCP_CHECK_FOR_UPDATES="off")
            return Rig(Path(home))

        for part in (throughput, fairness, memory, replicas):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                asyncio.run(part(new_rig))


main()
