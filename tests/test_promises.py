"""The promises of docs/tools.md, on the real command."""

import json
import os
import signal
import sqlite3
from contextlib import closing

import pytest

from mcp_guard.core import jsontext
from support.host import MODERN, eventually, ref_of, text_of
from support.rig import is_running
from support.upstream import parcels, text


@pytest.fixture
def depot(rig):
    return rig.server("depot")


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", MODERN])
@pytest.mark.slow
def test_a_host_of_any_version_gets_the_three_tools_while_a_server_is_still_starting(rig, depot, version):
    rig.server("sleepy", delay=45)
    host = rig.start(version=version)

    tools = host.tools()

    assert list(tools) == ["find_tool", "call_tool", "read_result"]
    assert "depot, sleepy" in tools["find_tool"]["description"]
    assert "readOnlyHint" not in tools["call_tool"].get("annotations", {})
    assert text_of(host.call("depot.count")) == "call 1"
    assert version == MODERN or host.welcome["protocolVersion"] == version
    host.process.terminate()


def test_arguments_and_small_results_pass_untouched(rig, depot):
    host = rig.start()
    arguments = '{"z":1.10,"a":1e400,"n":-0,"big":%s,"half":"\\ud83d","text":"{\\"x\\": 1}"}' % (2**80)
    reply = host.expect()
    call = f'{{"name":"call_tool","arguments":{{"tool_ref":"depot.count","arguments":{arguments}}}}}'
    host.write_line(f'{{"jsonrpc":"2.0","id":{reply.id},"method":"tools/call","params":{call}}}')
    reply.result(30)
    result = '{"x":[2.50],"content":[{"type":"scent","n":null},{"type":"text","text":"\\udc00","x":1}],"isError":false}'

    host.call("depot.write", {"line": f'{{"jsonrpc":"2.0","id":@ID,"result":{result}}}\n'})

    assert f'"arguments":{arguments}' in depot.received("tools/call")[0]["line"]
    assert result in host.lines[-1]


def test_a_cut_result_is_recovered_after_a_kill_by_another_gateway_without_a_second_run(rig, depot):
    first = rig.start()
    view = first.call("depot.parcels", {"count": 3000})
    first.process.kill()

    second = rig.start()

    assert len(text_of(view)) < 10_000
    assert ref_of(view) in text_of(view)
    assert second.read_all(ref_of(view)) == json.dumps(parcels(3000))
    assert second.recover(ref_of(view)) == text(json.dumps(parcels(3000)))
    assert (depot.runs(), depot.starts) == (1, 1)


async def test_raw_asks_for_the_whole_and_focus_stays_in_the_gateway(rig, depot):
    async with rig.embed() as gateway:
        whole = await gateway.call_tool("depot.parcels", {"count": 3000}, raw=True)
        focused = await gateway.call_tool("depot.parcels", {"count": 3000}, focus=parcels(3000)[1234]["code"])

    assert whole == text(json.dumps(parcels(3000)))
    assert parcels(3000)[1234]["code"] in text_of(focused)
    assert [call["params"]["arguments"] for call in depot.received("tools/call")] == [{"count": 3000}] * 2


async def test_arguments_as_json_text_are_parsed_and_broken_ones_run_nothing(rig, depot):
    async with rig.embed() as gateway:
        parsed = await gateway.call_tool("depot.echo", '{"city": "Oslo", "inner": "{\\"a\\": 1}"}')
        refused = [await gateway.call_tool("depot.echo", bad) for bad in ("{oops", "[1]", '{"a":1,"a":2}')]
        beside = await gateway.handle("call_tool", {"tool_ref": "depot.echo", "city": "Oslo"})
        typo = await gateway.call_tool("depot.parcel")

    assert json.loads(text_of(parsed)) == {"city": "Oslo", "inner": '{"a": 1}'}
    assert all(reply["isError"] for reply in (*refused, beside, typo))
    assert "put city inside `arguments`" in text_of(beside)
    assert "depot.parcels" in text_of(typo)
    assert depot.runs() == 1


async def test_a_protocol_error_becomes_an_error_result_with_its_message(rig, depot):
    async with rig.embed() as gateway:
        reply = await gateway.call_tool("depot.fail", {"code": -32020, "message": "over quota", "data": {"wait": 9}})

    assert reply["isError"]
    assert "over quota" in text_of(reply) and '"wait":9' in text_of(reply)
    assert depot.runs() == 1


@pytest.mark.parametrize("fault", ["a file for a folder", "corrupt", "newer", "shrinking"])
async def test_when_shrinking_or_the_store_fails_the_raw_result_goes_out(rig, depot, state, monkeypatch, fault):
    if fault == "a file for a folder":
        state.write_text("in the way")
    elif fault == "shrinking":
        monkeypatch.setattr("mcp_guard.views.result.shrink", lambda *_, **__: 1 / 0)
    else:
        state.mkdir()
        for name in ("snapshots.db", "catalog.db", "activity.db"):
            if fault == "corrupt":
                (state / name).write_bytes(os.urandom(9000))
            else:
                with closing(sqlite3.connect(state / name)) as database:
                    database.execute("pragma user_version = 99")

    async with rig.embed() as gateway:
        reply = await gateway.call_tool("depot.parcels", {"count": 3000})

    assert reply == text(json.dumps(parcels(3000)))
    assert depot.runs() == 1


@pytest.mark.parametrize(("guard", "runs"), [("Guards.admit", 0), ("screen", 1), ("Guards.review", 0)])
async def test_when_a_guard_fails_nothing_gets_through(rig, depot, monkeypatch, guard, runs):
    monkeypatch.setattr(f"mcp_guard.guards.guards.{guard}", lambda *_, **__: 1 / 0)

    async with rig.embed() as gateway:
        reply = await gateway.call_tool("depot.echo", {"word": "marmalade"})

    assert reply["isError"] and "marmalade" not in text_of(reply)
    assert depot.runs() == runs


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_gateway(rig, ending):
    stubborn = rig.server("stubborn", stubborn=True)
    host = rig.start()
    host.call("stubborn.count")
    assert all(map(is_running, stubborn.pids))

    host.process.send_signal(ending) if ending else host.process.stdin.close()

    eventually(lambda: not any(map(is_running, stubborn.pids)), 10)
    assert "Traceback" not in rig.log.read_text()


def test_logs_and_state_hold_no_arguments_credentials_or_small_results(rig, depot, state, monkeypatch):
    monkeypatch.setenv("DEPOT_TOKEN", "walrus-credential")
    depot.entry["env"] = {"API_KEY": "${DEPOT_TOKEN}"}
    rig.server("broken", crash="refused walrus-credential").entry["env"] = {"API_KEY": "${DEPOT_TOKEN}"}
    host = rig.start()
    host.call("depot.echo", {"note": "walrus-argument"})
    ref = ref_of(host.call("depot.parcels", {"count": 3000}))
    failure = text_of(host.call("broken.count"))
    host.close()

    kept = {path.name: path.read_bytes() for path in [*state.iterdir(), rig.log] if path.is_file()}

    assert "refused ***" in failure
    assert not [name for name, data in kept.items() if b"walrus" in data]
    assert not [name for name, data in kept.items() if ref.encode() in data]
    assert state.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("entry", ["start", "wrap"])
def test_a_view_is_not_written_back_over_its_original(rig, depot, entry):
    host = rig.start() if entry == "start" else rig.wrap(depot)

    def use(name, **arguments):
        return host.call(f"depot.{name}", arguments) if entry == "start" else host.use(name, **arguments)

    refusal = use("echo", page={"body": text_of(use("parcels", count=3000)).replace("Bergen", "Bern")})

    assert refusal["isError"] and "read_result" in text_of(refusal)
    assert depot.runs("echo") == 0


def test_a_hosts_unreadable_request_gets_an_error_and_the_next_one_works(rig, depot):
    host = rig.start()
    reply = host.expect()

    host.write_line("not even json")
    host.write_line(f'{{"jsonrpc":"2.0","id":{reply.id},"method":"tools/call","params":{"[" * 50_000}}}')

    assert reply.result(30)["error"]["code"] == -32700
    assert host.request("no/such")["error"]["code"] == -32601
    assert host.request("tools/call", {"name": "nothing"})["error"]["code"] == -32602
    assert host.result("ping") == {}
    deep = jsontext.loads("[" * 900 + "]" * 900)
    assert not host.call("depot.count", jsontext.dumps({"deep": deep})).get("isError")
