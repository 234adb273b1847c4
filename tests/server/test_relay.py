"""What servers say and ask reaches the host, whichever era each of them speaks."""

import itertools
import json

import pytest

from support.host import LEGACY, MODERN, eventually, text_of

ABLE = {"elicitation": {"form": {}}, "sampling": {}, "roots": {"listChanged": True}}
QUESTIONS = {
    "elicitation/create": {"message": "Which floor?", "requestedSchema": {"type": "object"}, "x-unknown": None},
    "sampling/createMessage": {"messages": [], "maxTokens": 5},
    "roots/list": {"x-unknown": 1},
}


def answer(question):
    return {"about": question["method"], "saw": question["params"], "x-unknown": None}


def call_answering(host, tool_ref, arguments):
    """Call a tool, and answer the way a modern host does if it pauses."""
    result = host.send_call(tool_ref, arguments).result(30)["result"]
    while result.get("resultType") == "input_required":
        answers = {key: answer(question) for key, question in result["inputRequests"].items()}
        reply = host.send_call(tool_ref, arguments, inputResponses=answers, requestState=result["requestState"])
        result = reply.result(30)["result"]
    return result


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_questions_progress_logs_and_cancellation_cross_both_eras(rig, version):
    servers = [rig.server("old"), rig.server("new", modern=True)]
    host = rig.start(version=version, capabilities=ABLE | {"x-private": {}}, answer=answer)
    for server in servers:
        for method, params in QUESTIONS.items():
            question = {"method": method, "params": params}
            assert json.loads(text_of(call_answering(host, f"{server.name}.ask", question))) == answer(question)
        assert sum("requestState" not in call["params"] for call in server.received("tools/call")) == len(QUESTIONS)

        host.notifications.clear()
        host.send_call(f"{server.name}.sleep", {"steps": 30}, _meta={"progressToken": "mine", "x-trace": 7}).result(30)
        progress = [(each["progressToken"], each["progress"]) for each in host.heard("notifications/progress")]
        assert progress == [("mine", step) for step in range(1, 31)]
        assert server.received("tools/call")[-1]["params"]["_meta"]["x-trace"] == 7

        wants_warnings = {"io.modelcontextprotocol/logLevel": "warning"}
        if version == LEGACY:
            host.result("logging/setLevel", {"level": "warning"})
        for level in ("info", "error"):
            said = {"method": "notifications/message", "params": {"level": level, "data": {"n": None}}}
            host.send_call(f"{server.name}.say", said, _meta=wants_warnings).result(30)
        assert host.heard("notifications/message") == [{"level": "error", "data": {"n": None}}]

        hanging = host.send_call(f"{server.name}.hang")
        eventually(lambda server=server: server.runs("hang"))
        host.write({"method": "notifications/cancelled", "params": {"requestId": hanging.id}})
        [cancelled] = eventually(lambda server=server: server.received("notifications/cancelled"))
        assert cancelled["params"]["requestId"] == server.received("tools/call")[-1]["id"]
        assert not hanging.done()

    assert servers[0].received("initialize")[0]["params"]["capabilities"] == ABLE


def test_a_server_is_offered_only_what_the_host_has(rig):
    old, new = rig.server("old"), rig.server("new", modern=True)
    host = rig.start(version="2025-03-26", capabilities={"roots": {"listChanged": True}})
    question = {"method": "elicitation/create", "params": QUESTIONS["elicitation/create"]}

    replies = [text_of(host.call(f"{name}.ask", question)) for name in ("old", "new")]
    host.write({"method": "notifications/roots/list_changed"})

    assert all("does not support elicitation/create" in reply for reply in replies)
    assert not host.questions
    hello = old.received("initialize")[0]["params"]
    assert (hello["capabilities"], hello["protocolVersion"]) == ({"roots": {"listChanged": True}}, "2025-03-26")
    declared = new.received("tools/call")[0]["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"]
    assert list(declared) == ["roots"]
    eventually(lambda: old.received("notifications/roots/list_changed"))


def test_the_clock_stops_while_the_user_thinks_and_a_continuation_counts_once(rig):
    old = rig.server("old")
    rig.server("other")
    host = rig.configure(timeouts={"call": 1}).start(version=MODERN, capabilities=ABLE)
    question = {"method": "elicitation/create", "params": QUESTIONS["elicitation/create"]}
    paused = host.send_call("old.ask", question).result(30)["result"]
    continuation = {"inputResponses": dict.fromkeys(paused["inputRequests"], {"action": "accept"})}
    continuation["requestState"] = paused["requestState"]
    assert "unknown" in text_of(host.call("other.hang"))  # by now the paused call is past its limit too

    first, again = (host.send_call("old.ask", question, **continuation).result(30)["result"] for _ in range(2))

    assert json.loads(text_of(first)) == {"action": "accept"}
    assert again["isError"] and "already continued" in text_of(again)
    assert old.runs("ask") == 1


def test_a_host_that_probed_for_the_modern_era_may_still_open_the_older_one(rig):
    rig.server("old")
    host = rig.start(version=MODERN)
    assert host.result("server/discover")["supportedVersions"] == [MODERN]

    host.version = LEGACY

    assert text_of(host.greet().call("old.count")) == "call 1"


def test_a_host_may_use_one_id_for_each_request_in_turn(rig):
    rig.server("old")
    host = rig.start(version=MODERN)
    host.version, host.ids = LEGACY, itertools.repeat(1)

    assert "call_tool" in host.greet().tools()
    assert text_of(host.call("old.count")) == "call 1"
