"""Two replicas on one real PostgreSQL."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.host import MODERN, eventually, ref_of, text_of
from support.postgres import Postgres
from support.serving import serve
from support.team import Team
from support.upstream import definition, parcels, text

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def test_replicas_share_references_limits_tokens_and_revocations(rig, postgres):
    depot = rig.server("depot")
    team = Team(rig, store={"url": postgres.new_database()}, tools={"depot.count": {"rate_limit": "3/min"}})
    one, two = (team.host("ann", team.serve(), version=MODERN) for _ in range(2))

    ref = ref_of(one.call("depot.parcels", {"count": 3000}))
    assert two.recover(ref) == text(json.dumps(parcels(3000)))

    assert [bool(host.call("depot.count").get("isError")) for host in (one, two, one, two)] == [False] * 3 + [True]

    stopped = text_of(one.use("call_tool", script="call('depot.echo')\n1 / 0"))
    token = re.search(r'resume="(\w+)"', stopped)[1]
    again = [host.use("call_tool", script="call('depot.echo')\n7", resume=token) for host in (two, one)]
    assert [bool(each.get("isError")) for each in again] == [False, True]
    assert depot.runs("echo") == 1

    team.store.remove("ann")
    assert eventually(lambda: {host.post(PING).status_code for host in (one, two)} == {401}, 5)


def test_two_replicas_can_start_at_once_on_an_empty_database(rig, postgres):
    rig.server("depot")
    rig.configure(store={"url": postgres.new_database()})
    rig.configure = lambda: rig  # the file is not written again while a replica reads it

    with ThreadPoolExecutor() as threads:
        origins = list(threads.map(lambda _: serve(rig, own_key=True), range(2)))
    team = Team(rig)

    assert [text_of(team.host("ann", origin).call("depot.count")) for origin in origins] == ["call 1"] * 2
    assert "cannot" not in "".join(log.read_text() for log in rig.folder.glob("serve-*.log"))


def test_what_needs_sticky_routing_says_so_on_another_replica(rig, postgres):
    depot = rig.server("depot")
    team = Team(rig, store={"url": postgres.new_database()}, limits={"drain": 0.1})
    one, two = team.serve(), team.serve()
    older, modern = team.host("ann", one), team.host("ann", one, version=MODERN, capabilities={"elicitation": {}})

    def answer_elsewhere(_):
        modern.url = f"{two}/mcp"
        return {"action": "accept", "content": {}}

    older.url, modern.answer = f"{two}/mcp", answer_elsewhere
    question = {"method": "elicitation/create", "params": {"message": "Sure?", "requestedSchema": {"type": "object"}}}
    call = {"name": "call_tool", "arguments": {"tool_ref": "depot.ask", "arguments": question}}

    assert "sticky routing" in older.request("ping")["error"]["message"]
    assert "began on another replica" in text_of(modern.result("tools/call", call))
    assert depot.runs() == 1


@pytest.mark.usefixtures("postgres")
@pytest.mark.slow
def test_without_the_database_shrinking_fails_open_and_guards_closed_until_it_returns(rig):
    rig.callback((database := Postgres()).close)
    depot = rig.server("depot", tools=[definition("parcels"), definition("count")])
    team = Team(rig, store={"url": database.new_database()}, tools={"depot.count": {"rate_limit": "100/min"}})
    origin = team.serve()
    ann = team.host("ann")
    ref = ref_of(ann.call("depot.parcels", {"count": 3000}))

    database.stop()

    assert ann.call("depot.parcels", {"count": 3000}) == text(json.dumps(parcels(3000)))
    assert "Nothing ran: the rate limit cannot be checked" in text_of(ann.call("depot.count"))
    assert depot.runs("count") == 0
    assert eventually(lambda: ann.client.get(f"{origin}/ready").status_code == 503)
    assert ann.client.get(f"{origin}/health").status_code == 200

    database.start()

    assert eventually(lambda: ann.client.get(f"{origin}/ready").status_code == 200)
    assert text_of(ann.call("depot.count")) == "call 1"
    assert ann.recover(ref) == text(json.dumps(parcels(3000)))


def test_the_databases_password_comes_from_a_variable_that_no_server_sees(rig, postgres, monkeypatch):
    rig.server("depot")
    monkeypatch.setenv("DATABASE_URL", postgres.new_database())
    monkeypatch.setenv("MCP_GUARD_SECRET", "s" * 32)
    (team := Team(rig, store={"url": "${DATABASE_URL}"})).serve()

    shown = text_of(team.host("ann").call("depot.env", raw=True))

    assert "HOME" in shown
    assert not re.search("DATABASE_URL|MCP_GUARD_SECRET", shown)


def test_a_malformed_address_is_named_without_its_password(rig):
    failed = rig.configure(store={"url": "postgresql://team:hunter2%zz@127.0.0.1:1/team"}).run("keys", "list")

    assert "`store.url` is malformed" in failed.stderr
    assert "hunter2" not in failed.stderr
