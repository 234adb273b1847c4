"""What holds on every way in: /mcp and the routes, in both eras and over legacy SSE."""

import json
import threading

import pytest

from support.guards import AWS_KEY
from support.host import LEGACY, MODERN, eventually, ref_of, text_of
from support.remote import Remote, SseRemote
from support.serving import HttpHost, SseHost, in_background, serve, shared_rig
from support.upstream import BUILT_IN, definition, parcels

FORMS = {"elicitation": {}}
TOOLS = [definition(name) for name in (*BUILT_IN, "wipe", "pay")]
WAYS = {
    "gateway, legacy": ("/mcp", "wiki", HttpHost, LEGACY),
    "gateway, modern": ("/mcp", "new", HttpHost, MODERN),
    "route, legacy": ("/mcp/wiki", "wiki", HttpHost, LEGACY),
    "route, modern": ("/mcp/new", "new", HttpHost, MODERN),
    "route, sse": ("/mcp/old", "old", SseHost, LEGACY),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with shared_rig(tmp_path_factory) as site:
        site.remotes = {
            "wiki": Remote(site, "wiki", tools=TOOLS),
            "new": Remote(site, "new", tools=TOOLS, modern=True),
            "old": SseRemote(site, "old", tools=TOOLS),
        }
        site.configure(policy={"deny": ["*.wipe"], "confirm": ["*.pay"]}, redaction="redact")
        site.origin = serve(site)
        yield site


class Way:
    def __init__(self, site, rig, path, name, kind, version):
        self.server, self.is_modern, self.is_route = site.remotes[name], version == MODERN, path != "/mcp"
        self.connect = lambda **options: kind(rig, site.origin + path, version=version, **options)
        self._name = name
        self.server.ran.clear()
        self.server.requests.clear()
        self.server.hung_up.clear()

    def params(self, tool, arguments):
        if self.is_route:
            return {"name": tool, "arguments": arguments}
        return {"name": "call_tool", "arguments": {"tool_ref": f"{self._name}.{tool}", "arguments": arguments}}

    def call(self, host, tool, /, **arguments):
        return host.result("tools/call", self.params(tool, arguments) | {"_meta": {"progressToken": "mine"}})


@pytest.fixture(params=WAYS)
def way(request, site, rig):
    return Way(site, rig, *WAYS[request.param])


def question(message):
    return {"method": "elicitation/create", "params": {"message": message, "requestedSchema": {"type": "object"}}}


def test_arguments_arrive_as_they_were_sent(way):
    arguments = {"z": 2**70, "a": ["é", None]}

    assert text_of(way.call(way.connect(), "echo", **arguments)) == json.dumps(arguments)


def test_a_cut_result_is_recovered_exactly_from_one_run(way):
    host = way.connect()

    view = way.call(host, "parcels", count=600)

    assert len(text_of(view)) < len(json.dumps(parcels(600))) / 4
    assert host.read_all(ref_of(view), max_tokens=50_000) == json.dumps(parcels(600))
    assert way.server.ran == ["parcels"]


def test_a_denied_tool_is_not_shown_and_does_not_run(way):
    host = way.connect()

    assert way.call(host, "wipe")["isError"]
    shown = " ".join(host.tools()) if way.is_route else host.find("", server=way.server.script["name"])
    assert "pay" in shown
    assert "wipe" not in shown
    assert way.server.ran == []


def test_secrets_are_redacted_in_results_and_in_progress(way):
    host = way.connect()

    result = way.call(host, "echo", key=AWS_KEY)
    way.call(host, "sleep", steps=1, message=f"using {AWS_KEY}")

    assert eventually(lambda: host.heard("notifications/progress"))[0]["message"].startswith("using ")
    assert "key" in text_of(result)
    assert AWS_KEY not in repr([result, host.notifications])


@pytest.mark.parametrize(("action", "runs"), [("accept", ["pay"]), ("decline", [])])
def test_a_call_that_needs_confirming_runs_only_if_the_user_agrees(way, action, runs):
    host = way.connect(capabilities=FORMS, answer=lambda _: {"action": action})

    result = way.call(host, "pay", euros=5)

    assert ['"euros":5' in each["params"]["message"] for each in host.questions] == [True]
    assert way.server.ran == runs
    assert result.get("isError", False) == (not runs)


def test_a_client_that_cannot_confirm_is_refused_whatever_another_can_do(way):
    plain, _ = way.connect(), way.connect(capabilities=FORMS)

    assert way.call(plain, "pay")["isError"]
    assert plain.questions == way.server.ran == []


def test_each_client_gets_its_own_progress_under_the_same_token(way):
    hosts = {name: way.connect() for name in ("ann", "bob")}

    calls = [in_background(way.call, host, "sleep", seconds=0.3, steps=3, message=name) for name, host in hosts.items()]

    for call, (name, host) in zip(calls, hosts.items(), strict=True):
        call.result(30)
        heard = host.heard("notifications/progress")
        assert heard == [{"progressToken": "mine", "progress": step, "message": name} for step in (1, 2, 3)]


def test_each_client_gets_its_own_question_while_both_are_open(way):
    both_asked = threading.Barrier(2)

    def answer(asked):
        both_asked.wait(20)
        return {"action": "accept", "content": {"for": asked["params"]["message"]}}

    hosts = {name: way.connect(capabilities=FORMS, answer=answer) for name in ("ann", "bob")}

    calls = [in_background(way.call, host, "ask", **question(name)) for name, host in hosts.items()]

    for call, (name, host) in zip(calls, hosts.items(), strict=True):
        assert json.loads(text_of(call.result(30)))["content"] == {"for": name}
        assert [each["params"]["message"] for each in host.questions] == [name]


def test_cancelling_reaches_the_server_and_spares_another_clients_call_of_the_same_id(way):
    quitter, stayer = way.connect(), way.connect()
    staying = in_background(stayer.request, "tools/call", way.params("sleep", {"seconds": 0.6}), "same")
    eventually(lambda: "sleep" in way.server.ran)

    if way.is_modern:
        quitter.client.timeout = 0.3
        quitting = in_background(quitter.request, "tools/call", way.params("hang", {}), "same")
        assert quitting.exception(30), "a modern client cancels by hanging up"
        assert eventually(lambda: way.server.hung_up)[0]["params"]["name"] == "hang"
    else:
        in_background(quitter.request, "tools/call", way.params("hang", {}), "same")
        eventually(lambda: "hang" in way.server.ran)
        quitter.post({"method": "notifications/cancelled", "params": {"requestId": "same"}})
        [cancelled] = eventually(lambda: way.server.received("notifications/cancelled"))
        assert cancelled["params"]["requestId"] == way.server.received("tools/call")[-1]["id"]
    assert text_of(staying.result(30)["result"]).startswith("ok from")


def test_a_clients_headers_go_through_a_route_alone_and_are_never_stored(way, site):
    secrets = {"authorization": "Bearer ann-4f9c21", "x-tenant": "tenant-77ab03"}

    way.call(way.connect(headers=secrets), "parcels", count=600)
    way.call(way.connect(), "echo")

    first, second = (headers for headers, message in way.server.requests if message.get("method") == "tools/call")
    assert (secrets.items() <= first.items()) == way.is_route
    assert not secrets.keys() & second.keys()
    written = b"".join(file.read_bytes() for file in site.folder.rglob("*") if file.is_file())
    assert b"parcels" in written
    assert b"4f9c21" not in written
    assert b"77ab03" not in written
