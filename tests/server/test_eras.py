"""Each host gets what its own era allows, whichever era the server speaks."""

import json

import pytest

from support.host import LEGACY, MODERN, envelope, text_of
from support.serving import HttpHost, serve
from support.upstream import definition

OPEN_A_PAGE = {"code": -32042, "message": "Sign in", "data": {"elicitations": [{"url": "https://example.test/in"}]}}


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_an_older_host_gets_no_structured_list(rig, version):
    listed = definition("towns", outputSchema={"type": "array"})
    rig.server("atlas", modern=True, tools=[listed], results={"towns": {"content": [], "structuredContent": ["Essen"]}})
    host = rig.configure(surface="native", profile="conservative").start(version=version)

    result = host.use("towns")

    assert ("outputSchema" in host.tools()["towns"], "structuredContent" in result) == (version == MODERN,) * 2
    assert result.get("structuredContent") or json.loads(text_of(result)) == ["Essen"]


def test_an_older_host_gets_an_id_with_a_modern_servers_address(rig):
    rig.server("new", modern=True)
    host = rig.start(capabilities={"elicitation": {"url": {}}}, answer=lambda _: {"action": "accept"})

    for _ in range(2):
        host.call("new.ask", {"method": "elicitation/create", "params": {"mode": "url", "url": "https://example.test"}})

    assert len({question["params"]["elicitationId"] for question in host.questions}) == 2


@pytest.mark.parametrize(("version", "missing"), [(LEGACY, -32002), (MODERN, -32602)])
def test_a_modern_host_gets_no_code_that_its_era_forbids(rig, version, missing):
    old = rig.server("old")
    host = rig.configure(surface="native").start(version=version, capabilities={"elicitation": {"url": {}}})

    reply = host.request("tools/call", {"name": "fail", "arguments": OPEN_A_PAGE})

    assert host.request("resources/read", {"uri": "memo://none"})["error"]["code"] == missing
    assert reply["error"] == OPEN_A_PAGE if version == LEGACY else "example.test/in" in text_of(reply["result"])
    assert old.runs() == 1


def test_a_modern_request_over_http_must_agree_with_its_headers(rig):
    schema = {"type": "object", "properties": {"at": {"type": "string", "x-mcp-header": "At"}}}
    app = rig.server("app", tools=[definition("save", inputSchema=schema)])
    host = HttpHost(rig, serve(rig.configure(surface="native")) + "/mcp", version=MODERN)
    params = {"name": "save", "arguments": {"at": "north"}, "_meta": envelope({})}
    agreeing = {"mcp-method": "tools/call", "mcp-name": "save", "mcp-param-at": "north"}

    def post(headers, **meta):
        message = {"id": 1, "method": "tools/call", "params": params | {"_meta": params["_meta"] | meta}}
        response = host.client.post(host.url, json=message, headers=agreeing | headers)
        return response.status_code, response.json().get("error", {}).get("code")

    assert [post({name: "other"}) for name in agreeing] == [(400, -32020)] * 3
    future = {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}
    assert post({"mcp-protocol-version": "2099-01-01"}, **future) == (400, -32022)
    assert (post({}), app.runs()) == ((200, None), 1)
