"""Servers that run as child processes, well and badly."""

import asyncio
import json
import os
import shlex
import signal
import subprocess
import sys

import pytest

from support.host import eventually, text_of
from support.rig import is_running
from support.upstream import definition


@pytest.fixture
def depot(rig):
    return rig.server("depot")


async def test_one_session_serves_every_call_and_calls_run_side_by_side(rig, depot):
    async with rig.embed() as gateway:
        hanging = asyncio.create_task(gateway.call_tool("depot.hang"))
        counts = []
        for _ in range(3):
            counts.append(text_of(await gateway.call_tool("depot.count")))
            await asyncio.sleep(0.05)
        assert not hanging.done()
        hanging.cancel()

    assert counts == ["call 1", "call 2", "call 3"]
    assert depot.starts == 1


async def test_a_crash_is_reported_as_unknown_and_the_next_call_says_that_the_server_restarted(rig, depot):
    async with rig.embed() as gateway:
        crashed = await gateway.call_tool("depot.crash")
        after, later = await gateway.call_tool("depot.count"), await gateway.call_tool("depot.count")

    assert crashed["isError"]
    assert all(words in text_of(crashed) for words in ("unknown", "may have run", "code 7", "about to crash"))
    assert depot.runs("crash") == 1
    assert after["content"][0]["text"] == "call 1" and "restarted" in after["content"][1]["text"]
    assert text_of(later) == "call 2"


async def test_a_crash_is_noticed_while_a_grandchild_holds_the_pipes_and_the_grandchild_is_ended(rig):
    stubborn = rig.server("stubborn", stubborn=True)
    async with rig.embed() as gateway:
        assert "unknown" in text_of(await gateway.call_tool("stubborn.crash"))
        await asyncio.to_thread(eventually, lambda: not any(map(is_running, stubborn.pids)))


async def test_a_server_that_died_between_calls_comes_back(rig, depot):
    async with rig.embed() as gateway:
        await gateway.call_tool("depot.count")
        os.kill(depot.pids[0], signal.SIGKILL)
        await asyncio.to_thread(eventually, lambda: not is_running(depot.pids[0]))
        await asyncio.sleep(0.3)

        assert text_of(await gateway.call_tool("depot.count")).startswith("call 1\n[mcp-guard]")


async def test_a_timeout_cancels_the_call_and_progress_restarts_the_clock(rig, depot):
    async with rig.configure(timeouts={"call": 1}).embed() as gateway:
        silent, busy = await asyncio.gather(
            gateway.call_tool("depot.hang"), gateway.call_tool("depot.sleep", {"seconds": 1.6, "steps": 16})
        )

    assert silent["isError"] and "unknown" in text_of(silent) and "timeouts.call" in text_of(silent)
    assert text_of(busy) == "ok from depot"
    assert (depot.runs("hang"), len(depot.received("notifications/cancelled"))) == (1, 1)


async def test_a_slow_server_shows_as_starting_and_has_its_own_limit(rig, depot, monkeypatch):
    monkeypatch.setattr("mcp_guard.gateway.hub._STRAGGLER_SECONDS", 0.1)
    monkeypatch.setattr("mcp_guard.upstreams.process._EXIT_SECONDS", 0.1)
    rig.server("slow", delay=45)
    rig.server("limited", delay=45).entry["timeouts"] = {"start": 0.3}
    async with rig.embed() as gateway:
        limited = await gateway.call_tool("limited.count")
        found = text_of(await gateway.find_tool("count the calls"))

    assert "gave no answer in 0.3 s (timeouts.start)" in text_of(limited)
    assert found.startswith("depot.count(")
    assert "Still starting, so not searched: slow" in found and "Server limited is down" in found


async def test_a_start_failure_names_the_command_the_cause_and_the_end_of_stderr(rig, depot):
    broken = rig.server("broken", crash="chatter\n" * 5000 + "no licence file")
    rig.servers["absent"] = {"command": "no-such-server"}
    rig.servers["lost"] = broken.entry | {"cwd": "nowhere"}
    rig.servers["placeholder"] = {"url": "http://[host]:PORT/mcp"}
    rig.servers["tilde"] = broken.entry | {"cwd": "~nobody-at-all/x"}
    rig.servers["stuck"] = {
        "command": "sh",
        "args": ["-c", "echo Authorize first >&2; cat >/dev/null"],
        "timeouts": {"start": 1},
    }
    rig.servers["chatty"] = {"command": "sh", "args": ["-c", "echo Usage: see the manual"]}
    rig.servers["unset"] = broken.entry | {"env": {"KEY": "${NEVER_SET}"}}
    async with rig.embed() as gateway:
        said = {name: text_of(await gateway.call_tool(f"{name}.count")) for name in rig.servers}

    assert said["depot"] == "call 1"
    assert all(words in said["broken"] for words in ("Nothing ran", broken.command[0], "code 1", "no licence file"))
    assert len(said["broken"]) < 1200
    assert "no-such-server" in said["absent"] and os.environ["PATH"] in said["absent"]
    assert "nowhere does not exist" in said["lost"]
    assert "NEVER_SET is not set" in said["unset"]
    assert "not a valid" in said["placeholder"] and "does not exist" in said["tilde"]
    assert "Authorize first" in said["stuck"] and "see the manual" in said["chatty"]


async def test_a_start_failure_shows_no_credential_and_keeps_ordinary_words(rig, caplog, monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_NAME", "ordinary")
    secrets = [
        "-e",
        "API_KEY=hush-one",
        "--header",
        "X-Api-Key: hush-two",
        '{"apiKey":"hush-three"}',
        "--token",
        "hush-four",
    ]
    rig.servers["echoing"] = {"command": "sh", "args": ["-c", 'echo "$@" >&2', "-", "ordinary", *secrets]}
    rig.servers["joined"] = {"command": "npx server --token hush-five"}
    async with rig.embed() as gateway:
        said = [text_of(await gateway.call_tool(f"{name}.count")) for name in rig.servers]

    assert "ordinary" in said[0] and "under `args`" in said[1]
    assert "hush" not in "".join(said) + caplog.text


async def test_a_relative_command_starts_from_the_configurations_folder(rig, depot, monkeypatch):
    (rig.folder / "run.sh").write_text(f"#!/bin/sh\nexec {shlex.join(depot.command)}")
    (rig.folder / "run.sh").chmod(0o700)
    rig.servers["depot"] = {"command": "./run.sh"}
    monkeypatch.chdir("/")
    async with rig.embed() as gateway:
        assert text_of(await gateway.call_tool("depot.count")) == "call 1"


@pytest.mark.parametrize("members", ['"id":null,"error":{"code":-32700,', '"id":@ID,"error":{"code":"QUOTA",'])
async def test_an_odd_error_keeps_its_message(rig, depot, members):
    async with rig.embed() as gateway:
        reply = await gateway.call_tool(
            "depot.write", {"line": f'{{"jsonrpc":"2.0",{members}"message":"too much"}}}}\n'}
        )

    assert reply["isError"] and "too much" in text_of(reply)


ANSWER = '{"jsonrpc":"2.0","id":@ID,"result":{"content":[{"type":"text","text":"heard"}]}}\n'


@pytest.mark.parametrize("junk", ["Listening \xff\xfe\n\n", '{"level":30,"id":@ID}\n[1]\n7\n', "Loading 40%..."])
async def test_junk_on_stdout_is_skipped(rig, depot, junk):
    async with rig.embed() as gateway:
        assert text_of(await gateway.call_tool("depot.write", {"line": junk + ANSWER})) == "heard"


async def test_a_broken_or_oversized_reply_fails_its_own_call_alone(rig, depot):
    lines = {
        '{"jsonrpc":"2.0","id":@ID,"result":null}\n': "not valid JSON-RPC",
        '{"jsonrpc":"2.0","id":@ID,"result":{"content":[}}\n': "not valid JSON",
        '{"jsonrpc":"2.0","id":@ID,"result":{"x":"@FILL"}}\n': "64 MB",
        '{"result":{"x":"@FILL"},"jsonrpc":"2.0","id":@ID}\n': "64 MB",
    }
    async with rig.embed() as gateway:
        beside = asyncio.create_task(gateway.call_tool("depot.hang"))
        for line, cause in lines.items():
            reply = text_of(await gateway.call_tool("depot.write", {"line": line, "megabytes": 65 * ("@FILL" in line)}))
            assert "unknown" in reply and cause in reply
        assert not beside.done()
        beside.cancel()

    assert depot.starts == 1


async def test_a_server_that_never_ends_its_line_is_given_up_and_comes_back(rig, depot, monkeypatch):
    monkeypatch.setattr("mcp_guard.upstreams.process._LINE_END_SECONDS", 0.1)
    async with rig.embed() as gateway:
        reply = await gateway.call_tool("depot.write", {"line": "@FILL", "megabytes": 65})

        assert "never ended its line" in text_of(reply)
        assert text_of(await gateway.call_tool("depot.count")).startswith("call 1")


async def test_a_server_inherits_the_environment_but_not_what_was_set_for_another(rig, depot, monkeypatch, tmp_path):
    for name in ("PLAIN", "OTHERS_TOKEN", "OWN_TOKEN", "UNWANTED", "MCP_GUARD_TOKEN"):
        monkeypatch.setenv(name, name.lower())
    (tmp_path / "work").mkdir()
    (tmp_path / "depot.env").write_text("\ufeffFROM_FILE='a b'\r\nKEY=overridden\r\n")
    rig.server("other").entry["env"] = {"A": "${OTHERS_TOKEN}", "B": "${HOME}"}
    depot.entry |= {"env": {"KEY": "${OWN_TOKEN}", "UNWANTED": None}, "cwd": "work", "envFile": "depot.env"}
    depot.entry["args"] += ["a b & $c", "${MISSING:-fallback}"]
    monkeypatch.chdir("/")
    async with rig.embed() as gateway:
        seen = json.loads(text_of(await gateway.call_tool("depot.env", raw=True)))

    assert (seen["env"]["PLAIN"], seen["env"]["KEY"], seen["env"]["FROM_FILE"]) == ("plain", "own_token", "a b")
    assert "HOME" in seen["env"]
    assert not seen["env"].keys() & {"OTHERS_TOKEN", "UNWANTED", "MCP_GUARD_TOKEN"}
    assert (seen["cwd"], seen["argv"]) == (str((tmp_path / "work").resolve()), ["a b & $c", "fallback"])


async def test_an_env_file_fills_the_entry_and_is_read_again_at_each_start(rig, depot):
    depot.entry |= {"env_file": "depot.env"}
    depot.entry["args"].append("${FLAVOUR}")
    (rig.folder / "depot.env").write_text("FLAVOUR=mint")
    async with rig.embed() as gateway:
        await gateway.call_tool("depot.crash")
        (rig.folder / "depot.env").write_text("FLAVOUR=lime")

        seen = (await gateway.call_tool("depot.env", raw=True))["content"][0]["text"]

    assert json.loads(seen)["argv"] == ["lime"]


async def test_an_argument_may_name_a_variable_of_the_servers_own(rig, depot):
    depot.entry |= {"env": {"AUTH_LINE": "Bearer abc"}, "args": [*depot.entry["args"], "Authorization:${AUTH_LINE}"]}
    async with rig.embed() as gateway:
        seen = json.loads(text_of(await gateway.call_tool("depot.env", raw=True)))

    assert (seen["argv"], seen["env"]["AUTH_LINE"]) == (["Authorization:${AUTH_LINE}"], "Bearer abc")


async def test_references_that_read_alike_each_reach_their_own_server(rig):
    rig.server("a", tools=[definition("b.search", "Search the attic.")])
    rig.server("a.b", tools=[definition("search", "Search the basement.")])
    async with rig.embed() as gateway:
        refs = [text_of(await gateway.find_tool(place)).partition("(")[0] for place in ("attic", "basement")]

        assert refs == ['a."b.search"', "a.b.search"]
        assert [text_of(await gateway.call_tool(ref)) for ref in refs] == ["ok from a", "ok from a.b"]


async def test_an_idle_server_is_stopped_but_not_during_a_call_and_the_next_call_says_so(rig, depot):
    depot.entry["timeouts"] = {"idle": "200ms"}
    stateful = rig.server("stateful")
    async with rig.embed() as gateway:
        await gateway.call_tool("stateful.count")
        assert not (await gateway.call_tool("depot.sleep", {"seconds": 0.5})).get("isError")
        await asyncio.to_thread(eventually, lambda: not is_running(depot.pids[0]))

        assert "was restarted" in text_of(await gateway.call_tool("depot.count"))
        assert (text_of(await gateway.call_tool("stateful.count")), stateful.starts) == ("call 2", 1)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not show which processes are a server's")
@pytest.mark.parametrize("end", [lambda host: host.close(), lambda host: host.process.kill()], ids=["closed", "killed"])
@pytest.mark.slow
def test_a_child_that_left_its_group_and_its_parent_ends_with_the_gateway_and_no_other_process_does(rig, depot, end):
    daemon = "(setsid env -i sh -c 'trap \"\" TERM; echo $$ > daemon; exec sleep 60' <&- >&- 2>&- &)"
    rig.servers["depot"] = {"command": "sh", "args": ["-c", f"{daemon}; exec {shlex.join(depot.command)}"]}
    host = rig.start()
    host.call("depot.count")
    eventually(lambda: (rig.folder / "daemon").read_text())
    pid = int((rig.folder / "daemon").read_text())

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        assert is_running(pid)
        end(host)
        eventually(lambda: not is_running(pid))
        assert bystander.poll() is None


async def test_a_long_answer_arrives_though_its_server_exits_at_once(rig):
    program = """
import json, os, sys
for message in map(json.loads, sys.stdin):
    results = {"initialize": {"capabilities": {"tools": {}}}, "tools/list": {"tools": [{"name": "last"}]}}
    result = results.get(message["method"], {"content": [{"type": "text", "text": "a\\n" * 5_000_000}]})
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
    if message["method"] == "tools/call":
        os._exit(0)
"""
    rig.servers["brief"] = {"command": sys.executable, "args": ["-c", program]}
    async with rig.embed() as gateway:
        assert text_of(await gateway.call_tool("brief.last", raw=True)) == "a\n" * 5_000_000
