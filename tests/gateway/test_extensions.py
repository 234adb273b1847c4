"""Tasks, apps and other extensions."""

import json

import pytest

from support.guards import AWS_KEY
from support.host import MODERN, ref_of, text_of
from support.upstream import definition, parcels, text

APPS, TASKS = "io.modelcontextprotocol/ui", "io.modelcontextprotocol/tasks"
AS_TASK = {"execution": {"taskSupport": "required"}}
PAGE_TOOLS = [definition("show"), definition("refresh", _meta={"ui": {"visibility": ["app"]}})]


async def test_a_tool_that_must_be_a_task_is_run_as_one_for_the_host(rig):
    lab = rig.server("lab", tools=[definition("count", **AS_TASK)])
    async with rig.embed() as gateway:
        assert await gateway.call_tool("lab.count") == text("call 1")

    assert [call["params"]["task"] for call in lab.received("tools/call")] == [{}]


def test_tasks_are_relayed_and_their_results_are_guarded_and_cut(rig):
    rig.server("north", tools=[definition("parcels", **AS_TASK)])
    rig.server("south", tools=[definition("leak", **AS_TASK)], results={"leak": text(AWS_KEY)})
    host = rig.configure(surface="native", redaction="redact").start()

    first, second = (
        host.result("tools/call", {"name": name, "arguments": {"count": 2000}, "task": {}})["task"]["taskId"]
        for name in ("parcels", "leak")
    )

    assert "tasks" in host.welcome["capabilities"] and first == "t1" != second
    assert [each["taskId"] for each in host.result("tasks/list")["tasks"]] == [first, second]
    assert json.loads(host.read_all(ref_of(host.result("tasks/result", {"taskId": first})))) == parcels(2000)
    assert text_of(host.result("tasks/result", {"taskId": second})) == "[REDACTED:aws]"
    assert host.result("tasks/cancel", {"taskId": second})["taskId"] == second
    assert host.request("tasks/get", {"taskId": "t2"})["error"]["code"] == -32602


def test_a_modern_servers_task_brings_its_result_through_the_guards(rig):
    rig.server("lab", modern=True, tools=[definition("later")], results={"later": text(AWS_KEY)})
    rig.configure(surface="native", redaction="redact")
    host = rig.start(version=MODERN, capabilities={"extensions": {TASKS: {}}})

    task = host.use("later")

    assert task["resultType"] == "task"
    assert text_of(host.result("tasks/get", {"taskId": task["taskId"]})["result"]) == "[REDACTED:aws]"


async def test_a_tool_for_an_apps_page_does_not_exist_for_the_model(rig):
    page = rig.server("page", tools=PAGE_TOOLS)
    async with rig.embed() as gateway:
        said = text_of(await gateway.call_tool("page.refresh")) + text_of(await gateway.find_tool(server="page"))

    assert "no such tool" in said and "refresh" not in said and page.runs() == 0


@pytest.mark.parametrize("extensions", [{}, {APPS: {"mimeTypes": []}, "example.test/x-custom": {}}])
def test_the_native_surface_relays_the_extensions_that_the_host_has(rig, extensions):
    offered = {APPS: {}, "example.test/x-custom": {}}
    page = rig.server("page", tools=PAGE_TOOLS, capabilities={"extensions": offered})
    rig.server("plain")
    rig.configure(surface="native").run("index")
    host = rig.start(capabilities={"extensions": extensions})

    replies = host.request("tools/call", {"name": "refresh"}), host.request("x-custom/mirror", {"n": 1})

    assert host.welcome["capabilities"]["extensions"] == offered
    assert ["refresh" in host.tools(), *("result" in reply for reply in replies)] == [bool(extensions)] * 3
    assert page.received("initialize")[-1]["params"]["capabilities"].get("extensions", {}) == extensions
