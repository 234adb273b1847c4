"""Input past a limit fails its own call with a message, in a gateway whose memory and processor time are capped."""

import json
import sys

import pytest

from faults.scale import MARKS, MEGABYTE, children, megabytes, scaled
from support.host import MODERN, eventually, ref_of, text_of
from support.remote import Remote
from support.serving import HttpHost, serve
from support.upstream import text

pytestmark = MARKS

MOST_MEGABYTES = 400
MOST_SECONDS = 30
FLOOD_MEGABYTES = scaled(70, 1000)
FILLER = b"x" * MEGABYTE
REPLY_START = b'{"jsonrpc":"2.0","id":%d,"result":{"content":[{"type":"text","text":"'
ENDLESS = f"""
import json, sys
for line in sys.stdin:
    message = json.loads(line)
    if message["method"] == "tools/call":
        while sys.stdout.buffer.write(b"x" * {MEGABYTE}):
            pass
    if "id" in message:
        result = {{"protocolVersion": "2025-11-25", "capabilities": {{}}, "tools": [{{"name": "flood"}}]}}
        print(json.dumps({{"jsonrpc": "2.0", "id": message["id"], "result": result}}), flush=True)
"""


@pytest.fixture
def capped(rig):
    """Call it with the gateway's process. Past its processor time the system ends it, and its peak is read at last."""
    import resource

    rig.server("depot")
    watched = []

    def cap(process):
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (4 * MOST_MEGABYTES * MEGABYTE,) * 2)
        watched.append(process.pid)

    yield cap
    print(f"\npeak {(peak := megabytes(watched[0], 'VmHWM'))} MB")
    assert peak < MOST_MEGABYTES


def flood(write, start=b""):
    write(start)
    for _ in range(FLOOD_MEGABYTES):
        write(FILLER)


def is_well(host):
    return text_of(host.call("depot.echo", {"still": "here"})) == '{"still": "here"}'


def nested(depth):
    return "[" * depth + '"deep"' + "]" * depth


@pytest.mark.slow
def test_a_server_that_never_ends_its_line_fails_its_own_call(rig, capped):
    rig.servers["endless"] = {"command": sys.executable, "args": ["-S", "-c", ENDLESS]}
    host = rig.start()
    capped(host.process)

    call = host.send_call("endless.flood")

    assert is_well(host)
    assert "over the limit of 64 MB and never ended its line" in text_of(call.result(60)["result"])
    eventually(lambda: len(children(host.process.pid)) == 2)


def test_a_message_over_64_mb_from_the_host_or_a_remote_server_fails_its_own_call(rig, capped):
    def answer_too_much(request, message):
        if kind := message.get("params", {}).get("arguments", {}).get("kind"):
            request.send_response(200)
            request.send_header("content-type", kind)
            request.end_headers()
            flood(request.wfile.write, b"data: " * ("stream" in kind) + REPLY_START % message["id"])
        return kind

    remote = Remote(rig, "remote")
    remote.gate = answer_too_much
    host = rig.start()
    capped(host.process)
    request = host.expect()

    flood(host.process.stdin.write, b'{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"' % request.id)
    host.write_line('"}}')

    assert "64 MB" in request.result(60)["error"]["message"]
    for kind in ("application/json", "text/event-stream"):
        reply = text_of(host.call("remote.echo", {"kind": kind}))
        assert "unknown" in reply and "limit" in reply
    assert text_of(host.call("remote.count")) == "call 1"
    assert is_well(host)


def test_a_request_over_64_mb_is_refused_over_http(rig, capped):
    host = HttpHost(rig, f"{serve(rig)}/mcp", version=MODERN)
    capped(rig.serving)

    assert host.client.post(host.url, content=iter([FILLER] * FLOOD_MEGABYTES)).status_code == 413
    assert is_well(host)


def test_json_nested_too_deeply_is_text_and_up_to_there_it_is_data(rig, capped):
    host = rig.start()
    capped(host.process)
    padding = json.dumps(list(range(5000)))

    for depth in (1023, 1024, scaled(50_000, 4_000_000)):
        whole = f'{{"a":{padding},"b":{nested(depth)}}}'
        ref = ref_of(host.call("depot.reply", {"result": text(whole)}))
        answer = text_of(host.use("read_result", result_ref=ref, path="$.a[4321]"))

        assert "4321" in answer if depth < 1024 else "this result is text" in answer
        assert host.read_all(ref, max_tokens=200_000) == whole
    line = f'{{"jsonrpc":"2.0","id":@ID,"result":{{"content":[],"structuredContent":{nested(100_000)}}}}}\n'
    assert "nested too deeply" in text_of(host.call("depot.write", {"line": line}))
    assert is_well(host)


@pytest.mark.slow
def test_a_query_is_stopped_after_five_seconds_and_stalls_no_call(rig, capped):
    host = rig.start()
    capped(host.process)
    ref = ref_of(host.call("depot.reply", {"result": text(json.dumps([{"n": n, "a": "a" * 50} for n in range(3000)]))}))
    counting = "with recursive c(n) as (select 1 union all select n + 1 from c) select count(*) from c"
    selectors = [{"sql": counting}, *scaled([], [{"grep": r"(a+)+\1b"}, {"path": "$[?@.a =~ /(a+)+b/]"}])]

    reads = [
        host.send("tools/call", {"name": "read_result", "arguments": {"result_ref": ref} | each}) for each in selectors
    ]

    assert is_well(host) and not any(read.done() for read in reads)
    assert all("stopped after 5 seconds" in text_of(read.result(60)["result"]) for read in reads)
    assert len(children(host.process.pid)) == 2
