"""The check of a call's URLs. Only `block` asks a resolver: to look a name up is itself a request, and a wait."""

from __future__ import annotations

import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import anyio

from mcp_guard.config.policy import Ssrf
from mcp_guard.core.model import Json
from mcp_guard.guards.addresses import HostRules
from mcp_guard.guards.urls import requested_hosts
from mcp_guard.guards.verdicts import Refusal

Resolve = Callable[[str], Awaitable[Sequence[str]]]
"""The addresses of a name. Raises OSError or UnicodeError."""

RESOLVE_SECONDS = 5.0
MOST_NAMES = 200


async def system_resolve(name: str) -> Sequence[str]:
    return [str(entry[4][0]) for entry in await anyio.getaddrinfo(name, None, type=socket.SOCK_STREAM)]


class UrlCheck:
    def __init__(self, settings: Ssrf, resolve: Resolve) -> None:
        self._mode = settings.mode
        self._rules = HostRules(settings)
        self._resolve = resolve

    async def objection(self, arguments: Json) -> Refusal | None:
        """What `block` refuses, and `log` records."""
        if self._mode == "off":
            return None
        hosts = requested_hosts(arguments)
        for host in hosts:
            if reason := self._rules.objection(host):
                return _refusal(host, reason)
        if self._mode == "log":
            return None
        names = [host for host in hosts if self._rules.needs_resolving(host)]
        if len(names) > MOST_NAMES:
            return Refusal.of_call("ssrf", "policy.ssrf", f"One call may name at most {MOST_NAMES} hosts.")
        for name, addresses in (await self._resolve_all(names)).items():
            if not addresses and hosts[name]:
                return _refusal(name, "did not resolve, so it could not be checked")
            if reason := self._rules.objection(name, addresses):
                return _refusal(name, reason)
        return None

    async def _resolve_all(self, names: Sequence[str]) -> dict[str, Sequence[str]]:
        resolved: dict[str, Sequence[str]] = dict.fromkeys(names, ())

        async def resolve(name: str) -> None:
            with anyio.move_on_after(RESOLVE_SECONDS), suppress(OSError, UnicodeError):
                resolved[name] = await self._resolve(name)

        async with anyio.create_task_group() as group:
            for name in names:
                group.start_soon(resolve, name)
        return resolved


def _refusal(host: str, reason: str) -> Refusal:
    return Refusal.of_call("ssrf", "policy.ssrf", f"`{host[:100]}` {reason}.")
