"""Every tool, resource and prompt of server-everything answers the same directly and through each entry point."""

import asyncio
import base64
import json
import re

import pytest
from mcp.shared.exceptions import MCPError
from mcp_types import CreateMessageResult, ElicitResult, ListRootsResult, PromptReference, Root, TextContent

from support import MCP_GUARD
from support.real import everything_over_http, node_server, sdk_client, through_start
from support.serving import serve, shared_rig

TOOL_ARGUMENTS = {
    "echo": {"message": "grüß dich"},
    "get-annotated-message": {"messageType": "error", "includeImage": True},
    "get-env": {},
    "get-resource-links": {"count": 4},
    "get-resource-reference": {},
    "get-roots-list": {},
    "get-structured-content": {"location": "Chicago"},
    "get-sum": {"a": 2, "b": 0.5},
    "get-tiny-image": {},
    # Without `data`, it would fetch a page from the internet.
    "gzip-file-as-resource": {"name": "note.gz", "data": "data:text/plain,a%20note"},
    "simulate-research-query": {"topic": "parcels"},
    "toggle-simulated-logging": {},
    "toggle-subscriber-updates": {},
    "trigger-elicitation-request": {},
    "trigger-long-running-operation": {"duration": 0.2, "steps": 2},
    "trigger-sampling-request": {"prompt": "Name a town."},
    "trigger-url-elicitation": {"url": "http://127.0.0.1/never-opened", "elicitationId": "one"},
}
PROMPT_ARGUMENTS = {
    "simple-prompt": {},
    "args-prompt": {"city": "Bergen"},
    "completable-prompt": {"department": "Sales", "name": "Eve"},
    "resource-prompt": {"resourceType": "Text", "resourceId": "3"},
}
CLOCK_OR_SESSION = re.compile(r"\d+:\d\d:\d\d(\s[AP]M)?|(?<=session )(undefined|[\da-f-]{36})")


def steady(value):
    """Without what differs from one run to the next."""
    match value:
        case {"blob": str(blob)}:
            return steady({**value, "blob": [base64.b64decode(blob).decode("latin-1").replace("\xe2\x80\xaf", " ")]})
        case dict():
            return {key: steady(each) for key, each in value.items()}
        case list():
            return list(map(steady, value))
    return CLOCK_OR_SESSION.sub("*", value) if isinstance(value, str) else value


async def outcome(request):
    try:
        return steady((await request).model_dump(mode="json", by_alias=True, exclude_none=True))
    except MCPError as error:
        return {"error": error.message}


async def answers_of(entry, *, by_call_tool=False):
    answers = {"questions": []}

    def answering(result):
        async def answer(context, params=None):
            answers["questions"] += [params.model_dump(exclude={"meta"})] if params else []
            return result

        return answer

    host = {
        "list_roots_callback": answering(ListRootsResult(roots=[Root(uri="file:///depot")])),
        "elicitation_callback": answering(ElicitResult(action="decline")),
        "sampling_callback": answering(
            CreateMessageResult(role="assistant", model="none", content=TextContent(type="text", text="Cusco"))
        ),
    }
    async with sdk_client(entry, mode="legacy", **host) as client:
        for name, arguments in TOOL_ARGUMENTS.items():
            call = (
                ("call_tool", {"tool_ref": f"demo.{name}", "arguments": arguments})
                if by_call_tool
                else (name, arguments)
            )
            answers[name] = await outcome(client.call_tool(*call))
            if name.startswith("toggle"):
                await client.call_tool(*call)  # off again, so that the server can end
        answers["tools"] = {tool.name for tool in (await client.list_tools()).tools} - {"read_result", "run_script"}
        answers["resources"] = await outcome(client.list_resources())
        answers["templates"] = await outcome(client.list_resource_templates())
        answers["prompts"] = await outcome(client.list_prompts())
        uris = [each["uri"] for each in answers["resources"]["resources"]]
        uris += [each["uriTemplate"].format(resourceId=7) for each in answers["templates"]["resourceTemplates"]]
        for uri in uris:
            answers[uri] = await outcome(client.read_resource(uri))
        for name, arguments in PROMPT_ARGUMENTS.items():
            answers[name] = await outcome(client.get_prompt(name, arguments))
        prompt = PromptReference(type="ref/prompt", name="completable-prompt")
        answers["completion"] = await outcome(client.complete(prompt, {"name": "department", "value": "S"}))
    # Each process has its own environment.
    answers["get-env"] = "PATH" in json.loads(answers["get-env"]["content"][0]["text"])
    return answers


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with shared_rig(tmp_path_factory) as site:
        yield site


@pytest.fixture(scope="module")
def directly(site):
    return asyncio.run(answers_of(node_server("everything")))


def test_the_comparison_leaves_out_no_tool_and_no_prompt(directly):
    assert directly["tools"] == TOOL_ARGUMENTS.keys()
    assert {each["name"] for each in directly["prompts"]["prompts"]} == PROMPT_ARGUMENTS.keys()
    failed = [name for name, said in directly.items() if isinstance(said, dict) and {"error"} & said.keys()]
    failed += [name for name in TOOL_ARGUMENTS if name != "get-env" and directly[name].get("isError")]
    assert failed == ["simulate-research-query"], "it runs only as a task, which this client does not ask for"
    assert len(directly["questions"]) == 3


def with_its_task_run(directly, answers):
    """The gateway runs as a task what this client cannot."""
    report = answers["simulate-research-query"]
    assert report["content"][0]["text"].startswith("# Research Report: parcels")
    return directly | {"simulate-research-query": report}


async def test_through_start(rig, directly):
    rig.servers["demo"] = node_server("everything")

    answers = await answers_of(through_start(rig), by_call_tool=True)

    assert answers == with_its_task_run(directly, answers) | {"tools": {"find_tool", "call_tool"}}


async def test_through_wrap(directly):
    server = node_server("everything")
    arguments = [*MCP_GUARD[1:], "wrap", "--name", "demo", "--", server["command"], *server["args"]]

    assert await answers_of({"command": MCP_GUARD[0], "args": arguments}) == directly


@pytest.mark.slow
async def test_through_serve_on_the_native_surface(rig, directly):
    rig.servers["demo"] = node_server("everything")

    answers = await answers_of({"url": serve(rig.configure(surface="native")) + "/mcp"})

    assert answers == with_its_task_run(directly, answers)


@pytest.mark.parametrize(("transport", "kind"), [("streamableHttp", "http"), ("sse", "sse")])
@pytest.mark.slow
async def test_through_its_own_route(rig, directly, transport, kind):
    rig.servers["demo"], _ = everything_over_http(rig, transport)

    assert await answers_of({"url": serve(rig) + "/mcp/demo", "type": kind}) == directly
