"""An MCP server that costs far less than a gateway does. `server.py` serves stdio, and `server.py PORT` HTTP."""

import asyncio
import json
import sys
from collections import Counter
from functools import cache

TOOLS = [
    {"name": name, "description": f"The {name} of the benchmark. " * 20, "inputSchema": {"type": "object"}}
    for name in ["echo", "rows", "runs", "sleep", "ask", *(f"other_{n}" for n in range(45))]
]
QUESTION = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
runs = Counter()


@cache
def rows(count):
    return json.dumps([{"id": n, "town": f"town {n % 50}", "grams": n * 613 % 4999} for n in range(count)])


@cache
def encoded_rows(count):
    return json.dumps({"content": [{"type": "text", "text": rows(count)}]})


def text_for(name, arguments):
    if name == "runs":
        return json.dumps(Counter(runs.values()))
    if "mark" in arguments:
        runs[arguments["mark"]] += 1
    return json.dumps(arguments) + (rows(arguments["count"]) if "count" in arguments else "")


def answer(message):
    """None for a call that never ends."""
    params, result = message.get("params") or {}, {}
    if message["method"] == "initialize":
        identity = {"name": "bench", "version": "0"}
        result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": identity}
    elif message["method"] == "tools/list":
        result = {"tools": TOOLS}
    elif message["method"] != "tools/call":
        return json.dumps({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "No"}})
    elif params["name"] == "sleep":
        return None
    elif params["name"] == "ask":
        return json.dumps({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": QUESTION})
    elif params["name"] == "rows":
        encoded = encoded_rows(params["arguments"]["count"])
        return f'{{"jsonrpc":"2.0","id":{json.dumps(message["id"])},"result":{encoded}}}'
    else:
        result = {"content": [{"type": "text", "text": text_for(params["name"], params.get("arguments") or {})}]}
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})


async def serve_connection(reader, writer):
    try:
        while head := (await reader.readuntil(b"\r\n\r\n")).lower():
            body = await reader.readexactly(int(head.partition(b"content-length:")[2].partition(b"\r")[0] or 0))
            message = json.loads(body or "{}")
            if head.startswith(b"get"):
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
            elif "method" in message and "id" in message:
                reply = answer(message).encode()
                own = b"content-type: application/json\r\nmcp-session-id: one\r\ncontent-length: %d" % len(reply)
                writer.write(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n%b" % (own, reply))
            else:
                writer.write(b"HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n")
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def serve_http(port):
    await (await asyncio.start_server(serve_connection, "127.0.0.1", port, backlog=2048)).serve_forever()


if len(sys.argv) > 1:
    asyncio.run(serve_http(int(sys.argv[1])))
for request in map(json.loads, sys.stdin):
    if "method" in request and "id" in request and (said := answer(request)):
        print(said, flush=True)
