"""A stdio MCP server for the samples of one server name: `python -m mcp_guard.tuning.samples.server NAME RUNS_FILE`.

It adds a line to RUNS_FILE for each run of a tool, so that the demo can count them from outside the gateway.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from mcp_guard.core.model import Json
from mcp_guard.protocol.errors import METHOD_NOT_FOUND
from mcp_guard.protocol.messages import negotiated
from mcp_guard.tuning.samples import SAMPLES


def serve(server: str, definitions: list[Json], call: Callable[[str, Json], Json]) -> None:
    """Answer on stdio until the input ends. `call` is given a tool's name and arguments."""

    def answer(method: str, params: Json) -> Json:
        if method == "initialize":
            version, identity = negotiated(params.get("protocolVersion")), {"name": server, "version": "1"}
            return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": identity}}
        if method == "tools/list":
            return {"result": {"tools": definitions}}
        if method == "tools/call" and any(params.get("name") == each["name"] for each in definitions):
            return {"result": call(params["name"], params.get("arguments") or {})}
        return {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}

    for request in map(json.loads, sys.stdin.buffer):
        if "id" in request:
            reply = answer(request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


def _main(server: str, runs: Path) -> None:
    samples = {sample.name: sample for sample in SAMPLES if sample.server == server}

    def call(name: str, _: Json) -> Json:
        with runs.open("a") as file:
            print(name, file=file)
        return samples[name].make()

    serve(server, [sample.definition for sample in samples.values()], call)


if __name__ == "__main__":
    _main(sys.argv[1], Path(sys.argv[2]))
