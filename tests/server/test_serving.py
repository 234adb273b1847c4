"""The life of a `serve` process: its clients' connections, a changed configuration, and its end."""

import json
import threading
import time

import pytest

from support.host import MODERN, eventually, text_of
from support.remote import Remote, SseRemote
from support.rig import is_running
from support.serving import HttpHost, SseHost, in_background, plain_client, serve, shared_rig

FORMS = {"elicitation": {}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with shared_rig(tmp_path_factory) as site:
        site.locals = {name: site.server(name) for name in ("own", "shared", "asks", "busy")}
        site.late = SseRemote(site, "late")
        site.url = serve(site) + "/mcp"
        HttpHost(site, site.url).find("echo")  # by now the gateway has listed its servers
        yield site


def question(message):
    asked = {"message": message, "requestedSchema": {"type": "object"}}
    return {"method": "elicitation/create", "params": asked}


def modern(rig, site, answer=lambda asked: {"action": "accept", "content": {"for": asked["params"]["message"]}}):
    return HttpHost(rig, site.url, version=MODERN, capabilities=FORMS, answer=answer)


def test_each_session_has_its_own_server_which_ends_with_it(site, rig):
    ann, bob = HttpHost(rig, site.url), HttpHost(rig, site.url)
    assert [text_of(host.call("own.count")) for host in (ann, ann, bob)] == ["call 1", "call 2", "call 1"]
    [bobs_server] = site.locals["own"].pids

    bob.close()

    eventually(lambda: not is_running(bobs_server))
    assert text_of(ann.call("own.count")) == "call 3"


def test_modern_clients_share_one_server(site, rig):
    assert [text_of(modern(rig, site).call("shared.count")) for _ in range(2)] == ["call 1", "call 2"]


def test_a_question_that_could_be_for_either_of_two_modern_clients_goes_to_neither(site, rig):
    ann, bob = modern(rig, site), modern(rig, site)
    sleeping = in_background(ann.call, "busy.sleep", {"seconds": 1})
    eventually(site.locals["busy"].runs)

    assert "cannot tell whom to ask" in text_of(bob.call("busy.ask", question("bob")))
    sleeping.result(30)
    assert ann.questions == bob.questions == []


def test_modern_clients_take_turns_at_an_older_server_from_its_first_question_on(site, rig):
    may_answer = threading.Event()
    ann, bob = modern(rig, site, lambda _: may_answer.wait(20) and {"action": "decline"}), modern(rig, site)
    first = in_background(ann.call, "asks.ask", question("ann"))
    eventually(lambda: ann.questions)

    second = in_background(bob.call, "asks.ask", question("bob"))
    time.sleep(0.3)
    assert site.locals["asks"].runs() == 1
    may_answer.set()

    assert json.loads(text_of(first.result(30))) == {"action": "decline"}
    assert json.loads(text_of(second.result(30)))["content"] == {"for": "bob"}
    assert len(ann.questions) == len(bob.questions) == 1


def test_the_late_question_of_a_call_that_was_given_up_reaches_no_other_modern_client(site, rig):
    ann, bob, server = modern(rig, site), modern(rig, site), site.late
    ann.call("late.echo")
    ann.client.timeout = 0.3
    assert in_background(ann.call, "late.hang").exception(30)
    eventually(lambda: server.received("notifications/cancelled"))
    sleeping = in_background(bob.call, "late.sleep", {"seconds": 0.5})
    eventually(lambda: "sleep" in server.ran)

    session = list(server.sessions.values())[-1]
    session.send({"id": "late", **question("ann")})

    assert "error" in eventually(lambda: session.answers.get("late"))
    sleeping.result(30)
    assert bob.questions == []


def test_a_changed_configuration_reaches_the_gateway_and_the_routes_and_drops_no_call(rig):
    wiki, old = Remote(rig, "wiki"), SseRemote(rig, "old")
    Remote(rig, "gone")
    url, changed = serve(rig.configure(policy={"confirm": ["wiki.count"]})) + "/mcp", threading.Event()
    agree_later = {"capabilities": FORMS, "answer": lambda _: changed.wait(30) and {"action": "accept"}}
    gateway, route = HttpHost(rig, url, **agree_later).listen(), HttpHost(rig, f"{url}/wiki", **agree_later)
    streaming = SseHost(rig, f"{url}/old")
    gateway.tools()
    in_flight = [in_background(gateway.call, "wiki.count"), in_background(route.use, "count")]
    eventually(lambda: gateway.questions and route.questions)

    del rig.servers["gone"]
    Remote(rig, "added")
    wiki.entry["headers"] = old.entry["headers"] = {"x-region": "south"}
    rig.configure(policy={"deny": ["*.env"]})
    eventually(lambda: gateway.heard("notifications/tools/list_changed"))
    changed.set()

    assert [text_of(call.result(30)) for call in in_flight] == ["call 1", "call 1"]
    assert route.use("env")["isError"]
    assert streaming.use("env")["isError"]
    assert text_of(route.use("echo")) == text_of(streaming.use("echo")) == "{}"
    assert [headers for headers, sent in wiki.requests if sent.get("method") == "tools/call"][-1]["x-region"] == "south"
    assert text_of(HttpHost(rig, f"{url}/added").use("echo")) == "{}"
    assert rig.enter_context(plain_client()).post(f"{url}/gone").status_code == 404


@pytest.mark.slow
def test_sigterm_ends_it_cleanly_with_streams_open_and_leaves_no_child(rig):
    stubborn, wiki, old = rig.server("local", stubborn=True), Remote(rig, "wiki"), SseRemote(rig, "old")
    url = serve(rig.configure(limits={"drain": 0.2})) + "/mcp"
    for host in (HttpHost(rig, url).listen(), HttpHost(rig, url, version=MODERN)):
        in_background(host.call, "local.hang")
    for host in (HttpHost(rig, f"{url}/wiki"), SseHost(rig, f"{url}/old")):
        in_background(host.use, "hang")
    eventually(lambda: stubborn.runs() == 2 and wiki.ran and old.ran)

    rig.serving.terminate()

    assert rig.serving.wait(20) == 0
    children = [pid for start in stubborn.received("started") for pid in start["pids"]]
    assert eventually(lambda: not any(map(is_running, children)), 5)
    assert "Traceback" not in rig.serving_log.read_text()
