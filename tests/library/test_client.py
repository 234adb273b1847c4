import asyncio
import inspect
import subprocess
import sys
from collections import namedtuple
from types import SimpleNamespace

import fastmcp
import mcp
import pytest
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, ImageContent, TextContent

import mcp_guard
from mcp_guard import GuardError, guard_client, guard_result, normalize_result

LONG = {"content": [{"type": "text", "text": "word " * 5000}]}


def shop(server):
    runs = []

    @server.tool()
    def orders(count: int) -> list[dict[str, int]]:
        runs.append(count)
        return [{"id": number, "total": 3 * number} for number in range(count)]

    return server, runs


def is_bounded(result):
    return len(result["content"][0]["text"]) <= 500


async def test_the_sdks_client():
    server, runs = shop(MCPServer("shop"))

    async with guard_client(mcp.Client(server), max_bytes=500) as client:
        small, large = [await client.call_tool("orders", {"count": count}) for count in (2, 400)]
        failed = await client.call_tool("absent", {})
        tools = (await client.list_tools()).tools

    assert type(large) is CallToolResult and CallToolResult.model_validate_json(large.model_dump_json(by_alias=True))
    assert small.content == [TextContent(type="text", text="|id|total|\n|-|-|\n|0|0|\n|1|3|")]
    assert len(large.content[0].text.encode()) <= 500
    assert len(large.structured_content["result"]) == large.meta["mcp-guard"]["cut_lists"][0]["original_count"] == 400
    assert failed.is_error and [tool.name for tool in tools] == ["orders"]
    assert runs == [2, 400]


async def test_fastmcps_client():
    server, runs = shop(fastmcp.FastMCP("shop"))
    plain = fastmcp.Client(server)

    async with guard_client(plain, max_bytes=500) as client:
        result = await client.call_tool("orders", {"count": 400})
        original = await plain.call_tool("orders", {"count": 400})
        assert client.is_connected()

    assert type(result) is type(original) and not plain.is_connected()
    assert result.content[0].text.startswith("|id|total|") and len(result.content[0].text.encode()) <= 500
    assert (result.data, result.structured_content) == (original.data, original.structured_content)
    assert result.meta["mcp-guard"]["cut_lists"][0]["original_count"] == 400
    assert normalize_result(original).text == original.content[0].text
    assert runs == [400, 400]


def test_the_sdks_result_gets_a_text_for_its_structured_content_and_is_not_changed():
    image = ImageContent(type="image", data="AAAA", mime_type="image/png")
    result = CallToolResult(content=[image], structured_content={"a": 1})

    guarded = guard_result(result)

    assert guarded.content == [TextContent(type="text", text="a: 1"), image]
    assert result.content == [image]


def test_a_result_may_be_any_object_or_a_dict_with_pythons_names():
    block = TextContent(type="text", text="word " * 5000)

    plain = guard_result(SimpleNamespace(content=[block]), max_bytes=500)
    dumped = guard_result(CallToolResult(content=[block]).model_dump(), max_bytes=500)

    assert len(plain.content[0].text) <= 500
    assert is_bounded(dumped) and "mcp-guard" in dumped["meta"]


@pytest.mark.parametrize(
    ("returned", "text_of"),
    [
        ("word " * 5000, str),
        (LONG["content"], lambda blocks: blocks[0]["text"]),
        ([TextContent(**LONG["content"][0])], lambda blocks: blocks[0].text),
        (namedtuple("Result", "content")(LONG["content"]), lambda result: result.content[0]["text"]),
    ],
    ids=["text", "blocks", "the SDK's blocks", "named tuple"],
)
def test_a_client_that_returns_less_than_a_result_gets_the_same_back(returned, text_of):
    guarded = guard_client(SimpleNamespace(call_tool=lambda: returned), max_bytes=500).call_tool()

    assert type(guarded) is type(returned)
    assert text_of(guarded) == guard_result(LONG, max_bytes=500)["content"][0]["text"]
    assert normalize_result(returned) == normalize_result(LONG)


class Sync:
    closed_by = None

    def call_tool(self, name, arguments=None, *, fail=None):
        if fail:
            raise fail
        self.got = (name, arguments)
        return LONG

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.closed_by = error
        return True


def test_a_sync_client_keeps_its_arguments_attributes_errors_and_context():
    plain, arguments, error = Sync(), {"a": 1}, KeyError()

    with guard_client(plain, max_bytes=500) as client:
        assert is_bounded(client.call_tool("tool", arguments=arguments))
        client.timeout = 5
        client.call_tool("tool", fail=error)

    assert plain.got[1] is arguments and plain.timeout == 5 and client.closed_by is error
    assert plain.call_tool("tool") is LONG
    assert not hasattr(client, "absent")


async def test_a_client_is_async_by_its_function_or_by_what_it_returns():
    async def call_tool():
        return LONG

    declared = guard_client(SimpleNamespace(call_tool=call_tool), max_bytes=500)
    returning = guard_client(SimpleNamespace(call_tool=lambda: asyncio.ensure_future(call_tool())), max_bytes=500)

    assert inspect.iscoroutinefunction(declared.call_tool)
    assert is_bounded(await declared.call_tool()) and is_bounded(await returning.call_tool())


async def test_a_session_that_async_with_gives_is_guarded_too():
    class Connection(Sync):
        async def __aenter__(self):
            return Sync()

        async def __aexit__(self, *error):
            pass

    async with guard_client(Connection(), max_bytes=500) as session:
        assert is_bounded(session.call_tool("tool"))


@pytest.mark.parametrize(("client", "options"), [(object(), {}), (Sync(), {"format": "xml"})])
def test_a_mistake_is_refused_before_any_tool_runs(client, options):
    with pytest.raises(GuardError):
        guard_client(client, **options)


def test_the_package_loads_nothing_and_the_guards_load_no_sdk_and_use_no_network_or_state(state):
    script = """if True:
        import sys, mcp_guard
        assert [name for name in sys.modules if name.startswith("mcp_guard")] == ["mcp_guard"]
        from mcp_guard import guard_client, guard_result, normalize_result
        events = set()
        sys.addaudithook(lambda event, _: events.add(event.split(".")[0]))
        assert guard_result({"structuredContent": list(range(9999))})["_meta"]
        assert not events & {"socket", "sqlite3", "subprocess"}
        assert not sys.modules.keys() & {"mcp", "mcp_types", "httpx2", "anyio", "sqlite3", "numpy", "click"}
    """
    subprocess.run([sys.executable, "-c", script], check=True)

    assert not state.exists()


def test_every_public_name_is_there_and_documented():
    assert all(getattr(mcp_guard, name).__doc__ for name in mcp_guard.__all__)
    assert not hasattr(mcp_guard, "absent")
