"""The native surface, favourites, and a configuration that changes under a running gateway."""

import json

import pytest
from mcp import Client, StdioServerParameters

from support import MCP_GUARD
from support.host import LEGACY, MODERN, eventually, ref_of, text_of
from support.rig import is_running
from support.upstream import definition, parcels, text

CHANGED = "notifications/tools/list_changed"


async def test_a_strict_client_uses_native_tools_and_accepts_their_views(rig, state):
    rows = {"rows": parcels(3000)}
    typed = definition(
        "report", outputSchema={"type": "object", "required": ["rows"]}, annotations={"readOnlyHint": True}
    )
    result = text(json.dumps(rows)) | {"structuredContent": rows}
    rig.server(
        "depot", tools=[typed, definition("search"), {"name": "odd", "inputSchema": None}], results={"report": result}
    )
    rig.server("my docs", tools=[definition("search"), definition("read_result"), definition("wipe")])
    rig.configure(surface="native", policy={"deny": ["*.wipe"]})
    arguments = [*MCP_GUARD[1:], "start", "--config", str(rig.config)]

    async with Client(
        StdioServerParameters(command=MCP_GUARD[0], args=arguments, env={"MCP_GUARD_HOME": str(state)})
    ) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        view = await client.call_tool("report", {})
        read = await client.call_tool(
            "read_result", {"result_ref": view.meta["mcp-guard"]["result_ref"], "path": "$.rows[7].code"}
        )
        routed = [
            (await client.call_tool(name, {})).content[0].text for name in ("depot_search", "my_docs_read_result")
        ]

    assert list(tools) == [
        "report",
        "depot_search",
        "odd",
        "my_docs_search",
        "my_docs_read_result",
        "read_result",
        "run_script",
    ]
    assert tools["report"].annotations.read_only_hint and tools["report"].output_schema is None
    assert rows["rows"][7]["code"] in read.content[0].text
    assert routed == ["ok from depot", "ok from my docs"]


def test_a_warm_native_start_lists_tools_and_instructions_with_no_server_running(rig):
    depot = rig.server("depot", instructions="Weigh in grams.")
    rig.configure(surface="native").run("index")

    host = rig.start()

    assert "parcels" in host.tools() and "Weigh in grams." in host.welcome["instructions"]
    assert depot.starts == 1
    error = {"code": -32000, "message": "no such parcel", "data": {"id": 4}}
    assert host.request("tools/call", {"name": "fail", "arguments": error})["error"] == error
    host.use("relist", tools=[definition("weigh")])
    eventually(lambda: host.heard(CHANGED))
    assert list(host.tools()) == ["weigh", "read_result", "run_script"]


def test_a_favourite_is_listed_beside_the_three(rig):
    rig.server("depot")
    host = rig.configure(tools={"depot.parcels": {"favourite": True}}).start()

    assert list(host.tools()) == ["find_tool", "call_tool", "read_result", "parcels"]
    assert json.loads(host.read_all(ref_of(host.use("parcels", count=2000)))) == parcels(2000)


@pytest.mark.parametrize("version", [LEGACY, MODERN])
@pytest.mark.slow
def test_an_edit_takes_effect_without_dropping_a_call_and_a_broken_one_changes_nothing(rig, version):
    kept, removed = rig.server("kept"), rig.server("removed")
    question = {"method": "elicitation/create", "params": {}}
    host = rig.start(version=version, capabilities={"elicitation": {}}, answer=lambda _: None)
    host.tools()
    if version == MODERN:
        host.send("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    host.call("kept.count")
    in_flight = host.send_call("removed.ask", question)
    eventually(lambda: host.questions or in_flight.done())

    del rig.servers["removed"]
    rig.server("added")
    rig.configure(policy={"deny": ["kept.echo"]})
    eventually(lambda: host.heard(CHANGED))

    if version == MODERN:
        paused = in_flight.result()["result"]
        answers = dict.fromkeys(paused["inputRequests"], {"action": "accept"})
        in_flight = host.send_call("removed.ask", question, inputResponses=answers, requestState=paused["requestState"])
    else:
        host.write({"id": host.questions[0]["id"], "result": {"action": "accept"}})
    assert "accept" in text_of(in_flight.result(30)["result"])
    eventually(lambda: not is_running(removed.pids[0]))
    assert "kept, added" in host.tools()["find_tool"]["description"]
    assert [text_of(host.call(ref)) for ref in ("kept.count", "added.count")] == ["call 2", "call 1"]

    rig.config.write_text("policy: {denny: []}")
    eventually(lambda: "Keeping the last good configuration" in rig.log.read_text())

    assert "policy.deny" in text_of(host.call("kept.echo"))
    assert (kept.starts, kept.runs("echo")) == (1, 0)


def test_an_edit_reaches_a_running_servers_clock_and_spares_a_call_that_awaits_the_user(rig):
    kept, removed = rig.server("kept"), rig.server("removed")
    host = rig.configure(policy={"confirm": ["removed.*"]}).start(
        capabilities={"elicitation": {}}, answer=lambda _: None
    )
    host.call("kept.count")
    waiting = host.send_call("removed.count")
    eventually(lambda: host.questions)

    removed.entry["disabled"] = True
    rig.configure(timeouts={"call": 0.2})
    eventually(lambda: "Applied" in rig.log.read_text())
    host.write({"id": host.questions[0]["id"], "result": {"action": "accept"}})

    assert text_of(waiting.result(30)["result"]) == "call 1"
    eventually(lambda: not is_running(removed.pids[0]))
    assert "disabled" in text_of(host.call("removed.count"))
    assert "0.2 s" in text_of(host.call("kept.hang"))
    assert (kept.starts, removed.starts, removed.runs()) == (1, 1, 1)


def test_a_gateway_that_lists_itself_does_not_start_itself(rig):
    rig.servers["self"] = {"command": MCP_GUARD[0], "args": [*MCP_GUARD[1:], "start", "--config", str(rig.config)]}

    assert "lists the gateway itself" in rig.run("index").stderr


def test_a_tool_that_is_called_the_wrong_way_runs_nothing_and_the_reply_gives_the_right_way(rig):
    depot = rig.server("depot")
    host = rig.start()

    for name in ("depot.count", "count", "depot_count"):
        assert 'call_tool(tool_ref="depot.count"' in text_of(host.use(name))
    assert "Call it directly" in text_of(host.call("read_result", {"result_ref": "r1"}))
    assert host.request("tools/call", {"name": "nothing"})["error"]["code"] == -32602
    assert depot.runs() == 0


def test_servers_share_the_room_for_instructions_and_the_rest_comes_with_a_first_result(rig):
    long = "Mind the gap. " * 300 + "Last word."
    for name, instructions in {"a": long, "b": long, "c": "Be brief."}.items():
        rig.server(name, tools=[definition("count")], instructions=instructions)
    rig.configure(surface="native").run("index")
    host = rig.start()

    opening = host.welcome["instructions"]

    assert len(opening) <= 2000 and "# b\nMind the gap." in opening and opening.endswith("Be brief.")
    assert ["Last word." in text_of(host.use("a_count")) for _ in range(2)] == [True, False]
    assert text_of(host.use("c_count")) == "call 1"


def test_every_listed_name_can_carry_its_server(rig):
    rig.server("slack", tools=[definition("send")])

    assert list(rig.configure(surface="native", prefix_names=True).start().tools()) == [
        "slack_send",
        "read_result",
        "run_script",
    ]
