"""FastMCP's proxy of one server, with a key for each user: `fastmcp_proxy.py PORT ENTRY KEY…`."""

import asyncio
import json
import sys

from fastmcp import Client
from fastmcp.server import create_proxy
from fastmcp.server.auth.providers.jwt import StaticTokenVerifier


async def main(port, entry, *keys):
    # A client that is already connected is the proxy's quickest form: all users share its one session.
    async with Client({"mcpServers": {"bench": json.loads(entry)}}) as client:
        proxy = create_proxy(client, auth=StaticTokenVerifier({key: {"client_id": key, "scopes": []} for key in keys}))
        await proxy.run_http_async(False, host="127.0.0.1", port=int(port), log_level="error", json_response=True)


asyncio.run(main(*sys.argv[1:]))
