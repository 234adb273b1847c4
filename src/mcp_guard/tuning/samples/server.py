"""A stdio MCP server for the samples of one server name: `python -m mcp_guard.tuning.samples.server NAME RUNS_FILE`.

It adds a line to RUNS_FILE for each run of a tool, so that the demo can count them from outside the gateway.
"""

import json
import sys
from pathlib import Path

from mcp_guard.core.model import Json
from mcp_guard.protocol.errors import METHOD_NOT_FOUND
from mcp_guard.protocol.messages import negotiated
from mcp_guard.tuning.samples import SAMPLES


def _answer(server: str, runs: Path, method: str, params: Json) -> Json:
    samples = {sample.name: sample for sample in SAMPLES if sample.server == server}
    if method == "initialize":
        version, identity = negotiated(params.get("protocolVersion")), {"name": server, "version": "1"}
        return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": identity}}
    if method == "tools/list":
        return {"result": {"tools": [sample.definition for sample in samples.values()]}}
    if method == "tools/call" and params.get("name") in samples:
        with runs.open("a") as file:
            print(params["name"], file=file)
        return {"result": samples[params["name"]].make()}
    return {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            answer = _answer(sys.argv[1], Path(sys.argv[2]), request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
