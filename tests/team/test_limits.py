"""The caps of a team's gateway, and how it stops."""

import json
import random

import pytest

from support.host import LEGACY, MODERN, eventually, ref_of, text_of
from support.rig import is_running
from support.serving import in_background, plain_client
from support.team import Team, bearer
from support.upstream import parcels, text

HELLO = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": LEGACY, "capabilities": {}}}


def test_sessions_are_capped_for_each_user_and_in_all(rig):
    origin = (team := Team(rig, limits={"user_sessions": 2, "sessions": 3})).serve()

    with plain_client() as client:
        replies = [
            client.post(f"{origin}/mcp", json=HELLO, headers=bearer(team.keys[user]))
            for user in ("ann", "ann", "ann", "bob", "bob")
        ]

    assert [reply.status_code for reply in replies] == [200, 200, 429, 200, 503]
    assert "limits.user_sessions" in replies[2].text
    assert int(replies[2].headers["retry-after"]) > 0 < int(replies[4].headers["retry-after"])


def test_calls_in_flight_are_capped_and_the_refused_one_does_not_run(rig):
    depot = rig.server("depot")
    (team := Team(rig, limits={"user_calls": 1, "drain": 0.1})).serve()
    in_background(team.host("ann", version=MODERN).call, "depot.hang")
    eventually(depot.runs)
    ann = team.host("ann", version=MODERN)

    call = {"name": "call_tool", "arguments": {"tool_ref": "depot.count"}}
    refusal = ann.request("tools/call", call | {"requestState": None})

    assert "limits.user_calls" in refusal["error"]["message"]
    assert (ann.response.status_code, ann.response.headers["retry-after"]) == (429, "2")
    assert depot.runs() == 1
    assert text_of(team.host("bob").call("depot.count")) == "call 1"


def test_processes_are_capped_and_come_free_when_a_session_ends(rig):
    rig.server("depot")
    rig.run("index")
    (team := Team(rig, limits={"user_processes": 1, "processes": 2})).serve()
    ann, anns_other, bob, bobs_other = map(team.host, ("ann", "ann", "bob", "bob"))
    ann.call("depot.count")

    assert "Nothing ran. Server depot: you have too many servers running" in text_of(anns_other.call("depot.count"))
    assert anns_other.response.headers["retry-after"] == "30"
    assert text_of(bob.call("depot.count")) == "call 1"
    assert "depot.parcels" in bobs_other.find("parcels")
    ann.close()
    assert eventually(lambda: text_of(anns_other.call("depot.count")) == "call 1")


@pytest.mark.slow
def test_the_servers_of_a_client_that_vanished_are_stopped(rig):
    depot = rig.server("depot")
    (team := Team(rig, limits={"idle": 1})).serve()
    ann = team.host("ann")
    ann.call("depot.count")

    assert eventually(lambda: not any(map(is_running, depot.pids)))
    assert ann.post({"id": 1, "method": "ping"}).status_code == 404


@pytest.mark.slow
def test_a_user_who_fills_their_share_loses_only_their_own_oldest(rig, store_url):
    rig.server("depot")
    (team := Team(rig, store={"url": store_url, "max_user_size": "150KB"})).serve()
    ann, bob = team.host("ann"), team.host("bob")

    def noise(host, seed):
        lines = [random.Random(seed * 10**6 + n).randbytes(30).hex() for n in range(1500)]
        return ref_of(host.call("depot.reply", {"result": text(json.dumps(lines))}))

    bobs, *anns = noise(bob, 0), *(noise(ann, seed) for seed in (1, 2, 3, 4))

    assert not bob.use("read_result", result_ref=bobs).get("isError")
    assert [bool(ann.use("read_result", result_ref=ref).get("isError")) for ref in anns] == [True, True, False, False]


@pytest.mark.slow
def test_a_large_result_is_screened_and_shrunk_as_it_is_for_one_person(rig):
    rig.server("depot")
    (team := Team(rig, redaction={"mode": "redact"})).serve()
    rows = [*parcels(3000), {"id": 3000, "town": "ghp_" + "a1B2" * 9}]

    hosts = team.host("ann"), rig.start()
    shared, alone = (host.call("depot.reply", {"result": text(json.dumps(rows))}) for host in hosts)

    assert text_of(shared).replace(ref_of(shared), ref_of(alone)) == text_of(alone)
    assert hosts[0].recover(ref_of(shared)) == hosts[1].recover(ref_of(alone))
    assert "ghp_" not in json.dumps(hosts[0].recover(ref_of(shared)))


@pytest.mark.slow
def test_sigterm_lets_calls_finish_and_takes_no_new_ones(rig):
    depot = rig.server("depot")
    origin = (team := Team(rig)).serve()
    slow, bob = in_background(team.host("ann").call, "depot.sleep", {"seconds": 3}), team.host("bob")
    eventually(depot.runs)

    rig.serving.terminate()

    assert eventually(lambda: bob.client.get(f"{origin}/ready").status_code == 503)
    assert bob.client.get(f"{origin}/health").status_code == 200
    assert "Nothing ran" in bob.request("tools/list")["error"]["message"]
    assert not slow.result(20).get("isError")
    assert rig.serving.wait(20) == 0
