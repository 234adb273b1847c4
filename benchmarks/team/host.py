"""A host over bare sockets, so that the load costs far less than the gateway does."""

import asyncio
import itertools
import json

VERSION = "2025-11-25"


class Host:
    """One session, with a connection for each of its requests in flight."""

    def __init__(self, port, key):
        self._port, self._ids, self._idle = port, itertools.count(1), []
        self._headers = (
            f"host: 127.0.0.1:{port}\r\nauthorization: Bearer {key}\r\ncontent-type: application/json\r\n"
            f"accept: application/json, text/event-stream\r\nmcp-protocol-version: {VERSION}\r\n"
        ).encode()

    async def open(self, **capabilities):
        hello = {"protocolVersion": VERSION, "capabilities": capabilities, "clientInfo": {"name": "b", "version": "0"}}
        head, _ = await self._exchange({"id": 0, "method": "initialize", "params": hello})
        self._headers += next(line + b"\r\n" for line in head.split(b"\r\n") if line.lower().startswith(b"mcp-session"))
        await self._exchange({"method": "notifications/initialized"})
        return self

    async def use(self, name, arguments):
        """The result. Raises ConnectionError if there is none."""
        _, body = await self._exchange(self._tool_call(name, arguments))
        reply = json.loads(body if body.startswith(b"{") else body.rpartition(b"data: ")[2] or "{}")
        if "result" not in reply:
            raise ConnectionError(reply)
        return reply["result"]

    async def call(self, tool_ref, arguments, **more):
        return await self.use("call_tool", {"tool_ref": tool_ref, "arguments": arguments, **more})

    async def begin(self, name, arguments):
        """Send a call, and read nothing. Closing what this returns hangs up."""
        return (await self._send(self._tool_call(name, arguments)))[1]

    async def listen(self):
        self._standing = reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        writer.write(b"GET /mcp HTTP/1.1\r\n%b\r\n" % self._headers)
        await reader.readuntil(b"\r\n\r\n")

    def _tool_call(self, name, arguments):
        return {"id": next(self._ids), "method": "tools/call", "params": {"name": name, "arguments": arguments}}

    async def _send(self, message):
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection("127.0.0.1", self._port)
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        writer.write(b"POST /mcp HTTP/1.1\r\n%bcontent-length: %d\r\n\r\n%b" % (self._headers, len(body), body))
        return reader, writer

    async def _exchange(self, message):
        reader, writer = await self._send(message)
        try:
            head, chunks = await reader.readuntil(b"\r\n\r\n"), []
            if length := head.lower().partition(b"content-length:")[2].partition(b"\r")[0]:
                chunks.append(await reader.readexactly(int(length)))
            while not length and (not chunks or chunks[-1]):
                chunks.append((await reader.readexactly(int(await reader.readuntil(b"\r\n"), 16) + 2))[:-2])
        except asyncio.IncompleteReadError:
            raise ConnectionError("the connection ended") from None
        self._idle.append((reader, writer))
        return head, b"".join(chunks)
