"""Servers on the real SDK, which fixes a stdio connection's era at its first request."""

import sys

import pytest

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
async def test_a_server_is_opened_in_an_era_that_it_speaks(rig, flag, protocol, era):
    rig.servers["clock"] = {"command": sys.executable, "args": ["-c", SERVER, flag], "protocol": protocol}
    async with rig.embed() as gateway:
        assert text_of(await gateway.call_tool("clock.era")) == era
