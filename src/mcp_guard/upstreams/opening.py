"""Finding the transport and the era that a server speaks."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import anyio

from mcp_guard.core.model import GuardError, first_cause
from mcp_guard.protocol.client_session import Relay
from mcp_guard.protocol.errors import NotRunError
from mcp_guard.protocol.jsonrpc import Peer
from mcp_guard.protocol.messages import MODERN_VERSION, UNSUPPORTED_VERSION, ProtocolError
from mcp_guard.protocol.wire import Wire
from mcp_guard.upstreams import remote
from mcp_guard.upstreams.connection import Connection
from mcp_guard.upstreams.process import open_stdio
from mcp_guard.upstreams.spec import Launch


@asynccontextmanager
async def connect(
    launch: Launch, home: Path, relay: Relay, on_wire: Callable[[Wire], None]
) -> AsyncIterator[Connection]:
    """One task must enter and leave this. Entering raises GuardError."""

    @asynccontextmanager
    async def session(transport: str, *, modern: bool) -> AsyncIterator[Connection]:
        opening = open_stdio(launch) if transport == "stdio" else remote.open_remote(launch, home, transport)
        async with opening as wire, anyio.create_task_group() as tasks:
            on_wire(wire)
            connection = Connection(launch, Peer(wire, partial(remote.explained, launch)), relay)
            await tasks.start(connection.run)
            await (connection.discover() if modern else connection.shake_hands())
            yield connection
            tasks.cancel_scope.cancel()

    async with AsyncExitStack() as stack:
        refusals: list[GuardError] = []
        for transport, modern in _attempts(launch):
            try:
                connection = await stack.enter_async_context(session(transport, modern=modern))
                break
            except Exception as error:
                cause = first_cause(error)
                explained = cause if isinstance(cause, GuardError) else remote.explained(launch, cause)
                if not _invites_another_attempt(cause):
                    raise explained or (refusals or [_unexplained(cause)])[0] from None
                refusals.append(explained or _unexplained(cause))
        else:
            raise refusals[0]
        yield connection


def _attempts(launch: Launch) -> list[tuple[str, bool]]:
    """Each transport, and whether to open it in the modern era."""
    if launch.server.protocol == MODERN_VERSION:
        return [("http" if launch.server.url else "stdio", True)]
    if launch.server.url:
        return [(transport, False) for transport in remote.transports_to_try(launch)]
    # The first request can fix a process's era, even if it is refused.
    return [("stdio", False), ("stdio", True)]


def _invites_another_attempt(cause: BaseException) -> bool:
    return remote.is_wrong_transport(cause) or (isinstance(cause, ProtocolError) and cause.code == UNSUPPORTED_VERSION)


def _unexplained(cause: BaseException) -> GuardError:
    return NotRunError(f"its transport failed ({type(cause).__name__})")
