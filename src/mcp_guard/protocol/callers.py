"""The host's side of a request, as far as a server needs to know it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from mcp_guard.core.model import Json
from mcp_guard.protocol.messages import HANDSHAKE_VERSIONS

Ask = Callable[[str, Json], Awaitable[Json]]
"""Puts a server's question to the host. Raises ProtocolError."""

Notify = Callable[[str, Json], Awaitable[None]]


async def ignore(method: str, params: Json) -> None:
    pass


@dataclass(eq=False)
class Client:
    """A host. It has connections of its own, as it would have without the gateway."""

    capabilities: Json = field(default_factory=dict)
    version: str = HANDSHAKE_VERSIONS[-1]
    ask: Ask | None = None
    """Reaches the host between calls. The modern era has no way to."""
    notify: Notify = ignore
    log_level: str | None = None
    is_crowd: bool = False
    """Modern HTTP clients have no session to tell them apart by, so one Client stands for many."""
    allowed_tools: set[str] | None = field(default_factory=set)
    """The destructive tools that its user has allowed for now. None if the user names each tool in person."""


@dataclass(frozen=True, eq=False)
class Caller:
    """One request of a host, with the ways back to it while the request lasts."""

    client: Client
    meta: Json = field(default_factory=dict)
    ask: Ask | None = None
    notify: Notify = ignore
    log_level: str | None = None
