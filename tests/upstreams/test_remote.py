"""Servers over HTTP: a request is sent again only when it provably did not run."""

import asyncio
import re
import select
import socket
import ssl
import subprocess
import time
from email.utils import formatdate

import pytest

from mcp_guard.config.state import state_folder
from mcp_guard.storage.sqlite.server_log import ServerLog
from support.host import eventually, text_of
from support.remote import Loopback, Remote, SseRemote
from support.upstream import definition


def on_calls(action, times=1):
    """A gate that answers the first calls itself."""
    left = [None] * times

    def gate(request, message):
        if message.get("method") == "tools/call" and left:
            left.pop()
            action(request)
            return True
        return False

    return gate


def calls_posted(remote):
    return sum(message.get("method") == "tools/call" for _, message in remote.requests)


async def test_a_forgotten_session_is_replaced_and_the_refused_call_runs_once(rig):
    wiki = Remote(rig, "wiki")
    async with rig.embed() as gateway:
        await gateway.call_tool("wiki.count")
        wiki.sessions.clear()

        reply = text_of(await gateway.call_tool("wiki.count"))

    assert reply.startswith("call 1") and "restarted" in reply
    assert wiki.ran == ["count", "count"]


@pytest.mark.parametrize(
    ("failure", "verdict"),
    [
        (lambda request: request.reply(500, {"jsonrpc": "2.0", "error": {"code": -32603, "message": "x"}}), "unknown"),
        (lambda request: request.reply(503), "unknown"),
        (lambda request: request.connection.shutdown(socket.SHUT_RDWR), "unknown"),
        (lambda request: request.reply(200, b"{torn"), "unknown"),
        (lambda request: request.reply(200, b"", {"content-type": "text/event-stream"}), "unknown"),
        (lambda request: request.reply(200, b"<p>", {"content-type": "text/html"}), "unknown"),
        (lambda request: request.reply(202), "unknown"),
        (lambda request: request.reply(200, b" " * 65 * 2**20), "64 MB"),
        (lambda request: request.reply(424), "unknown"),
        (lambda request: request.reply(429), "Nothing ran"),
    ],
)
async def test_a_failed_call_is_not_posted_again_and_the_session_goes_on(rig, failure, verdict):
    wiki = Remote(rig, "wiki")
    wiki.gate = on_calls(failure)
    async with rig.embed() as gateway:
        failed = await gateway.call_tool("wiki.count")

        assert failed["isError"] and verdict in text_of(failed)
        assert calls_posted(wiki) == 1
        assert text_of(await gateway.call_tool("wiki.count")) == "call 1"


async def test_a_404_with_no_session_to_forget_is_not_sent_again(rig):
    wiki = Remote(rig, "wiki")

    def stateless(request, message):
        results = {"initialize": {"capabilities": {"tools": {}}}, "tools/list": {"tools": [definition("fetch")]}}
        result = results.get(message.get("method"))
        request.reply(200, {"jsonrpc": "2.0", "id": message["id"], "result": result}) if result else request.reply(404)
        return True

    wiki.gate = stateless
    async with rig.embed() as gateway:
        assert "unknown" in text_of(await gateway.call_tool("wiki.fetch"))

    assert calls_posted(wiki) == 1


async def test_a_redirect_is_followed_and_the_call_runs_once(rig):
    wiki = Remote(rig, "wiki")
    wiki.gate = on_calls(lambda request: request.reply(307, headers={"location": "/mcp/"}))
    async with rig.embed() as gateway:
        assert text_of(await gateway.call_tool("wiki.count")) == "call 1"

    assert wiki.ran == ["count"]


async def test_a_modern_server_gets_its_headers_and_a_cancellation_closes_the_request(rig):
    schema = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    wiki = Remote(rig, "wiki", modern=True, tools=[definition("hang", inputSchema=schema)])
    async with rig.configure(timeouts={"call": 0.3}).embed() as gateway:
        assert "unknown" in text_of(await gateway.call_tool("wiki.hang", {"region": "north"}))

    [headers] = [headers for headers, message in wiki.requests if message.get("method") == "tools/call"]
    assert (headers["mcp-name"], headers["mcp-param-region"]) == ("hang", "north")
    assert "notifications/cancelled" not in [message.get("method") for _, message in wiki.requests]


@pytest.mark.parametrize("kind", [Remote, SseRemote])
async def test_numbers_and_lone_surrogates_reach_a_remote_server_as_they_were_sent(rig, kind):
    wiki, bodies = kind(rig, "wiki"), []
    wiki.gate = lambda request, _: bodies.append(request.body.decode())
    arguments = '{"half":"\\ud83d","sum":12345678901234567.89,"version":1.10,"huge":1e400}'
    async with rig.embed() as gateway:
        assert text_of(await gateway.call_tool("wiki.count", arguments)) == "call 1"

    assert arguments in "".join(bodies)


@pytest.mark.parametrize(
    "refuse",
    [
        lambda request, _: request.reply(400, {"error": {"code": -32000, "message": "No valid ID"}}),
        lambda request, _: request.reply(410),
        lambda request, message: request.reply(
            400, {"id": message["id"], "error": {"code": 1, "message": "No session"}}
        ),
    ],
)
async def test_however_a_server_says_that_the_session_is_gone_the_call_runs_once_in_a_new_one(rig, refuse):
    wiki = Remote(rig, "wiki")

    def gate(request, message):
        is_lost = request.headers.get("mcp-session-id") not in (None, *wiki.sessions)
        return is_lost and "id" in message and not refuse(request, message)

    wiki.gate = gate
    async with rig.embed() as gateway:
        await gateway.call_tool("wiki.count")
        wiki.sessions.clear()

        assert text_of(await gateway.call_tool("wiki.count")).startswith("call 1")
    assert wiki.ran == ["count", "count"]


async def test_a_call_that_is_answered_with_the_end_of_its_session_is_not_sent_again(rig):
    wiki, ended = Remote(rig, "wiki"), []

    def gate(request, message):
        session = request.headers.get("mcp-session-id")
        if message.get("method") == "tools/call" and not ended:
            ended.append(session)
        error = {"code": -32603, "message": "browser session crashed"}
        return session in ended and "id" in message and not request.reply(200, {"id": message["id"], "error": error})

    wiki.gate = gate
    async with rig.embed() as gateway:
        reply = text_of(await gateway.call_tool("wiki.count"))

        assert "browser session crashed" in reply and "Nothing ran" not in reply
        assert [message.get("method") for _, message in wiki.requests].count("tools/call") == 1
        assert text_of(await gateway.call_tool("wiki.count")).startswith("call 1")


async def test_a_tools_own_error_about_a_session_is_not_sent_again(rig):
    wiki = Remote(rig, "wiki")
    async with rig.embed() as gateway:
        assert "No session" in text_of(await gateway.call_tool("wiki.fail", {"code": 1, "message": "No session"}))

    assert wiki.ran == ["fail"]


@pytest.mark.parametrize("spell", [str, lambda seconds: formatdate(time.time() + seconds + 0.999, usegmt=True)])
async def test_a_rate_limit_gives_its_wait_and_no_connection_is_opened_before_it(rig, spell):
    wiki = Remote(rig, "wiki")
    wiki.gate = lambda request, _: not request.reply(429, headers={"retry-after": spell(4700)})
    async with rig.embed() as gateway:
        replies = [text_of(await gateway.call_tool("wiki.count")) for _ in range(2)]

    assert all(re.search(r"Retry in (469\d|470[01]) s", reply) for reply in replies)
    assert len(wiki.requests) == 1


@pytest.mark.parametrize(("status", "verdict"), [(307, "Nothing ran"), (303, "The outcome is unknown")])
async def test_a_redirect_to_another_origin_is_not_followed(rig, status, verdict):
    wiki, other = Remote(rig, "wiki"), Remote(rig, "other")
    del rig.servers["other"]
    wiki.gate = on_calls(lambda request: request.reply(status, headers={"location": other.url}))
    async with rig.embed() as gateway:
        assert text_of(await gateway.call_tool("wiki.count")).startswith(verdict)

    assert not other.requests


async def test_a_call_that_is_given_up_frees_its_resumed_connection(rig):
    wiki, hung_up = Remote(rig, "wiki"), []

    def gate(request, message):
        if message.get("method") == "tools/call":
            request.open_stream()
            return request.wfile.write(b"id: e1\nretry: 10\ndata:\n\n")
        if "last-event-id" in request.headers:
            request.open_stream()
            hung_up.append(request.rfile.read(1))
        return "last-event-id" in request.headers

    wiki.gate = gate
    async with rig.configure(timeouts={"call": 0.5}).embed() as gateway:
        assert "unknown" in text_of(await gateway.call_tool("wiki.count"))
        await asyncio.to_thread(eventually, lambda: hung_up)

    assert len(wiki.received("tools/call")) == 1


def with_header(name, header):
    return definition(name, inputSchema={"type": "object", "properties": {"at": {"type": "string", **header}}})


async def test_a_tool_whose_header_parameter_is_invalid_is_left_out(rig):
    Remote(rig, "wiki", modern=True, tools=[with_header("good", {}), with_header("bad", {"x-mcp-header": "a b"})])
    async with rig.embed() as gateway:
        await gateway.ready()
        listed = text_of(await gateway.find_tool(server="wiki"))

    assert "wiki.good(" in listed and "bad" not in listed


async def test_after_a_header_mismatch_the_tool_is_listed_again_and_the_call_can_be_repeated(rig):
    wiki = Remote(rig, "wiki", modern=True, tools=[with_header("save", {})])
    mismatch = {"error": {"code": -32020, "message": "Header mismatch"}}
    wiki.gate = lambda request, message: (
        message.get("method") == "tools/call"
        and "mcp-param-at" not in request.headers
        and not request.reply(400, mismatch)
    )
    async with rig.embed() as gateway:
        await gateway.ready()
        wiki.sessions[None].tools = [with_header("save", {"x-mcp-header": "At"})]
        first, second = [text_of(await gateway.call_tool("wiki.save", {"at": "north"})) for _ in range(2)]

    assert first.startswith("Nothing ran") and "can be repeated" in first
    assert (second, wiki.ran) == ("ok from wiki", ["save"])


async def test_errors_show_no_secret_from_an_address_or_a_header(rig, caplog):
    wiki, gone = Remote(rig, "wiki"), Remote(rig, "gone")
    gone.stop()
    for server in (wiki, gone):
        server.entry["url"] = server.url.replace("//", "//me:hush-password@") + "/hush-in-the-path?key=hush-query"
        server.entry["headers"] = {"X-Api-Key": "hush-header"}
    wiki.gate = lambda request, _: not request.reply(403, {"path": request.path, "key": request.headers["x-api-key"]})
    async with rig.embed() as gateway:
        said = [text_of(await gateway.call_tool(ref)) for ref in ("wiki.count", "gone.count")]
        said.append(text_of(await gateway.find_tool("count")))

    assert "403" in said[0] and f"{gone.origin} could not be reached" in said[1]
    assert "hush" not in "".join(said) + "".join(
        r.getMessage() for r in caplog.records if r.name.startswith("mcp_guard")
    )


@pytest.fixture
def private_tls(tmp_path):
    """A server context whose certificate is its own authority, saved as ca.pem."""
    subject = [
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-addext",
        "keyUsage=keyCertSign,digitalSignature",
    ]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "key.pem"]
    subprocess.run(["openssl", "req", "-x509", *key, *subject, "-out", "ca.pem"], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    return context


class Tunnel(Loopback):
    """An HTTPS proxy that reaches loopback only."""

    used = 0

    def handle(self, request):
        self.used += 1
        with socket.create_connection(("127.0.0.1", int(request.path.rpartition(":")[2]))) as far:
            request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: request.connection, request.connection: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


async def test_a_private_authority_is_trusted_only_for_the_server_that_names_it(rig, private_tls):
    wiki = Remote(rig, "wiki", tls=private_tls)
    rig.servers |= {"trusting": wiki.entry | {"ca_file": "ca.pem"}, "mistaken": wiki.entry | {"ca_file": "no.pem"}}
    async with rig.embed() as gateway:
        said = {name: text_of(await gateway.call_tool(f"{name}.count")) for name in rig.servers}

    assert said["trusting"] == "call 1"
    assert "certificate" in said["wiki"] and "ca_file" in said["wiki"]
    assert "no.pem cannot be used" in said["mistaken"]


async def test_the_systems_certificates_are_trusted(rig, private_tls, monkeypatch, tmp_path):
    Remote(rig, "wiki", tls=private_tls)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    async with rig.embed() as gateway:
        assert text_of(await gateway.call_tool("wiki.count")) == "call 1"


@pytest.mark.parametrize(("no_proxy", "tunnelled"), [("", True), ("127.0.0.1", False)])
async def test_https_proxy_and_no_proxy_are_honoured(rig, private_tls, monkeypatch, no_proxy, tunnelled):
    Remote(rig, "wiki", tls=private_tls).entry["ca_file"] = "ca.pem"
    tunnel = Tunnel(rig)
    monkeypatch.setenv("HTTPS_PROXY", tunnel.origin)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    async with rig.embed() as gateway:
        assert text_of(await gateway.call_tool("wiki.count")) == "call 1"

    assert bool(tunnel.used) == tunnelled


async def test_an_idle_session_is_ended_and_the_next_call_opens_another(rig, monkeypatch):
    monkeypatch.setattr("mcp_guard.config.servers._IDLE_SECONDS", 0.2)
    wiki = Remote(rig, "wiki")
    async with rig.embed() as gateway:
        await gateway.call_tool("wiki.count")
        await asyncio.to_thread(eventually, lambda: "timeouts.idle" in str(ServerLog(state_folder()).lines("wiki")))

        reply = text_of(await gateway.call_tool("wiki.count"))

    assert (reply.startswith("call 1"), "restarted" in reply, wiki.ran) == (True, True, ["count", "count"])
