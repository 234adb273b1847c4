"""The real servers that `make test` installs, and the SDK's client."""

import os
import shutil
import socket
import subprocess

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client

from support import MCP_GUARD, TOOLS
from support.host import eventually

# server-everything listens on every interface unless it is made not to.
LOOPBACK_ONLY = (
    "data:text/javascript,import net from 'net'; const listen = net.Server.prototype.listen;"
    "net.Server.prototype.listen = function (port, ...rest) { return listen.call(this, +port, '127.0.0.1', ...rest) }"
)


def node_server(name, *arguments):
    script = TOOLS / "node/node_modules/@modelcontextprotocol" / f"server-{name}" / "dist/index.js"
    if not shutil.which("node"):
        pytest.skip("Node.js is not installed")
    if not script.exists():
        pytest.skip(f"server-{name} is not installed: run `make test`")
    return {"command": shutil.which("node"), "args": [str(script), *map(str, arguments)]}


def git_server():
    program = TOOLS / "git-server/bin/mcp-server-git"
    if not program.exists():
        pytest.skip("mcp-server-git is not installed: run `make test`")
    return {"command": str(program), "args": []}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def everything_over_http(rig, transport, port=None):
    """Start server-everything as `streamableHttp` or `sse`. Returns its entry and its process."""
    entry, port = node_server("everything", transport), port or free_port()
    command = [entry["command"], "--import", LOOPBACK_ONLY, *entry["args"]]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    process = subprocess.Popen(command, env=os.environ | {"PORT": str(port)}, **quiet)
    rig.callback(process.wait)
    rig.callback(process.kill)
    eventually(lambda: is_listening(port), 60)
    return {"url": f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"}, process


def through_start(rig):
    """The entry that a host would hold for the gateway."""
    return {"command": MCP_GUARD[0], "args": [*MCP_GUARD[1:], "start", "--config", str(rig.configure().config)]}


def sdk_client(entry, **options):
    """The SDK's client of a server's entry. A child gets the test's environment, and so its temporary home."""
    if "url" not in entry:
        return Client(StdioServerParameters(**entry, env=dict(os.environ)), **options)
    return Client(sse_client(entry["url"]) if entry.get("type") == "sse" else entry["url"], **options)
