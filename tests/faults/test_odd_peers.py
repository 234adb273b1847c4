"""Hosts and servers that keep to the protocol, but behave as few do."""

import json
import subprocess
import time

import pytest

from faults.scale import MARKS
from support import MCP_GUARD
from support.host import envelope, eventually, text_of
from support.remote import Remote
from support.serving import HttpHost, in_background, serve

pytestmark = MARKS

DEEP = "[" * 300 + "]" * 300


def answering(members):
    """The arguments that make `write` answer with these members."""
    return {"line": f'{{"jsonrpc":"2.0","id":@ID,{members}}}\n'}


def test_a_host_may_write_all_its_requests_before_it_reads_a_reply(rig):
    def ask(numbers):
        for number in numbers:
            call = {"name": "x" * 3000, "_meta": envelope({})}
            request = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": call}
            gateway.stdin.write(json.dumps(request).encode() + b"\n")
            gateway.stdin.flush()
            time.sleep(0.005)  # or all would be read before the first is answered

    command = [*MCP_GUARD, "start", "--config", str(rig.configure().config)]
    gateway = rig.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    rig.callback(gateway.kill)
    ask([0])
    gateway.stdout.readline()

    in_background(ask, range(1, 150)).result(20)

    assert {json.loads(gateway.stdout.readline())["id"] for _ in range(1, 150)} == set(range(1, 150))


async def test_an_error_may_have_members_of_any_name(rig):
    rig.server("depot")

    async with rig.embed() as gateway:
        reply = await gateway.call_tool("depot.write", answering('"error":{"code":1,"message":"torn","cls":"IOError"}'))

    assert "torn" in text_of(reply)


async def test_deep_arguments_cross_http(rig):
    Remote(rig, "remote")

    async with rig.embed() as gateway:
        assert DEEP in text_of(await gateway.call_tool("remote.echo", {"deep": json.loads(DEEP)}, raw=True))


def test_any_result_reaches_an_http_host_as_it_was_spelled(rig):
    rig.server("depot")
    host = HttpHost(rig, f"{serve(rig)}/mcp")

    for value in ('"\\ud83d"', DEEP, "1e400", "1.10"):
        arguments = {"tool_ref": "depot.write", "arguments": answering(f'"result":{{"content":[],"x":{value}}}')}
        host.request("tools/call", {"name": "call_tool", "arguments": arguments})

        assert f'"x":{value}' in host.response.text


@pytest.mark.parametrize("kind", [None, "application/json", "text/event-stream"])
@pytest.mark.slow
def test_a_cancelled_call_that_is_never_answered_keeps_no_connection(rig, kind):
    def never_answer(request, message):
        if message.get("params", {}).get("name") != "hang":
            return False
        if kind:
            request.send_response(200)
            request.send_header("content-type", kind)
            request.end_headers()
            request.wfile.flush()
        request.rfile.read(1)
        hung_up.append(message["id"])
        return True

    hung_up, remote = [], Remote(rig, "remote")
    remote.gate = never_answer
    rig.servers["remote"]["timeouts"] = {"call": 1}
    host = rig.start()
    assert text_of(host.call("remote.count")) == "call 1"

    assert "unknown" in text_of(host.call("remote.hang"))

    eventually(lambda: hung_up)
    assert host.call("remote.count") == {"content": [{"type": "text", "text": "call 2"}]}
