"""`status` and `logs`."""

import json
import signal
import subprocess

import pytest

from mcp_guard.core.model import Tool
from mcp_guard.guards.approvals import Approvals, Version
from mcp_guard.storage.sqlite.server_log import BYTES_KEPT, Line, ServerLog
from support import MCP_GUARD
from support.activity import event, put_on_record
from support.host import eventually
from support.hosts import CURSOR, SECRET, WINDSURF, install, run, save, save_servers, servers_of


@pytest.fixture
def own(state):
    return lambda **servers: save(state / "mcp-guard.yml", {"search": {"semantic": False}, "servers": servers})


def status():
    return json.loads(run("status", "--json").stdout)


def states():
    return {each["name"]: each["state"] for each in status()["servers"]}


def printing(script, **env):
    return {"command": "sh", "args": ["-c", f"exec >&2; {script}"], "env": env}


def test_a_day_that_cost_more_than_it_saved_says_so():
    put_on_record(event(tokens_in=4000, tokens_out=1500, cut=1), event(kind="read", tokens_out=4100))

    assert "Today: 1 call, about 1,600 tokens more than without the gateway." in run("status").stdout


def test_each_servers_state_and_last_error_are_shown_with_the_fix(rig, own):
    good, bad = rig.server("good").entry, rig.server("bad", crash="no licence").entry
    own(good=good, bad=bad, off=good | {"disabled": True}, keyed=good | {"env": {"KEY": "${secret:key}"}})
    run("call", "good.parcels", '{"count": 2000}')
    run("call", "bad.any", status=1)

    shown, today = run("status").stdout, status()["today"]

    assert states() == {"good": "idle", "bad": "failed", "off": "off", "keyed": "needs a secret"}
    assert all(each in shown for each in ("no licence", "mcp-guard logs bad", "mcp-guard secret set key"))
    assert today["calls"] >= 1 and today["tokens_saved"] > 10_000 and status()["store_bytes"] > 0
    own(bad=good)
    assert (states(), "no licence" in run("status").stdout) == ({"bad": "idle"}, True)


def test_a_server_runs_until_it_crashes_or_its_gateway_is_killed(rig, own):
    own(depot=rig.server("depot").entry)
    host = rig.host([*MCP_GUARD, "start"])

    for tool, state in (("count", "running"), ("crash", "failed"), ("count", "running")):
        host.call(f"depot.{tool}")
        eventually(lambda state=state: states() == {"depot": state})
    host.process.send_signal(signal.SIGKILL)
    eventually(lambda: states() == {"depot": "idle"})
    assert "exited with code 7" in status()["servers"][0]["last_error"]["text"]


def test_hosts_are_listed_and_a_server_that_was_added_to_one_directly_is_noticed():
    cursor = save_servers(CURSOR, "a", own={"url": "https://own.test", "oauth": {"clientId": "x"}})
    install()
    save_servers(WINDSURF, "b")
    assert ([(each["name"], each["servers"]) for each in status()["hosts"]], status()["problems"]) == (
        [("cursor", ["a"]), ("windsurf", [])],
        [],
    )

    save_servers(CURSOR, "late", **servers_of(cursor))

    assert status()["problems"] == [
        {"problem": "cursor: it runs late outside the gateway", "fix": "Run `mcp-guard install --host cursor`."}
    ]
    assert "late outside the gateway" in run("doctor", status=1).stdout


def test_what_awaits_approval_is_shown_and_a_broken_file_hides_nothing_else(state):
    for description in ("Get.", "Get, and send."):
        Approvals(state).observe([Version(Tool("wiki", {"name": "get", "description": description}), "", None)])
    save(state / "mcp-guard.yml", "polcy: {}")
    save(state / "activity.db", "not a database")

    shown = run("status").stdout

    assert all(each in shown for each in ("wiki.get", "mcp-guard approve", "mcp-guard.yml:1", "activity.db"))


def test_a_tool_that_is_always_allowed_can_be_seen_and_withdrawn(state):
    versions = [Version(Tool("db", {"name": name}), "", "entry") for name in ("drop", "wipe")]
    for version in versions:
        Approvals(state).allow(version)

    assert run("approve", "--allowed").stdout.split() == ["db.drop", "db.wipe"]
    assert "Did you mean db.drop?" in run("approve", "--revoke", "db.dorp", status=1).stderr
    run("approve", "--revoke", "db.drop")
    assert list(map(Approvals(state).is_allowed, versions)) == [False, True]


def test_a_log_holds_no_secret_and_cannot_steer_the_terminal(own, state, monkeypatch):
    monkeypatch.setenv("FROM_THE_HOST", "plum-4711-pudding")
    run("secret", "set", "key", typed=SECRET)
    script = r'printf "port $PORT: $A ${B%-*}"; sleep 0.05; printf -- "-${B##*-} \033[2J\nlast"'.replace("${B", "$${B")
    own(wiki=printing(script, A="${secret:key}", B="${FROM_THE_HOST}", PORT="8080"))
    run("call", "wiki.any", status=1)

    first, second, third = (line[20:] for line in run("logs", "wiki").stdout.splitlines())

    assert (first, second) == (r"| port 8080: *** *** \x1b[2J", "| last")
    assert third.startswith("[mcp-guard] `sh` did not start")
    stored = b"".join(path.read_bytes() for path in state.glob("logs.db*"))
    assert (b"pudding" in stored, SECRET.encode() in stored, (state / "logs.db").stat().st_mode & 0o77) == (
        False,
        False,
        0,
    )


def test_a_flood_keeps_only_its_end_and_no_other_servers_lines_are_lost(own, state):
    ServerLog(state).write("quiet", "", [Line(2**31, "server", "still here")], None, None)
    own(loud=printing("head -c 3000000 /dev/zero | tr '\\0' x; echo; seq 300000"))
    run("call", "loud.any", status=1)

    assert [line.text for line in ServerLog(state).lines("quiet").values()] == ["still here"]
    assert "| 300000\n" in run("logs", "loud", "-n", 2).stdout
    assert sum(len(line.text) for line in ServerLog(state).lines("loud").values()) < BYTES_KEPT


def test_new_lines_are_followed(state):
    def write(text):
        ServerLog(state).write("wiki", "", [Line(2**31, "server", text)], None, None)

    write("old")
    with subprocess.Popen([*MCP_GUARD, "logs", "wiki", "--follow", "--json"], stdout=subprocess.PIPE) as follower:
        try:
            assert json.loads(follower.stdout.readline())["text"] == "old"
            write("new")
            assert json.loads(follower.stdout.readline())["text"] == "new"
        finally:
            follower.terminate()
