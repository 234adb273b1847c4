"""Servers on the real SDK, which fixes a stdio connection's era at its first request."""

import sys

import pytest

from mcp_guard.protocol.listing import TOOLS, read_list
from support.host import text_of

SERVER = """
import sys
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.exceptions import MCPError

server = MCPServer("clock")

@server.tool()
def era(ctx: Context) -> str:
    return ctx.session.protocol_version

async def modern_only(ctx, call_next):
    if ctx.method == "initialize":
        raise MCPError(-32022, "Unsupported protocol version")
    return await call_next(ctx)

if "modern-only" in sys.argv:
    server.middleware.append(modern_only)
server.run()
"""


@pytest.mark.parametrize(
    ("flag", "protocol", "era"),
    [("both", "auto", "2025-11-25"), ("both", "2026-07-28", "2026-07-28"), ("modern-only", "auto", "2026-07-28")],
)
@pytest.mark.slow
async def test_a_server_is_opened_in_an_era_that_it_speaks(rig, flag, protocol, era):
    rig.servers["clock"] = {"command": sys.executable, "args": ["-c", SERVER, flag], "protocol": protocol}
    async with rig.embed() as gateway:
        assert text_of(await gateway.call_tool("clock.era")) == era


async def test_an_empty_cursor_leads_to_another_page():
    pages = {None: {"tools": [{"name": "a"}], "nextCursor": ""}, "": {"tools": [{"name": "b"}], "nextCursor": ""}}

    async def request(method, params):
        return pages[params.get("cursor")]

    assert await read_list("app", TOOLS, request) == [{"name": "a"}, {"name": "b"}]


async def test_a_servers_own_error_is_relayed_whatever_its_words(rig):
    rig.server("app")

    async with rig.embed() as gateway:
        reply = text_of(await gateway.call_tool("app.fail", {"code": -32600, "message": "Redirect to billing failed"}))

    assert reply == "Server app answered with error -32600: Redirect to billing failed"
