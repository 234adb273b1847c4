"""A host and one of its requests, as far as the rest of the gateway needs to know them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Protocol

from mcp_guard.core.model import Json, User, as_object
from mcp_guard.protocol.messages import HANDSHAKE_VERSIONS

Ask = Callable[[str, Json], Awaitable[Json]]
"""Sends a request to the host. Raises RequestError."""

Notify = Callable[[str, Json], None]


def ignore(method: str, params: Json) -> None:
    pass


@dataclass(eq=False)
class Client:
    """A host. It has connections of its own, as it would have without the gateway."""

    capabilities: Json = field(default_factory=dict)
    """Those that are passed on to servers."""
    version: str = HANDSHAKE_VERSIONS[-1]
    ask: Ask | None = None
    """Reaches the host between calls. The modern era has no way to."""
    notify: Notify = ignore
    log_level: str | None = None
    is_shared: bool = False
    """Sessionless HTTP clients cannot be told apart, so one Client stands for several."""
    name: str = ""
    user: User = field(default_factory=User)
    spans_users: bool = False
    """It stands for all users, at a server that is marked `shared`."""
    is_terminal: bool = False
    """The user names each tool in person."""
    allowed_tools: set[str] = field(default_factory=set)
    """The tools that its user has allowed for this session."""

    @property
    def extensions(self) -> Json:
        return as_object(self.capabilities.get("extensions"))


class HttpRequest(Protocol):
    """The HTTP request that a host's message came in, and its response so far."""

    headers: dict[str, str]
    status: int
    is_streaming: bool

    def adopt(self, headers: Iterable[tuple[bytes, bytes]]) -> None:
        """Answer with these headers of a server's response."""

    def start_stream(self) -> None: ...


@dataclass(eq=False, slots=True)
class Caller:
    """One request of a host, with the ways back to it while the request lasts."""

    client: Client
    meta: Json = field(default_factory=dict)
    """The request's `_meta`, less what concerns only the hop from the host to the gateway."""
    ask: Ask | None = None
    notify: Notify = ignore
    log_level: str | None = None
    is_modern: bool = False
    http: HttpRequest | None = None
