"""The routes of Streamable HTTP servers. Each request goes on by itself, with the headers that it came with."""

from __future__ import annotations

from functools import partial
from weakref import WeakValueDictionary

import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.types import Send

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.pipeline.invoke import Calls
from mcp_guard.protocol.http_server import Reply, refusal
from mcp_guard.protocol.remote import Remote, SharedClient
from mcp_guard.server.passage import Passage
from mcp_guard.server.sessions import SESSION_HEADER, Sessions, is_own, new_id
from mcp_guard.upstreams.spec import Launch


class StreamableRoutes:
    def __init__(self, calls: Calls) -> None:
        self._calls, self._sessions = calls, Sessions(calls)
        self._clients: dict[object, SharedClient] = {}
        self._paused: WeakValueDictionary[str, Passage] = WeakValueDictionary()

    async def serve(self, launch: Launch, request: Request, headers: dict[str, str], send: Send) -> None:
        """Raises GuardError, but only before it has sent anything."""
        try:
            message = _message_in(await request.body()) if request.method == "POST" else None
        except ClientDisconnect:
            return
        except ValueError:
            await refusal(400, "The body must be one JSON-RPC message.")(request.scope, request.receive, send)
            return
        reply = Reply(request, send)
        opens_session = message is not None and message.get("method") == "initialize"
        session = self._sessions.new(launch) if opens_session else self._sessions.find(launch, headers)
        forwarded = {name: value for name, value in headers.items() if name != SESSION_HEADER or not is_own(value)}

        def accepted(response: httpx2.Response) -> None:
            reply.adopt(response.headers.raw)
            if opens_session:
                # A server that keeps no sessions gets none. The gateway needs one, to tell the clients apart.
                reply.headers.setdefault(SESSION_HEADER, new_id())
                self._sessions.keep(launch, reply.headers, session)
            elif request.method == "DELETE":
                self._sessions.forget(launch, headers)

        remote = Remote(launch, self._calls.home, self._client(launch), forwarded, accepted)
        passage = Passage(launch.name, self._calls, session, remote, reply, self._paused)
        await reply.serve(partial(passage.run, request.method, message))

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    def _client(self, launch: Launch) -> SharedClient:
        """One that a changed configuration no longer uses stays open, for its calls in flight."""
        key = launch.name, launch.server.ca_file, launch.timeouts.start
        if key not in self._clients:
            self._clients[key] = SharedClient(launch)
        return self._clients[key]


def _message_in(body: bytes) -> Json:
    """Raises ValueError. The guards could not judge a batch, or a method that is no string."""
    match jsontext.loads(body):
        case dict(message) if message and isinstance(message.get("method", ""), str):
            if isinstance(message.get("params"), dict | None):
                return message
    raise ValueError
