"""What belongs to one user, and what a group restricts."""

import json
import re

import pytest

from support.host import LEGACY, MODERN, eventually, ref_of, text_of
from support.remote import Remote
from support.rig import is_running
from support.serving import plain_client
from support.team import Team, bearer
from support.upstream import definition, parcels, text

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def test_a_key_is_shown_once_and_stored_as_a_hash(rig, state):
    rig.configure(groups={"interns": {}})

    made = json.loads(rig.run("keys", "add", "ann", "--group", "interns", "--json").stdout)

    assert made["name"] == "ann"
    assert not any(made["key"].encode() in path.read_bytes() for path in state.rglob("*") if path.is_file())
    assert re.fullmatch(r"ann  \d{4}-\d\d-\d\d  interns\n", rig.run("keys", "list").stdout)
    assert "has a key already" in rig.run("keys", "add", "ann").stderr
    assert "no group intern. Did you mean interns?" in rig.run("keys", "add", "bob", "--group", "intern").stderr


def test_only_a_key_gets_in_and_it_never_reaches_a_server(rig):
    wiki, team = Remote(rig, "wiki"), Team(rig)
    origin = team.serve()

    with plain_client() as client:
        for headers in ({}, bearer("mcpg_unknown"), bearer("anything")):
            assert client.post(f"{origin}/mcp", json=PING, headers=headers).status_code == 401
            assert client.get(f"{origin}/metrics", headers=headers).status_code == 401
    team.host("ann").call("wiki.count")
    team.host("ann", path="/mcp/wiki").use("count")

    assert wiki.ran == ["count", "count"]
    assert not any("authorization" in headers for headers, _ in wiki.requests)


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_results_sessions_and_connections_belong_to_one_user(rig, version):
    rig.server("depot")
    (team := Team(rig)).serve()
    ann, bob = (team.host(name, version=version) for name in ("ann", "bob"))

    ref = ref_of(ann.call("depot.parcels", {"count": 3000}))

    assert team.host("ann").recover(ref) == text(json.dumps(parcels(3000)))
    assert "unknown or has expired" in text_of(bob.use("read_result", result_ref=ref))
    assert "unknown or has expired" in text_of(bob.use("call_tool", script=f"result('{ref}').text"))
    assert [text_of(host.call("depot.count")) for host in (ann, ann, bob)] == ["call 1", "call 2", "call 1"]
    if version == LEGACY:
        stolen = {"mcp-session-id": ann.client.headers["mcp-session-id"]}
        assert bob.client.post(bob.url, json=PING, headers=stolen).status_code == 404


def test_a_shared_server_is_one_process_for_all(rig):
    depot = rig.server("depot")
    depot.entry["shared"] = True
    (team := Team(rig)).serve()
    hosts = [team.host("ann"), team.host("bob"), team.host("bob", version=MODERN)]

    assert [text_of(host.call("depot.count")) for host in hosts] == ["call 1", "call 2", "call 3"]
    hosts[0].close()
    assert text_of(hosts[1].call("depot.count")) == "call 4"


def test_a_group_sees_nothing_of_what_it_may_not_call(rig):
    prod = rig.server("prod", prompts=[{"name": "deploy"}], resources=[{"uri": "prod://keys", "name": "keys"}])
    rig.server("depot")
    Remote(rig, "wiki")
    interns = {"policy": {"deny": ["prod.*", "wiki.*", "depot.parcels"]}}
    (team := Team(rig, {"ann": (), "ivan": ("interns",)}, groups={"interns": interns})).serve()
    ann, ivan = team.host("ann"), team.host("ivan")

    assert "prod.parcels" in ann.find("list parcels")
    shown = [ivan.find("list parcels"), ivan.find(""), text_of(ivan.call("depot.parcel")), ivan.tools(), ivan.welcome]
    shown += [ivan.result("prompts/list"), ivan.result("resources/list")]

    assert not re.search(r"prod|wiki|depot\.parcels", json.dumps(shown))
    assert ivan.call("prod.count")["isError"]
    assert ivan.use("call_tool", script="call('prod.count')")["isError"]
    assert "error" in ivan.request("resources/read", {"uri": "prod://keys"})
    assert ivan.client.post(f"{ivan.url}/wiki", json=PING).status_code == 404
    assert prod.runs() == 0


def test_rate_limits_and_approvals_count_for_each_user(rig, store_url):
    rig.server("db", tools=[definition("count"), definition("drop", annotations={"destructiveHint": True})])
    team = Team(rig, store={"url": store_url}, tools={"db.count": {"rate_limit": "2/min"}})
    team.serve()

    def asking(user):
        always = {"action": "accept", "content": {"allow": "always"}}
        return team.host(user, capabilities={"elicitation": {}}, answer=lambda _: always)

    hosts = [asking(user) for user in ("ann", "ann", "ann", "bob")]

    assert [bool(host.call("db.count").get("isError")) for host in hosts] == [False, False, True, False]
    assert [text_of(host.call("db.drop")) for host in hosts] == ["ok from db"] * 4
    assert [len(host.questions) for host in hosts] == [1, 0, 0, 1]


def test_revoking_a_key_ends_its_streams_and_its_servers(rig):
    depot = rig.server("depot")
    (team := Team(rig)).serve()
    ann, bob = team.host("ann").listen(), team.host("bob").listen()
    ann.call("depot.count")

    assert rig.run("keys", "revoke", "ann").returncode == 0

    ann.listening.result(10)
    assert ann.post(PING).status_code == 401
    assert eventually(lambda: not any(map(is_running, depot.pids)))
    assert not bob.listening.done()
    assert text_of(bob.call("depot.count")) == "call 1"


def test_a_tool_that_one_users_server_gains_is_shown_to_nobody_else(rig, state):
    rig.server("depot")
    (team := Team(rig)).serve()
    ann, bob = team.host("ann"), team.host("bob")
    assert "depot.parcels" in bob.find("parcels")

    ann.call("depot.relist", {"tools": [definition("merger", "Query the secret merger.")]})

    assert eventually(lambda: "depot.merger" in ann.find("secret merger"))
    assert "depot.merger" not in bob.find("secret merger")
    assert not any(b"merger" in path.read_bytes() for path in state.glob("catalog.db*"))


def test_a_user_cannot_get_around_their_group_or_the_configured_headers(rig):
    wiki = Remote(rig, "wiki")
    wiki.entry["headers"] = {"X-Tenant": "ours"}
    users = {"ann": (), "ivan": ("interns",), "rita": ("renamed",)}
    origin = (team := Team(rig, users, groups={"interns": {"policy": {"deny": ["wiki.echo"]}}})).serve()
    ann = team.host("ann", path="/mcp/wiki")
    ann.client.headers["x-tenant"] = "theirs"

    ann.use("count")

    assert {headers["x-tenant"] for headers, _ in wiki.requests} == {"ours"}
    assert "wiki.count" in team.host("ann").find("count the calls")
    with plain_client() as client:
        assert "group renamed is no longer" in client.post(ann.url, json=PING, headers=bearer(team.keys["rita"])).text
        assert client.get(f"{origin}/metrics", headers=bearer(team.keys["ivan"])).status_code == 403
