"""Calls, fifty at a time, while servers crash, are killed, freeze and hang up, and the host cancels."""

import json
import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random

import httpx2
import pytest

from faults.scale import MARKS, children, megabytes, open_files, scaled
from support.host import LEGACY, MODERN, envelope, eventually, ref_of, text_of
from support.remote import Remote
from support.rig import is_running
from support.serving import HttpHost, serve
from support.upstream import parcels, text

pytestmark = MARKS

AT_A_TIME = 50
ROUNDS, CALLS_A_ROUND = scaled((2, 120), (10, 1000))
SERVERS = ("steady", "shaky", "modern", "remote")
FAULTS = ("crash", "kill", "freeze", "drop", "forget")
ACTS = {"small": 75, "large": 10, "cancel": 6, "hang": 2} | dict.fromkeys(FAULTS, scaled(1.2, 0.3))


class Unsteady(Remote):
    """A remote server that hangs up or forgets its session when a call says so, and counts what it ran."""

    def __init__(self, rig):
        super().__init__(rig, "remote")
        self.forgotten, self.upset_by, self.numbers = set(), set(), []
        self.gate = self._gate

    def _gate(self, request, message):
        session, arguments = request.headers.get("mcp-session-id"), message.get("params", {}).get("arguments", {})
        if arguments.get("act") == "forget" and arguments["n"] not in self.upset_by:
            self.upset_by.add(arguments["n"])
            self.forgotten.add(session)
        if session in self.forgotten:
            request.reply(404)
            return True
        self.numbers += [arguments["n"]] if "n" in arguments else []
        return arguments.get("act") == "drop"


class Storm:
    def __init__(self, rig, transport, version):
        self.local = {name: rig.server(name, modern=name == "modern") for name in SERVERS[:3]}
        self.remote = Unsteady(rig)
        for name in SERVERS[1:]:
            rig.servers[name]["timeouts"] = {"call": scaled(1, 2)}
        if transport == "stdio":
            self.host = rig.start(version=version)
            self.process = self.host.process
        else:
            self.host = HttpHost(rig, f"{serve(rig)}/mcp", version=version)
            self.process = rig.serving
        self.views = {}

    def act(self, number):
        """One call, of a kind that its number decides. Returns its outcome."""
        random = Random(number)
        [act] = random.choices(list(ACTS), list(ACTS.values()))
        server = random.choice(SERVERS[1:3] if act in FAULTS[:3] else SERVERS[3:] if act in FAULTS else SERVERS)
        arguments = {"n": number, "act": act} | ({"rows": parcels(400 + number % 300)} if act == "large" else {})
        if act == "cancel" or (act, server) == ("hang", "steady"):
            self.cancel(f"{server}.{random.choice(['hang', 'echo'])}", arguments, random.random() / 10)
            return "cancelled"
        pid = self.local[server].pids[0] if act in ("kill", "freeze") else None
        self.signal(pid, signal.SIGSTOP if act == "freeze" else signal.SIGKILL)
        reply = self.host.call(f"{server}.{act if act in ('hang', 'crash') else 'echo'}", arguments)
        self.signal(pid, signal.SIGCONT)
        if reply.get("isError"):
            assert server != "steady", reply
            assert text_of(reply).startswith(("Nothing ran", "The outcome is unknown")), reply
            return "not run" if text_of(reply).startswith("Nothing ran") else "unknown"
        if act == "large":
            self.views[ref_of(reply)] = text(json.dumps(arguments))
        else:
            assert json.loads(reply["content"][0]["text"]) == arguments
        return "answered"

    def signal(self, pid, number):
        if pid and pid in children(self.process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def cancel(self, tool_ref, arguments, seconds):
        host, request_id = self.host, f"cancelled-{arguments['n']}"
        params = {"name": "call_tool", "arguments": {"tool_ref": tool_ref, "arguments": arguments}}
        if not isinstance(host, HttpHost):
            request_id = host.send("tools/call", params).id
            time.sleep(seconds)
            host.write({"method": "notifications/cancelled", "params": {"requestId": request_id}})
        elif host.version == MODERN:
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params | {"_meta": envelope({})}}
            headers = {"mcp-method": "tools/call", "mcp-name": "call_tool"}
            with suppress(httpx2.TimeoutException):  # hanging up is how such a host cancels
                host.client.post(host.url, json=call, headers=headers, timeout=httpx2.Timeout(60, read=seconds))
        else:
            with ThreadPoolExecutor(1) as thread:
                call = thread.submit(host.request, "tools/call", params, request_id)
                while time.sleep(seconds + 0.02) or not call.done():  # a cancellation may overtake its call
                    host.post({"method": "notifications/cancelled", "params": {"requestId": request_id}})
                call.result()

    def runs(self):
        calls = [call for server in self.local.values() for call in server.received("tools/call")]
        return Counter([call["params"]["arguments"].get("n") for call in calls] + self.remote.numbers)

    def at_rest(self):
        """Memory and open files, once every server is back and has one process and its watcher."""
        for server in SERVERS:
            eventually(lambda server=server: not self.host.call(f"{server}.count").get("isError"))
        eventually(lambda: len(children(self.process.pid)) == 2 * len(self.local))
        return megabytes(self.process.pid), open_files(self.process.pid)


@pytest.mark.parametrize(
    ("transport", "version"),
    [("stdio", LEGACY), ("http", MODERN), *scaled([], [("stdio", MODERN), ("http", LEGACY)])],
)
@pytest.mark.slow
def test_every_call_is_answered_none_runs_twice_and_nothing_piles_up(rig, transport, version):
    storm = Storm(rig, transport, version)
    usage, outcomes = [storm.at_rest()], []
    steady = storm.local["steady"].pids

    with ThreadPoolExecutor(AT_A_TIME) as threads:
        for first in range(0, ROUNDS * CALLS_A_ROUND, CALLS_A_ROUND):
            outcomes += threads.map(storm.act, range(first, first + CALLS_A_ROUND))
            usage.append(storm.at_rest())
    runs, starts = storm.runs(), [each for server in storm.local.values() for each in server.received("started")]
    print(f"\n{transport} {version}: {Counter(outcomes)}, {len(storm.views)} views, {len(starts)} starts")
    print(f"megabytes and open files after each round: {usage}")

    may_run = {"answered": {1}, "not run": {0}, "unknown": {0, 1}, "cancelled": {0, 1}}
    assert [(n, outcome, runs[n]) for n, outcome in enumerate(outcomes) if runs[n] not in may_run[outcome]] == []
    assert storm.local["steady"].pids == steady and len(starts) > 2 * len(storm.local)
    assert storm.views and all(storm.host.recover(ref) == whole for ref, whole in storm.views.items())
    assert usage[-1][0] <= usage[ROUNDS // 2][0] + 10
    time.sleep(2.1)  # the next call to the remote server closes the connections that have been idle this long
    storm.at_rest()
    if transport == "http":
        storm.host.close()  # with its idle connections
    # The snapshots, the audit log and the outputs' shapes stay open after their first use, with three files each.
    eventually(lambda: open_files(storm.process.pid) <= usage[0][1] + 9)
    storm.process.terminate()
    eventually(lambda: not any(is_running(start["pids"][0]) for start in starts))
    assert not [log for log in rig.folder.glob("s[te]*.log") if "Traceback" in log.read_text()]
